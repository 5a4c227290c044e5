#include "decoder.h"

#include <fmt/core.h>

namespace gpt2 {

using sn::Dim;
using sn::Tensor;

Decoder::Decoder(const Model& model) : config_(model.config), cache_(empty_cache(model)) {
  start_ = sn::compile(
      [this, model](const Tensor& prompt) { return extend(model, cache_, prompt, 0); },
      {.state = sn::State(cache_), .dims = {{0, 0, Dim("length", 1, config_.positions)}}});
  // The position is a Dim, so attention reads only the part of the cache that is filled.
  step_ = sn::compile(
      [this, model](const Tensor& token, const Dim& filled) {
        return extend(model, cache_, sn::reshape(token, {1}), filled);
      },
      {.state = sn::State(cache_), .dims = {{1, Dim("filled", 0, config_.positions - 1)}}});
}

Tensor Decoder::start(const std::vector<Token>& prompt) {
  if (prompt.empty()) throw sn::Error("the prompt has no tokens");
  if (prompt.size() > static_cast<std::size_t>(config_.positions)) {
    throw sn::Error(fmt::format("the prompt has {} tokens, but the model takes at most {}",
                                prompt.size(), config_.positions));
  }
  Tensor logits = start_(sn::tensor(prompt, cache_[0].keys.device()));
  filled_ = static_cast<int>(prompt.size());
  return logits;
}

Tensor Decoder::step(Token token) {
  if (is_full()) throw sn::Error(fmt::format("the model takes at most {} tokens", filled_));
  Tensor logits = step_(token, filled_);
  ++filled_;
  return logits;
}

Stop generate(Decoder& decoder, const std::vector<Token>& prompt, const GenerateOptions& options,
              const std::function<void(Token)>& on_token) {
  const auto choose = [&](const Tensor& logits, std::uint32_t count) {
    if (options.temperature == 0) return sn::argmax(logits).item<Token>();
    // The largest logit under Gumbel noise is a draw from the softmax.
    const Tensor key = sn::tensor({options.seed, count}, logits.device());
    const Tensor noise = -sn::log(-sn::log(sn::random::uniform(logits.shape(), {.key = key})));
    return sn::argmax(logits + options.temperature * noise).item<Token>();
  };

  Tensor logits = decoder.start(prompt);
  for (int count = 0; count < options.most_tokens; ++count) {
    const Token token = choose(logits, count);
    if (token == decoder.config().end_token) return Stop::end_of_text;
    on_token(token);
    if (count + 1 == options.most_tokens) break;
    if (decoder.is_full()) return Stop::context_full;
    logits = decoder.step(token);
  }
  return Stop::enough_tokens;
}

}  // namespace gpt2
