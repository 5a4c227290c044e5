#include "tokenizer.h"

#include <fmt/core.h>
#include <sinter/error.h>
#include <utf8proc.h>

#include <queue>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

namespace examples {
namespace {

using sinter::Error;

/// SentencePiece's spelling of a space.
constexpr std::string_view space_mark = "▁";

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

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = text.find(from); at != std::string::npos;
       at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

/// Throws unless it is valid.
std::string checked_utf8(const std::string& text, bool composes) {
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t length = utf8proc_map(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &result,
      static_cast<utf8proc_option_t>(composes ? UTF8PROC_STABLE | UTF8PROC_COMPOSE : 0));
  const std::unique_ptr<void, decltype(&std::free)> owner(result, &std::free);
  if (length < 0) throw Error("the text is not valid UTF-8");
  return {reinterpret_cast<const char*>(result), static_cast<std::size_t>(length)};
}

}  // namespace

class Tokenizer::Pattern {
 public:
  explicit Pattern(const std::string& given) : code_(nullptr, &pcre2_code_free) {
    // PCRE2's own \s also takes U+180E, which Unicode does not count as white space.
    const std::string pattern =
        replaced(replaced(given, R"(\s)", R"(\p{White_Space})"), R"(\S)", R"(\P{White_Space})");
    int status = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.c_str()), pattern.size(),
                              PCRE2_UTF | PCRE2_UCP, &status, &offset, nullptr));
    if (!code_) throw Error(fmt::format("PCRE2 does not take the tokenizer's pattern {}", given));
  }

  /// Adds the matches in valid UTF-8, and what lies between them.
  void split(std::string_view text, std::vector<std::string_view>& pieces) const {
    const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
        pcre2_match_data_create(1, nullptr), &pcre2_match_data_free);
    for (std::size_t at = 0; at < text.size();) {
      const int status =
          pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                      PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
      if (status == PCRE2_ERROR_NOMATCH) return pieces.push_back(text.substr(at));
      if (status < 0) throw Error(fmt::format("cannot split the text: PCRE2 error {}", status));
      const PCRE2_SIZE* found = pcre2_get_ovector_pointer(match.get());
      if (found[0] > at) pieces.push_back(text.substr(at, found[0] - at));
      pieces.push_back(text.substr(found[0], found[1] - found[0]));
      at = found[1];
    }
  }

 private:
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code_;
};

Tokenizer::Tokenizer(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {
  const std::array<std::string, 256> spellings = byte_spellings();
  std::unordered_map<std::string, char> byte_of;
  for (int byte = 0; byte < 256; ++byte) byte_of[spellings[byte]] = static_cast<char>(byte);
  for (const auto& [spelling, token] : vocabulary_.tokens)
    bytes_[token] =
        vocabulary_.spells_bytes ? unspell(spelling, byte_of) : replaced(spelling, space_mark, " ");
  for (int byte = 0; byte < 256; ++byte) {
    // Some vocabularies leave out the bytes that their texts never had.
    const auto found = vocabulary_.tokens.find(
        vocabulary_.spells_bytes ? spellings[byte] : fmt::format("<0x{:02X}>", byte));
    byte_tokens_[byte] = found == vocabulary_.tokens.end() ? -1 : found->second;
    bytes_[byte_tokens_[byte]] = {static_cast<char>(byte)};
  }
  for (const auto& [name, added] : vocabulary_.added) bytes_[added.token] = name;
  for (const auto& [left, right] : std::exchange(vocabulary_.merges, {})) {
    merges_.try_emplace({token_of(left), token_of(right)},
                        Merge{static_cast<int>(merges_.size()), token_of(left + right)});
  }
  for (const std::string& pattern : vocabulary_.patterns)
    patterns_.push_back(std::make_shared<Pattern>(pattern));
}

Token Tokenizer::token_of(const std::string& spelling) const {
  const auto found = vocabulary_.tokens.find(spelling);
  if (found == vocabulary_.tokens.end())
    throw Error(fmt::format("'{}' lacks the token '{}', which a merge needs", vocabulary_.source,
                            spelling));
  return found->second;
}

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  return encode_around_added(text, /*finds_special=*/true);
}

std::vector<Token> Tokenizer::encode_plainly(std::string_view text) const {
  return encode_around_added(text, /*finds_special=*/false);
}

std::vector<Token> Tokenizer::encode_around_added(std::string_view text, bool finds_special) const {
  std::vector<Token> tokens;
  std::size_t start = 0;
  for (std::size_t at = 0; at < text.size();) {
    // Of the names that stand here, the longest comes last.
    const std::pair<const std::string, Vocabulary::Added>* found = nullptr;
    for (auto each = vocabulary_.added.lower_bound({text[at]});
         each != vocabulary_.added.end() && each->first[0] == text[at]; ++each) {
      if (text.substr(at).starts_with(each->first) && (finds_special || !each->second.is_special))
        found = &*each;
    }
    if (found == nullptr) {
      ++at;
      continue;
    }
    encode_stretch(std::string(text.substr(start, at - start)), start == 0, tokens);
    tokens.push_back(found->second.token);
    start = at += found->first.size();
  }
  encode_stretch(std::string(text.substr(start)), start == 0, tokens);
  return tokens;
}

void Tokenizer::encode_stretch(std::string text, bool is_first, std::vector<Token>& tokens) const {
  using enum Vocabulary::Prefix;
  if (text.empty()) return;
  text = checked_utf8(text, vocabulary_.composes_accents);
  const Vocabulary::Prefix prefix = vocabulary_.prefix;
  if (prefix == even_before_a_space ||
      (text[0] != ' ' && (prefix == always || (prefix == first && is_first))))
    text.insert(0, " ");
  if (!vocabulary_.spells_bytes) text = replaced(text, " ", space_mark);
  std::vector<std::string_view> words{text};
  for (const auto& pattern : patterns_) {
    for (const std::string_view piece : std::exchange(words, {})) pattern->split(piece, words);
  }
  static const std::array<std::string, 256> spellings = byte_spellings();
  for (const std::string_view word : words) {
    std::string spelling;
    for (const unsigned char byte : vocabulary_.takes_whole_words ? word : "")
      spelling += spellings[byte];
    const auto whole = vocabulary_.tokens.find(spelling);
    const std::vector<Token> parts =
        whole != vocabulary_.tokens.end() ? std::vector{whole->second} : merged(letters_of(word));
    tokens.insert(tokens.end(), parts.begin(), parts.end());
  }
}

std::vector<Token> Tokenizer::letters_of(std::string_view word) const {
  std::vector<Token> parts;
  while (!word.empty()) {
    const std::string letter(
        word.substr(0, utf8proc_utf8class[static_cast<unsigned char>(word[0])]));
    word.remove_prefix(letter.size());
    if (!vocabulary_.spells_bytes && vocabulary_.tokens.contains(letter)) {
      parts.push_back(token_of(letter));
      continue;
    }
    for (const unsigned char byte : letter) {
      if (byte_tokens_[byte] < 0)
        throw Error(fmt::format("'{}' has no token for the byte 0x{:02X} of the text",
                                vocabulary_.source, byte));
      parts.push_back(byte_tokens_[byte]);
    }
  }
  return parts;
}

std::vector<Token> Tokenizer::merged(std::vector<Token> parts) const {
  const auto end = static_cast<int>(parts.size());
  std::vector<int> next(end);
  std::vector<int> previous(end);
  // Ranks and places, the least first. An entry is stale once its pair has changed.
  std::priority_queue<std::pair<int, int>, std::vector<std::pair<int, int>>, std::greater<>> offers;
  const auto merge_at = [&](int place) {
    return place < 0 || next[place] == end ? merges_.end()
                                           : merges_.find({parts[place], parts[next[place]]});
  };
  const auto offer = [&](int place) {
    if (const auto merge = merge_at(place); merge != merges_.end())
      offers.emplace(merge->second.rank, place);
  };
  for (int place = 0; place < end; ++place) {
    next[place] = place + 1;
    previous[place] = place - 1;
    offer(place);
  }
  while (!offers.empty()) {
    const auto [rank, place] = offers.top();
    offers.pop();
    const auto merge = merge_at(place);
    if (merge == merges_.end() || merge->second.rank != rank) continue;
    parts[place] = merge->second.result;
    parts[next[place]] = -1;
    next[place] = next[next[place]];
    if (next[place] != end) previous[next[place]] = place;
    offer(previous[place]);
    offer(place);
  }
  std::erase(parts, -1);
  return parts;
}

const std::string& Tokenizer::bytes_of(Token token) const {
  const auto found = bytes_.find(token);
  if (found == bytes_.end())
    throw Error(fmt::format("'{}' has no token {}", vocabulary_.source, token));
  return found->second;
}

bool Tokenizer::is_special(Token token) const {
  // A model may have more outputs than its vocabulary has tokens.
  if (!bytes_.contains(token)) return true;
  const auto found = vocabulary_.added.find(bytes_.at(token));
  return found != vocabulary_.added.end() && found->second.token == token &&
         found->second.is_special;
}

}  // namespace examples
