#pragma once

#include "graph/graph.h"

namespace sinter::passes {

enum class ByteProducts : std::uint8_t {
  /// Those with no scale, whose sums are whole numbers.
  exact,
  /// Those of scaled values too, if their weights are stored. The scales are applied to the sums.
  all,
};

/// Has products and convolutions of two quantized operands multiply their bytes, as graph/words.h
/// describes. The zero points are made up for afterwards.
ir::Graph multiply_bytes(ir::Graph graph, ByteProducts which);

}  // namespace sinter::passes
