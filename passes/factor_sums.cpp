#include "passes/factor_sums.h"

#include <algorithm>
#include <optional>

#include "graph/types/symbolic.h"
#include "passes/bodies.h"
#include "passes/simplify/simplifier.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

/// A product of values that vary down the columns, and of some that do not.
struct Monomial {
  Nodes factors;
  Nodes scales;
  Nodes divisors;
  bool is_negated = false;

  bool is_scaled() const { return !scales.empty() || !divisors.empty(); }
};
using Monomials = std::vector<Monomial>;

/// A sum over the middle axis of [blocks, rows, columns], however its terms are shaped.
class ColumnSum {
 public:
  static std::optional<ColumnSum> at(const ir::Graph& graph, NodeId id) {
    constexpr std::int64_t least_terms = 1 << 13;
    constexpr std::int64_t least_rows = 16;
    const ir::Node& node = graph[id];
    if (node.op != Op::reduce || !node.origin.is_backward ||
        (node.type.dtype != f32 && node.type.dtype != f64))
      return std::nullopt;
    const auto& [kind, axes] = node.get<ir::ReduceAttributes>();
    const Shape& shape = graph[node.operands[0]].type.shape;
    if (kind != ir::Reduction::sum || axes.empty() ||
        axes.back() - axes.front() + 1 != std::ssize(axes))
      return std::nullopt;
    const Dim blocks = elements_before(shape, axes.front());
    const Shape rows(std::vector(shape.begin() + axes.front(), shape.begin() + axes.back() + 1));
    const Shape columns(std::vector(shape.begin() + axes.back() + 1, shape.end()));
    // Without a term, a factor that is not finite must not show.
    if (columns.elements() == 1 || !ir::known_at_most(1, rows.elements()) ||
        ir::estimate(rows.elements()) < least_rows || ir::estimate(shape.elements()) < least_terms)
      return std::nullopt;
    ColumnSum sum(graph, {blocks, rows.elements(), columns.elements()});
    sum.terms_ = sum.expand(node.operands[0], /*depth=*/0);
    return std::ranges::any_of(sum.terms_, &Monomial::is_scaled) ? std::optional(sum)
                                                                 : std::nullopt;
  }

  NodeId write(Builder& builder, std::span<const NodeId> renamed) const {
    NodeId total = ir::no_node;
    for (const Monomial& term : terms_) {
      NodeId product = ir::no_node;
      for (const NodeId factor : term.factors) {
        const NodeId flat = builder.reshape(renamed[factor], shape_);
        product = product == ir::no_node ? flat : builder.add(Op::multiply, {product, flat});
      }
      NodeId sum = builder.reduce(ir::Reduction::sum, product, {1});
      for (const NodeId scale : term.scales)
        sum = builder.add(Op::multiply, {sum, one_row(builder, scale, renamed)});
      for (const NodeId divisor : term.divisors)
        sum = builder.add(Op::divide, {sum, one_row(builder, divisor, renamed)});
      if (term.is_negated) sum = builder.add(Op::negate, {sum});
      total = total == ir::no_node ? sum : builder.add(Op::add, {total, sum});
    }
    return total;
  }

 private:
  ColumnSum(const ir::Graph& graph, Shape shape) : graph_(&graph), shape_(std::move(shape)) {}

  static Dim elements_before(const Shape& shape, int axis) {
    return Shape(std::vector(shape.begin(), shape.begin() + axis)).elements();
  }

  /// If `id` repeats each value all down its column: its shape with one row.
  std::optional<Shape> with_one_row(NodeId id) const {
    const ir::Node& node = (*graph_)[id];
    if (node.op != Op::broadcast) return std::nullopt;
    Shape shape = node.type.shape;
    const Shape source = with_rank((*graph_)[node.operands[0]].type.shape, shape.rank());
    int axis = 0;
    while (axis < shape.rank() && elements_before(shape, axis) != shape_[0]) ++axis;
    Dim rows = 1;
    for (; axis < shape.rank() && rows != shape_[1] && source[axis] == 1; ++axis)
      rows = rows * std::exchange(shape[axis], 1);
    return rows == shape_[1] ? std::optional(shape) : std::nullopt;
  }

  NodeId one_row(Builder& builder, NodeId repeated, std::span<const NodeId> renamed) const {
    const NodeId row =
        builder.broadcast(renamed[(*graph_)[repeated].operands[0]], with_one_row(repeated).value());
    return builder.reshape(row, {shape_[0], shape_[2]});
  }

  Monomials expand(NodeId id, int depth) const {
    constexpr int deepest = 8;
    constexpr std::size_t most_terms = 4;
    const ir::Node& node = (*graph_)[id];
    const auto operand = [&](int number) { return expand(node.operands[number], depth + 1); };
    const auto each = [](Monomials terms, const auto& change) {
      std::ranges::for_each(terms, change);
      return terms;
    };
    const auto negate = [](Monomial& term) { term.is_negated = !term.is_negated; };
    Monomials whole{{.factors = {id}}};
    if (depth == deepest) return whole;
    if (node.op == Op::reshape) return operand(0);
    if (node.op == Op::negate) return each(operand(0), negate);
    if (node.op == Op::divide && with_one_row(node.operands[1]))
      return each(operand(0), [&](Monomial& term) { term.divisors.push_back(node.operands[1]); });
    if (node.op == Op::multiply) {
      for (const int side : {1, 0}) {
        if (with_one_row(node.operands[side])) {
          return each(operand(1 - side),
                      [&](Monomial& term) { term.scales.push_back(node.operands[side]); });
        }
      }
      return {times(single(node.operands[0], depth), single(node.operands[1], depth))};
    }
    // A difference in the forward pass may be what keeps the terms small.
    if ((node.op != Op::add && node.op != Op::subtract) || !node.origin.is_backward) return whole;
    Monomials terms = join(operand(0), node.op == Op::add ? operand(1) : each(operand(1), negate));
    const bool gains =
        terms.size() <= most_terms && std::ranges::all_of(terms, &Monomial::is_scaled);
    return gains ? terms : whole;
  }

  Monomial single(NodeId id, int depth) const {
    const Monomials terms = expand(id, depth + 1);
    return terms.size() == 1 ? terms[0] : Monomial{.factors = {id}};
  }

  static Monomial times(const Monomial& a, const Monomial& b) {
    Monomial product{join(a.factors, b.factors), join(a.scales, b.scales),
                     join(a.divisors, b.divisors), a.is_negated != b.is_negated};
    // In one order, equal products are found to be so.
    std::ranges::sort(product.factors);
    return product;
  }

  const ir::Graph* graph_;
  Shape shape_;
  Monomials terms_;
};

}  // namespace

ir::Graph factor_sums(const ir::Graph& graph) {
  return rewrite_with_names(graph, [&](Builder& builder, NodeId id,
                                       std::span<const NodeId> renamed) {
    const std::optional<ColumnSum> sum = ColumnSum::at(graph, id);
    return sum ? builder.reshape(sum->write(builder, renamed), graph[id].type.shape) : ir::no_node;
  });
}

}  // namespace sinter::passes
