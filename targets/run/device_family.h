#pragma once

#include <sinter/device.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "schedulers/rules/device_description.h"

namespace sinter::targets {

/// The value of one input for one call: `scalar` if it is of that kind, and otherwise `storage`.
struct Argument {
  ir::StoragePtr storage;
  ir::Scalar scalar;
  /// A run that throws sets it if `storage` may no longer hold the value.
  mutable bool is_overwritten = false;
};

/// Code that computes every graph with one hash. Calls may overlap.
class Executable {
 public:
  virtual ~Executable() = default;

  /// Returns storage for each output. `graph` is one of those that it computes: it names nodes in
  /// errors, and is planned again after tuning.
  ///
  /// State is updated in place if `arguments` holds the only handle to it and it is writable;
  /// otherwise a copy is updated. `arguments` keeps its handles, and after a failure its state is
  /// untouched unless `is_overwritten`. A bad index throws here or, on a device that runs behind
  /// the host, when an output or anything computed from it is downloaded.
  virtual std::vector<ir::StoragePtr> run(const ir::Graph& graph,
                                          std::span<const Argument> arguments,
                                          const ir::Bindings& bindings) const = 0;
};

/// A queue of work, on a device that has several.
class Stream {
 public:
  virtual ~Stream() = default;
  virtual void* handle() const = 0;
  /// Sends the calling thread's later work to it.
  virtual void make_current() noexcept = 0;
};

/// One device: its memory, and the means to run graphs on it. Safe to use from many threads.
class Target {
 public:
  virtual ~Target() = default;

  virtual ir::StoragePtr upload(std::span<const std::byte> bytes) = 0;
  /// A copy of memory that lies on this device, at any address. It is read before this returns.
  virtual ir::StoragePtr copy_of(std::span<const std::byte> bytes) { return upload(bytes); }
  /// Waits until `storage` is computed, and copies its first `bytes.size()` bytes.
  virtual void download(const ir::Storage& storage, std::span<std::byte> bytes) = 0;
  /// Waits for all work that the calling thread has started.
  virtual void synchronize() = 0;
  /// The same for all threads.
  virtual void synchronize_all() { synchronize(); }
  /// Waits until all of `storages` are computed.
  virtual void wait_for(std::span<const ir::Storage* const> /*storages*/) { synchronize(); }
  /// Sees to it that the device is at work on `storages`, and does not wait.
  virtual void submit(std::span<const ir::Storage* const> /*storages*/) {}

  /// These give null on a device with one queue.
  virtual std::shared_ptr<Stream> current_stream() { return nullptr; }
  virtual std::shared_ptr<Stream> new_stream() { return nullptr; }
  virtual std::shared_ptr<Stream> borrow_stream(void* /*handle*/) { return nullptr; }

  /// From memory, from disk, or by planning and compiling.
  virtual std::shared_ptr<const Executable> executable_for(const ir::Graph& graph) = 0;
};

/// The code for one kind of device, which its folder defines. Each function takes the number of a
/// device, and throws, naming the cause, if that cannot be used.
struct DeviceFamily {
  Device::Kind kind;
  /// Targets are never destroyed: tensors with static lifetime may outlive any order that we
  /// choose.
  Target& (*target)(int index) = nullptr;
  /// What the schedulers are told. It takes none of the device's memory.
  schedulers::DeviceDescription (*describe)(int index) = nullptr;
  /// For people to read.
  std::string (*summary)(int index) = nullptr;

  // The rest may be left out.
  int (*count)() = nullptr;
  /// False for one that computes on the host's processors after all.
  bool (*is_accelerator)(int index) = nullptr;
  /// Has a device work in a context that the caller has made with its vendor's interface.
  void (*adopt_context)(void* context) = nullptr;
  /// What a C library's kernels are compiled for, if that is not a processor of the user's choice.
  std::optional<schedulers::Architecture> library_architecture = std::nullopt;
};

}  // namespace sinter::targets
