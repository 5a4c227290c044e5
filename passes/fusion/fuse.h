#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "passes/fusion/fusion_rules.h"

namespace sinter::passes {

struct FusedGroup {
  LoweredGroup lowered;
  /// For a scatter or a slice update: the buffer that its result must start out as.
  std::optional<ir::NodeId> base;

  /// An opaque op is a group alone. `lowered` then has no kernel, only the buffers and the nodes.
  struct Opaque {
    ir::NodeId node = ir::no_node;
    std::vector<ir::NodeId> operands;  ///< The nodes whose memory holds them.
    /// For the plan to fill in: the memory that it needs while it runs.
    Dim workspace_bytes;
    /// A collective goes on beside the groups that follow it, up to this one or the end.
    std::optional<int> ends_before;
  };
  std::optional<Opaque> opaque;
  /// The nodes that define the found sizes which it uses.
  std::set<ir::NodeId> definers = {};
  /// It may run at the same time as the next group, and as those beside that.
  bool is_beside_next = false;

  /// The nodes whose memory it needs, `base` included, and those whose memory it fills.
  std::vector<ir::NodeId> reads() const;
  std::vector<ir::NodeId> writes() const;
};

struct RefusedMerge {
  int first_group = 0;
  int second_group = 0;
  std::string reason;
};

struct Fusion {
  std::vector<FusedGroup> groups;  ///< In the order in which they run.
  std::vector<RefusedMerge> refusals;
  /// For each output, the node whose memory holds it.
  std::vector<ir::NodeId> outputs;
};

/// Divides a simplified graph without composites into kernels. Each root starts as a group. Groups
/// that feed each other, and then those that share a read, are merged, the greatest saving of time
/// first, as long as `rules` accepts the result.
Fusion fuse(const ir::Graph& graph, const FusionRules& rules);

/// For debugging: a kernel for each primitive that computes. Views still fold into their users.
Fusion fuse_nothing(const ir::Graph& graph, const FusionRules& rules);

}  // namespace sinter::passes
