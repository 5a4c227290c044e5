#include "passes/quantized/byte_products.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "graph/infer_type.h"
#include "graph/types/symbolic.h"
#include "graph/words.h"
#include "passes/constants.h"
#include "passes/fixed_values.h"
#include "passes/layout/panels.h"
#include "passes/named/convolution.h"
#include "passes/quantized/byte_maxima.h"
#include "passes/quantized/coded.h"
#include "passes/quantized/requantizing.h"
#include "passes/remove_dead_code.h"

namespace sinter::passes {
namespace {

using ir::no_node;
using ir::NodeId;
using ir::Op;

constexpr std::int64_t greatest_term = std::int64_t{255} * 255;
/// The most terms whose sum an i32 holds.
constexpr std::int64_t most_terms_in_i32 = INT32_MAX / greatest_term;

/// With zero points a and b, the sum of (x - a)(w - b) over k terms is that of x w, less a times
/// that of w, less b times that of x - a. An i32 may wrap on the way.
class ByteProduct {
 public:
  ByteProduct(Builder& builder, const Coded& inputs, const Coded& weights)
      : builder_(builder), inputs_(inputs), weights_(weights) {}

  /// Of [..., rows, depth] by [..., depth, columns].
  NodeId matrices(DType dtype) {
    const Shape shape = builder_.shape(weights_.bytes);
    const int last = shape.rank() - 1;
    const Dim& depth = shape[last - 1];
    if ((dtype != i32 && !ir::known_at_most(depth, most_terms_in_i32)) ||
        inputs_.varies_along(builder_, last) || weights_.varies_along(builder_, last - 1))
      return no_node;
    match_signs();
    const NodeId sums =
        builder_.add(Op::matmul, {words(inputs_.bytes, last), right_words(weights_.bytes)});
    return finish(
        sums, depth, dtype, [&] { return sum_over(weights_.bytes, {last - 1}); },
        [&] { return sum_over(inputs_.bytes, {last}); });
  }

  /// Without its bias.
  NodeId convolution(const ir::ConvolutionParameters& how, DType dtype) {
    const ir::ConvolutionSizes sizes(how, builder_.shape(inputs_.bytes),
                                     builder_.shape(weights_.bytes));
    const int channels = sizes.batch.rank();
    const bool is_depthwise = how.groups > 1 && sizes.inputs == 1 && sizes.outputs == 1;
    const bool fills_words =
        sizes.inputs % ir::word_bytes == 0 ||
        (how.groups == 1 && ir::known_at_most(ir::word_bytes - 1, sizes.inputs));
    bool fits = sizes.depth().is_constant() && sizes.depth().value() <= most_terms_in_i32 &&
                (is_depthwise || fills_words) && !weights_.varies_along(builder_, 1) &&
                !inputs_.varies_along(builder_, channels);
    for (int i = 0; i < how.windows.axes(); ++i) {
      fits = fits && !weights_.varies_along(builder_, 2 + i) &&
             !inputs_.varies_along(builder_, channels + 1 + i) &&
             ir::known_at_most(0, how.windows.before[i]) &&
             ir::known_at_most(0, how.windows.after[i]);
    }
    if (!fits || (inputs_.zero != no_node && builder_.shape(inputs_.zero).elements() != 1))
      return no_node;

    match_signs();
    ir::ConvolutionParameters unpadded = how;
    const auto as_words = [&](NodeId bytes, int axis) {
      return is_depthwise ? one_to_a_word(bytes) : words(bytes, axis);
    };
    const NodeId image = padded(as_words(inputs_.bytes, channels), unpadded.windows);
    const auto convolve = [&](NodeId bytes) {
      return add_convolution(builder_, unpadded, {image, as_words(bytes, 1)});
    };
    const auto by_channel = [&](NodeId each) {
      Shape column{builder_.shape(each)[0]};
      for (int i = 0; i < how.windows.axes(); ++i) column.push_back(1);
      return builder_.reshape(each, column);
    };
    for (NodeId* part : {&weights_.zero, &weights_.scale}) {
      if (*part != no_node) *part = by_channel(*part);
    }
    const auto weight_sums = [&] {
      std::vector<int> axes(how.windows.axes() + 1);
      std::iota(axes.begin(), axes.end(), 1);
      return by_channel(sum_over(weights_.bytes, axes));
    };
    const auto window_sums = [&] {
      Shape one_each = sizes.weights();
      one_each[0] = sizes.groups;
      const NodeId sums = convolve(builder_.full({builder_.dtype(weights_.bytes), one_each}, 1));
      return how.groups == 1 || is_depthwise ? sums : repeated(sums, channels, sizes.outputs);
    };
    return finish(convolve(weights_.bytes), sizes.depth(), dtype, weight_sums, window_sums);
  }

 private:
  NodeId number(std::int64_t value, DType dtype = i32) {
    return builder_.literal(ir::Scalar::of(value, dtype));
  }
  NodeId apply(Op op, NodeId a, NodeId b) { return builder_.elementwise(op, {a, b}); }
  NodeId bitcast(NodeId id, DType dtype) {
    return builder_.add(Op::bitcast, {id}, ir::CastAttributes{dtype});
  }

  /// One operand must be signed, and the other not. The inputs give way, where they are computed.
  void match_signs() {
    const DType dtype = builder_.dtype(inputs_.bytes);
    if (dtype != builder_.dtype(weights_.bytes)) return;
    inputs_.bytes = with_other_sign(inputs_.bytes);
    const NodeId shift = number(dtype == u8 ? -128 : 128);
    inputs_.zero = inputs_.zero == no_node ? shift : apply(Op::add, inputs_.zero, shift);
    if (constant_of(builder_.graph(), inputs_.zero) == 0) inputs_.zero = no_node;
  }

  NodeId with_other_sign(NodeId bytes) {
    const ir::Node node = builder_.graph()[bytes];
    if (node.op == Op::reshape)
      return builder_.reshape(with_other_sign(node.operands[0]), node.type.shape);
    const DType dtype = node.type.dtype;
    return bitcast(apply(Op::bitwise_xor, bytes, number(dtype == u8 ? 128 : -128, dtype)),
                   dtype == u8 ? i8 : u8);
  }

  NodeId words(NodeId bytes, int axis) {
    const Shape shape = builder_.shape(bytes);
    if (!ir::exact_quotient(shape[axis], ir::word_bytes)) {
      const std::vector<Dim> none(shape.size());
      ir::PadAttributes widths{none, none};
      widths.after[axis] = ir::round_up(shape[axis], ir::word_bytes) - shape[axis];
      bytes = builder_.add(Op::pad, {bytes, number(0, builder_.dtype(bytes))}, widths);
    }
    return builder_.add(Op::pack_bytes, {bytes}, ir::AxisAttributes{axis});
  }

  /// The weights' other bytes are 0, so those of the padding do not count.
  NodeId one_to_a_word(NodeId bytes) {
    if (builder_.dtype(bytes) == u8) return builder_.cast(bytes, u32);
    return builder_.cast(bitcast(bytes, u8), i32);
  }

  NodeId right_words(NodeId bytes) {
    const ir::Node node = builder_.graph()[bytes];
    const int last = node.type.shape.rank() - 1;
    // It lies along the depth already, so it can be read where it is.
    if (is_transposition(node)) return builder_.transposed(words(node.operands[0], last));
    const NodeId matrix = words(bytes, last - 1);
    const Shape shape = builder_.shape(matrix);
    if (last != 1 || !shape.is_constant() || shape[1] % panel_columns != 0)
      return builder_.add(Op::keep, {matrix});
    const NodeId cut =
        builder_.reshape(matrix, {shape[0], shape[1] / panel_columns, panel_columns});
    const NodeId panels = builder_.add(Op::keep, {builder_.permute(cut, {1, 0, 2})});
    return builder_.reshape(builder_.permute(panels, {1, 0, 2}), shape);
  }

  /// Takes the padding out of `windows`, and gives the image with it, made of the zero point.
  NodeId padded(NodeId image, ir::Windows& windows) {
    const std::vector<Dim> none(builder_.shape(image).size());
    ir::PadAttributes widths{none, none};
    std::swap_ranges(windows.before.rbegin(), windows.before.rend(), widths.before.rbegin());
    std::swap_ranges(windows.after.rbegin(), windows.after.rend(), widths.after.rbegin());
    if (widths.before == none && widths.after == none) return image;
    const NodeId zero = inputs_.zero == no_node ? number(0) : builder_.reshape(inputs_.zero, {});
    const NodeId word =
        apply(Op::multiply, apply(Op::bitwise_and, zero, number(255)), number(0x01010101));
    return builder_.add(Op::pad, {image, bitcast(word, builder_.dtype(image))}, widths);
  }

  /// It keeps the axes.
  NodeId sum_over(NodeId bytes, const std::vector<int>& axes) {
    Shape shape = builder_.shape(bytes);
    for (const int axis : axes) shape[axis] = 1;
    return builder_.reshape(builder_.reduce(ir::Reduction::sum, builder_.cast(bytes, i32), axes),
                            shape);
  }

  NodeId repeated(NodeId id, int axis, const Dim& times) {
    Shape whole = builder_.shape(id);
    Shape split = whole;
    split.insert(axis + 1, 1);
    id = builder_.reshape(id, split);
    split[axis + 1] = times;
    whole[axis] = whole[axis] * times;
    return builder_.reshape(builder_.broadcast(id, split), whole);
  }

  NodeId finish(NodeId sums, const Dim& depth, DType dtype, const auto& weight_sums,
                const auto& input_sums) {
    if (inputs_.zero != no_node) {
      NodeId steps = weight_sums();
      if (weights_.zero != no_node) {
        const NodeId count = builder_.add(Op::dimension, {}, ir::DimensionAttributes{depth});
        steps = apply(Op::subtract, steps,
                      apply(Op::multiply, weights_.zero, builder_.cast(count, i32)));
      }
      sums = apply(Op::subtract, sums, apply(Op::multiply, inputs_.zero, steps));
    }
    if (weights_.zero != no_node)
      sums = apply(Op::subtract, sums, apply(Op::multiply, weights_.zero, input_sums()));
    sums = builder_.cast(sums, dtype);
    NodeId scale = inputs_.scale;
    if (weights_.scale != no_node)
      scale = scale == no_node ? weights_.scale : apply(Op::multiply, scale, weights_.scale);
    return scale == no_node ? sums : apply(Op::multiply, sums, scale);
  }

  Builder& builder_;
  Coded inputs_;
  Coded weights_;
};

class ByteRewriter {
 public:
  ByteRewriter(const ir::Graph& graph, ByteProducts which)
      : graph_(graph), which_(which), fixed_(find_fixed(graph)), is_rescaled_(graph.size()) {}

  bool has_changed() const { return has_changed_; }

  NodeId visit(Builder& builder, NodeId id, std::span<const NodeId> renamed) {
    const ir::Node& node = graph_[id];
    Nodes operands = node.operands;
    for (NodeId& operand : operands) operand = renamed[operand];
    NodeId result = no_node;
    if (node.op == Op::reduce) {
      result = maxima_of_bytes(builder, node, operands[0]);
    } else if (node.op == Op::divide) {
      if (is_rescaled_[node.operands[0]] && fixed_[node.operands[1]].is_fixed)
        result = multiply_by_reciprocal(builder, operands[0], operands[1]);
    } else if (node.op == Op::cast) {
      if (!fixed_[id].is_fixed) result = round_into_bytes(builder, operands[0], node.type.dtype);
    } else if (keeps_roundings(node.op)) {
      is_rescaled_[id] = std::ranges::any_of(
          node.operands, [&](NodeId from) -> bool { return is_rescaled_[from]; });
    } else {
      result = product(builder, id, operands);
    }
    has_changed_ = has_changed_ || result != no_node;
    return result;
  }

 private:
  static bool keeps_roundings(Op op) {
    return op == Op::add || op == Op::maximum || op == Op::minimum || op == Op::reshape;
  }

  NodeId product(Builder& builder, NodeId id, const Nodes& operands) {
    const ir::Node& node = graph_[id];
    const auto* how = ir::parameters_if<ir::ConvolutionParameters>(node.attributes);
    if (node.op != Op::matmul &&
        (how == nullptr || how->part != ir::ConvolutionParameters::Part::forward))
      return no_node;
    const std::optional<Coded> inputs = find_coding(builder, operands[0]);
    const std::optional<Coded> weights = inputs ? find_coding(builder, operands[1]) : std::nullopt;
    if (!weights || node.type.shape.elements() == 0) return no_node;
    const bool is_exact = inputs->scale == no_node && weights->scale == no_node;
    if (!is_exact && (which_ == ByteProducts::exact || !fixed_[node.operands[1]].is_fixed))
      return no_node;

    ByteProduct product(builder, *inputs, *weights);
    const NodeId sums = how == nullptr ? product.matrices(node.type.dtype)
                                       : product.convolution(*how, node.type.dtype);
    if (sums == no_node) return no_node;
    is_rescaled_[id] = !is_exact;
    return how == nullptr ? sums : finish_convolution(builder, *how, operands, sums);
  }

  const ir::Graph& graph_;
  ByteProducts which_;
  std::vector<Fixed> fixed_;
  /// Whether a value follows from scaled sums of bytes, and so is rounded otherwise than recorded.
  std::vector<bool> is_rescaled_;
  bool has_changed_ = false;
};

bool widens_bytes(const ir::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const ir::Node& node) {
    if (node.op != Op::cast) return false;
    const DType from = graph[node.operands[0]].type.dtype;
    return from == u8 || from == i8;
  });
}

}  // namespace

ir::Graph multiply_bytes(ir::Graph graph, ByteProducts which) {
  if (!widens_bytes(graph)) return graph;
  ByteRewriter rewriter(graph, which);
  ir::Graph result = rewrite_with_names(graph, std::bind_front(&ByteRewriter::visit, &rewriter));
  return rewriter.has_changed() ? remove_dead_code(std::move(result)) : std::move(graph);
}

}  // namespace sinter::passes
