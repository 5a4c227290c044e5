#include "tokenizer.h"

#include <fmt/core.h>
#include <sinter/error.h>

#include <memory>
#include <nlohmann/json.hpp>
#include <sstream>
#include <unordered_map>
#include <unordered_set>

#include "files.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

namespace gpt2 {
namespace {

using sinter::Error;

constexpr std::string_view end_of_text = "<|endoftext|>";

/// The files spell each byte as one visible character: printable Latin-1 stands for itself, and
/// the other bytes take the code points from 256 up.
std::array<std::string, 256> byte_spellings() {
  std::array<std::string, 256> spellings;
  int spare = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool is_visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    const int code = is_visible ? byte : spare++;
    if (code < 0x80) {
      spellings[byte] = {static_cast<char>(code)};
    } else {
      spellings[byte] = {static_cast<char>(0xC0 | code >> 6), static_cast<char>(0x80 | code % 64)};
    }
  }
  return spellings;
}

/// Added tokens are not spelled in bytes, and come back as they are.
std::string unspell(const std::string& spelling,
                    const std::unordered_map<std::string, char>& byte_of) {
  std::string bytes;
  for (std::size_t at = 0; at < spelling.size();) {
    const std::size_t length = static_cast<unsigned char>(spelling[at]) < 0x80 ? 1 : 2;
    const auto found = byte_of.find(spelling.substr(at, length));
    if (found == byte_of.end()) return spelling;
    bytes += found->second;
    at += length;
  }
  return bytes;
}

/// Cuts text into the words that no token crosses.
std::vector<std::string_view> split_words(std::string_view text) {
  // PCRE2's own \s also takes U+180E, which Unicode does not count as white space.
  static const std::string pattern = fmt::format(
      R"('(?:[stmd]|re|ve|ll)| ?\p{{L}}+| ?\p{{N}}+| ?[^{0}\p{{L}}\p{{N}}]+|[{0}]+(?![^{0}])|[{0}]+)",
      R"(\t-\r\x{85}\p{Z})");
  int status = 0;
  PCRE2_SIZE offset = 0;
  const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.c_str()), pattern.size(),
                    PCRE2_UTF | PCRE2_ANCHORED, &status, &offset, nullptr),
      &pcre2_code_free);
  if (!code) throw Error("the tokenizer needs a PCRE2 that was built with Unicode support");
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), &pcre2_match_data_free);

  std::vector<std::string_view> words;
  for (std::size_t at = 0; at < text.size(); at += words.back().size()) {
    // The first match checks the whole text.
    status = pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                         at == 0 ? 0 : PCRE2_NO_UTF_CHECK, match.get(), nullptr);
    if (status <= PCRE2_ERROR_UTF8_ERR1 && status >= PCRE2_ERROR_UTF8_ERR21) {
      throw Error("the text is not valid UTF-8");
    }
    if (status < 0) throw Error(fmt::format("cannot split the text: PCRE2 error {}", status));
    words.push_back(text.substr(at, pcre2_get_ovector_pointer(match.get())[1] - at));
  }
  return words;
}

bool joins_two_tokens(const std::string& spelling, const nlohmann::json& vocabulary) {
  for (std::size_t cut = 1; cut < spelling.size(); ++cut) {
    if (vocabulary.contains(spelling.substr(0, cut)) && vocabulary.contains(spelling.substr(cut)))
      return true;
  }
  return false;
}

}  // namespace

Tokenizer::Tokenizer(const std::filesystem::path& folder) {
  const std::filesystem::path vocabulary_path = folder / "vocab.json";
  const nlohmann::json vocabulary = read_json_object(vocabulary_path);
  const std::array<std::string, 256> spellings = byte_spellings();
  std::unordered_map<std::string, char> byte_of;
  for (int byte = 0; byte < 256; ++byte) byte_of[spellings[byte]] = static_cast<char>(byte);

  for (const auto& [spelling, number] : vocabulary.items()) {
    if (!number.is_number_unsigned() || number > INT32_MAX) {
      throw Error(
          fmt::format("'{}' gives no token number for '{}'", vocabulary_path.string(), spelling));
    }
    bytes_[number.get<Token>()] = unspell(spelling, byte_of);
    if (spelling == end_of_text) end_of_text_ = number.get<Token>();
  }
  const auto token_of = [&](const std::string& spelling, const char* needed_by) {
    const auto found = vocabulary.find(spelling);
    if (found == vocabulary.end()) {
      throw Error(fmt::format("'{}' lacks the token '{}', which {} needs", vocabulary_path.string(),
                              spelling, needed_by));
    }
    return found->get<Token>();
  };
  for (int byte = 0; byte < 256; ++byte) byte_tokens_[byte] = token_of(spellings[byte], "a byte");

  const std::filesystem::path merges_path = folder / "merges.txt";
  std::istringstream lines(read_text(merges_path));
  std::unordered_set<Token> merged;
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    std::istringstream words(line);
    std::string left;
    std::string right;
    std::string extra;
    if (!(words >> left) || (number == 1 && left.starts_with("#version"))) continue;
    if (!(words >> right) || words >> extra) {
      throw Error(fmt::format("line {} of '{}' is not two tokens", number, merges_path.string()));
    }
    const Token token = token_of(left + right, "merges.txt");
    merges_.try_emplace({token_of(left, "merges.txt"), token_of(right, "merges.txt")},
                        Merge{number, token});
    merged.insert(token);
  }
  // A part of the list would load, and then split text wrongly.
  for (const auto& [spelling, token] : vocabulary.items()) {
    if (!merged.contains(token.get<Token>()) && joins_two_tokens(spelling, vocabulary)) {
      throw Error(
          fmt::format("'{}' has no line that gives the token '{}'; its download may be cut off",
                      merges_path.string(), spelling));
    }
  }
}

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  std::vector<Token> tokens;
  while (true) {
    const std::size_t end = end_of_text_ ? text.find(end_of_text) : std::string_view::npos;
    for (const std::string_view word : split_words(text.substr(0, end))) encode_word(word, tokens);
    if (end == std::string_view::npos) return tokens;
    tokens.push_back(*end_of_text_);
    text.remove_prefix(end + end_of_text.size());
  }
}

void Tokenizer::encode_word(std::string_view word, std::vector<Token>& tokens) const {
  std::vector<Token> parts;
  for (const char byte : word) parts.push_back(byte_tokens_[static_cast<unsigned char>(byte)]);

  while (true) {
    auto best = merges_.end();
    for (std::size_t i = 0; i + 1 < parts.size(); ++i) {
      const auto found = merges_.find({parts[i], parts[i + 1]});
      if (found == merges_.end()) continue;
      if (best == merges_.end() || found->second.rank < best->second.rank) best = found;
    }
    if (best == merges_.end()) break;

    std::size_t kept = 0;
    for (std::size_t i = 0; i < parts.size(); ++kept) {
      const bool joins = i + 1 < parts.size() && std::pair(parts[i], parts[i + 1]) == best->first;
      parts[kept] = joins ? best->second.result : parts[i];
      i += joins ? 2 : 1;
    }
    parts.resize(kept);
  }
  tokens.insert(tokens.end(), parts.begin(), parts.end());
}

const std::string& Tokenizer::bytes_of(Token token) const {
  const auto found = bytes_.find(token);
  if (found == bytes_.end()) throw Error(fmt::format("vocab.json has no token {}", token));
  return found->second;
}

}  // namespace gpt2
