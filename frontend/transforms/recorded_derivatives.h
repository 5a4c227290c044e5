#pragma once

#include <span>
#include <vector>

#include "frontend/core/lazy_node.h"

namespace sinter::frontend {

/// `passes::vjp` or `passes::jvp`.
using DerivativePass = ir::Graph (*)(const ir::Graph&, std::span<const int>);

/// A function that has just been recorded.
struct Recorded {
  ir::Graph graph;
  /// The tensor behind each node.
  std::vector<Tensor> tensors;
  /// How many of the first inputs are differentiated.
  std::size_t primals = 0;
};

/// Records what `pass` adds to the outputs of `function`, and uses its tensors where it can.
///
/// Outside a trace a loop meets the same function at every step, so the pass does not run again for
/// it. With `is_last`, no transform will look into the results, and they may be those of one node.
std::vector<Tensor> record_derivatives(DerivativePass pass, const Recorded& function,
                                       const std::vector<Tensor>& seeds, bool is_last);

}  // namespace sinter::frontend
