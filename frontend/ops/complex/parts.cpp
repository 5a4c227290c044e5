#include <sinter/ops.h>

#include <numbers>

#include "frontend/ops/complex/functions.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter {
namespace {

using namespace frontend;

std::vector<Tensor> aligned_parts(const Tensor& a, const Tensor& b) {
  const DType dtype = floating_result_dtype({a, b});
  expect_real(dtype);
  return aligned({a, b}, ir::compute_dtype(dtype));
}

}  // namespace

Tensor complex(const Operand& real, const Operand& imag) {
  const OpCall call("complex", real);
  return record(ir::Op::complex, aligned_parts(real, imag));
}

Tensor polar(const Operand& size, const Operand& angle) {
  const OpCall call("polar", size);
  const std::vector<Tensor> given = aligned_parts(size, angle);
  return complex(given[0] * cos(given[1]), given[0] * sin(given[1]));
}

Tensor real(const Operand& x) {
  const OpCall call("real", x);
  return is_complex(x.dtype()) ? record(ir::Op::real, {x}) : Tensor(x);
}

Tensor imag(const Operand& x) {
  const OpCall call("imag", x);
  return is_complex(x.dtype()) ? record(ir::Op::imag, {x}) : zeros_like(x);
}

Tensor conj(const Operand& x) {
  const OpCall call("conj", x);
  return is_complex(x.dtype()) ? complex(real(x), -imag(x)) : Tensor(x);
}

Tensor angle(const Operand& x) {
  const OpCall call("angle", x);
  if (is_complex(x.dtype())) return atan2(imag(x), real(x));
  const Tensor value = stop_gradient(as_result(x, floating_result_dtype({x})));
  return where(value < 0, std::numbers::pi, where(value >= 0, 0, value));
}

Tensor view_as_real(const Operand& x) {
  const OpCall call("view_as_real", x);
  return record(ir::Op::view_as_real, {strong(x)});
}

Tensor view_as_complex(const Operand& x) {
  const OpCall call("view_as_complex", x);
  return record(ir::Op::view_as_complex, {x});
}

}  // namespace sinter
