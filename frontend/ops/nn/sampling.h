#pragma once

#include <sinter/ops/resampling.h>

#include <vector>

/// Reading a tensor between its elements. Coordinates are floats, with element i at i.
namespace sinter::frontend {

/// `floor(extent * factor)`. For a symbolic extent, throws unless `factor` is a multiple of 2^-16.
Dim scaled_extent(const Dim& extent, double factor);

/// `a / b` in f32, rounded as IEEE 754 says, for a position. Vulkan's own division may be off.
Tensor rounded_quotient(const Tensor& a, const Operand& b);

/// The elements of `x` along `axis` at `positions` [count]: whole numbers of any dtype, which are
/// clamped to the axis.
Tensor picked(const Tensor& x, int axis, const Tensor& positions);

struct Filter {
  /// Linear or cubic.
  Interpolation mode = Interpolation::linear;
  double cubic_coefficient = -0.75;
  /// Taps outside the axis are left out, where they would otherwise repeat the outermost element.
  bool exclude_outside = false;
  /// For antialiasing: a number of 1 or more that widens the filter, such as `Operand(2.5)`, and a
  /// whole number that is no less.
  Tensor stretch = {};
  Dim stretch_bound = 1;
};
/// The floating `x` along `axis` at `coordinates` [count]. The weights are scaled to sum to 1. The
/// result is f32 for half types, so that several axes round once.
Tensor resampled(const Tensor& x, int axis, const Tensor& coordinates, const Filter& filter);

/// The same for f32 or f64 at the centres of `times` equal parts of each element, with neither
/// `exclude_outside` nor a stretch. Neither it nor its gradient goes through indices.
Tensor enlarged(const Tensor& x, int axis, int times, const Filter& filter);

/// `x` [batch, channels, extents...] at points, given by one tensor [batch, points] for each
/// spatial axis, as [batch, channels, points] in f32 or f64. `align_corners` places the mirrors of
/// reflection.
Tensor sampled(const Tensor& x, const std::vector<Tensor>& coordinates,
               const GridSampleOptions& options);

/// It decides where a tie falls in a mirror image. PyTorch rounds after, and ONNX before.
enum class NearestRounding : std::uint8_t { after_mirroring, before_mirroring };
/// `grid_sample`.
Tensor grid_sampled(const Tensor& x, const Tensor& grid, const GridSampleOptions& options,
                    NearestRounding rounding);

}  // namespace sinter::frontend
