#pragma once

#include <optional>

#include "graph/graph.h"

namespace sinter::passes {

struct Softmax {
  ir::NodeId scores = ir::no_node;
  ir::NodeId exponentials = ir::no_node;
  bool allows_blind_rows = false;
};

/// Whether conversions between floating types may lie between the steps.
enum class Casts : std::uint8_t { refuse, skip };

/// Finds exp(s - max(s)) / sum(exp(s - max(s))) over the last axis, ending at `id`. A blind row's
/// maximum may be replaced by 0, and its sum by 1.
std::optional<Softmax> match_softmax(const ir::Graph& graph, ir::NodeId id, Casts casts);

/// The value of every element of a node that a few steps compute from literals.
std::optional<double> constant_of(const ir::Graph& graph, ir::NodeId id);

}  // namespace sinter::passes
