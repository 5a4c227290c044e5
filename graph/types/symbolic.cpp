#include "graph/types/symbolic.h"

#include <algorithm>

#include "graph/support/fail.h"
#include "graph/types/polynomial.h"

namespace sinter {

void hash_into(Hasher& hasher, const Dim& dim) {
  hasher.add_all(ir::DimAccess::constant(dim), dim.is_constant());
  if (!dim.is_constant()) hasher.add(ir::DimAccess::polynomial(dim)->hash);
}

void hash_into(Hasher& hasher, const Shape& shape) {
  hasher.add(shape.rank());
  for (const Dim& extent : shape) hasher.add(extent);
}

namespace ir {
namespace {

template <class SymbolValue>
std::int64_t evaluate_with(const Dim& dim, const SymbolValue& symbol_value) {
  std::int64_t total = DimAccess::constant(dim);
  if (dim.is_constant()) return total;
  const auto atom_value = [&](const Atom& atom) {
    if (atom.kind == Atom::Kind::symbol) return symbol_value(atom);
    const std::int64_t left = evaluate_with(atom.left, symbol_value);
    const std::int64_t right = evaluate_with(atom.right, symbol_value);
    if (atom.kind == Atom::Kind::floor_divide) return floor_divide(left, right);
    return atom.kind == Atom::Kind::minimum ? std::min(left, right) : std::max(left, right);
  };
  for (const Monomial& term : DimAccess::polynomial(dim)->terms) {
    std::int64_t product = term.coefficient;
    for (const Atom* factor : term.factors)
      product = checked_multiply(product, atom_value(*factor));
    total = checked_add(total, product);
  }
  return total;
}

const Atom* symbol_atom(const Dim& dim) {
  if (dim.is_constant() || DimAccess::constant(dim) != 0) return nullptr;
  const std::vector<Monomial>& terms = DimAccess::polynomial(dim)->terms;
  if (terms.size() != 1 || terms[0].coefficient != 1 || terms[0].factors.size() != 1)
    return nullptr;
  return terms[0].factors[0]->kind == Atom::Kind::symbol ? terms[0].factors[0] : nullptr;
}

std::optional<Monomial> divide_term(Monomial term, const Monomial& divisor) {
  if (divisor.coefficient != -1 && term.coefficient % divisor.coefficient != 0) return std::nullopt;
  term.coefficient = floor_divide(term.coefficient, divisor.coefficient);
  for (const Atom* factor : divisor.factors) {
    const auto found = std::find(term.factors.begin(), term.factors.end(), factor);
    if (found == term.factors.end()) return std::nullopt;
    term.factors.erase(found);
  }
  return term;
}

/// Whether a short `sum` is at least 0, going by what intervals forget of one of its terms: that a
/// quotient is near its dividend, and that a minimum or maximum is one of its sides.
bool is_not_negative_by_cases(const Dim& sum) {
  constexpr std::size_t most_terms = 4;
  // Below this, no product here overflows.
  constexpr std::int64_t large = std::int64_t{1} << 20;
  const std::vector<Monomial> terms = terms_of(sum);
  const auto are_small = [](const std::vector<Monomial>& some) {
    return std::ranges::all_of(some, [](const Monomial& term) {
      return -large < term.coefficient && term.coefficient < large;
    });
  };
  if (terms.size() > most_terms || !are_small(terms)) return false;
  for (const Monomial& term : terms) {
    if (term.factors.size() != 1 || term.factors[0]->kind == Atom::Kind::symbol) continue;
    const Atom& atom = *term.factors[0];
    if (!are_small(terms_of(atom.left)) || !are_small(terms_of(atom.right))) continue;
    const Dim rest = sum - sum_of({term});
    if (atom.kind != Atom::Kind::floor_divide) {
      return known_at_most(0, rest + atom.left * term.coefficient) &&
             known_at_most(0, rest + atom.right * term.coefficient);
    }
    if (!atom.right.is_constant() || atom.right.value() < 1) continue;
    // The divisor times the quotient is the dividend, less a remainder of at most `slack`.
    const Dim slack = atom.right - 1;
    const Dim multiple = term.coefficient < 0 ? atom.left : atom.left - slack;
    return known_at_most(-slack, rest * atom.right + multiple * term.coefficient);
  }
  return false;
}

/// Each minimum or maximum doubles the cases, so it gives up once `tries` are spent.
bool is_not_negative(const Dim& sum, int& tries) {
  if (sum.lower_bound() >= 0) return true;
  if (--tries < 0) return false;
  // Intervals forget that min(x, y) is at most x, so try each side in its place.
  for (const Monomial& term : terms_of(sum)) {
    if (term.factors.size() != 1) continue;
    const Atom& atom = *term.factors[0];
    if (atom.kind != (term.coefficient < 0 ? Atom::Kind::minimum : Atom::Kind::maximum)) continue;
    const Dim rest = sum - sum_of({term});
    return is_not_negative(rest + atom.left * term.coefficient, tries) ||
           is_not_negative(rest + atom.right * term.coefficient, tries);
  }
  return is_not_negative_by_cases(sum);
}

}  // namespace

bool known_at_most(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return a.value() <= b.value();
  int tries = 32;
  return is_not_negative(b - a, tries);
}

std::optional<Dim> exact_quotient(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  if (a.is_constant() && b.is_constant()) return a % b == 0 ? std::optional(a / b) : std::nullopt;
  // Long division by the divisor's leading term; the order of terms makes it end.
  const Monomial leading = terms_of(b).front();
  Dim quotient = 0;
  for (Dim rest = a; rest != 0;) {
    const std::optional<Monomial> term = divide_term(terms_of(rest).front(), leading);
    if (!term) return std::nullopt;
    const Dim step = sum_of({*term});
    quotient = quotient + step;
    rest = rest - step * b;
  }
  return quotient;
}

bool is_symbol(const Dim& dim) {
  return symbol_atom(dim) != nullptr;
}

Dim as_found(const Dim& symbol) {
  Atom atom = *symbol_atom(symbol);
  atom.is_found = true;
  return dim_of(std::move(atom));
}

bool has_found_symbol(const Dim& dim) {
  return !dim.is_constant() && DimAccess::polynomial(dim)->has_found_symbol;
}

bool has_found_symbol(const Shape& shape) {
  return std::ranges::any_of(shape, [](const Dim& extent) { return has_found_symbol(extent); });
}

bool has_division(const Dim& dim) {
  for (const Monomial& term : terms_of(dim)) {
    for (const Atom* factor : term.factors) {
      if (factor->kind == Atom::Kind::floor_divide) return true;
    }
  }
  return false;
}

void collect_symbols(const Dim& dim, std::vector<Dim>& symbols) {
  if (dim.is_constant()) return;
  for (const Monomial& term : DimAccess::polynomial(dim)->terms) {
    for (const Atom* factor : term.factors) {
      collect_symbols(factor->left, symbols);
      collect_symbols(factor->right, symbols);
      const auto is_factor = [&](const Dim& symbol) { return symbol_atom(symbol) == factor; };
      if (factor->kind == Atom::Kind::symbol &&
          std::none_of(symbols.begin(), symbols.end(), is_factor)) {
        symbols.push_back(sum_of({{1, {factor}}}));
      }
    }
  }
}

std::int64_t estimate(const Dim& dim) {
  return evaluate_with(dim, [](const Atom& symbol) {
    return std::clamp<std::int64_t>(256, symbol.low, symbol.high);
  });
}

void Bindings::bind(const Dim& symbol, std::int64_t value) {
  const Atom* atom = symbol_atom(symbol);
  if (atom == nullptr) fail_internal("{} is not a symbol", symbol);
  if (value < atom->low || value > atom->high) {
    fail("dimension {} is {}, outside its bounds {}..{}", atom->name, value, atom->low,
         atom->high == Dim::unbounded ? "" : std::to_string(atom->high));
  }
  if (const std::optional<std::int64_t> earlier = find(symbol)) {
    if (*earlier != value) fail("dimension {} is both {} and {}", atom->name, *earlier, value);
    return;
  }
  bindings_.push_back({atom, value});
}

std::optional<std::int64_t> Bindings::find(const Dim& symbol) const {
  const Atom* atom = symbol_atom(symbol);
  for (const Binding& binding : bindings_) {
    if (binding.symbol == atom) return binding.value;
  }
  return std::nullopt;
}

bool Bindings::can_evaluate(const Dim& dim) const {
  std::vector<Dim> symbols;
  collect_symbols(dim, symbols);
  return std::ranges::all_of(symbols, [&](const Dim& symbol) { return find(symbol).has_value(); });
}

std::int64_t Bindings::evaluate(const Dim& dim) const {
  return evaluate_with(dim, [&](const Atom& symbol) {
    for (const Binding& binding : bindings_) {
      if (binding.symbol == &symbol) return binding.value;
    }
    fail("the symbolic dimension {} has no value: no input's shape gives it", symbol.name);
  });
}

Shape Bindings::evaluate(const Shape& shape) const {
  Shape result = shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) result[axis] = evaluate(shape[axis]);
  return result;
}

std::string Bindings::describe() const {
  std::string description;
  for (const Binding& binding : bindings_) {
    description +=
        text("{}{} = {}", description.empty() ? "" : ", ", binding.symbol->name, binding.value);
  }
  return description;
}

}  // namespace ir
}  // namespace sinter
