#include "frontend/onnx/operators/support.h"

namespace sinter::onnx {
namespace {

Tensor with_heads(const Node& node, std::size_t index, const char* heads) {
  return node[index].rank() == 4 ? node[index] : split_heads(node[index], positive(node, heads));
}

Tensor without_heads(const Node& node, const Tensor& x) {
  return node[0].rank() == 4 ? x : flatten(swapaxes(x, 1, 2), 2);
}

/// What is added to the scores: the mask, and minus infinity for each key that is hidden.
Tensor bias_of(const Node& node, const Tensor& scores) {
  const Dim keys = scores.shape(3);
  Tensor bias = zeros({}, scores.dtype());
  if (node.has_input(3)) {
    const Tensor mask = with_rank(node[3], 1, 4);
    bias = astype(mask.dtype() == boolean ? where(mask, 0.0, -infinity) : mask, scores.dtype());
    if (mask.shape(-1).is_constant() && keys.is_constant() && mask.shape(-1) < keys) {
      std::vector<PadWidth> widths(mask.rank());
      widths.back().after = keys - mask.shape(-1);
      bias = pad(bias, widths, -infinity);
    }
    for (int axis = -bias.rank(); axis < 0; ++axis) {
      if (bias.shape(axis) != 1) bias = with_extent(node, bias, axis, scores.shape(axis));
    }
  }
  const Tensor key = iota(keys);
  Tensor earlier = full({}, node.has_input(4) ? node[4].shape(2) : 0);
  if (node.has_input(6)) {
    const Tensor length = along_axis(vector_at(node, 6, scores.shape(0)), 0, 4);
    bias = where(key < length, bias, -infinity);
    earlier = length - scores.shape(2);
  }
  const Tensor ahead = key - (expand_dims(iota(scores.shape(2)), 1) + earlier);
  const std::int64_t left = node.integer("left_window_size", -1);
  const std::int64_t right = node.flag("is_causal") ? 0 : node.integer("right_window_size", -1);
  if (left < -1 || right < -1) fail("expected windows of -1 or more, got {} and {}", left, right);
  if (left >= 0) bias = where(ahead >= -left, bias, -infinity);
  return right >= 0 ? where(ahead <= right, bias, -infinity) : bias;
}

/// A query from which `bias` hides every key gets zeros.
Tensor softmax_of_visible(const Tensor& scores, const Tensor& bias) {
  const Tensor is_blind = all(broadcast_to(bias, scores.shape()) == -infinity, -1, keep_dims);
  return where(is_blind, 0, softmax(where(is_blind, 0, scores)));
}

Values attention(const Node& node) {
  const Tensor query = with_heads(node, 0, "q_num_heads");
  const auto with_past = [&](std::size_t index) {
    const Tensor now = with_heads(node, index, "kv_num_heads");
    const Tensor all =
        node.has_input(index + 3) ? joined_along(node, {node[index + 3], now}, 2) : now;
    return with_extent(node, all, 0, query.shape(0));
  };
  const Tensor keys = with_past(1);
  const Tensor values = with_past(2);
  const auto for_each_head = [&](const Tensor& x) {
    return repeat(in_full(x), query.shape(1) / x.shape(1), 1);
  };

  // These steps are computed only if the model asks for one of them.
  const Tensor products = matrix_product(node, in_full(query), swapaxes(for_each_head(keys), 2, 3));
  const Tensor scores = node.has("scale")
                            ? products * node.number("scale", 1)
                            : products * rsqrt(full({}, query.shape(3), products.dtype()));
  const Tensor bias = bias_of(node, scores);
  const bool has_bias = node.has_input(3) || node.has_input(6) || node.flag("is_causal") ||
                        node.integer("left_window_size", -1) >= 0 ||
                        node.integer("right_window_size", -1) >= 0;
  const double cap = node.number("softcap", 0);
  const Tensor capped = cap > 0 ? cap * tanh(scores / cap) : scores;
  const Tensor logits = has_bias ? capped + bias : capped;
  const Tensor weights = has_bias ? softmax_of_visible(logits, bias) : softmax(logits);
  const Tensors stages{scores, capped, logits, weights};
  const Tensor& shown = stages[resolve_axis(node.integer("qk_matmul_output_mode", 0), 4)];

  AttentionOptions options{.bias = has_bias ? bias : Tensor(), .grouped_heads = true};
  if (node.has("scale")) options.scale = node.number("scale", 1);
  if (cap > 0) options.softcap = cap;
  const Tensor result =
      scaled_dot_product_attention(query, with_extent(node, keys, 3, query.shape(3)),
                                   with_extent(node, values, 2, keys.shape(2)), options);
  return {astype(without_heads(node, result), query.dtype()), keys, values,
          astype(shown, query.dtype())};
}

Tensor rotated(const Node& node) {
  const Tensor x = with_heads(node, 0, "num_heads");
  const Dim width =
      node.flag("rotary_embedding_dim") ? Dim(node.integer("rotary_embedding_dim")) : x.shape(3);
  const auto angles = [&](std::size_t index) {
    const Tensor table = node.has_input(3) ? take(node[index], node[3], 0) : node[index];
    Tensor used = expand_dims(narrow(with_rank(table, 3, 3), 2, 0, width / 2), 1);
    for (const int axis : {0, 2}) {
      if (used.shape(axis) != 1) used = with_extent(node, used, axis, x.shape(axis));
    }
    return used;
  };
  return without_heads(node, rotary_embedding(x, angles(1), angles(2),
                                              node.flag("interleaved") ? RotaryLayout::interleaved
                                                                       : RotaryLayout::halves));
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention", attention,
       "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision "
       "left_window_size right_window_size"},
      {"RotaryEmbedding", rotated, "interleaved num_heads rotary_embedding_dim"},
  };
}

}  // namespace sinter::onnx
