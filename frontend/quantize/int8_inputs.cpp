#include "frontend/quantize/int8_inputs.h"

#include <sinter/custom_derivatives.h>
#include <sinter/ops.h>

#include <limits>
#include <numeric>

#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "frontend/quantize/format.h"
#include "graph/support/fail.h"

namespace sinter::frontend {
namespace {

/// Gradients pass straight through.
Tensor rounded_by(const std::function<Tensor(const Tensor&)>& rounding, const Tensor& x) {
  const Backward identity = [](const std::vector<Tensor>& /*primals*/,
                               const std::vector<Tensor>& cotangents,
                               const std::vector<Tensor>& /*outputs*/) { return cotangents; };
  return custom_vjp([&](const Tensor& v) { return rounding(v); }, identity)(x);
}

Tensor rounded_to_int8(const Tensor& x) {
  return rounded_by([](const Tensor& v) { return astype(astype(round(v), i8), v.dtype()); }, x);
}

}  // namespace

Tensor int8_scales(const Tensor& x, int axes) {
  std::vector<int> last(axes);
  std::iota(last.begin(), last.end(), x.rank() - axes);
  const Tensor scales = max(abs(stop_gradient(x)), last, keep_dims) / 127;
  return where(scales == 0, 1, scales);
}

Tensor rounded_in_blocks(const Tensor& rows, std::int64_t block) {
  constexpr Quantization format{.bits = 8};
  const auto rounding = [block, format](const Tensor& x) {
    const Tensor blocks = reshaped(x, {x.shape(0), x.shape(1) / block, block});
    const Tensor scales = int8_scales(blocks, 1);
    const Tensor codes = astype(round(blocks / scales) + zero_code(format), u8);
    const Tensor units = where(isinf(scales), std::numeric_limits<float>::quiet_NaN(), scales);
    return reshaped(astype(steps_of(codes, format), x.dtype()) * units, x.shape());
  };
  return rounded_by(rounding, rows);
}

Tensor quantized_convolution(const Tensor& x, const QuantizedMatrix& weight, const Shape& shape,
                             const Tensor& bias,
                             const std::function<Tensor(const Tensor&, const Tensor&)>& convolve) {
  const QuantizedMatrix::Parts& parts = weight.parts();
  const int axes = shape.rank() - 1;
  if (!rounds_whole_rows(parts.format)) {
    fail(
        "a quantized convolution needs a `dynamic` format per channel, and this weight is for a "
        "product");
  }
  if (!is_floating(x.dtype()) || x.rank() < axes)
    fail("a quantized convolution expected floating [batch, channels, extents...], got {}{}",
         x.dtype(), x.shape());
  const Tensor wide = widened(x);
  const auto by_channel = [&](const Tensor& each) {
    Shape column(std::vector<Dim>(axes, 1));
    column[0] = shape[0];
    return reshape(astype(each, wide.dtype()), column);
  };
  // As signed bytes they have no zero point to make up for.
  const Tensor steps = astype(narrow(steps_of(parts.codes, parts.format), 1, 0, parts.columns), i8);
  const Tensor scales = int8_scales(wide, axes);
  const Tensor sums =
      convolve(rounded_to_int8(wide / scales), astype(reshape(steps, shape), wide.dtype()));
  const Tensor result = sums * (scales * by_channel(parts.scales));
  return astype(bias.is_defined() ? result + by_channel(bias) : result, x.dtype());
}

}  // namespace sinter::frontend
