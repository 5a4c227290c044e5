#pragma once

#include "graph/graph.h"

namespace sinter::passes {

enum class Layout : std::uint8_t {
  as_recorded,
  /// Convolutions have their output channels as the last axis, so that a product's vectors run
  /// along the channels and it reads the windows where they lie. What follows from them keeps that
  /// order for as long as it can.
  ///
  /// A convolution stays as it is if its gradient reads its windows too, or if its weights would
  /// take longer to rearrange at each call than that saves.
  channels_last,
  /// The same, and those with stored weights use `winograd.h` where that pays.
  channels_last_with_winograd,
  /// Convolutions, attention and their gradients become calls that cuDNN claims. Convolutions have
  /// their channels last, and what follows keeps that order as above.
  for_cudnn,
};

constexpr bool moves_channels_itself(Layout layout) {
  return layout == Layout::channels_last || layout == Layout::channels_last_with_winograd;
}

/// How a transposed convolution with stored weights is computed: as a product whose columns are
/// then added up, or where it can be as in `phases.h`. That rearranges the weights.
enum class Transposed : std::uint8_t { by_columns, by_phases };

/// Has quantized products multiply bytes, and leaves no named convolution. The result has the same
/// inputs and outputs, and needs simplifying.
ir::Graph lay_out(ir::Graph graph, Layout layout, Transposed transposed = Transposed::by_columns);

}  // namespace sinter::passes
