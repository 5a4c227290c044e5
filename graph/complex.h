#pragma once

#include <span>

#include "graph/attributes.h"

/// The types of complex values. Beside the ops that make them and take them apart, only those take
/// them that treat the real and the imaginary parts alike, such as views and sums. Other arithmetic
/// is recorded over the parts. No literal is complex.
namespace sinter::ir {

bool takes_complex(Op op, const Attributes& attributes);

/// The result of an op of the class `parts`.
TensorType parts_type(Op op, std::span<const TensorType* const> operands);

/// Throws unless a value of the complex `type` may come from such a node.
void check_complex_result(Op op, const TensorType& type);

}  // namespace sinter::ir
