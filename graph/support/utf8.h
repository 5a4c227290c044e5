#pragma once

#include <bit>
#include <optional>
#include <string>
#include <string_view>

namespace sinter {

/// Removes the first character of `text`, which is not empty, and gives its code point. If that is
/// no valid UTF-8, it removes one byte and gives nothing.
inline std::optional<char32_t> take_code_point(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const std::size_t length = std::countl_one(lead);
  text.remove_prefix(1);
  if (length == 0) return lead;
  if (length == 1 || length > 4 || text.size() < length - 1) return std::nullopt;
  char32_t code = lead & (0x7FU >> length);
  for (const unsigned char next : text.substr(0, length - 1)) {
    if (next >> 6 != 2) return std::nullopt;
    code = code << 6 | (next & 0x3FU);
  }
  const char32_t least = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
  if (code < least || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return std::nullopt;
  text.remove_prefix(length - 1);
  return code;
}

inline bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    if (!take_code_point(text)) return false;
  }
  return true;
}

/// Valid UTF-8 that no terminal takes for a command: all else becomes U+FFFD.
inline std::string without_controls(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const std::string_view before = text;
    const char32_t code = take_code_point(text).value_or(0);
    const bool is_control = code < ' ' || (code >= 0x7F && code < 0xA0);
    plain += is_control ? "\uFFFD" : before.substr(0, before.size() - text.size());
  }
  return plain;
}

}  // namespace sinter
