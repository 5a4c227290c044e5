#include "frontend/cli/progress.h"

#include <sinter/stats.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <string>

#include "graph/support/fail.h"

namespace sinter::cli {
namespace {

constexpr std::chrono::milliseconds interval{200};

void show_until_stopped(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  std::size_t width = 0;
  // Spaces and a carriage return work on every terminal.
  const auto show = [&](const std::string& line) {
    if (line.empty() && width == 0) return;
    std::fputs(text("\r{:<{}}{}", line, width, line.empty() ? "\r" : "").c_str(), stderr);
    width = line.size();
  };
  while (!sleeper.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
    const Stats now = stats();
    const std::int64_t done = now.kernels_compiled + now.kernels_loaded;
    show(now.kernels_pending == 0
             ? ""
             : text("compiling kernels: {} of {}", done, done + now.kernels_pending));
  }
  show("");
}

}  // namespace

Progress::Progress() {
  if (isatty(STDERR_FILENO) == 1) thread_ = std::jthread(show_until_stopped);
}

}  // namespace sinter::cli
