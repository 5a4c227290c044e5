#include <bit>
#include <cmath>
#include <complex>
#include <numbers>

#include "graph/reference/primitives.h"

namespace sinter::ir::reference {
namespace {

using Point = std::complex<double>;
using Points = std::vector<Point>;

/// `exp(-2 pi i numerator / denominator)`, rounded once, and exact at the quarter turns.
Point turn(std::size_t numerator, std::size_t denominator) {
  const std::size_t quarters = 4 * (numerator % denominator);
  using Wide = long double;
  const Wide rest = static_cast<Wide>(quarters % denominator) / static_cast<Wide>(denominator);
  Point result(std::polar<Wide>(1, -rest * std::numbers::pi_v<Wide> / 2));
  for (std::size_t i = 0; i < quarters / denominator; ++i) result = {result.imag(), -result.real()};
  return result;
}

/// Transforms of one length.
class Transform {
 public:
  explicit Transform(std::size_t length) : turns_(length) {
    for (std::size_t i = 0; i < length; ++i) turns_[i] = turn(i, length);
  }

  Points operator()(const Points& x) const {
    Points result(x.size());
    split(x.data(), 1, result.data());
    return result;
  }

 private:
  static constexpr std::size_t largest_radix = 64;

  /// Cooley and Tukey's, on every `step`-th element. It recurses once for each factor of 2.
  void split(const Point* x, std::size_t step, Point* result) const {
    const std::size_t length = turns_.size() / step;
    if (length % 2 == 1)
      return length > largest_radix ? by_chirp(x, step, result) : by_sums(x, step, result);
    split(x, 2 * step, result);
    split(x + step, 2 * step, result + length / 2);
    for (std::size_t k = 0; k < length / 2; ++k) {
      const Point odd = k == 0 ? result[length / 2] : result[k + length / 2] * turns_[k * step];
      result[k + length / 2] = result[k] - odd;
      result[k] += odd;
    }
  }

  void by_sums(const Point* x, std::size_t step, Point* result) const {
    const std::size_t length = turns_.size() / step;
    for (std::size_t k = 0; k < length; ++k) {
      result[k] = x[0];
      for (std::size_t i = 1; i < length; ++i)
        result[k] += x[i * step] * turns_[i * k % length * step];
    }
  }

  /// Bluestein's: a convolution with a chirp, by transforms whose length is a power of two.
  void by_chirp(const Point* x, std::size_t step, Point* result) const {
    const std::size_t length = turns_.size() / step;
    const std::size_t padded = std::bit_ceil(2 * length - 1);
    Points signal(padded);
    Points response(padded);
    for (std::size_t i = 0; i < length; ++i) {
      result[i] = turn(i * i, 2 * length);
      signal[i] = x[i * step] * result[i];
      response[i] = response[(padded - i) % padded] = std::conj(result[i]);
    }
    const Transform transform(padded);
    signal = transform(signal);
    response = transform(response);
    for (std::size_t i = 0; i < padded; ++i) signal[i] *= response[i];
    signal = transform(signal);
    for (std::size_t i = 0; i < length; ++i)
      result[i] *= signal[(padded - i) % padded] / static_cast<double>(padded);
  }

  Points turns_;
};

}  // namespace

void fourier(const FourierParameters& how, const Array& source, Array& result) {
  if (result.size() == 0) return;
  const std::size_t given = source.extents[how.axis];
  const std::size_t wanted = result.extents[how.axis];
  const std::size_t length = how.gives_reals() ? wanted : given;
  const double divisor = std::pow(length, static_cast<int>(how.divisor) / 2.0);
  const Layout from = source.layout();
  const Layout to = result.layout();
  Extents starts = line_starts(source.extents, how.axis);
  if (!how.takes_reals()) starts.pop_back();

  const Transform transform(length);
  Points line(length);
  for_each_position(starts, from, to, [&](std::size_t read, std::size_t write) {
    for (std::size_t i = 0; i < given; ++i, read += from.strides[how.axis]) {
      const bool is_real = how.takes_reals() || (how.gives_reals() && 2 * i % length == 0);
      line[i] = {source.get(read).to_double(), is_real ? 0 : source.get(read + 1).to_double()};
    }
    for (std::size_t i = given; i < length; ++i) line[i] = std::conj(line[length - i]);
    const Points spectrum = transform(line);
    for (std::size_t k = 0; k < wanted; ++k, write += to.strides[how.axis]) {
      const Point value = spectrum[how.is_inverse ? (length - k) % length : k] / divisor;
      result.set(write, Scalar::of(value.real(), result.dtype));
      if (!how.gives_reals()) result.set(write + 1, Scalar::of(value.imag(), result.dtype));
    }
  });
}

}  // namespace sinter::ir::reference
