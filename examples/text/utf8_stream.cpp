#include "utf8_stream.h"

#include <utility>

namespace examples {
namespace {

constexpr std::string_view replacement = "\xEF\xBF\xBD";

/// The length of the character that starts with `lead`, or 0 if none does.
std::size_t length_of(unsigned char lead) {
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  return lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
}

bool continues(std::string_view start, unsigned char byte) {
  if (byte < 0x80 || byte > 0xBF) return false;
  if (start.size() > 1) return true;
  // Rules out overlong forms, surrogates, and code points past U+10FFFF.
  switch (static_cast<unsigned char>(start[0])) {
    case 0xE0: return byte >= 0xA0;
    case 0xED: return byte < 0xA0;
    case 0xF0: return byte >= 0x90;
    case 0xF4: return byte < 0x90;
    default: return true;
  }
}

}  // namespace

std::string Utf8Stream::push(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    if (!held_.empty() && !continues(held_, byte)) text += finish();
    held_ += byte;
    const std::size_t length = length_of(held_[0]);
    if (length == 0)
      text += finish();
    else if (held_.size() == length)
      text += std::exchange(held_, {});
  }
  return text;
}

std::string Utf8Stream::finish() {
  return std::string(std::exchange(held_, {}).empty() ? "" : replacement);
}

}  // namespace examples
