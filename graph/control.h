#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

/// The types of the ops that run bodies.
namespace sinter::ir {

/// What stands for the type of a control op, which has no value.
inline TensorType control_type() {
  return {boolean, {}};
}

std::vector<TensorType> input_types(const Graph& graph);
std::vector<TensorType> output_types(const Graph& graph);

/// `length` elements of `type` along a new first axis, and the reverse.
TensorType sequence_type(TensorType type, const Dim& length);
TensorType element_type(TensorType sequence);

/// Throws unless the operands and the bodies of a control op fit each other.
void check_control(Op op, std::span<const TensorType* const> operands,
                   const Attributes& attributes);

/// For a control op that has been checked.
std::vector<TensorType> result_types(Op op, const Attributes& attributes);

}  // namespace sinter::ir
