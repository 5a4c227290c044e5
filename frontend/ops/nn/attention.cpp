#include "passes/named/attention.h"

#include <sinter/ops.h>

#include <cmath>
#include <limits>

#include "frontend/core/record.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "graph/types/dtype.h"
#include "graph/types/symbolic.h"

namespace sinter {
namespace {

using namespace frontend;
using Role = passes::Attention::Role;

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
  if (options.mask.is_defined() && is_integer(options.mask.dtype()))
    refuse("expected a boolean or floating mask, got {}", type_of(options.mask));
  if (options.bias.is_defined() && !is_floating(options.bias.dtype())) {
    refuse("expected a floating bias, got {}", type_of(options.bias));
  }
  if (options.softcap && !(*options.softcap > 0)) {
    refuse("expected a softcap above 0, got {}", *options.softcap);
  }
  if (options.window && !(*options.window > 0))
    refuse("expected a window of 1 or more, got {}", *options.window);
  if (!(options.dropout >= 0 && options.dropout <= 1)) {
    refuse("expected a dropout from 0 to 1, got {}", options.dropout);
  }
}

/// Gives the query, the key and the value the same leading axes, but for heads that are shared.
std::array<Tensor, 3> with_common_axes(std::array<Tensor, 3> factors, bool has_groups) {
  const auto leading = [](const Tensor& x) { return axes_between(x.shape(), 0, x.rank() - 2); };
  const auto heads_of = [](const Tensor& x) { return x.rank() > 2 ? x.shape(-3) : Dim(1); };
  if (has_groups && heads_of(factors[1]) != heads_of(factors[2])) {
    for (const int i : {1, 2})
      factors[i] = repeat(factors[i], heads_of(factors[0]) / heads_of(factors[i]), -3);
  }
  const bool shares_heads =
      heads_of(factors[1]) == heads_of(factors[2]) && (has_groups || heads_of(factors[1]) == 1);
  Shape common = leading(factors[0]);
  for (const int i : {1, 2}) {
    Shape own = leading(factors[i]);
    if (shares_heads && !own.empty()) own[own.size() - 1] = 1;
    const std::optional<Shape> joint = broadcast_shapes(common, own);
    if (!joint) {
      refuse("expected leading axes that broadcast, got {}, {} and {}", factors[0].shape(),
             factors[1].shape(), factors[2].shape());
    }
    common = *joint;
  }
  for (int i = 0; i < 3; ++i) {
    Shape own = common;
    if (i > 0 && shares_heads && !own.empty()) own[own.size() - 1] = heads_of(factors[i]);
    factors[i] = broadcast(factors[i], joined(own, {factors[i].shape(-2), factors[i].shape(-1)}));
  }
  return factors;
}

Tensor scale_for(const Dim& depth, const AttentionOptions& options, DType dtype) {
  const double cap = options.softcap.value_or(1);
  if (options.scale) return fixed_literal(*options.scale / cap, dtype);
  if (!depth.is_constant()) return as_dtype(rsqrt(max(depth, 1)) / cap, dtype);
  return fixed_literal(1 / std::sqrt(static_cast<double>(max(depth, 1).value())) / cap, dtype);
}

}  // namespace

Tensor scaled_dot_product_attention(const Operand& query, const Operand& key, const Operand& value,
                                    const AttentionOptions& options) {
  const OpCall call("scaled_dot_product_attention", query);
  check_arguments(query, key, value, options);
  const DType dtype = floating_result_dtype({query, key, value});
  expect_real(dtype);
  const DType wide = ir::compute_dtype(dtype);
  std::array<Tensor, ir::AttentionParameters::role_count> tensors;
  const auto at = [&](Role role) -> Tensor& { return tensors[static_cast<std::size_t>(role)]; };
  std::ranges::copy(
      with_common_axes({as_dtype(query, dtype), as_dtype(key, dtype), as_dtype(value, dtype)},
                       options.grouped_heads),
      tensors.begin());
  const Shape scores =
      ir::AttentionSizes(tensors[0].shape(), tensors[1].shape(), tensors[2].shape()).of_scores();
  const auto checked = [&](const Tensor& x, const char* what) {
    broadcast(x, scores, what);
    return strong(x);
  };

  at(Role::scale) = scale_for(query.shape(-1), options, wide);
  if (options.softcap) at(Role::cap) = fixed_literal(*options.softcap, wide);
  if (options.bias.is_defined()) at(Role::bias) = checked(options.bias, "a bias");
  if (options.mask.is_defined() && options.mask.dtype() == boolean) {
    at(Role::mask) = checked(options.mask, "a mask");
    at(Role::fill) = fixed_literal(-std::numeric_limits<double>::infinity(), f32);
  } else if (options.mask.is_defined()) {
    const Tensor more = checked(options.mask, "a mask");
    Tensor& bias = at(Role::bias);
    bias = bias.is_defined() ? as_dtype(bias, wide) + as_dtype(more, wide) : more;
  }
  if (options.dropout > 0)
    at(Role::kept) = dropout(broadcast(fixed_literal(1, wide), scores), options.dropout);

  ir::AttentionParameters how{.has_cap = at(Role::cap).is_defined(),
                              .has_bias = at(Role::bias).is_defined(),
                              .has_mask = at(Role::mask).is_defined(),
                              .has_dropout = at(Role::kept).is_defined(),
                              .is_causal = options.causal,
                              .has_window = options.window.has_value()};
  if (how.is_causal) how.causal_offset = options.causal_offset;
  if (how.has_window) how.window_offset = options.causal_offset - *options.window + 1;
  if (how.has_mask || how.has_bias || how.has_window ||
      (how.is_causal && !ir::known_at_most(0, how.causal_offset)))
    how.blind = passes::Attention::Blind::zeros;
  std::vector<Tensor> operands;
  std::vector<ir::TensorType> types;
  for (const Role role : how.roles()) types.push_back(type_of(operands.emplace_back(at(role))));
  return record(ir::Op::composite, std::move(operands), passes::define_attention(how, types));
}

}  // namespace sinter
