#include "frontend/onnx/operators/microsoft/support.h"

namespace sinter::onnx::microsoft {
namespace {

/// Each [batch, heads, length, width].
struct Heads {
  Tensor query;
  Tensor key;
  Tensor value;

  Dim batch() const { return query.shape(0); }
  Dim queries() const { return query.shape(2); }
};

/// `x` cut along its last axis into three parts, of which the first two have those widths.
Tensors three_parts(const Tensor& x, const Dim& first, const Dim& second) {
  return {narrow(x, -1, 0, first), narrow(x, -1, first, second),
          narrow(x, -1, first + second, x.shape(-1) - first - second)};
}

/// `x`, with the extent of `shape` on each axis that is not 1, counted from the end.
Tensor broadcasting_to(const Node& node, Tensor x, const Shape& shape) {
  with_rank(x, 0, shape.rank());
  for (int axis = -x.rank(); axis < 0; ++axis) {
    if (x.shape(axis) != 1) x = with_extent(node, x, axis, shape[shape.rank() + axis]);
  }
  return x;
}

Shape scores_of(const Heads& heads) {
  return {heads.batch(), heads.query.shape(1), heads.queries(), heads.key.shape(2)};
}

/// [batch, queries, heads * width]
Tensor attended(const Node& node, const Heads& heads, AttentionOptions options) {
  if (node.number("scale", 0) != 0) options.scale = node.number("scale", 0);
  const Tensor key =
      with_extents(node, heads.key,
                   {heads.batch(), heads.key.shape(1), heads.key.shape(2), heads.query.shape(3)});
  const Tensor value = with_extents(node, heads.value, axes_between(key.shape(), 0, 3));
  return flatten(swapaxes(scaled_dot_product_attention(heads.query, key, value, options), 1, 2), 2);
}

/// Which keys count, from flags for each, or from where each row's end and then where they start.
Tensor unpadded_keys(const Node& node, const Tensor& mask, const Shape& scores) {
  if (with_rank(mask, 1, 3).rank() > 1)
    return broadcasting_to(node,
                           mask.rank() == 2 ? expand_dims(mask, {1, 2}) : expand_dims(mask, 1),
                           scores) > 0;
  const Dim batch = scores[0];
  const auto entries = [&](const Dim& first) {
    return along_axis(narrow(mask, 0, first, batch), 0, 4);
  };
  const Tensor key = iota(scores[3]);
  if (mask.shape(0) == 2 * batch) return key < entries(0) && key >= entries(batch);
  if (mask.shape(0).is_constant() && batch.is_constant() && mask.shape(0) != batch)
    fail("expected a mask of {} or {} positions, got {}", batch, 2 * batch, mask.shape(0));
  return key < along_axis(with_extent(node, mask, 0, batch), 0, 4);
}

/// What the operators with a `mask_filter_value` share. It gives the result, the keys and the
/// values.
Tensors masked_attention(const Node& node, Heads heads, const Tensor& past_key,
                         const Tensor& past_value, const Tensor& mask, const Tensor& bias) {
  refuse_flags(node, {"do_rotary", "past_present_share_buffer"});
  // A single query sees every key, however many are new.
  const Dim is_single = 1 - one_if_filled(heads.queries() - 1);
  AttentionOptions options{.causal = node.flag("unidirectional"),
                           .causal_offset = (heads.key.shape(2) - heads.queries()) * is_single};
  if (past_key.is_defined()) {
    options.causal_offset = options.causal_offset + with_rank(past_key, 4, 4).shape(2);
    heads.key = joined_along(node, {past_key, heads.key}, 2);
    heads.value = joined_along(node, {past_value, heads.value}, 2);
  }
  if (mask.is_defined()) {
    options.mask = astype(where(unpadded_keys(node, mask, scores_of(heads)), 0.0,
                                node.number("mask_filter_value", -10000)),
                          f32);
  }
  if (bias.is_defined()) options.bias = broadcasting_to(node, bias, scores_of(heads));
  return {attended(node, heads, options), heads.key, heads.value};
}

/// From the three projections side by side. The past has the keys and the values stacked.
Values self_attention(const Node& node, const Tensor& projected, const Tensor& mask,
                      const Tensor& past, const Tensor& bias) {
  const std::int64_t third = with_rank(projected, 3, 3).shape(2).value() / 3;
  const Integers widths = node.integers("qkv_hidden_sizes", {third, third, third});
  expect_count(widths.size(), 3, "qkv_hidden_sizes");
  const Tensors parts = three_parts(projected, widths[0], widths[1]);
  if (parts[2].shape(2) != widths[2])
    fail("expected weights for {} values, got {}", widths[2], parts[2].shape(2));
  const std::int64_t count = positive(node, "num_heads");
  const Tensors results = masked_attention(
      node,
      {split_heads(parts[0], count), split_heads(parts[1], count), split_heads(parts[2], count)},
      past.is_defined() ? past[0] : past, past.is_defined() ? past[1] : past, mask, bias);
  if (!node.wants_output(1)) return {results[0]};
  return {results[0], stack({results[1], results[2]})};
}

Values projected_attention(const Node& node) {
  refuse_inputs_from(node, 6);
  return self_attention(node, plus_input(node, matrix_product(node, node[0], node[1]), 2),
                        node.optional(3), node.optional(4), node.optional(5));
}

Values integer_attention(const Node& node) {
  const Tensor product = scaled_product(node, {node[0], node[3], node.optional(6)},
                                        {node[1], node[4], node.optional(7)});
  return self_attention(node, astype(plus_input(node, product, 2), node[2].dtype()),
                        node.optional(5), node.optional(8), {});
}

Values multi_head_attention(const Node& node) {
  refuse_inputs_from(node, 8);
  const std::int64_t count = positive(node, "num_heads");
  // Each is [batch, length, heads * width], but for keys and values that come from a cache.
  Tensors parts{node[0], node.optional(1), node.optional(2)};
  if (!node.has_input(2)) {
    const std::size_t first = node.has_input(1) ? 1 : 0;
    const Tensor packed = with_rank(node[first], 5, 5);
    expect_count(packed.shape(3).value(), 3 - first, "packed projections");
    for (std::size_t i = first; i < 3; ++i)
      parts[i] = flatten(packed[{ellipsis, i - first, Slice{}}], 2);
  }
  const Dim width = with_rank(parts[0], 3, 3).shape(2);
  const Tensors biases = node.has_input(3) ? three_parts(node[3], width, width) : Tensors(3);
  for (std::size_t i = 0; i < 3; ++i) {
    if (!parts[i].is_defined()) fail("its input {} is missing", i);
    if (parts[i].rank() == 4) continue;
    parts[i] = split_heads(biases[i].is_defined() ? parts[i] + biases[i] : parts[i], count);
  }
  return values_of(masked_attention(node, {parts[0], parts[1], parts[2]}, node.optional(6),
                                    node.has_input(6) ? node[7] : Tensor(), node.optional(4),
                                    node.optional(5)));
}

/// `x` has its heads, and `positions` broadcast to [batch, length].
Tensor turned(const Node& node, const Tensor& x, const Tensor& positions, std::size_t cosines,
              bool is_interleaved, std::int64_t width = 0) {
  const Tensor rows =
      expand_dims(broadcasting_to(node, with_rank(positions, 2, 2), {x.shape(0), x.shape(2)}), 1);
  const auto angles = [&](std::size_t index) {
    const Tensor all = embedding(rows, node[index]);
    return width == 0 ? all : narrow(all, -1, 0, width / 2);
  };
  return rotary_embedding(x, angles(cosines), angles(cosines + 1),
                          is_interleaved ? RotaryLayout::interleaved : RotaryLayout::halves);
}

Tensor rotary(const Node& node) {
  refuse_flags(node, {"is_packed_batching"});
  if (node.number("scale", 1) != 1) fail("expected a scale of 1, got {}", node.number("scale", 1));
  const bool has_heads = with_rank(node[0], 3, 4).rank() == 4;
  const Dim heads = node.flag("num_heads")
                        ? Dim(positive(node, "num_heads"))
                        : node[0].shape(2) / (2 * with_rank(node[2], 2, 2).shape(1));
  const Tensor x = has_heads ? node[0] : split_heads(node[0], heads);
  const Tensor positions =
      node[1].rank() == 2 ? node[1] : expand_dims(scalar_at(node, 1) + iota(x.shape(2)), 0);
  const Tensor result = turned(node, x, positions, 2, node.flag("interleaved"),
                               node.integer("rotary_embedding_dim", 0));
  return has_heads ? result : flatten(swapaxes(result, 1, 2), 2);
}

Heads grouped_heads(const Node& node) {
  const std::int64_t count = positive(node, "num_heads");
  const std::int64_t shared = positive(node, "kv_num_heads");
  const Dim width = with_rank(node[0], 3, 3).shape(2) / (Dim(count) + 2 * Dim(shared));
  const Tensors parts = node.has_input(1) ? Tensors{node[0], node[1], node[2]}
                                          : three_parts(node[0], count * width, shared * width);
  const auto beside_query = [&](const Tensor& x) {
    return split_heads(with_extents(node, x, axes_between(parts[0].shape(), 0, 2)), shared);
  };
  return {split_heads(parts[0], count), beside_query(parts[1]), beside_query(parts[2])};
}

/// A cache of `extent` entries, with `now` at `positions` [batch, length], after what the input at
/// `index` has before them.
Tensor cached(const Node& node, std::size_t index, const Tensor& now, const Tensor& positions,
              const Tensor& earlier, const Dim& extent) {
  const Shape shape{now.shape(0), now.shape(1), extent, now.shape(3)};
  Tensor cache = zeros(shape, now.dtype());
  if (node.has_input(index)) {
    const Dim held = with_rank(node[index], 4, 4).shape(2);
    const Tensor past = with_extents(node, node[index], frontend::with_extent(shape, 2, held));
    cache = where(along_axis(iota(extent), 2, 4) < expand_dims(earlier, {2, 3}),
                  pad(past, {{}, {}, {0, extent - held}, {}}), 0);
  }
  return put_along_axis(cache, expand_dims(positions, {1, 3}), now, 2);
}

/// A sink is one more key, whose score is its logit and whose value is 0.
void add_sink(const Node& node, Heads& heads, AttentionOptions& options) {
  const Shape scores = scores_of(heads);
  const std::vector<PadWidth> one_more{{}, {}, {0, 1}, {}};
  heads.key = pad(heads.key, one_more);
  heads.value = pad(heads.value, one_more);
  const auto lengthened = [&](const Tensor& x, const Operand& last) {
    const Tensor row = broadcast_to(x, broadcast_shapes({x.shape(), {1, 1, 1, scores[3]}}));
    return pad(row, {{}, {}, {}, {0, 1}}, last);
  };
  options.mask = lengthened(options.mask, true);
  if (options.bias.is_defined()) options.bias = lengthened(options.bias, 0);
  if (!node.has_input(11)) return;
  const Tensor logits = along_axis(vector_at(node, 11, scores[1]), 1, 4);
  options.bias = where(iota(scores[3] + 1) == scores[3], logits,
                       options.bias.is_defined() ? options.bias : zeros({}, logits.dtype()));
}

Values grouped_query_attention(const Node& node) {
  refuse_inputs_from(node, 12);
  refuse_flags(node, {"qk_output", "sliding_window_cache"});
  Heads heads = grouped_heads(node);
  const Dim total = node.dim_at(6);
  // [batch, 1]. A first prompt may be padded, and is then longer than its row.
  const Tensor lengths =
      expand_dims(with_extent(node, astype(flatten(node[5]), i64), 0, heads.batch()), 1) + 1;
  const Tensor earlier = maximum(lengths - heads.queries(), 0);
  const Tensor positions = earlier + iota(heads.queries());
  if (node.flag("do_rotary")) {
    Tensor chosen = positions;
    if (node.has_input(9)) {
      // A first prompt counts on from the very first of them.
      const Tensor given = broadcasting_to(node, with_rank(node[9], 2, 2), positions.shape());
      chosen = where(full({}, total - heads.queries()) == 0, given[{0, 0}] + positions, given);
    }
    for (Tensor* x : {&heads.query, &heads.key})
      *x = turned(node, *x, chosen, 7, node.flag("rotary_interleaved"));
  }
  const Dim extent = node.has_input(3) ? max(with_rank(node[3], 4, 4).shape(2), total) : total;
  const Tensor keys = cached(node, 3, heads.key, positions, earlier, extent);
  const Tensor values = cached(node, 4, heads.value, positions, earlier, extent);
  heads.key = narrow(keys, 2, 0, total);
  heads.value = narrow(values, 2, 0, total);

  const Tensor key = iota(total);
  const Tensor own = expand_dims(positions, {1, 3});
  AttentionOptions options{
      .mask = node.integer("causal", 1) != 0 ? key <= own : key < expand_dims(lengths, {2, 3}),
      .grouped_heads = true};
  if (const std::int64_t window = node.integer("local_window_size", -1); window >= 0)
    options.mask = options.mask && key > own - window;
  if (node.number("softcap", 0) > 0) options.softcap = node.number("softcap", 0);
  if (node.has_input(10)) options.bias = broadcasting_to(node, node[10], scores_of(heads));
  if (node.has_input(11) || node.integer("smooth_softmax", 0) == 1) add_sink(node, heads, options);
  return {attended(node, heads, options), keys, values};
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention", projected_attention,
       "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes scale "
       "unidirectional"},
      {"GroupQueryAttention", grouped_query_attention,
       "causal do_rotary kv_num_heads local_window_size num_heads qk_output rotary_interleaved "
       "scale sliding_window_cache smooth_softmax softcap"},
      {"MultiHeadAttention", multi_head_attention,
       "mask_filter_value num_heads scale unidirectional"},
      {"QAttention", integer_attention,
       "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional"},
      {"RotaryEmbedding", rotary,
       "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
  };
}

}  // namespace sinter::onnx::microsoft
