#pragma once

#include "passes/bodies.h"

namespace sinter::passes {

/// Up to this depth, a product of halves is done sooner by a GPU's own template, with all that
/// follows it, than by a library and a further kernel.
inline constexpr int most_fused_depth = 128;

/// Adds a convolution, or one of its gradients, as a routine of cuDNN between views that put the
/// channels last. Adds nothing and gives `no_node` if that is not worth it.
ir::NodeId claim_convolution(Builder& builder, ir::ConvolutionParameters how,
                             const Nodes& operands);

}  // namespace sinter::passes
