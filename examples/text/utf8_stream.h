#pragma once

#include <string>
#include <string_view>

namespace examples {

/// Turns bytes that arrive in pieces into valid UTF-8. What cannot be a character becomes U+FFFD.
class Utf8Stream {
 public:
  /// The text that `bytes` completes. The start of an unfinished character is held back.
  std::string push(std::string_view bytes);
  /// What stands for the bytes still held back.
  std::string finish();

 private:
  std::string held_;
};

}  // namespace examples
