#pragma once

#include <sinter/sinter.h>

#include <optional>
#include <vector>

/// The decoders of the Llama, Qwen and Mistral families, under Hugging Face's names for weights.
namespace llama {

namespace sn = sinter;
namespace nn = sinter::nn;

struct Config {
  std::int64_t vocabulary = 0;
  std::int64_t width = 0;
  std::int64_t inner_width = 0;
  std::int64_t heads = 0;
  std::int64_t layers = 0;
  std::int64_t positions = 0;
  double epsilon = 1e-5;
  nn::DecoderAttentionOptions attention = {};
  /// The layers before this one see the whole text, whatever the window.
  std::int64_t first_sliding_layer = 0;
  bool has_mlp_bias = false;
  bool ties_embedding = false;
  /// In a mixture of experts: how many there are, and how many take each token.
  std::int64_t experts = 0;
  std::int64_t chosen_experts = 0;
  bool normalizes_shares = true;
};

/// In a mixture, each projection has the rows of one expert after another's.
struct Mlp : nn::Module<Mlp> {
  explicit Mlp(const Config& settings);
  void visit_state(sn::StateVisitor& visit);
  sn::Tensor forward(const sn::Tensor& x) const;

  Config config;
  nn::Linear gate_proj;
  nn::Linear up_proj;
  nn::Linear down_proj;
  std::optional<nn::Linear> gate;
};

struct Layer : nn::Module<Layer> {
  Layer(const Config& config, const nn::DecoderAttentionOptions& attention);
  void visit_state(sn::StateVisitor& visit);
  sn::Tensor forward(const sn::Tensor& x, nn::KVCache& cache) const;

  nn::RMSNorm input_layernorm;
  nn::DecoderAttention self_attn;
  nn::RMSNorm post_attention_layernorm;
  Mlp mlp;
};

using Cache = std::vector<nn::KVCache>;

struct Model : nn::Module<Model> {
  explicit Model(const Config& settings);
  void visit_state(sn::StateVisitor& visit);

  /// For `length` tokens in all, of which a call brings at most `most_at_once`.
  Cache make_cache(std::int64_t length, std::int64_t most_at_once) const;
  /// [batch, time, width], for `tokens` [batch, time] that follow those in `cache`.
  sn::Tensor forward(const sn::Tensor& tokens, Cache& cache) const;
  /// As f32.
  sn::Tensor logits(const sn::Tensor& states) const;

  Config config;
  nn::Embedding embed_tokens;
  std::vector<Layer> layers;
  nn::RMSNorm norm;
  std::optional<nn::Linear> lm_head;
};

}  // namespace llama
