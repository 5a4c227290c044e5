#pragma once

#include <set>

#include <cmath>
#include "examples/text/tokenizer.h"
#include "model.h"

namespace llama {

/// A model as its makers give it out.
struct Published {
  Model model;
  examples::Tokenizer tokenizer;
  std::set<examples::Token> end_tokens;
  /// In Jinja, or empty.
  std::string chat_template;
};

/// These give the model `dtype`, on the default device.
Published from_folder(const std::filesystem::path& folder, sn::DType dtype);
Published from_gguf(const std::filesystem::path& path, sn::DType dtype, bool rounds_inputs);

/// YaRN's stretching of a context by `factor`.
inline void stretch_by_yarn(nn::RotaryOptions& rotary, double factor, double trained_length) {
  rotary.scaling = {nn::RotaryScaling::yarn, factor, trained_length, 1, 32};
  rotary.amplitude = 1 + 0.1 * std::log(std::max(factor, 1.0));
}

}  // namespace llama
