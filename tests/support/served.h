#pragma once

#include <sinter/server.h>

#include "tests/support/changed_settings.h"

namespace sinter::tests {

/// A server in this process, on a free port of the loopback address, whose token clients then show.
struct Served {
  explicit Served(Device behind = Device::cpu())
      : server(std::in_place,
               ServerOptions{.listen = "127.0.0.1:0", .device = behind, .token = token}),
        device(Device::remote(server->address())) {}

  static constexpr const char* token = "a token for tests";
  ChangedSettings settings{[](Settings& changed) { changed.token = token; }};
  std::optional<Server> server;
  Device device;
};

}  // namespace sinter::tests
