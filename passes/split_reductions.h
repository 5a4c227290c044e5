#pragma once

#include <cstdint>
#include <functional>

#include "graph/graph.h"

namespace sinter::passes {

/// A reduction's size, with guesses for symbolic extents.
struct ReductionSize {
  std::int64_t outputs = 1;
  std::int64_t terms = 1;  ///< For each output.
  bool are_outputs_guessed = false;
  /// True if neighbouring outputs lie side by side in the operand, and not neighbouring terms.
  bool is_along_columns = false;
  /// For `cumulative`, where an output is a whole line, whose terms one thread takes in order.
  bool is_running = false;
  /// How many outputs have neighbouring terms.
  std::int64_t width = 1;
  /// For a sum of whole columns: the graph also reduces the rows of a matrix of this size.
  bool is_beside_rows = false;
  /// For a running product of floats. Its parts may overflow where the whole never does.
  bool prefers_order = false;
};

/// Into how many parts a device wants each output's terms divided; 1 leaves the reduction alone.
using SplitRule = std::function<std::int64_t(const ReductionSize&)>;

/// Does a reduction that has too few outputs to keep a device busy in two stages. The parts are
/// fixed by the shapes, so results repeat, and no atomics are needed.
ir::Graph split_reductions(const ir::Graph& graph, const SplitRule& parts_for);

}  // namespace sinter::passes
