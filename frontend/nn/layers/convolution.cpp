#include <sinter/nn/convolution.h>
#include <sinter/ops.h>

#include "frontend/nn/layers/support.h"
#include "frontend/quantize/int8_inputs.h"

namespace sinter::nn {
namespace {

using frontend::positive_size;

std::int64_t on_axis(const std::string& layer, const PerAxis& numbers, int axis, int axes) {
  if (numbers.values.size() == 1) return numbers.values[0];
  if (std::ssize(numbers.values) != axes) {
    fail("{}: expected one number, or one for each of {} axes, got {}", layer, axes,
         numbers.values.size());
  }
  return numbers.values[axis];
}

/// The first values of a weight [whole, grouped / groups, sizes...].
Tensor first_weight(const std::string& layer, int axes, std::int64_t whole, std::int64_t grouped,
                    std::int64_t groups, const PerAxis& size) {
  if (axes < 1 || axes > 3) fail("{}: expected 1 to 3 axes", layer);
  positive_size(layer.c_str(), "the number of groups", groups);
  for (const std::int64_t channels : {whole, grouped}) {
    if (positive_size(layer.c_str(), "the number of channels", channels) % groups != 0) {
      fail("{}: expected channels that {} groups divide, got {}", layer, groups, channels);
    }
  }
  Shape shape{whole, grouped / groups};
  for (int axis = 0; axis < axes; ++axis) {
    shape.push_back(positive_size(layer.c_str(), "the size", on_axis(layer, size, axis, axes)));
  }
  return frontend::uniform_for_fan(shape, shape.elements().value() / whole);
}

Tensor first_bias(const Tensor& weight, std::int64_t out) {
  return frontend::uniform_for_fan({out}, (weight.elements() / weight.shape(0)).value());
}

/// `x` with the padding that the convolution would have made of zeros.
Tensor padded(const Tensor& x, const Shape& weight, const ConvOptions& options) {
  const int axes = weight.rank() - 2;
  const std::string layer = text("Conv{}d", axes);
  if (x.rank() <= axes)
    fail("{}: expected [batch, channels, extents...], got {}", layer, x.shape());
  std::vector<PadWidth> widths(x.rank() - axes, {0, 0});
  for (int axis = 0; axis < axes; ++axis) {
    const auto number = [&](const PerAxis& all) { return on_axis(layer, all, axis, axes); };
    if (!options.padding.is_same) {
      widths.push_back({number(options.padding.before), number(options.padding.after)});
      continue;
    }
    const Dim span = (weight[axis + 2] - 1) * number(options.dilation) + 1;
    const Dim total = max(span - 1 - (x.shape(axis - axes) - 1) % number(options.stride), 0);
    widths.push_back({total / 2, total - total / 2});
  }
  return pad(x, widths, options.padding_mode);
}

}  // namespace

ConvBase::ConvBase(int axes, std::int64_t in, std::int64_t out, const PerAxis& size,
                   ConvOptions settings)
    : weight(first_weight(text("Conv{}d", axes), axes, out, in, settings.groups, size)),
      options(std::move(settings)) {
  if (options.bias) bias = first_bias(weight, out);
}

void ConvBase::visit_state(StateVisitor& visit) {
  visit("weight", weight);
  visit("bias", bias);
  visit("weight", quantized_weight);
}

Tensor ConvBase::forward(const Tensor& x) const {
  const Shape shape = quantized_weight ? quantized_shape : weight.shape();
  const bool has_zeros = options.padding_mode == PadMode::constant;
  const auto convolve = [&](const Tensor& image, const Tensor& filters, const Tensor& offsets) {
    return (shape.rank() == 3   ? conv1d
            : shape.rank() == 4 ? conv2d
                                : conv3d)(image, filters, offsets,
                                          {options.stride, has_zeros ? options.padding : Padding(0),
                                           options.dilation, options.groups});
  };
  const Tensor image = autocast(has_zeros ? x : padded(x, shape, options));
  if (!quantized_weight) return convolve(image, autocast(weight), autocast(bias));
  return frontend::quantized_convolution(
      image, *quantized_weight, shape, bias,
      [&](const Tensor& inputs, const Tensor& filters) { return convolve(inputs, filters, {}); });
}

ConvTransposeBase::ConvTransposeBase(int axes, std::int64_t in, std::int64_t out,
                                     const PerAxis& size, ConvTransposeOptions settings)
    : weight(first_weight(text("ConvTranspose{}d", axes), axes, in, out, settings.groups, size)),
      options(std::move(settings)) {
  if (options.bias) bias = first_bias(weight, out);
}

void ConvTransposeBase::visit_state(StateVisitor& visit) {
  visit("weight", weight);
  visit("bias", bias);
}

Tensor ConvTransposeBase::forward(const Tensor& x) const {
  const auto convolve = weight.rank() == 3   ? conv_transpose1d
                        : weight.rank() == 4 ? conv_transpose2d
                                             : conv_transpose3d;
  return convolve(
      autocast(x), autocast(weight), autocast(bias),
      {options.stride, options.padding, options.output_padding, options.dilation, options.groups});
}

DeformConv2d::DeformConv2d(std::int64_t in, std::int64_t out, const PerAxis& size,
                           DeformConvOptions settings)
    : weight(first_weight("DeformConv2d", 2, out, in, settings.groups, size)),
      options(std::move(settings)) {
  if (options.bias) bias = first_bias(weight, out);
}

void DeformConv2d::visit_state(StateVisitor& visit) {
  visit("weight", weight);
  visit("bias", bias);
}

Tensor DeformConv2d::forward(const Tensor& x, const Tensor& offset, const Tensor& mask) const {
  return deform_conv2d(autocast(x), offset, autocast(weight), autocast(bias),
                       {options.stride, options.padding, options.dilation, autocast(mask)});
}

}  // namespace sinter::nn
