#pragma once

#include "graph/named/convolution.h"
#include "passes/rewriter.h"

/// A transposed convolution's results fall into *phases*: their positions modulo the strides. Each
/// phase is a plain convolution of the input with a share of the taps. So one such convolution,
/// with a set of outputs for each phase, gives them all, and nothing needs to be added up
/// afterwards.
namespace sinter::passes {

class Phases {
 public:
  /// `how` is transposed, and `weights` is its second operand.
  Phases(const ir::ConvolutionParameters& how, const Shape& input, const Shape& weights)
      : how_(how), sizes_(how, input, weights) {}

  /// Whether each phase has the same number of taps.
  bool are_even() const;
  ir::ConvolutionParameters convolution() const;
  ir::NodeId weights(Builder& builder, ir::NodeId given) const;
  /// The transposed convolution's sums from those of `convolution`, with the channels last.
  ir::NodeId interleaved(Builder& builder, ir::NodeId sums) const;

 private:
  const ir::ConvolutionParameters& how_;
  ir::ConvolutionSizes sizes_;
};

}  // namespace sinter::passes
