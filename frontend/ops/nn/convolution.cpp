#include "frontend/ops/nn/convolution.h"

#include <sinter/ops.h>

#include <algorithm>

#include "frontend/ops/nn/checks.h"
#include "frontend/ops/nn/sampling.h"
#include "frontend/ops/support/composite.h"
#include "frontend/ops/support/promotion.h"
#include "graph/types/dtype.h"
#include "graph/types/symbolic.h"
#include "passes/named/convolution.h"

namespace sinter {
namespace frontend {
namespace {

using Tensors = std::vector<Tensor>;

int axes_of(const Sweep& sweep) {
  return static_cast<int>(sweep.size());
}

/// The axes of `x` that come before its channels.
Shape batch_of(const Tensor& x, int axes) {
  return axes_between(x.shape(), 0, x.rank() - axes - 1);
}

Dim elements_from(const Tensor& x, int first) {
  return axes_between(x.shape(), first, x.rank()).elements();
}

void check_ranks(const Tensor& x, const Tensor& weight, int axes) {
  if ((x.rank() != axes + 1 && x.rank() != axes + 2) || weight.rank() != axes + 2) {
    refuse("expected an input of rank {} or {} and a weight of rank {}, got {} and {}", axes + 1,
           axes + 2, axes + 2, x.shape(), weight.shape());
  }
}

void check_groups(const Tensor& weight, std::int64_t groups, const char* side) {
  if (groups < 1 || weight.shape(0) % groups != 0) {
    refuse("expected a number of groups that divides the {} {} channels, got {}", weight.shape(0),
           side, groups);
  }
}

void check_channels(const Tensor& x, const Tensor& weight, std::int64_t groups, const Dim& wanted) {
  if (x.shape(1 - weight.rank()) != wanted) {
    refuse("expected {} input channels for a weight of {} with groups = {}, got {}", wanted,
           weight.shape(), groups, x.shape());
  }
}

DType common_dtype(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const DType dtype = result_dtype({x, weight, bias.is_defined() ? bias : weight});
  expect_real(dtype);
  return dtype;
}

Tensor record_convolution(const ir::ConvolutionParameters& how, const Tensor& x,
                          const Tensor& weight, const Tensor& bias) {
  const DType dtype = common_dtype(x, weight, bias);
  if (dtype == boolean) refuse("expected a numeric dtype, got {}", dtype);
  Tensors operands{x, weight};
  if (bias.is_defined()) operands.push_back(bias);
  // An integer is not rounded to a half type on its way to f32.
  const bool are_alike =
      std::ranges::count(operands, dtype, &Tensor::dtype) == std::ssize(operands);
  Tensors converted;
  std::vector<ir::TensorType> types;
  for (const Tensor& operand : operands) {
    converted.push_back(as_dtype(operand, are_alike ? dtype : ir::compute_dtype(dtype)));
    types.push_back(type_of(converted.back()));
  }
  return as_dtype(
      record(ir::Op::composite, std::move(converted), passes::define_convolution(how, types)),
      dtype);
}

/// Where each tap of each window lies along one axis, as [taps * windows].
Tensor tap_positions(const Sweep& sweep, const Shape& counts, int axis) {
  const int axes = axes_of(sweep);
  const WindowAxis& window = sweep[axis];
  const Tensor taps = along_axis(iota(window.size), axis, 2 * axes);
  const Tensor starts = along_axis(iota(counts[axis]), axes + axis, 2 * axes);
  return flatten(broadcast(taps * window.dilation + starts * window.stride - window.before,
                           joined(window_sizes(sweep), counts)));
}

}  // namespace

Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias, const Sweep& sweep,
                std::int64_t groups) {
  const int axes = axes_of(sweep);
  check_ranks(x, weight, axes);
  check_groups(weight, groups, "output");
  check_channels(x, weight, groups, weight.shape(1) * groups);
  check_parameter("bias", bias, {weight.shape(0)});
  window_counts(spatial_extents(x, axes), sweep);  // Throws if there are none.
  return record_convolution({.windows = parameters_of(sweep), .groups = groups}, x, weight, bias);
}

Tensor convolve_transposed(const Tensor& x, const Tensor& weight, const Tensor& bias,
                           const Sweep& sweep, std::int64_t groups) {
  const int axes = axes_of(sweep);
  check_ranks(x, weight, axes);
  check_groups(weight, groups, "input");
  check_channels(x, weight, groups, weight.shape(0));
  check_parameter("bias", bias, {weight.shape(1) * groups});
  const Shape counts = spatial_extents(x, axes);
  std::vector<Dim> extents;
  for (int i = 0; i < axes; ++i) {
    const WindowAxis& window = sweep[i];
    extents.push_back((counts[i] - 1) * window.stride + window.span() - window.before -
                      window.after);
    if (counts[i] == 0 || ir::known_at_most(extents[i], 0)) {
      refuse("expected an input and a padding that leave a result, got {} and a padding of {}",
             x.shape(), window.before + window.after);
    }
  }
  return record_convolution(
      {ir::ConvolutionParameters::Part::transposed, parameters_of(sweep), groups, extents}, x,
      weight, bias);
}

Tensor convolve_deformed(const Tensor& x, const Tensor& offset, const Tensor& weight,
                         const Tensor& bias, const Tensor& mask, const Sweep& sweep) {
  const int axes = axes_of(sweep);
  check_ranks(x, weight, axes);
  check_floating(x, 0);
  const Dim channels = x.shape(-axes - 1);
  const Dim quotient = channels / weight.shape(1);
  const std::int64_t groups =
      quotient.is_constant() ? std::max<std::int64_t>(quotient.value(), 1) : 1;
  check_channels(x, weight, groups, weight.shape(1) * groups);
  check_groups(weight, groups, "output");
  check_parameter("bias", bias, {weight.shape(0)});

  const Shape batch = batch_of(x, axes);
  const Shape extents = spatial_extents(x, axes);
  const Shape counts = window_counts(extents, sweep);
  const Dim taps = window_sizes(sweep).elements();
  const auto per_window = [&](const Dim& count) { return joined(joined(batch, {count}), counts); };
  const Dim shares = offset.rank() == x.rank() ? offset.shape(-axes - 1) / (taps * axes) : 0;
  if (shares == 0 || channels % shares != 0 || offset.shape() != per_window(shares * taps * axes)) {
    refuse("expected an offset of {}, or with as many times those channels as divides {}, got {}",
           per_window(taps * axes), channels, offset.shape());
  }
  check_parameter("mask", mask, per_window(shares * taps));

  const DType dtype = common_dtype(x, weight, bias);
  const auto body = [&](Tensors inputs) {
    for (Tensor& input : inputs) {
      if (input.is_defined()) input = as_dtype(input, ir::compute_dtype(dtype));
    }
    // The channels that share their offsets are sampled as one image.
    const Dim images = batch.elements() * shares;
    const Dim points = taps * counts.elements();
    const Tensor distances = reshaped(inputs[3], {images, taps, axes, counts.elements()});
    Tensors coordinates;
    for (int axis = 0; axis < axes; ++axis) {
      coordinates.push_back(reshaped(narrow(distances, 2, axis, 1), {images, points}) +
                            tap_positions(sweep, counts, axis));
    }
    const Tensor read =
        sampled(reshaped(inputs[0], joined({images, channels / shares}, extents)), coordinates, {});
    const Tensor columns =
        mask.is_defined() ? read * reshaped(inputs[4], {images, 1, points}) : read;
    const Dim depth = elements_from(weight, 1);
    const Tensor products =
        matmul(reshaped(inputs[1], {groups, weight.shape(0) / groups, depth}),
               reshaped(columns, joined(batch, {groups, depth, counts.elements()})));
    const Tensor sums = reshaped(products, per_window(weight.shape(0)));
    return as_dtype(bias.is_defined() ? sums + along_axis(inputs[2], 0, axes + 1) : sums, dtype);
  };
  return composite(text("deform_conv{}d", axes), {x, weight, bias, offset, mask}, {}, body);
}

}  // namespace frontend

namespace {

using namespace frontend;

template <class Options>
Sweep sweep_of(const Tensor& x, const Tensor& weight, int axes, const Options& options) {
  check_ranks(x, weight, axes);
  std::vector<std::int64_t> sizes;
  for (const Dim& size : axes_between(weight.shape(), 2, weight.rank())) {
    if (!size.is_constant()) refuse("expected a kernel of constant size, got {}", weight.shape());
    sizes.push_back(size.value());
  }
  return sweep_over(spatial_extents(x, axes), sizes, options.stride, options.padding,
                    options.dilation);
}

Tensor convolution(const char* name, int axes, const Operand& x, const Tensor& weight,
                   const Tensor& bias, const ConvolutionOptions& options) {
  const OpCall call(name, x);
  return convolve(x, weight, bias, sweep_of(x, weight, axes, options), options.groups);
}

Tensor transposed_convolution(const char* name, int axes, const Operand& x, const Tensor& weight,
                              const Tensor& bias, const TransposedConvolutionOptions& options) {
  const OpCall call(name, x);
  Sweep sweep = sweep_of(x, weight, axes, options);
  const std::vector<std::int64_t> added =
      for_each_axis("output padding", options.output_padding, axes, 0);
  for (int i = 0; i < axes; ++i) {
    WindowAxis& window = sweep[i];
    if (added[i] >= std::max(window.stride, window.dilation)) {
      refuse("expected an output padding below the stride {} or the dilation {}, got {}",
             window.stride, window.dilation, added[i]);
    }
    if (options.padding.is_same) {
      // This is the padding of the convolution whose input has `extent * stride` elements.
      window = with_same_padding(window, window.stride, OddPadding::after);
      window.after = window.span() - window.stride - window.before;
    }
    window.after = window.after - added[i];
  }
  return convolve_transposed(x, weight, bias, sweep, options.groups);
}

}  // namespace

Tensor conv1d(const Operand& x, const Operand& weight, const Tensor& bias,
              const ConvolutionOptions& options) {
  return convolution("conv1d", 1, x, weight, bias, options);
}

Tensor conv2d(const Operand& x, const Operand& weight, const Tensor& bias,
              const ConvolutionOptions& options) {
  return convolution("conv2d", 2, x, weight, bias, options);
}

Tensor conv3d(const Operand& x, const Operand& weight, const Tensor& bias,
              const ConvolutionOptions& options) {
  return convolution("conv3d", 3, x, weight, bias, options);
}

Tensor conv_transpose1d(const Operand& x, const Operand& weight, const Tensor& bias,
                        const TransposedConvolutionOptions& options) {
  return transposed_convolution("conv_transpose1d", 1, x, weight, bias, options);
}

Tensor conv_transpose2d(const Operand& x, const Operand& weight, const Tensor& bias,
                        const TransposedConvolutionOptions& options) {
  return transposed_convolution("conv_transpose2d", 2, x, weight, bias, options);
}

Tensor conv_transpose3d(const Operand& x, const Operand& weight, const Tensor& bias,
                        const TransposedConvolutionOptions& options) {
  return transposed_convolution("conv_transpose3d", 3, x, weight, bias, options);
}

Tensor deform_conv2d(const Operand& x, const Operand& offset, const Operand& weight,
                     const Tensor& bias, const DeformableConvolutionOptions& options) {
  const OpCall call("deform_conv2d", x);
  return convolve_deformed(x, offset, weight, bias, options.mask, sweep_of(x, weight, 2, options));
}

}  // namespace sinter
