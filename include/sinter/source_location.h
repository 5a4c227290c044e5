#pragma once

namespace sinter {

/// A line of the caller's source. As a default argument, `current()` gives the place of the call.
struct SourceLocation {
  const char* file = "";
  int line = 0;

  static constexpr SourceLocation current(const char* file = __builtin_FILE(),
                                          int line = __builtin_LINE()) {
    return {file, line};
  }
};

}  // namespace sinter
