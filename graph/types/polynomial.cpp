#include "graph/types/polynomial.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "graph/support/fail.h"
#include "graph/support/fork.h"
#include "graph/types/symbolic.h"

namespace sinter::ir {
namespace {

template <class T>
const T* intern_by_hash(T value) {
  // Never destroyed: Dims with static lifetime point into the table.
  static auto& mutex = *new Mutex;
  static auto& table = *new std::unordered_map<Hash, T>;
  const std::lock_guard lock(mutex);
  const Hash key = value.hash;
  return &table.emplace(key, std::move(value)).first->second;
}

bool atom_before(const Atom* a, const Atom* b) {
  return a->hash < b->hash;
}

bool monomial_before(const Monomial& a, const Monomial& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::lexicographical_compare(a.factors.begin(), a.factors.end(), b.factors.begin(),
                                      b.factors.end(), atom_before);
}

void measure(Polynomial& polynomial) {
  constexpr int greatest_depth = 1024;
  for (const Monomial& term : polynomial.terms) {
    // Finding bounds goes through each subset of the factors.
    polynomial.cost += std::int64_t{1} << std::min<std::size_t>(term.factors.size(), 32);
    for (const Atom* factor : term.factors) {
      polynomial.has_found_symbol |= factor->is_found;
      for (const Dim& side : {factor->left, factor->right}) {
        if (side.is_constant()) continue;
        polynomial.has_found_symbol |= DimAccess::polynomial(side)->has_found_symbol;
        polynomial.cost += DimAccess::polynomial(side)->cost;
        polynomial.depth = std::max(polynomial.depth, DimAccess::polynomial(side)->depth + 1);
      }
    }
  }
  check_cost(polynomial.cost);
  if (polynomial.depth > greatest_depth)
    fail("a symbolic dimension nests over {} levels deep; fix some of its symbols", greatest_depth);
}

}  // namespace

void check_cost(std::int64_t cost) {
  if (cost > 1 << 18) fail("a symbolic dimension is too complex; fix some of its symbols");
}

std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail("the size {} + {} does not fit in 64 bits", a, b);
  return sum;
}

std::int64_t checked_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) {
    fail("the size {} * {} does not fit in 64 bits", a, b);
  }
  return product;
}

std::int64_t floor_divide(std::int64_t a, std::int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return checked_multiply(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

std::vector<Monomial> terms_of(const Dim& dim) {
  std::vector<Monomial> terms;
  if (!dim.is_constant()) terms = DimAccess::polynomial(dim)->terms;
  if (DimAccess::constant(dim) != 0) terms.push_back({DimAccess::constant(dim), {}});
  return terms;
}

Dim sum_of(std::vector<Monomial> terms) {
  for (Monomial& term : terms) std::sort(term.factors.begin(), term.factors.end(), atom_before);
  std::sort(terms.begin(), terms.end(), monomial_before);

  std::int64_t constant = 0;
  Polynomial polynomial;
  for (Monomial& term : terms) {
    if (term.factors.empty()) {
      constant = checked_add(constant, term.coefficient);
    } else if (!polynomial.terms.empty() && polynomial.terms.back().factors == term.factors) {
      std::int64_t& coefficient = polynomial.terms.back().coefficient;
      coefficient = checked_add(coefficient, term.coefficient);
    } else {
      polynomial.terms.push_back(std::move(term));
    }
  }
  std::erase_if(polynomial.terms, [](const Monomial& term) { return term.coefficient == 0; });
  if (polynomial.terms.empty()) return constant;

  measure(polynomial);
  Hasher hasher;
  for (const Monomial& term : polynomial.terms) {
    hasher.add_all(term.coefficient, term.factors.size());
    for (const Atom* factor : term.factors) hasher.add(factor->hash);
  }
  polynomial.hash = hasher.finish();
  return DimAccess::make(constant, intern_by_hash(std::move(polynomial)));
}

Dim dim_of(Atom atom) {
  atom.hash = hash_of(atom.kind, atom.name, atom.left, atom.right, atom.low, atom.high);
  if (atom.is_found) atom.hash = hash_of(atom.hash);
  return sum_of({{1, {intern_by_hash(std::move(atom))}}});
}

}  // namespace sinter::ir
