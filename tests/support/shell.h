#pragma once

#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "graph/io/file.h"

namespace sinter::tests {

struct Outcome {
  /// 128 and more for a signal.
  int status = 0;
  std::string output;
  std::string errors;
};

/// Runs a shell command in `folder`, and keeps what it prints there.
inline Outcome run_in(const std::filesystem::path& folder, const std::string& command) {
  const std::string line = "cd '" + folder.string() + "' && (" + command + ") >.output 2>.errors";
  const int result = std::system(line.c_str());  // NOLINT(bugprone-command-processor)
  return {WIFEXITED(result) ? WEXITSTATUS(result) : 128 + WTERMSIG(result),
          ir::read_file(folder / ".output"), ir::read_file(folder / ".errors")};
}

}  // namespace sinter::tests
