#pragma once

#include "graph/graph.h"

namespace sinter::passes {

struct ScatterRules {
  /// A GPU has atomic operations on integers, and needs very many threads.
  bool is_gpu = false;
  int workers = 1;
};

/// Whether the order of a scatter's updates does not matter, and every GPU can make them
/// atomically.
constexpr bool is_atomic_update(ir::Op op, DType dtype) {
  if (dtype == i64 || dtype == u64) return op == ir::Op::add;
  return (dtype == i32 || dtype == u32) &&
         (op == ir::Op::add || op == ir::Op::maximum || op == ir::Op::minimum);
}

/// A scatter whose updates may collide goes through them in order. Where that would leave the
/// device idle, this shares them out, in a way that still gives the same bits at each run.
ir::Graph share_scatters(ir::Graph graph, const ScatterRules& rules);

}  // namespace sinter::passes
