#pragma once

#include <sinter/dim.h>

#include <cstdint>
#include <string>
#include <vector>

#include "graph/support/hash.h"

namespace sinter::ir {

/// A factor that polynomial arithmetic cannot look into. Atoms are interned.
struct Atom {
  enum class Kind : std::uint8_t { symbol, floor_divide, minimum, maximum };
  Kind kind = Kind::symbol;
  std::string name;  ///< Symbols only.
  Dim left;          ///< Other kinds only, as is `right`.
  Dim right;
  std::int64_t low = 0;
  std::int64_t high = 0;
  Hash hash;
  bool is_found = false;  ///< A symbol that a node gives its value: see graph/found_sizes.h.
};

struct Monomial {
  std::int64_t coefficient = 0;
  std::vector<const Atom*> factors;  ///< Sorted by hash, which is the same in every process.
};

/// The symbolic part of a Dim: distinct, sorted monomials, none of them constant. Interned, so
/// that Dims are trivially copied and compared.
struct Polynomial {
  std::vector<Monomial> terms;
  Hash hash;
  /// The steps that it takes to print it or to find its bounds, and the depth of its atoms.
  std::int64_t cost = 0;
  int depth = 0;
  bool has_found_symbol = false;
};

/// Throws if a Dim's `cost` is far above any real one's. A few products, each of the one before,
/// would otherwise multiply out for ever.
void check_cost(std::int64_t cost);

struct DimAccess {
  static std::int64_t constant(const Dim& dim) { return dim.constant_; }
  static const Polynomial* polynomial(const Dim& dim) { return dim.polynomial_; }
  static Dim make(std::int64_t constant, const Polynomial* polynomial) {
    Dim dim(constant);
    dim.polynomial_ = polynomial;
    return dim;
  }
};

/// All terms of `dim`; a constant part comes last, as a monomial with no factors.
std::vector<Monomial> terms_of(const Dim& dim);
/// The canonical sum of `terms`, which may repeat and come in any order.
Dim sum_of(std::vector<Monomial> terms);
/// A Dim made of the one atom. Fills in the atom's hash.
Dim dim_of(Atom atom);

/// These throw on overflow.
std::int64_t checked_add(std::int64_t a, std::int64_t b);
std::int64_t checked_multiply(std::int64_t a, std::int64_t b);
/// Rounds down; 0 if `b` is 0.
std::int64_t floor_divide(std::int64_t a, std::int64_t b);

}  // namespace sinter::ir
