#include "frontend/onnx/operators/support.h"

namespace sinter::onnx {
namespace {

/// Exporters write "to the end" as the greatest or least integer of 32 or 64 bits.
bool is_open(const Dim& bound, const Dim& extent) {
  constexpr std::int64_t far = std::numeric_limits<std::int32_t>::max();
  if (!bound.is_constant() || (bound.value() < far && bound.value() > -far)) return false;
  return !extent.is_constant() || extent.value() <= far || bound.value() / far / far != 0;
}

/// As an end, ONNX Runtime reads these as "all the way" in either direction.
bool is_greatest_integer(std::int64_t bound) {
  return bound == std::numeric_limits<std::int32_t>::max() ||
         bound == std::numeric_limits<std::int64_t>::max();
}

Slice known_slice(const Dim& start, const Dim& end, std::int64_t step, const Dim& extent) {
  const bool rises = step > 0;
  Slice slice;
  slice.step = step;
  if (!is_open(start, extent)) {
    // Going backwards, a start before the first element is that element, unlike in NumPy.
    const Dim is_negative = min(max(-start, 0), 1);
    slice.start = rises ? start : max(start + extent * is_negative, 0);
  } else if ((start > 0) == rises) {
    slice.start = rises ? extent : 0;
  }
  if (!is_open(end, extent)) {
    slice.stop = end;
  } else if ((end > 0) != rises && !is_greatest_integer(end.value())) {
    slice.stop = rises ? 0 : extent;
  }
  return slice;
}

/// A run works out where it starts, and reads only how many elements it has.
Tensor computed_slice(const Node& node, const Tensor& x, int axis, const Amount& start,
                      const Amount& end, const Amount& step) {
  const Dim extent = x.shape(axis);
  const Tensor stride = astype(step.value, i64);
  const Tensor falls = astype(stride < 0, i64);
  const auto within = [&](const Tensor& bound, const Operand& least) {
    const Tensor wide = astype(bound, i64);
    return minimum(maximum(where(wide < 0, wide + extent, wide), least), extent - falls);
  };
  const Tensor given_end = astype(end.value, i64);
  const Tensor is_open_end = given_end == std::numeric_limits<std::int32_t>::max() ||
                             given_end == std::numeric_limits<std::int64_t>::max();
  const Tensor first = within(start.value, 0);
  const Tensor stop = where(is_open_end && stride < 0, -1, within(end.value, -falls));
  Dim most = extent;
  const bool rises = step.known && step.known->lower_bound() > 0;
  if (const std::optional<Dim> length = known_distance(node.folder(), start, end);
      rises && length && length->lower_bound() >= 0)
    most = min(extent, *length);
  // A step of 0 leads nowhere, and its count is refused.
  const Tensor steps = where(stride == 0, -1, maximum(-floor_divide(first - stop, stride), 0));
  const Dim count = node.size(steps, most);
  if (start.known == Dim(0) && step.known == Dim(1)) return narrow(x, axis, 0, count);
  return take(x, first + iota(count) * stride, axis);
}

Tensor sliced(const Node& node) {
  Tensor x = node[0];
  const Amounts starts = node.amounts_from("starts", 1).value_or(Amounts());
  const Amounts ends = node.amounts_from("ends", 2).value_or(Amounts());
  const std::optional<Integers> listed = node.integers_from("axes", 3);
  const std::vector<int> axes = listed ? resolve_axes(*listed, x.rank())
                                       : axis_range(0, std::min<int>(x.rank(), starts.size()));
  const Amounts steps = node.has_input(4) ? node.amounts_at(4) : Amounts(axes.size(), amount_of(1));
  expect_count(starts.size(), axes.size(), "starts");
  expect_count(ends.size(), axes.size(), "ends");
  expect_count(steps.size(), axes.size(), "steps");
  std::vector<Index> subscript(x.rank(), Slice{});
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (starts[i].known && ends[i].known && steps[i].known && steps[i].known->is_constant()) {
      subscript[axes[i]] =
          known_slice(*starts[i].known, *ends[i].known, steps[i].known->value(), x.shape(axes[i]));
    } else {
      x = computed_slice(node, x, axes[i], starts[i], ends[i], steps[i]);
    }
  }
  return x[subscript];
}

Tensor gathered(const Node& node) {
  const int axis = node.axis(node[0].rank(), 0);
  if (node[1].rank() == 0) {
    // One known position is a view, which needs no check at run time.
    if (const std::optional<Known> position = node.folder().find(node[1]);
        position && position->dims()) {
      std::vector<Index> subscript(axis, Slice{});
      subscript.emplace_back(position->dims()->at(0));
      return node[0][subscript];
    }
  }
  return take(node[0], node[1], axis);
}

/// The part of `x` that `indices` covers on the axes other than `axis`.
Tensor covered(Tensor x, const Tensor& indices, int axis) {
  with_rank(indices, x.rank(), x.rank());
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis) x = narrow(x, other, 0, indices.shape(other));
  }
  return x;
}

Tensor gather_elements(const Node& node) {
  const int axis = node.axis(node[0].rank(), 0);
  return take_along_axis(covered(node[0], node[1], axis), node[1], axis);
}

std::optional<ScatterReduction> reduction_of(const Node& node) {
  using enum ScatterReduction;
  return node.choice<std::optional<ScatterReduction>>("reduction", {{"none", std::nullopt},
                                                                    {"add", sum},
                                                                    {"mul", product},
                                                                    {"mean", mean},
                                                                    {"max", max},
                                                                    {"min", min}});
}

Tensor scatter_elements(const Node& node) {
  const int axis = node.axis(node[0].rank(), 0);
  const Tensor part = covered(node[0], node[1], axis);
  const std::optional<ScatterReduction> reduction = reduction_of(node);
  const Tensor values = with_extents(node, node[2], node[1].shape());
  Tensor updated = reduction ? scatter_reduce(part, node[1], values, axis, *reduction)
                             : put_along_axis(part, node[1], values, axis);
  ir::SliceAttributes region = frontend::whole_region(part.shape());
  if (part.shape() == node[0].shape()) return updated;
  return frontend::record(ir::Op::slice_update, {node[0], updated}, std::move(region));
}

Tensor gather_tuples(const Node& node) {
  const int batches = resolve_axis(node.integer("batch_dims", 0), node[0].rank());
  return gather_nd(node[0], with_extents(node, node[1], axes_between(node[0].shape(), 0, batches)),
                   batches);
}

Tensor scatter_tuples(const Node& node) {
  const std::optional<ScatterReduction> reduction = reduction_of(node);
  const Shape wanted = gather_nd(node[0], node[1]).shape();
  const Tensor updates =
      with_extents(node, with_rank(node[2], wanted.rank(), wanted.rank()), wanted);
  return reduction ? scatter_nd(node[0], node[1], updates, *reduction)
                   : scatter_nd(node[0], node[1], updates);
}

Tensor cache_update(const Node& node) {
  const int rank = node[0].rank();
  const int axis = node.axis(rank, -2);
  const Tensor update =
      with_extents(node, with_rank(node[1], rank, rank),
                   frontend::with_extent(node[0].shape(), axis, node[1].shape(axis)));
  Tensor positions = along_axis(iota(update.shape(axis)), axis, rank);
  if (node.has_input(2))
    positions = positions + along_axis(vector_at(node, 2, update.shape(0)), 0, rank);
  if (node.choice<bool>("mode", {{"linear", false}, {"circular", true}}))
    positions = positions % node[0].shape(axis);
  return put_along_axis(node[0], broadcast_to(positions, update.shape()), update, axis);
}

Tensor reversed_sequences(const Node& node) {
  const Tensor& x = node[0];
  const int time = resolve_axis(node.integer("time_axis", 0), x.rank());
  const int batch = resolve_axis(node.integer("batch_axis", 1), x.rank());
  const Tensor position = along_axis(iota(x.shape(time)), time, x.rank());
  const Tensor length = along_axis(vector_at(node, 1, x.shape(batch)), batch, x.rank());
  return take_along_axis(x, where(position < length, length - 1 - position, position), time);
}

Values top(const Node& node) {
  const int axis = node.axis(node[0].rank(), -1);
  const Dim count = node.has("k") ? Dim(node.integer("k")) : node.dim_at(1, node[0].shape(axis));
  const Order order = node.integer("largest", 1) != 0 ? Order::descending : Order::ascending;
  const auto [values, positions] = topk(node[0], count, axis, order);
  return {values, positions};
}

Tensor compressed(const Node& node) {
  if (!node.has("axis")) return compress(node.deciding(1), node[0]);
  return compress(node.deciding(1), node[0], node.axis(node[0].rank(), 0));
}

Values distinct(const Node& node) {
  const Tensor x = node.has("axis") ? node.deciding(0) : flatten(node.deciding(0));
  const int axis = node.axis(x.rank(), 0);
  const UniqueAll all = unique_all(x, axis);
  if (node.integer("sorted", 1) != 0)
    return {all.values, all.indices, all.inverse_indices, all.counts};
  const Tensor order = argsort(all.indices);
  return {take(all.values, order, axis), take(all.indices, order),
          take(argsort(order), all.inverse_indices), take(all.counts, order)};
}

}  // namespace

Operators indexing_operators() {
  return {
      {"Compress", compressed, "axis"},
      {"Gather", gathered, "axis"},
      {"GatherElements", gather_elements, "axis"},
      {"GatherND", gather_tuples, "batch_dims"},
      {"NonZero", +[](const Node& n) { return transpose(argwhere(n.deciding(0))); }},
      {"ReverseSequence", reversed_sequences, "batch_axis time_axis"},
      {"Scatter", scatter_elements, "axis"},
      {"ScatterElements", scatter_elements, "axis reduction"},
      {"ScatterND", scatter_tuples, "reduction"},
      {"Slice", sliced, "axes ends starts"},
      {"TensorScatter", cache_update, "axis mode"},
      {"TopK", top, "axis k largest sorted"},
      {"Unique", distinct, "axis sorted"},
  };
}

}  // namespace sinter::onnx
