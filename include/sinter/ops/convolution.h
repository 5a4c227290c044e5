#pragma once

#include <sinter/tensor.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

/// Convolution and pooling, in PyTorch's layouts. The batch axis of `x` may be left out.
namespace sinter {

/// One number for all spatial axes, such as `2`, or one for each, such as `{2, 1}`.
struct PerAxis {
  PerAxis(std::int64_t value) : values{value} {}
  PerAxis(std::initializer_list<std::int64_t> list) : values(list) {}
  PerAxis(std::vector<std::int64_t> list) : values(std::move(list)) {}

  std::vector<std::int64_t> values;
};

struct ConvolutionOptions {
  PerAxis stride = 1;
  /// Zeros added at both ends.
  PerAxis padding = 0;
  PerAxis dilation = 1;
  /// The channels are cut into this many groups that do not see each other.
  std::int64_t groups = 1;
};

/// Cross-correlates `x` [batch, in, length] with `weight` [out, in / groups, size], and adds `bias`
/// [out] unless it is `{}`.
SINTER_API Tensor conv1d(const Operand& x, const Operand& weight, const Tensor& bias = {},
                         const ConvolutionOptions& options = {});
/// The same for `x` [batch, in, height, width] and `weight` [out, in / groups, rows, columns].
SINTER_API Tensor conv2d(const Operand& x, const Operand& weight, const Tensor& bias = {},
                         const ConvolutionOptions& options = {});

struct PoolOptions {
  /// The window's size if not given.
  std::optional<PerAxis> stride = std::nullopt;
  /// Added at both ends; at most half the window's size.
  PerAxis padding = 0;
};

/// The greatest value in each window of `x` [batch, channels, height, width]. The gradient goes to
/// the first maximum of each window.
SINTER_API Tensor max_pool2d(const Operand& x, const PerAxis& size,
                             const PoolOptions& options = {});
/// The mean of each window. Padding counts as zeros.
SINTER_API Tensor avg_pool2d(const Operand& x, const PerAxis& size,
                             const PoolOptions& options = {});

}  // namespace sinter
