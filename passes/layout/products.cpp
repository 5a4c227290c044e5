#include "passes/layout/products.h"

#include "graph/types/symbolic.h"
#include "passes/bodies.h"
#include "passes/layout/panels.h"
#include "passes/quantized/terms.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;
using Dims = std::vector<Dim>;
using Axes = std::vector<int>;

Dims dims_of(const Shape& shape) {
  return {shape.begin(), shape.end()};
}

Axes run_of(int first, int count) {
  Axes axes;
  for (int axis = first; axis < first + count; ++axis) axes.push_back(axis);
  return axes;
}

/// The axes of the windows, once their channels are split by group.
struct WindowAxes {
  explicit WindowAxes(const Convolution& c)
      : batch(run_of(0, c.batch.rank())),
        groups{c.batch.rank()},
        inputs{c.batch.rank() + 1},
        counts(run_of(c.batch.rank() + 2, c.counts.rank())),
        sizes(run_of(counts.back() + 1, c.sizes.rank())) {}

  Axes batch;
  Axes groups;
  Axes inputs;
  Axes counts;
  Axes sizes;
};

NodeId windows_by_group(Builder& builder, const Convolution& c) {
  return builder.reshape(c.windows, join(dims_of(c.batch), Dims{c.groups, c.inputs},
                                         dims_of(c.counts), dims_of(c.sizes)));
}

Dims positions_of(const Convolution& c) {
  return join(dims_of(c.batch), dims_of(c.counts));
}

/// The weights, as [groups, outputs, inputs, taps] permuted.
NodeId rearranged_weights(Builder& builder, const Convolution& c, const Axes& order) {
  const NodeId weights =
      builder.reshape(c.weights, {c.groups, c.outputs, c.inputs, c.sizes.elements()});
  return builder.permute(weights, order);
}

bool lies_in_panels(const Convolution& c) {
  return c.outputs % panel_columns == 0 && !c.reads_weights_in_place;
}

/// [batch.., counts.., groups, outputs]
NodeId results_by_group(Builder& builder, const Convolution& c) {
  const WindowAxes axes(c);
  const NodeId apart = builder.reshape(
      c.results, join(dims_of(c.batch), Dims{c.groups, c.outputs}, dims_of(c.counts)));
  return builder.permute(apart, join(axes.batch, axes.counts, axes.groups, axes.inputs));
}

/// Where each group has one input: [taps, groups, outputs].
NodeId correlate_by_channel(Builder& builder, const Convolution& c) {
  const WindowAxes axes(c);
  const Dims positions = positions_of(c);
  const auto count = static_cast<int>(positions.size());
  const Dims terms = join(positions, dims_of(c.sizes), Dims{c.groups, c.outputs});
  const NodeId windows =
      builder.permute(windows_by_group(builder, c),
                      join(axes.batch, axes.counts, axes.sizes, axes.groups, axes.inputs));
  const NodeId results =
      builder.reshape(results_by_group(builder, c),
                      join(positions, Dims(c.sizes.size(), 1), Dims{c.groups, c.outputs}));
  const NodeId products =
      builder.elementwise(Op::multiply, {builder.broadcast(windows, terms), results});
  // Each tap reads all the terms again. So lines, or else samples, are summed first, in the caches.
  const bool has_long_lines =
      c.counts.rank() > 1 && ir::estimate(positions.back()) >= 2 * ir::estimate(c.sizes.elements());
  const int kept = has_long_lines ? count - 1 : c.batch.rank();
  const NodeId parts = builder.reduce(ir::Reduction::sum, products, run_of(kept, count - kept));
  return builder.reshape(builder.reduce(ir::Reduction::sum, parts, run_of(0, kept)),
                         {c.sizes.elements(), c.groups, c.outputs});
}

}  // namespace

NodeId weights_for_product(Builder& builder, const Convolution& c, bool has_channels_last) {
  const NodeId weights =
      rearranged_weights(builder, c, has_channels_last ? Axes{0, 3, 2, 1} : Axes{0, 2, 3, 1});
  if (c.reads_weights_in_place) return weights;
  if (!lies_in_panels(c)) return builder.add(Op::keep, {weights});
  const NodeId cut = builder.reshape(
      weights, {c.groups, c.inputs * c.sizes.elements(), c.outputs / panel_columns, panel_columns});
  return builder.add(Op::keep, {builder.permute(cut, {0, 2, 1, 3})});
}

NodeId multiply_windows(Builder& builder, const Convolution& c, bool has_channels_last,
                        NodeId arranged) {
  const WindowAxes axes(c);
  const Dim depth = c.inputs * c.sizes.elements();
  Dims rows = positions_of(c);
  std::erase(rows, 1);
  if (rows.empty()) rows.emplace_back(1);

  const Axes along_depth =
      has_channels_last ? join(axes.sizes, axes.inputs) : join(axes.inputs, axes.sizes);
  const NodeId left =
      builder.reshape(builder.permute(windows_by_group(builder, c),
                                      join(axes.groups, axes.batch, axes.counts, along_depth)),
                      join(Dims{c.groups}, rows, Dims{depth}));
  if (arranged == ir::no_node) arranged = weights_for_product(builder, c, has_channels_last);
  const NodeId weights = lies_in_panels(c) ? builder.permute(arranged, {0, 2, 1, 3}) : arranged;
  const auto as_matrices = [&](const Dims& leading) {
    return join(Dims{c.groups}, leading, Dims{depth, c.outputs});
  };
  const NodeId right =
      builder.broadcast(builder.reshape(weights, as_matrices(Dims(rows.size() - 1, 1))),
                        as_matrices(part_of(rows, 0, rows.size() - 1)));
  const auto count = static_cast<int>(rows.size());
  const NodeId sums = builder.permute(builder.add(Op::matmul, {left, right}),
                                      join(run_of(1, count), Axes{0, count + 1}));
  // Groups would otherwise lie apart for all that reads them.
  const NodeId joined = c.groups == 1 ? sums : builder.add(Op::keep, {sums});
  return builder.reshape(joined, join(positions_of(c), Dims{c.groups * c.outputs}));
}

NodeId sum_by_channel(Builder& builder, const Convolution& c) {
  const WindowAxes axes(c);
  const Dims positions = positions_of(c);
  const Dims terms = join(positions, dims_of(c.sizes), Dims{c.groups, c.outputs});
  const NodeId windows =
      builder.permute(windows_by_group(builder, c),
                      join(axes.batch, axes.counts, axes.sizes, axes.groups, axes.inputs));
  const NodeId weights =
      builder.reshape(builder.add(Op::keep, {rearranged_weights(builder, c, {3, 2, 0, 1})}),
                      part_of(terms, positions.size()));
  const NodeId products =
      multiply_terms(builder, builder.broadcast(windows, terms), builder.broadcast(weights, terms));
  const NodeId sums = builder.reduce(ir::Reduction::sum, products,
                                     run_of(static_cast<int>(positions.size()), c.sizes.rank()));
  return builder.reshape(sums, join(positions, Dims{c.groups * c.outputs}));
}

Permuted spread_to_windows(Builder& builder, const Convolution& c) {
  const Dim taps = c.sizes.elements();
  const Dim samples = c.batch.elements();
  const Dim count = c.counts.elements();
  const NodeId results =
      builder.reshape(results_by_group(builder, c), {samples * count, c.groups, c.outputs});
  if (c.inputs == 1 && c.outputs == 1) {
    const NodeId weights = builder.add(Op::keep, {rearranged_weights(builder, c, {3, 2, 1, 0})});
    return {
        builder.elementwise(Op::multiply, {builder.reshape(results, {samples, count, 1, c.groups}),
                                           builder.reshape(weights, {taps, c.groups})}),
        {0, 3, 2, 1}};
  }
  const NodeId weights =
      builder.reshape(builder.add(Op::keep, {rearranged_weights(builder, c, {0, 1, 3, 2})}),
                      {c.groups, c.outputs, taps * c.inputs});
  const NodeId terms = builder.add(Op::matmul, {builder.permute(results, {1, 0, 2}), weights});
  return {builder.reshape(terms, {c.groups, samples, count, taps, c.inputs}), {1, 0, 4, 3, 2}};
}

NodeId correlate_windows(Builder& builder, const Convolution& c) {
  if (c.inputs == 1 && c.groups != 1)
    return builder.permute(correlate_by_channel(builder, c), {1, 2, 0});
  const WindowAxes axes(c);
  const Dim taps = c.sizes.elements();
  // A small result is too few tasks, so each sample has one of its own.
  constexpr std::int64_t small_result = 1 << 16;
  const Dim positions = c.batch.elements() * c.counts.elements();
  const bool is_small = ir::estimate(c.outputs * c.inputs * taps) <=
                        std::min(small_result, 16 * ir::estimate(c.counts.elements()));
  const Dim parts = is_small ? c.batch.elements() : 1;
  const Dim depth = is_small ? c.counts.elements() : positions;
  const NodeId results = builder.permute(
      builder.reshape(results_by_group(builder, c), {parts, depth, c.groups, c.outputs}),
      {0, 2, 1, 3});
  const Axes along_rows = join(axes.inputs, axes.sizes);
  const NodeId windows = builder.reshape(
      builder.permute(windows_by_group(builder, c),
                      is_small ? join(axes.batch, axes.groups, along_rows, axes.counts)
                               : join(axes.groups, along_rows, axes.batch, axes.counts)),
      {parts, c.groups, taps * c.inputs, depth});
  const auto summed = [&](NodeId left, NodeId right) {
    return builder.reduce(ir::Reduction::sum, builder.add(Op::matmul, {left, right}), {0});
  };
  // Only a left operand is read through several loops, and with one tap that is no matter.
  if (taps == 1) return summed(builder.transposed(results), builder.transposed(windows));
  return builder.transposed(summed(windows, results));
}

}  // namespace sinter::passes
