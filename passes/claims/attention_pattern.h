#pragma once

#include <array>
#include <optional>

#include "passes/bodies.h"

namespace sinter::passes::claims {

/// softmax(scale * query * transpose(key) + biases, where no mask hides it) * value
struct AttentionPattern {
  struct Factor {
    ir::NodeId node = ir::no_node;
    bool is_transposed = false;  ///< The node has the width before the positions.
  };
  struct Mask {
    ir::NodeId node = ir::no_node;
    bool shows = true;  ///< What it is where a score is seen.
  };
  /// What a query that sees no key gives.
  enum class Blind : std::uint8_t { nan, zeros, zeros_for_any_nan };

  std::array<Factor, 3> factors;
  ir::NodeId scores = ir::no_node;  ///< The first product.
  /// Of the softmax. Heads that share their keys may be one batch of the products.
  Shape shape;
  double scale = 1;
  Nodes biases;
  std::vector<Mask> masks;
  /// Masks that hide just the keys after each query.
  Nodes causal_masks;
  Blind blind = Blind::nan;
};

/// `product` is the second of the two.
std::optional<AttentionPattern> match_attention(const ir::Graph& graph, ir::NodeId product);

}  // namespace sinter::passes::claims
