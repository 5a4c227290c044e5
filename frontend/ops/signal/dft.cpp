#include "frontend/ops/signal/dft.h"

#include <sinter/ops.h>

#include <bit>
#include <complex>
#include <numbers>

#include "frontend/ops/support/primitives.h"

namespace sinter::frontend {
namespace {

using Complex = std::complex<double>;

/// A step is a matrix product of twice this width, which fills the register tile.
constexpr std::int64_t usual_radix = 16;
constexpr std::int64_t largest_radix = 64;

/// `exp(-2 pi i numerator / denominator)`, exact at the quarter turns.
Complex turn(std::int64_t numerator, std::int64_t denominator) {
  const std::int64_t quarters = 4 * (numerator % denominator);
  const double rest =
      static_cast<double>(quarters % denominator) / static_cast<double>(denominator);
  Complex result = std::polar(1.0, -rest * std::numbers::pi / 2);
  for (std::int64_t i = 0; i < quarters / denominator; ++i)
    result = {result.imag(), -result.real()};
  return result;
}

/// Tables are worked out on the host, in double precision, and are constants of a trace.
Tensor table(const std::vector<Complex>& values, const Shape& shape, const Tensor& like) {
  return from_buffer(values.data(), 2 * values.size(), f64, shape, {like.dtype(), like.device()});
}

Tensor times(const Tensor& a, const Tensor& b) {
  const Tensor signs = astype(2 * iota(2) - 1, a.dtype());
  return a * narrow(b, -1, 0, 1) + flip(a, -1) * (narrow(b, -1, 1, 1) * signs);
}

/// 0 if `length` has no small factor.
std::int64_t radix_for(std::int64_t length) {
  for (std::int64_t radix = usual_radix; radix > 1; --radix) {
    if (length % radix == 0) return radix;
  }
  for (std::int64_t radix = usual_radix + 1; radix <= largest_radix; ++radix) {
    if (length % radix == 0) return radix;
  }
  return 0;
}

/// One step of Cooley and Tukey's: transforms of every `radix`-th element, and then across those.
Tensor split_by(const Tensor& x, std::int64_t radix) {
  const Dim rows = x.shape(0);
  const std::int64_t length = x.shape(1).value();
  const std::int64_t rest = length / radix;
  Tensor parts = x;
  if (rest > 1) {
    std::vector<Complex> twiddles;
    twiddles.reserve(length);
    for (std::int64_t i = 0; i < length; ++i)
      twiddles.push_back(turn(i / radix * (i % radix), length));
    const Tensor strided = swapaxes(reshaped(x, {rows, rest, radix, 2}), 1, 2);
    const Tensor inner = dft(reshaped(strided, {rows * radix, rest, 2}));
    parts = times(swapaxes(reshaped(inner, {rows, radix, rest, 2}), 1, 2),
                  table(twiddles, {rest, radix, 2}, x));
  }
  std::vector<Complex> matrix;
  for (std::int64_t row = 0; row < 2 * radix; ++row) {
    for (std::int64_t k = 0; k < radix; ++k) {
      matrix.push_back(turn(row / 2 * k, radix) * (row % 2 == 0 ? Complex(1, 0) : Complex(0, 1)));
    }
  }
  const Tensor across =
      matmul(reshaped(parts, {rows * rest, 2 * radix}), table(matrix, {2 * radix, 2 * radix}, x));
  return reshaped(swapaxes(reshaped(across, {rows, rest, radix, 2}), 1, 2), x.shape());
}

/// Bluestein's: a convolution with a chirp, by transforms whose length is a power of two.
Tensor by_chirp(const Tensor& x) {
  const std::int64_t length = x.shape(1).value();
  const auto padded =
      static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(2 * length - 1)));
  std::vector<Complex> chirp;
  std::vector<Complex> response(padded);
  for (std::int64_t i = 0; i < length; ++i) {
    response[i] = response[(padded - i) % padded] =
        std::conj(chirp.emplace_back(turn(i * i, 2 * length))) / static_cast<double>(padded);
  }
  const Tensor factors = table(chirp, {length, 2}, x);
  const Tensor spectrum = times(dft(pad(times(x, factors), {{0, 0}, {0, padded - length}, {0, 0}})),
                                dft(table(response, {1, padded, 2}, x)));
  // Exchanging the real and imaginary parts turns a transform into its inverse.
  return times(narrow(flip(dft(flip(spectrum, -1)), -1), 1, 0, length), factors);
}

}  // namespace

Tensor resized(const Tensor& x, int axis, const Dim& length) {
  const Dim kept = min(x.shape(axis), length);
  std::vector<PadWidth> widths(x.rank());
  widths[axis].after = length - kept;
  return pad(narrow(x, axis, 0, kept), widths);
}

Tensor dft(const Tensor& x) {
  const std::int64_t length = x.shape(1).value();
  if (length == 1) return x;
  const std::int64_t radix = radix_for(length);
  return radix == 0 ? by_chirp(x) : split_by(x, radix);
}

}  // namespace sinter::frontend
