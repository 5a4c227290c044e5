#include "frontend/ops/nn/pooling.h"

#include <sinter/ops.h>

#include <numeric>

#include "frontend/ops/nn/normalization.h"
#include "frontend/ops/support/composite.h"
#include "frontend/ops/support/positions.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "graph/types/symbolic.h"

namespace sinter {
namespace frontend {
namespace {

using Pooling = ir::PoolingParameters;

Shape swept_extents(const Tensor& x, const Sweep& sweep) {
  return axes_between(x.shape(), x.rank() - static_cast<int>(sweep.size()), x.rank());
}

/// The axes of `windows_of` that run through a window.
std::vector<int> tap_axes(const Sweep& sweep) {
  std::vector<int> axes(sweep.size());
  std::iota(axes.begin(), axes.end(), -static_cast<int>(sweep.size()));
  return axes;
}

Tensor windows_among_lowest(const Tensor& x, const Sweep& sweep) {
  return windows_of(x, sweep, literal(ir::Scalar::lowest(x.dtype())));
}

/// How many taps of each window count along one axis: a number, or one for each window.
Tensor counted_taps(const Dim& extent, const WindowAxis& given, WindowAxis used,
                    const Averaging& averaging) {
  Dim counted = extent;
  if (averaging.count_include_pad) {
    counted = extent + given.before + given.after;
    used.before = 0;
    used.after = used.after - given.after;
  }
  if (used.before == 0 && used.after == 0) return Operand(used.size);
  const Tensor present = broadcast(literal(ir::Scalar::of(1, i64)), {counted});
  return sum(windows_of(present, {used}, Operand(0)), -1);
}

Tensor maxima_of(const Tensor& x, const Sweep& sweep, Ties ties) {
  const Tensor windows = windows_among_lowest(x, sweep);
  if (ties == Ties::shared) return max(windows, tap_axes(sweep));
  const Tensor taps = flatten(windows, -static_cast<int>(sweep.size()));
  return squeeze(take_along_axis(taps, argmax(taps, -1, keep_dims), -1), -1);
}

Tensor positions_of_maxima(const Tensor& x, const Sweep& sweep) {
  const Shape extents = swept_extents(x, sweep);
  const Tensor nowhere = Operand(extents.elements());
  const Tensor positions = windows_of(reshaped(iota(extents.elements()), extents), sweep, nowhere);
  // `argmax` would name the padding where the maximum is the lowest value there is.
  const Tensor windows = windows_among_lowest(stop_gradient(x), sweep);
  const Tensor is_peak = (windows == max(windows, tap_axes(sweep), keep_dims)) | isnan(windows);
  return min(where(is_peak, positions, nowhere), tap_axes(sweep));
}

Tensor averages_of(const Tensor& x, const Sweep& sweep, const Averaging& averaging) {
  const Sweep used = averaging.ceil_mode ? rounded_up(sweep) : sweep;
  const Tensor sums = sum(windows_of(widened(x), used, Operand(0)), tap_axes(sweep));
  const Shape extents = swept_extents(x, sweep);
  Tensor divisor = Operand(averaging.divisor.value_or(1));
  for (int i = 0; !averaging.divisor && i < extents.rank(); ++i) {
    const Tensor taps = counted_taps(extents[i], sweep[i], used[i], averaging);
    divisor = divisor * (taps.rank() == 0 ? taps : along_axis(taps, i, extents.rank()));
  }
  return as_dtype(sums / divisor, floating_result_dtype({x}));
}

}  // namespace

Sweep rounded_up(Sweep sweep) {
  // With more than `span - 1`, a window could start in the padding.
  for (WindowAxis& window : sweep) {
    window.after = max(window.after, min(window.after + window.stride - 1, window.span() - 1));
  }
  return sweep;
}

Tensor max_pooled(const Tensor& x, const Sweep& sweep, Ties ties) {
  const Pooling how{.windows = parameters_of(sweep), .shares_ties = ties == Ties::shared};
  return described_composite(
      text("max_pool{}d", sweep.size()), {x}, how,
      [&](const std::vector<Tensor>& in) { return maxima_of(in[0], sweep, ties); });
}

std::pair<Tensor, Tensor> max_pooled_with_indices(const Tensor& x, const Sweep& sweep, Ties ties) {
  const Pooling how{.windows = parameters_of(sweep), .result = 1};
  return {max_pooled(x, sweep, ties),
          described_composite(
              text("max_pool{}d", sweep.size()), {x}, how,
              [&](const std::vector<Tensor>& in) { return positions_of_maxima(in[0], sweep); })};
}

Tensor lp_pooled(const Tensor& x, const Sweep& sweep, double p) {
  const Pooling how{.mode = Pooling::Mode::lp, .windows = parameters_of(sweep), .p = p};
  return composite_if_traced(
      text("lp_pool{}d", sweep.size()), {x}, how, [&](const std::vector<Tensor>& in) {
        const Tensor norms = p_norm(windows_of(in[0], sweep, Operand(0)), tap_axes(sweep), p);
        return as_dtype(squeeze(norms, tap_axes(sweep)), floating_result_dtype(in));
      });
}

Tensor average_pooled(const Tensor& x, const Sweep& sweep, const Averaging& averaging) {
  const Pooling how{.mode = Pooling::Mode::average,
                    .windows = parameters_of(sweep),
                    .ceil_mode = averaging.ceil_mode,
                    .count_include_pad = averaging.count_include_pad,
                    .divisor = averaging.divisor.value_or(0)};
  const std::string name = text("avg_pool{}d", sweep.size());
  const auto body = [&](const std::vector<Tensor>& in) {
    return averages_of(in[0], sweep, averaging);
  };
  return averaging.divisor ? composite_if_traced(name, {x}, how, body)
                           : described_composite(name, {x}, how, body);
}

Tensor globally_pooled(const Tensor& x, Pooling::Mode mode, double p) {
  std::vector<int> axes;
  for (int axis = 2; axis < x.rank(); ++axis) axes.push_back(axis);
  const Pooling how{.mode = mode, .shares_ties = mode == Pooling::Mode::max, .p = p};
  return composite_if_traced("global_pool", {x}, how, [&](const std::vector<Tensor>& in) {
    if (mode == Pooling::Mode::lp) return astype(p_norm(in[0], axes, p), x.dtype());
    return mode == Pooling::Mode::max ? max(in[0], axes, keep_dims) : mean(in[0], axes, keep_dims);
  });
}

}  // namespace frontend

namespace {

using namespace frontend;

Sweep checked_sweep(const Tensor& x, int axes, const PerAxis& size, const PoolOptions& options) {
  const Sweep sweep = sweep_over(spatial_extents(x, axes), size, options.stride.value_or(size),
                                 options.padding, options.dilation);
  for (const WindowAxis& window : sweep) {
    const Dim widest = max(window.before, window.after);
    if (!options.padding.is_same && widest > window.span() / 2) {
      refuse("expected a padding of at most half the window's {} elements, got {}", window.span(),
             widest);
    }
  }
  return options.ceil_mode ? rounded_up(sweep) : sweep;
}

Tensor average_pool(const Tensor& x, int axes, const PerAxis& size,
                    const AveragePoolOptions& options) {
  if (options.divisor_override == 0) refuse("expected a divisor other than 0");
  return average_pooled(x, checked_sweep(x, axes, size, {options.stride, options.padding}),
                        {options.ceil_mode, options.count_include_pad, options.divisor_override});
}

Tensor max_unpool(const Tensor& x, int axes, const Tensor& indices, const PerAxis& size,
                  const UnpoolOptions& options) {
  const Shape counts = spatial_extents(x, axes);
  if (indices.shape() != x.shape()) {
    refuse("expected indices of {}, got {}", x.shape(), indices.shape());
  }
  const Sweep sweep = sweep_over(counts, size, options.stride.value_or(size), options.padding, 1);
  Shape extents = options.output_size;
  for (int i = 0; options.output_size.empty() && i < axes; ++i) {
    extents.push_back((counts[i] - 1) * sweep[i].stride + sweep[i].size - 2 * sweep[i].before);
  }
  if (extents.rank() != axes)
    refuse("expected an output size of {} extents, got {}", axes, extents);
  const Shape leading = axes_between(x.shape(), 0, x.rank() - axes);
  const Tensor blank =
      broadcast(literal(ir::Scalar::of(0, x.dtype())), joined(leading, {extents.elements()}));
  const Tensor positions = without_wrapping(flatten(indices, -axes));
  return reshaped(put_along_axis(blank, positions, flatten(x, -axes), -1),
                  joined(leading, extents));
}

}  // namespace

Tensor max_pool1d(const Operand& x, const PerAxis& size, const PoolOptions& options) {
  const OpCall call("max_pool1d", x);
  return max_pooled(x, checked_sweep(x, 1, size, options));
}

Tensor max_pool2d(const Operand& x, const PerAxis& size, const PoolOptions& options) {
  const OpCall call("max_pool2d", x);
  return max_pooled(x, checked_sweep(x, 2, size, options));
}

Tensor max_pool3d(const Operand& x, const PerAxis& size, const PoolOptions& options) {
  const OpCall call("max_pool3d", x);
  return max_pooled(x, checked_sweep(x, 3, size, options));
}

std::pair<Tensor, Tensor> max_pool1d_with_indices(const Operand& x, const PerAxis& size,
                                                  const PoolOptions& options) {
  const OpCall call("max_pool1d_with_indices", x);
  return max_pooled_with_indices(x, checked_sweep(x, 1, size, options));
}

std::pair<Tensor, Tensor> max_pool2d_with_indices(const Operand& x, const PerAxis& size,
                                                  const PoolOptions& options) {
  const OpCall call("max_pool2d_with_indices", x);
  return max_pooled_with_indices(x, checked_sweep(x, 2, size, options));
}

std::pair<Tensor, Tensor> max_pool3d_with_indices(const Operand& x, const PerAxis& size,
                                                  const PoolOptions& options) {
  const OpCall call("max_pool3d_with_indices", x);
  return max_pooled_with_indices(x, checked_sweep(x, 3, size, options));
}

Tensor max_unpool1d(const Operand& x, const Operand& indices, const PerAxis& size,
                    const UnpoolOptions& options) {
  const OpCall call("max_unpool1d", x);
  return max_unpool(x, 1, indices, size, options);
}

Tensor max_unpool2d(const Operand& x, const Operand& indices, const PerAxis& size,
                    const UnpoolOptions& options) {
  const OpCall call("max_unpool2d", x);
  return max_unpool(x, 2, indices, size, options);
}

Tensor max_unpool3d(const Operand& x, const Operand& indices, const PerAxis& size,
                    const UnpoolOptions& options) {
  const OpCall call("max_unpool3d", x);
  return max_unpool(x, 3, indices, size, options);
}

Tensor avg_pool1d(const Operand& x, const PerAxis& size, const AveragePoolOptions& options) {
  const OpCall call("avg_pool1d", x);
  return average_pool(x, 1, size, options);
}

Tensor avg_pool2d(const Operand& x, const PerAxis& size, const AveragePoolOptions& options) {
  const OpCall call("avg_pool2d", x);
  return average_pool(x, 2, size, options);
}

Tensor avg_pool3d(const Operand& x, const PerAxis& size, const AveragePoolOptions& options) {
  const OpCall call("avg_pool3d", x);
  return average_pool(x, 3, size, options);
}

Tensor lp_pool1d(const Operand& x, double p, const PerAxis& size, const PoolOptions& options) {
  const OpCall call("lp_pool1d", x);
  return lp_pooled(x, checked_sweep(x, 1, size, options), p);
}

Tensor lp_pool2d(const Operand& x, double p, const PerAxis& size, const PoolOptions& options) {
  const OpCall call("lp_pool2d", x);
  return lp_pooled(x, checked_sweep(x, 2, size, options), p);
}

Tensor lp_pool3d(const Operand& x, double p, const PerAxis& size, const PoolOptions& options) {
  const OpCall call("lp_pool3d", x);
  return lp_pooled(x, checked_sweep(x, 3, size, options), p);
}

}  // namespace sinter
