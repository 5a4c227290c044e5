#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <string>

#include "graph/op.h"
#include "graph/types/scalar.h"

namespace sinter::tests {

/// Holds every value of every dtype exactly.
using Real = long double;
inline constexpr Real real_infinity = std::numeric_limits<Real>::infinity();

Real to_real(ir::Scalar value);
/// Rounds to nearest, which keeps the order of values, so a bound stays a bound.
ir::Scalar to_scalar(Real value, DType dtype);

/// The values that a right implementation may give for one element: those from `low` to `high`,
/// where -0 comes before +0, and perhaps NaN. It starts with none.
struct Range {
  Real low = real_infinity;
  Real high = -real_infinity;
  /// Elements with one identity have one value on a device, whichever that is.
  std::uint64_t identity = 0;
  bool may_be_nan = false;
  /// The value may lie between those of its type.
  bool may_be_unrounded = false;

  static Range of(ir::Scalar value);
  static Range anything(DType dtype);

  bool has_numbers() const { return low <= high; }
  bool is_finite() const { return !may_be_nan && low > -real_infinity && high < real_infinity; }
  /// It has at most one number, or the two zeros.
  bool is_settled() const { return low >= high; }
  bool is_single() const;
  bool contains(Real value) const;

  void include(Real value);
  void include(const Range& other);
  /// Takes `origin` as its identity, unless its value is known.
  Range& named(std::uint64_t origin);
};

std::string to_string(const Range& range);

inline std::uint64_t mix(std::uint64_t a, std::uint64_t b) {
  const std::uint64_t product = (a ^ a >> 29) * 0x9e3779b97f4a7c15 + b;
  return (product ^ product >> 32) * 0xbf58476d1ce4e5b9 + 1;
}

/// The type that arithmetic on a floating dtype is done in.
struct Precision {
  explicit Precision(DType dtype);

  int digits;
  Real roundoff;
  Real least_subnormal;
  Real least_normal;
  Real greatest;
};

/// What the manual lets a device do beyond IEEE 754.
enum class FloatRules : std::uint8_t {
  strict,
  /// It may leave a product in a half type unrounded, and the sums that follow it.
  cuda,
  /// It may flush subnormals, lose the sign of a zero, and be one ulp off in an inexact quotient or
  /// root.
  vulkan
};

/// An operand or a result, and the zeros that a device may take it for.
Range flushed(Range range, DType dtype, FloatRules rules);

/// From the last value of a half type at or below `wide`, to the first at or above it.
Range rounded_outward(const Range& wide, DType half);

/// One element of an elementwise op. `from` is the dtype of its last operand. Basic arithmetic is
/// rounded correctly, so known operands give one value. A math function may be 4 ulp off.
Range elementwise_range(ir::Op op, DType from, DType to, std::span<const Range* const> operands,
                        FloatRules rules);

}  // namespace sinter::tests
