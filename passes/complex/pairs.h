#pragma once

#include "passes/rewriter.h"

namespace sinter::passes {

/// Turns each complex value into reals with a last axis of 2, in bodies too. Inputs and outputs
/// keep their bytes. No later pass and no back end meets a complex dtype.
ir::Graph complex_to_pairs(ir::Graph graph);

inline Shape with_last(Shape shape, const Dim& extent) {
  shape.push_back(extent);
  return shape;
}

/// Reals with a last axis of 2 from their two parts, and one of those parts again.
ir::NodeId paired(Builder& builder, ir::NodeId real, ir::NodeId imaginary);
ir::NodeId part_of_pairs(Builder& builder, ir::NodeId pairs, int part);

}  // namespace sinter::passes
