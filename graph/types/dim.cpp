#include <sinter/dim.h>

#include <algorithm>
#include <map>
#include <optional>

#include "graph/support/fail.h"
#include "graph/types/polynomial.h"
#include "graph/types/symbolic.h"

namespace sinter {
namespace {

using ir::Atom;
using ir::DimAccess;
using ir::Monomial;

constexpr std::int64_t infinity = Dim::unbounded;

bool is_infinite(std::int64_t bound) {
  return bound >= infinity || bound <= -infinity;
}

std::int64_t saturating_multiply(std::int64_t a, std::int64_t b) {
  if (a == 0 || b == 0) return 0;
  std::int64_t product = 0;
  if (is_infinite(a) || is_infinite(b) || __builtin_mul_overflow(a, b, &product)) {
    return (a < 0) == (b < 0) ? infinity : -infinity;
  }
  return product;
}

/// Adds two lower bounds; overflow either way gives up.
std::int64_t add_lower_bounds(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (is_infinite(a) || is_infinite(b) || __builtin_add_overflow(a, b, &sum)) return -infinity;
  return sum;
}

/// Writes each atom as its lower bound plus a non-negative excess and multiplies out, so that
/// `n*m - n` is seen to be at least 0 when `m` is at least 1.
std::int64_t least_value(const std::vector<Monomial>& terms) {
  std::map<std::vector<const Atom*>, std::int64_t> shifted;
  for (const Monomial& term : terms) {
    std::vector<Monomial> parts{{term.coefficient, {}}};
    for (const Atom* factor : term.factors) {
      if (is_infinite(factor->low)) {
        if (term.factors.size() > 1 || term.coefficient > 0) return -infinity;
        parts[0].coefficient = saturating_multiply(term.coefficient, factor->high);
        break;
      }
      const std::size_t count = parts.size();
      for (std::size_t i = 0; i < count; ++i) {
        const std::int64_t scaled = saturating_multiply(parts[i].coefficient, factor->low);
        if (scaled != 0) parts.push_back({scaled, parts[i].factors});
        parts[i].factors.push_back(factor);
      }
    }
    for (const Monomial& part : parts) {
      shifted[part.factors] = add_lower_bounds(shifted[part.factors], part.coefficient);
    }
  }
  std::int64_t least = 0;
  for (const auto& [factors, coefficient] : shifted) {
    if (coefficient > 0 && !factors.empty()) continue;
    std::int64_t product = coefficient;
    for (const Atom* factor : factors) {
      const std::int64_t excess = -add_lower_bounds(factor->low, -factor->high);
      product = saturating_multiply(product, excess);
    }
    least = add_lower_bounds(least, product);
  }
  return least;
}

/// The same for `sign` times a symbolic `dim`, if it has no products. That is usual, and cheap.
std::optional<std::int64_t> least_of_sum(const Dim& dim, int sign) {
  std::int64_t least = saturating_multiply(DimAccess::constant(dim), sign);
  for (const Monomial& term : DimAccess::polynomial(dim)->terms) {
    if (term.factors.size() > 1) return std::nullopt;
    const std::int64_t coefficient = saturating_multiply(term.coefficient, sign);
    const Atom& atom = *term.factors[0];
    least = add_lower_bounds(
        least, saturating_multiply(coefficient, coefficient > 0 ? atom.low : atom.high));
  }
  return least;
}

Dim operation(Atom::Kind kind, const Dim& left, const Dim& right, std::int64_t low,
              std::int64_t high) {
  return ir::dim_of({kind, "", left, right, low, high, {}});
}

Dim opaque_quotient(const Dim& a, const Dim& b) {
  std::int64_t low = -infinity;
  std::int64_t high = infinity;
  if (b.lower_bound() >= 0) {
    const std::int64_t a_low = a.lower_bound();
    const std::int64_t a_high = a.upper_bound();
    const std::int64_t least_divisor = std::max<std::int64_t>(b.lower_bound(), 1);
    if (!is_infinite(a_low)) {
      low = ir::floor_divide(a_low, a_low < 0 ? least_divisor : b.upper_bound());
    }
    if (!is_infinite(a_high)) high = a_high < 0 ? 0 : a_high / least_divisor;
    if (b.lower_bound() == 0) low = std::min<std::int64_t>(low, 0);
  }
  return low == high ? Dim(low) : operation(Atom::Kind::floor_divide, a, b, low, high);
}

bool is_identifier(std::string_view name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  return !name.empty() && !is_digit(name[0]) && std::all_of(name.begin(), name.end(), [&](char c) {
    return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  });
}

}  // namespace

Dim::Dim(std::string_view name, std::int64_t low, std::int64_t high) {
  if (!is_identifier(name)) {
    fail("Dim: expected a name of letters, digits and underscores, got \"{}\"", name);
  }
  if (low < 0 || high < low) {
    fail("Dim: expected bounds with 0 <= low <= high for {}, got {}..{}", name, low, high);
  }
  *this = ir::dim_of({Atom::Kind::symbol, std::string(name), 0, 0, low, high, {}});
}

std::int64_t Dim::throw_symbolic() const {
  fail("the symbolic dimension {} has no integer value while tracing; keep it as a Dim", *this);
}

std::int64_t Dim::lower_bound() const {
  if (is_constant()) return constant_;
  const std::optional<std::int64_t> least = least_of_sum(*this, 1);
  return least ? *least : least_value(ir::terms_of(*this));
}

std::int64_t Dim::upper_bound() const {
  if (is_constant()) return constant_;
  const std::optional<std::int64_t> least = least_of_sum(*this, -1);
  return -(least ? *least : (-*this).lower_bound());
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_constant() || b.is_constant()) {
    return DimAccess::make(ir::checked_add(DimAccess::constant(a), DimAccess::constant(b)),
                           DimAccess::polynomial(a.is_constant() ? b : a));
  }
  std::vector<Monomial> terms = ir::terms_of(a);
  for (Monomial& term : ir::terms_of(b)) terms.push_back(std::move(term));
  return ir::sum_of(std::move(terms));
}

Dim operator-(const Dim& a) {
  return a * -1;
}
Dim operator-(const Dim& a, const Dim& b) {
  return a + -b;
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return ir::checked_multiply(a.value(), b.value());
  if (a == 1 || b == 1) return a == 1 ? b : a;
  std::vector<Monomial> terms;
  for (const Monomial& left : ir::terms_of(a)) {
    ir::check_cost(std::ssize(terms));
    for (Monomial& right : ir::terms_of(b)) {
      right.coefficient = ir::checked_multiply(right.coefficient, left.coefficient);
      right.factors.insert(right.factors.end(), left.factors.begin(), left.factors.end());
      terms.push_back(std::move(right));
    }
  }
  return ir::sum_of(std::move(terms));
}

Dim operator/(const Dim& a, const Dim& b) {
  if (b == 0) return 0;
  if (a.is_constant() && b.is_constant()) return ir::floor_divide(a.value(), b.value());
  if (const std::optional<Dim> quotient = ir::exact_quotient(a, b)) return *quotient;
  if (!b.is_constant()) return opaque_quotient(a, b);
  if (b.value() < 0) return -a / -b;
  // Whole multiples of the divisor move out, so that equal quotients get one form.
  std::vector<Monomial> whole;
  for (Monomial& term : ir::terms_of(a)) {
    if (!term.factors.empty() && term.coefficient % b.value() != 0) continue;
    term.coefficient = ir::floor_divide(term.coefficient, b.value());
    whole.push_back(std::move(term));
  }
  const Dim quotient = ir::sum_of(std::move(whole));
  return quotient + opaque_quotient(a - quotient * b, b);
}

Dim operator%(const Dim& a, const Dim& b) {
  return a - a / b * b;
}

Dim min(const Dim& a, const Dim& b) {
  if (ir::known_at_most(a, b)) return a;
  if (ir::known_at_most(b, a)) return b;
  if (hash_of(b) < hash_of(a)) return min(b, a);
  return operation(Atom::Kind::minimum, a, b, std::min(a.lower_bound(), b.lower_bound()),
                   std::min(a.upper_bound(), b.upper_bound()));
}

Dim max(const Dim& a, const Dim& b) {
  if (ir::known_at_most(a, b)) return b;
  if (ir::known_at_most(b, a)) return a;
  if (hash_of(b) < hash_of(a)) return max(b, a);
  return operation(Atom::Kind::maximum, a, b, std::max(a.lower_bound(), b.lower_bound()),
                   std::max(a.upper_bound(), b.upper_bound()));
}

bool operator<(const Dim& a, const Dim& b) {
  if (ir::known_at_most(b, a)) return false;
  if (ir::known_at_most(a + 1, b)) return true;
  fail("cannot tell whether {} < {}: the answer depends on a symbolic dimension", a, b);
}

}  // namespace sinter
