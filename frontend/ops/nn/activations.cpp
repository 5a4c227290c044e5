#include <sinter/ops/elementwise.h>
#include <sinter/ops/nn.h>
#include <sinter/ops/operators.h>
#include <sinter/ops/reductions.h>

#include "frontend/ops/support/composite.h"
#include "frontend/ops/support/exponentials.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "passes/named/gelu.h"

namespace sinter {
namespace {

using namespace frontend;

Tensor softmax_like(const Tensor& x, const Axes& axes, bool is_log) {
  const ir::SoftmaxParameters how{resolve_axes(axes, x.shape()), is_log};
  return described_composite(is_log ? "log_softmax" : "softmax", {strong(x)}, how,
                             [&](const std::vector<Tensor>& inputs) {
                               const Tensor wide = widened(inputs[0]);
                               const Tensor shifted = wide - exponent_shift(wide, how.axes);
                               const Tensor weights = exp(shifted);
                               const Tensor total = sum(weights, how.axes, keep_dims);
                               return as_dtype(is_log ? shifted - log(total) : weights / total,
                                               floating_result_dtype(inputs));
                             });
}

}  // namespace

Tensor relu(const Operand& x) {
  const OpCall call("relu", x);
  if (is_floating(x.dtype())) return where(x <= 0, 0, x);
  return maximum(x, false);
}

Tensor sigmoid(const Operand& x) {
  const OpCall call("sigmoid", x);
  const Tensor wide = widened(x);
  // The exponential never overflows, which would make the gradient NaN. `abs` would not do in
  // place of the choice: its slope at 0 is 0.
  const Tensor is_negative = wide < 0;
  const Tensor small = exp(where(is_negative, wide, -wide));
  return as_result(where(is_negative, small, 1) / (1 + small), floating_result_dtype({x}));
}

Tensor silu(const Operand& x) {
  const OpCall call("silu", x);
  const Tensor wide = widened(x);
  return as_result(wide * sigmoid(wide), floating_result_dtype({x}));
}

Tensor gelu(const Operand& x, GeluForm form) {
  const OpCall call("gelu", x);
  expect_real(x.dtype());
  using Form = ir::GeluParameters::Form;
  const Tensor real = as_result(x, floating_result_dtype({x}));
  return record(
      ir::Op::composite, {real},
      passes::define_gelu({form == GeluForm::erf ? Form::erf : Form::tanh}, type_of(real)));
}

Tensor softmax(const Operand& x, const Axes& axes) {
  const OpCall call("softmax", x);
  return softmax_like(x, axes, /*is_log=*/false);
}

Tensor log_softmax(const Operand& x, const Axes& axes) {
  const OpCall call("log_softmax", x);
  return softmax_like(x, axes, /*is_log=*/true);
}

}  // namespace sinter
