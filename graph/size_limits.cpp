#include <algorithm>

#include "graph/found_sizes.h"
#include "graph/types/polynomial.h"

namespace sinter::ir {
namespace {

using Bound = std::optional<Dim>;

Bound combined(const Bound& a, const Bound& b, Dim (*how)(const Dim&, const Dim&)) {
  return a && b ? Bound(how(*a, *b)) : std::nullopt;
}

/// The better of two bounds, where `choose` is min for upper ones and max for lower ones.
Bound tighter(const Bound& a, const Bound& b, Dim (*choose)(const Dim&, const Dim&)) {
  return a && b ? choose(*a, *b) : a ? a : b;
}

Bound finite(std::int64_t bound) {
  return bound == Dim::unbounded || bound == -Dim::unbounded ? std::nullopt : Bound(bound);
}

}  // namespace

void SizeLimits::add(const Graph& graph, bool looks_for_shrinking) {
  for (const Node& node : graph.nodes) {
    if (!is_control(node.op)) continue;
    if (const auto* loop = std::get_if<WhileAttributes>(&node.attributes)) {
      add_loop(*loop, looks_for_shrinking);
      continue;
    }
    for (const Body& body : bodies_of(node.attributes)) add(*body, looks_for_shrinking);
    if (const auto* cond = std::get_if<CondAttributes>(&node.attributes)) {
      for (std::size_t i = 0; i < cond->sizes.size(); ++i) {
        limit(cond->sizes[i],
              combined(greatest(cond->then_sizes[i]), greatest(cond->otherwise_sizes[i]), max));
      }
    } else if (const auto* size = std::get_if<SizeAttributes>(&node.attributes)) {
      const bool has_most = size->most != Dim::unbounded;
      limit(size->symbol, has_most ? greatest(size->most) : std::nullopt);
      if (!has_most && !greatest(size->symbol)) collect_symbols(size->symbol, unbounded_);
    }
  }
}

void SizeLimits::add_loop(const WhileAttributes& loop, bool looks_for_shrinking) {
  std::vector<Bound> limits(loop.sizes.size());
  if (looks_for_shrinking && !limits.empty()) {
    // To it the carried sizes are like those of a call, since they have no entry yet.
    SizeLimits step = *this;
    step.add(*loop.body, false);
    // To this one they may be of any size.
    SizeLimits any_step = *this;
    for (const Dim& size : loop.carried_sizes) any_step.limit(size, std::nullopt);
    any_step.add(*loop.body, false);
    for (std::size_t i = 0; i < limits.size(); ++i) {
      const Bound next = step.greatest(loop.next_sizes[i]);
      limits[i] = greatest(loop.first_sizes[i]);
      if (!next || !known_at_most(*next, loop.carried_sizes[i]))
        limits[i] = combined(limits[i], any_step.greatest(loop.next_sizes[i]), max);
    }
  }
  for (std::size_t i = 0; i < limits.size(); ++i) {
    limit(loop.carried_sizes[i], limits[i]);
    if (!greatest(loop.carried_sizes[i])) collect_symbols(loop.carried_sizes[i], unbounded_);
    limit(loop.sizes[i], greatest(loop.carried_sizes[i]));
  }
  add(*loop.body, looks_for_shrinking);
}

void SizeLimits::limit(const Dim& symbol, Bound most) {
  most = tighter(most, finite(symbol.upper_bound()), min);
  // Two bodies may each define it.
  const auto [entry, is_new] = greatest_.try_emplace(hash_of(symbol), most);
  if (!is_new) entry->second = combined(entry->second, most, max);
}

SizeLimits::Range SizeLimits::range_of(const Atom& atom) const {
  const Dim whole = sum_of({{1, {&atom}}});
  if (!has_found_symbol(whole)) return {whole, whole};
  Range range;
  if (atom.kind == Atom::Kind::symbol) {
    const auto found = greatest_.find(hash_of(whole));
    if (found == greatest_.end()) return {whole, whole};
    range.high = found->second;
  } else if (const Range left = range_of(atom.left), right = range_of(atom.right);
             atom.kind == Atom::Kind::minimum) {
    range = {combined(left.low, right.low, min), tighter(left.high, right.high, min)};
  } else if (atom.kind == Atom::Kind::maximum) {
    range = {tighter(left.low, right.low, max), combined(left.high, right.high, max)};
  } else if (atom.right.lower_bound() >= 0 && !has_found_symbol(atom.right)) {
    range = {combined(left.low, atom.right, operator/), combined(left.high, atom.right, operator/)};
  } else if (atom.right.lower_bound() >= 0 && atom.left.lower_bound() >= 0) {
    range.high = combined(left.high, tighter(right.low, 1, max), operator/);
  }
  return {tighter(range.low, finite(atom.low), max), tighter(range.high, finite(atom.high), min)};
}

SizeLimits::Range SizeLimits::range_of(const Dim& dim) const {
  if (!has_found_symbol(dim)) return {dim, dim};
  Range total{0, 0};
  for (const Monomial& term : terms_of(dim)) {
    Range product{term.coefficient, term.coefficient};
    for (const Atom* factor : term.factors) {
      const Range own = range_of(*factor);
      product = {combined(product.low, own.low, operator*),
                 combined(product.high, own.high, operator*)};
    }
    if (term.coefficient < 0) std::swap(product.low, product.high);
    // A product does not rise with each factor unless all are 0 or more.
    if (term.factors.size() > 1 &&
        std::ranges::any_of(term.factors, [](const Atom* factor) { return factor->low < 0; })) {
      const Dim alone = sum_of({term});
      product = has_found_symbol(alone)
                    ? Range{finite(alone.lower_bound()), finite(alone.upper_bound())}
                    : Range{alone, alone};
    }
    total = {combined(total.low, product.low, operator+),
             combined(total.high, product.high, operator+)};
  }
  return total;
}

}  // namespace sinter::ir
