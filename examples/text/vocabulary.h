#pragma once

#include <sinter/gguf.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

namespace examples {

using Token = std::int32_t;

/// What a byte-pair encoding is made of, whichever files it came from.
struct Vocabulary {
  /// Where it was read, for messages.
  std::string source;
  std::unordered_map<std::string, Token> tokens;
  /// The pairs that are joined, the earliest first.
  std::vector<std::pair<std::string, std::string>> merges;
  /// These are found in a text before all else. A special one is not printed.
  struct Added {
    Token token = 0;
    bool is_special = true;
  };
  std::map<std::string, Added> added;
  /// What a whole text starts with.
  std::vector<Token> start;

  /// Otherwise tokens are spelled in characters, as SentencePiece has them, with bytes for the
  /// rest.
  bool spells_bytes = true;
  /// Each cuts the pieces of the last into its matches and what lies between.
  std::vector<std::string> patterns;
  /// For SentencePiece: which stretches between added tokens get a space in front.
  enum class Prefix : std::uint8_t { none, first, always, even_before_a_space };
  Prefix prefix = Prefix::none;
  bool composes_accents = false;
  /// A word that is a token is not built up from merges.
  bool takes_whole_words = false;
};

/// From tokenizer.json or, if there is none, from GPT-2's vocab.json and merges.txt.
Vocabulary read_vocabulary(const std::filesystem::path& folder);
Vocabulary vocabulary_of(const sinter::Gguf& file);

}  // namespace examples
