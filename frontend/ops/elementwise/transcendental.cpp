#include <sinter/ops.h>

#include <cmath>
#include <numbers>

#include "frontend/ops/complex/functions.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "frontend/ops/support/real_functions.h"

namespace sinter {
namespace {

using namespace frontend;
using std::numbers::inv_sqrtpi;
using std::numbers::ln2;
using std::numbers::pi;

/// Beyond this, 1 is lost beside a square.
constexpr double large = 0x1p28;

/// `real_function`, for one that has a complex form too.
Tensor analytic_function(const char* name, Parts (*complex_form)(const Parts&), const auto& body,
                         const Operand& x) {
  const OpCall call(name, x);
  return is_complex(x.dtype()) ? from_parts(complex_form(parts_of(x)))
                               : real_function(name, body, x);
}

/// A plan that knows the base needs no logarithm of it.
Tensor two_to_the(const Tensor& x) {
  return is_weak(x) ? pow(2, x) : pow(fixed_literal(2, x.dtype()), x);
}

/// Exact at the powers of 2.
Tensor binary_logarithm(const Tensor& x) {
  const Tensor rough = log(x) * std::numbers::log2e;
  const Tensor whole = round(rough);
  const Tensor power = two_to_the(whole);
  // Where subnormals are flushed, they all equal each other.
  return corrected(rough, where((power == x) & (power != 0), whole, rough));
}

/// With a power of 2 taken out, the errors are too small to show at the powers of 10.
Tensor decimal_logarithm(const Tensor& x) {
  // log10(2) in two parts, the first short enough that its product with an exponent is exact.
  constexpr double high = 0x1.344p-2;
  constexpr double low = 0x1.3509f79fef312p-18;
  const double most = x.dtype() == f64 ? 1022 : 126;
  const Tensor shift = round(clip(log(abs(stop_gradient(x))) * -std::numbers::log2e, -most, most));
  return (log(x * two_to_the(shift)) * std::numbers::log10e - shift * low) - shift * high;
}

Tensor cube_root(const Tensor& x) {
  const Tensor is_ordinary = (x > 0) & (x < infinity);
  const Tensor inner = where(is_ordinary, x, 1);
  // The logarithm's error grows with it; one step of Newton's method makes up for that.
  const Tensor rough = exp(log(inner) * (1.0 / 3));
  return where(is_ordinary, rough - (rough - inner / (rough * rough)) * (1.0 / 3), sqrt(x));
}

Tensor other_leg(const Tensor& x) {
  return sqrt((1 - x) * (1 + x));
}

Tensor positive_sinh(const Tensor& x) {
  const Tensor is_small = x < 20;
  const Tensor grown = expm1(where(is_small, x, 0));
  const Tensor root = exp(0.5 * x);  // The exponential itself overflows before half of it does.
  return where(is_small, 0.5 * (grown + grown / (grown + 1)), 0.5 * root * root);
}

/// `log(2x)` where `x` is large, and `near(x)` elsewhere.
Tensor inverse_hyperbolic(const Tensor& x, Tensor (*near)(const Tensor&)) {
  const Tensor is_large = x > large;
  return where(is_large, log(where(is_large, x, 1)) + ln2, near(where(is_large, 2, x)));
}

/// From 1 up it is the trapezoid rule on an integral of a Gaussian, whose error is known but for a
/// part of `exp(-(pi / step)^2)`.
Tensor complement(const Tensor& x) {
  const double step = x.dtype() == f64 ? 0.5 : 0.7;
  const Tensor is_tail = x > 1;
  const Tensor far = where(is_tail, minimum(x, 30), 1);
  const Tensor square = far * far;
  Tensor terms = 0.5 / square;
  for (int n = 1; n * step < pi / step; ++n) {
    terms = terms + std::exp(-n * n * step * step) / (square + n * n * step * step);
  }
  const Tensor pole =
      where(far < pi / step, 2 / expm1(minimum(far, pi / step) * (2 * pi / step)), 0);
  return where(is_tail, 2 * step / pi * far * exp(-square) * terms - pole, 1 - erf(x));
}

/// Coefficients start with the constant one.
Tensor power_series(const Tensor& x, const std::vector<double>& coefficients) {
  Tensor sum = x * coefficients.back();
  for (std::size_t i = coefficients.size() - 2; i > 0; --i) sum = (sum + coefficients[i]) * x;
  return sum + coefficients[0];
}

/// Minimax fits of `erfinv(x) / x` for f32, weighted for relative error.
Tensor fitted_erfinv(const Tensor& x) {
  const Tensor spread = -log((1 - x) * (1 + x));
  const Tensor is_tail = spread > 4;
  const Tensor centre =
      power_series(spread, {0.886226892, 0.232014224, 0.0115455817, -0.00232557044, -0.000139653668,
                            5.39705688e-05, -2.41130266e-07, -8.79731147e-07, 6.84998369e-08});
  // 4 < spread <= 16
  const Tensor tail = power_series(
      sqrt(where(is_tail, spread, 9)) - 3,
      {2.83297682, 1.00167477, 0.00944603607, -0.0076344097, 0.00568070915, -0.00360652991,
       0.00150223146, -5.05370081e-05, -0.000324359426, 0.000119039425});
  return x * where(is_tail, tail, centre);
}

/// Winitzki's estimate, good to two parts in a thousand, and then Halley's method.
Tensor iterated_erfinv(const Tensor& x) {
  constexpr double a = 0.147;
  const Tensor fixed = stop_gradient(x);
  const Tensor spread = -(log1p(-fixed) + log1p(fixed));
  const Tensor middle = 2 / (pi * a) - spread / 2;
  Tensor y = where(fixed < 0.01, fixed / (2 * inv_sqrtpi),
                   sqrt(sqrt(middle * middle + spread / a) - middle));
  for (int step = 0; step < 3; ++step) {
    const Tensor excess = where(fixed > 0.8, (1 - x) - complement(y), erf(y) - x);
    const Tensor newton = excess * exp(y * y) / (2 * inv_sqrtpi);
    y = y - newton / (1 + y * newton);
  }
  return y;
}

Tensor positive_erfinv(const Tensor& x) {
  const Tensor inner = where(x < 1, x, 0);
  return where(x < 1, x.dtype() == f64 ? iterated_erfinv(inner) : fitted_erfinv(inner),
               where(x == 1, infinity, full_like(x, not_a_number)));
}

}  // namespace

Tensor cbrt(const Operand& x) {
  return real_function("cbrt", [](const Tensor& v) { return odd(v, cube_root); }, x);
}

Tensor exp2(const Operand& x) {
  return analytic_function("exp2", complex_math::exp2, two_to_the, x);
}

Tensor log2(const Operand& x) {
  return analytic_function("log2", complex_math::log2, binary_logarithm, x);
}

Tensor log10(const Operand& x) {
  return analytic_function("log10", complex_math::log10, decimal_logarithm, x);
}

Tensor tan(const Operand& x) {
  return analytic_function(
      "tan", complex_math::tan, [](const Tensor& v) { return sin(v) / cos(v); }, x);
}

Tensor asin(const Operand& x) {
  return analytic_function(
      "asin", complex_math::asin, [](const Tensor& v) { return atan2(v, other_leg(v)); }, x);
}

Tensor acos(const Operand& x) {
  return analytic_function(
      "acos", complex_math::acos, [](const Tensor& v) { return atan2(other_leg(v), v); }, x);
}

Tensor atan(const Operand& x) {
  return analytic_function(
      "atan", complex_math::atan, [](const Tensor& v) { return atan2(v, 1); }, x);
}

Tensor sinh(const Operand& x) {
  return analytic_function(
      "sinh", complex_math::sinh, [](const Tensor& v) { return odd(v, positive_sinh); }, x);
}

Tensor cosh(const Operand& x) {
  return analytic_function(
      "cosh", complex_math::cosh,
      [](const Tensor& v) {
        const Tensor root = exp(0.5 * folded(v));
        return 0.5 * root * root + 0.5 / root / root;
      },
      x);
}

Tensor asinh(const Operand& x) {
  return analytic_function(
      "asinh", complex_math::asinh,
      [](const Tensor& v) {
        return odd(v, [](const Tensor& size) {
          return inverse_hyperbolic(
              size, [](const Tensor& a) { return log1p(a * (1 + a / (1 + sqrt(1 + a * a)))); });
        });
      },
      x);
}

Tensor acosh(const Operand& x) {
  return analytic_function(
      "acosh", complex_math::acosh,
      [](const Tensor& v) {
        return inverse_hyperbolic(
            v, [](const Tensor& a) { return log1p(a - 1 + sqrt(a - 1) * sqrt(a + 1)); });
      },
      x);
}

Tensor atanh(const Operand& x) {
  return analytic_function(
      "atanh", complex_math::atanh,
      [](const Tensor& v) {
        return odd(v, [](const Tensor& a) { return 0.5 * log1p(2 * a / (1 - a)); });
      },
      x);
}

Tensor erfc(const Operand& x) {
  return real_function("erfc", [](const Tensor& v) { return complement(v); }, x);
}

Tensor erfinv(const Operand& x) {
  return real_function("erfinv", [](const Tensor& v) { return odd(v, positive_erfinv); }, x);
}

Tensor logit(const Operand& x) {
  return real_function("logit", [](const Tensor& v) { return log(v / (1 - v)); }, x);
}

Tensor atan2(const Operand& y, const Operand& x) {
  const OpCall call("atan2", y);
  return record(ir::Op::atan2, aligned({y, x}, floating_result_dtype({y, x})));
}

Tensor xlogy(const Operand& x, const Operand& y) {
  const auto body = [](const Tensor& a, const Tensor& b) {
    const Tensor is_spared = (a == 0) & ((b <= 0) | (b == infinity));
    return where(is_spared, 0, a * log(where(is_spared, 1, b)));
  };
  return real_function("xlogy", body, x, y);
}

Tensor logaddexp(const Operand& a, const Operand& b) {
  const auto body = [](const Tensor& x, const Tensor& y) {
    const Tensor gap = where(isinf(x) & (x == y), 0, x - y);
    return where(gap < 0, y, x) + log1p(exp(-folded(gap)));
  };
  return real_function("logaddexp", body, a, b);
}

Tensor hypot(const Operand& a, const Operand& b) {
  const auto body = [](const Tensor& x, const Tensor& y) {
    const Tensor largest = stop_gradient(maximum(abs(x), abs(y)));
    const Tensor is_zero = largest == 0;
    const Tensor scale = where(is_zero, 1, largest);
    const Tensor length = largest * sqrt(where(is_zero, 1, square(x / scale) + square(y / scale)));
    return where(isinf(x) | isinf(y), infinity, length);
  };
  return real_function("hypot", body, a, b);
}

}  // namespace sinter
