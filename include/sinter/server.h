#pragma once

#include <sinter/device.h>
#include <sinter/export.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

namespace sinter {

struct ServerOptions {
  /// "HOST:PORT". With port 0, a free one is taken. Any but a loopback address needs TLS.
  std::string listen = "127.0.0.1:7468";
  /// Without one, the default device.
  std::optional<Device> device = std::nullopt;
  /// What clients must show. If it is empty, the setting `token`, or else a new one.
  std::string token = {};
  /// PEM files, for TLS.
  std::filesystem::path certificate = {};
  std::filesystem::path key = {};
};

/// Computes for other programs, to which it is the device "remote:HOST:PORT", while it lives.
class SINTER_API Server {
 public:
  [[nodiscard]] explicit Server(const ServerOptions& options = {});
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  /// Takes no new clients, and gives those at work half a minute to read a result.
  ~Server();

  /// "HOST:PORT", with the port that was taken.
  const std::string& address() const;
  const std::string& token() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sinter
