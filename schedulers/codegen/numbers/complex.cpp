#include "schedulers/codegen/numbers/complex.h"

#include <cmath>
#include <numbers>

#include "schedulers/codegen/numbers/elementwise.h"

namespace sinter::codegen {
namespace {

Value minus(const Value& x) {
  const DType dtype = x.type().bits() == 64 ? f64 : f32;
  return elementwise(ir::Op::negate, dtype, dtype, {x});
}

/// `1 - s / (k (k + 1)) + ...` for k from `first` on in steps of 2: Taylor's series of the cosine
/// for a `first` of 1, and of the sine over its angle for 2, less its 1 and over the square `s`.
Value taylor_tail(const Value& square, int first) {
  std::vector<double> coefficients;
  double term = 1;
  for (int k = first; k < (square.type().bits() == 64 ? 17 : 10); k += 2)
    coefficients.push_back(term /= -k * (k + 1));
  Value sum = square.constant(coefficients.back());
  for (auto next = coefficients.rbegin() + 1; next != coefficients.rend(); ++next)
    sum = multiply_add(sum, square, square.constant(*next));
  return sum;
}

/// `a - i b` and `a + i b`.
std::pair<Complex, Complex> with_quarter_turns(const Complex& a, const Complex& b) {
  return {{a.real + b.imag, a.imag - b.real}, {a.real - b.imag, a.imag + b.real}};
}

double angle_of(std::size_t numerator, std::size_t denominator) {
  return 2 * std::numbers::pi * static_cast<double>(numerator % denominator) /
         static_cast<double>(denominator);
}

/// Points j and n - j share their cosines and sines, as do the results k and n - k.
std::vector<Complex> odd_butterfly(const std::vector<Complex>& points) {
  const std::size_t count = points.size();
  std::vector<Complex> sums(count / 2 + 1);
  std::vector<Complex> differences(count / 2 + 1);
  std::vector<Complex> results(count, points[0]);
  for (std::size_t j = 1; j <= count / 2; ++j) {
    sums[j] = points[j] + points[count - j];
    differences[j] = points[j] - points[count - j];
    results[0] = results[0] + sums[j];
  }
  const auto add_term = [](const Complex& total, const Complex& term, double factor) -> Complex {
    const Value weight = term.real.constant(factor);
    if (!total.real.is_defined()) return {term.real * weight, term.imag * weight};
    return {multiply_add(term.real, weight, total.real),
            multiply_add(term.imag, weight, total.imag)};
  };
  for (std::size_t k = 1; k <= count / 2; ++k) {
    Complex even = points[0];
    Complex odd;
    for (std::size_t j = 1; j <= count / 2; ++j) {
      even = add_term(even, sums[j], std::cos(angle_of(j * k, count)));
      odd = add_term(odd, differences[j], std::sin(angle_of(j * k, count)));
    }
    std::tie(results[k], results[count - k]) = with_quarter_turns(even, odd);
  }
  return results;
}

}  // namespace

Complex operator*(const Complex& a, const Complex& b) {
  return {multiply_add(a.real, b.real, minus(a.imag * b.imag)),
          multiply_add(a.real, b.imag, a.imag * b.real)};
}

Complex turn(const Value& numerator, const Value& denominator, Type real) {
  const Value whole = convert(denominator, real);
  const Value quarters =
      bits_of(convert(convert(numerator, real) * (4.0 / whole) + 0.5, Halide::Int(32)));
  // Both products may wrap, but their difference is small.
  const Value rest = reinterpret(
      bits_of(numerator) * 4 - quarters * convert(denominator, Halide::UInt(32)), Halide::Int(32));
  const Value angle = convert(rest, real) * (std::numbers::pi / 2 / whole);
  const Value square = angle * angle;
  const Value cosine = multiply_add(taylor_tail(square, 1), square, square.constant(1.0));
  const Value sine = multiply_add(taylor_tail(square, 2) * square, angle, angle);
  const Value is_even = equal(quarters & 1, 0);
  const Value across = select(is_even, cosine, sine);
  const Value up = select(is_even, sine, cosine);
  return {select(equal((quarters + 1) & 2, 0), across, minus(across)),
          select(equal(quarters & 2, 0), minus(up), up)};
}

std::vector<Complex> butterfly(const std::vector<Complex>& points) {
  const std::size_t count = points.size();
  if (count % 2 == 1) return odd_butterfly(points);
  std::array<std::vector<Complex>, 2> halves;
  for (std::size_t i = 0; i < count; ++i) halves[i % 2].push_back(points[i]);
  const std::vector<Complex> even = butterfly(halves[0]);
  const std::vector<Complex> odd = butterfly(halves[1]);
  std::vector<Complex> results(count);
  for (std::size_t k = 0; k < count / 2; ++k) {
    if (4 * k == count) {
      std::tie(results[k], results[k + count / 2]) = with_quarter_turns(even[k], odd[k]);
      continue;
    }
    const Value& like = odd[k].real;
    const double angle = angle_of(k, count);
    const Complex turned =
        k == 0 ? odd[k]
               : odd[k] * Complex{like.constant(std::cos(angle)), like.constant(-std::sin(angle))};
    results[k] = even[k] + turned;
    results[k + count / 2] = even[k] - turned;
  }
  return results;
}

std::pair<Complex, Complex> convert_bins(const Complex& low, const Complex& high,
                                         const Complex& twiddle) {
  const Complex even{low.real + high.real, low.imag - high.imag};
  const Complex odd = Complex{low.imag + high.imag, high.real - low.real} * twiddle;
  return {even + odd, {even.real - odd.real, odd.imag - even.imag}};
}

}  // namespace sinter::codegen
