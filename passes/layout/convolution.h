#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graph/named/convolution.h"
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
  /// The other parts have `results`, [batch.., groups * outputs, counts..], in place of the operand
  /// that they give.
  ir::ConvolutionParameters::Part part = ir::ConvolutionParameters::Part::forward;
  ir::NodeId results = ir::no_node;
  bool reads_weights_in_place = false;
};

struct OpenedConvolutions {
  ir::Graph graph;
  /// The products in `graph` that may be computed another way.
  std::unordered_map<ir::NodeId, Convolution> products;
  /// The permutations that move the channels of a result from the last axis back to their place.
  std::unordered_set<ir::NodeId> channels_moved_back;
};

/// Whether `node` is a convolution that is computed another way with `StoredWeights::finite`.
bool gains_from_finite_weights(const ir::Graph& graph, const ir::Node& node);

/// Replaces each named convolution by a claim, or else by its primitives.
OpenedConvolutions open_convolutions(const ir::Graph& graph, Layout layout, StoredWeights stored,
                                     Arranged arranged);

}  // namespace sinter::passes
