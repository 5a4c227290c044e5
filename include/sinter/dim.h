#pragma once

#include <sinter/export.h>

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <limits>
#include <string>
#include <string_view>

namespace sinter {

namespace ir {
struct Polynomial;
struct DimAccess;
}  // namespace ir

/// An extent or offset: a constant, or an expression over named symbols. Expressions are kept in a
/// canonical form, so `2 * n` equals `n + n`.
class SINTER_API Dim {
 public:
  static constexpr std::int64_t unbounded = std::numeric_limits<std::int64_t>::max();

  constexpr Dim() = default;
  template <std::integral T>
  constexpr Dim(T value) : constant_(static_cast<std::int64_t>(value)) {}
  /// A symbol that takes a value from `low` to `high`, both included, at each call. Its name is
  /// made of letters, digits and underscores, and does not start with a digit.
  explicit Dim(std::string_view name, std::int64_t low = 0, std::int64_t high = unbounded);

  constexpr bool is_constant() const { return polynomial_ == nullptr; }
  /// The constant's value. Throws for a symbolic dimension.
  std::int64_t value() const { return is_constant() ? constant_ : throw_symbolic(); }
  explicit operator std::int64_t() const { return value(); }

  /// Bounds that the value is known to keep; `-unbounded` or `unbounded` where there is none.
  std::int64_t lower_bound() const;
  std::int64_t upper_bound() const;

  /// True if both are the same expression, not if they merely may take the same value.
  friend constexpr bool operator==(const Dim& a, const Dim& b) {
    return a.constant_ == b.constant_ && a.polynomial_ == b.polynomial_;
  }

 private:
  friend struct ir::DimAccess;
  [[noreturn]] std::int64_t throw_symbolic() const;

  std::int64_t constant_ = 0;
  const ir::Polynomial* polynomial_ = nullptr;
};

SINTER_API Dim operator+(const Dim& a, const Dim& b);
SINTER_API Dim operator-(const Dim& a, const Dim& b);
SINTER_API Dim operator-(const Dim& a);
SINTER_API Dim operator*(const Dim& a, const Dim& b);
/// Rounds down, as Python's `//` does. Division by zero gives 0.
SINTER_API Dim operator/(const Dim& a, const Dim& b);
/// `a - (a / b) * b`.
SINTER_API Dim operator%(const Dim& a, const Dim& b);
SINTER_API Dim min(const Dim& a, const Dim& b);
SINTER_API Dim max(const Dim& a, const Dim& b);

/// Orderings throw if the symbols' bounds leave the answer open.
SINTER_API bool operator<(const Dim& a, const Dim& b);
inline bool operator>(const Dim& a, const Dim& b) {
  return b < a;
}
inline bool operator<=(const Dim& a, const Dim& b) {
  return !(b < a);
}
inline bool operator>=(const Dim& a, const Dim& b) {
  return !(a < b);
}

/// Such as "3", "batch" or "2*n + floordiv(m, 4) - 1".
SINTER_API std::string to_string(const Dim& dim);
SINTER_API std::ostream& operator<<(std::ostream& stream, const Dim& dim);

}  // namespace sinter
