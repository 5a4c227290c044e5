#include "frontend/transforms/substitute.h"

#include "graph/support/fail.h"
#include "graph/support/overloaded.h"
#include "graph/types/polynomial.h"

namespace sinter::frontend {

void Substitution::bind(const Dim& symbol, const Dim& value) {
  for (const auto& [bound, earlier] : values_) {
    if (bound != symbol) continue;
    if (earlier != value) fail("dimension {} is both {} and {}", symbol, earlier, value);
    return;
  }
  if (value.is_constant()) {
    bindings_.bind(symbol, value.value());
  } else if (value.lower_bound() < symbol.lower_bound() ||
             value.upper_bound() > symbol.upper_bound()) {
    // The graph was simplified on the strength of its bounds, and nothing would check them later.
    fail("dimension {} is {}, which may be outside its bounds {}..{}; declare bounds within those",
         symbol, value, symbol.lower_bound(),
         symbol.upper_bound() == Dim::unbounded ? "" : std::to_string(symbol.upper_bound()));
  }
  values_.emplace_back(symbol, value);
}

Dim Substitution::apply(const Dim& dim) const {
  if (dim.is_constant()) return dim;
  for (const auto& [symbol, value] : values_) {
    if (symbol == dim) return value;
  }
  if (ir::is_symbol(dim)) {
    if (ir::has_found_symbol(dim)) return dim;
    fail("the symbolic dimension {} has no value: no argument's shape gives it, so name it in dims",
         dim);
  }
  const auto value_of = [&](const ir::Atom& atom) {
    if (atom.kind == ir::Atom::Kind::symbol) return apply(ir::sum_of({{1, {&atom}}}));
    const Dim left = apply(atom.left);
    const Dim right = apply(atom.right);
    if (atom.kind == ir::Atom::Kind::floor_divide) return left / right;
    return atom.kind == ir::Atom::Kind::minimum ? min(left, right) : max(left, right);
  };
  Dim total = 0;
  for (const ir::Monomial& term : ir::terms_of(dim)) {
    Dim product = term.coefficient;
    for (const ir::Atom* factor : term.factors) product = product * value_of(*factor);
    total = total + product;
  }
  return total;
}

Shape Substitution::apply(const Shape& shape) const {
  Shape result;
  for (const Dim& extent : shape) result.push_back(apply(extent));
  return result;
}

ir::Attributes Substitution::apply(ir::Attributes attributes) const {
  const Overloaded substitute_field{
      [&](const char*, Dim& dim) { dim = apply(dim); },
      [&](const char*, Shape& shape) { shape = apply(shape); },
      [&](const char*, ir::TensorType& type) { type.shape = apply(type.shape); },
      [&](const char*, std::vector<Dim>& dims) {
        for (Dim& dim : dims) dim = apply(dim);
      },
      [&](const char*, std::vector<Shape>& shapes) {
        for (Shape& shape : shapes) shape = apply(shape);
      },
      [&](const char*, std::shared_ptr<const ir::Graph>& body) {
        body = std::make_shared<const ir::Graph>(apply(*body));
      },
      [](const char*, auto&) {}};
  ir::for_each_field(attributes, substitute_field);
  return attributes;
}

ir::Graph Substitution::apply(const ir::Graph& graph) const {
  ir::Graph result{{}, graph.inputs, graph.outputs};
  result.nodes.reserve(graph.size());
  for (const ir::Node& node : graph.nodes) {
    ir::Attributes attributes = apply(node.attributes);
    try {
      result.add(node.op, node.operands, std::move(attributes), node.origin);
    } catch (const Error& error) {
      const std::string sizes = bindings_.describe();
      fail("{}: {}{}{}", ir::describe(node), error.what(), sizes.empty() ? "" : ", where ", sizes);
    }
  }
  return result;
}

}  // namespace sinter::frontend
