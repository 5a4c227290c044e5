#include <sinter/fft.h>
#include <sinter/ops.h>

#include <numbers>

#include "frontend/ops/nn/windows.h"
#include "frontend/ops/signal/resized.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter::fft {
namespace {

using namespace frontend;

/// `a - b cos(t) + c cos(2t)` over one turn.
Tensor cosine_window(const Dim& length, const WindowOptions& options, double a, double b,
                     double c) {
  if (!is_floating(options.dtype)) refuse("expected a floating dtype, got {}", options.dtype);
  const Dim steps = max(options.periodic ? length : length - 1, 1);
  const Tensor angle = arange(length, {f64, options.device}) * (2 * std::numbers::pi) / steps;
  return as_dtype(where(Operand(length) == 1, 1, a - b * cos(angle) + c * cos(2 * angle)),
                  options.dtype);
}

/// What `stft` and its inverse agree on.
struct Framing {
  Framing(const Tensor& x, std::int64_t length, const StftOptions& options)
      : sweep{{.size = length,
               .stride = options.hop_length.value_or(std::max<std::int64_t>(length / 4, 1))}},
        margin(options.center == Centering::none ? 0 : length / 2) {
    if (length < 1 || sweep[0].stride < 1) {
      refuse("expected a frame and a hop of 1 or more, got {} and {}", length, sweep[0].stride);
    }
    const DType dtype = ir::part_dtype(widened(x).dtype());
    window = options.window.is_defined() ? as_dtype(options.window, dtype)
                                         : ones({length}, {dtype, x.device()});
    if (window.rank() != 1 || window.shape(0) > length) {
      refuse("expected a window of at most {} samples, got {}", length, window.shape());
    }
    const Dim spare = length - window.shape(0);
    window = pad(window, {{spare / 2, spare - spare / 2}});
  }

  Sweep sweep;
  std::int64_t margin;
  Tensor window;
};

Tensor with_margins(const Tensor& x, std::int64_t margin, Centering center) {
  std::vector<PadWidth> widths(x.rank());
  widths.back() = {margin, margin};
  return pad(x, widths, center == Centering::reflect ? PadMode::reflect : PadMode::constant);
}

}  // namespace

Tensor hann_window(const Dim& length, const WindowOptions& options, SourceLocation location) {
  const OpCall call("hann_window", location);
  return cosine_window(length, options, 0.5, 0.5, 0);
}

Tensor hamming_window(const Dim& length, const WindowOptions& options, SourceLocation location) {
  const OpCall call("hamming_window", location);
  return cosine_window(length, options, 0.54, 0.46, 0);
}

Tensor blackman_window(const Dim& length, const WindowOptions& options, SourceLocation location) {
  const OpCall call("blackman_window", location);
  return cosine_window(length, options, 0.42, 0.5, 0.08);
}

Tensor stft(const Operand& x, std::int64_t frame_length, const StftOptions& options) {
  const OpCall call("stft", x);
  if (x.rank() < 1) refuse("expected a signal of [..., samples], got {}", x.shape());
  if (options.spectrum == Spectrum::complex && !is_complex(x.dtype()))
    refuse("expected a complex signal, got {}; make one of pairs with view_as_complex", type_of(x));
  const Framing framing(x, frame_length, options);
  const Tensor padded = with_margins(widened(x), framing.margin, options.center);
  window_counts({padded.shape(-1)}, framing.sweep);  // Throws if no frame fits.
  const Tensor frames = windows_of(padded, framing.sweep, Operand(0)) * framing.window;
  const bool is_onesided = options.spectrum == Spectrum::onesided && !is_complex(x.dtype());
  const Options each{.norm = options.norm};
  return swapaxes(is_onesided ? rfft(frames, each) : fft(frames, each), -2, -1);
}

Tensor istft(const Operand& x, std::int64_t frame_length, const StftOptions& options,
             std::optional<Dim> length) {
  const OpCall call("istft", x);
  const Framing framing(x, frame_length, options);
  const bool is_onesided = options.spectrum == Spectrum::onesided;
  const Dim bins = is_onesided ? frame_length / 2 + 1 : frame_length;
  if (!is_complex(x.dtype()) || x.rank() < 2 || x.shape(-2) != bins)
    refuse("expected a complex spectrum of [..., {}, frames], got {}", bins, type_of(x));
  const Options inverse{frame_length, -2, options.norm};
  const Tensor columns = is_onesided ? irfft(x, inverse) : ifft(x, inverse);
  const Tensor window = expand_dims(framing.window, 1);
  const Dim extent = (x.shape(-1) - 1) * framing.sweep[0].stride + frame_length;
  const Tensor sums =
      sum_of_columns((options.spectrum == Spectrum::complex ? columns : real(columns)) * window,
                     framing.sweep, {extent});
  const Tensor weights = sum_of_columns(broadcast(window * window, {frame_length, x.shape(-1)}),
                                        framing.sweep, {extent});
  const Tensor whole =
      narrow(sums / where(weights == 0, 1, weights), -1, framing.margin, extent - framing.margin);
  return resized(whole, whole.rank() - 1, length.value_or(extent - 2 * framing.margin));
}

}  // namespace sinter::fft
