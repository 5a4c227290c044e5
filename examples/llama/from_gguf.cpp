#include <fmt/core.h>

#include "published.h"

namespace llama {
namespace {

Config config_of(const sn::Gguf& file) {
  const std::string& family = file.string("general.architecture");
  if (family != "llama" && family != "qwen2" && family != "qwen3" && family != "qwen3moe")
    throw sn::Error(
        fmt::format("the GGUF file holds a '{}', which is no Llama, Qwen or Mistral", family));
  const auto key = [&](const char* name) { return family + "." + name; };
  const auto has = [&](const char* name) { return file.metadata.contains(key(name)); };
  const auto integer_or = [&](const char* name, std::int64_t usual) {
    return has(name) ? file.integer(key(name)) : usual;
  };
  Config config{
      .vocabulary = file.at("token_embd.weight").shape(0).value(),
      .width = file.integer(key("embedding_length")),
      .inner_width = integer_or("expert_feed_forward_length", integer_or("feed_forward_length", 0)),
      .heads = file.integer(key("attention.head_count")),
      .layers = file.integer(key("block_count")),
      .positions = file.integer(key("context_length")),
      .epsilon = file.number(key("attention.layer_norm_rms_epsilon")),
      .has_mlp_bias = file.tensors.contains("blk.0.ffn_up.bias"),
      .ties_embedding = !file.tensors.contains("output.weight"),
      .experts = integer_or("expert_count", 0),
      .chosen_experts = integer_or("expert_used_count", 0)};
  // The rows of a Llama's queries and keys are stored with the two of each pair side by side.
  nn::RotaryOptions rotary{
      .base = has("rope.freq_base") ? file.number(key("rope.freq_base")) : 10000,
      .layout = family == "llama" ? sn::RotaryLayout::interleaved : sn::RotaryLayout::halves};
  if (file.tensors.contains("rope_freqs.weight")) rotary.divisors = file.at("rope_freqs.weight");
  const std::string scaling =
      has("rope.scaling.type") ? file.string(key("rope.scaling.type")) : "none";
  if (scaling == "linear") {
    rotary.scale = 1 / file.number(key("rope.scaling.factor"));
  } else if (scaling == "yarn") {
    stretch_by_yarn(rotary, file.number(key("rope.scaling.factor")),
                    file.number(key("rope.scaling.original_context_length")));
  } else if (scaling != "none") {
    throw sn::Error(
        fmt::format("the GGUF file has a rotary scaling '{}' that is not supported", scaling));
  }
  config.attention = {.key_heads = integer_or("attention.head_count_kv", config.heads),
                      .bias = file.tensors.contains("blk.0.attn_q.bias"),
                      .output_bias = file.tensors.contains("blk.0.attn_output.bias"),
                      .rotary = rotary};
  if (has("attention.key_length"))
    config.attention.head_width = file.integer(key("attention.key_length"));
  if (file.tensors.contains("blk.0.attn_q_norm.weight"))
    config.attention.norm_epsilon = config.epsilon;
  return config;
}

}  // namespace

Published from_gguf(const std::filesystem::path& path, sn::DType dtype, bool rounds_inputs) {
  const sn::Gguf file = sn::load_gguf(path, {.dynamic = rounds_inputs});
  const bool has_chat = file.metadata.contains("tokenizer.chat_template");
  Published published{Model(config_of(file)),
                      examples::Tokenizer(examples::vocabulary_of(file)),
                      {},
                      has_chat ? file.string("tokenizer.chat_template") : ""};
  for (const char* key : {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id"}) {
    if (file.metadata.contains(key))
      published.end_tokens.insert(static_cast<examples::Token>(file.integer(key)));
  }
  const auto join_experts = [](const std::string& /*name*/, const sn::Tensor& tensor) {
    return tensor.rank() == 3 ? sn::flatten(tensor, 0, 1) : tensor;
  };
  published.model.to(dtype);
  nn::load_weights(published.model, file.weights(),
                   {.rename = {{"blk.", "model.layers."},
                               {"token_embd.", "model.embed_tokens."},
                               {"output_norm.", "model.norm."},
                               {"attn_output.", "self_attn.o_proj."},
                               {"output.", "lm_head."},
                               {"attn_norm.", "input_layernorm."},
                               {"attn_q.", "self_attn.q_proj."},
                               {"attn_k.", "self_attn.k_proj."},
                               {"attn_v.", "self_attn.v_proj."},
                               {"attn_q_norm.", "self_attn.q_norm."},
                               {"attn_k_norm.", "self_attn.k_norm."},
                               {"ffn_norm.", "post_attention_layernorm."},
                               {"_exps.", "."},
                               {"ffn_gate_inp.", "mlp.gate."},
                               {"ffn_gate.", "mlp.gate_proj."},
                               {"ffn_up.", "mlp.up_proj."},
                               {"ffn_down.", "mlp.down_proj."}},
                    .skip = "rope_freqs.weight",
                    .convert = join_experts});
  return published;
}

}  // namespace llama
