#include <sinter/ops.h>

#include <algorithm>
#include <numeric>

#include "frontend/ops/support/composite.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "graph/types/dtype.h"

namespace sinter {
namespace {

using namespace frontend;

/// How a window moves over the last axes of a tensor: one entry for each.
struct Sweep {
  std::vector<std::int64_t> size;
  std::vector<std::int64_t> stride;
  std::vector<std::int64_t> padding;
  std::vector<std::int64_t> dilation;
};

std::vector<std::int64_t> for_each_axis(const char* name, const PerAxis& given, int axes,
                                        std::int64_t least) {
  std::vector<std::int64_t> values = given.values;
  if (values.size() == 1) values.assign(axes, given.values[0]);
  if (std::ssize(values) != axes) {
    refuse("expected one {}, or one for each of {} axes, got {}", name, axes, values.size());
  }
  for (const std::int64_t value : values) {
    if (value < least) refuse("expected a {} of {} or more, got {}", name, least, value);
  }
  return values;
}

/// [..., extents...] to [..., windows..., sizes...].
Tensor windows_of(const Tensor& x, const Sweep& sweep, const Tensor& filler) {
  const int first = x.rank() - static_cast<int>(sweep.size.size());
  std::vector<PadWidth> widths(first);
  for (const std::int64_t width : sweep.padding) widths.push_back({width, width});
  Tensor result = pad(x, widths, filler);
  for (int axis = first; axis < x.rank(); ++axis) {
    const int i = axis - first;
    const ir::WindowAttributes window{axis, result.shape(axis), sweep.size[i], sweep.stride[i],
                                      sweep.dilation[i]};
    result = record(ir::Op::window, {result}, window);
  }
  return result;
}

/// For each sample and group: [outputs, inputs * taps] by [inputs * taps, positions], whose product
/// is in the result's layout already.
Tensor correlate(const Tensor& x, const Tensor& weight, const Sweep& sweep, std::int64_t groups) {
  const int axes = static_cast<int>(sweep.size.size());
  const Shape batch = axes_between(x.shape(), 0, x.rank() - axes - 1);
  const Tensor windows = windows_of(x, sweep, Operand(0));
  const Shape positions = axes_between(windows.shape(), x.rank() - axes, x.rank());
  std::vector<int> taps_first(windows.rank());
  std::iota(taps_first.begin(), taps_first.end(), 0);
  std::rotate(taps_first.end() - axes - axes, taps_first.end() - axes, taps_first.end());
  const Dim depth = axes_between(weight.shape(), 1, weight.rank()).elements();
  const Tensor columns =
      reshaped(permuted(windows, taps_first), joined(batch, {groups, depth, positions.elements()}));
  const Tensor filters = reshaped(weight, {groups, weight.shape(0) / groups, depth});
  return reshaped(matmul(filters, columns), joined(joined(batch, {weight.shape(0)}), positions));
}

Tensor convolve(const char* name, int axes, const Tensor& x, const Tensor& weight,
                const Tensor& bias, const ConvolutionOptions& options) {
  if ((x.rank() != axes + 1 && x.rank() != axes + 2) || weight.rank() != axes + 2) {
    refuse("expected an input of rank {} or {} and a weight of rank {}, got {} and {}", axes + 1,
           axes + 2, axes + 2, x.shape(), weight.shape());
  }
  const std::int64_t groups = options.groups;
  if (groups < 1 || weight.shape(0) % groups != 0) {
    refuse("expected a number of groups that divides the {} output channels, got {}",
           weight.shape(0), groups);
  }
  if (x.shape(-axes - 1) != weight.shape(1) * groups) {
    refuse("expected {} input channels for a weight of {} with groups = {}, got {}",
           weight.shape(1) * groups, weight.shape(), groups, x.shape());
  }
  if (bias.is_defined() && bias.shape() != Shape{weight.shape(0)}) {
    refuse("expected a bias of [{}], got {}", weight.shape(0), bias.shape());
  }
  Sweep sweep{{},
              for_each_axis("stride", options.stride, axes, 1),
              for_each_axis("padding", options.padding, axes, 0),
              for_each_axis("dilation", options.dilation, axes, 1)};
  for (const Dim& size : axes_between(weight.shape(), 2, weight.rank())) {
    if (!size.is_constant()) refuse("expected a kernel of constant size, got {}", weight.shape());
    sweep.size.push_back(size.value());
  }
  const DType dtype = result_dtype({x, weight, bias.is_defined() ? bias : weight});
  return composite(name, {x, weight, bias}, [&](const std::vector<Tensor>& inputs) {
    const auto wide = [&](int input) { return as_dtype(inputs[input], ir::compute_dtype(dtype)); };
    const Tensor sums = correlate(wide(0), wide(1), sweep, groups);
    return as_dtype(inputs[2].is_defined() ? sums + along_axis(wide(2), 0, axes + 1) : sums, dtype);
  });
}

Sweep pooling_sweep(const Tensor& x, const PerAxis& size, const PoolOptions& options) {
  if (x.rank() != 3 && x.rank() != 4) {
    refuse("expected an input of [batch, channels, height, width], got {}", x.shape());
  }
  Sweep sweep{for_each_axis("size", size, 2, 1),
              for_each_axis("stride", options.stride.value_or(size), 2, 1),
              for_each_axis("padding", options.padding, 2, 0),
              {1, 1}};
  for (std::size_t i = 0; i < 2; ++i) {
    if (sweep.padding[i] > sweep.size[i] / 2) {
      refuse("expected a padding of at most half the size {}, got {}", sweep.size[i],
             sweep.padding[i]);
    }
  }
  return sweep;
}

}  // namespace

Tensor conv1d(const Operand& x, const Operand& weight, const Tensor& bias,
              const ConvolutionOptions& options) {
  const OpCall call("conv1d", x);
  return convolve("conv1d", 1, x, weight, bias, options);
}

Tensor conv2d(const Operand& x, const Operand& weight, const Tensor& bias,
              const ConvolutionOptions& options) {
  const OpCall call("conv2d", x);
  return convolve("conv2d", 2, x, weight, bias, options);
}

Tensor max_pool2d(const Operand& x, const PerAxis& size, const PoolOptions& options) {
  const OpCall call("max_pool2d", x);
  const Sweep sweep = pooling_sweep(x, size, options);
  const Tensor windows = flatten(windows_of(x, sweep, literal(ir::Scalar::lowest(x.dtype()))), -2);
  // `max` would share the gradient among ties.
  return squeeze(take_along_axis(windows, argmax(windows, -1, keep_dims), -1), -1);
}

Tensor avg_pool2d(const Operand& x, const PerAxis& size, const PoolOptions& options) {
  const OpCall call("avg_pool2d", x);
  return mean(windows_of(x, pooling_sweep(x, size, options), Operand(0)), {-2, -1});
}

}  // namespace sinter
