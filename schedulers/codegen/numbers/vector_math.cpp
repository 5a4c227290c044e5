#include "schedulers/codegen/numbers/vector_math.h"

#include <limits>
#include <numbers>

#include "schedulers/codegen/numbers/formats.h"
#include "schedulers/codegen/numbers/math_parts.h"
#include "schedulers/codegen/numbers/portable_math.h"

// The polynomials are minimax fits over the ranges given beside them, weighted for relative error,
// with each coefficient rounded to f32 before the next was fitted. Their arguments are clamped
// first, so that `multiply_add` only ever sees finite values.
namespace sinter::codegen::math {
namespace {

using Halide::Float;
using Halide::Int;

/// ln 2 in two parts, the first short enough that its product with an exponent is exact.
constexpr double ln2_high = 0x1.62ep-1;
constexpr double ln2_low = std::numbers::ln2 - ln2_high;

/// Whether division and square roots are loose, and subnormals may be flushed.
bool is_loose(const Value& x) {
  return x.code().dialect() == Dialect::spirv;
}

/// Whether there may be no math library, and no wider float.
bool is_portable(const Value& x) {
  return is_loose(x) || x.code().is_expression();
}

/// Gives e^x, with 1 less than its fraction.
Scaled scaled_expm1(const Value& finite) {
  const auto [n, exponent] = nearest_integer(finite * std::numbers::log2e);
  // The last step is strict, or the compiler would add the two parts of ln 2 first.
  const Value r = multiply_add(n, n.constant(-ln2_high), finite) - n * ln2_low;
  // |r| <= ln(2) / 2. The terms are taken in pairs, which shortens the chain of steps.
  const Value square = r * r;
  const Value high =
      multiply_add(square, r.constant(0.00138210237), polynomial(r, {0.0416682623, 0.00836867001}));
  const Value tail = multiply_add(square, high, polynomial(r, {0.49999994, 0.166665211}));
  return {multiply_add(square, tail, r), exponent};
}

/// For a CPU, whose `max` and `min` give their second operand where one is NaN.
Value exp_in_few_steps(const Value& x) {
  // The sum has twice the biased exponent of each of two factors in its low bits. At the lower
  // limit those are 0, so masked attention scores meet no subnormal, which is slow on some
  // processors.
  const Value offset = x.constant(0x1.8p23 + 254);
  const Value finite = min(max(x, x.constant(-176)), x.constant(89));
  const Value shifted = multiply_add(finite, x.constant(std::numbers::log2e), offset);
  const Value n = shifted - offset;
  const Value r = multiply_add(n, n.constant(-ln2_high), finite) - n * ln2_low;
  // |r| <= ln(2) / 2
  const Value fraction =
      polynomial(r, {1, 1, 0.49999994, 0.166665211, 0.0416682623, 0.00836867001, 0.00138210237});
  const Value half = (bits_of(shifted) >> 1) << 23;
  const Value rest = (bits_of(shifted) << 23) - half;
  return max(fraction * reinterpret(half, x.type()) * reinterpret(rest, x.type()), x);
}

/// Past this, two parts of pi/2 no longer reduce an argument exactly enough.
constexpr double largest_reduced_angle = 1e6;

/// cos(x) is sin(x) a quarter turn on.
Value sine(const Value& x, int quarter_turns, const std::string& function) {
  if (is_portable(x)) return portable::sine(x, quarter_turns);
  const Value is_reduced = magnitude(x) < largest_reduced_angle;
  const Value wide = convert(select(is_reduced, magnitude(x), x.constant(0)), Float(64));
  const auto [n, turns] = nearest_integer(wide * (2 / std::numbers::pi));
  const Value r = convert((wide - n * 0x1.921fb544p+0) - n * 0x1.0b4611a626331p-34, Float(32));
  const Value square = r * r;
  // |r| <= pi / 4
  const Value odd = multiply_add(polynomial(square, {-0.166666552, 0.00833219104, -0.000195186003}),
                                 r * square, r);
  const Value even = polynomial(square, {1, -0.5, 0.0416666456, -0.00138873013, 2.44306611e-05});
  const Value quadrant = convert(turns, Halide::UInt(32)) + quarter_turns;
  Value near = flip_sign(select(equal(quadrant & 1, 0), odd, even), quadrant << 30);
  if (quarter_turns == 0) near = flip_sign(near, x);

  const Cell result(near);
  x.code().when(any_lane(~is_reduced),
                [&] { result.set(select(is_reduced, near, library(function, {x}))); });
  return result.get();
}

/// |x|^y for finite y and positive finite |x|, through f64, whose spare bits absorb the error of
/// the logarithm.
Value power_of_magnitude(const Value& x, const Value& y) {
  if (is_portable(x)) return portable::power_of_magnitude(x, y);
  const auto [fraction, exponent] = split_exponent(convert(x, Float(64)));
  const Value z = (fraction - 1) / (fraction + 1);
  const Value log_fraction =
      z * polynomial(z * z, {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13});
  const Value log2_x =
      log_fraction * std::numbers::log2e + convert(convert(exponent, Int(32)), Float(64));
  const Value log2_result = clamp(convert(y, Float(64)) * log2_x, -200, 200);
  const auto [n, scale] = nearest_integer(log2_result);
  const Value r = (log2_result - n) * std::numbers::ln2;
  const Value series = polynomial(
      r, {1, 1, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320});
  return cast(series * power_of_two(scale), f64, f32);
}

/// A GPU's instruction for 2^x, good to 2 ulp.
Value hardware_exp2(const Value& x) {
  return call("llvm.nvvm.ex2.approx.ftz.f", x.type(), {x});
}

Value hardware_tanh(const Value& x) {
  const Value square = x * x;
  // |x| <= 0.6
  const Value series =
      polynomial(square, {-0.333332986, 0.133319363, -0.0537847169, 0.0207986254, -0.00589796668});
  const Value grown = hardware_exp2(magnitude(x) * (2 * std::numbers::log2e)) + 1;
  const Value rest = inline_ptx("rcp.approx.ftz.f32 $0, $1;", x.type(), {grown});
  const Value large = multiply_add(rest, x.constant(-2), x.constant(1));
  const Value small = multiply_add(series * square, magnitude(x), magnitude(x));
  return flip_sign(select(magnitude(x) < 0.6, small, large), x);
}

/// Beyond the exponents of f32, f takes up the
/// rest, and so gives the subnormals, 0, infinity and NaN.
Value hardware_exp(const Value& x) {
  constexpr double log2e_high = static_cast<float>(std::numbers::log2e);
  const auto [n, exponent] = nearest_integer(clamp(x * log2e_high, -126, 127));
  const Value f = multiply_add(x, x.constant(std::numbers::log2e - log2e_high),
                               multiply_add(x, x.constant(log2e_high), 0 - n));
  return call("llvm.nvvm.mul.rn.f", x.type(), {hardware_exp2(f), power_of_two(exponent)});
}

/// The steps of the GPU's own division, and so its bits, with one reciprocal for all lanes. They
/// hold where nothing leaves the normal range, and keep the sign of a zero if `b` is positive.
Value divide_by_shared(const Value& a, const Value& b) {
  constexpr double limit = 0x1p60;
  const Value rough = inline_ptx("rcp.approx.ftz.f32 $0, $1;", b.type(), {b});
  const Value reciprocal = multiply_add(rough, multiply_add(0 - b, rough, b.constant(1)), rough);
  const Cell result(inline_ptx(
      ".reg .f32 q, e; mul.rn.f32 q, $1, $3; neg.f32 e, $1; fma.rn.f32 e, $2, q, e; neg.f32 e, e; "
      "fma.rn.f32 $0, e, $3, q;",
      a.type(), {a, b, reciprocal}));
  Value is_usual = (b > 1 / limit) & (b < limit);
  for (int lane = 0; lane < a.lanes(); ++lane) {
    const Value size = magnitude(lanes_of(a, lane));
    is_usual = is_usual & (size < limit) & ((size > 1 / limit) | equal(size, 0));
  }
  a.code().when(~is_usual, [&] { result.set(a / b); });
  return result.get();
}

Value without_library(const std::string& function, const Value& a, const Value& b) {
  static const std::map<std::string, Value (*)(const Value&)> unary{{"exp", portable::exp},
                                                                    {"expm1", portable::expm1},
                                                                    {"log", portable::log},
                                                                    {"log1p", log1p},
                                                                    {"tanh", portable::tanh},
                                                                    {"erf", portable::erf},
                                                                    {"sin", sin},
                                                                    {"cos", cos}};
  static const std::map<std::string, Value (*)(const Value&, const Value&)> binary{
      {"fmod", portable::fmod}, {"pow", power}, {"atan2", atan2}};
  return unary.contains(function) ? unary.at(function)(a) : binary.at(function)(a, b);
}

}  // namespace

Value exp(const Value& x) {
  if (x.code().dialect() == Dialect::ptx) return hardware_exp(x);
  if (x.code().dialect() == Dialect::cpu) return exp_in_few_steps(x);
  constexpr double underflow = -104;
  const Value is_above_zero = x > underflow;
  const auto [excess, exponent] =
      scaled_expm1(min(select(is_above_zero, x, x.constant(0)), x.constant(89)));
  // Two factors reach both the subnormals and infinity.
  const Value half = exponent >> 1;
  const Value result = (excess + 1) * power_of_two(half) * power_of_two(exponent - half);
  return select(is_above_zero, result, max(x.constant(0), x));
}

Value exp_of_weight(const Value& x) {
  // Vulkan's drivers may make any number of a NaN that passes through the series.
  if (x.code().is_gpu()) return exp(x);
  // The sum has the biased exponent in its low bits. At the limit that is 0, and so is the result.
  constexpr double limit = -88;
  const Value offset = x.constant(0x1.8p23 + 127);
  const Value finite = max(x.constant(limit), x);
  const Value shifted = multiply_add(finite, x.constant(std::numbers::log2e), offset);
  const Value n = shifted - offset;
  const Value r = multiply_add(n, n.constant(-ln2_high), finite) - n * ln2_low;
  // |r| <= ln(2) / 2
  return polynomial(r, {1, 0.999999702, 0.499991506, 0.166676477, 0.0418978557, 0.00828973111}) *
         reinterpret(bits_of(shifted) << 23, x.type());
}

Value expm1(const Value& x) {
  const Value small = clamp(x, -0.7, 0.7);
  const Value series = polynomial(small, {1, 0.5, 0.166666731, 0.0416666679, 0.00833255425,
                                          0.00138885237, 0.000201084709, 2.49981858e-05});
  return select(magnitude(x) < 0.7, x * series, exp(x) - 1);
}

Value log(const Value& x) {
  const Value is_ordinary = (x > 0) & (x < infinity_like(x));
  const auto [fraction, n] = split_any_exponent(select(is_ordinary, x, x.constant(1)));
  const Value f = fraction - 1;
  // -0.293 <= f <= 0.415
  const Value tail =
      polynomial(f, {-0.499999881, 0.333333224, -0.250015467, 0.200024575, -0.166107476,
                     0.141710564, -0.13216278, 0.129694805, -0.0777220502});
  const Value result = (multiply_add(tail, f * f, n * ln2_low) + f) + n * ln2_high;
  const Value special = select(equal(x, 0), 0 - infinity_like(x), select(x < 0, nan_like(x), x));
  return select(is_ordinary, result, special);
}

Value log1p(const Value& x) {
  const Value sum = x + 1;
  const Value plain = x.type().bits() == 32 ? log(sum) : portable::log(sum);
  // The second term restores what rounding the sum lost.
  const Value corrected = plain + (x - (sum - 1)) / sum;
  return select(equal(sum, 1), x, select(magnitude(plain) < infinity_like(x), corrected, plain));
}

Value tanh(const Value& x) {
  if (x.code().dialect() == Dialect::ptx) return hardware_tanh(x);
  const Value a = min(magnitude(x), x.constant(10));
  const auto [excess, exponent] = scaled_expm1(a + a);
  const Value scale = power_of_two(exponent);
  const Value grown = scale * excess + (scale - 1);
  return select(is_nan(x), x, flip_sign(grown / (grown + 2), x));
}

Value erf(const Value& x) {
  const Value a = min(magnitude(x), x.constant(3.95));
  // a <= 0.95
  const Value series = polynomial(a * a, {0.128379151, -0.376124769, 0.112815589, -0.0267557278,
                                          0.00497580832, -0.000589773234});
  // Apart, the product would be flushed for an `a` that is not.
  const Value small = is_loose(x) ? multiply_add(a, series, a) : a + a * series;
  // log2(1 - erf(a)) for 0.95 <= a <= 3.95
  const Value log2_rest = polynomial(a, {-0.000369960355, -1.62653208, -0.91986233, -0.149415493,
                                         0.0318143107, -0.00432741456, 0.000276279956});
  if (x.code().dialect() == Dialect::ptx)
    return select(is_nan(x), x,
                  flip_sign(select(a < 0.95, small, 1 - hardware_exp2(log2_rest)), x));
  const auto [n, exponent] = nearest_integer(log2_rest);
  // 2^r for |r| <= 1/2
  const Value fraction = polynomial(
      log2_rest - n, {1, 0.693147242, 0.240222394, 0.0555028245, 0.00967165735, 0.00134132919});
  const Value large = 1 - fraction * power_of_two(exponent);
  return select(is_nan(x), x, flip_sign(select(a < 0.95, small, large), x));
}

/// Not a minimax fit: a linear program put each bf16's result between the ties around its true one.
Value erf_of_bf16(const Value& x) {
  constexpr double rounds_to_one = 2.203125;
  const Value a = inline_ptx("min.NaN.f32 $0, $1, $2; max.NaN.f32 $0, $0, $3;", x.type(),
                             {x, x.constant(rounds_to_one), x.constant(-rounds_to_one)});
  return round_to(a * polynomial(a * a, {1.12837911, -0.37617442, 0.113080867, -0.0268103871,
                                         0.00482801022, -0.000568899326, 3.10003561e-05}),
                  bf16);
}

Value sin(const Value& x) {
  return sine(x, 0, "sin");
}
Value cos(const Value& x) {
  return sine(x, 1, "cos");
}

Value power(const Value& x, const Value& y) {
  const double largest = x.type().bits() == 32 ? std::numeric_limits<float>::max()
                                               : std::numeric_limits<double>::max();
  const Value infinity = infinity_like(x);
  const Value a = magnitude(x);
  const Value is_ordinary = (a > 0) & (a < infinity);
  Value result =
      power_of_magnitude(select(is_ordinary, a, a.constant(1)), clamp(y, -largest, largest));
  result = select(is_ordinary, result, select((a > 1) ^ (y < 0), infinity, a.constant(0)));

  const Value is_integer = equal(exact("floor", y), y);
  const Value is_odd = is_integer & ~equal(exact("floor", y * 0.5), y * 0.5);
  result = select(is_odd, flip_sign(result, x), result);
  result =
      select(is_nan(x) | is_nan(y) | ((x < 0) & is_ordinary & ~is_integer), nan_like(x), result);
  return select(equal(x, 1) | equal(y, 0), x.constant(1), result);
}

Value atan2(const Value& y, const Value& x) {
  using std::numbers::pi;
  const Value up = magnitude(y);
  const Value across = magnitude(x);
  const Value larger = max(up, across);
  // Two zeros count as level, and two infinities as a diagonal.
  const Value ratio =
      select(equal(larger, 0), larger,
             select(equal(up, across), x.constant(1), divide(min(up, across), larger)));
  const Value slope = clamp(ratio, 0, 1);
  // Above this, the angle is measured from the diagonal, which keeps the series short.
  const Value is_steep = slope > 0.55;
  const Value t = select(is_steep, (slope - 1) / (slope + 1), slope);
  std::vector<double> series;
  for (int power = 3; power <= (x.type().bits() == 32 ? 25 : 63); power += 2)
    series.push_back((power % 4 == 1 ? 1.0 : -1.0) / power);
  const Value square = t * t;
  Value angle = multiply_add(polynomial(square, series), t * square, t);
  angle = select(is_steep, angle + pi / 4, angle);
  angle = select(up > across, pi / 2 - angle, angle);
  angle = select(flip_sign(x.constant(1), x) < 0, pi - angle, angle);
  return select(is_nan(x) | is_nan(y), nan_like(x), flip_sign(angle, y));
}

Value divide(const Value& a, const Value& b) {
  if (is_loose(a)) return portable::divide(a, b);
  const bool is_shared = a.code().is_gpu() && a.type().bits() == 32 && b.lanes() < a.lanes();
  return is_shared ? divide_by_shared(a, b) : a / b;
}

Value exact(const std::string& function, const Value& x) {
  if (is_loose(x) && function == "sqrt") return portable::sqrt(x);
  const std::string type = "f" + std::to_string(x.type().bits());
  return call(x.code().is_gpu() ? "llvm." + function + "." + type : function + "_" + type, x.type(),
              {x});
}

Value round(const Value& x) {
  const Value a = magnitude(x);
  const Value no_fraction = x.constant(x.type().bits() == 32 ? 0x1p23 : 0x1p52);
  return select(a < no_fraction, flip_sign((a + no_fraction) - no_fraction, x), x);
}

Value library(const std::string& function, const std::vector<Value>& arguments) {
  if (is_portable(arguments[0]))
    return without_library(function, arguments.front(), arguments.back());
  const Value& first = arguments[0];
  if (!first.code().has_library_sines() && (function == "sin" || function == "cos"))
    return portable::sine(first, function == "cos" ? 1 : 0);
  const DType dtype = first.type().bits() == 32 ? f32 : f64;
  std::vector<Value> wide;
  wide.reserve(arguments.size());
  for (const Value& argument : arguments) wide.push_back(cast(argument, dtype, f64));
  return cast(call(first.code().is_gpu() ? "__nv_" + function : function, Float(64), wide), f64,
              dtype);
}

}  // namespace sinter::codegen::math
