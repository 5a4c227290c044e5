#include "passes/split_reductions.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "graph/infer_type.h"
#include "graph/types/dtype.h"
#include "passes/order/formula.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;
using ir::Reduction;

/// The extent assumed for a reduced axis with no bound. Splitting a short axis wastes little, but
/// not splitting a long one leaves the device idle.
constexpr std::int64_t assumed_long = std::int64_t{1} << 22;
/// Parts of the last axis are whole vectors.
constexpr int part_alignment = 64;

bool contains(const std::vector<int>& axes, int axis) {
  return std::count(axes.begin(), axes.end(), axis) > 0;
}

/// Whether a value might be computed from memory that lies in another order than its axes.
bool may_be_permuted(const ir::Graph& graph, NodeId value) {
  int nodes_left = 96;
  for (std::set pending{value}; !pending.empty();) {
    const ir::Node& node = graph[pending.extract(std::prev(pending.end())).value()];
    if ((!ir::is_elementwise(node.op) && !ir::is_view(node.op)) || node.op == Op::keep) continue;
    // What is repeated is small, and comes from the caches in any order.
    if (node.op == Op::broadcast &&
        graph[node.operands[0]].type.shape.elements() != node.type.shape.elements())
      continue;
    if (node.op == Op::permute) return true;
    // What lies further back is surely stored on the way.
    if (--nodes_left == 0) break;
    pending.insert(node.operands.begin(), node.operands.end());
  }
  return false;
}

class Splitter {
 public:
  Splitter(Builder& builder, const ir::Node& node, NodeId operand,
           const std::unordered_set<Hash>& row_sizes)
      : builder_(builder),
        node_(node),
        reduce_(node.get<ir::ReduceAttributes>()),
        operand_(operand),
        shape_(builder.shape(operand)) {
    last_axis_ = shape_.rank() - 1;
    while (last_axis_ > 0 && shape_[last_axis_] == 1) --last_axis_;
    size_.outputs = ir::estimate(node.type.shape.elements());
    size_.are_outputs_guessed = !node.type.shape.is_constant();
    size_.is_along_columns = !contains(reduce_.axes, last_axis_);
    if (size_.is_along_columns && !may_be_permuted(builder.graph(), operand)) {
      for (int axis = last_axis_; axis >= 0 && !contains(reduce_.axes, axis); --axis)
        size_.width *= ir::estimate(shape_[axis]);
    }
    size_.is_beside_rows = size_.is_along_columns && reduce_.kind == Reduction::sum &&
                           std::ssize(reduce_.axes) == last_axis_ &&
                           shape_[reduce_.axes.back()].upper_bound() != Dim::unbounded &&
                           row_sizes.contains(hash_of(shape_.elements(), shape_[last_axis_]));
    for (const int axis : reduce_.axes) {
      size_.terms =
          std::min(size_.terms, assumed_long) * std::min(guess(axis), assumed_long * 1024);
    }
  }

  NodeId run(const SplitRule& parts_for) {
    std::int64_t parts = parts_for(size_);
    if (parts <= 1 || size_.outputs == 0 || shape_.rank() >= ir::max_rank) return ir::no_node;
    // Short leading axes are parts as they stand; the first long one is cut.
    std::size_t cut = 0;
    for (; cut + 1 < reduce_.axes.size() && guess(reduce_.axes[cut]) <= parts; ++cut) {
      parts = (parts + guess(reduce_.axes[cut]) - 1) / guess(reduce_.axes[cut]);
    }
    const int axis = reduce_.axes[cut];
    const NodeId divided = has_long_slices(cut, parts) ? by_slices(axis) : divide(axis, parts);
    std::vector<int> first_axes;
    for (std::size_t i = cut; i < reduce_.axes.size(); ++i)
      first_axes.push_back(reduce_.axes[i] + 1);
    if (ir::gives_position(reduce_.kind)) return find_position(divided, axis);
    const NodeId partials = builder_.reduce(reduce_.kind, divided, first_axes);
    const std::vector<int> second_axes(reduce_.axes.begin(),
                                       reduce_.axes.begin() + static_cast<int>(cut) + 1);
    return builder_.cast(builder_.reduce(reduce_.kind, partials, second_axes), node_.type.dtype);
  }

 private:
  std::int64_t guess(int axis) const {
    const std::int64_t bound = shape_[axis].upper_bound();
    if (bound != Dim::unbounded) return bound;
    // Several rows of unknown length are more likely a softmax or a norm, which splitting breaks
    // up.
    return size_.outputs == 1 || size_.is_along_columns ? assumed_long : ir::estimate(shape_[axis]);
  }

  /// Whether each position of a reduced axis is work enough for a part. That spares padding it.
  bool has_long_slices(std::size_t cut, std::int64_t parts) const {
    constexpr std::int64_t long_slice = 4096;
    const Dim& extent = shape_[reduce_.axes[cut]];
    Dim slice = 1;
    for (std::size_t i = cut + 1; i < reduce_.axes.size(); ++i)
      slice = slice * shape_[reduce_.axes[i]];
    return ir::known_at_most(long_slice, slice) &&
           (!extent.is_constant() || (extent % parts != 0 && extent.value() <= long_slice));
  }

  /// The operand with a part for each position of `axis`.
  NodeId by_slices(int axis) {
    Shape divided = shape_;
    divided.insert(axis + 1, 1);
    return builder_.reshape(builder_.cast(operand_, ir::compute_dtype(builder_.dtype(operand_))),
                            divided);
  }

  /// The operand with `axis` as two axes, the part and the position in it.
  NodeId divide(int axis, std::int64_t parts) {
    NodeId source = builder_.cast(operand_, ir::compute_dtype(builder_.dtype(operand_)));
    const Dim extent = shape_[axis];
    Dim length =
        ir::round_up(ir::ceil_divide(extent, parts), axis == last_axis_ ? part_alignment : 1);
    const Dim count = extent.is_constant() ? ir::ceil_divide(extent, length) : Dim(parts);
    if (const std::optional<Dim> exact = ir::exact_quotient(extent, count);
        exact && !extent.is_constant())
      length = *exact;
    if (count * length != extent) {
      ir::PadAttributes widths{std::vector<Dim>(shape_.size()), std::vector<Dim>(shape_.size())};
      widths.after[axis] = count * length - extent;
      const NodeId identity =
          builder_.literal(ir::identity_of(reduce_.kind, builder_.dtype(source)));
      source = builder_.add(Op::pad, {source, identity}, widths);
    }
    Shape divided = shape_;
    divided[axis] = length;
    divided.insert(axis, count);
    return builder_.reshape(source, divided);
  }

  /// Padding comes last and ties go to the first position, so padding never wins.
  NodeId find_position(NodeId divided, int axis) {
    const Reduction extreme = reduce_.kind == Reduction::argmax ? Reduction::max : Reduction::min;
    const NodeId offsets = builder_.reduce(reduce_.kind, divided, {axis + 1});
    const NodeId part =
        builder_.reduce(reduce_.kind, builder_.reduce(extreme, divided, {axis + 1}), {axis});
    Shape kept = node_.type.shape;
    kept.insert(axis, 1);
    const NodeId offset =
        builder_.add(Op::gather, {offsets, builder_.reshape(part, kept)}, ir::AxisAttributes{axis});
    const NodeId length =
        builder_.add(Op::dimension, {}, ir::DimensionAttributes{builder_.shape(divided)[axis + 1]});
    const NodeId start =
        builder_.add(Op::multiply, {part, builder_.broadcast(length, node_.type.shape)});
    return builder_.add(Op::add, {start, builder_.reshape(offset, node_.type.shape)});
  }

  Builder& builder_;
  const ir::Node& node_;
  const ir::ReduceAttributes& reduce_;
  NodeId operand_;
  Shape shape_;
  int last_axis_ = 0;
  ReductionSize size_;
};

/// Reduces each part of the last axis, and then runs through each from the total of those before
/// it.
Formula run_in_parts(const Formula& terms, Reduction kind, std::int64_t parts) {
  // Whole steps of any kernel, and so many that a row which turns out short is one part.
  constexpr int step = 2048;
  const int axis = terms.last_axis();
  const Dim part = ir::round_up(max(ir::ceil_divide(terms.length(), parts), 2 * step), step);
  const Dim whole = max(ir::ceil_divide(terms.length(), part) - 1, 0);
  const Formula starts = terms.slice(axis, 0, whole * part)
                             .divide_axis(axis, whole, part)
                             .reduce(kind, axis + 1)
                             .pad(axis, 1, 0, ir::identity_of(kind, terms.dtype()))
                             .then(Op::cumulative, {}, ir::CumulativeAttributes{kind, axis});
  return terms.then(Op::run_in_parts, {starts}, ir::PartsAttributes{kind, part});
}

/// Gives a long running reduction to many threads. Along columns it runs within blocks, and then
/// brings in the total of the blocks before each, which is a shorter running reduction.
Formula run_in_blocks(const Formula& operand, const ir::CumulativeAttributes& how,
                      const SplitRule& parts_for) {
  const Shape shape = operand.shape();
  const int axis = how.axis;
  const Dim extent = shape[axis];
  const Shape row(std::vector<Dim>(shape.begin(), shape.begin() + axis + 1));
  const bool is_along_columns = row.elements() != shape.elements();
  const std::int64_t parts =
      parts_for({.outputs = ir::estimate(with_extent(shape, axis, 1).elements()),
                 .terms = std::min(extent.upper_bound(), assumed_long),
                 .is_along_columns = is_along_columns,
                 .is_running = true,
                 .prefers_order = how.kind == Reduction::product && is_floating(operand.dtype())});
  if (parts <= 1 || shape.rank() >= ir::max_rank) return operand.then(Op::cumulative, {}, how);

  const Formula terms = operand.cast(ir::compute_dtype(operand.dtype()));
  if (!is_along_columns)
    return run_in_parts(terms.reshape(row), how.kind, parts).reshape(shape).cast(operand.dtype());
  const ir::Scalar identity = ir::identity_of(how.kind, terms.dtype());
  const Dim length = max(ir::ceil_divide(extent, parts), 1);
  const Formula whole = terms.pad(axis, 0, length * parts - extent, identity);
  const Formula within =
      whole.divide_axis(axis, parts, length)
          .then(Op::cumulative, {}, ir::CumulativeAttributes{how.kind, axis + 1});
  const Formula totals = within.slice(axis + 1, length - 1, 1).slice(axis, 0, parts - 1);
  return run_in_blocks(totals.pad(axis, 1, 0, identity), how, parts_for)
      .apply(ir::combining_op(how.kind), within)
      .reshape(whole.shape())
      .slice(axis, 0, extent)
      .cast(operand.dtype());
}

}  // namespace

ir::Graph split_reductions(const ir::Graph& graph, const SplitRule& parts_for) {
  std::unordered_set<Hash> row_sizes;
  for (const ir::Node& node : graph.nodes) {
    if (node.op != Op::reduce) continue;
    const Shape& shape = graph[node.operands[0]].type.shape;
    if (node.get<ir::ReduceAttributes>().axes == std::vector{shape.rank() - 1})
      row_sizes.insert(hash_of(shape.elements(), shape[shape.size() - 1]));
  }
  return rewrite(graph, [&](Builder& builder, const ir::Node& node,
                            std::span<const NodeId> operands) {
    if (node.op == Op::cumulative) {
      return run_in_blocks({builder, operands[0]}, node.get<ir::CumulativeAttributes>(), parts_for)
          .id();
    }
    return node.op == Op::reduce ? Splitter(builder, node, operands[0], row_sizes).run(parts_for)
                                 : ir::no_node;
  });
}

}  // namespace sinter::passes
