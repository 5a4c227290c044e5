#include "passes/layout/convolution.h"

#include <unordered_set>

#include "graph/infer_type.h"
#include "graph/liveness.h"
#include "graph/words.h"
#include "passes/claims/convolution.h"
#include "passes/named/convolution.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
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

/// Splitting the channels by group takes one more axis.
bool can_be_rearranged(const ir::Graph& graph, const ConvolutionNodes& nodes) {
  const ir::TensorType& type = graph[nodes.product].type;
  const bool has_words =
      ir::are_words(graph[nodes.weights].type.dtype, graph[nodes.image].type.dtype);
  return (is_floating(type.dtype) || has_words) && type.shape.elements() != 0 &&
         graph[nodes.windows].type.shape.rank() < ir::max_rank;
}

}  // namespace

OpenedConvolutions open_convolutions(const ir::Graph& graph, bool has_cudnn) {
  const std::unordered_set<Hash> shared = windows_of_gradients(graph);
  OpenedConvolutions opened;
  opened.graph = rewrite(graph, [&](Builder& builder, const ir::Node& node,
                                    std::span<const NodeId> given) {
    const auto* how = ir::parameters_if<ir::ConvolutionParameters>(node.attributes);
    if (how == nullptr) return ir::no_node;
    const Nodes operands(given.begin(), given.end());
    const NodeId claimed = has_cudnn && is_floating(node.type.dtype)
                               ? claim_convolution(builder, *how, operands)
                               : ir::no_node;
    if (claimed != ir::no_node) return claimed;
    const ConvolutionNodes nodes = write_convolution(builder, *how, operands);
    if (how->part == ConvolutionPart::forward && can_be_rearranged(builder.graph(), nodes) &&
        !shared.contains(windows_over(node.operands[0], how->windows))) {
      const ir::ConvolutionSizes sizes(*how, builder.shape(given[0]), builder.shape(given[1]));
      opened.products[nodes.product] = {
          nodes.weights, nodes.image,   nodes.windows, sizes.batch, sizes.groups,
          sizes.inputs,  sizes.outputs, sizes.counts,  sizes.sizes, sweeps_of(how->windows, sizes)};
    }
    return nodes.result;
  });
  return opened;
}

}  // namespace sinter::passes
