#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "examples/text/files.h"
#include "model.h"

namespace gpt2 {
namespace {

Config read_config(const std::filesystem::path& path) {
  const nlohmann::json json = examples::read_json_object(path);
  const auto refuse = [&](const std::string& cause) {
    throw sn::Error(fmt::format("'{}': {}", path.string(), cause));
  };
  const auto is_set = [&](const char* key) { return json.contains(key) && !json[key].is_null(); };
  const auto read_number = [&](const char* key, int lowest, int& value) {
    if (!is_set(key)) return;
    constexpr int highest = 1 << 24;
    const bool is_in_range = json[key].is_number() && json[key] >= lowest && json[key] <= highest;
    if (!is_in_range || json[key] != json[key].get<int>()) {
      refuse(fmt::format("\"{}\" must be a whole number from {} to {}", key, lowest, highest));
    }
    value = json[key].get<int>();
  };
  // Other values would load, and then give wrong text.
  const auto require = [&](const char* key, const nlohmann::json& value) {
    if (!is_set(key) || json[key] == value) return;
    refuse(fmt::format("\"{}\" is {}, but this program runs only {}", key, json[key].dump(),
                       value.dump()));
  };
  require("model_type", "gpt2");
  require("activation_function", "gelu_new");
  require("scale_attn_weights", true);
  require("scale_attn_by_inverse_layer_idx", false);
  require("tie_word_embeddings", true);

  Config config;
  read_number("vocab_size", 1, config.vocabulary);
  read_number("n_positions", 1, config.positions);
  read_number("n_embd", 1, config.width);
  config.inner_width = 4 * config.width;
  read_number("n_inner", 1, config.inner_width);
  read_number("n_head", 1, config.heads);
  read_number("n_layer", 1, config.layers);
  read_number("eos_token_id", 0, config.end_token);
  if (is_set("layer_norm_epsilon")) {
    if (!json["layer_norm_epsilon"].is_number()) refuse("\"layer_norm_epsilon\" is not a number");
    config.epsilon = json["layer_norm_epsilon"].get<double>();
  }
  if (config.width % config.heads != 0) refuse(R"("n_embd" is not a multiple of "n_head")");
  return config;
}

}  // namespace

Model make_model(const Config& config, const WeightSource& source) {
  std::vector<sn::Tensor> all;
  const auto weight = [&](const std::string& name, const sn::Shape& shape) {
    const sn::Tensor tensor = source(name, shape);
    if (tensor.shape() != shape) {
      throw sn::Error(
          fmt::format("the weight '{}' has the shape {}, but the configuration gives {}", name,
                      to_string(tensor.shape()), to_string(shape)));
    }
    return all.emplace_back(tensor.to(sn::default_device()));
  };
  const auto affine = [&](const std::string& name, const sn::Shape& shape) {
    return Affine{weight(name + ".weight", shape),
                  weight(name + ".bias", {shape[shape.size() - 1]})};
  };

  const int width = config.width;
  Model model{.config = config,
              .token_embedding = weight("wte.weight", {config.vocabulary, width}),
              .position_embedding = weight("wpe.weight", {config.positions, width}),
              .final_norm = affine("ln_f", {width})};
  for (int i = 0; i < config.layers; ++i) {
    const std::string prefix = fmt::format("h.{}.", i);
    model.blocks.push_back(
        {affine(prefix + "ln_1", {width}), affine(prefix + "attn.c_attn", {width, 3 * width}),
         affine(prefix + "attn.c_proj", {width, width}), affine(prefix + "ln_2", {width}),
         affine(prefix + "mlp.c_fc", {width, config.inner_width}),
         affine(prefix + "mlp.c_proj", {config.inner_width, width})});
  }
  sn::eval(all);
  return model;
}

Model load_model(const std::filesystem::path& folder, sn::DType dtype) {
  const Config config = read_config(folder / "config.json");
  const sn::Safetensors file =
      sn::load_safetensors(folder / "model.safetensors", sn::Device::cpu());
  // A model that was saved together with its output layer has this prefix.
  const std::string prefix = file.tensors.contains("transformer.wte.weight") ? "transformer." : "";
  return make_model(config, [&](const std::string& name, const sn::Shape&) {
    return sn::astype(file.at(prefix + name).to(sn::default_device()), dtype);
  });
}

Model seeded_model(const Config& config, std::uint32_t seed) {
  // With the key and the length as arguments, one kernel makes every weight.
  const auto draw =
      sn::compile([](const sn::Tensor& key, const sn::Dim& count, const sn::Tensor& middle) {
        return sn::random::uniform({count}, {.key = key}) * 0.125 + (middle - 0.0625);
      });
  std::uint32_t index = 0;
  return make_model(config, [&](const std::string& name, const sn::Shape& shape) {
    const bool is_scale = shape.rank() == 1 && name.ends_with(".weight");
    const sn::Tensor key = sn::tensor({seed, ++index});
    return sn::reshape(draw(key, shape.elements(), is_scale ? 1.0 : 0.0), shape);
  });
}

}  // namespace gpt2
