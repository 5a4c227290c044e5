#pragma once

#include <sinter/dim.h>
#include <sinter/shape.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/support/hash.h"

namespace sinter {
void hash_into(Hasher& hasher, const Dim& dim);
void hash_into(Hasher& hasher, const Shape& shape);
}  // namespace sinter

/// Reasoning about symbolic dimensions, and evaluating them.
namespace sinter::ir {

/// True only if `a <= b` for all values of the symbols. False means "not proven".
bool known_at_most(const Dim& a, const Dim& b);
/// `a / b`, if `a` is a multiple of `b` term by term, or the same expression.
std::optional<Dim> exact_quotient(const Dim& a, const Dim& b);
inline Dim ceil_divide(const Dim& a, const Dim& b) {
  return (a + b - 1) / b;
}
inline Dim round_up(const Dim& a, const Dim& multiple) {
  return ceil_divide(a, multiple) * multiple;
}

/// True if `dim` is one symbol and nothing more.
bool is_symbol(const Dim& dim);
/// A symbol with the name and the bounds of `symbol`, to which a node gives its value.
Dim as_found(const Dim& symbol);
/// True if such a symbol is anywhere in it.
bool has_found_symbol(const Dim& dim);
bool has_found_symbol(const Shape& shape);
/// True if a quotient that did not simplify away is among the factors of `dim`.
bool has_division(const Dim& dim);
/// Appends the symbols in `dim` that `symbols` does not hold yet.
void collect_symbols(const Dim& dim, std::vector<Dim>& symbols);
/// A stand-in value for heuristics: each symbol is taken as a few hundred, within its bounds.
std::int64_t estimate(const Dim& dim);

struct Atom;

/// The values that symbols have in one call.
class Bindings {
 public:
  /// Throws if `value` is outside the symbol's bounds, or differs from a value bound before.
  void bind(const Dim& symbol, std::int64_t value);
  std::optional<std::int64_t> find(const Dim& symbol) const;
  bool can_evaluate(const Dim& dim) const;
  /// Throws if a symbol in `dim` has no value.
  std::int64_t evaluate(const Dim& dim) const;
  Shape evaluate(const Shape& shape) const;
  /// Such as "batch = 4, n = 17", for messages.
  std::string describe() const;

 private:
  struct Binding {
    const Atom* symbol;
    std::int64_t value;
  };
  std::vector<Binding> bindings_;
};

/// Reads what `to_string(Dim)` writes. Names must be those of `symbols`.
Dim parse_dim(std::string_view expression, const std::vector<Dim>& symbols);

}  // namespace sinter::ir
