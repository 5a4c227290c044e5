#include "passes/layout/channels_last.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "passes/claims/operands.h"
#include "passes/fixed_values.h"
#include "passes/layout/convolution.h"
#include "passes/layout/permuted.h"
#include "passes/layout/products.h"
#include "passes/layout/winograd.h"
#include "passes/quantized/byte_products.h"

namespace sinter::passes {
namespace {

using ir::no_node;
using ir::NodeId;
using ir::Op;

class ChannelsLast {
 public:
  ChannelsLast(const OpenedConvolutions& opened, Layout layout)
      : graph_(opened.graph),
        products_(opened.products),
        moved_back_(opened.channels_moved_back),
        layout_(layout),
        fixed_(find_fixed(graph_)) {}

  NodeId visit(Builder& builder, NodeId id, std::span<const NodeId> renamed) {
    const ir::Node& node = graph_[id];
    std::vector<NodeId> operands = node.operands;
    for (NodeId& operand : operands) operand = renamed[operand];
    if (node.op == Op::permute &&
        (moved_back_.contains(id) || is_claimed_convolution(node.operands[0]))) {
      permuted_.emplace(id, Permuted{operands[0], node.get<ir::PermuteAttributes>().axes});
      return no_node;
    }
    const std::optional<Permuted> result =
        node.op == Op::matmul ? convolve(builder, id, renamed) : follow(builder, node, operands);
    if (!result || std::ranges::is_sorted(result->axes))
      return result ? builder.reshape(result->inner, node.type.shape) : no_node;
    permuted_.emplace(id, *result);
    return builder.reshape(result->outer(builder), node.type.shape);
  }

 private:
  bool is_claimed_convolution(NodeId id) const {
    if (graph_[id].op == Op::slice) id = graph_[id].operands[0];
    const ir::Claim* claim =
        graph_[id].op == Op::result ? claim_of(graph_[graph_[id].operands[0]]) : nullptr;
    return claim != nullptr && !claim->is_attention();
  }

  std::optional<Permuted> follow(Builder& builder, const ir::Node& node,
                                 std::span<const NodeId> operands) const {
    for (const NodeId operand : node.operands) {
      const auto known = permuted_.find(operand);
      if (known == permuted_.end()) continue;
      const Shape shape = known->second.shape(builder);
      // A reshape whose sizes match only at run time must stay, to be checked.
      if (node.op == Op::reshape && shape.elements() == node.type.shape.elements())
        return known->second;
      if (shape == graph_[operand].type.shape)
        return compute_permuted(builder, node, operands, known->second);
    }
    return std::nullopt;
  }

  std::optional<Permuted> convolve(Builder& builder, NodeId product,
                                   std::span<const NodeId> renamed) const {
    if (!products_.contains(product) || layout_ == Layout::for_cudnn) return std::nullopt;
    Convolution found = products_.at(product);
    const bool is_fixed = fixed_[found.weights].is_fixed;
    const Dim positions = found.batch.elements() * found.counts.elements();
    if (!is_fixed && ir::estimate(positions) < ir::estimate(found.outputs)) return std::nullopt;
    const auto image = permuted_.find(found.image);
    const bool has_channels_last =
        image != permuted_.end() &&
        image->second.shape(builder) == graph_[found.image].type.shape &&
        image->second.axes[found.batch.size()] + 1 == std::ssize(image->second.axes);
    const bool has_words = !is_floating(graph_[product].type.dtype);
    const bool is_depthwise =
        found.inputs == 1 && found.groups != 1 && (!has_words || found.outputs == 1);
    if (is_depthwise && !has_channels_last) return std::nullopt;

    // The convolution of a stored image is computed once, which a branch would prevent.
    const bool may_use_winograd = layout_ == Layout::channels_last_with_winograd && is_fixed &&
                                  has_channels_last && !has_words && !fixed_[found.image].is_fixed;

    for (NodeId* node : {&found.weights, &found.image, &found.windows}) *node = renamed[*node];
    Permuted result;
    if (is_depthwise) {
      result.inner = sum_by_channel(builder, found);
    } else if (may_use_winograd && suits_winograd(found)) {
      result.inner = multiply_by_winograd(builder, found);
    } else {
      result.inner = multiply_windows(builder, found, has_channels_last);
    }
    result.axes.resize(found.batch.size() + found.counts.size() + 1);
    std::iota(result.axes.begin(), result.axes.end(), 0);
    std::rotate(result.axes.begin() + found.batch.rank(), result.axes.end() - 1, result.axes.end());
    return result;
  }

  const ir::Graph& graph_;
  const std::unordered_map<NodeId, Convolution>& products_;
  const std::unordered_set<NodeId>& moved_back_;
  Layout layout_;
  std::vector<Fixed> fixed_;
  std::unordered_map<NodeId, Permuted> permuted_;
};

}  // namespace

ir::Graph lay_out(ir::Graph graph, Layout layout, Transposed transposed) {
  graph = multiply_bytes(std::move(graph),
                         moves_channels_itself(layout) ? ByteProducts::all : ByteProducts::exact);
  const auto is_convolution = [](const ir::Node& node) {
    return ir::parameters_if<ir::ConvolutionParameters>(node.attributes) != nullptr;
  };
  if (std::ranges::none_of(graph.nodes, is_convolution)) return graph;
  OpenedConvolutions opened = open_convolutions(graph, layout == Layout::for_cudnn, transposed);
  if (layout == Layout::as_recorded) return std::move(opened.graph);
  ChannelsLast pass(opened, layout);
  return rewrite_with_names(opened.graph, std::bind_front(&ChannelsLast::visit, &pass));
}

}  // namespace sinter::passes
