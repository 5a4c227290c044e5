#include <sinter/ops.h>

#include <numeric>

#include "frontend/ops/support/composite.h"
#include "frontend/ops/support/positions.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "frontend/ops/support/real_functions.h"

namespace sinter {
namespace {

using namespace frontend;

Tensor without_nans(const Tensor& x, double filler) {
  return ir::is_inexact(x.dtype()) ? where(isnan(x), filler, x) : x;
}

Tensor nan_if_all_are(const Tensor& result, const Tensor& x, const Axes& axes, KeepDims keep) {
  return is_floating(x.dtype()) ? where(all(isnan(x), axes, keep), not_a_number, result) : result;
}

Tensor with_initial(const Tensor& running, int axis, const RunningOptions& options, int initial) {
  std::vector<PadWidth> widths(running.rank());
  widths[resolve_axis(axis, running.shape())].before = options.include_initial ? 1 : 0;
  return pad(running, widths, initial);
}

Tensor quantile_of(const Tensor& x, const Tensor& fraction, const Axes& axes, KeepDims keep) {
  const std::vector<int> chosen = resolve_axes(axes, x.shape());
  std::vector<int> last(chosen.size());
  std::iota(last.begin(), last.end(), x.rank() - static_cast<int>(chosen.size()));
  const Tensor moved = moveaxis(widened(strong(x)), chosen, last);
  const int kept = x.rank() - static_cast<int>(chosen.size());
  const Dim count = axes_between(moved.shape(), kept, x.rank()).elements();
  if (count == 0) refuse("expected at least one element to reduce, got {}", x.shape());
  const Tensor rows = reshaped(moved, {axes_between(moved.shape(), 0, kept).elements(), count});
  const Tensor share = flatten(as_dtype(fraction, f64));
  const Tensor position = share * (count - 1);
  const Tensor below = astype(floor(position), i64) + zeros_provided((share >= 0) & (share <= 1));
  // In one gather, so that a plan may select these and sort nothing.
  const Tensor both = take(sort(rows), concatenate({below, astype(ceil(position), i64)}, 0), 1);
  const Tensor low = narrow(both, 1, 0, share.shape(0));
  const Tensor high = narrow(both, 1, share.shape(0), share.shape(0));
  const Tensor is_infinite = isinf(low) & (low == high);
  const Tensor between =
      where(is_infinite, low, lerp(low, high, as_dtype(position - floor(position), rows.dtype())));
  const Tensor result = where(any(isnan(rows), 1, keep_dims), not_a_number, between);
  const Shape shape = joined(fraction.shape(), any(x, axes, keep).shape());
  return as_dtype(reshaped(transpose(result), shape), floating_result_dtype({strong(x)}));
}

}  // namespace

Tensor quantile(const Operand& x, const Operand& fraction, const Axes& axes, KeepDims keep) {
  const OpCall call("quantile", x);
  if (const auto known = literal_value(fraction);
      known && !(known->to_double() >= 0 && known->to_double() <= 1)) {
    refuse("expected a fraction from 0 to 1, got {}", known->to_double());
  }
  return one_node_if_lazy(
      "quantile", {strong(x), fraction}, hash_of(resolve_axes(axes, x.shape()), keep),
      [&](const std::vector<Tensor>& in) { return quantile_of(in[0], in[1], axes, keep); });
}

Tensor median(const Operand& x, const Axes& axes, KeepDims keep) {
  const OpCall call("median", x);
  return one_node_if_lazy(
      "median", {strong(x)}, hash_of(resolve_axes(axes, x.shape()), keep),
      [&](const std::vector<Tensor>& in) { return quantile_of(in[0], Operand(0.5), axes, keep); });
}

Tensor nansum(const Operand& x, const Axes& axes, KeepDims keep) {
  const OpCall call("nansum", x);
  return sum(without_nans(x, 0), axes, keep);
}

Tensor nanmean(const Operand& x, const Axes& axes, KeepDims keep) {
  const OpCall call("nanmean", x);
  return as_dtype(nansum(widened(x), axes, keep) / sum(~isnan(x), axes, keep),
                  floating_result_dtype({strong(x)}));
}

Tensor nanmax(const Operand& x, const Axes& axes, KeepDims keep) {
  const OpCall call("nanmax", x);
  return nan_if_all_are(max(without_nans(x, -infinity), axes, keep), x, axes, keep);
}

Tensor nanmin(const Operand& x, const Axes& axes, KeepDims keep) {
  const OpCall call("nanmin", x);
  return nan_if_all_are(min(without_nans(x, infinity), axes, keep), x, axes, keep);
}

Tensor cumulative_sum(const Operand& x, int axis, const RunningOptions& options) {
  const OpCall call("cumulative_sum", x);
  return with_initial(cumsum(x, axis), axis, options, 0);
}

Tensor cumulative_prod(const Operand& x, int axis, const RunningOptions& options) {
  const OpCall call("cumulative_prod", x);
  return with_initial(cumprod(x, axis), axis, options, 1);
}

Tensor diff(const Operand& x, int order, int axis, const DiffOptions& options) {
  const OpCall call("diff", x);
  if (order < 0) refuse("expected an order of 0 or more, got {}", order);
  const int resolved = resolve_axis(axis, x.shape());
  std::vector<Tensor> parts;
  for (const Tensor& part : {options.prepend, Tensor(x), options.append}) {
    if (!part.is_defined()) continue;
    parts.push_back(part.rank() > 0 ? part
                                    : broadcast(as_dtype(part, result_dtype({x, part})),
                                                with_extent(x.shape(), resolved, 1)));
  }
  Tensor result = concatenate(parts, resolved);
  for (int i = 0; i < order; ++i) {
    const Dim count = max(result.shape(resolved) - 1, 0);
    const Tensor earlier = slice_along(result, resolved, 0, count);
    const Tensor later = slice_along(result, resolved, 1, count);
    result = result.dtype() == boolean ? later != earlier : later - earlier;
  }
  return result;
}

}  // namespace sinter
