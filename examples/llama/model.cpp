#include "model.h"

namespace llama {

using sn::Tensor;

Mlp::Mlp(const Config& settings)
    : config(settings),
      gate_proj(config.width, config.inner_width * std::max<std::int64_t>(config.experts, 1),
                {config.has_mlp_bias}),
      up_proj(config.width, gate_proj.weight.shape(0).value(), {config.has_mlp_bias}),
      down_proj(config.inner_width, config.width * std::max<std::int64_t>(config.experts, 1),
                {config.has_mlp_bias}) {
  if (config.experts > 0)
    gate.emplace(config.width, config.experts, nn::LinearOptions{.bias = false});
}

void Mlp::visit_state(sn::StateVisitor& visit) {
  visit("gate_proj", gate_proj);
  visit("up_proj", up_proj);
  visit("down_proj", down_proj);
  visit("gate", gate);
}

Tensor Mlp::forward(const Tensor& x) const {
  if (!gate) return down_proj(sn::silu(gate_proj(x)) * up_proj(x));
  const auto [chances, experts] =
      sn::topk(sn::softmax(sn::astype((*gate)(x), sn::f32)), config.chosen_experts);
  const Tensor shares =
      config.normalizes_shares ? chances / sn::sum(chances, -1, sn::keep_dims) : chances;
  const auto project = [this, chosen = experts](const nn::Linear& layer, const Tensor& rows) {
    if (layer.quantized_weight)
      return sn::quantized_expert_linear(rows, *layer.quantized_weight, config.experts, chosen);
    return sn::expert_linear(rows, sn::reshape(layer.weight, {config.experts, -1, rows.shape(-1)}),
                             chosen);
  };
  const Tensor each = sn::expand_dims(x, -2);
  const Tensor results =
      project(down_proj, sn::silu(project(gate_proj, each)) * project(up_proj, each));
  return sn::astype(sn::sum(results * sn::expand_dims(shares, -1), -2), x.dtype());
}

Layer::Layer(const Config& config, const nn::DecoderAttentionOptions& attention)
    : input_layernorm(config.width, {.epsilon = config.epsilon}),
      self_attn(config.width, config.heads, attention),
      post_attention_layernorm(config.width, {.epsilon = config.epsilon}),
      mlp(config) {}

void Layer::visit_state(sn::StateVisitor& visit) {
  visit("input_layernorm", input_layernorm);
  visit("self_attn", self_attn);
  visit("post_attention_layernorm", post_attention_layernorm);
  visit("mlp", mlp);
}

Tensor Layer::forward(const Tensor& x, nn::KVCache& cache) const {
  const Tensor mixed = x + self_attn(input_layernorm(x), cache);
  return mixed + mlp(post_attention_layernorm(mixed));
}

Model::Model(const Config& settings)
    : config(settings),
      embed_tokens(config.vocabulary, config.width),
      norm(config.width, {.epsilon = config.epsilon}) {
  for (std::int64_t number = 0; number < config.layers; ++number) {
    nn::DecoderAttentionOptions attention = config.attention;
    if (number < config.first_sliding_layer) attention.window.reset();
    layers.emplace_back(config, attention);
  }
  if (!config.ties_embedding)
    lm_head.emplace(config.width, config.vocabulary, nn::LinearOptions{.bias = false});
}

void Model::visit_state(sn::StateVisitor& visit) {
  visit("model.embed_tokens", embed_tokens);
  visit("model.layers", layers);
  visit("model.norm", norm);
  visit("lm_head", lm_head);
}

Cache Model::make_cache(std::int64_t length, std::int64_t most_at_once) const {
  Cache cache;
  for (const Layer& layer : layers) {
    const bool slides = config.attention.window && std::ssize(cache) >= config.first_sliding_layer;
    cache.push_back(layer.self_attn.make_cache(
        1, slides ? std::min(length, *config.attention.window + most_at_once - 1) : length));
  }
  return cache;
}

Tensor Model::forward(const Tensor& tokens, Cache& cache) const {
  Tensor x = embed_tokens(tokens);
  for (std::size_t number = 0; number < layers.size(); ++number)
    x = layers[number](x, cache[number]);
  return x;
}

Tensor Model::logits(const Tensor& states) const {
  return sn::astype(lm_head ? (*lm_head)(norm(states)) : embed_tokens.as_linear(norm(states)),
                    sn::f32);
}

}  // namespace llama
