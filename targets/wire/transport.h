#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

/// All that the library asks of the module that links gRPC.
namespace sinter::targets::remote {

inline constexpr std::size_t most_message_bytes = std::size_t{64} << 20;
inline constexpr int most_clients = 64;
/// How long a client waits for a server that says nothing at all.
inline constexpr int silence_seconds = 15;

/// One end of a stream of messages, for one thread at a time. `false` means that it has ended.
class Channel {
 public:
  /// Gives the place for a message of that many bytes, or throws.
  using Room = std::function<std::span<std::byte>(std::size_t)>;

  virtual ~Channel() = default;
  /// One that `may_wait` goes out with the next that may not, which saves waking the other end.
  virtual bool send(std::span<const std::byte> message, bool may_wait) = 0;
  virtual bool receive(const Room& room) = 0;
};

class ClientChannel : public Channel {
 public:
  /// Once it has ended, gives the cause.
  virtual std::string finish() = 0;
};

/// What a client says before any message.
struct Greeting {
  std::string version;
  std::string token;
};

struct Route {
  std::string address;
  bool uses_tls = false;
  /// PEM text. A client without `authorities` trusts the system's.
  std::string authorities;
  std::string certificate;
  std::string key;
};

/// Destroying it cuts off all clients, and waits for their handlers.
class Listener {
 public:
  virtual ~Listener() = default;
  virtual int port() const = 0;
  /// Has health checks say that it no longer serves.
  virtual void report_closing() = 0;
};

struct Ending {
  enum class Kind : unsigned char { finished, unknown_client, refused, closing };
  Kind kind = Kind::finished;
  std::string cause;
};

/// Serves one client to the end, on a thread of its own.
using Handler = std::function<Ending(const Greeting&, Channel&)>;

struct Transport {
  std::unique_ptr<ClientChannel> (*connect)(const Route&, const Greeting&);
  /// Null if it cannot.
  std::unique_ptr<Listener> (*listen)(const Route&, Handler);
};

inline constexpr const char* transport_entry_name = "sinter_remote_transport";

}  // namespace sinter::targets::remote
