#include "frontend/ops/nn/attention.h"

#include <sinter/ops.h>

#include <limits>

#include "frontend/ops/support/composite.h"
#include "frontend/ops/support/exponentials.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "graph/types/dtype.h"
#include "graph/types/symbolic.h"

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

/// The matrix product, where each head of `shared` serves a run of the heads of `rows`. The run
/// becomes more rows, so nothing is repeated.
Tensor product_by_groups(const Tensor& rows, const Tensor& shared) {
  const Dim groups = shared.shape(-3);
  const Shape run{groups, rows.shape(-3) / groups * rows.shape(-2), rows.shape(-1)};
  const Tensor product =
      matmul(reshaped(rows, joined(axes_between(rows.shape(), 0, rows.rank() - 3), run)), shared);
  return reshaped(product, joined(axes_between(product.shape(), 0, product.rank() - 3),
                                  {rows.shape(-3), rows.shape(-2), shared.shape(-1)}));
}

void check_arguments(const Tensor& query, const Tensor& key, const Tensor& value,
                     const AttentionOptions& options) {
  if (query.rank() < 2 || key.rank() < 2 || value.rank() < 2 || query.shape(-1) != key.shape(-1) ||
      key.shape(-2) != value.shape(-2)) {
    refuse(
        "expected shapes [..., queries, width], [..., keys, width] and [..., keys, value width], "
        "got {}, {} and {}",
        query.shape(), key.shape(), value.shape());
  }
  const auto serves_runs = [&](const Tensor& shared) {
    return query.rank() > 2 && shared.rank() > 2 && query.shape(-3) % shared.shape(-3) == 0;
  };
  if (options.grouped_heads && !(serves_runs(key) && serves_runs(value))) {
    refuse("expected heads on axis -3 whose numbers divide the query's, got {}, {} and {}",
           query.shape(), key.shape(), value.shape());
  }
  if (options.bias.is_defined() && !is_floating(options.bias.dtype())) {
    refuse("expected a floating bias, got {}", type_of(options.bias));
  }
  if (options.softcap && !(*options.softcap > 0)) {
    refuse("expected a softcap above 0, got {}", *options.softcap);
  }
  if (!(options.dropout >= 0 && options.dropout <= 1)) {
    refuse("expected a dropout from 0 to 1, got {}", options.dropout);
  }
}

}  // namespace

AttentionSteps frontend::attention_steps(const Tensor& query, const Tensor& key,
                                         const Tensor& value, const AttentionOptions& options) {
  check_arguments(query, key, value, options);
  const DType dtype = floating_result_dtype({query, key, value});
  const auto wide = [&](const Tensor& x) { return as_dtype(x, ir::compute_dtype(dtype)); };
  const auto product = [&](const Tensor& rows, const Tensor& shared) {
    return options.grouped_heads ? product_by_groups(rows, shared) : matmul(rows, shared);
  };
  const Tensor scale =
      options.scale ? Tensor(Operand(*options.scale)) : rsqrt(max(query.shape(-1), 1));
  const Tensor scores = product(wide(query), swapaxes(wide(key), -2, -1)) * scale;
  const Tensor capped =
      options.softcap ? *options.softcap * tanh(scores / *options.softcap) : scores;

  Tensor visible = capped;
  if (options.bias.is_defined()) {
    visible = visible + broadcast(wide(options.bias), scores.shape(), "a bias");
  }
  if (options.mask.is_defined()) visible = masked(visible, options.mask);
  if (options.causal) {
    const Tensor last_seen = along_axis(iota(scores.shape(-2)), 0, 2) + options.causal_offset;
    visible = masked(visible, iota(scores.shape(-1)) <= last_seen);
  }
  const bool may_be_blind = options.mask.is_defined() || options.bias.is_defined() ||
                            (options.causal && !ir::known_at_most(0, options.causal_offset));
  Tensor weights = may_be_blind ? softmax_of_masked(visible) : softmax(visible);
  if (options.dropout > 0) weights = dropout(weights, options.dropout);
  return {scores, capped, visible, weights, as_dtype(product(weights, wide(value)), dtype)};
}

Tensor scaled_dot_product_attention(const Operand& query, const Operand& key, const Operand& value,
                                    const AttentionOptions& options) {
  const OpCall call("scaled_dot_product_attention", query);
  // A composite's body cannot reach the generator.
  if (options.dropout != 0) return attention_steps(query, key, value, options).output;
  const auto body = [&](const std::vector<Tensor>& inputs) {
    AttentionOptions inside = options;
    inside.mask = inputs[3];
    inside.bias = inputs[4];
    return attention_steps(inputs[0], inputs[1], inputs[2], inside).output;
  };
  return composite("scaled_dot_product_attention", {query, key, value, options.mask, options.bias},
                   body);
}

}  // namespace sinter
