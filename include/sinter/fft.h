#pragma once

#include <sinter/ops/axes.h>
#include <sinter/ops/creation.h>
#include <sinter/tensor.h>

#include <cstdint>
#include <optional>

/// Fourier transforms of any length up to 2^30, in n log n. Any extent may be symbolic. They
/// compute in double precision for f64 and c128, and otherwise in single precision: a spectrum is
/// c128 or c64, and a real signal that they give is f64 or f32.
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

/// Real or complex, to complex.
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
/// Moves the bin of frequency 0 to the middle of `axes`, and back.
SINTER_API Tensor fftshift(const Operand& x, const Axes& axes = Axes::all());
SINTER_API Tensor ifftshift(const Operand& x, const Axes& axes = Axes::all());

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

/// What the signal is, and which of its bins are kept. `stft` keeps every bin of a complex signal
/// without being told.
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

/// PyTorch's short-time transform of `x` [..., samples], as [..., bins, frames]. The number of
/// samples may be symbolic.
SINTER_API Tensor stft(const Operand& x, std::int64_t frame_length,
                       const StftOptions& options = {});
/// The least-squares inverse of `stft` with the same options, cut or padded with zeros to `length`
/// samples if that is given. A sample that no window reaches is 0.
SINTER_API Tensor istft(const Operand& x, std::int64_t frame_length,
                        const StftOptions& options = {}, std::optional<Dim> length = std::nullopt);

/// `htk` is `2595 log10(1 + f / 700)`. `slaney` is linear up to 1,000 Hz, and logarithmic above.
enum class MelScale : std::uint8_t { htk, slaney };
/// With `slaney` each filter has an area of 1, and otherwise a peak of 1.
enum class MelNorm : std::uint8_t { none, slaney };

struct MelOptions {
  MelNorm norm = MelNorm::none;
  MelScale scale = MelScale::htk;
  DType dtype = f32;
  std::optional<Device> device = std::nullopt;
};

/// torchaudio's bank of triangular filters, as [bins, filters]. The bins run from 0 Hz to half of
/// `sample_rate`, and the filters lie evenly on the mel scale, from `lowest` to `highest` Hz.
SINTER_API Tensor melscale_fbanks(std::int64_t bins, double lowest, double highest,
                                  std::int64_t filters, double sample_rate,
                                  const MelOptions& options = {},
                                  SourceLocation location = SourceLocation::current());

}  // namespace sinter::fft
