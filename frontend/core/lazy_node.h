#pragma once

#include <sinter/tensor.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "graph/graph.h"

namespace sinter::frontend {

using NodePtr = std::shared_ptr<LazyNode>;

/// Shared by a thread's outermost derivative transform and those nested in it.
struct Tape {
  std::atomic<bool> is_open = true;
  std::uint64_t markers = 0;  ///< How many were made. Only the tape's own thread uses it.
  /// Evaluated nodes that keep their operands until the tape closes. Needs the graph lock.
  std::vector<NodePtr> kept;
};

enum class Placement : std::uint8_t {
  placed,
  unplaced,  ///< Combines with tensors on any device; `device` is where it runs on its own.
  weak,      ///< Unplaced, and does not widen a tensor of its kind.
};

/// The number of the latest evaluation on any thread. The first is 1.
inline constinit std::atomic<std::uint64_t> evaluation_count = 0;

/// What a Tensor points to: one recorded primitive, and its value once that is computed.
struct LazyNode {
  LazyNode() = default;
  LazyNode(const LazyNode&) = delete;
  LazyNode& operator=(const LazyNode&) = delete;
  ~LazyNode();

  bool is_evaluated() const { return has_storage.load(std::memory_order_acquire); }
  bool is_placed() const { return placement == Placement::placed; }
  bool is_weak() const { return placement == Placement::weak; }
  bool is_on_open_tape() const { return tape != nullptr && tape->is_open; }

  // Fixed before a second handle exists, so any thread may read these.
  ir::Op op = ir::Op::input;
  Placement placement = Placement::placed;
  bool is_symbolic = false;  ///< It depends on a symbolic dimension.
  bool is_fixed = false;     ///< A literal that a pass made, and that no loop will vary.
  Device device;
  std::uint32_t trace = 0;        ///< The trace whose inputs it depends on, or 0.
  std::uint32_t epoch = 0;        ///< The trace during which it was recorded, or 0.
  std::uint32_t depth = 0;        ///< The longest path of pending nodes to it when it was recorded.
  std::uint64_t recorded_at = 0;  ///< `evaluation_count` when it was recorded.
  /// Not 0 if computing it takes the other ranks, or prints. It rises from each such node to the
  /// next.
  std::uint64_t exchange = 0;
  ir::TensorType type;
  ir::Attributes attributes;
  ir::Origin origin;
  std::shared_ptr<Tape> tape;  ///< Set if it depends on a marker of a tape that was open.
  std::uint64_t marker = 0;    ///< The latest of those markers.

  /// It stands for an argument of a derivative transform that is still running.
  std::atomic<bool> is_marker = false;
  /// How many references to it are operands of other nodes; the rest are the user's handles.
  std::atomic<std::uint32_t> users = 0;

  /// Whoever holds a handle may read `storage` without a lock once this is set.
  std::atomic<bool> has_storage = false;
  ir::StoragePtr storage;

  // These need the graph lock.
  std::vector<Tensor> operands;
  /// For a control op, its `result` nodes; for a result of an algorithm, all of those. So one
  /// evaluation can keep all that are in use.
  std::unique_ptr<std::vector<std::weak_ptr<LazyNode>>> results;
  std::uint64_t computed_at = 0;  ///< The last evaluation that computed it without keeping it.
  bool is_lent = false;           ///< A running evaluation took `storage`, to update it in place.
  ir::NodeId slot = 0;            ///< Its position in the walk numbered `walk`.
  std::uint64_t walk = 0;
};

/// Tells those who watch the owner of `flag` that it is given another value.
void report_change(detail::WatchFlag& flag) noexcept;

/// Reaches into handles, past the rule about assigning while tracing.
struct TensorAccess {
  static const NodePtr& node(const Tensor& tensor) { return tensor.node_; }
  /// For changing the handle, or the storage of its node.
  static NodePtr& node(Tensor& tensor) {
    if (tensor.watch_.load(std::memory_order_acquire) == detail::Watched::yes)
      report_change(tensor.watch_);
    return tensor.node_;
  }
  static std::uint32_t epoch(const Tensor& tensor) { return tensor.epoch_; }
  static std::uint32_t& epoch(Tensor& tensor) { return tensor.epoch_; }
  static detail::WatchFlag& flag(const Tensor& tensor) { return tensor.watch_; }
  static std::atomic_ref<std::uint32_t> claim(Tensor& tensor) {
    return std::atomic_ref(tensor.claim_);
  }
  static Tensor make(NodePtr node) {
    Tensor tensor;
    tensor.node_ = std::move(node);
    return tensor;
  }
};

[[noreturn]] void fail_undefined();

/// Throws for an empty handle.
inline LazyNode& node_of(const Tensor& tensor) {
  LazyNode* node = TensorAccess::node(tensor).get();
  if (node == nullptr) fail_undefined();
  return *node;
}

/// Throws if `node` stands for a value of a trace other than this thread's innermost one, or
/// those that it is a region of.
void check_in_scope(const LazyNode& node);

/// A pending node with this thread's origin. It is placed if an operand is, and otherwise
/// unplaced. Throws if the operands are on different devices or belong to another trace.
NodePtr make_node(ir::Op op, std::vector<Tensor> operands, ir::Attributes attributes,
                  ir::TensorType type);
/// A new node with the value and placement of `tensor`.
NodePtr make_identity(const Tensor& tensor);
NodePtr make_literal(ir::Scalar value, Placement placement);
/// A value that is not known yet: an input of this thread's innermost trace.
Tensor make_stand_in(ir::TensorType type, Placement placement, Device device);

/// Leaves `node` without operands. They are to be released once the graph lock is.
std::vector<Tensor> take_operands(LazyNode& node) noexcept;

}  // namespace sinter::frontend
