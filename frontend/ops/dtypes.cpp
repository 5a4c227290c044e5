#include <sinter/ops.h>

#include <cmath>

#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter {
namespace {

using namespace frontend;

/// How many bits of an integer it holds exactly.
int digits_of(DType dtype) {
  if (dtype == boolean) return 1;
  if (is_integer(dtype))
    return 8 * static_cast<int>(size_of(dtype)) - (is_signed_integer(dtype) ? 1 : 0);
  return dtype == f64 ? 53 : dtype == f32 ? 24 : dtype == f16 ? 11 : 8;
}

}  // namespace

FloatInfo finfo(DType dtype) {
  if (is_complex(dtype)) return finfo(ir::part_dtype(dtype));
  if (!is_floating(dtype)) fail("finfo: expected a floating dtype, got {}", dtype);
  const int highest_exponent = dtype == f64 ? 1023 : dtype == f16 ? 15 : 127;
  const double eps = std::ldexp(1.0, 1 - digits_of(dtype));
  const double most = std::ldexp(2 - eps, highest_exponent);
  const double normal = std::ldexp(1.0, 1 - highest_exponent);
  return {8 * static_cast<int>(size_of(dtype)), eps, -most, most, normal, normal * eps};
}

IntegerInfo iinfo(DType dtype) {
  if (!is_integer(dtype)) fail("iinfo: expected an integer dtype, got {}", dtype);
  return {8 * static_cast<int>(size_of(dtype)), ir::Scalar::lowest(dtype).to_int64(),
          ir::Scalar::highest(dtype).bits};
}

bool isdtype(DType dtype, DTypeKind kind) {
  switch (kind) {
    case DTypeKind::bool_: return dtype == boolean;
    case DTypeKind::signed_integer: return is_signed_integer(dtype);
    case DTypeKind::unsigned_integer: return is_unsigned_integer(dtype);
    case DTypeKind::integral: return is_integer(dtype);
    case DTypeKind::real_floating: return is_floating(dtype);
    case DTypeKind::complex_floating: return is_complex(dtype);
    case DTypeKind::numeric: break;
  }
  return dtype != boolean;
}

DType result_type(DType a, DType b) {
  return result_type(std::vector{literal({a, 0}), literal({b, 0})});
}

DType result_type(std::initializer_list<Operand> operands) {
  return result_type(std::vector<Tensor>(operands.begin(), operands.end()));
}

DType result_type(const std::vector<Tensor>& operands) {
  const OpCall call("result_type", SourceLocation{});
  if (operands.empty()) refuse("expected at least one operand, got none");
  return result_dtype(operands);
}

bool can_cast(DType from, DType to) {
  if (from == to || from == boolean) return true;
  if (is_complex(to)) return can_cast(ir::part_dtype(from), ir::part_dtype(to));
  if (is_complex(from)) return false;
  if (is_floating(from)) return is_floating(to) && size_of(to) > size_of(from);
  return digits_of(to) >= digits_of(from) && !(is_signed_integer(from) && is_unsigned_integer(to));
}

}  // namespace sinter
