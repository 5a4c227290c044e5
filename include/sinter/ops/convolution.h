#pragma once

#include <sinter/tensor.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

/// Convolution and pooling, in PyTorch's layouts: `x` is [batch, channels, extents...], and its
/// batch axis may be left out. A bias is left out by passing `{}`.
namespace sinter {

/// One number for all spatial axes, such as `2`, or one for each, such as `{2, 1}`.
struct PerAxis {
  PerAxis(std::int64_t value) : values{value} {}
  PerAxis(std::initializer_list<std::int64_t> list) : values(list) {}
  PerAxis(std::vector<std::int64_t> list) : values(std::move(list)) {}

  std::vector<std::int64_t> values;
};

/// What is added around the spatial axes. `1` and `{1, 0}` add as much at both ends.
struct Padding {
  Padding(const PerAxis& widths) : before(widths), after(widths) {}
  Padding(std::int64_t width) : Padding(PerAxis(width)) {}
  Padding(std::initializer_list<std::int64_t> widths) : Padding(PerAxis(widths)) {}
  Padding(std::vector<std::int64_t> widths) : Padding(PerAxis(std::move(widths))) {}

  static Padding uneven(const PerAxis& at_start, const PerAxis& at_end) {
    Padding padding(at_start);
    padding.after = at_end;
    return padding;
  }
  /// As much as gives `ceil(extent / stride)` windows. An odd element goes at the end.
  static Padding same() {
    Padding padding(0);
    padding.is_same = true;
    return padding;
  }

  PerAxis before;
  PerAxis after;
  bool is_same = false;
};

struct ConvolutionOptions {
  PerAxis stride = 1;
  /// Zeros.
  Padding padding = 0;
  PerAxis dilation = 1;
  /// The channels are cut into this many groups that do not see each other.
  std::int64_t groups = 1;
};

/// Cross-correlates `x` [batch, in, extents...] with `weight` [out, in / groups, sizes...], and
/// adds `bias` [out].
SINTER_API Tensor conv1d(const Operand& x, const Operand& weight, const Tensor& bias = {},
                         const ConvolutionOptions& options = {});
SINTER_API Tensor conv2d(const Operand& x, const Operand& weight, const Tensor& bias = {},
                         const ConvolutionOptions& options = {});
SINTER_API Tensor conv3d(const Operand& x, const Operand& weight, const Tensor& bias = {},
                         const ConvolutionOptions& options = {});

struct TransposedConvolutionOptions {
  PerAxis stride = 1;
  /// Cut from the result. `Padding::same()` leaves `extent * stride` elements.
  Padding padding = 0;
  /// Added at the end of the result; less than the stride or the dilation.
  PerAxis output_padding = 0;
  PerAxis dilation = 1;
  std::int64_t groups = 1;
};

/// The transpose of a convolution, with `weight` [in, out / groups, sizes...] and `bias` [out].
SINTER_API Tensor conv_transpose1d(const Operand& x, const Operand& weight, const Tensor& bias = {},
                                   const TransposedConvolutionOptions& options = {});
SINTER_API Tensor conv_transpose2d(const Operand& x, const Operand& weight, const Tensor& bias = {},
                                   const TransposedConvolutionOptions& options = {});
SINTER_API Tensor conv_transpose3d(const Operand& x, const Operand& weight, const Tensor& bias = {},
                                   const TransposedConvolutionOptions& options = {});

struct DeformableConvolutionOptions {
  PerAxis stride = 1;
  Padding padding = 0;
  PerAxis dilation = 1;
  /// Scales what each tap reads: [batch, offset groups * taps, result extents...].
  Tensor mask = {};
};

/// A convolution whose taps are moved by `offset` [batch, offset groups * taps * 2, result
/// extents...], which holds a vertical and a horizontal distance for each. Between pixels it
/// interpolates linearly. The shapes give both numbers of groups.
SINTER_API Tensor deform_conv2d(const Operand& x, const Operand& offset, const Operand& weight,
                                const Tensor& bias = {},
                                const DeformableConvolutionOptions& options = {});

struct FoldOptions {
  PerAxis stride = 1;
  Padding padding = 0;
  PerAxis dilation = 1;
};

/// The windows of `x` [batch, channels, extents...] as columns: [batch, channels * taps, windows].
/// There are as many spatial axes as `size` has numbers, or two if it has one.
SINTER_API Tensor unfold(const Operand& x, const PerAxis& size, const FoldOptions& options = {});
/// The transpose of `unfold`: adds such columns up into [batch, channels, extents...].
SINTER_API Tensor fold(const Operand& columns, const Shape& extents, const PerAxis& size,
                       const FoldOptions& options = {});

struct PoolOptions {
  /// The window's size if not given.
  std::optional<PerAxis> stride = std::nullopt;
  /// At most half of what a window spans.
  Padding padding = 0;
  PerAxis dilation = 1;
  /// Keeps a last window that reaches past the end, unless it starts in the padding there.
  bool ceil_mode = false;
};

/// The greatest value in each window. The gradient goes to the first maximum.
SINTER_API Tensor max_pool1d(const Operand& x, const PerAxis& size,
                             const PoolOptions& options = {});
SINTER_API Tensor max_pool2d(const Operand& x, const PerAxis& size,
                             const PoolOptions& options = {});
SINTER_API Tensor max_pool3d(const Operand& x, const PerAxis& size,
                             const PoolOptions& options = {});
/// The same, and the i64 position of each maximum among the flattened spatial axes of `x`.
SINTER_API std::pair<Tensor, Tensor> max_pool1d_with_indices(const Operand& x, const PerAxis& size,
                                                             const PoolOptions& options = {});
SINTER_API std::pair<Tensor, Tensor> max_pool2d_with_indices(const Operand& x, const PerAxis& size,
                                                             const PoolOptions& options = {});
SINTER_API std::pair<Tensor, Tensor> max_pool3d_with_indices(const Operand& x, const PerAxis& size,
                                                             const PoolOptions& options = {});

struct UnpoolOptions {
  std::optional<PerAxis> stride = std::nullopt;
  PerAxis padding = 0;
  /// The spatial extents of the result; if not given, the least that pool to those of `x`.
  Shape output_size = {};
};

/// Puts each element of `x` back where `indices` says that it came from, among zeros.
SINTER_API Tensor max_unpool1d(const Operand& x, const Operand& indices, const PerAxis& size,
                               const UnpoolOptions& options = {});
SINTER_API Tensor max_unpool2d(const Operand& x, const Operand& indices, const PerAxis& size,
                               const UnpoolOptions& options = {});
SINTER_API Tensor max_unpool3d(const Operand& x, const Operand& indices, const PerAxis& size,
                               const UnpoolOptions& options = {});

struct AveragePoolOptions {
  std::optional<PerAxis> stride = std::nullopt;
  Padding padding = 0;
  bool ceil_mode = false;
  /// Whether padding counts as zeros. What `ceil_mode` reaches beyond it never counts.
  bool count_include_pad = true;
  /// Divides each sum, in place of the number of elements.
  std::optional<std::int64_t> divisor_override = std::nullopt;
};

/// The mean of each window.
SINTER_API Tensor avg_pool1d(const Operand& x, const PerAxis& size,
                             const AveragePoolOptions& options = {});
SINTER_API Tensor avg_pool2d(const Operand& x, const PerAxis& size,
                             const AveragePoolOptions& options = {});
SINTER_API Tensor avg_pool3d(const Operand& x, const PerAxis& size,
                             const AveragePoolOptions& options = {});

/// The p-norm of each window, for a `p` above 0. Where that is 0, so is the gradient.
SINTER_API Tensor lp_pool1d(const Operand& x, double p, const PerAxis& size,
                            const PoolOptions& options = {});
SINTER_API Tensor lp_pool2d(const Operand& x, double p, const PerAxis& size,
                            const PoolOptions& options = {});
SINTER_API Tensor lp_pool3d(const Operand& x, double p, const PerAxis& size,
                            const PoolOptions& options = {});

/// Pools to the given extents. Window i of n covers from `floor(i * extent / n)` up to
/// `ceil((i + 1) * extent / n)`.
SINTER_API Tensor adaptive_avg_pool1d(const Operand& x, const PerAxis& output_size);
SINTER_API Tensor adaptive_avg_pool2d(const Operand& x, const PerAxis& output_size);
SINTER_API Tensor adaptive_avg_pool3d(const Operand& x, const PerAxis& output_size);
SINTER_API Tensor adaptive_max_pool1d(const Operand& x, const PerAxis& output_size);
SINTER_API Tensor adaptive_max_pool2d(const Operand& x, const PerAxis& output_size);
SINTER_API Tensor adaptive_max_pool3d(const Operand& x, const PerAxis& output_size);
SINTER_API std::pair<Tensor, Tensor> adaptive_max_pool1d_with_indices(const Operand& x,
                                                                      const PerAxis& output_size);
SINTER_API std::pair<Tensor, Tensor> adaptive_max_pool2d_with_indices(const Operand& x,
                                                                      const PerAxis& output_size);
SINTER_API std::pair<Tensor, Tensor> adaptive_max_pool3d_with_indices(const Operand& x,
                                                                      const PerAxis& output_size);

}  // namespace sinter
