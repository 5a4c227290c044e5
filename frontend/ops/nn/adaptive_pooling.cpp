#include <sinter/ops.h>

#include "frontend/ops/nn/pooling.h"
#include "frontend/ops/support/composite.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "graph/types/symbolic.h"

// These pool one axis at a time.
namespace sinter {
namespace {

using namespace frontend;

/// The windows along one axis of a tensor.
struct Bins {
  /// The tensor, with that axis replaced by two: the windows, and the taps of the longest. A
  /// shorter window repeats its last element.
  Tensor elements;
  /// For each window, shaped to broadcast against the pooled tensor.
  Tensor starts;
  Tensor lengths;
  bool are_equal = false;
};

Bins bins_of(const Tensor& x, int axis, const Dim& count) {
  const Dim extent = x.shape(axis);
  if (extent == 0) refuse("expected spatial axes with elements, got {}", x.shape());
  const Tensor numbers = iota(count);
  const Tensor starts = trunc_divide(numbers * extent, count);
  const Tensor ends = trunc_divide((numbers + 1) * extent + (count - 1), count);
  Bins bins{{}, along_axis(starts, axis, x.rank()), along_axis(ends - starts, axis, x.rank())};
  if (const std::optional<Dim> length = ir::exact_quotient(extent, count)) {
    Shape split = x.shape();
    split[axis] = *length;
    split.insert(axis, count);
    bins.elements = reshaped(x, split);
    bins.are_equal = true;
    return bins;
  }
  const Tensor taps = iota(ir::ceil_divide(extent, count) + 1);
  bins.elements = take(x, minimum(expand_dims(starts, 1) + taps, expand_dims(ends, 1) - 1), axis);
  return bins;
}

Shape pooled_extents(const Tensor& x, int axes, const PerAxis& output_size) {
  return for_each_axis("output size", output_size, spatial_extents(x, axes).rank(), 1);
}

/// The last axis goes first, so that of equal maxima the first in row-major order is chosen.
std::vector<Tensor> maxima_in_bins(const Tensor& x, const Shape& extents) {
  const int first = x.rank() - extents.rank();
  const Shape given = axes_between(x.shape(), first, x.rank());
  Tensor values = x;
  Tensor indices = broadcast(reshaped(iota(given.elements()), given), x.shape());
  for (int axis = x.rank(); axis-- > first;) {
    const Bins bins = bins_of(stop_gradient(values), axis, extents[axis - first]);
    const Tensor chosen = bins.starts + argmax(bins.elements, axis + 1);
    values = take_along_axis(values, chosen, axis);
    indices = take_along_axis(indices, chosen, axis);
  }
  return {values, indices};
}

/// The maxima, and if `count` is 2 their positions.
std::vector<Tensor> maxima_to(const Tensor& x, const Shape& extents, int count) {
  return composites_if_traced(
      count, text("adaptive_max_pool{}d", extents.rank()), {x},
      ir::PoolingParameters{.extents = {extents.begin(), extents.end()}},
      [&](const std::vector<Tensor>& in) { return maxima_in_bins(in[0], extents); });
}

std::pair<Tensor, Tensor> maxima_and_positions(const Tensor& x, const Shape& extents) {
  const std::vector<Tensor> both = maxima_to(x, extents, 2);
  return {both[0], both[1]};
}

Tensor means_of_bins(const Tensor& x, const Shape& extents) {
  const int first = x.rank() - extents.rank();
  Tensor result = widened(x);
  if (extents.elements() == 1 && x.shape(-1) != 0) {
    result = mean(flatten(result, first), -1);
    return as_dtype(reshaped(result, joined(result.shape(), extents)), floating_result_dtype({x}));
  }
  for (int axis = first; axis < x.rank(); ++axis) {
    const Bins bins = bins_of(result, axis, extents[axis - first]);
    const Tensor taps = along_axis(iota(bins.elements.shape(axis + 1)), axis + 1, x.rank() + 1);
    const Tensor is_own = taps < expand_dims(bins.lengths, axis + 1);
    result = bins.are_equal ? mean(bins.elements, axis + 1)
                            : sum(where(is_own, bins.elements, 0), axis + 1) / bins.lengths;
  }
  return as_dtype(result, floating_result_dtype({x}));
}

}  // namespace

Tensor frontend::averaged_to(const Tensor& x, const Shape& extents) {
  const ir::PoolingParameters how{.mode = ir::PoolingParameters::Mode::average,
                                  .extents = {extents.begin(), extents.end()}};
  return described_composite(
      text("adaptive_avg_pool{}d", extents.rank()), {x}, how,
      [&](const std::vector<Tensor>& in) { return means_of_bins(in[0], extents); });
}

Tensor adaptive_avg_pool1d(const Operand& x, const PerAxis& output_size) {
  const OpCall call("adaptive_avg_pool1d", x);
  return averaged_to(x, pooled_extents(x, 1, output_size));
}

Tensor adaptive_avg_pool2d(const Operand& x, const PerAxis& output_size) {
  const OpCall call("adaptive_avg_pool2d", x);
  return averaged_to(x, pooled_extents(x, 2, output_size));
}

Tensor adaptive_avg_pool3d(const Operand& x, const PerAxis& output_size) {
  const OpCall call("adaptive_avg_pool3d", x);
  return averaged_to(x, pooled_extents(x, 3, output_size));
}

Tensor adaptive_max_pool1d(const Operand& x, const PerAxis& output_size) {
  const OpCall call("adaptive_max_pool1d", x);
  return maxima_to(x, pooled_extents(x, 1, output_size), 1)[0];
}

Tensor adaptive_max_pool2d(const Operand& x, const PerAxis& output_size) {
  const OpCall call("adaptive_max_pool2d", x);
  return maxima_to(x, pooled_extents(x, 2, output_size), 1)[0];
}

Tensor adaptive_max_pool3d(const Operand& x, const PerAxis& output_size) {
  const OpCall call("adaptive_max_pool3d", x);
  return maxima_to(x, pooled_extents(x, 3, output_size), 1)[0];
}

std::pair<Tensor, Tensor> adaptive_max_pool1d_with_indices(const Operand& x,
                                                           const PerAxis& output_size) {
  const OpCall call("adaptive_max_pool1d_with_indices", x);
  return maxima_and_positions(x, pooled_extents(x, 1, output_size));
}

std::pair<Tensor, Tensor> adaptive_max_pool2d_with_indices(const Operand& x,
                                                           const PerAxis& output_size) {
  const OpCall call("adaptive_max_pool2d_with_indices", x);
  return maxima_and_positions(x, pooled_extents(x, 2, output_size));
}

std::pair<Tensor, Tensor> adaptive_max_pool3d_with_indices(const Operand& x,
                                                           const PerAxis& output_size) {
  const OpCall call("adaptive_max_pool3d_with_indices", x);
  return maxima_and_positions(x, pooled_extents(x, 3, output_size));
}

}  // namespace sinter
