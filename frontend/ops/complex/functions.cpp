#include "frontend/ops/complex/functions.h"

#include <numbers>

#include "frontend/ops/support/real_functions.h"

namespace sinter::frontend::complex_math {
namespace {

/// Beyond this, `exp(-x)` is lost beside `exp(x)`.
constexpr double far_out = 20;

/// A product in which an exact zero wins over an infinity or a NaN.
Tensor scaled(const Tensor& factor, const Tensor& size) {
  return factor *
         where((factor == 0) & ~isfinite(size), sinter::sign(where(isnan(size), 1, size)), size);
}

Parts times(const Parts& z, double factor) {
  return {z.x * factor, z.y * factor};
}

/// Mirrors in the diagonal. Between two of these, an odd function `f(z)` becomes `f(i z) / i`.
Parts swapped(const Parts& z) {
  return {z.y, z.x};
}

Tensor larger_part(const Parts& z) {
  return stop_gradient(maximum(abs(z.x), abs(z.y)));
}

/// `z` over `size`, which is its `larger_part`. A zero gives 1.
Parts direction(const Parts& z, const Tensor& size) {
  const Tensor divisor = where(size == 0, 1, size);
  const auto part = [&](const Tensor& own) {
    return where(isinf(own), sinter::sign(own), own / divisor);
  };
  return {where(size == 0, 1, part(z.x)), part(z.y)};
}

/// `log(abs(z))`.
Tensor log_of_size(const Parts& z) {
  const Tensor is_upright = abs(z.x) < abs(z.y);
  const Tensor large = abs(where(is_upright, z.y, z.x));
  const Tensor small = where(is_upright, z.x, z.y);
  const Tensor is_near_one = (large > 0.5) & (large < 2);
  const Tensor ratio = small / where(large == 0, 1, large);
  const Tensor excess =
      where(is_near_one, (large - 1) * (large + 1) + small * small, ratio * ratio);
  return where(isinf(z.x) | isinf(z.y), infinity,
               sinter::log(where(is_near_one, 1, large)) + 0.5 * sinter::log1p(excess));
}

/// `sinh(x)` and `cosh(x)` are these times `rest`. They overflow before their products with a sine
/// do.
struct Hyperbolic {
  explicit Hyperbolic(const Tensor& x) {
    const Tensor is_far = abs(x) > far_out;
    const Tensor near = where(is_far, 0, x);
    rest = sinter::exp(where(is_far, 0.5 * abs(x), 0));
    sine = where(is_far, sinter::sign(x) * 0.5 * rest, sinter::sinh(near));
    cosine = where(is_far, 0.5 * rest, sinter::cosh(near));
  }

  Tensor sine_times(const Tensor& factor) const { return scaled(scaled(factor, sine), rest); }
  Tensor cosine_times(const Tensor& factor) const { return scaled(scaled(factor, cosine), rest); }

  Tensor sine;
  Tensor cosine;
  Tensor rest;
};

/// `a * b`, which is 0 if either is.
Tensor term(const Tensor& a, const Tensor& b) {
  return where(b == 0, scaled(b, a), scaled(a, b));
}

/// `asinh(a * b + c * d)`, for terms of one sign whose sum may overflow.
Tensor asinh_of_products(const Tensor& a, const Tensor& b, const Tensor& c, const Tensor& d) {
  const Tensor quarter = term(0.25 * a, b) + term(0.25 * c, d);
  const Tensor is_large = abs(quarter) > 0x1p28;
  return sinter::asinh(where(is_large, quarter, term(a, b) + term(c, d))) +
         where(is_large, sinter::sign(quarter) * (2 * std::numbers::ln2), -0.0);
}

}  // namespace

Parts multiply(const Parts& a, const Parts& b) {
  return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
}

Parts divide(const Parts& a, const Parts& b) {
  const Tensor size = larger_part(b);
  const auto [c, d] = direction(b, size);
  const Tensor squares = c * c + d * d;
  const Parts product = multiply(a, {c / squares, -d / squares});
  return {product.x / size, product.y / size};
}

Parts pow(const Parts& base, const Parts& exponent) {
  const Tensor is_zero = (base.x == 0) & (base.y == 0);
  const Tensor is_flat = (exponent.x == 0) & (exponent.y == 0);
  const Tensor is_spared = is_zero & (is_flat | (exponent.x > 0));
  const Parts logarithm = log({where(is_spared, 1, base.x), base.y});
  const Parts power = exp({term(exponent.x, logarithm.x) - exponent.y * logarithm.y,
                           exponent.x * logarithm.y + term(exponent.y, logarithm.x)});
  const Tensor vanishes = is_spared & ~is_flat;
  return {where(vanishes, 0, power.x), where(vanishes, 0, power.y)};
}

Parts sign(const Parts& z) {
  const Tensor size = larger_part(z);
  const auto [x, y] = direction(z, size);
  const Tensor length = sinter::sqrt(x * x + y * y);
  return {where(size == 0, 0, x / length), where(size == 0, 0, y / length)};
}

Parts sqrt(const Parts& z) {
  const Tensor is_large = larger_part(z) > 1;
  const auto rescaled = [&](const Tensor& part) {
    return where(is_large, part * 0.25, part * 0x1p60);
  };
  const Tensor x = rescaled(z.x);
  const Tensor half_root = sinter::sqrt(0.5 * (folded(x) + hypot(x, rescaled(z.y))));
  const Tensor root =
      where(isinf(z.y), infinity, where(is_large, half_root * 2, half_root * 0x1p-30));
  const Tensor is_below = signbit(z.y);
  const Tensor other = where(isinf(z.y), z.y, z.y / where(root == 0, 1, 2 * root));
  return {where(z.x < 0, where(is_below, -other, other), root),
          where(z.x < 0, where(is_below, -root, root), other)};
}

Parts exp(const Parts& z) {
  // The exponential may overflow where its product with a cosine does not.
  const Tensor is_far = z.x > far_out;
  const Tensor first = sinter::exp(where(is_far, 0.5 * z.x, z.x));
  const Tensor second = where(is_far, first, 1);
  const Tensor angle = where((z.x == -infinity) & ~isfinite(z.y), 0, z.y);
  return {where((z.x == infinity) & ~isfinite(z.y), infinity, sinter::cos(angle) * first * second),
          scaled(scaled(sinter::sin(angle), first), second)};
}

Parts exp2(const Parts& z) {
  const Tensor root = sinter::exp2(0.5 * z.x);
  const Tensor angle = z.y * std::numbers::ln2;
  const Tensor is_far = z.x > far_out;
  const Tensor first = where(is_far, root, sinter::exp2(where(is_far, 0, z.x)));
  const Tensor second = where(is_far, root, 1);
  return {sinter::cos(angle) * first * second, scaled(scaled(sinter::sin(angle), first), second)};
}

Parts expm1(const Parts& z) {
  const Parts grown = exp(z);
  const Tensor is_small = abs(z.x) < 1;
  const Tensor near = sinter::expm1(where(is_small, z.x, 0)) * sinter::cos(z.y) -
                      2 * square(sinter::sin(0.5 * z.y));
  return {where(is_small, near, grown.x - 1), grown.y};
}

Parts log(const Parts& z) {
  return {log_of_size(z), atan2(z.y, z.x)};
}

Parts log2(const Parts& z) {
  return times(log(z), std::numbers::log2e);
}

Parts log10(const Parts& z) {
  return times(log(z), std::numbers::log10e);
}

Parts log1p(const Parts& z) {
  const Tensor is_small = larger_part(z) < 0.5;
  const Parts far = log({1 + z.x, z.y});
  const Tensor excess = where(is_small, z.x * (2 + z.x) + z.y * z.y, 0);
  return {where(is_small, 0.5 * sinter::log1p(excess), far.x), far.y};
}

Parts sinh(const Parts& z) {
  const Hyperbolic of_x(z.x);
  return {of_x.sine_times(sinter::cos(z.y)), of_x.cosine_times(sinter::sin(z.y))};
}

Parts cosh(const Parts& z) {
  const Hyperbolic of_x(z.x);
  return {of_x.cosine_times(sinter::cos(z.y)), of_x.sine_times(sinter::sin(z.y))};
}

Parts tanh(const Parts& z) {
  const Tensor is_far = abs(z.x) > far_out;
  const Tensor angle = where(isinf(z.x) & ~isfinite(z.y), 0, z.y);
  const Tensor cosine = sinter::cos(angle);
  const Tensor turned = sinter::sin(angle) * cosine;
  const Tensor sine = sinter::sinh(where(is_far, 1, z.x));
  const Tensor squares = sine * sine + cosine * cosine;
  return {where(is_far & isfinite(angle), sinter::sign(z.x),
                sine * sinter::sqrt(1 + sine * sine) / squares),
          where(is_far, 4 * turned * sinter::exp(-2 * abs(z.x)), scaled(turned, 1 / squares))};
}

Parts sin(const Parts& z) {
  return swapped(sinh(swapped(z)));
}

Parts cos(const Parts& z) {
  return cosh({-z.y, z.x});
}

Parts tan(const Parts& z) {
  return swapped(tanh(swapped(z)));
}

// The next three are Kahan's, from the roots of the distances to the two branch points.

Parts asin(const Parts& z) {
  const Parts a = sqrt({1 - z.x, -z.y});
  const Parts b = sqrt({1 + z.x, z.y});
  const Tensor halved = term(0.5 * a.x, b.x) - term(0.5 * a.y, b.y);
  const Tensor is_large = halved > 1;
  return {atan2(where(is_large, 0.5 * z.x, z.x), where(is_large, halved, 2 * halved)),
          asinh_of_products(a.x, b.y, -a.y, b.x)};
}

Parts acos(const Parts& z) {
  const Parts a = sqrt({1 - z.x, -z.y});
  const Parts b = sqrt({1 + z.x, z.y});
  return {2 * atan2(a.x, b.x), asinh_of_products(b.x, a.y, -b.y, a.x)};
}

Parts acosh(const Parts& z) {
  const Parts a = sqrt({z.x - 1, z.y});
  const Parts b = sqrt({z.x + 1, z.y});
  return {asinh_of_products(a.x, b.x, a.y, b.y), 2 * atan2(a.y, b.x)};
}

Parts asinh(const Parts& z) {
  return swapped(asin(swapped(z)));
}

Parts atanh(const Parts& z) {
  // Mirrored so that the logarithm's operand is not below 1.
  const Tensor x = folded(z.x);
  const Tensor distance = hypot(1 - x, z.y);
  const Tensor excess = where(isinf(distance), 0, x / distance * 4 / distance);
  const Tensor is_at_pole = distance < 0x1p-28;
  const Tensor size =
      where(is_at_pole, 0.5 * (std::numbers::ln2 - sinter::log(where(is_at_pole, distance, 1))),
            0.25 * sinter::log1p(where(is_at_pole, 0, excess)));
  return {where(z.x < 0, -size, size), 0.5 * (atan2(z.y, 1 + z.x) + atan2(z.y, 1 - z.x))};
}

Parts atan(const Parts& z) {
  return swapped(atanh(swapped(z)));
}

}  // namespace sinter::frontend::complex_math
