#include <fmt/core.h>
#include <malloc.h>
#include <sinter/runtime.h>
#include <sinter/settings.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "frontend/cli/commands.h"

namespace sinter::cli {

void serve(const Options& options) {
  // Before any thread starts, so that all of them leave these signals to this one.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  // gRPC's buffers come and go by the megabyte, and faulting them in each time halves its speed.
  mallopt(M_TOP_PAD, 32 << 20);
  mallopt(M_MMAP_THRESHOLD, 4 << 20);

  Settings limited = settings();
  if (!limited.memory_limit)
    limited.memory_limit = sysconf(_SC_PHYS_PAGES) / 4 * 3 * sysconf(_SC_PAGESIZE);
  configure(limited);

  const Server server(options.server);
  fmt::print("Serving {} at {}\n", to_string(default_device()), server.address());
  if (limited.token.empty()) fmt::print("SINTER_TOKEN={}\n", server.token());
  std::fflush(stdout);
  int received = 0;
  sigwait(&signals, &received);
  // A second signal ends it at once.
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

}  // namespace sinter::cli
