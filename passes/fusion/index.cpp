#include "passes/fusion/index.h"

#include <algorithm>

namespace sinter::passes {
namespace {

using VariableKind = IndexSpace::Variable::Kind;

/// Entry i is the product of the extents from axis i on; there is one more entry than axes.
std::vector<Dim> suffix_products(const Shape& shape) {
  std::vector<Dim> products(shape.size() + 1, 1);
  for (int axis = shape.rank() - 1; axis >= 0; --axis)
    products[axis] = products[axis + 1] * shape[axis];
  return products;
}

Shape part_of(const Shape& shape, int begin, int end) {
  return std::vector<Dim>(shape.begin() + begin, shape.begin() + end);
}

}  // namespace

Dim Index::coefficient(int variable) const {
  for (const Term& term : terms) {
    if (term.variable == variable) return term.coefficient;
  }
  return 0;
}

Index operator+(const Index& a, const Index& b) {
  Index sum{a.terms, a.offset + b.offset};
  for (const Index::Term& term : b.terms) {
    const auto place =
        std::find_if(sum.terms.begin(), sum.terms.end(),
                     [&](const Index::Term& other) { return other.variable >= term.variable; });
    if (place == sum.terms.end() || place->variable != term.variable) {
      sum.terms.insert(place, term);
      continue;
    }
    place->coefficient = place->coefficient + term.coefficient;
    if (place->coefficient == 0) sum.terms.erase(place);
  }
  return sum;
}

Index operator+(Index a, const Dim& offset) {
  a.offset = a.offset + offset;
  return a;
}

Index operator*(const Index& index, const Dim& factor) {
  if (factor == 0) return {};
  Index product{index.terms, index.offset * factor};
  for (Index::Term& term : product.terms) term.coefficient = term.coefficient * factor;
  return product;
}

void hash_into(Hasher& hasher, const Index& index) {
  hasher.add_all(index.terms.size(), index.offset);
  for (const Index::Term& term : index.terms) hasher.add_all(term.variable, term.coefficient);
}

IndexSpace::IndexSpace(const std::vector<Dim>& extents) {
  for (const Dim& extent : extents) variables_.push_back({VariableKind::axis, 0, extent - 1});
}

Index IndexSpace::from_value(ValueId value, const Dim& extent) {
  for (std::size_t i = 0; i < variables_.size(); ++i) {
    if (variables_[i].value == value) return Index::of(static_cast<int>(i));
  }
  variables_.push_back({.kind = VariableKind::value, .low = 0, .high = extent - 1, .value = value});
  return Index::of(static_cast<int>(variables_.size()) - 1);
}

std::optional<std::pair<Dim, Dim>> IndexSpace::range(const Index& index) const {
  Dim low = index.offset;
  Dim high = index.offset;
  for (const auto& [number, coefficient] : index.terms) {
    const Variable& variable = variables_[number];
    const bool rises = ir::known_at_most(0, coefficient);
    if (!variable.is_bounded || (!rises && !ir::known_at_most(coefficient, 0))) return std::nullopt;
    low = low + coefficient * (rises ? variable.low : variable.high);
    high = high + coefficient * (rises ? variable.high : variable.low);
  }
  return std::pair(low, high);
}

bool IndexSpace::is_within(const Index& index, const Dim& extent) const {
  const auto bounds = range(index);
  return bounds && ir::known_at_most(0, bounds->first) &&
         ir::known_at_most(bounds->second, extent - 1);
}

std::uint64_t IndexSpace::axes_of(const Index& index) const {
  std::uint64_t axes = 0;
  for (const Index::Term& term : index.terms) {
    const Variable& variable = variables_[term.variable];
    if (variable.kind == VariableKind::value) return ~std::uint64_t{0};
    axes |= variable.kind == VariableKind::axis ? std::uint64_t{1} << term.variable
                                                : axes_of(variable.dividend);
  }
  return axes;
}

void IndexSpace::request_split(const Index& index, const Dim& divisor) {
  for (const auto& [number, coefficient] : index.terms) {
    if (variables_[number].kind != VariableKind::axis) continue;
    const Dim extent = variables_[number].high + 1;
    const Dim step = ir::known_at_most(0, coefficient) ? coefficient : -coefficient;
    const std::optional<Dim> inner = ir::exact_quotient(divisor, step);
    if (inner && *inner != extent && ir::exact_quotient(extent, *inner)) {
      wanted_splits_.try_emplace(number, *inner);
    }
  }
}

std::pair<Index, Index> IndexSpace::divide(const Index& index, const Dim& divisor) {
  if (divisor == 1) return {index, {}};
  Index whole;
  Index rest;
  for (const Index::Term& term : index.terms) {
    if (const std::optional<Dim> multiple = ir::exact_quotient(term.coefficient, divisor)) {
      whole.terms.push_back({term.variable, *multiple});
    } else {
      rest.terms.push_back(term);
    }
  }
  // Any share of the offset gives a right result; this one tends to leave the rest in range.
  whole.offset = ir::exact_quotient(index.offset + 1, divisor).value_or(0) - 1;
  if (whole.offset == -1) whole.offset = index.offset / divisor;
  rest.offset = index.offset - whole.offset * divisor;
  if (is_within(rest, divisor)) return {whole, rest};
  if (rest.terms.empty()) return {whole + rest.offset / divisor, {{}, rest.offset % divisor}};

  request_split(rest, divisor);
  // A quotient is always followed by its remainder.
  const auto found =
      std::find_if(variables_.begin(), variables_.end(), [&](const Variable& variable) {
        return variable.kind == VariableKind::quotient && variable.divisor == divisor &&
               variable.dividend == rest;
      });
  const auto quotient = static_cast<int>(found - variables_.begin());
  if (found == variables_.end()) {
    const auto bounds = range(rest);
    const auto [low, high] = bounds.value_or(std::pair<Dim, Dim>());
    variables_.push_back(
        {VariableKind::quotient, low / divisor, high / divisor, bounds.has_value(), rest, divisor});
    variables_.push_back({VariableKind::remainder, 0, divisor - 1, true, rest, divisor});
  }
  return {whole + Index::of(quotient), Index::of(quotient + 1)};
}

Index IndexSpace::flatten(const Position& position, const Shape& shape) const {
  Index flat;
  for (int axis = 0; axis < shape.rank(); ++axis) flat = flat * shape[axis] + position[axis];
  // (x / d) * d + x % d is x. Later variables go first, as they may give back earlier ones.
  for (auto number = static_cast<int>(variables_.size()) - 1; number > 0; --number) {
    const Variable& remainder = variables_[number];
    if (remainder.kind != VariableKind::remainder) continue;
    const Dim scale = flat.coefficient(number);
    if (scale == 0 || flat.coefficient(number - 1) != scale * remainder.divisor) continue;
    flat = flat + (Index::of(number - 1) * remainder.divisor + Index::of(number)) * -scale +
           remainder.dividend * scale;
  }
  return flat;
}

Position IndexSpace::unflatten(Index flat, const Shape& shape) {
  Position position(shape.size());
  int outermost = 0;
  while (outermost < shape.rank() && shape[outermost] == 1) ++outermost;
  for (int axis = shape.rank() - 1; axis > outermost; --axis) {
    std::tie(flat, position[axis]) = divide(flat, shape[axis]);
  }
  if (outermost < shape.rank()) position[outermost] = std::move(flat);
  return position;
}

Position IndexSpace::reshape(const Position& position, const Shape& from, const Shape& to) {
  // Runs of axes that hold the same elements on both sides are mapped apart from each other.
  const std::vector<Dim> from_rest = suffix_products(from);
  const std::vector<Dim> to_rest = suffix_products(to);
  Position result;
  int from_begin = 0;
  for (int from_end = 1; from_end <= from.rank(); ++from_end) {
    const auto to_begin = static_cast<int>(result.size());
    int to_end = to.rank();
    if (from_end < from.rank()) {
      const auto match = std::find(to_rest.begin() + to_begin, to_rest.end(), from_rest[from_end]);
      if (match == to_rest.end()) continue;
      to_end = static_cast<int>(match - to_rest.begin());
    }
    const Index flat = flatten({position.begin() + from_begin, position.begin() + from_end},
                               part_of(from, from_begin, from_end));
    for (Index& index : unflatten(flat, part_of(to, to_begin, to_end)))
      result.push_back(std::move(index));
    from_begin = from_end;
  }
  result.resize(to.size());
  return result;
}

}  // namespace sinter::passes
