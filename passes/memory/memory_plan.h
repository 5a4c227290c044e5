#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "passes/fusion/fuse.h"
#include "passes/memory/arena.h"

namespace sinter::passes {

/// A block of memory. Values that overwrite each other in place share one.
struct Slot {
  /// A `block` is allocated by itself, once its size is known.
  enum class Home : std::uint8_t { input, result, arena, block };
  Home home = Home::arena;
  int index = 0;  ///< Among the graph's inputs, or among the results.
  Dim offset;     ///< In the arena.
  Lifetime lifetime;
  /// The node that first writes it defines sizes, so its own steps may have to allocate it.
  bool is_sized_by_writer = false;
};

struct SlotCopy {
  int source = 0;
  int destination = 0;
};

struct MemoryPlan {
  std::vector<Slot> slots;
  std::vector<int> slot_of;     ///< For each node that lies in memory.
  std::vector<int> outputs;     ///< The slot that holds each output in the end.
  std::vector<int> workspaces;  ///< For each group, the slot of its workspace if it is opaque.
  /// To be made after the last group, in order, for state that could not be updated in place.
  std::vector<SlotCopy> final_copies;
  Dim arena_bytes;
};

/// How much of the arena to set aside for a slot; nothing if it needs a block.
using RoomFor = std::function<std::optional<Dim>(const Slot& slot)>;

/// Gives every stored value its memory. A result takes the place of an operand that dies in its
/// kernel where that is safe, and the kernel is rewritten to say so. If the result of an update has
/// another slot than its base, the base must be copied there first.
MemoryPlan plan_memory(const ir::Graph& graph, Fusion& fusion, const RoomFor& room_for);

}  // namespace sinter::passes
