#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "examples/text/files.h"
#include "published.h"

namespace llama {
namespace {

using Json = nlohmann::json;
using sn::Tensor;

/// A null counts as absent.
template <class T>
T entry_or(const Json& object, const char* key, const T& usual) {
  return object.contains(key) && !object[key].is_null() ? object[key].get<T>() : usual;
}

nn::RotaryOptions rotary_of(const Json& json, double positions) {
  const Json given =
      entry_or(json, "rope_parameters", entry_or(json, "rope_scaling", Json::object()));
  nn::RotaryOptions rotary{
      .base = entry_or(given, "rope_theta", entry_or(json, "rope_theta", 10000.0))};
  const auto kind = entry_or(given, "rope_type", entry_or<std::string>(given, "type", "default"));
  const double factor = entry_or(given, "factor", 1.0);
  const double trained = entry_or(given, "original_max_position_embeddings", positions);
  if (kind == "linear") {
    rotary.scale = 1 / factor;
  } else if (kind == "llama3") {
    rotary.scaling = {nn::RotaryScaling::llama3, factor, trained, given.at("low_freq_factor"),
                      given.at("high_freq_factor")};
  } else if (kind == "yarn" && !given.contains("mscale") && entry_or(given, "truncate", true)) {
    stretch_by_yarn(rotary, factor, trained);
    rotary.scaling = {nn::RotaryScaling::yarn, factor, trained, entry_or(given, "beta_slow", 1.0),
                      entry_or(given, "beta_fast", 32.0)};
    rotary.amplitude = entry_or(given, "attention_factor", rotary.amplitude);
  } else if (kind != "default" && kind != "dynamic") {
    // A dynamic one changes nothing within the trained length.
    throw sn::Error(
        fmt::format("config.json has a rotary scaling '{}' that is not supported", kind));
  }
  return rotary;
}

Config config_of(const Json& json) {
  const std::string type = json.at("model_type");
  const bool is_qwen = type == "qwen2" || type == "qwen3" || type == "qwen3_moe";
  if (!is_qwen && type != "llama" && type != "mistral" && type != "mixtral")
    throw sn::Error(
        fmt::format("config.json describes a '{}', which is no Llama, Qwen or Mistral", type));
  if (entry_or<std::string>(json, "hidden_act", "silu") != "silu")
    throw sn::Error("config.json has another activation than silu");
  Config config{
      .vocabulary = json.at("vocab_size"),
      .width = json.at("hidden_size"),
      .inner_width = json.at(type == "qwen3_moe" ? "moe_intermediate_size" : "intermediate_size"),
      .heads = json.at("num_attention_heads"),
      .layers = json.at("num_hidden_layers"),
      .positions = json.at("max_position_embeddings"),
      .epsilon = entry_or(json, "rms_norm_eps", 1e-6),
      .has_mlp_bias = entry_or(json, "mlp_bias", false),
      .ties_embedding = entry_or(json, "tie_word_embeddings", false),
      .experts = entry_or(json, "num_local_experts", entry_or(json, "num_experts", 0)),
      .chosen_experts = entry_or(json, "num_experts_per_tok", 0),
      .normalizes_shares = entry_or(json, "norm_topk_prob", !is_qwen)};
  const bool has_bias = entry_or(json, "attention_bias", false);
  config.attention = {.key_heads = entry_or(json, "num_key_value_heads", config.heads),
                      .bias = has_bias || type == "qwen2",
                      .output_bias = has_bias,
                      .rotary = rotary_of(json, static_cast<double>(config.positions))};
  if (const int width = entry_or(json, "head_dim", 0); width != 0)
    config.attention.head_width = width;
  if (type.starts_with("qwen3")) config.attention.norm_epsilon = config.epsilon;
  const int window = entry_or(json, "sliding_window", 0);
  if (window != 0 && entry_or(json, "use_sliding_window", !is_qwen))
    config.attention.window = window;
  config.first_sliding_layer = entry_or(json, "max_window_layers", 0);
  return config;
}

/// Checkpoints in FP8 have a scale for each matrix, row, or square block.
void apply_scales(nn::StateDict& weights, sn::DType dtype) {
  for (auto& [name, weight] : weights) {
    for (const char* ending : {"_scale", "_scale_inv"}) {
      const auto stored = weights.extract(name + ending);
      if (stored.empty()) continue;
      Tensor scales = sn::astype(stored.mapped(), sn::f32);
      for (int axis = 0; axis < 2 && scales.rank() == 2; ++axis) {
        constexpr int block = 128;
        if (scales.shape(axis) != 1 && scales.shape(axis) != weight.shape(axis))
          scales = sn::narrow(sn::repeat(scales, block, axis), axis, 0, weight.shape(axis));
      }
      weight = sn::astype(weight * scales, dtype);
    }
  }
}

void join_experts(nn::StateDict& weights, const Config& config) {
  constexpr std::array<std::pair<const char*, const char*>, 3> names{
      {{"gate_proj", "w1"}, {"up_proj", "w3"}, {"down_proj", "w2"}}};
  for (std::int64_t layer = 0; layer < config.layers; ++layer) {
    const std::string start = fmt::format("model.layers.{}.", layer);
    for (const auto& [name, mixtral_name] : names) {
      std::vector<Tensor> parts;
      for (std::int64_t expert = 0; expert < config.experts; ++expert) {
        auto found =
            weights.extract(fmt::format("{}mlp.experts.{}.{}.weight", start, expert, name));
        if (found.empty())
          found = weights.extract(
              fmt::format("{}block_sparse_moe.experts.{}.{}.weight", start, expert, mixtral_name));
        if (!found.empty()) parts.push_back(found.mapped());
      }
      if (!parts.empty())
        weights[fmt::format("{}mlp.{}.weight", start, name)] = sn::concatenate(parts, 0);
    }
  }
}

void add_end_tokens(const Json& json, std::set<examples::Token>& tokens) {
  // One number is a list of itself.
  for (const Json& token : entry_or(json, "eos_token_id", Json::array()))
    tokens.insert(token.get<examples::Token>());
}

std::string chat_template_in(const std::filesystem::path& folder) {
  if (std::filesystem::exists(folder / "chat_template.jinja"))
    return examples::read_text(folder / "chat_template.jinja");
  if (!std::filesystem::exists(folder / "tokenizer_config.json")) return "";
  const Json given =
      examples::read_json_object(folder / "tokenizer_config.json").value("chat_template", Json());
  return given.is_string()  ? given.get<std::string>()
         : given.is_array() ? given.at(0).at("template").get<std::string>()
                            : "";
}

}  // namespace

Published from_folder(const std::filesystem::path& folder, sn::DType dtype) try {
  const Json json = examples::read_json_object(folder / "config.json");
  Published published{
      Model(config_of(json)), examples::Tokenizer(folder), {}, chat_template_in(folder)};
  add_end_tokens(json, published.end_tokens);
  if (std::filesystem::exists(folder / "generation_config.json"))
    add_end_tokens(examples::read_json_object(folder / "generation_config.json"),
                   published.end_tokens);

  const std::filesystem::path index = folder / "model.safetensors.index.json";
  nn::StateDict weights =
      sn::load_safetensors(std::filesystem::exists(index) ? index : folder / "model.safetensors")
          .tensors;
  apply_scales(weights, dtype);
  join_experts(weights, published.model.config);
  if (published.model.config.ties_embedding) weights.erase("lm_head.weight");
  published.model.to(dtype);
  nn::load_state_dict(
      published.model, weights,
      {.rename = {{"block_sparse_moe.", "mlp."}}, .skip = {"*.inv_freq", "*.input_scale"}});
  return published;
} catch (const Json::exception& error) {
  throw sn::Error(
      fmt::format("the settings in '{}' are incomplete: {}", folder.string(), error.what()));
}

}  // namespace llama
