#pragma once

#include <span>
#include <variant>
#include <vector>

#include "passes/fusion/fusion_rules.h"
#include "passes/fusion/lowered_group.h"

namespace sinter::passes {

/// A node that a group is built around, and whether anything outside the group needs its value.
struct GroupRoot {
  ir::NodeId node = ir::no_node;
  bool is_written = true;
};

/// Turns `roots`, which are in graph order, into one kernel. Nodes for which `is_root` holds are
/// loaded unless they are among `roots`; all others are computed where they are used, and views
/// become index arithmetic.
std::variant<LoweredGroup, Refusal> lower_group(const ir::Graph& graph,
                                                const std::vector<bool>& is_root,
                                                std::span<const GroupRoot> roots,
                                                const FusionRules& rules);

/// For each axis of a tensor, the loops that run through it in row-major order. Without any, only
/// its first element is reached.
using StageLoops = std::vector<std::vector<int>>;

/// A value that a kernel with stages reads, or an input of the graph that stands for a buffer which
/// it writes.
struct StageAccess {
  ir::NodeId node = ir::no_node;
  StageLoops loops;
};

struct StagedGroup {
  LoweredGroup group;
  std::vector<ValueId> values;  ///< For each read.
};

/// Lowers the stages of a kernel whose template has loops of its own, with `extents`. They stay as
/// they are given, and only the inputs of `graph` are loaded. There is a store for each of
/// `writes`, whose value the template supplies.
StagedGroup lower_stages(const ir::Graph& graph, const std::vector<Dim>& extents,
                         std::span<const StageAccess> reads, std::span<const StageAccess> writes,
                         const FusionRules& rules);

/// For an `overlap_add` that is computed where it is used: the most windows that cover an element.
/// Otherwise 0.
int covers_of(const ir::Node& node);
/// Whether `node` must be a root.
bool has_own_loops(const ir::Node& node);

/// Whether `node` is a `reduce` over axes that include the last.
bool reduces_rows(const ir::Graph& graph, const ir::Node& node);

/// True for an input that lies in memory, as all but scalars do.
bool is_buffer_input(const ir::Graph& graph, ir::NodeId node);

}  // namespace sinter::passes
