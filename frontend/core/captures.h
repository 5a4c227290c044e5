#pragma once

#include <sinter/detail/watch.h>
#include <sinter/tensor.h>

#include <atomic>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "frontend/core/lazy_node.h"

namespace sinter::frontend {

/// The handles, modules and graphs that one trace of a compiled function reached from outside. They
/// report their changes here, so a call that finds none has looked at one flag.
class Captures {
 public:
  /// While it lives, what this thread uses is added to `captures`.
  class Recording {
   public:
    explicit Recording(Captures& captures);
    Recording(const Recording&) = delete;
    Recording& operator=(const Recording&) = delete;
    ~Recording();
  };

  Captures() = default;
  Captures(const Captures&) = delete;
  Captures& operator=(const Captures&) = delete;
  ~Captures();

  void add(const Tensor& handle) noexcept;
  void add(const detail::Watch& watch) noexcept;
  /// For a module that is declared as state, and so is looked at in each call.
  void remove(const detail::Watch& watch);
  /// The function read a value, so what it recorded may depend on more than types.
  void note_read(std::span<const Tensor> handles) noexcept;

  /// Learns which handles gave the values of the graph's constants.
  void bind(std::span<const Tensor> constants);
  /// Changes count from here on. What ended before was an argument or a temporary.
  void arm() noexcept;

  /// Of the compiled function's own trace.
  std::uint32_t epoch() const { return first_epoch_; }

  bool has_changed() const { return has_changed_.load(std::memory_order_acquire); }
  /// Takes in the changes, and gives a value for each constant: an empty handle if it stays. Gives
  /// nothing if only a new trace can follow them.
  std::optional<std::vector<Tensor>> catch_up();

  /// These need the lock that all Captures share.
  void on_change(detail::WatchFlag& flag) noexcept;
  void on_end(detail::WatchFlag& flag) noexcept;

 private:
  static constexpr int no_constant = -1;

  struct Handle {
    const Tensor* handle;
    NodePtr node;  ///< Until `bind`.
    ir::TensorType type = {};
    Placement placement = Placement::placed;
    Device device = {};
    int constant = no_constant;
    /// Its value is written into the graph, as that of a literal is.
    bool is_built_in = false;
    bool has_changed = false;

    bool fits(const Tensor& value) const;
  };
  struct Owner {
    const detail::Watch* watch;
    std::uint32_t mode;
  };

  void watch(detail::WatchFlag& flag);
  void unwatch(detail::WatchFlag& flag) noexcept;

  std::unordered_map<detail::WatchFlag*, Handle> handles_;
  std::unordered_map<detail::WatchFlag*, Owner> owners_;
  /// Values that the trace used through no handle that is left.
  std::vector<NodePtr> orphans_;
  /// For each constant: whether anything but the handles leads to it.
  std::vector<bool> is_pinned_;
  std::uint32_t first_epoch_ = 0;
  bool reads_values_ = false;
  bool is_incomplete_ = false;
  bool is_armed_ = false;
  bool needs_trace_ = false;
  std::atomic<bool> has_changed_ = false;
};

}  // namespace sinter::frontend
