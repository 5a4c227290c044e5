#pragma once

#include <vector>

#include "schedulers/codegen/arithmetic.h"

/// The arithmetic of Fourier transforms. Products are fused into sums.
namespace sinter::codegen {

struct Complex {
  Value real;
  Value imag;
};

inline Complex operator+(const Complex& a, const Complex& b) {
  return {a.real + b.real, a.imag + b.imag};
}
inline Complex operator-(const Complex& a, const Complex& b) {
  return {a.real - b.real, a.imag - b.imag};
}
Complex operator*(const Complex& a, const Complex& b);

/// `exp(-2 pi i numerator / denominator)` in the type `real`, exact at the quarter turns. The
/// numerator is an i32 from 0 to about the denominator, which is a scalar of at most 2^31.
Complex turn(const Value& numerator, const Value& denominator, Type real);

/// The transform of a few points: a power of two, or an odd number.
std::vector<Complex> butterfly(const std::vector<Complex>& points);

/// A real signal of 2n samples, taken as n pairs, has a transform Z. From Z[k] and Z[n - k] this
/// gives twice the signal's bins k and n - k, where `twiddle` is the turn of k over 2n. From the
/// conjugates of those bins it gives twice the conjugates of Z.
std::pair<Complex, Complex> convert_bins(const Complex& low, const Complex& high,
                                         const Complex& twiddle);

}  // namespace sinter::codegen
