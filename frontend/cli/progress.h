#pragma once

#include <stop_token>
#include <thread>

namespace sinter::cli {

/// While it lives, a line on standard error shows how far compiling has come: only on a terminal,
/// and only once it has taken a while.
class Progress {
 public:
  Progress();

 private:
  std::jthread thread_;
};

}  // namespace sinter::cli
