#include <sinter/ops.h>

#include <limits>

#include "frontend/ops/support/composite.h"
#include "frontend/ops/support/exponentials.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "graph/types/dtype.h"

namespace sinter {
namespace {

using namespace frontend;

constexpr double hidden = -std::numeric_limits<double>::infinity();

Tensor masked(const Tensor& scores, const Tensor& mask) {
  if (is_integer(mask.dtype()))
    refuse("expected a boolean or floating mask, got {}", type_of(mask));
  const Tensor whole = broadcast(mask, scores.shape(), "a mask");
  return mask.dtype() == boolean ? where(whole, scores, hidden)
                                 : scores + as_dtype(whole, scores.dtype());
}

/// A softmax that gives zeros, and zero gradients, for a row that is hidden throughout.
Tensor softmax_of_masked(const Tensor& scores) {
  const Tensor peak = exponent_shift(scores, {scores.rank() - 1});
  const Tensor is_blind = peak == hidden;
  const Tensor weights = exp(scores - where(is_blind, 0, peak));
  return weights / where(is_blind, 1, sum(weights, -1, keep_dims));
}

}  // namespace

Tensor scaled_dot_product_attention(const Operand& query, const Operand& key, const Operand& value,
                                    const AttentionOptions& options) {
  const OpCall call("scaled_dot_product_attention", query);
  if (query.rank() < 2 || key.rank() < 2 || value.rank() < 2 || query.shape(-1) != key.shape(-1) ||
      key.shape(-2) != value.shape(-2)) {
    refuse(
        "expected shapes [..., queries, width], [..., keys, width] and [..., keys, value width], "
        "got {}, {} and {}",
        query.shape(), key.shape(), value.shape());
  }
  const DType dtype = floating_result_dtype({query, key, value});
  const auto body = [&](const std::vector<Tensor>& inputs) {
    const auto wide = [&](int input) { return as_dtype(inputs[input], ir::compute_dtype(dtype)); };
    const Tensor scale =
        options.scale ? Tensor(Operand(*options.scale)) : rsqrt(max(inputs[0].shape(-1), 1));
    const Tensor scores = matmul(wide(0), swapaxes(wide(1), -2, -1)) * scale;
    const Tensor visible =
        options.causal ? masked(scores, tril(ones({scores.shape(-2), scores.shape(-1)}, boolean)))
                       : scores;
    const Tensor weights =
        inputs[3].is_defined() ? softmax_of_masked(masked(visible, inputs[3])) : softmax(visible);
    return as_dtype(matmul(weights, wide(2)), dtype);
  };
  return composite("scaled_dot_product_attention", {query, key, value, options.mask}, body);
}

}  // namespace sinter
