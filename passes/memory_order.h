#pragma once

#include "passes/split_reductions.h"

/// Passes that go by the order in which operands lie in memory, which views may hide.
namespace sinter::passes {

/// Where a reduction's terms lie in many runs of at most `short_run`, as those of a group of
/// channels or of a small feature map do, it first reduces across the runs, down long columns, and
/// then along one. One that `parts_for` would split is given its axes in the order of memory. So
/// are the elementwise values of the same size, if a view had hidden that order.
ir::Graph reduce_in_memory_order(ir::Graph graph, std::int64_t short_run,
                                 const SplitRule& parts_for);

/// A small operand that is repeated along a short innermost axis would keep that axis from merging
/// with the next. This has it stored with its repeats. Simplifying would undo that.
ir::Graph store_short_repeats(ir::Graph graph);

}  // namespace sinter::passes
