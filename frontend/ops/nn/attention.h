#pragma once

#include <sinter/ops/nn.h>

namespace sinter::frontend {

/// The steps of `scaled_dot_product_attention`. All but the output are [..., queries, keys], with
/// the query's heads, in f32 or f64.
struct AttentionSteps {
  Tensor scores;  ///< Scaled.
  Tensor capped;
  Tensor masked;  ///< With the bias added, and -inf where a key is hidden.
  Tensor weights;
  Tensor output;
};

/// Records primitives and no composite, for callers that need more than the output.
AttentionSteps attention_steps(const Tensor& query, const Tensor& key, const Tensor& value,
                               const AttentionOptions& options);

}  // namespace sinter::frontend
