#include "passes/layout/products.h"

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
  return c.outputs % panel_columns == 0;
}

}  // namespace

NodeId weights_for_product(Builder& builder, const Convolution& c, bool has_channels_last) {
  const NodeId weights =
      rearranged_weights(builder, c, has_channels_last ? Axes{0, 3, 2, 1} : Axes{0, 2, 3, 1});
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
  return builder.reshape(sums, join(positions_of(c), Dims{c.groups * c.outputs}));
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

}  // namespace sinter::passes
