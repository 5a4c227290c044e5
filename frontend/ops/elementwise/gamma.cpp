#include <array>
#include <cmath>
#include <numbers>
#include <vector>

#include "frontend/ops/support/real_functions.h"

// Below `stirling_from`, x is a whole number plus a t within a half. lgamma(2 + t) has a fast
// series, which keeps the digits near the zeros at 1 and 2, and the recurrence leads from there to
// x.
namespace sinter {
namespace {

using namespace frontend;

constexpr int stirling_from = 8;
/// B(2), B(4), and so on.
constexpr std::array bernoulli_numbers{1.0 / 6,   -1.0 / 30,     1.0 / 42,
                                       -1.0 / 30, 5.0 / 66,      -691.0 / 2730,
                                       7.0 / 6,   -3617.0 / 510, 43867.0 / 798};

/// zeta(k) - 1, by Euler and Maclaurin's formula.
double zeta_tail(int k) {
  constexpr int first_left_out = 16;
  const double n = first_left_out;
  double total = std::pow(n, -k) * (n / (k - 1) + 0.5);
  double factor = std::pow(n, -k - 1) * k / 2;
  for (int order = 2; const double bernoulli : bernoulli_numbers) {
    total += bernoulli * factor;
    factor *= (k + order - 1) * (k + order) / (n * n * (order + 1) * (order + 2));
    order += 2;
  }
  for (int i = first_left_out - 1; i > 1; --i) total += std::pow(i, -k);
  return total;
}

/// The sum of `coefficient(k) x^k` for k below `terms`.
Tensor power_series(const Tensor& x, int terms, const auto& coefficient) {
  Tensor total = coefficient(terms - 1) * x;
  for (int k = terms - 2; k > 0; --k) total = (total + coefficient(k)) * x;
  return total + coefficient(0);
}

/// Of t^k in digamma(2 + t).
double digamma_coefficient(int k) {
  static const auto all = [] {
    std::array<double, 32> made{1 - std::numbers::egamma};
    for (int i = 1; i < std::ssize(made); ++i) made[i] = (i % 2 == 1 ? 1 : -1) * zeta_tail(i + 1);
    return made;
  }();
  return all[k];
}

/// Each branch gets an argument at which it is harmless.
struct GammaArgument {
  explicit GammaArgument(const Tensor& x)
      : is_reflected(x < -0.5),
        positive(where(is_reflected, -x, x)),
        is_large(positive >= stirling_from),
        large(where(is_large, positive, stirling_from)),
        small(where(is_large, 2, positive)),
        whole(round(small)),
        part(small - whole),
        angle(std::numbers::pi * where(is_reflected, x - round(x), 0.5)),
        near_terms(x.dtype() == f64 ? 28 : 13),
        far_terms(x.dtype() == f64 ? std::ssize(bernoulli_numbers) : 3) {}

  Tensor is_reflected;
  Tensor positive;
  Tensor is_large;
  Tensor large;
  Tensor small;
  Tensor whole;
  Tensor part;
  Tensor angle;
  int near_terms;
  int far_terms;
};

Tensor log_gamma_of(const Tensor& x) {
  const GammaArgument at(x);
  Tensor product = where(at.whole > 2, 2 + at.part, 1);
  for (int i = 3; i < stirling_from; ++i) product *= where(at.whole > i, i + at.part, 1);
  const Tensor logarithm =
      log(where(at.is_large, at.large, where(at.whole == 0, abs(at.small), product)));
  const Tensor near =
      at.part * power_series(at.part, at.near_terms,
                             [](int k) { return digamma_coefficient(k) / (k + 1); }) -
      log1p(where(at.whole < 2, at.part, 0)) + where(at.whole == 0, -logarithm, logarithm);
  const Tensor inverse = 1 / at.large;
  const Tensor far = (at.large - 0.5) * (where(at.is_large, logarithm, 1) - 1) +
                     (0.5 * std::log(2 * std::numbers::pi) - 0.5) +
                     inverse * power_series(inverse * inverse, at.far_terms, [](int k) {
                       return bernoulli_numbers[k] / ((2 * k + 2) * (2 * k + 1));
                     });
  const Tensor direct = where(at.is_large, far, near);
  const Tensor sine = abs(where(at.is_reflected, x, 1) * sin(at.angle));
  const Tensor mirrored =
      where(isinf(x) | (sine == 0), infinity, log(std::numbers::pi / sine) - direct);
  return where(at.is_reflected, mirrored, direct);
}

Tensor digamma_of(const Tensor& x) {
  const GammaArgument at(x);
  // The sum of the factors' reciprocals is their product's slope over their product.
  Tensor product = where(at.whole > 2, 2 + at.part, where(at.whole < 2, 1 + at.part, 1));
  Tensor slope = astype(at.whole != 2, x.dtype());
  for (int i = 3; i < stirling_from; ++i) {
    slope = where(at.whole > i, slope * (i + at.part) + product, slope);
    product = where(at.whole > i, product * (i + at.part), product);
  }
  const Tensor near = power_series(at.part, at.near_terms, digamma_coefficient) +
                      where(at.whole < 2, -slope, slope) / product -
                      where(at.whole == 0, 1 / where(at.whole == 0, at.small, 1), 0);
  const Tensor inverse = 1 / at.large;
  const Tensor far =
      log(at.large) -
      inverse * (0.5 + inverse * power_series(inverse * inverse, at.far_terms, [](int k) {
                         return bernoulli_numbers[k] / (2 * k + 2);
                       }));
  const Tensor direct = where(at.is_large, far, near);
  const Tensor mirrored =
      direct - 1 / where(at.is_reflected, x, 1) - std::numbers::pi * cos(at.angle) / sin(at.angle);
  return where(at.is_reflected, where(at.angle == 0, not_a_number, mirrored), direct);
}

}  // namespace

Tensor lgamma(const Operand& x) {
  return real_function("lgamma", log_gamma_of, x);
}

Tensor digamma(const Operand& x) {
  return real_function("digamma", digamma_of, x);
}

}  // namespace sinter
