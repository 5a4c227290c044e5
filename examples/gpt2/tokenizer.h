#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gpt2 {

using Token = std::int32_t;

/// Byte-level byte-pair encoding.
class Tokenizer {
 public:
  /// Reads vocab.json and merges.txt.
  explicit Tokenizer(const std::filesystem::path& folder);

  /// Throws unless `text` is valid UTF-8. "<|endoftext|>" becomes the one token of that name.
  std::vector<Token> encode(std::string_view text) const;
  /// What a token stands for, which may start or end inside a character.
  const std::string& bytes_of(Token token) const;

 private:
  struct Merge {
    int rank;
    Token result;
  };
  void encode_word(std::string_view word, std::vector<Token>& tokens) const;

  std::array<Token, 256> byte_tokens_{};
  std::map<std::pair<Token, Token>, Merge> merges_;
  std::map<Token, std::string> bytes_;
  std::optional<Token> end_of_text_;
};

}  // namespace gpt2
