#pragma once

#include <vector>

#include "examples/text/tokenizer.h"
#include "model.h"

namespace gpt2 {

using examples::Token;

/// `text` cut into tokens [1, length] that fill the model's context, each after an end token. It is
/// an error if there is no text.
std::vector<sn::Tensor> windows_of(const std::vector<Token>& text, const Config& config);

/// The exponential of the mean loss over all tokens of `text`, each seen in its window.
double perplexity(const Model& model, const std::vector<Token>& text);

}  // namespace gpt2
