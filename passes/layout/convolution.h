#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "passes/layout/channels_last.h"

namespace sinter::passes {

/// A matrix product of [batch.., groups, outputs, inputs * taps] by the windows over an image of
/// [batch.., groups * inputs, extents..], as [batch.., groups, inputs * taps, positions].
struct Convolution {
  ir::NodeId weights = ir::no_node;  ///< Without the batch.
  ir::NodeId image = ir::no_node;
  /// The node of [batch.., groups * inputs, counts.., sizes..].
  ir::NodeId windows = ir::no_node;
  Shape batch;
  Dim groups;
  Dim inputs;  ///< Of one group, as is the next.
  Dim outputs;
  Shape counts;
  Shape sizes;
  std::vector<ir::WindowAttributes> sweeps;
};

struct OpenedConvolutions {
  ir::Graph graph;
  /// The products in `graph` that may be computed another way: those of forward convolutions whose
  /// windows no gradient reads.
  std::unordered_map<ir::NodeId, Convolution> products;
  /// The permutations that move the channels of a result from the last axis back to their place.
  std::unordered_set<ir::NodeId> channels_moved_back;
};

/// Replaces each named convolution by a claim, or else by its primitives.
OpenedConvolutions open_convolutions(const ir::Graph& graph, bool has_cudnn, Transposed transposed);

}  // namespace sinter::passes
