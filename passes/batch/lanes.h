#pragma once

#include <vector>

#include "passes/bodies.h"

namespace sinter::passes::batching {

/// A value for all lanes: with a first axis over them, or one that they share.
struct Lanes {
  ir::NodeId node = ir::no_node;
  bool is_batched = false;
};
using Values = std::vector<Lanes>;

/// Adds the batched form of nodes to a graph.
struct Batcher {
  Builder& builder;
  Dim size;

  /// The node of `value`, with the first axis.
  ir::NodeId spread(const Lanes& value) const;
  /// `then` in the lanes where `condition`, of one element a lane, holds.
  ir::NodeId choose(const Lanes& condition, const Lanes& then, const Lanes& otherwise) const;
  ir::NodeId swap_first_axes(ir::NodeId node) const;

  /// Each takes at least one operand that is batched.
  ir::NodeId primitive(const ir::Node& node, const Values& operands) const;
  Values control(const ir::Node& node, const Values& operands) const;

  /// The outputs of `graph`, with `inputs` for its inputs.
  Values run(const ir::Graph& graph, const Values& inputs) const;
};

}  // namespace sinter::passes::batching
