#include <sinter/fft.h>

#include <cmath>
#include <numbers>

#include "frontend/onnx/operators/support.h"

namespace sinter::onnx {
namespace {

/// The import may work a transform of this length out.
constexpr std::int64_t longest_transform = 1 << 22;

/// Signals have a last axis of 1 if they are real, and of 2 if not.
bool is_real(const Tensor& x) {
  return with_rank(x, 2, 16).shape(-1) == 1;
}

/// A signal without its last axis.
Tensor signal_of(const Tensor& x) {
  return is_real(x) ? squeeze(x, -1) : view_as_complex(astype(x, x.dtype() == f64 ? f64 : f32));
}

/// The reverse, in the dtype of `like`.
Tensor with_parts(const Tensor& signal, const Tensor& like) {
  return astype(is_complex(signal.dtype()) ? view_as_real(signal) : expand_dims(signal, -1),
                like.dtype());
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
  const auto transform = node.flag("inverse") ? (node.flag("onesided") ? fft::irfft : fft::ifft)
                                              : (node.flag("onesided") ? fft::rfft : fft::fft);
  return with_parts(transform(signal_of(x), options), x);
}

Tensor short_time_fourier(const Node& node) {
  const Tensor& x = node[0];
  const Tensor signal = x.rank() == 3 ? signal_of(x) : x;
  const bool is_onesided = node.integer("onesided", 1) != 0 && !is_complex(signal.dtype());
  const Dim length = node.has_input(3) ? node.dim_at(3, x.shape(1)) : node[2].shape(0);
  expect_at_most(length.lower_bound(), longest_transform, "samples");
  const Amount step = node.amount_at(1);
  if (length.is_constant() && step.number) {
    const fft::StftOptions options{node.integer_at(1), node.optional(2), fft::Centering::none,
                                   is_onesided ? fft::Spectrum::onesided : fft::Spectrum::twosided};
    return with_parts(swapaxes(fft::stft(signal, length.value(), options), 1, 2), x);
  }
  const Tensor room = x.shape(1) - amount_of(length).value;
  const Dim count = node.size(
      where(step.value > 0 && room >= 0, trunc_divide(room, step.value) + 1, -1), x.shape(1) + 1);
  Tensor frames = take(signal, expand_dims(iota(count) * step.value, 1) + iota(length), 1);
  if (node.has_input(2)) frames = frames * along_axis(vector_at(node, 2, length), 2, frames.rank());
  return with_parts(is_onesided ? fft::rfft(frames) : fft::fft(frames), x);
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
