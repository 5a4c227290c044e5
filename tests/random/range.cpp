#include "tests/random/range.h"

#include <algorithm>
#include <array>
#include <bit>

#include "graph/interpreter.h"
#include "graph/support/fail.h"
#include "graph/types/dtype.h"

namespace sinter::tests {
namespace {

using ir::Op;

constexpr Real not_a_number = std::numeric_limits<Real>::quiet_NaN();
constexpr int math_ulps = 4;

bool precedes(Real a, Real b) {
  return a < b || (a == 0 && b == 0 && std::signbit(a) && !std::signbit(b));
}

/// The values at which a function that is monotonic on each side of 0 has its extremes.
class Corners {
 public:
  explicit Corners(const Range& range) {
    if (range.may_be_nan) add(not_a_number);
    if (!range.has_numbers()) return;
    add(range.low);
    if (!precedes(range.low, range.high)) return;
    add(range.high);
    if (range.low > 0 || range.high < 0) return;
    for (const Real zero : {-0.0L, 0.0L}) {
      if (precedes(range.low, zero) && precedes(zero, range.high)) add(zero);
    }
  }
  const Real* begin() const { return values_.data(); }
  const Real* end() const { return values_.data() + count_; }

 private:
  void add(Real value) { values_[count_++] = value; }

  std::array<Real, 5> values_;
  int count_ = 0;
};

bool is_math_function(Op op) {
  return (op >= Op::exp && op <= Op::cos) || op == Op::power || op == Op::atan2;
}

Real true_value(Op op, Real a, Real b) {
  switch (op) {
    case Op::divide: return a / b;
    case Op::sqrt: return std::sqrt(a);
    case Op::exp: return std::exp(a);
    case Op::expm1: return std::expm1(a);
    case Op::log: return std::log(a);
    case Op::log1p: return std::log1p(a);
    case Op::tanh: return std::tanh(a);
    case Op::erf: return std::erf(a);
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::power: return std::pow(a, b);
    case Op::atan2: return std::atan2(a, b);
    default: fail("{} is not a math function", op);
  }
}

/// Includes what lies within `ulps` of `value` and has its sign. Zeros and infinities are exact.
void include_near(Range& range, Real value, int ulps, DType dtype) {
  if (value == 0 || !std::isfinite(value)) return range.include(value);
  const Precision precision(dtype);
  const Real error = ulps * std::max(std::ldexp(2 * precision.roundoff, std::ilogb(value)),
                                     precision.least_subnormal);
  for (const Real size : {std::max(std::fabs(value) - error, 0.0L), std::fabs(value) + error})
    range.include(to_real(to_scalar(std::copysign(size, value), dtype)));
}

bool fits(const Range& range, DType dtype) {
  const Range all = Range::anything(dtype);
  return all.low <= range.low && range.high <= all.high;
}

/// Whether the results at the corners bound those in between.
bool has_extremes_at_corners(Op op, DType from, DType to, const Range& a, const Range& b) {
  if (op == Op::bitcast && a.may_be_nan) return false;  // A NaN may have any bits.
  if ((a.is_settled() && b.is_settled()) || from == boolean) return true;
  switch (op) {
    case Op::cast: return is_floating(from) || !is_integer(to) || fits(a, to);
    case Op::maximum:
    case Op::minimum:
    case Op::less:
    case Op::less_equal: return true;
    case Op::equal:
    case Op::not_equal: return a.high < b.low || b.high < a.low;
    case Op::bitcast:
    case Op::fmod: return false;
    case Op::power: return is_floating(from) && a.low > 0;
    case Op::atan2: return a.low > 0 || a.high < 0 || b.low > 0;
    default: return is_floating(from);
  }
}

Range over_corners(Op op, DType from, DType to, const Range& a, const Range& b, bool is_binary,
                   FloatRules rules) {
  const bool is_math = is_floating(from) && is_math_function(op);
  const bool is_refined =
      rules == FloatRules::vulkan && is_floating(from) && (op == Op::divide || op == Op::sqrt);
  Range result;
  const auto include = [&](Real x, Real y) {
    if (is_math) return include_near(result, true_value(op, x, y), math_ulps, to);
    if (is_refined) {
      const Real value = true_value(op, x, y);
      const bool is_exact = to_real(to_scalar(value, ir::compute_dtype(to))) == value;
      if (!is_exact || !a.is_settled() || !b.is_settled()) include_near(result, value, 1, to);
    }
    const std::array values{to_scalar(x, from), to_scalar(y, from)};
    result.include(to_real(ir::evaluate_elementwise(op, to, values)));
  };
  for (const Real x : Corners(a)) {
    if (is_binary) {
      for (const Real y : Corners(b)) include(x, y);
    } else {
      include(x, x);
    }
  }
  if (op == Op::log1p && a.contains(-1)) include(-1, -1);
  if ((op == Op::sin || op == Op::cos) && !a.is_settled()) {
    // Neither strays further than this from a chord.
    const Real bulge = std::min((a.high - a.low) * (a.high - a.low) / 8, 2.0L);
    const Range ends = result;
    include_near(result, bulge == 2 ? -1 : std::max(ends.low - bulge, -1.0L), math_ulps, to);
    include_near(result, bulge == 2 ? 1 : std::min(ends.high + bulge, 1.0L), math_ulps, to);
  }
  return result;
}

bool keeps_sign_of_zero(Op op) {
  return op == Op::cast || op == Op::bitcast || op == Op::negate || op == Op::abs ||
         op == Op::maximum || op == Op::minimum;
}

}  // namespace

Real to_real(ir::Scalar value) {
  if (is_floating(value.dtype)) return value.to_double();
  return value.dtype == u64 ? static_cast<Real>(value.bits) : static_cast<Real>(value.to_int64());
}

ir::Scalar to_scalar(Real value, DType dtype) {
  if (dtype == f64) return ir::Scalar::of(static_cast<double>(value));
  if (is_floating(dtype)) return ir::Scalar::of(static_cast<float>(value), dtype);
  return value < 0 ? ir::Scalar::of(static_cast<std::int64_t>(value), dtype)
                   : ir::Scalar::of(static_cast<std::uint64_t>(value), dtype);
}

Range Range::of(ir::Scalar value) {
  Range range;
  range.include(to_real(value));
  return range.named(0);
}

Range Range::anything(DType dtype) {
  return {.low = to_real(ir::Scalar::lowest(dtype)),
          .high = to_real(ir::Scalar::highest(dtype)),
          .may_be_nan = is_floating(dtype)};
}

bool Range::is_single() const {
  return may_be_nan ? !has_numbers() : !precedes(low, high);
}

bool Range::contains(Real value) const {
  return std::isnan(value) ? may_be_nan : !precedes(value, low) && !precedes(high, value);
}

void Range::include(Real value) {
  if (std::isnan(value)) {
    may_be_nan = true;
    return;
  }
  if (precedes(value, low)) low = value;
  if (precedes(high, value)) high = value;
}

void Range::include(const Range& other) {
  may_be_nan = may_be_nan || other.may_be_nan;
  if (precedes(other.low, low)) low = other.low;
  if (precedes(high, other.high)) high = other.high;
}

Range& Range::named(std::uint64_t origin) {
  const auto rounded = static_cast<double>(low);
  if (!is_single()) {
    identity = origin;
  } else if (may_be_nan) {
    identity = ~std::uint64_t{0};
  } else {
    // A double does not hold every 64-bit integer.
    const auto rest = static_cast<std::int64_t>(rounded == low ? 0 : low - rounded);
    identity = mix(std::bit_cast<std::uint64_t>(rounded), rest);
  }
  return *this;
}

std::string to_string(const Range& range) {
  if (!range.has_numbers()) return "nan";
  const std::string numbers = precedes(range.low, range.high)
                                  ? text("{:.20g} to {:.20g}", range.low, range.high)
                                  : text("{:.20g}", range.low);
  return range.may_be_nan ? numbers + " or nan" : numbers;
}

Precision::Precision(DType dtype) {
  const auto take = [&]<class T>(std::numeric_limits<T> limits) {
    digits = limits.digits;
    roundoff = limits.epsilon() / 2;
    least_subnormal = limits.denorm_min();
    least_normal = limits.min();
    greatest = limits.max();
  };
  dtype == f64 ? take(std::numeric_limits<double>()) : take(std::numeric_limits<float>());
}

Range flushed(Range range, DType dtype, FloatRules rules) {
  if (rules != FloatRules::vulkan || !is_floating(dtype)) return range;
  const Real least_normal = Precision(dtype).least_normal;
  if (range.low < least_normal && range.high > -least_normal &&
      (range.low != 0 || range.high != 0)) {
    range.include(-0.0L);
    range.include(0.0L);
  }
  return range;
}

Range rounded_outward(const Range& wide, DType half) {
  Range result{.may_be_nan = wide.may_be_nan, .may_be_unrounded = true};
  if (!wide.has_numbers()) return result;
  for (const auto& [bound, outward] : {std::pair(wide.low, -1), {wide.high, 1}}) {
    const ir::Scalar nearest = to_scalar(bound, half);
    result.include(to_real(nearest));
    if (!((bound - to_real(nearest)) * outward > 0)) continue;
    std::uint16_t bits = 0;
    nearest.store(&bits);
    bits += std::signbit(to_real(nearest)) ? -outward : outward;
    result.include(to_real(ir::Scalar::load(half, &bits)));
  }
  return result;
}

Range elementwise_range(Op op, DType from, DType to, std::span<const Range* const> operands,
                        FloatRules rules) {
  if (op == Op::stop_gradient) return *operands[0];
  auto origin = static_cast<std::uint64_t>(op) * 256 + static_cast<std::uint64_t>(to);
  for (const Range* operand : operands) origin = mix(origin, operand->identity);
  if (op == Op::select) {
    if (operands[0]->is_single()) return *operands[operands[0]->low != 0 ? 1 : 2];
    Range either = *operands[1];
    either.include(*operands[2]);
    return either.named(origin);
  }
  const Range a = flushed(*operands.front(), from, rules);
  const Range b = flushed(*operands.back(), from, rules);
  if ((op == Op::maximum || op == Op::minimum) && !a.may_be_nan && !b.may_be_nan &&
      (a.high < b.low || b.high < a.low)) {
    return (a.high < b.low) == (op == Op::maximum) ? b : a;
  }

  if (op == Op::add && (a.may_be_unrounded || b.may_be_unrounded))
    return rounded_outward(over_corners(op, f32, f32, a, b, true, rules), to).named(origin);

  const bool is_binary = operands.size() == 2;
  const bool is_comparison = info(op).op_class == ir::OpClass::comparison;
  Range result;
  if (is_binary && a.identity == b.identity && !a.is_settled() && a.is_finite() &&
      (is_comparison || op == Op::subtract)) {
    result.include(op == Op::equal || op == Op::less_equal ? 1 : 0);
  } else if (has_extremes_at_corners(op, from, to, a, b)) {
    result = over_corners(op, from, to, a, b, is_binary, rules);
  } else {
    result = Range::anything(to);
  }
  if (rules == FloatRules::vulkan && is_floating(to) && !keeps_sign_of_zero(op) &&
      result.low <= 0 && result.high >= 0) {
    result.include(-0.0L);
    result.include(0.0L);
  }
  // Subnormals that are compared as zeros tie, and the one that is chosen keeps its bits.
  if (rules == FloatRules::vulkan && (op == Op::maximum || op == Op::minimum) && is_floating(to) &&
      a.contains(0) && b.contains(0)) {
    const Real tiny = Precision(to).least_normal;
    for (const Real end : {a.low, a.high, b.low, b.high})
      result.include(std::clamp(end, -tiny, tiny));
  }
  return flushed(result, to, rules).named(origin);
}

}  // namespace sinter::tests
