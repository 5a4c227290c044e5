#include "frontend/ops/nn/resizing.h"

#include <sinter/ops.h>

#include <algorithm>
#include <cmath>

#include "frontend/ops/nn/checks.h"
#include "frontend/ops/nn/pooling.h"
#include "frontend/ops/nn/sampling.h"
#include "frontend/ops/support/composite.h"
#include "frontend/ops/support/promotion.h"
#include "graph/types/symbolic.h"

namespace sinter {
namespace frontend {
namespace {

using Resizing = ir::ResizeParameters;

/// What is done to one axis.
struct ResizedAxis {
  int axis = 0;
  Dim from;
  Dim to;
  /// Absent if it is the ratio of the extents.
  std::optional<double> scale = std::nullopt;
  /// The region of interest.
  Tensor start = {};
  Tensor end = {};
  Tensor computed_scale = {};

  /// The distance between two elements of the result, in elements of the input.
  Tensor step(DType dtype) const {
    if (scale) return as_dtype(Operand(1 / *scale), dtype);
    return as_dtype(Operand(from), dtype) / to;
  }

  /// How many times longer the result is, if that is a whole number.
  std::optional<Dim> growth() const {
    const std::optional<Dim> times = ir::exact_quotient(to, from);
    return !scale || *scale == std::floor(*scale) ? times : std::nullopt;
  }

  Tensor single_scale() const {
    if (computed_scale.is_defined()) return computed_scale;
    if (scale) return tensor(static_cast<float>(*scale));
    return rounded_quotient(full({}, to, f32), full({}, from, f32));
  }

  /// A whole number that is no less than the step, as `Real` has it.
  template <class Real>
  Dim step_bound() const {
    // The extent was rounded, so the step may be above the ratio.
    if (computed_scale.is_defined()) return 2 * from / max(2 * to - 1, 1) + 1;
    if (!scale) return max(ir::ceil_divide(from, to), 1);
    return ir::Scalar::of(std::ceil(1 / static_cast<Real>(*scale))).to_int64();
  }
};

std::vector<ResizedAxis> resized_axes(const Tensor& x, const Resizing& how, const Tensor& region) {
  std::vector<ResizedAxis> all;
  all.reserve(how.axes.size());
  for (std::size_t i = 0; i < how.axes.size(); ++i) {
    all.push_back({how.axes[i], x.shape(how.axes[i]), how.extents[i],
                   how.scales[i] != 0 ? std::optional(how.scales[i]) : std::nullopt,
                   region.is_defined() ? astype(region[i], f32) : Tensor(),
                   region.is_defined() ? astype(region[how.axes.size() + i], f32) : Tensor()});
  }
  return all;
}

Filter filter_of(const Resizing& how) {
  using enum Interpolation;
  return {how.mode == Resizing::Mode::lanczos ? lanczos
          : how.mode == Resizing::Mode::cubic ? cubic
                                              : linear,
          how.cubic_coefficient, how.exclude_outside};
}

// PyTorch multiplies by the step.

Tensor nearest_as_pytorch(const Tensor& x, const ResizedAxis& each, const Resizing& how) {
  if (const std::optional<Dim> times = each.growth()) return repeat(x, *times, each.axis);
  const Tensor numbers = as_dtype(iota(each.to), f32);
  const Tensor points =
      how.coordinates == Resizing::Coordinates::asymmetric ? numbers : numbers + 0.5;
  return picked(x, each.axis, floor(points * each.step(f32)));
}

Tensor filtered_as_pytorch(const Tensor& x, const ResizedAxis& each, const Resizing& how) {
  if (each.growth() == Dim(1)) return x;
  const bool aligns = how.coordinates == Resizing::Coordinates::align_corners;
  constexpr int most_phases = 4;
  if (const Dim times = each.growth().value_or(0);
      !aligns && !how.antialias && !how.exclude_outside && times.is_constant() &&
      times.value() > 1 && times.value() <= most_phases)
    return enlarged(x, each.axis, static_cast<int>(times.value()), filter_of(how));
  const Tensor numbers = as_dtype(iota(each.to), x.dtype());
  // A result of one element has a step of 0.
  const ResizedAxis between_corners{each.axis, (each.from - 1) * min(each.to - 1, 1),
                                    max(each.to - 1, 1)};
  const ResizedAxis& used = aligns ? between_corners : each;
  const Tensor step = used.step(x.dtype());
  Filter filter = filter_of(how);
  if (how.antialias) {
    filter.stretch = maximum(step, 1);
    filter.stretch_bound = used.step_bound<double>();
  }
  return resampled(x, each.axis,
                   aligns && !how.antialias ? numbers * step : (numbers + 0.5) * step - 0.5,
                   filter);
}

Tensor resize_as_pytorch(const Tensor& x, const std::vector<ResizedAxis>& axes,
                         const Resizing& how) {
  const bool filters = how.mode != Resizing::Mode::nearest;
  Tensor result = filters ? widened(x) : x;
  // The last axis is gathered element by element, so it goes when the others are shortest.
  std::vector<ResizedAxis> order(axes.rbegin(), axes.rend());
  std::ranges::stable_partition(order, [&](const ResizedAxis& each) {
    return each.axis != axes.back().axis && ir::estimate(each.to) < ir::estimate(each.from);
  });
  for (const ResizedAxis& each : order)
    result = (filters ? filtered_as_pytorch : nearest_as_pytorch)(result, each, how);
  return result;
}

// ONNX Runtime divides by the scale, step by step in f32. A model's scale is an f32 that stands for
// a number such as 0.2, and only that rounding gives what its author meant.

/// Where in the input each element of the result lies.
Tensor onnx_positions(const ResizedAxis& each, Resizing::Coordinates coordinates) {
  using enum Resizing::Coordinates;
  const Tensor at = astype(iota(each.to), f32);
  const Tensor from = full({}, each.from, f32);
  const Tensor to = full({}, each.to, f32);
  const Tensor scale = each.single_scale();
  switch (coordinates) {
    case half_pixel: return rounded_quotient(at + 0.5, scale) - 0.5;
    case pytorch_half_pixel: return where(to > 1, rounded_quotient(at + 0.5, scale) - 0.5, 0);
    case half_pixel_symmetric: {
      const Tensor offset = from * 0.5 * (1 - rounded_quotient(to, scale * from));
      return astype(offset + (astype(at, f64) + 0.5) / scale - 0.5, f32);
    }
    case asymmetric: return rounded_quotient(at, scale);
    case tf_half_pixel_for_nn: return rounded_quotient(at + 0.5, scale);
    case align_corners: return where(to > 1, rounded_quotient(at * (from - 1), to - 1), 0);
    default: break;
  }
  const Tensor along = rounded_quotient(at * (each.end - each.start) * (from - 1), to - 1);
  return where(to > 1, each.start * (from - 1) + along, (each.start + each.end) * 0.5 * (from - 1));
}

Tensor onnx_nearest(const Tensor& position, const ResizedAxis& each, Resizing::Rounding rounding) {
  using Rounding = Resizing::Rounding;
  if (rounding == Rounding::ceil_if_shrinking && each.computed_scale.is_defined())
    return where(each.computed_scale < 1, ceil(position), floor(position));
  if (rounding == Rounding::ceil || (rounding == Rounding::ceil_if_shrinking && each.scale < 1))
    return ceil(position);
  Tensor below = floor(position);
  if (rounding == Rounding::floor || rounding == Rounding::ceil_if_shrinking) return below;
  // What is this near to a tie was one, before the division rounded it.
  constexpr double tie = 1e-6;
  const Tensor past_middle = position - below - 0.5;
  return below +
         (rounding == Rounding::round_prefer_floor ? past_middle > tie : past_middle >= -tie);
}

Tensor onnx_filtered(const Tensor& x, const Tensor& position, const ResizedAxis& each,
                     const Resizing& how) {
  if (!is_floating(x.dtype())) {
    fail(
        "cannot interpolate {}, which ONNX Runtime and the specification round differently; cast "
        "it to floats",
        x.dtype());
  }
  Filter filter = filter_of(how);
  if (how.antialias && each.scale < 1 && each.to != 0) {
    filter.stretch = maximum(1 / each.single_scale(), 1);
    filter.stretch_bound = each.step_bound<float>();
  }
  const Tensor wide = widened(x);
  return resampled(wide, each.axis, astype(position, wide.dtype()), filter);
}

/// 0 if the result has the shape of the input, and is therefore a copy of it.
Dim change_of_shape(const std::vector<ResizedAxis>& axes) {
  Dim change = 0;
  for (const ResizedAxis& each : axes) {
    if (each.from == each.to) continue;
    // Such a scale changes any extent but 0. So does a size, unless its scale is 1.
    if (each.scale && (each.scale < 1 || each.scale >= 2)) return 1;
    change = change + max(each.to - each.from, each.from - each.to);
  }
  return change;
}

Tensor resize_as_onnx(const Tensor& given, const std::vector<ResizedAxis>& axes,
                      const Resizing& how) {
  const Dim change = change_of_shape(axes);
  Tensor x = given;
  Tensor is_outside = tensor(false);
  for (const ResizedAxis& each : axes) {
    // An axis that keeps its extent is still sampled anew, at a scale such as 1.1 beside another
    // that changes. Antialiasing alone leaves it as it is.
    const bool has_scale = each.scale || each.computed_scale.is_defined();
    const Dim moves = has_scale && !how.antialias ? change : each.to - each.from;
    if (moves == 0 || each.scale == 1) continue;
    Tensor position = onnx_positions(each, how.coordinates);
    if (!moves.is_constant()) position = where(full({}, moves) == 0, iota(each.to), position);
    if (each.computed_scale.is_defined())
      position = where(each.computed_scale == 1, iota(each.to), position);
    x = how.mode == Resizing::Mode::nearest
            ? picked(x, each.axis, onnx_nearest(position, each, how.rounding))
            : onnx_filtered(x, position, each, how);
    is_outside =
        is_outside || along_axis(position < 0 || position > each.from - 1, each.axis, x.rank());
  }
  const bool crops = how.coordinates == Resizing::Coordinates::tf_crop_and_resize;
  return crops ? where(is_outside, how.extrapolation_value, x) : x;
}

/// The axes, extents and scales.
Resizing sizes_for(const Tensor& x, const InterpolateOptions& options) {
  if (x.rank() < 3) refuse("expected an input of [batch, channels, extents...], got {}", x.shape());
  if (options.size.empty() == options.scale_factor.empty()) {
    refuse("expected either a size or a scale factor, got {}",
           options.size.empty() ? "neither" : "both");
  }
  const int axes = x.rank() - 2;
  const auto given = static_cast<int>(options.size.size() + options.scale_factor.size());
  if (given != 1 && given != axes) {
    refuse("expected one size or factor, or one for each of {} axes, got {}", axes, given);
  }
  Resizing how;
  for (int i = 0; i < axes; ++i) {
    const Dim from = x.shape(i + 2);
    const double scale = options.size.empty() ? options.scale_factor[i % given] : 0;
    const Dim to = options.size.empty() ? scaled_extent(from, scale) : options.size[i % given];
    if (from == 0 || ir::known_at_most(to, 0))
      refuse("expected extents of 1 or more, got {} to be resized to {}", from, to);
    how.axes.push_back(i + 2);
    how.extents.push_back(to);
    how.scales.push_back(scale);
  }
  return how;
}

}  // namespace

Tensor resize(const Tensor& x, const ir::ResizeParameters& how, const Tensor& region,
              const std::vector<Tensor>& computed_scales) {
  // The named operation has no place for them.
  if (std::ranges::any_of(computed_scales, &Tensor::is_defined)) {
    std::vector<ResizedAxis> axes = resized_axes(x, how, region);
    for (std::size_t i = 0; i < axes.size(); ++i) axes[i].computed_scale = computed_scales[i];
    return as_dtype(resize_as_onnx(x, axes, how), x.dtype());
  }
  const auto method =
      how.arithmetic == Resizing::Arithmetic::pytorch ? resize_as_pytorch : resize_as_onnx;
  const auto body = [&](const std::vector<Tensor>& in) {
    return as_dtype(method(in[0], resized_axes(in[0], how, in[1]), how), x.dtype());
  };
  // A whole scale cannot change without the result's shape, and as one node it can join a chain.
  const auto is_whole = [](double scale) { return scale == std::floor(scale); };
  return std::ranges::all_of(how.scales, is_whole)
             ? described_composite("interpolate", {x, region}, how, body)
             : composite_if_traced("interpolate", {x, region}, how, body);
}

}  // namespace frontend

Tensor interpolate(const Operand& x, const InterpolateOptions& options) {
  using namespace frontend;
  using enum Interpolation;
  const OpCall call("interpolate", x);
  const bool filters = options.mode == linear || options.mode == cubic || options.mode == lanczos;
  // The conversion back saturates.
  if (filters && x.dtype() == u8) return astype(interpolate(astype(x, f32), options) + 0.5, u8);
  Resizing how = sizes_for(x, options);
  if (!filters && (options.align_corners || options.antialias)) {
    refuse("expected the linear or cubic mode, or lanczos, with align_corners or antialias");
  }
  if (filters || options.mode == area) check_floating(x, 3);
  if (options.mode == area) return averaged_to(x, how.extents);
  if (filters) {
    how.mode = options.mode == lanczos ? Resizing::Mode::lanczos
               : options.mode == cubic ? Resizing::Mode::cubic
                                       : Resizing::Mode::linear;
    if (options.align_corners) how.coordinates = Resizing::Coordinates::align_corners;
    how.antialias = options.antialias;
    // Lanczos's weights add up to 1 only once they are scaled, which this brings.
    how.exclude_outside = options.antialias || options.mode == lanczos;
    if (options.mode == cubic) how.cubic_coefficient = options.antialias ? -0.5 : -0.75;
  } else {
    how.coordinates = options.mode == nearest ? Resizing::Coordinates::asymmetric
                                              : Resizing::Coordinates::tf_half_pixel_for_nn;
  }
  return resize(x, how);
}

}  // namespace sinter
