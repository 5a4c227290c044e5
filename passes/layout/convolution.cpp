#include "passes/layout/convolution.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "graph/infer_type.h"
#include "graph/liveness.h"
#include "graph/types/dtype.h"
#include "graph/types/symbolic.h"
#include "graph/words.h"
#include "passes/claims/convolution.h"
#include "passes/fixed_values.h"
#include "passes/layout/phases.h"
#include "passes/named/convolution.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;
using ConvolutionPart = ir::ConvolutionParameters::Part;

Hash windows_over(NodeId image, const ir::Windows& windows) {
  Hasher hasher;
  hasher.add(image);
  ir::Windows::fields(windows, [&](const char*, const auto& value) { hasher.add(value); });
  return hasher.finish();
}

std::unordered_set<Hash> windows_of_gradients(const ir::Graph& graph) {
  std::unordered_set<Hash> found;
  const std::vector<NodeId> last_use = ir::last_uses(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const auto* how = ir::parameters_if<ir::ConvolutionParameters>(graph[id].attributes);
    if (how != nullptr && how->part == ConvolutionPart::weight_gradient &&
        last_use[id] != ir::no_node)
      found.insert(windows_over(graph[id].operands[1], how->windows));
  }
  return found;
}

/// Adds the primitives, and notes their product if it can be computed another way.
NodeId add_opened(Builder& builder, const ir::ConvolutionParameters& how, const Nodes& operands,
                  OpenedConvolutions& opened) {
  const ConvolutionNodes nodes = write_convolution(builder, how, operands);
  const ir::ConvolutionSizes sizes(how, builder.shape(operands[0]), builder.shape(operands[1]));
  const bool has_words = how.part == ConvolutionPart::forward &&
                         ir::are_words(builder.dtype(operands[0]), builder.dtype(operands[1]));
  // Splitting the channels by group takes one more axis than the windows have.
  if ((!is_floating(builder.dtype(nodes.product)) && !has_words) ||
      sizes.result().elements() == 0 || builder.shape(nodes.product).elements() == 0 ||
      sizes.batch.rank() + 2 * sizes.sizes.rank() + 1 >= ir::max_rank)
    return nodes.result;
  opened.products[nodes.product] = {
      nodes.weights, nodes.image,   nodes.windows, sizes.batch, sizes.groups,
      sizes.inputs,  sizes.outputs, sizes.counts,  sizes.sizes, sweeps_of(how.windows, sizes),
      how.part,      nodes.results};
  return nodes.result;
}

/// The first of the taps along `axis` that ever meet the image, and their number.
std::pair<std::int64_t, std::int64_t> live_taps(const ir::Windows& windows,
                                                const ir::ConvolutionSizes& sizes, int axis) {
  const auto start = [&](std::int64_t tap) {
    return tap * windows.dilations[axis] - windows.before[axis];
  };
  const Dim sweep = (sizes.counts[axis] - 1) * windows.strides[axis];
  std::int64_t first = 0;
  std::int64_t last = windows.sizes[axis] - 1;
  while (first < last && ir::known_at_most(start(first) + sweep, -1)) ++first;
  while (first < last && ir::known_at_most(sizes.extents[axis], start(last))) --last;
  return {first, last - first + 1};
}

/// Gives `how` without the other taps, and takes them out of `weights`.
ir::ConvolutionParameters with_live_taps(Builder& builder, ir::ConvolutionParameters how,
                                         const Shape& image, NodeId& weights) {
  const ir::ConvolutionSizes sizes(how, image, builder.shape(weights));
  ir::Windows& windows = how.windows;
  for (int axis = 0; axis < windows.axes(); ++axis) {
    const auto [first, count] = live_taps(windows, sizes, axis);
    const std::int64_t dropped = std::exchange(windows.sizes[axis], count) - count;
    if (dropped == 0) continue;
    windows.before[axis] = windows.before[axis] - first * windows.dilations[axis];
    windows.after[axis] = windows.after[axis] - (dropped - first) * windows.dilations[axis];
    weights = builder.add(Op::slice, {weights},
                          slice_along(builder.shape(weights), 2 + axis, first, count));
  }
  return how;
}

/// A plain convolution has at least one window, but a padded `image` may be empty.
bool can_be_reversed(const ir::Windows& windows, const Shape& image) {
  for (int axis = 0; axis < windows.axes(); ++axis) {
    const Dim reach = (windows.sizes[axis] - 1) * windows.dilations[axis];
    const bool has_elements = image[image.rank() - windows.axes() + axis].lower_bound() >= 1 ||
                              ir::known_at_most(windows.before[axis] + windows.after[axis], reach);
    if (windows.strides[axis] != 1 || !has_elements) return false;
  }
  return true;
}

/// A transposed convolution without strides is a plain one, with the taps reversed. It multiplies
/// weights with padding, as the convolution does whose gradient it is.
NodeId add_reversed(Builder& builder, const ir::ConvolutionParameters& how, Nodes operands,
                    OpenedConvolutions& opened) {
  const ir::ConvolutionSizes sizes(how, builder.shape(operands[0]), builder.shape(operands[1]));
  ir::ConvolutionParameters plain{ConvolutionPart::forward, how.windows, how.groups, {}};
  for (int axis = 0; axis < how.windows.axes(); ++axis) {
    const Dim reach = (how.windows.sizes[axis] - 1) * how.windows.dilations[axis];
    plain.windows.before[axis] = reach - how.windows.before[axis];
    plain.windows.after[axis] = reach - how.windows.after[axis];
  }
  const Shape apart{sizes.groups, sizes.outputs, sizes.inputs, sizes.sizes.elements()};
  ir::SliceAttributes reversed = slice_along(apart, 3, apart[3] - 1, apart[3]);
  reversed.steps[3] = -1;
  NodeId weights = builder.reshape(operands[1], apart);
  if (apart[3] != 1) weights = builder.add(Op::slice, {weights}, reversed);
  Shape shape = sizes.weights();
  shape[0] = sizes.groups * sizes.inputs;
  shape[1] = sizes.outputs;
  operands[1] = builder.reshape(builder.permute(weights, {0, 2, 1, 3}), shape);
  return add_opened(builder, plain, operands, opened);
}

/// `no_node` if its phases are uneven.
NodeId add_by_phases(Builder& builder, const ir::ConvolutionParameters& how, const Nodes& operands,
                     OpenedConvolutions& opened) {
  const Phases phases(how, builder.shape(operands[0]), builder.shape(operands[1]));
  if (!phases.are_even() || !is_floating(builder.dtype(operands[0]))) return ir::no_node;
  const DType wide = ir::compute_dtype(builder.dtype(operands[0]));
  const Nodes plain{builder.cast(operands[0], wide),
                    phases.weights(builder, builder.cast(operands[1], wide))};
  const NodeId sums =
      phases.interleaved(builder, add_opened(builder, phases.convolution(), plain, opened));
  std::vector<int> order(builder.shape(sums).size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.end() - how.windows.axes() - 1, order.end() - 1, order.end());
  const NodeId image = builder.permute(sums, order);
  opened.channels_moved_back.insert(image);
  return finish_convolution(builder, how, operands, image);
}

}  // namespace

bool gains_from_finite_weights(const ir::Graph& graph, const ir::Node& node) {
  const auto* how = ir::parameters_if<ir::ConvolutionParameters>(node.attributes);
  if (how == nullptr || !is_floating(graph[node.operands[1]].type.dtype)) return false;
  if (how->part != ConvolutionPart::forward) return how->part == ConvolutionPart::transposed;
  const ir::ConvolutionSizes sizes(*how, graph[node.operands[0]].type.shape,
                                   graph[node.operands[1]].type.shape);
  for (int axis = 0; axis < how->windows.axes(); ++axis) {
    if (live_taps(how->windows, sizes, axis).second < how->windows.sizes[axis]) return true;
  }
  return false;
}

OpenedConvolutions open_convolutions(const ir::Graph& graph, Layout layout, StoredWeights stored,
                                     Arranged arranged) {
  const bool has_cudnn = layout == Layout::for_cudnn;
  const bool opens_gradients = moves_channels_itself(layout) && arranged == Arranged::freely;
  const std::unordered_set<Hash> shared = windows_of_gradients(graph);
  const std::vector<Fixed> fixed = find_fixed(graph);
  OpenedConvolutions opened;
  opened.graph = rewrite(graph, [&](Builder& builder, const ir::Node& node,
                                    std::span<const NodeId> given) {
    const auto* how = ir::parameters_if<ir::ConvolutionParameters>(node.attributes);
    if (how == nullptr) return ir::no_node;
    Nodes operands(given.begin(), given.end());
    const NodeId claimed = has_cudnn && is_floating(node.type.dtype)
                               ? claim_convolution(builder, *how, operands)
                               : ir::no_node;
    if (claimed != ir::no_node) return claimed;
    const bool is_finite = stored == StoredWeights::finite && fixed[node.operands[1]].is_fixed &&
                           gains_from_finite_weights(graph, node);
    if (how->part == ConvolutionPart::forward && is_finite) {
      const ir::ConvolutionParameters live =
          with_live_taps(builder, *how, builder.shape(operands[0]), operands[1]);
      return add_opened(builder, live, operands, opened);
    }
    if (how->part == ConvolutionPart::forward &&
        !shared.contains(windows_over(node.operands[0], how->windows)))
      return add_opened(builder, *how, operands, opened);
    const bool is_transposed = how->part == ConvolutionPart::transposed;
    const NodeId image = is_finite ? add_by_phases(builder, *how, operands, opened) : ir::no_node;
    if (image != ir::no_node) return image;
    if (!opens_gradients) return write_convolution(builder, *how, operands).result;
    const bool is_reversed =
        is_transposed && node.origin.is_backward && can_be_reversed(how->windows, node.type.shape);
    return (is_reversed ? add_reversed(builder, *how, operands, opened)
                        : add_opened(builder, *how, operands, opened));
  });
  return opened;
}

}  // namespace sinter::passes
