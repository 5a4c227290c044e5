#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "frontend/core/walk.h"

namespace sinter::frontend {

/// A node of a walk that an evaluation gives storage to.
struct Kept {
  ir::NodeId node = ir::no_node;
  /// The evaluated leaf whose storage it may overwrite, if there is one.
  ir::NodeId base = ir::no_node;
  /// A run that fails after it has written there cannot be repeated. What would need the base then
  /// has no value anyway.
  bool spoils_base = false;
};

struct Retained {
  std::vector<Kept> kept;
  /// If there are any, nothing is kept, and these are to be evaluated first, by themselves.
  std::vector<Tensor> earlier;
};

/// The pending roots; held intermediates that would otherwise be computed again and again, or that
/// have at most `keep_bytes`; and updates that can be made in place. Notes on each other node that
/// it was computed.
Retained choose_kept(const Walk& walk, std::span<const Tensor> roots, std::size_t keep_bytes);

}  // namespace sinter::frontend
