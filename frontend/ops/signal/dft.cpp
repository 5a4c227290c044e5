#include "frontend/ops/signal/dft.h"

#include <sinter/control_flow.h>
#include <sinter/ops.h>

#include <bit>
#include <complex>
#include <functional>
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

/// `x` times `chirp`, convolved with `response` by way of `transform`, and times `chirp` again.
Tensor convolved(const Tensor& x, const Tensor& chirp, const Tensor& response,
                 const std::function<Tensor(const Tensor&)>& transform) {
  const Dim added = response.shape(1) - x.shape(1);
  const Tensor spectrum =
      times(transform(pad(times(x, chirp), {{0, 0}, {0, added}, {0, 0}})), transform(response));
  // Exchanging the real and imaginary parts turns a transform into its inverse.
  return times(narrow(flip(transform(flip(spectrum, -1)), -1), 1, 0, x.shape(1)), chirp);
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
  return convolved(x, table(chirp, {length, 2}, x), table(response, {1, padded, 2}, x), dft);
}

/// `exp(-2 pi i numerators / denominator)`, on a new last axis.
Tensor turns(const Tensor& numerators, const Dim& denominator, DType dtype) {
  const Tensor angles =
      astype(numerators % denominator, f64) * (-2 * std::numbers::pi) / denominator;
  return astype(stack({cos(angles), sin(angles)}, -1), dtype);
}

/// Stockham's, for a symbolic length of 2 to the power of `steps`.
Tensor by_doubling(const Tensor& x, const Dim& steps) {
  const Dim length = x.shape(1);
  const Tensor own = iota(length);
  const Tensor twiddles = turns(own, length, x.dtype());
  const auto step = [&](const Tensor& values, const Tensor& done) {
    const Tensor span = left_shift(ones({}, i64), done);
    const Tensor even = right_shift(own, done + 1) * span + (own & (span - 1));
    const Tensor turned = (own & (2 * span - 1)) * right_shift(full({}, length, i64), done + 1);
    return std::pair(take(values, even, 1) +
                         times(take(values, even + length / 2, 1), take(twiddles, turned, 0)),
                     std::tuple());
  };
  return scan(step, x, iota(steps)).first;
}

/// Bluestein's for a symbolic length, whose tables each run works out.
Tensor by_computed_chirp(const Tensor& x) {
  constexpr int most_doublings = 62;
  const Dim length = x.shape(1);
  const Tensor doublings = sum(left_shift(ones({}, i64), iota(most_doublings)) < 2 * length - 1);
  const Dim steps = to_dim(doublings, {most_doublings, "doublings"});
  const Dim padded = to_dim(left_shift(ones({}, i64), doublings), {4 * length + 1, "padded"});
  const Tensor distance = minimum(iota(padded), padded - iota(padded));
  const Tensor response = turns(-distance * distance, 2 * length, x.dtype()) / padded;
  return convolved(x, turns(iota(length) * iota(length), 2 * length, x.dtype()),
                   expand_dims(response, 0),
                   [&](const Tensor& rows) { return by_doubling(rows, steps); });
}

}  // namespace

Tensor resized(const Tensor& x, int axis, const Dim& length) {
  const Dim kept = min(x.shape(axis), length);
  std::vector<PadWidth> widths(x.rank());
  widths[axis].after = length - kept;
  return pad(narrow(x, axis, 0, kept), widths);
}

Tensor dft(const Tensor& x) {
  if (!x.shape(1).is_constant()) return by_computed_chirp(x);
  const std::int64_t length = x.shape(1).value();
  if (length == 1) return x;
  const std::int64_t radix = radix_for(length);
  return radix == 0 ? by_chirp(x) : split_by(x, radix);
}

}  // namespace sinter::frontend
