#include "passes/order/sparse_updates.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <set>

#include "graph/types/symbolic.h"
#include "passes/constants.h"
#include "passes/order/indices.h"
#include "passes/simplify.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

/// What a value is in the rows that no update reaches. A factor that is not finite makes any of
/// these NaN throughout, which is only known at run time.
enum class Elsewhere : std::uint8_t {
  unknown,
  zero,
  uniform,  ///< One value.
  same,     ///< That of another tensor.
  squares,  ///< The same, where squares are what is added.
  root,     ///< The root of that.
  positive,
};

struct Sparse {
  Elsewhere elsewhere = Elsewhere::unknown;
  NodeId rows = ir::no_node;    ///< The last of the scatters into zeros.
  NodeId source = ir::no_node;  ///< The other tensor.

  bool has_source() const { return source != ir::no_node; }
  bool is_uniform() const {
    return elsewhere == Elsewhere::zero || elsewhere == Elsewhere::uniform;
  }
};

/// Which values of a graph follow from a few rows.
class Sparsity {
 public:
  Sparsity(const ir::Graph& graph, const FusionRules::Costs& costs)
      : graph_(graph), facts_(graph.size()), is_needed_whole_(graph.size()) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (adds_rows(id)) {
        facts_[id] = {Elsewhere::zero, id};
      } else if (ir::is_elementwise(graph[id].op)) {
        facts_[id] = follow(graph[id]);
      }
      if (facts_[id].rows == id && is_worthwhile(id, costs)) chosen_.insert(id);
    }
    for (NodeId id = 0; id < graph.size(); ++id) {
      for (const NodeId operand : graph[id].operands) {
        const bool goes_on = facts_[id].rows == id && operand == graph[id].operands[0];
        if (facts_[operand].rows != facts_[id].rows && !goes_on && !folds_rows(graph[id]))
          need_whole(operand);
      }
    }
    for (const ir::Output& output : graph.outputs) need_whole(output.node);
  }

  bool finds_any() const { return !chosen_.empty(); }
  bool is_sparse(NodeId id) const { return chosen_.contains(facts_[id].rows); }
  bool is_needed_whole(NodeId id) const { return is_needed_whole_[id]; }
  const Sparse& operator[](NodeId id) const { return facts_[id]; }

  /// The scatters that lead up to `rows`, in order.
  std::vector<NodeId> chain_of(NodeId rows) const {
    std::vector<NodeId> chain;
    for (; graph_[rows].op == Op::scatter; rows = graph_[rows].operands[0]) chain.push_back(rows);
    std::ranges::reverse(chain);
    return chain;
  }

  /// Whether it reduces all elements to what the rows and one of the others would give.
  bool folds_rows(const ir::Node& node) const {
    if (node.op != Op::reduce || !node.type.shape.empty()) return false;
    const Sparse& terms = facts_[node.operands[0]];
    const ir::Reduction kind = node.get<ir::ReduceAttributes>().kind;
    if (kind == ir::Reduction::sum) return terms.elsewhere == Elsewhere::zero;
    return terms.is_uniform() && (kind == ir::Reduction::max || kind == ir::Reduction::min) &&
           ir::known_at_most(count_of(terms.rows) + 1, extent_of(terms.rows));
  }

 private:
  int axis_of(NodeId scatter) const { return graph_[scatter].get<ir::ScatterAttributes>().axis; }
  Dim extent_of(NodeId rows) const { return graph_[rows].type.shape[axis_of(rows)]; }
  Dim count_of(NodeId rows) const { return counts_.at(rows); }

  bool adds_rows(NodeId id) {
    const ir::Node& node = graph_[id];
    if (node.op != Op::scatter || !is_floating(node.type.dtype)) return false;
    const auto& how = node.get<ir::ScatterAttributes>();
    const NodeId base = node.operands[0];
    const Dim count = graph_[node.operands[1]].type.shape[how.axis];
    const Shape& own = graph_[unrepeated(graph_, node.operands[1])].type.shape;
    const int own_axis = how.axis + own.rank() - node.type.shape.rank();
    const bool goes_on = facts_[base].rows == base && axis_of(base) == how.axis;
    if (!how.accumulate || how.kind != ir::Reduction::sum ||
        own.elements() != (own_axis < 0 ? 1 : own[own_axis]) ||
        (!goes_on && scalar_of(graph_, base) != ir::Scalar::of(0, node.type.dtype)))
      return false;
    counts_[id] = goes_on ? count_of(base) + count : count;
    return true;
  }

  bool is_worthwhile(NodeId rows, const FusionRules::Costs& costs) const {
    constexpr std::int64_t assumed_count = 1 << 14;
    constexpr int launches = 10;
    // The passes over the whole table and over the rows, and what sorting an index costs.
    constexpr int dense_passes = 3;
    constexpr int sparse_passes = 10;
    constexpr int index_bytes = 256;
    const auto bytes = static_cast<double>(ir::estimate(graph_[rows].type.bytes()));
    const double row = bytes / std::max(static_cast<double>(ir::estimate(extent_of(rows))), 1.0);
    const auto count = static_cast<double>(bound_or(count_of(rows), assumed_count));
    return launches * costs.launch_seconds +
               costs.seconds(count * (sparse_passes * row + index_bytes), 0) <
           costs.seconds(dense_passes * bytes, 0);
  }

  void need_whole(NodeId id) {
    is_needed_whole_[id] = true;
    // A tensor that is computed only to be updated is passed over whole anyway.
    const NodeId source = facts_[id].source;
    if (source == ir::no_node || (graph_[source].op != Op::input && !facts_[source].has_source()))
      chosen_.erase(facts_[id].rows);
  }

  /// For the tests that clip `x` to constant bounds.
  bool is_false_at_zero(NodeId condition, NodeId x) const {
    const ir::Node& test = graph_[condition];
    if (test.op != Op::less) return false;
    const auto bound = [&](int operand) {
      return constant_of(graph_, test.operands[operand]).value_or(NAN);
    };
    return (test.operands[0] == x && bound(1) <= 0) || (test.operands[1] == x && bound(0) >= 0);
  }

  Sparse follow(const ir::Node& node) const {
    // A tensor that earlier rows have updated is like any other.
    NodeId rows = ir::no_node;
    for (const NodeId operand : node.operands) {
      const Sparse& fact = facts_[operand];
      if (fact.rows != ir::no_node && (rows == ir::no_node || !fact.has_source())) rows = fact.rows;
    }
    if (rows == ir::no_node) return {};
    std::vector<Sparse> x;
    x.reserve(node.operands.size());
    for (const NodeId operand : node.operands) {
      x.push_back(facts_[operand].rows == rows    ? facts_[operand]
                  : is_one_value(graph_, operand) ? Sparse{Elsewhere::uniform}
                                                  : Sparse{Elsewhere::same, ir::no_node, operand});
    }
    Sparse result = apply(node, x);
    if (result.elsewhere == Elsewhere::unknown && std::ranges::all_of(x, &Sparse::is_uniform))
      result.elsewhere = Elsewhere::uniform;
    result.rows = result.elsewhere == Elsewhere::unknown ? ir::no_node : rows;
    return result;
  }

  Sparse apply(const ir::Node& node, const std::vector<Sparse>& x) const {
    using enum Elsewhere;
    const auto is = [&](int operand, Elsewhere what) { return x[operand].elsewhere == what; };
    const auto given = [](bool holds, Elsewhere what) { return Sparse{holds ? what : unknown}; };
    if (!is_floating(node.type.dtype)) return {};
    switch (node.op) {
      case Op::cast:
      case Op::negate:
      case Op::abs: return given(is(0, zero), zero);
      case Op::sqrt:
        return is(0, squares) ? Sparse{root}
                              : given(is(0, zero) || is(0, positive), x[0].elsewhere);
      case Op::multiply:
        return given((is(0, zero) && x[1].is_uniform()) || (is(1, zero) && x[0].is_uniform()),
                     zero);
      case Op::divide: return given(is(0, zero) && (is(1, uniform) || is(1, positive)), zero);
      case Op::select:
        if (!is(0, uniform)) return {};
        if (is(1, uniform) && is(2, zero) && is_false_at_zero(node.operands[0], node.operands[2]))
          return {zero};
        if (x[1].has_source() && x[1].source == x[2].source)
          return {same, ir::no_node, x[1].source};
        return given(is(1, zero) && is(2, zero), zero);
      case Op::add:
        if (is(0, zero) && x[1].has_source()) return {same, ir::no_node, x[1].source};
        if ((is(0, root) || is(0, squares)) &&
            constant_of(graph_, node.operands[1]).value_or(0) >= std::numeric_limits<float>::min())
          return {positive};
        [[fallthrough]];
      case Op::subtract: {
        if (!is(1, zero) || !x[0].has_source()) return given(is(0, zero) && is(1, zero), zero);
        const ir::Node& term = graph_[node.operands[1]];
        const bool is_square =
            node.op == Op::add && term.op == Op::multiply && term.operands[0] == term.operands[1];
        return {is_square ? squares : same, ir::no_node, x[0].source};
      }
      default: return {};
    }
  }

  const ir::Graph& graph_;
  std::vector<Sparse> facts_;
  std::vector<bool> is_needed_whole_;
  std::map<NodeId, Dim> counts_;
  std::set<NodeId> chosen_;
};

class SparseRewriter {
 public:
  SparseRewriter(const ir::Graph& graph, const Sparsity& sparsity)
      : graph_(graph), sparsity_(sparsity) {}

  NodeId rewrite(Builder& builder, NodeId id, std::span<const NodeId> renamed) {
    const ir::Node& node = graph_[id];
    if (sparsity_.folds_rows(node) && sparsity_.is_sparse(node.operands[0])) {
      const Parts& terms = parts_.at(node.operands[0]);
      const ir::Reduction kind = node.get<ir::ReduceAttributes>().kind;
      return builder.add(ir::combining_op(kind),
                         {builder.add(Op::reduce, {terms.once}, node.attributes), terms.elsewhere});
    }
    if (!sparsity_.is_sparse(id)) return ir::no_node;
    const NodeId rows = sparsity_[id].rows;
    const Parts& own = parts_[id] =
        rows == id ? add_up(builder, rows, renamed) : follow(builder, id, renamed);
    if (!sparsity_.is_needed_whole(id)) return ir::no_node;
    const Formula elsewhere(builder, own.elsewhere);
    return Formula(builder, renamed[sparsity_[id].source])
        .then(Op::fill_if, {~elsewhere.equals(elsewhere), elsewhere})
        .then(Op::scatter, {{builder, indices_.at(rows)}, {builder, own.each}},
              ir::ScatterAttributes{.axis = axis_of(rows), .unique = true})
        .id();
  }

 private:
  /// What stands for a value. Those that nothing uses are dropped later.
  struct Parts {
    /// Its row for each index. Equal indices have equal rows, so they may be written in any order.
    NodeId each = ir::no_node;
    /// The same, but an index that came before counts as another row.
    NodeId once = ir::no_node;
    /// Its value in the other rows, if all tensors there held ones.
    NodeId elsewhere = ir::no_node;
  };

  int axis_of(NodeId rows) const { return graph_[rows].get<ir::ScatterAttributes>().axis; }

  Parts add_up(Builder& builder, NodeId rows, std::span<const NodeId> renamed) {
    const int axis = axis_of(rows);
    const ir::TensorType& type = graph_[rows].type;
    std::vector<NodeId> lists;
    std::vector<NodeId> terms;
    for (const NodeId id : sparsity_.chain_of(rows)) {
      Builder blamed = builder.at(graph_[id].origin);
      const Formula indices = without_repeats({blamed, renamed[graph_[id].operands[1]]}, axis);
      lists.push_back(resolved(indices, axis, type.shape[axis]).id());
      terms.push_back(renamed[graph_[id].operands[2]]);
    }
    const auto joined = [&](const std::vector<NodeId>& parts) {
      return Formula(builder, builder.add(Op::concatenate, parts, ir::AxisAttributes{axis}));
    };
    const auto [values, order, firsts] = SortedIndices::of(joined(lists), axis, type.shape[axis]);
    const Formula updates = joined(terms).gather(axis, order.swap_last(axis));
    const auto spread = [&](const Formula& list) {
      return list.swap_last(axis).broadcast(updates.shape());
    };
    const Formula zero = updates.like(0);
    const Formula once =
        zero.broadcast(updates.shape())
            .then(Op::scatter, {spread(firsts), updates}, ir::ScatterAttributes{axis, true});
    indices_[rows] = spread(values).id();
    return {once.gather(axis, spread(firsts)).id(), once.id(), zero.id()};
  }

  Parts follow(Builder& builder, NodeId id, std::span<const NodeId> renamed) const {
    const NodeId rows = sparsity_[id].rows;
    const Formula indices(builder, indices_.at(rows));
    std::vector<Parts> operands;
    for (const NodeId operand : graph_[id].operands) {
      if (sparsity_[operand].rows == rows) {
        operands.push_back(parts_.at(operand));
      } else if (is_one_value(graph_, operand)) {
        const NodeId one = builder.reshape(renamed[unrepeated(graph_, operand)], {});
        const NodeId all = builder.broadcast(one, indices.shape());
        operands.push_back({all, all, one});
      } else {
        const Formula taken = Formula(builder, renamed[operand]).gather(axis_of(rows), indices);
        operands.push_back({taken.id(), taken.id(), taken.like(1).id()});
      }
    }
    const auto apply = [&](NodeId Parts::* part) {
      std::vector<NodeId> nodes;
      nodes.reserve(operands.size());
      for (const Parts& operand : operands) nodes.push_back(operand.*part);
      return builder.add(graph_[id].op, std::move(nodes), graph_[id].attributes);
    };
    return {apply(&Parts::each), apply(&Parts::once), apply(&Parts::elsewhere)};
  }

  const ir::Graph& graph_;
  const Sparsity& sparsity_;
  std::map<NodeId, Parts> parts_;
  std::map<NodeId, NodeId> indices_;
};

}  // namespace

ir::Graph update_sparsely(ir::Graph graph, const FusionRules::Costs& costs) {
  if (std::ranges::count(graph.nodes, Op::scatter, &ir::Node::op) == 0) return graph;
  const Sparsity sparsity(graph, costs);
  if (!sparsity.finds_any()) return graph;
  SparseRewriter rewriter(graph, sparsity);
  return simplify(rewrite_with_names(graph, std::bind_front(&SparseRewriter::rewrite, &rewriter)));
}

}  // namespace sinter::passes
