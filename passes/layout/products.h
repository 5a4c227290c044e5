#pragma once

#include "passes/layout/convolution.h"
#include "passes/layout/permuted.h"
#include "passes/rewriter.h"

/// Ways to compute a convolution as [batch.., counts.., groups * outputs].
namespace sinter::passes {

/// The weights as `multiply_windows` reads them. Stored ones are rearranged once, and kept.
ir::NodeId weights_for_product(Builder& builder, const Convolution& convolution,
                               bool has_channels_last);

/// As a matrix product, whose depth follows the order in which the image lies. It arranges the
/// weights, unless it is given them so.
ir::NodeId multiply_windows(Builder& builder, const Convolution& convolution,
                            bool has_channels_last, ir::NodeId arranged = ir::no_node);

/// As a sum over each window, where each group has one input.
ir::NodeId sum_by_channel(Builder& builder, const Convolution& convolution);

/// The terms of a transposed convolution, [batch.., groups, inputs * taps, positions], with the
/// inputs innermost.
Permuted spread_to_windows(Builder& builder, const Convolution& convolution);

/// The gradient of the weights, [groups, outputs, inputs * taps]. It reads the windows where they
/// lie.
ir::NodeId correlate_windows(Builder& builder, const Convolution& convolution);

}  // namespace sinter::passes
