#pragma once

#include <algorithm>
#include <string>

namespace sinter::cli {

/// Without control characters, by which a name from a model could give orders to a terminal.
inline std::string for_terminal(std::string words) {
  std::ranges::replace_if(
      words, [](unsigned char each) { return (each < ' ' && each != '\n') || each == 0x7F; }, ' ');
  return words;
}

}  // namespace sinter::cli
