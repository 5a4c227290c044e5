#pragma once

#include <sinter/tensor.h>

#include <cstdint>
#include <vector>

/// Resizing and warping of `x` [batch, channels, extents...], with any number of spatial axes.
namespace sinter {

enum class Interpolation : std::uint8_t {
  nearest,        ///< In `interpolate`, the element at `floor(i / scale)`, as in PyTorch.
  nearest_exact,  ///< The element whose centre is nearest.
  linear,         ///< PyTorch's linear, bilinear and trilinear.
  cubic,
  area,  ///< Adaptive average pooling; only in `interpolate`.
  /// A windowed sinc of three lobes; only in `interpolate`. With `antialias`, it is Pillow's.
  lanczos,
};

struct InterpolateOptions {
  /// Give `size` or `scale_factor`, with one entry for all spatial axes or one for each.
  Shape size = {};
  /// The extents become `floor(extent * factor)`.
  std::vector<double> scale_factor = {};
  Interpolation mode = Interpolation::nearest;
  /// For the filters: the centres of the outermost elements line up, and not their edges.
  bool align_corners = false;
  /// For the filters: widens them when shrinking, as Pillow does.
  bool antialias = false;
};

/// The nearest modes take any dtype, and the others floats. The filters also take u8, which they
/// compute in f32 and round once.
SINTER_API Tensor interpolate(const Operand& x, const InterpolateOptions& options);

/// What lies outside the image: zeros, its outermost elements, or its mirror image.
enum class GridPadding : std::uint8_t { zeros, border, reflection };

struct GridSampleOptions {
  Interpolation mode = Interpolation::linear;
  GridPadding padding_mode = GridPadding::zeros;
  /// Whether -1 and 1 are the centres of the outermost elements, and not their edges.
  bool align_corners = false;
};

/// Reads `x` at the points of `grid` [batch, result extents..., spatial axes], which gives [batch,
/// channels, result extents...]. A point's coordinates run from -1 to 1 and start with the last
/// axis: (x, y) or (x, y, z).
SINTER_API Tensor grid_sample(const Operand& x, const Operand& grid,
                              const GridSampleOptions& options = {});

struct AffineGridOptions {
  bool align_corners = false;
};
/// The grid that the matrices `theta` [batch, 2, 3] or [batch, 3, 4] make of a result whose shape
/// is `size`: [batch, channels, extents...].
SINTER_API Tensor affine_grid(const Operand& theta, const Shape& size,
                              const AffineGridOptions& options = {});

/// [..., channels * factor * factor, height, width] to [..., channels, height * factor, width *
/// factor], and back.
SINTER_API Tensor pixel_shuffle(const Operand& x, std::int64_t factor);
SINTER_API Tensor pixel_unshuffle(const Operand& x, std::int64_t factor);

}  // namespace sinter
