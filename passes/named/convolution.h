#pragma once

#include <span>

#include "passes/bodies.h"

/// What a convolution and its gradients compute: products of matrices with windows.
namespace sinter::passes {

ir::CompositeAttributes define_convolution(const ir::ConvolutionParameters& how,
                                           std::span<const ir::TensorType> types);
ir::NodeId add_convolution(Builder& builder, const ir::ConvolutionParameters& how,
                           const Nodes& operands);

/// The primitives of a convolution. All but the result are in the dtype that it computes in.
/// Each part lacks those of the factor that it gives.
struct ConvolutionNodes {
  ir::NodeId result = ir::no_node;
  ir::NodeId weights = ir::no_node;  ///< Not repeated for a batch.
  ir::NodeId image = ir::no_node;    ///< With its padding.
  ir::NodeId windows = ir::no_node;  ///< [batch.., channels, counts.., sizes..]
  ir::NodeId results = ir::no_node;
  ir::NodeId product = ir::no_node;  ///< For the weights' gradient, summed over the batch.
};
/// Adds what the body of `define_convolution` holds.
ConvolutionNodes write_convolution(Builder& builder, const ir::ConvolutionParameters& how,
                                   const Nodes& operands);

/// Adds the bias among `operands`, if any, to the channels of `sums`, and gives their dtype.
ir::NodeId finish_convolution(Builder& builder, const ir::ConvolutionParameters& how,
                              const Nodes& operands, ir::NodeId sums);

/// The windows over each axis of the padded image.
std::vector<ir::WindowAttributes> sweeps_of(const ir::Windows& windows,
                                            const ir::ConvolutionSizes& sizes);

/// The order of `rank` axes in which the last `count` and the `count` before them change places.
std::vector<int> last_runs_swapped(int rank, int count);

}  // namespace sinter::passes
