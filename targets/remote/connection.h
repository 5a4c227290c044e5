#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "graph/support/fork.h"
#include "targets/wire/protocol.h"

namespace sinter::targets::remote {

/// A client's session with a server, which its tensors live and die with. Safe to use from many
/// threads. Once it is lost, each use throws the cause.
class Connection {
 public:
  /// Throws if the server cannot be reached, or refuses.
  explicit Connection(Device device);

  Device device() const { return device_; }
  const Message& welcome() const { return welcome_; }
  bool is_lost() const { return is_lost_; }
  void raise_if_lost() const;

  std::uint64_t new_handle() { return ++last_handle_; }
  /// The server hears of it with the next message, or now if much memory is at stake.
  void release(std::uint64_t handle, std::size_t bytes) noexcept;

  void upload(std::uint64_t handle, std::span<const std::byte> bytes);
  void download(std::uint64_t handle, std::span<std::byte> bytes);
  void wait_for(std::vector<std::uint64_t> handles);
  /// Sends `graph` first, unless the server has it under `key`. Gives the answer, if one is due.
  Message run(Hash key, const ir::Graph& graph, Message call);

 private:
  // These are called with `talking_` held.
  void post(Message message, std::span<const std::byte> contents = {});
  Message answer(std::span<std::byte> contents = {});
  [[noreturn]] void lose(const std::string& cause);

  Device device_;
  Message welcome_;
  FirstUse process_;
  std::atomic<std::uint64_t> last_handle_ = 0;
  std::atomic<bool> is_lost_ = false;
  std::string cause_;

  std::mutex talking_;
  std::unique_ptr<ClientChannel> channel_;
  std::unordered_map<Hash, std::uint64_t> graphs_;

  std::mutex releasing_;
  std::vector<std::uint64_t> released_;
  std::size_t released_bytes_ = 0;
};

}  // namespace sinter::targets::remote
