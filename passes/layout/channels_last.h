#pragma once

#include "graph/graph.h"

namespace sinter::passes {

enum class Layout : std::uint8_t {
  as_recorded,
  /// Convolutions have their output channels as the last axis, so that a product's vectors run
  /// along the channels and it reads the windows where they lie. What follows from them keeps that
  /// order for as long as it can.
  /// Their gradients are computed in that order too.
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

/// If they are finite, a convolution may multiply more padding or less than its definition does.
/// A transposed one is then computed as in `phases.h`, and a plain one leaves out the taps that
/// meet nothing else. Both rearrange the weights.
enum class StoredWeights : std::uint8_t { unknown, finite };

/// Version 1 of a library's weights file fixes how stored weights are arranged. There, channels are
/// not known to lie last after a permutation, or after arithmetic on a reshaped image. A
/// convolution whose weights get a gradient stays as it is, as does a transposed one.
enum class Arranged : std::uint8_t { freely, as_in_files };

/// Has quantized products multiply bytes, and leaves no named convolution. The result has the same
/// inputs and outputs, and needs simplifying.
ir::Graph lay_out(ir::Graph graph, Layout layout, StoredWeights stored = StoredWeights::unknown,
                  Arranged arranged = Arranged::freely);

}  // namespace sinter::passes
