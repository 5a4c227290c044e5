#pragma once

#include "published.h"

namespace llama {

/// Frames a user's messages as the model's family was trained to see them. Its template is not run:
/// its marks tell which of ChatML, Llama 3's and Mistral's it is.
class Chat {
 public:
  /// Without `system`, it takes the instructions that a ChatML template spells out.
  Chat(const Published& published, std::string system);

  /// What follows the last answer, up to the start of the next. Special tokens' names in `message`
  /// stay text.
  std::vector<examples::Token> turn(const std::string& message);
  /// The token that closes an answer.
  examples::Token end_of_turn() const { return end_of_turn_; }

 private:
  enum class Style : std::uint8_t { chatml, llama3, mistral };
  void add_special(const std::string& name);
  void add_text(const std::string& text);
  void open(const std::string& role, const std::string& text);

  const examples::Tokenizer& tokenizer_;
  Style style_ = Style::chatml;
  std::string system_;
  examples::Token end_of_turn_ = 0;
  bool has_begun_ = false;
  std::vector<examples::Token> tokens_;
};

}  // namespace llama
