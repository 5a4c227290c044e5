#pragma once

#include <memory>
#include <optional>
#include <unordered_map>

#include "frontend/core/found_sizes.h"
#include "targets/run/device_family.h"
#include "targets/wire/protocol.h"

namespace sinter::frontend {

/// All that a server holds for one client, who can name nothing else.
class Session {
 public:
  using Message = targets::remote::Message;

  Session(Device device, targets::remote::Channel& channel) : device_(device), channel_(channel) {}

  /// Does what is asked, and says whether it answered. It throws if the client breaks the protocol,
  /// which ends the session. Work that fails only leaves tensors without a value.
  bool handle(const Message& request);

 private:
  using Failure = std::shared_ptr<const std::string>;

  struct Held {
    ir::StoragePtr storage;
    /// What lies beyond these may be left from another client.
    std::size_t bytes = 0;
    Failure failure;
  };
  struct Defined {
    ir::Graph graph;
    std::size_t outputs = 0;
    std::vector<Dim> symbols;
    std::optional<ReportedSizes> reported;
    std::shared_ptr<const targets::Executable> executable;
  };
  struct Call {
    std::vector<targets::Argument> arguments;
    ir::Bindings bindings;
    /// Of the first input that has no value.
    Failure failure;
  };

  void upload(const Message& request);
  void download(const Message& request);
  void define(const Message& request);
  void run(const Message& request);
  void wait(const Message& request);

  Call prepare(const Defined& defined, const Message& request);
  std::vector<Held> compute(Defined& defined, const Call& call) const;
  const Held& held(std::uint64_t handle) const;
  void hold(std::uint64_t handle, Held tensor);
  /// Null if `work` does not throw.
  Failure attempt(const std::function<void()>& work);
  void report(const Failure& failure);

  Device device_;
  targets::remote::Channel& channel_;
  std::unordered_map<std::uint64_t, Held> tensors_;
  std::unordered_map<std::uint64_t, Defined> graphs_;
  /// The first that the client has not been told of.
  Failure untold_;
};

}  // namespace sinter::frontend
