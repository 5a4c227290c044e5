#pragma once

#include <sinter/nn/activations.h>
#include <sinter/nn/attention.h>
#include <sinter/nn/linear.h>
#include <sinter/nn/module.h>
#include <sinter/nn/normalization.h>
#include <sinter/nn/sequential.h>

#include <cstdint>
#include <optional>
#include <vector>

/// Transformers over [batch, time, width]. A causal encoder is a model like GPT.
namespace sinter::nn {

struct TransformerOptions {
  /// The width of the feed-forward part.
  std::int64_t feedforward = 2048;
  double dropout = 0.1;
  Layer activation = ReLU();
  /// Normalizes what goes into each part, not the sum that comes out.
  bool norm_first = false;
  /// Whether a stack of layers ends in a norm.
  bool final_norm = false;
  bool bias = true;
  double epsilon = 1e-5;
  /// For the self-attention, as in `MultiheadOptions`.
  std::optional<std::int64_t> key_heads = std::nullopt;
  std::optional<RotaryOptions> rotary = std::nullopt;
};

/// What the layers of an encoder and of a decoder share.
struct SINTER_API TransformerLayerBase : ModuleBase {
  TransformerLayerBase(std::int64_t width, std::int64_t heads, const TransformerOptions& options);

  MultiheadAttention self_attn;
  Linear linear1;
  Linear linear2;
  LayerNorm norm1;
  LayerNorm norm2;
  Layer activation;
  Dropout dropout;
  bool norm_first;
};

struct SINTER_API TransformerEncoderLayer : Module<TransformerEncoderLayer, TransformerLayerBase> {
  TransformerEncoderLayer(std::int64_t width, std::int64_t heads,
                          const TransformerOptions& options = {});
  void visit_state(StateVisitor& visit);
  Tensor operator()(const Operand& x, const Attend& attend = {}) const;
};

struct SINTER_API TransformerDecoderLayer : Module<TransformerDecoderLayer, TransformerLayerBase> {
  TransformerDecoderLayer(std::int64_t width, std::int64_t heads,
                          const TransformerOptions& options = {});
  void visit_state(StateVisitor& visit);
  /// `attend` is for the self-attention, and `cross` for the attention to `memory`.
  Tensor operator()(const Operand& x, const Tensor& memory, const Attend& attend = {},
                    const Attend& cross = {}) const;
  Tensor operator()(const Operand& x, const KVCache& memory, const Attend& attend = {},
                    const Attend& cross = {}) const;

  MultiheadAttention multihead_attn;
  LayerNorm norm3;
};

/// The caches of a stack, for decoding step by step.
struct SINTER_API TransformerCache {
  void visit_state(StateVisitor& visit);
  /// The number of steps so far.
  const Tensor& length() const;
  /// Forgets them, but not the memory.
  void reset();

  /// One for each layer. Only a decoder has `memory`.
  std::vector<KVCache> steps;
  std::vector<KVCache> memory;
};

/// Each layer of a stack starts with random values of its own.
struct SINTER_API TransformerEncoder : Module<TransformerEncoder> {
  TransformerEncoder(std::int64_t width, std::int64_t heads, std::int64_t count,
                     const TransformerOptions& options = {});
  void visit_state(StateVisitor& visit);
  Tensor operator()(const Operand& x, const Attend& attend = {}) const;
  /// Takes `x` as the steps that follow those in `cache`. It is always causal.
  Tensor operator()(const Operand& x, TransformerCache& cache, const Attend& attend = {}) const;
  TransformerCache make_cache(std::int64_t batch, std::int64_t capacity,
                              const CacheOptions& options = {}) const;

  std::vector<TransformerEncoderLayer> layers;
  std::optional<LayerNorm> norm;
};

struct SINTER_API TransformerDecoder : Module<TransformerDecoder> {
  TransformerDecoder(std::int64_t width, std::int64_t heads, std::int64_t count,
                     const TransformerOptions& options = {});
  void visit_state(StateVisitor& visit);
  Tensor operator()(const Operand& x, const Tensor& memory, const Attend& attend = {},
                    const Attend& cross = {}) const;
  /// Takes `x` as the steps that follow those in `cache`. It is always causal.
  Tensor operator()(const Operand& x, TransformerCache& cache, const Attend& attend = {},
                    const Attend& cross = {}) const;
  TransformerCache make_cache(const Operand& memory, std::int64_t capacity) const;

  std::vector<TransformerDecoderLayer> layers;
  std::optional<LayerNorm> norm;
};

/// An encoder and a causal decoder, each of which ends in a norm.
struct SINTER_API Transformer : Module<Transformer> {
  Transformer(std::int64_t width, std::int64_t heads, std::int64_t encoder_layers,
              std::int64_t decoder_layers, const TransformerOptions& options = {});
  void visit_state(StateVisitor& visit);
  /// `source_padding` is as `Attend::key_padding_mask`.
  Tensor forward(const Tensor& source, const Tensor& target,
                 const Tensor& source_padding = {}) const;

  TransformerEncoder encoder;
  TransformerDecoder decoder;
};

}  // namespace sinter::nn
