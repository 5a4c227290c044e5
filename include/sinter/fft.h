#pragma once

#include <sinter/ops/axes.h>
#include <sinter/ops/creation.h>
#include <sinter/tensor.h>

#include <cstdint>
#include <optional>

/// Fourier transforms of any length, in n log n. A complex tensor has a last axis of 2, with the
/// real and the imaginary part. Axes are counted as though that one were not there, so -1 is the
/// last axis of the signal, real or complex. Integers give f32.
///
/// Any extent may be symbolic. A constant length has the faster algorithm, which it decides.
namespace sinter::fft {

/// Which direction is divided by the length; `ortho` divides both by its square root.
enum class Norm : std::uint8_t { backward, ortho, forward };

struct Options {
  /// The signal is cut to this length, or padded with zeros. For `irfft` it is the length of the
  /// result, by default 2 * (bins - 1).
  std::optional<Dim> length = std::nullopt;
  int axis = -1;
  Norm norm = Norm::backward;
};

/// Complex to complex.
SINTER_API Tensor fft(const Operand& x, const Options& options = {});
SINTER_API Tensor ifft(const Operand& x, const Options& options = {});
/// Real to the first length / 2 + 1 complex bins, and back. `irfft` ignores the imaginary parts
/// that are zero for a real signal.
SINTER_API Tensor rfft(const Operand& x, const Options& options = {});
SINTER_API Tensor irfft(const Operand& x, const Options& options = {});

struct AxesOptions {
  /// One for each axis. If `axes` is left as it is, they are those of the last axes.
  std::optional<Shape> lengths = std::nullopt;
  Axes axes = Axes::all();
  Norm norm = Norm::backward;
};

/// The same over several axes. The real forms halve the one that is listed last.
SINTER_API Tensor fftn(const Operand& x, const AxesOptions& options = {});
SINTER_API Tensor ifftn(const Operand& x, const AxesOptions& options = {});
SINTER_API Tensor rfftn(const Operand& x, const AxesOptions& options = {});
SINTER_API Tensor irfftn(const Operand& x, const AxesOptions& options = {});

/// The frequency of each bin of `fft` or `rfft`, for samples that are `spacing` apart; f32 unless
/// told otherwise.
SINTER_API Tensor fftfreq(const Dim& length, double spacing = 1,
                          const TensorOptions& options = TensorOptions::defaults(),
                          SourceLocation location = SourceLocation::current());
SINTER_API Tensor rfftfreq(const Dim& length, double spacing = 1,
                           const TensorOptions& options = TensorOptions::defaults(),
                           SourceLocation location = SourceLocation::current());
/// Moves the bin of frequency 0 to the middle of `axes`, and back. These take any tensor, so here
/// a last axis of 2 is counted like any other.
SINTER_API Tensor fftshift(const Operand& x, const Axes& axes);
SINTER_API Tensor ifftshift(const Operand& x, const Axes& axes);

struct WindowOptions {
  /// A periodic window, as `stft` wants it, is the symmetric one of length + 1 without its end.
  bool periodic = true;
  DType dtype = f32;
  std::optional<Device> device = std::nullopt;
};

/// `alpha - (1 - alpha) cos(t)`, with an alpha of 0.5 for Hann and 0.54 for Hamming, and
/// `0.42 - 0.5 cos(t) + 0.08 cos(2t)` for Blackman. A window of length 1 is [1].
SINTER_API Tensor hann_window(const Dim& length, const WindowOptions& options = {},
                              SourceLocation location = SourceLocation::current());
SINTER_API Tensor hamming_window(const Dim& length, const WindowOptions& options = {},
                                 SourceLocation location = SourceLocation::current());
SINTER_API Tensor blackman_window(const Dim& length, const WindowOptions& options = {},
                                  SourceLocation location = SourceLocation::current());

/// What is added at both ends of a signal, so that frame t is centred on sample t * hop_length.
enum class Centering : std::uint8_t { reflect, zeros, none };

/// What the signal is, and which of its bins are kept.
enum class Spectrum : std::uint8_t {
  onesided,  ///< A real signal, and frame_length / 2 + 1 bins.
  twosided,  ///< A real signal, and every bin.
  complex,   ///< A complex signal, and every bin.
};

struct StftOptions {
  /// A quarter of the frame's length if not given.
  std::optional<std::int64_t> hop_length = std::nullopt;
  /// Of rank 1; ones if not given. One that is shorter than the frame lies in its middle.
  Tensor window = {};
  Centering center = Centering::reflect;
  Spectrum spectrum = Spectrum::onesided;
  Norm norm = Norm::backward;
};

/// PyTorch's short-time transform of `x` [..., samples], as [..., bins, frames, 2]. The number of
/// samples may be symbolic.
SINTER_API Tensor stft(const Operand& x, std::int64_t frame_length,
                       const StftOptions& options = {});
/// The least-squares inverse of `stft` with the same options, cut or padded with zeros to `length`
/// samples if that is given. A sample that no window reaches is 0.
SINTER_API Tensor istft(const Operand& x, std::int64_t frame_length,
                        const StftOptions& options = {}, std::optional<Dim> length = std::nullopt);

}  // namespace sinter::fft
