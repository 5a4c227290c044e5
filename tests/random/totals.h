#pragma once

#include <algorithm>
#include <bit>

#include "graph/attributes.h"
#include "tests/random/range.h"

/// The ranges of reductions, whose terms may be taken in any order. Each class is given a term with
/// `add`, and tells the range so far with `value`.
namespace sinter::tests {

/// A sum of floats. It is exact if all terms are multiples of one power of two, and no partial sum
/// is too large to keep that bit. Otherwise each rounding that a term passes through may cost a
/// unit roundoff of the sum of the magnitudes.
class Sum {
 public:
  /// What is known of finite terms.
  struct Part {
    Real low = 0;
    Real high = 0;
    Real positive = 0;
    Real negative = 0;
    std::int64_t terms = 0;
    int lowest_bit = no_bit;
    bool is_settled = true;
  };
  static constexpr int no_bit = 1 << 20;
  static constexpr std::int64_t any_depth = std::numeric_limits<std::int64_t>::max();

  /// The exponent of the last bit that is set in a finite value.
  static int lowest_bit_of(double value) {
    if (value == 0) return no_bit;
    const auto bits = std::bit_cast<std::uint64_t>(value);
    const auto exponent = static_cast<int>(bits >> 52 & 2047);
    return (exponent == 0 ? 1 : exponent) - 1075 + std::countr_zero(bits | std::uint64_t{1} << 52);
  }

  /// No term passes through more than `depth` roundings.
  Sum(DType dtype, FloatRules rules, std::int64_t depth = any_depth)
      : dtype_(dtype), rules_(rules), depth_(depth) {}

  void add(const Part& part) {
    all_.low += part.low;
    all_.high += part.high;
    all_.positive += part.positive;
    all_.negative += part.negative;
    all_.terms += part.terms;
    all_.lowest_bit = std::min(all_.lowest_bit, part.lowest_bit);
    all_.is_settled = all_.is_settled && part.is_settled;
  }

  void add(const Range& term) {
    may_be_nan_ = may_be_nan_ || term.may_be_nan;
    may_be_negative_zero_ = may_be_negative_zero_ && term.contains(-0.0L);
    if (term.low == real_infinity || term.high == -real_infinity) {
      // A NaN counts as both.
      has_infinity_ = has_infinity_ || term.low == real_infinity;
      has_negative_infinity_ = has_negative_infinity_ || term.high == -real_infinity;
      return;
    }
    add({term.low, term.high, term.high > 0 ? term.high : 0, term.low < 0 ? -term.low : 0, 1,
         lowest_bit_of(static_cast<double>(term.low)), term.is_settled()});
  }

  bool is_nan() const { return has_infinity_ && has_negative_infinity_; }

  Range value() const {
    if (is_nan()) return {.may_be_nan = true};
    const Precision precision(dtype_);
    const Real underflow =
        rules_ == FloatRules::vulkan ? precision.least_normal : precision.least_subnormal;
    const Real magnitude = all_.positive + all_.negative;
    const Real last_bit = std::ldexp(1.0L, std::min(all_.lowest_bit, 8000));
    const bool is_exact =
        all_.is_settled && last_bit >= underflow && magnitude * precision.roundoff <= last_bit;
    // The second part is for the roundings of this class and of the reference.
    const Real drift = static_cast<Real>(std::min(all_.terms, depth_)) * precision.roundoff +
                       static_cast<Real>(all_.terms) * std::numeric_limits<Real>::epsilon();
    const Real error = is_exact ? 0 : magnitude * drift / (1 - drift) + 2 * underflow * all_.terms;
    const bool may_rise =
        has_infinity_ || (all_.positive > 0 && all_.positive + error > precision.greatest);
    const bool may_sink =
        has_negative_infinity_ || (all_.negative > 0 && all_.negative + error > precision.greatest);

    Range result{.may_be_nan = may_be_nan_ || (may_rise && may_sink)};
    if (may_rise && !has_negative_infinity_) result.include(real_infinity);
    if (may_sink && !has_infinity_) result.include(-real_infinity);
    if (has_infinity_ || has_negative_infinity_) return result;
    const Real low = all_.low - error;
    const Real high = all_.high + error;
    result.include(to_real(to_scalar(all_.negative == 0 && low < 0 ? 0 : low, dtype_)));
    result.include(to_real(to_scalar(all_.positive == 0 && high > 0 ? 0 : high, dtype_)));
    const bool may_lose_sign = !is_exact || rules_ == FloatRules::vulkan ||
                               (may_be_negative_zero_ && magnitude == 0 && all_.terms > 0);
    if (may_lose_sign && result.low <= 0 && result.high >= 0) {
      result.include(-0.0L);
      result.include(0.0L);
    }
    return flushed(result, dtype_, rules_);
  }

 private:
  DType dtype_;
  FloatRules rules_;
  std::int64_t depth_;
  Part all_;
  bool may_be_nan_ = false;
  bool may_be_negative_zero_ = true;
  bool has_infinity_ = false;
  bool has_negative_infinity_ = false;
};

/// The range of a product that is not rounded.
inline Range times(const Range& a, const Range& b) {
  Range result{.may_be_nan = a.may_be_nan || b.may_be_nan};
  if (!a.has_numbers() || !b.has_numbers()) return result;
  for (const Real x : {a.low, a.high, a.low < 0 && a.high > 0 ? 0 : a.low}) {
    for (const Real y : {b.low, b.high, b.low < 0 && b.high > 0 ? 0 : b.low}) result.include(x * y);
  }
  return result;
}

/// A product of floats. If some order of the factors overflows or underflows, it may be anything.
class Product {
 public:
  Product(DType dtype, FloatRules rules) : dtype_(dtype), rules_(rules) {}

  void add(const Range& factor) {
    exact_ = times(exact_, factor);
    ++factors_;
    const Real least =
        factor.contains(0) ? 0 : std::min(std::fabs(factor.low), std::fabs(factor.high));
    const Real greatest = std::max(std::fabs(factor.low), std::fabs(factor.high));
    if (factor.is_settled() && (greatest == 0 || greatest == real_infinity)) return;
    largest_part_ *= std::max(greatest, 1.0L);
    smallest_part_ *= std::min(least, 1.0L);
    odd_part_ *= factor.is_settled()
                     ? std::ldexp(least, -Sum::lowest_bit_of(static_cast<double>(least)))
                     : real_infinity;
  }

  Range value() const {
    const Precision precision(dtype_);
    if (largest_part_ > precision.greatest / 2 || smallest_part_ < precision.least_normal * 2)
      return Range::anything(dtype_);
    if (!exact_.has_numbers()) return exact_;
    const Real drift = odd_part_ * precision.roundoff <= 1 ? 0 : factors_ * precision.roundoff;
    Range result{.may_be_nan = exact_.may_be_nan};
    for (const Real end : {exact_.low, exact_.high}) {
      for (const Real scale : {1 - drift, 1 / (1 - drift)})
        result.include(to_real(to_scalar(end * scale, dtype_)));
      if (rules_ == FloatRules::vulkan && end == 0) result.include(-end);
    }
    return result;
  }

 private:
  DType dtype_;
  FloatRules rules_;
  Range exact_{.low = 1, .high = 1};
  Real factors_ = 0;
  Real largest_part_ = 1;
  Real smallest_part_ = 1;
  Real odd_part_ = 1;
};

/// A sum or product of integers, which wraps.
class WrappingTotal {
 public:
  WrappingTotal(DType dtype, ir::Reduction kind)
      : dtype_(dtype), is_sum_(kind == ir::Reduction::sum), bits_(is_sum_ ? 0 : 1) {}

  void add(const Range& term) {
    is_known_ = is_known_ && term.is_single();
    const std::uint64_t bits = to_scalar(term.low, u64).bits;
    bits_ = is_sum_ ? bits_ + bits : bits_ * bits;
  }
  Range value() const {
    return is_known_ ? Range::of(ir::Scalar::of(bits_, dtype_)) : Range::anything(dtype_);
  }

 private:
  DType dtype_;
  bool is_sum_;
  std::uint64_t bits_;
  bool is_known_ = true;
};

/// A maximum or minimum, or its first position. Between the two zeros, either may be the value.
class Extreme {
 public:
  Extreme(DType dtype, ir::Reduction kind) : dtype_(dtype), kind_(kind) {}

  void add(const Range& given) {
    const Range term = oriented(given);
    const std::int64_t position = terms_++;
    if (is_nan_) return;
    if (!term.has_numbers()) {
      is_nan_ = true;
      position_ = position;
      return;
    }
    may_be_nan_ = may_be_nan_ || term.may_be_nan;
    if (term.contains(-0.0L)) zeros_.include(-0.0L);
    if (term.contains(0.0L)) zeros_.include(0.0L);
    if (position == 0 || term.low > best_.low) {
      rivals_.include(best_);
      best_ = term;
      position_ = position;
    } else if (term.high > best_.low && term.identity != best_.identity) {
      rivals_.include(term);
    }
  }

  /// It keeps the identity of a term that surely wins, which the gradient of `max` compares it
  /// with.
  Range value() const {
    if (terms_ == 0) return Range::of(ir::identity_of(kind_, dtype_));
    const bool has_rival = rivals_.has_numbers() && rivals_.high >= best_.low;
    if (ir::gives_position(kind_)) {
      if (may_be_nan_ || (has_rival && !is_nan_)) return {.low = 0, .high = terms_ - 1.0L};
      return Range::of(ir::Scalar::of(position_));
    }
    if (is_nan_) return {.may_be_nan = true};
    Range result = best_;
    if (has_rival) result.include(rivals_.high);
    if (result.low <= 0 && result.high >= 0) result.include(zeros_);
    result.may_be_nan = may_be_nan_;
    if (has_rival || may_be_nan_ || (best_.contains(0) && !zeros_.is_single()) ||
        result.is_single() != best_.is_single()) {
      result.identity = 0;
    }
    return oriented(result);
  }

 private:
  /// Turns a minimum into a maximum, and back.
  Range oriented(const Range& range) const {
    if (kind_ == ir::Reduction::max || kind_ == ir::Reduction::argmax) return range;
    return {-range.high, -range.low, range.identity, range.may_be_nan};
  }

  DType dtype_;
  ir::Reduction kind_;
  Range best_;
  Range rivals_;
  Range zeros_;
  std::int64_t terms_ = 0;
  std::int64_t position_ = 0;
  bool may_be_nan_ = false;
  bool is_nan_ = false;
};

}  // namespace sinter::tests
