#include <sinter/ops/complex.h>
#include <sinter/ops/elementwise.h>
#include <sinter/ops/operators.h>
#include <sinter/ops/reductions.h>

#include <algorithm>

#include "frontend/ops/support/exponentials.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter {
namespace {

using namespace frontend;
using ir::Reduction;

Tensor reduce_over(Reduction kind, const Tensor& x, const Axes& axes, KeepDims keep) {
  return reduced(kind, x, resolve_axes(axes, x.shape()), keep);
}

DType statistic_dtype(const Tensor& x) {
  return floating_result_dtype({strong(x)});
}

Dim count_over(const Shape& shape, const Axes& axes) {
  Dim count = 1;
  for (const int axis : resolve_axes(axes, shape)) count = count * shape[axis];
  return count;
}

Shape shape_after(Shape shape, const std::vector<int>& axes, KeepDims keep) {
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    shape[*axis] = 1;
    if (keep == KeepDims::no) shape.erase(*axis);
  }
  return shape;
}

Tensor extreme(Reduction kind, const Tensor& x, const Axes& axes, KeepDims keep) {
  if (count_over(x.shape(), axes) == 0) {
    refuse("expected at least one element to reduce, got {}", x.shape());
  }
  return reduce_over(kind, strong(x), axes, keep);
}

Tensor position_of_extreme(Reduction kind, const Tensor& x, const Axes& axes, KeepDims keep) {
  const std::vector<int> chosen = resolve_axes(axes, x.shape());
  if (chosen.size() == 1 || count_over(x.shape(), axes) == 0) return extreme(kind, x, axes, keep);
  // The primitive takes one axis, so the chosen ones are moved to the end and merged.
  std::vector<int> order;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!std::binary_search(chosen.begin(), chosen.end(), axis)) order.push_back(axis);
  }
  order.insert(order.end(), chosen.begin(), chosen.end());
  const Shape merged =
      joined(shape_after(x.shape(), chosen, KeepDims::no), {count_over(x.shape(), axes)});
  const Tensor rows = reshaped(permuted(strong(x), order), merged);
  return reshaped(extreme(kind, rows, -1, KeepDims::no), shape_after(x.shape(), chosen, keep));
}

/// Two passes, as the mean of the squares less the squared mean cancels badly.
Tensor wide_variance(const Tensor& x, const Axes& axes, KeepDims keep, double correction) {
  const Tensor wide = widened(strong(x));
  const Tensor centred = wide - mean(wide, axes, keep_dims);
  return sum(is_complex(x.dtype()) ? square(real(centred)) + square(imag(centred))
                                   : centred * centred,
             axes, keep) /
         maximum(subtract(count_over(x.shape(), axes), correction), 0);
}

}  // namespace

Tensor sum(const Operand& x, const Axes& axes, KeepDims keep) {
  const OpCall call("sum", x);
  return reduce_over(Reduction::sum, accumulable(x), axes, keep);
}

Tensor prod(const Operand& x, const Axes& axes, KeepDims keep) {
  const OpCall call("prod", x);
  return reduce_over(Reduction::product, accumulable(x), axes, keep);
}

Tensor mean(const Operand& x, const Axes& axes, KeepDims keep) {
  const OpCall call("mean", x);
  return as_dtype(sum(widened(strong(x)), axes, keep) / count_over(x.shape(), axes),
                  statistic_dtype(x));
}

Tensor var(const Operand& x, const Axes& axes, KeepDims keep, const VarianceOptions& options) {
  const OpCall call("var", x);
  return as_dtype(wide_variance(x, axes, keep, options.correction),
                  ir::part_dtype(statistic_dtype(x)));
}

Tensor std(const Operand& x, const Axes& axes, KeepDims keep, const VarianceOptions& options) {
  const OpCall call("std", x);
  const Tensor variance = wide_variance(x, axes, keep, options.correction);
  // The root never sees a zero, where its slope is infinite; PyTorch gives a gradient of 0 there.
  const Tensor is_flat = variance == 0;
  return as_dtype(where(is_flat, 0, sqrt(where(is_flat, 1, variance))),
                  ir::part_dtype(statistic_dtype(x)));
}

Tensor max(const Operand& x, const Axes& axes, KeepDims keep) {
  const OpCall call("max", x);
  return extreme(Reduction::max, x, axes, keep);
}

Tensor min(const Operand& x, const Axes& axes, KeepDims keep) {
  const OpCall call("min", x);
  return extreme(Reduction::min, x, axes, keep);
}

Tensor argmax(const Operand& x, const Axes& axes, KeepDims keep) {
  const OpCall call("argmax", x);
  return position_of_extreme(Reduction::argmax, x, axes, keep);
}

Tensor argmin(const Operand& x, const Axes& axes, KeepDims keep) {
  const OpCall call("argmin", x);
  return position_of_extreme(Reduction::argmin, x, axes, keep);
}

Tensor any(const Operand& x, const Axes& axes, KeepDims keep) {
  const OpCall call("any", x);
  return reduce_over(Reduction::max, as_dtype(x, boolean), axes, keep);
}

Tensor all(const Operand& x, const Axes& axes, KeepDims keep) {
  const OpCall call("all", x);
  return reduce_over(Reduction::min, as_dtype(x, boolean), axes, keep);
}

Tensor logsumexp(const Operand& x, const Axes& axes, KeepDims keep) {
  const OpCall call("logsumexp", x);
  const std::vector<int> chosen = resolve_axes(axes, x.shape());
  const Tensor wide = widened(strong(x));
  const Tensor peak = exponent_shift(wide, chosen);
  // Subtracting an infinite peak would turn an infinite result into NaN.
  const Tensor shift = where(isinf(peak), 0, peak);
  const Tensor result = log(sum(exp(wide - shift), axes, keep_dims)) + shift;
  return as_dtype(reshaped(result, shape_after(x.shape(), chosen, keep)), statistic_dtype(x));
}

}  // namespace sinter
