#pragma once

#include <optional>

#include "graph/graph.h"

/// What nodes mean to stages.
namespace sinter::passes::stages {

/// A reduction of so many terms is written out.
inline constexpr std::int64_t most_unrolled_terms = 64;

/// An axis that is this short is held whole.
inline bool is_short(const Dim& extent) {
  return extent.is_constant() && extent.value() <= 16;
}

/// So few colours or coordinates are computed side by side.
inline bool is_channels(const Dim& extent) {
  return extent.is_constant() && extent.value() > 1 && extent.value() <= 4;
}

/// The axes that a `reduce`, `matmul` or `overlap_add` runs through for each element.
std::optional<Shape> steps_of(const ir::Graph& graph, const ir::Node& node);
bool is_unrolled(const ir::Graph& graph, const ir::Node& node);

/// Whether the indices of a gather were just clipped to its axis, and so cannot be bad.
bool has_clipped_indices(const ir::Graph& graph, const ir::Node& gather);

/// If `node` is a roll: element i of its axis is element (i + this) % extent of what it rolls.
std::optional<Dim> roll_of(const ir::Graph& graph, const ir::Node& node);

}  // namespace sinter::passes::stages
