#pragma once

#include "passes/rewriter.h"

/// Cheaper ways from a product's sums back to bytes, which would otherwise take longer than a short
/// product itself.
namespace sinter::passes {

/// `dividend` times the reciprocal, which is not repeated. The last bit may differ.
ir::NodeId multiply_by_reciprocal(Builder& builder, ir::NodeId dividend, ir::NodeId divisor);

/// `value` as bytes of `dtype`, by two additions, if it is a rounded f32 with or without a zero
/// point. Otherwise `no_node`.
ir::NodeId round_into_bytes(Builder& builder, ir::NodeId value, DType dtype);

}  // namespace sinter::passes
