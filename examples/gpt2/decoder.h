#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "examples/text/tokenizer.h"
#include "model.h"

namespace gpt2 {

using examples::Token;

/// Runs one text through a model, a token at a time. Two plans serve every length and position.
class Decoder {
 public:
  explicit Decoder(const Model& model);
  // The compiled functions refer to `cache_`.
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  /// Both give the logits [vocabulary] of the next token. `start` forgets any earlier text.
  sn::Tensor start(const std::vector<Token>& prompt);
  sn::Tensor step(Token token);

  const Config& config() const { return config_; }
  bool is_full() const { return filled_ == config_.positions; }

 private:
  Config config_;
  Cache cache_;
  int filled_ = 0;
  std::function<sn::Tensor(const sn::Tensor& prompt)> start_;
  std::function<sn::Tensor(Token token, int filled)> step_;
};

struct GenerateOptions {
  int most_tokens = 50;
  /// At 0, the likeliest token is taken.
  double temperature = 0;
  std::uint32_t seed = 0;
};

enum class Stop : std::uint8_t { enough_tokens, end_of_text, context_full };

/// Continues `prompt`, and hands over each token as soon as it is chosen.
Stop generate(Decoder& decoder, const std::vector<Token>& prompt, const GenerateOptions& options,
              const std::function<void(Token)>& on_token);

}  // namespace gpt2
