#include <sinter/ops.h>

#include "frontend/ops/nn/checks.h"
#include "frontend/ops/nn/sampling.h"
#include "frontend/ops/nn/windows.h"
#include "frontend/ops/support/composite.h"
#include "frontend/ops/support/promotion.h"
#include "graph/types/symbolic.h"

namespace sinter {
namespace {

using namespace frontend;

bool is_filtered(Interpolation mode) {
  return mode == Interpolation::linear || mode == Interpolation::cubic;
}

/// The centres of `extent` elements, between -1 and 1.
Tensor normalized_centres(const Dim& extent, DType dtype, const AffineGridOptions& options) {
  const Tensor from_middle = as_dtype(2 * iota(extent) - (extent - 1), dtype);
  return from_middle / (options.align_corners ? max(extent - 1, 1) : extent);
}

/// Splits the last three axes of `x` into `parts`, orders those, and merges them into `merged`.
Tensor regrouped(const Tensor& x, const Shape& parts, std::vector<int> order, const Shape& merged) {
  const Shape leading = axes_between(x.shape(), 0, x.rank() - 3);
  const Tensor split = reshaped(x, joined({leading.elements()}, parts));
  return reshaped(permuted(split, std::move(order)), joined(leading, merged));
}

void check_shuffled(const Tensor& x, std::int64_t factor) {
  if (x.rank() < 3) refuse("expected [..., channels, height, width], got {}", x.shape());
  for_each_axis("factor", factor, 1, 1);
}

}  // namespace

Tensor frontend::grid_sampled(const Tensor& x, const Tensor& grid, const GridSampleOptions& options,
                              NearestRounding rounding) {
  check_floating(x, 3);
  if (options.mode == Interpolation::area || options.mode == Interpolation::lanczos)
    refuse("expected a mode other than area or lanczos");
  const int axes = x.rank() - 2;
  if (!is_floating(grid.dtype()) || grid.rank() < 2 || grid.shape(0) != x.shape(0) ||
      grid.shape(-1) != axes) {
    refuse("expected a floating grid of [{}, extents..., {}], got {}", x.shape(0), axes,
           type_of(grid));
  }
  const Shape extents = axes_between(grid.shape(), 1, grid.rank() - 1);
  const Tensor points = reshaped(widened(grid), {x.shape(0), extents.elements(), axes});
  std::vector<Tensor> coordinates;
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Dim extent = x.shape(axis);
    if (extent == 0) refuse("expected spatial axes with elements, got {}", x.shape());
    const Tensor from_start = points[{ellipsis, x.rank() - 1 - axis}] + 1;
    coordinates.push_back(options.align_corners ? from_start * 0.5 * (extent - 1)
                                                : (from_start * extent - 1) * 0.5);
    if (!is_filtered(options.mode) && rounding == NearestRounding::before_mirroring)
      coordinates.back() = round(coordinates.back());
  }
  const Tensor read = as_dtype(sampled(x, coordinates, options), x.dtype());
  return reshaped(read, joined({x.shape(0), x.shape(1)}, extents));
}

Tensor grid_sample(const Operand& x, const Operand& grid, const GridSampleOptions& options) {
  const OpCall call("grid_sample", x);
  const Hash settings = hash_of(options.mode, options.padding_mode, options.align_corners);
  return one_node_if_lazy("grid_sample", {x, grid}, settings, [&](const std::vector<Tensor>& in) {
    return grid_sampled(in[0], in[1], options, NearestRounding::after_mirroring);
  });
}

Tensor affine_grid(const Operand& theta, const Shape& size, const AffineGridOptions& options) {
  const OpCall call("affine_grid", theta);
  const int axes = size.rank() - 2;
  if (axes < 1) refuse("expected a size of [batch, channels, extents...], got {}", size);
  check_floating(theta, 0);
  check_parameter("theta", theta, {size[0], axes, axes + 1});
  // The matrices' columns, each [batch, 1..., axes].
  const Shape layout = joined(joined({size[0]}, std::vector<Dim>(axes, 1)), {axes});
  const Tensor wide = widened(theta);
  const auto column = [&](int i) { return reshaped(narrow(wide, 2, i, 1), layout); };
  Tensor grid = column(axes);
  for (int i = 0; i < axes; ++i) {
    const Tensor centres = normalized_centres(size[i + 2], wide.dtype(), options);
    grid = grid + column(axes - 1 - i) * along_axis(centres, i + 1, axes + 2);
  }
  return as_dtype(grid, theta.dtype());
}

Tensor pixel_shuffle(const Operand& x, std::int64_t factor) {
  const OpCall call("pixel_shuffle", x);
  check_shuffled(x, factor);
  if (x.shape(-3) % (factor * factor) != 0) {
    refuse("expected a multiple of {} channels, got {}", factor * factor, x.shape());
  }
  const Dim channels = x.shape(-3) / (factor * factor);
  return regrouped(x, {channels, factor, factor, x.shape(-2), x.shape(-1)}, {0, 1, 4, 2, 5, 3},
                   {channels, x.shape(-2) * factor, x.shape(-1) * factor});
}

Tensor pixel_unshuffle(const Operand& x, std::int64_t factor) {
  const OpCall call("pixel_unshuffle", x);
  check_shuffled(x, factor);
  const Dim height = x.shape(-2) / factor;
  const Dim width = x.shape(-1) / factor;
  for (const Dim& rest : {x.shape(-2) % factor, x.shape(-1) % factor}) {
    if (ir::known_at_most(1, rest)) {
      refuse("expected a height and a width that are multiples of {}, got {}", factor, x.shape());
    }
  }
  return regrouped(x, {x.shape(-3), height, factor, width, factor}, {0, 1, 3, 5, 2, 4},
                   {x.shape(-3) * factor * factor, height, width});
}

}  // namespace sinter
