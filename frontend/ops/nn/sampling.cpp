#include "frontend/ops/nn/sampling.h"

#include <sinter/ops.h>

#include <cmath>

#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter::frontend {
namespace {

/// The elements that a filter reads around each coordinate, and their weights.
struct Taps {
  Tensor positions;
  Tensor weights;
};

/// Keys' cubic convolution kernel, or a triangle.
Tensor weight_at(const Tensor& distance, const Filter& filter) {
  if (filter.mode != Interpolation::cubic) return where(distance > 1, 0, 1 - distance);
  const double a = filter.cubic_coefficient;
  const Tensor near = ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  const Tensor far = (((distance - 5) * distance + 8) * distance - 4) * a;
  return where(distance <= 1, near, where(distance > 2, 0, far));
}

/// The taps run along `axis` of `coordinates`, whose extent is 1.
Taps taps_around(const Tensor& coordinates, int axis, const Filter& filter) {
  const Dim reach = (filter.mode == Interpolation::cubic ? 2 : 1) * filter.stretch_bound;
  const Tensor steps = along_axis(iota(2 * reach) - (reach - 1), axis, coordinates.rank());
  const Tensor start = floor(stop_gradient(coordinates));
  const Tensor ahead = steps - (coordinates - start);
  // `abs` would lose the slope at whole coordinates, where deformable convolutions start out.
  const Tensor distance = where(steps > 0, ahead, -ahead);
  return {start + steps,
          weight_at(filter.stretch.is_defined() ? distance / filter.stretch : distance, filter)};
}

Tensor is_outside(const Tensor& positions, const Dim& extent) {
  return (positions < 0) | (positions > extent - 1);
}

Tensor clamped_indices(const Tensor& positions, const Dim& extent) {
  return minimum(maximum(as_dtype(positions, i64), 0), extent - 1);
}

/// Brings coordinates into the axis. At its ends, their gradient is 0.
Tensor folded_inside(const Tensor& coordinates, const Dim& extent,
                     const GridSampleOptions& options) {
  if (options.padding_mode == GridPadding::zeros) return coordinates;
  Tensor inside = coordinates;
  if (options.padding_mode == GridPadding::reflection) {
    const double mirror = options.align_corners ? 0 : -0.5;
    const Dim span = max(options.align_corners ? extent - 1 : extent, 1);
    const Tensor past = fmod(abs(coordinates - mirror), 2 * span);
    inside = where(past < span, past, 2 * span - past) + mirror;
  }
  return where(inside <= 0, 0, where(inside >= extent - 1, extent - 1, inside));
}

Taps grid_taps(const Tensor& coordinates, int axis, const Dim& extent,
               const GridSampleOptions& options) {
  if (options.mode == Interpolation::cubic) {
    const Taps taps = taps_around(coordinates, axis, {.mode = options.mode});
    return {folded_inside(taps.positions, extent, options), taps.weights};
  }
  const Tensor inside = folded_inside(coordinates, extent, options);
  if (options.mode == Interpolation::linear) return taps_around(inside, axis, {});
  return {round(inside), Operand(1)};
}

/// Element i is element i + `distance` of `x` along `axis`, or the outermost one.
Tensor shifted_within(Tensor x, int axis, int distance) {
  const Dim edge = min(x.shape(axis), 1);
  const Dim rest = x.shape(axis) - edge;
  for (; distance > 0; --distance)
    x = concatenate({slice_along(x, axis, edge, rest), slice_along(x, axis, rest, edge)}, axis);
  for (; distance < 0; ++distance)
    x = concatenate({slice_along(x, axis, 0, edge), slice_along(x, axis, 0, rest)}, axis);
  return x;
}

}  // namespace

Dim scaled_extent(const Dim& extent, double factor) {
  constexpr double largest_factor = 1 << 24;
  if (!(factor > 0 && factor <= largest_factor)) {
    refuse("expected a scale factor above 0 and up to 2^24, got {}", factor);
  }
  if (extent.is_constant()) {
    return ir::Scalar::of(std::floor(static_cast<double>(extent.value()) * factor), f64).to_int64();
  }
  for (std::int64_t denominator = 1; denominator <= 1 << 16; denominator *= 2) {
    const double numerator = factor * static_cast<double>(denominator);
    if (numerator == std::floor(numerator)) {
      return extent * static_cast<std::int64_t>(numerator) / denominator;
    }
  }
  refuse("expected a scale factor that is a multiple of 2^-16 for the symbolic extent {}, got {}",
         extent, factor);
}

Tensor rounded_quotient(const Tensor& a, const Operand& b) {
  return astype(astype(a, f64) / astype(b, f64), f32);
}

Tensor picked(const Tensor& x, int axis, const Tensor& positions) {
  return take(x, clamped_indices(positions, x.shape(axis)), axis);
}

Tensor resampled(const Tensor& x, int axis, const Tensor& coordinates, const Filter& filter) {
  axis = resolve_axis(axis, x.shape());
  const Tensor wide = widened(x);
  auto [positions, weights] = taps_around(expand_dims(coordinates, 0), 0, filter);
  if (filter.exclude_outside) weights = where(is_outside(positions, x.shape(axis)), 0, weights);
  if (filter.exclude_outside || filter.stretch.is_defined()) {
    weights = weights / sum(weights, 0, keep_dims);
  }
  const Shape later = std::vector<Dim>(x.rank() - axis - 1, 1);
  weights = reshaped(as_dtype(weights, wide.dtype()), joined(weights.shape(), later));
  const Tensor read = picked(wide, axis, positions);
  // A widened filter has spare taps, which must not spread an infinity.
  return sum((filter.stretch.is_defined() ? where(weights == 0, 0, read) : read) * weights, axis);
}

Tensor enlarged(const Tensor& x, int axis, int times, const Filter& filter) {
  const int reach = filter.mode == Interpolation::cubic ? 2 : 1;
  std::vector<Tensor> phases;
  for (int phase = 0; phase < times; ++phase) {
    const double centre = (phase + 0.5) / times - 0.5;
    const int start = centre < 0 ? -1 : 0;
    Tensor sum;
    for (int tap = start + 1 - reach; tap <= start + reach; ++tap) {
      const Tensor weight = weight_at(as_dtype(Operand(std::abs(tap - centre)), x.dtype()), filter);
      const Tensor term = shifted_within(x, axis, tap) * weight;
      sum = sum.is_defined() ? sum + term : term;
    }
    phases.push_back(sum);
  }
  return reshaped(stack(phases, axis + 1), with_extent(x.shape(), axis, x.shape(axis) * times));
}

Tensor sampled(const Tensor& x, const std::vector<Tensor>& coordinates,
               const GridSampleOptions& options) {
  // All of these are [batch, 1, taps along each spatial axis..., points].
  const int axes = x.rank() - 2;
  const Dim points = coordinates[0].shape(1);
  const Shape layout = joined(joined({x.shape(0)}, std::vector<Dim>(axes + 1, 1)), {points});
  Tensor indices = Operand(0);
  Tensor weights = Operand(1);
  Tensor is_blank = Operand(false);
  std::vector<int> tap_axes;
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Dim extent = x.shape(axis);
    const Taps taps = grid_taps(reshaped(coordinates[axis - 2], layout), axis, extent, options);
    indices = indices * extent + clamped_indices(taps.positions, extent);
    weights = weights * taps.weights;
    is_blank = is_blank | is_outside(taps.positions, extent);
    tap_axes.push_back(axis);
  }
  Shape each_channel = indices.shape();
  each_channel[1] = x.shape(1);
  const Tensor read = take_along_axis(flatten(widened(x), 2), flatten(indices, 2), 2);
  const Tensor terms = reshaped(read, each_channel) * as_dtype(weights, read.dtype());
  return sum(where(is_blank, 0, terms), tap_axes);
}

}  // namespace sinter::frontend
