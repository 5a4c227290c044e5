#pragma once

#include <sinter/nn/linear.h>
#include <sinter/nn/module.h>
#include <sinter/nn/positions.h>

#include <sinter/nn/kv_cache.h>
#include <sinter/nn/normalization.h>
#include <cstdint>
#include <optional>

namespace sinter::nn {

struct MultiheadOptions {
  /// Of the attention weights, in training mode.
  double dropout = 0;
  bool bias = true;
  /// The widths of the keys and values that a call is given, where they differ from the query's.
  std::optional<std::int64_t> key_width = std::nullopt;
  std::optional<std::int64_t> value_width = std::nullopt;
  /// Fewer heads for keys and values, each of which serves a run of the query's.
  std::optional<std::int64_t> key_heads = std::nullopt;
  /// Rotates the queries and keys of each head by their positions.
  std::optional<RotaryOptions> rotary = std::nullopt;
};

/// The options of one call. With a cache, the keys are all that it has room for.
struct Attend {
  /// Broadcasts to [batch, heads, queries, keys]. Booleans are true where a query MAY see a key, as
  /// for `scaled_dot_product_attention`; floats are added to the scores.
  Tensor mask = {};
  /// Booleans of [batch, keys], which are true for padding.
  Tensor key_padding_mask = {};
  /// No query sees a later key.
  bool causal = false;
  /// The call's keys and values are appended to it, and the queries see all that it holds.
  KVCache* cache = nullptr;
  /// For a cache with a length for each sequence: integers [batch], which say how many of the
  /// call's first steps are no padding.
  Tensor steps = {};
};

/// Attention over [batch, time, width].
class SINTER_API MultiheadAttention : public Module<MultiheadAttention> {
 public:
  MultiheadAttention(std::int64_t width, std::int64_t heads, const MultiheadOptions& options = {});
  void visit_state(StateVisitor& visit);

  /// Self-attention.
  Tensor operator()(const Operand& x, const Attend& attend = {}) const;
  /// Cross-attention: to `memory`, to what `project` made of it, or to separate keys and values.
  Tensor operator()(const Operand& query, const Tensor& memory, const Attend& attend = {}) const;
  Tensor operator()(const Operand& query, const KVCache& memory, const Attend& attend = {}) const;
  Tensor operator()(const Operand& query, const Tensor& key, const Tensor& value,
                    const Attend& attend = {}) const;

  /// An empty cache with room for `capacity` steps.
  KVCache make_cache(std::int64_t batch, std::int64_t capacity,
                     const CacheOptions& options = {}) const;
  /// The keys and values of `memory`, for many calls to share.
  KVCache project(const Operand& memory) const;

  /// [3 * width, width] if queries, keys and values all have one width and one number of heads.
  /// Otherwise it is an empty handle, and the three separate weights are not.
  Tensor in_proj_weight;
  Tensor q_proj_weight;
  Tensor k_proj_weight;
  Tensor v_proj_weight;
  Tensor in_proj_bias;
  Linear out_proj;
  /// For `in_proj_weight`.
  std::optional<LoRA> lora;
  /// These take the places of the weights above after `nn::quantize`.
  std::optional<QuantizedMatrix> quantized_in_proj_weight;
  std::optional<QuantizedMatrix> quantized_q_proj_weight;
  std::optional<QuantizedMatrix> quantized_k_proj_weight;
  std::optional<QuantizedMatrix> quantized_v_proj_weight;

 private:
  /// Part 0, 1 or 2 of the projection, as [batch, heads, time, head width].
  Tensor projected(const Tensor& x, int part) const;
  Tensor rotated(const Tensor& x, const Operand& offset) const;
  Tensor attended(const Tensor& queries, const Tensor& keys, const Tensor& values,
                  const Attend& attend, Tensor visible) const;

  std::int64_t heads_;
  std::int64_t key_heads_;
  std::int64_t head_width_;
  double dropout_;
  std::optional<RotaryOptions> rotary_;
};

struct DecoderAttentionOptions {
  /// Each serves a run of the query's heads. As many as those if not given.
  std::optional<std::int64_t> key_heads = std::nullopt;
  /// The layer's width over its heads, if not given.
  std::optional<std::int64_t> head_width = std::nullopt;
  /// For the queries, keys and values, and for the output.
  bool bias = false;
  bool output_bias = false;
  /// If given, each head's queries and keys pass through an RMS norm, before they are rotated.
  std::optional<double> norm_epsilon = std::nullopt;
  std::optional<RotaryOptions> rotary = RotaryOptions{};
  /// A query sees only so many keys, its own among them.
  std::optional<std::int64_t> window = std::nullopt;
  /// As for `scaled_dot_product_attention`.
  std::optional<double> scale = std::nullopt;
  std::optional<double> softcap = std::nullopt;
};

/// The causal self-attention of language models, over [batch, time, width]. Its weights have the
/// names that Hugging Face gives them.
class SINTER_API DecoderAttention : public Module<DecoderAttention> {
  // First, because the layers' sizes follow from it.
  DecoderAttentionOptions options_;

 public:
  DecoderAttention(std::int64_t width, std::int64_t heads,
                   const DecoderAttentionOptions& options = {});
  void visit_state(StateVisitor& visit);

  Tensor operator()(const Operand& x) const;
  /// Takes `x` as the steps that follow those in `cache`. `steps` is as in `Attend`.
  Tensor operator()(const Operand& x, KVCache& cache, const Tensor& steps = {}) const;

  /// An empty cache, which has the layer's window.
  KVCache make_cache(std::int64_t batch, std::int64_t capacity, CacheOptions options = {}) const;

  Linear q_proj;
  Linear k_proj;
  Linear v_proj;
  Linear o_proj;
  std::optional<RMSNorm> q_norm;
  std::optional<RMSNorm> k_norm;

 private:
  Tensor attend(const Tensor& x, KVCache* cache, const Tensor& steps) const;
};

}  // namespace sinter::nn
