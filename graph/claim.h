#pragma once

#include <cstdint>
#include <vector>

#include "graph/support/hash.h"

namespace sinter::ir {

/// A routine of a vendor's library that computes what the body of a call does.
///
/// Images are [batch, extents.., channels] and weights [outputs, sizes.., inputs of a group].
/// Attention's operands are [batch, heads, positions, width], and its results have the positions
/// before the heads. Its `totals` are each query's log of the sum of exponentials, in f32.
struct Claim {
  enum class Routine : std::uint8_t {
    convolution,      ///< (image, weights) to result.
    image_gradient,   ///< (result's gradient, weights) to the image's.
    weight_gradient,  ///< (result's gradient, image) to the weights'.
    attention,        ///< (query, key, value, bias if any) to the result, and totals if wanted.
    /// (query, key, value, bias if any, result, its gradient, totals) to three gradients.
    attention_gradient,
  };
  Routine routine = Routine::convolution;
  /// For each swept axis. The padding is on both sides.
  std::vector<std::int64_t> padding;
  std::vector<std::int64_t> strides;
  std::vector<std::int64_t> dilations;
  bool is_causal = false;
  bool has_bias = false;
  /// The bits of the f32 that scores are multiplied by.
  std::uint32_t scale = 0;

  bool is_attention() const { return routine >= Routine::attention; }
};

inline void hash_into(Hasher& hasher, const Claim& claim) {
  hasher.add_all(claim.routine, claim.padding, claim.strides, claim.dilations, claim.is_causal,
                 claim.has_bias, claim.scale);
}

}  // namespace sinter::ir
