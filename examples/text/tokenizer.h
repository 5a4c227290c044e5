#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "vocabulary.h"

namespace examples {

/// Byte-pair encoding.
class Tokenizer {
 public:
  explicit Tokenizer(Vocabulary vocabulary);
  explicit Tokenizer(const std::filesystem::path& folder) : Tokenizer(read_vocabulary(folder)) {}

  /// Throws unless `text` is valid UTF-8. The name of an added token, such as "<|endoftext|>",
  /// becomes that token.
  std::vector<Token> encode(std::string_view text) const;
  /// The same, but special tokens' names are only text.
  std::vector<Token> encode_plainly(std::string_view text) const;
  /// What a token stands for, which may start or end inside a character.
  const std::string& bytes_of(Token token) const;
  bool is_special(Token token) const;
  const Vocabulary& vocabulary() const { return vocabulary_; }

 private:
  class Pattern;
  struct Merge {
    int rank;
    Token result;
  };
  Token token_of(const std::string& spelling) const;
  std::vector<Token> encode_around_added(std::string_view text, bool finds_special) const;
  void encode_stretch(std::string text, bool is_first, std::vector<Token>& tokens) const;
  std::vector<Token> letters_of(std::string_view word) const;
  std::vector<Token> merged(std::vector<Token> parts) const;

  Vocabulary vocabulary_;
  std::vector<std::shared_ptr<const Pattern>> patterns_;
  std::array<Token, 256> byte_tokens_{};
  std::map<std::pair<Token, Token>, Merge> merges_;
  std::unordered_map<Token, std::string> bytes_;
};

}  // namespace examples
