#include "frontend/onnx/import/fraction.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "graph/support/fail.h"
#include "graph/types/symbolic.h"

namespace sinter::onnx {
namespace {

using ir::Op;

Fraction ratio(const Dim& numerator, const Dim& denominator) {
  if (const std::optional<Dim> whole = ir::exact_quotient(numerator, denominator)) return {*whole};
  return {numerator, denominator};
}

Fraction negated(const Fraction& a) {
  return {-a.numerator, a.denominator};
}

Fraction plus(const Fraction& a, const Fraction& b) {
  return ratio(a.numerator * b.denominator + b.numerator * a.denominator,
               a.denominator * b.denominator);
}

Fraction times(const Fraction& a, const Fraction& b) {
  return ratio(a.numerator * b.numerator, a.denominator * b.denominator);
}

std::optional<Fraction> quotient(const Fraction& a, const Fraction& b) {
  if (ir::known_at_most(0, b.numerator) && b.numerator != 0) {
    return times(a, {b.denominator, b.numerator});
  }
  if (ir::known_at_most(b.numerator, -1)) return times(a, {-b.denominator, -b.numerator});
  return std::nullopt;
}

Dim truncated(const Fraction& a) {
  if (a.denominator == 1) return a.numerator;
  return max(a.numerator, 0) / a.denominator - max(-a.numerator, 0) / a.denominator;
}

Dim is_less(const Fraction& a, const Fraction& b) {
  return min(max(b.numerator * a.denominator - a.numerator * b.denominator, 0), 1);
}

Dim differs(const Fraction& a, const Fraction& b) {
  return is_less(a, b) + is_less(b, a);
}

Fraction greater_of(const Fraction& a, const Fraction& b) {
  return ratio(max(a.numerator * b.denominator, b.numerator * a.denominator),
               a.denominator * b.denominator);
}

Fraction lesser_of(const Fraction& a, const Fraction& b) {
  return ratio(min(a.numerator * b.denominator, b.numerator * a.denominator),
               a.denominator * b.denominator);
}

std::optional<Fraction> converted(const Fraction& a, DType dtype) {
  if (dtype == boolean) return Fraction{differs(a, {0})};
  // Extents would overflow a narrower type.
  if (size_of(dtype) < 4) return std::nullopt;
  return is_floating(dtype) ? a : Fraction{truncated(a)};
}

std::optional<Fraction> divided(Op op, DType dtype, const Fraction& a, const Fraction& b) {
  const std::optional<Fraction> exact = quotient(a, b);
  if (!exact || (op == Op::divide && is_floating(dtype))) return exact;
  const Fraction whole{truncated(*exact)};
  return op == Op::divide ? whole : plus(a, negated(times(whole, b)));
}

bool is_power_of_two(const Dim& dim) {
  return dim.is_constant() && std::has_single_bit(static_cast<std::uint64_t>(dim.value()));
}

/// A float holds a quotient such as n / 3 only roughly. Its floor is still that of the exact one,
/// but 49 * (1 / 49) is below 1, and dimensions cannot follow that.
bool builds_on_rounding(Op op, std::span<const Fraction> operands) {
  const auto rounded = std::ranges::count_if(
      operands, [](const Fraction& each) { return !is_power_of_two(each.denominator); });
  if (op == Op::add || op == Op::subtract) return rounded > 1;
  if (op != Op::multiply && op != Op::divide && op != Op::fmod && op != Op::power) return false;
  const Fraction& factor = operands.back();
  const bool only_shifts = (op == Op::multiply || op == Op::divide) &&
                           is_power_of_two(factor.numerator) && is_power_of_two(factor.denominator);
  return rounded > 0 && !only_shifts;
}

std::optional<Fraction> logical(Op op, const Fraction& a, const Fraction& b) {
  switch (op) {
    case Op::bitwise_not: return Fraction{1 - a.numerator};
    case Op::bitwise_and: return lesser_of(a, b);
    case Op::bitwise_or: return greater_of(a, b);
    case Op::bitwise_xor: return Fraction{differs(a, b)};
    default: return std::nullopt;
  }
}

}  // namespace

std::optional<Fraction> to_fraction(ir::Scalar value) {
  if (!is_floating(value.dtype)) return Fraction{value.to_int64()};
  constexpr std::int64_t finest = 1024;
  const double scaled = value.to_double() * finest;
  if (!(std::fabs(scaled) < 0x1p50) || scaled != std::floor(scaled)) return std::nullopt;
  const auto numerator = static_cast<std::int64_t>(scaled);
  const std::int64_t common = std::gcd(numerator, finest);
  return Fraction{numerator / common, finest / common};
}

ir::Scalar to_scalar(const Fraction& value, DType dtype) {
  if (value.denominator == 1) return ir::Scalar::of(value.numerator.value(), dtype);
  return ir::Scalar::of(
      static_cast<double>(value.numerator.value()) / static_cast<double>(value.denominator.value()),
      dtype);
}

std::optional<Fraction> apply(Op op, DType dtype, std::span<const Fraction> operands) try {
  if (builds_on_rounding(op, operands)) return std::nullopt;
  const Fraction& a = operands.front();
  const Fraction& b = operands.back();
  switch (op) {
    case Op::stop_gradient: return a;
    case Op::cast: return converted(a, dtype);
    case Op::negate: return negated(a);
    case Op::abs: return greater_of(a, negated(a));
    case Op::floor: return Fraction{a.numerator / a.denominator};
    case Op::ceil: return Fraction{ir::ceil_divide(a.numerator, a.denominator)};
    case Op::add: return plus(a, b);
    case Op::subtract: return plus(a, negated(b));
    case Op::multiply: return times(a, b);
    case Op::divide:
    case Op::fmod: return divided(op, dtype, a, b);
    case Op::power:
      if (b.numerator != 2 || b.denominator != 1) return std::nullopt;
      return times(a, a);
    case Op::maximum: return greater_of(a, b);
    case Op::minimum: return lesser_of(a, b);
    case Op::equal: return Fraction{1 - differs(a, b)};
    case Op::not_equal: return Fraction{differs(a, b)};
    case Op::less: return Fraction{is_less(a, b)};
    case Op::less_equal: return Fraction{1 - is_less(b, a)};
    case Op::select: return plus(times(a, operands[1]), times({1 - a.numerator}, b));
    default: return dtype == boolean ? logical(op, a, b) : std::nullopt;
  }
} catch (const Error&) {
  // Dimensions overflow where integers wrap.
  return std::nullopt;
}

}  // namespace sinter::onnx
