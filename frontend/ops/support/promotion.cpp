#include "frontend/ops/support/promotion.h"

#include <algorithm>
#include <optional>

#include "frontend/ops/support/primitives.h"
#include "graph/types/dtype.h"

namespace sinter::frontend {
namespace {

int kind_of(DType dtype) {
  if (dtype == boolean) return 0;
  return is_integer(dtype) ? 1 : is_floating(dtype) ? 2 : 3;
}

/// The dtype `lower`, raised to the kind of `higher`. A float keeps its precision as it turns
/// complex.
DType raised(DType lower, DType higher) {
  return is_floating(lower) && is_complex(higher) ? ir::complex_dtype(lower) : higher;
}

/// The least dtype that holds both, except that any float is taken to hold any integer.
DType promote(DType a, DType b) {
  if (a == b) return a;
  if (is_complex(a) || is_complex(b))
    return ir::complex_dtype(promote(ir::part_dtype(a), ir::part_dtype(b)));
  if (kind_of(a) != kind_of(b)) return kind_of(a) > kind_of(b) ? a : b;
  const DType wider = size_of(a) > size_of(b) ? a : b;
  if (is_floating(a)) return ir::is_half(wider) ? f32 : wider;
  if (is_signed_integer(a) == is_signed_integer(b)) return wider;
  const DType with_sign = is_signed_integer(a) ? a : b;
  const DType without_sign = is_signed_integer(a) ? b : a;
  if (size_of(with_sign) > size_of(without_sign)) return with_sign;
  switch (without_sign) {
    case u8: return i16;
    case u16: return i32;
    case u32: return i64;
    default: refuse("no dtype holds both {} and {}; convert one with astype", a, b);
  }
}

DType default_of_kind(DType dtype) {
  if (dtype == boolean) return boolean;
  return is_complex(dtype) ? c64 : is_floating(dtype) ? f32 : i64;
}

bool are_weak(const std::vector<Tensor>& operands) {
  return std::all_of(operands.begin(), operands.end(), is_weak);
}

}  // namespace

DType result_dtype(const std::vector<Tensor>& operands) {
  std::optional<DType> with_axes;
  std::optional<DType> without_axes;
  std::optional<DType> weak;
  for (const Tensor& operand : operands) {
    const DType dtype = operand.dtype();
    if (is_weak(operand)) {
      const bool mixes_signs = weak && *weak != dtype && is_integer(*weak) && is_integer(dtype);
      weak = mixes_signs ? i64 : promote(weak.value_or(dtype), dtype);
    } else {
      std::optional<DType>& chosen = operand.rank() > 0 ? with_axes : without_axes;
      chosen = promote(chosen.value_or(dtype), dtype);
    }
  }
  if (!with_axes && !without_axes) return weak.value_or(f32);
  DType result = with_axes.value_or(without_axes.value_or(boolean));
  if (without_axes && kind_of(*without_axes) > kind_of(result))
    result = raised(result, *without_axes);
  if (weak && kind_of(*weak) > kind_of(result)) result = raised(result, default_of_kind(*weak));
  return result;
}

DType floating_result_dtype(const std::vector<Tensor>& operands) {
  const DType dtype = result_dtype(operands);
  if (ir::is_inexact(dtype)) return dtype;
  return are_weak(operands) ? f64 : f32;
}

void refuse_complex(DType dtype) {
  refuse("expected real numbers, got {}; take real, imag or abs", dtype);
}

Tensor as_dtype(const Tensor& x, DType dtype) {
  return x.dtype() == dtype && !is_weak(x) ? x : convert(x, dtype);
}

Tensor as_result(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : convert(x, dtype, is_weak(x));
}

Tensor strong(const Tensor& x) {
  return is_weak(x) ? convert(x, ir::is_inexact(x.dtype()) ? default_of_kind(x.dtype()) : x.dtype())
                    : x;
}

Tensor widened(const Tensor& x) {
  return as_result(x, ir::compute_dtype(floating_result_dtype({x})));
}

Tensor narrow_to(const Tensor& x, DType dtype) {
  if (kind_of(x.dtype()) > kind_of(dtype)) {
    refuse("expected a result that fits in {}, got {}; convert with astype", dtype, x.dtype());
  }
  return as_dtype(x, dtype);
}

Shape common_shape(const std::vector<Tensor>& operands) {
  Shape common;
  for (const Tensor& operand : operands) {
    if (operand.rank() == 0 || operand.shape() == common) continue;
    std::optional<Shape> both = broadcast_shapes(common, operand.shape());
    if (!both) {
      refuse("expected shapes that broadcast together, got {} and {}", common, operand.shape());
    }
    common = std::move(*both);
  }
  return common;
}

std::vector<Tensor> aligned(const std::vector<Tensor>& operands, DType dtype) {
  const Shape shape = common_shape(operands);
  const bool stay_weak = are_weak(operands);
  std::vector<Tensor> result;
  result.reserve(operands.size());
  for (const Tensor& operand : operands) {
    result.push_back(stay_weak ? as_result(operand, dtype)
                               : broadcast(as_dtype(operand, dtype), shape));
  }
  return result;
}

}  // namespace sinter::frontend
