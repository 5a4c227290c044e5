#include <sinter/fft.h>

#include <cmath>
#include <numbers>

#include "frontend/onnx/operators/support.h"

namespace sinter::onnx {
namespace {

/// The import works out a table of this length.
constexpr std::int64_t longest_transform = 1 << 22;

/// Signals have a last axis of 1 if they are real, and of 2 if not.
bool is_real(const Tensor& x) {
  return with_rank(x, 2, 16).shape(-1) == 1;
}

Tensor fourier(const Node& node) {
  const Tensor& x = node[0];
  const std::int64_t given = node.opset() < 20   ? node.integer("axis", 1)
                             : node.has_input(2) ? node.integer_at(2)
                                                 : -2;
  fft::Options options{.axis = resolve_axis(given, x.rank())};
  if (node.has_input(1)) options.length = node.dim_at(1);
  expect_at_most(options.length.value_or(x.shape(options.axis)).lower_bound(), longest_transform,
                 "samples");
  const Tensor complex = is_real(x) ? concatenate({x, zeros_like(x)}, -1) : x;
  if (node.flag("inverse")) {
    return node.flag("onesided") ? expand_dims(fft::irfft(complex, options), -1)
                                 : fft::ifft(complex, options);
  }
  if (node.flag("onesided")) return fft::rfft(squeeze(x, -1), options);
  return fft::fft(complex, options);
}

Tensor short_time_fourier(const Node& node) {
  const Tensor& x = node[0];
  const bool has_parts = x.rank() == 3 && !is_real(x);
  const bool is_onesided = node.integer("onesided", 1) != 0;
  const Tensor signal = x.rank() == 3 && !has_parts ? squeeze(x, -1) : x;
  const Dim length = node.has_input(3) ? node.dim_at(3, x.shape(1)) : node[2].shape(0);
  expect_at_most(length.lower_bound(), longest_transform, "samples");
  const Amount step = node.amount_at(1);
  if (length.is_constant() && step.number) {
    const fft::Spectrum real = is_onesided ? fft::Spectrum::onesided : fft::Spectrum::twosided;
    return swapaxes(fft::stft(signal, length.value(),
                              {node.integer_at(1), node.optional(2), fft::Centering::none,
                               has_parts ? fft::Spectrum::complex : real}),
                    1, 2);
  }
  const Tensor room = x.shape(1) - amount_of(length).value;
  const Dim count = node.size(
      where(step.value > 0 && room >= 0, trunc_divide(room, step.value) + 1, -1), x.shape(1) + 1);
  Tensor frames = take(signal, expand_dims(iota(count) * step.value, 1) + iota(length), 1);
  if (node.has_input(2)) frames = frames * along_axis(vector_at(node, 2, length), 2, frames.rank());
  if (has_parts) return fft::fft(frames);
  return is_onesided ? fft::rfft(frames) : fft::fft(stack({frames, zeros_like(frames)}, -1));
}

/// `a - b cos(t) + c cos(2t)`.
Tensor window(const Node& node, double a, double b, double c) {
  const Dim size = node.dim_at(0);
  const Tensor angle = astype(iota(size), f64) * (2 * std::numbers::pi) /
                       (node.integer("periodic", 1) != 0 ? size : size - 1);
  return astype(a - b * cos(angle) + c * cos(2 * angle), node.dtype("output_datatype", f32));
}

Tensor hamming_window(const Node& node) {
  if (node.opset() < 29) return window(node, 25.0 / 46, 21.0 / 46, 0);
  return window(node, node.number("alpha", 0.54), node.number("beta", 0.46), 0);
}

Tensor mel_weights(const Node& node) {
  const Dim filters = node.dim_at(0);
  const Dim length = node.dim_at(1);
  const auto number = [&](std::size_t index) { return astype(node.amount_at(index).value, f64); };
  const Tensor low = log1p(number(3) / 700);
  const Tensor high = log1p(number(4) / 700);
  const Tensor hertz = 700 * expm1(arange(filters + 2, f64) * (high - low) / (filters + 2) + low);
  const Tensor corners = floor(hertz * (length + 1) / number(2));
  const Tensor left = narrow(corners, 0, 0, filters);
  const Tensor peak = narrow(corners, 0, 1, filters);
  const Tensor right = narrow(corners, 0, 2, filters);
  const Tensor bin = expand_dims(arange(length / 2 + 1, f64), 1);
  const Tensor slope =
      where(bin < peak, (bin - left) / (peak - left), (right - bin) / (right - peak));
  return astype(where(bin == peak, 1, maximum(slope, 0)), node.dtype("output_datatype", f32));
}

}  // namespace

Operators signal_operators() {
  constexpr std::string_view windowing = "output_datatype periodic";
  return {
      {"BlackmanWindow", +[](const Node& n) { return window(n, 0.42, 0.5, 0.08); }, windowing},
      {"DFT", fourier, "axis inverse onesided"},
      {"HammingWindow", hamming_window, "alpha beta output_datatype periodic"},
      {"HannWindow", +[](const Node& n) { return window(n, 0.5, 0.5, 0); }, windowing},
      {"MelWeightMatrix", mel_weights, "output_datatype"},
      {"STFT", short_time_fourier, "onesided"},
  };
}

}  // namespace sinter::onnx
