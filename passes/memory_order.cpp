#include "passes/memory_order.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "graph/infer_type.h"
#include "graph/types/dtype.h"
#include "passes/axis_order.h"
#include "passes/fusion/views.h"
#include "passes/layout/permuted.h"
#include "passes/order/formula.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

/// Below this many elements, a further launch costs more than any order of access.
constexpr std::int64_t worth_ordering = 1 << 13;

/// Finds the first tensor in memory from which a value has all its elements.
class OrderFinder {
 public:
  OrderFinder(const ir::Graph& graph, const Shape& shape)
      : graph_(graph), shape_(shape), space_({shape.begin(), shape.end()}) {}

  /// The axes that are longer than 1, from the outermost to the innermost. Empty if it is unknown.
  std::vector<int> order_of(NodeId id) {
    Position position(shape_.size());
    for (int axis = 0; axis < shape_.rank(); ++axis) {
      if (shape_[axis] != 1) position[axis] = Index::of(axis);
    }
    return search(id, position);
  }

 private:
  std::vector<int> search(NodeId id, const Position& position) {
    const ir::Node& node = graph_[id];
    if (--nodes_left_ < 0 || node.op == Op::broadcast) return {};
    if (node.op == Op::reshape || node.op == Op::permute || node.op == Op::slice)
      return search(node.operands[0], viewed(space_, graph_, node, position));
    if (ir::is_view(node.op)) return {};
    if (!ir::is_elementwise(node.op) || node.op == Op::keep)
      return by_strides(space_.flatten(position, node.type.shape));
    for (const NodeId operand : node.operands) {
      if (std::vector<int> order = search(operand, position); !order.empty()) return order;
    }
    return {};
  }

  std::vector<int> by_strides(const Index& address) const {
    std::vector<int> order;
    for (int axis = 0; axis < shape_.rank(); ++axis) {
      if (shape_[axis] == 1) continue;
      if (address.coefficient(axis) == 0) return {};
      order.push_back(axis);
    }
    std::ranges::stable_sort(order, std::greater(), [&](int axis) {
      return std::abs(ir::estimate(address.coefficient(axis)));
    });
    return order;
  }

  const ir::Graph& graph_;
  const Shape& shape_;
  IndexSpace space_;
  int nodes_left_ = 96;
};

std::vector<int> memory_order_of(const ir::Graph& graph, NodeId id) {
  const Shape& shape = graph[id].type.shape;
  if (shape.rank() < 2 || ir::known_at_most(shape.elements(), worth_ordering)) return {};
  return OrderFinder(graph, shape).order_of(id);
}

/// A reduction whose operand has its axes in the order of memory.
struct OrderedReduction {
  std::vector<int> order;
  /// Positions in `order`: the reduced axes that lie innermost, and the others.
  std::vector<int> along;
  std::vector<int> across;
  /// So few results lie side by side that the last of `across` should first be folded onto itself.
  bool is_narrow = false;
};

std::optional<OrderedReduction> reordered(const ir::Graph& graph, const ir::Node& node,
                                          std::int64_t short_run, const SplitRule& parts_for) {
  constexpr std::int64_t many_runs = 8;
  constexpr std::int64_t narrow_width = 8;
  constexpr std::int64_t long_column = 4096;
  if (node.op != Op::reduce) return std::nullopt;
  const auto& [kind, axes] = node.get<ir::ReduceAttributes>();
  const Shape& shape = graph[node.operands[0]].type.shape;
  OrderedReduction ordered{.order = memory_order_of(graph, node.operands[0])};
  // What has no order of its own yet will be stored in that of its axes.
  if (ordered.order.empty() && !ir::known_at_most(shape.elements(), worth_ordering)) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] != 1) ordered.order.push_back(axis);
    }
  }
  std::int64_t run = 1;
  std::int64_t runs = 1;
  const auto count = static_cast<int>(ordered.order.size());
  for (int place = count; place-- > 0;) {
    const int axis = ordered.order[place];
    if (!std::ranges::binary_search(axes, axis)) continue;
    const bool is_along = place + std::ssize(ordered.along) + 1 == count;
    std::vector<int>& places = is_along ? ordered.along : ordered.across;
    places.insert(places.begin(), place);
    (is_along ? run : runs) *= ir::estimate(shape[axis]);
  }
  // A few terms in all, such as those of a pool, are unrolled.
  if (runs < many_runs || run > short_run || run * runs <= 64) return std::nullopt;
  Dim width = 1;
  for (int place = ordered.across.back() + 1; place < count; ++place)
    width = width * shape[ordered.order[place]];
  ordered.is_narrow =
      ir::known_at_most(width, narrow_width) &&
      !ir::known_at_most(shape[ordered.order[ordered.across.back()]], long_column) &&
      count < ir::max_rank;
  // Each of those that lie side by side must have a term.
  if (ir::gives_position(kind) &&
      !(ordered.is_narrow && ir::known_at_most(long_column, shape[axes[0]])))
    return std::nullopt;
  if (!ordered.along.empty() || ordered.is_narrow) return ordered;
  const bool is_hidden = axes.back() == std::ranges::max(ordered.order);
  return is_hidden && parts_for({ir::estimate(node.type.shape.elements()), runs, true}) > 1
             ? std::optional(ordered)
             : std::nullopt;
}

/// Cuts `axis` into a few equal parts, and reduces them onto each other, which is elementwise work.
NodeId folded_along(Builder& builder, ir::Reduction kind, NodeId terms, int axis) {
  constexpr int parts = 16;
  Shape shape = builder.shape(terms);
  const Dim length = ir::ceil_divide(shape[axis], parts);
  ir::PadAttributes widths{std::vector<Dim>(shape.size()), std::vector<Dim>(shape.size())};
  widths.after[axis] = length * parts - shape[axis];
  const NodeId identity = builder.literal(ir::identity_of(kind, builder.dtype(terms)));
  shape[axis] = length;
  shape.insert(axis, parts);
  return builder.reduce(
      kind, builder.reshape(builder.add(Op::pad, {terms, identity}, widths), shape), {axis});
}

/// Finds the extreme among every so many terms, side by side, and then the first of the best.
Formula position_along(const Formula& terms, ir::Reduction kind, int axis) {
  constexpr int together = 64;
  const ir::Reduction extreme =
      kind == ir::Reduction::argmax ? ir::Reduction::max : ir::Reduction::min;
  const Dim extent = terms.shape()[axis];
  const Dim steps = extent / together;
  const Formula divided = terms.slice(axis, 0, steps * together).divide_axis(axis, steps, together);
  const Formula rest = terms.slice(axis, steps * together, extent - steps * together);
  const Formula found = divided.reduce(kind, axis);
  const auto joined = [&](const Formula& a, const Formula& b) {
    return a.then(Op::concatenate, {b}, ir::AxisAttributes{axis});
  };
  const Formula values = joined(divided.reduce(extreme, axis), rest);
  const Formula positions =
      joined(found * together + found.positions(axis), rest.positions(axis) + steps * together);
  const Formula best = values.reduce(extreme, axis).reshape(with_extent(values.shape(), axis, 1));
  return positions.unless(~values.equals(best) & values.equals(values), extent)
      .reduce(ir::Reduction::min, axis);
}

NodeId reduce_as(Builder& builder, const ir::Node& node, NodeId operand, OrderedReduction ordered) {
  const auto& [kind, axes] = node.get<ir::ReduceAttributes>();
  Shape long_axes;
  for (const Dim& extent : builder.shape(operand)) {
    if (extent != 1) long_axes.push_back(extent);
  }
  const NodeId wide = builder.cast(operand, ir::compute_dtype(builder.dtype(operand)));
  NodeId terms = builder.permute(builder.reshape(wide, long_axes), ranks_of(ordered.order));
  NodeId result = ir::no_node;
  if (ir::gives_position(kind)) {
    result = position_along({builder, terms}, kind, ordered.across.back()).id();
  } else {
    if (ordered.is_narrow) terms = folded_along(builder, kind, terms, ordered.across.back());
    result = builder.reduce(kind, terms, ordered.across);
  }
  for (int& place : ordered.along) place -= static_cast<int>(ordered.across.size());
  if (!ordered.along.empty()) result = builder.reduce(kind, result, ordered.along);

  std::erase_if(ordered.order, [&](int axis) { return std::ranges::binary_search(axes, axis); });
  const std::vector<int> ranks = ranks_of(ordered.order);
  std::vector<int> back(ranks.size());
  for (int place = 0; place < std::ssize(ranks); ++place) back[ranks[place]] = place;
  return builder.cast(builder.reshape(builder.permute(result, back), node.type.shape),
                      node.type.dtype);
}

/// If fusion stores the value, it then lies as its operands do.
NodeId compute_in_order(Builder& builder, const ir::Node& node, std::span<const NodeId> renamed,
                        const std::vector<int>& order) {
  if (std::ranges::is_sorted(order)) return ir::no_node;
  Permuted like{.axes = std::vector<int>(node.type.shape.size())};
  std::iota(like.axes.begin(), like.axes.end(), 0);
  std::vector<int> places = order;
  std::ranges::sort(places);
  for (std::size_t i = 0; i < order.size(); ++i) like.axes[order[i]] = places[i];
  std::vector<NodeId> operands = node.operands;
  for (NodeId& operand : operands) operand = renamed[operand];
  return compute_permuted(builder, node, operands, like).value().outer(builder);
}

/// The shape in which to store the operand `repeats` of the elementwise node `user`, if any.
std::optional<Shape> shape_with_repeats(const ir::Graph& graph, NodeId user, NodeId repeats) {
  constexpr int longest_repeat = 32;
  constexpr int smallness = 16;
  if (graph[repeats].op != Op::broadcast) return std::nullopt;
  const Shape& whole = graph[repeats].type.shape;
  Shape shape = graph[graph[repeats].operands[0]].type.shape;
  if (shape.elements() == 1 || whole.rank() < 3) return std::nullopt;
  while (shape.rank() < whole.rank()) shape.insert(0, 1);
  const auto is_short_repeat = [&](int axis) {
    return shape[axis] != whole[axis] && ir::known_at_most(whole[axis], longest_repeat) &&
           ir::estimate(shape.elements() * whole[axis]) * smallness <=
               ir::estimate(whole.elements());
  };
  bool has_one = false;
  for (int axis = 0; axis < whole.rank(); ++axis) has_one = has_one || is_short_repeat(axis);
  const std::vector<int> order = has_one ? memory_order_of(graph, user) : std::vector<int>();
  if (order.size() < 3) return std::nullopt;
  const int axis = order.back();
  const int before = order[order.size() - 2];
  if (!is_short_repeat(axis) || before != axis - 1 || shape[before] == 1) return std::nullopt;
  shape[axis] = whole[axis];
  return shape;
}

}  // namespace

ir::Graph reduce_in_memory_order(ir::Graph graph, std::int64_t short_run,
                                 const SplitRule& parts_for) {
  std::map<NodeId, OrderedReduction> chosen;
  std::vector<Dim> permuted_sizes;
  for (NodeId id = 0; id < graph.size(); ++id) {
    std::optional<OrderedReduction> ordered = reordered(graph, graph[id], short_run, parts_for);
    if (!ordered) continue;
    if (!std::ranges::is_sorted(ordered->order))
      permuted_sizes.push_back(graph[graph[id].operands[0]].type.shape.elements());
    chosen.emplace(id, std::move(*ordered));
  }
  if (chosen.empty()) return graph;
  return rewrite_with_names(
      graph, [&](Builder& builder, NodeId id, std::span<const NodeId> renamed) {
        const ir::Node& node = graph[id];
        if (chosen.contains(id))
          return reduce_as(builder, node, renamed[node.operands[0]], chosen.at(id));
        if (!ir::is_elementwise(node.op) ||
            std::ranges::count(permuted_sizes, node.type.shape.elements()) == 0)
          return ir::no_node;
        return compute_in_order(builder, node, renamed, memory_order_of(graph, id));
      });
}

ir::Graph store_short_repeats(ir::Graph graph) {
  std::map<NodeId, Shape> chosen;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!ir::is_elementwise(graph[id].op)) continue;
    for (const NodeId operand : graph[id].operands) {
      if (std::optional<Shape> shape = shape_with_repeats(graph, id, operand))
        chosen.emplace(operand, std::move(*shape));
    }
  }
  if (chosen.empty()) return graph;
  return rewrite_with_names(
      graph, [&](Builder& builder, NodeId id, std::span<const NodeId> renamed) {
        if (!chosen.contains(id)) return ir::no_node;
        const NodeId repeated = builder.broadcast(renamed[graph[id].operands[0]], chosen.at(id));
        return builder.broadcast(builder.add(Op::keep, {repeated}), graph[id].type.shape);
      });
}

}  // namespace sinter::passes
