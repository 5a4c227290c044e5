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
#include "passes/loop_products.h"
#include "passes/quantized/byte_products.h"

namespace sinter::passes {
namespace {

using ir::no_node;
using ir::NodeId;
using ir::Op;

/// A value whose axes lie in another order than its shape has them.
struct Followed : Permuted {
  /// `Arranged::as_in_files` knows of it too.
  bool is_direct = false;
};

class ChannelsLast {
 public:
  ChannelsLast(const OpenedConvolutions& opened, Layout layout, Arranged arranged)
      : graph_(opened.graph),
        products_(opened.products),
        moved_back_(opened.channels_moved_back),
        layout_(layout),
        is_free_(arranged == Arranged::freely),
        fixed_(find_fixed(graph_)) {}

  NodeId visit(Builder& builder, NodeId id, std::span<const NodeId> renamed) {
    const ir::Node& node = graph_[id];
    std::vector<NodeId> operands = node.operands;
    for (NodeId& operand : operands) operand = renamed[operand];
    if (node.op == Op::permute && moves_channels_forward(id)) {
      const Permuted value{operands[0], node.get<ir::PermuteAttributes>().axes};
      permuted_.emplace(id, Followed{value, is_claimed_convolution(node.operands[0])});
      return no_node;
    }
    std::optional<Permuted> result =
        products_.contains(id) ? multiply(builder, id, renamed) : follow(builder, node, operands);
    const bool is_direct = result.has_value();
    if (!is_direct && !fixed_[id].is_fixed) result = follow_reshaped(builder, node, operands);
    if (!result || std::ranges::is_sorted(result->axes))
      return result ? builder.reshape(result->inner, node.type.shape) : no_node;
    permuted_.emplace(id, Followed{*result, is_direct});
    return builder.reshape(result->outer(builder), node.type.shape);
  }

 private:
  bool is_claimed_convolution(NodeId id) const {
    if (graph_[id].op == Op::slice) id = graph_[id].operands[0];
    const ir::Claim* claim =
        graph_[id].op == Op::result ? claim_of(graph_[graph_[id].operands[0]]) : nullptr;
    return claim != nullptr && !claim->is_attention();
  }

  /// Models do so too, between layers that want the channels last and convolutions.
  bool moves_channels_forward(NodeId id) const {
    const NodeId operand = graph_[id].operands[0];
    if (moved_back_.contains(id) || is_claimed_convolution(operand)) return true;
    const std::vector<int>& axes = graph_[id].get<ir::PermuteAttributes>().axes;
    return !fixed_[id].is_fixed && !permuted_.contains(operand) && axes.size() > 2 &&
           axes[0] == 0 && axes[1] + 1 == std::ssize(axes) &&
           std::is_sorted(axes.begin() + 2, axes.end());
  }

  std::optional<Permuted> follow(Builder& builder, const ir::Node& node,
                                 std::span<const NodeId> operands) const {
    if (node.op == Op::broadcast || node.op == Op::scatter || node.op == Op::overlap_add)
      return std::nullopt;
    for (const NodeId operand : node.operands) {
      const auto known = permuted_.find(operand);
      if (known == permuted_.end() || !known->second.is_direct) continue;
      const Shape shape = known->second.shape(builder);
      // A reshape whose sizes match only at run time must stay, to be checked.
      if (node.op == Op::reshape && shape.elements() == node.type.shape.elements())
        return known->second;
      if (shape == graph_[operand].type.shape)
        return compute_permuted(builder, node, operands, known->second);
    }
    return std::nullopt;
  }

  std::optional<Permuted> follow_reshaped(Builder& builder, const ir::Node& node,
                                          std::span<const NodeId> operands) const {
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const ir::Node& operand = graph_[node.operands[i]];
      const auto known = permuted_.find(node.operands[i]);
      // What is repeated is as easily read in any order.
      if (known == permuted_.end() || (operand.op == Op::broadcast && operands.size() > 1))
        continue;
      if (node.op != Op::reshape)
        return compute_reshaped(builder, node, operands, i, known->second);
      if (operand.type.shape.elements() == node.type.shape.elements()) return known->second;
    }
    return std::nullopt;
  }

  bool lies_channels_last(const Builder& builder, NodeId image, int channel_axis) const {
    const auto known = permuted_.find(image);
    if (known == permuted_.end()) return false;
    const Followed& value = known->second;
    if (value.is_direct && value.shape(builder) == graph_[image].type.shape)
      return value.axes[channel_axis] + 1 == std::ssize(value.axes);
    return is_free_ && lies_innermost(builder, value, graph_[image].type.shape, channel_axis);
  }

  std::optional<Permuted> multiply(Builder& builder, NodeId product,
                                   std::span<const NodeId> renamed) const {
    using enum ir::ConvolutionParameters::Part;
    if (layout_ == Layout::for_cudnn) return std::nullopt;
    Convolution found = products_.at(product);
    if (found.part == forward) return convolve(builder, product, renamed);
    const bool has_channels_last = lies_channels_last(builder, found.results, found.batch.rank());
    if (found.inputs == 1 && !has_channels_last) return std::nullopt;
    for (NodeId* node : {&found.weights, &found.windows, &found.results}) {
      if (*node != no_node) *node = renamed[*node];
    }
    return found.part == transposed ? spread_to_windows(builder, found)
                                    : Permuted{correlate_windows(builder, found), {}};
  }

  std::optional<Permuted> convolve(Builder& builder, NodeId product,
                                   std::span<const NodeId> renamed) const {
    Convolution found = products_.at(product);
    const bool is_fixed = fixed_[found.weights].is_fixed;
    const bool has_channels_last = lies_channels_last(builder, found.image, found.batch.rank());
    // Rearranging the weights at each call would take longer than it saves.
    const Dim positions = found.batch.elements() * found.counts.elements();
    if (!is_fixed && !(has_channels_last && is_free_) &&
        ir::estimate(positions) < ir::estimate(found.outputs))
      return std::nullopt;
    found.reads_weights_in_place = !is_fixed && found.sizes.elements() == 1;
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
  bool is_free_;
  std::vector<Fixed> fixed_;
  std::unordered_map<NodeId, Followed> permuted_;
};

}  // namespace

ir::Graph lay_out(ir::Graph graph, Layout layout, StoredWeights stored, Arranged arranged) {
  graph = multiply_bytes(std::move(graph),
                         moves_channels_itself(layout) ? ByteProducts::all : ByteProducts::exact);
  if (moves_channels_itself(layout) && arranged == Arranged::freely)
    graph = pack_before_loops(hoist_products(std::move(graph)));
  const auto is_convolution = [](const ir::Node& node) {
    return ir::parameters_if<ir::ConvolutionParameters>(node.attributes) != nullptr;
  };
  if (std::ranges::none_of(graph.nodes, is_convolution)) return graph;
  OpenedConvolutions opened = open_convolutions(graph, layout, stored, arranged);
  if (layout == Layout::as_recorded) return std::move(opened.graph);
  ChannelsLast pass(opened, layout, arranged);
  return rewrite_with_names(opened.graph, std::bind_front(&ChannelsLast::visit, &pass));
}

}  // namespace sinter::passes
