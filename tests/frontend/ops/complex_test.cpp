#include <sinter/sinter.h>

#include <complex>
#include <map>
#include <span>

#include "tests/support/compare.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

using namespace std::complex_literals;
using Z = std::complex<double>;
using Zs = std::vector<Z>;

constexpr double endless = std::numeric_limits<double>::infinity();

class ComplexTypes : public ReferenceTest {};
class ComplexValues : public DeviceTest {};
SINTER_ON_EVERY_DEVICE(ComplexValues);

Tensor some_numbers(const Shape& shape, unsigned seed = 1) {
  return complex(small_integers(shape, f32, seed), small_integers(shape, f32, seed + 9));
}

TEST_F(ComplexTypes, PromoteAsInPyTorch) {
  EXPECT_EQ(result_type(i64, c64), c64);
  EXPECT_EQ(result_type(f16, c64), c64);
  EXPECT_EQ(result_type(f64, c64), c128);
  EXPECT_EQ((ones({2}, f32) * 1i).dtype(), c64);
  EXPECT_EQ((ones({2}, f64) * 1if).dtype(), c128);
  EXPECT_EQ((ones({2}, i32) + 1i).dtype(), c64);
  EXPECT_EQ((ones({2}, c64) * ones({}, f64)).dtype(), c64);
  EXPECT_EQ((ones({2}, f32) * ones({}, c128)).dtype(), c64);
  EXPECT_EQ((ones({2}, i32) * ones({}, c128)).dtype(), c128);
  EXPECT_EQ((ones({2}, f32) * exp(Operand(0.5i))).dtype(), c64);
  EXPECT_EQ(full({2}, 1i).dtype(), c64);
  EXPECT_EQ(var(ones({2}, c128)).dtype(), f64);
  EXPECT_TRUE(can_cast(f32, c64) && can_cast(c64, c128));
  EXPECT_FALSE(can_cast(f64, c64) || can_cast(c64, f64));
  EXPECT_TRUE(isdtype(c64, DTypeKind::complex_floating));
  EXPECT_EQ(finfo(c128).eps, finfo(f64).eps);
}

TEST_F(ComplexTypes, PrintAsInNumPy) {
  EXPECT_EQ(to_string(tensor({1. + 2i, -3.5 - 0.25i})), "[ 1. +2.j   -3.5-0.25j]");
  EXPECT_EQ(to_string(tensor(1.5 - 2i)), "(1.5-2j)");
  EXPECT_EQ(to_string(tensor(2i)), "2j");
}

TEST_F(ComplexTypes, WhatHasNoMeaningIsRefusedByName) {
  const Tensor z = some_numbers({2, 2});
  const std::map<std::string, std::function<Tensor()>> calls{
      {"less", [&] { return z < 1; }},
      {"maximum", [&] { return maximum(z, z); }},
      {"max", [&] { return max(z); }},
      {"argmin", [&] { return argmin(z); }},
      {"cummax", [&] { return cummax(z, 0); }},
      {"clip", [&] { return clip(z, Tensor(), 1); }},
      {"sort", [&] { return sort(z); }},
      {"median", [&] { return median(z); }},
      {"floor", [&] { return floor(z); }},
      {"trunc", [&] { return trunc(z); }},
      {"remainder", [&] { return z % 2; }},
      {"signbit", [&] { return signbit(z); }},
      {"erf", [&] { return erf(z); }},
      {"hypot", [&] { return hypot(z, 1); }},
      {"bitwise_and", [&] { return z & z; }},
      {"relu", [&] { return relu(z); }},
      {"softmax", [&] { return softmax(z); }},
      {"gelu", [&] { return gelu(z); }},
      {"mse_loss", [&] { return mse_loss(z, z); }},
      {"conv1d", [&] { return conv1d(expand_dims(z, 0), expand_dims(z, 0)); }},
      {"scaled_dot_product_attention", [&] { return scaled_dot_product_attention(z, z, z); }},
      {"svdvals", [&] { return linalg::svdvals(z); }},
      {"astype", [&] { return astype(z, f32); }},
      {"bitcast", [&] { return bitcast(ones({2}, f64), c64); }},
      {"complex", [&] { return complex(z, 1); }},
      {"rfft", [&] { return fft::rfft(z); }}};
  for (const auto& [name, call] : calls)
    EXPECT_TRUE(fails_with(call, {name + ": ", "c64"})) << name;
  EXPECT_TRUE(fails_with([&] { z.to_vector<float>(); }, {"c64", "view_as_real"}));
  EXPECT_TRUE(fails_with([&] { view_as_complex(ones({3})); }, {"last axis of 2"}));
  EXPECT_TRUE(fails_with([&] { view_as_real(ones({3})); }, {"complex"}));
  EXPECT_TRUE(fails_with([&] { grad([](const Tensor& x) { return sum(x); })(z); }, {"c64"}));
}

struct Function {
  const char* name;
  Tensor (*ours)(const Operand&);
  Z (*library)(const Z&);
};
#define SINTER_FUNCTION(name)                            \
  Function {                                             \
    #name, name, [](const Z& z) { return std::name(z); } \
  }
const std::vector<Function> functions{
    SINTER_FUNCTION(sqrt),
    SINTER_FUNCTION(exp),
    SINTER_FUNCTION(log),
    SINTER_FUNCTION(log10),
    SINTER_FUNCTION(sin),
    SINTER_FUNCTION(cos),
    SINTER_FUNCTION(tan),
    SINTER_FUNCTION(sinh),
    SINTER_FUNCTION(cosh),
    SINTER_FUNCTION(tanh),
    SINTER_FUNCTION(asin),
    SINTER_FUNCTION(acos),
    SINTER_FUNCTION(atan),
    SINTER_FUNCTION(asinh),
    SINTER_FUNCTION(acosh),
    SINTER_FUNCTION(atanh),
    {"abs", abs, [](const Z& z) { return Z(std::abs(z)); }},
    {"sign", sign, [](const Z& z) { return z == 0. ? z : z / std::abs(z); }},
    {"reciprocal", reciprocal, [](const Z& z) { return z == 0. ? Z(endless, NAN) : 1. / z; }}};
#undef SINTER_FUNCTION

/// Each part is within a few roundings of the size of what is expected, or the same if that part
/// does not fit an f32.
::testing::AssertionResult is_near(const Z& actual, const Z& expected) {
  const auto fitted = [](double part) {
    return std::abs(part) > 0x1.fffffep127 ? part * endless : part;
  };
  const Z wanted(fitted(expected.real()), fitted(expected.imag()));
  const double size = std::isfinite(std::abs(expected)) ? std::abs(expected) : 1;
  return are_close({actual.real(), actual.imag()}, {wanted.real(), wanted.imag()},
                   {0, 1e-6 * size + 2e-45});
}

void expect_as_the_library(const Function& function,
                           const std::vector<std::complex<float>>& points) {
  const Zs results = function.ours(tensor(points)).to_vector<Z>();
  for (std::size_t i = 0; i < points.size(); ++i)
    EXPECT_TRUE(is_near(results[i], function.library(points[i]))) << function.name << points[i];
}

TEST_F(ComplexTypes, FunctionsAreRightFromTinyToHugeAndOnBothSidesOfACut) {
  const std::vector<float> sizes{0, 1e-40F, 1e-20F, 1e-4F, 0.5F,  0.999F,
                                 1, 1.5F,   19,     89,    1e20F, 3e38F};
  std::vector<std::complex<float>> points;
  for (const float x : sizes) {
    for (const float y : sizes) points.insert(points.end(), {{x, y}, {-x, y}, {x, -y}, {-x, -y}});
  }
  for (const Function& function : functions) expect_as_the_library(function, points);
}

TEST_F(ComplexTypes, InfinitiesGiveWhatCGives) {
  constexpr float inf = INFINITY;
  for (const Function& function : std::span(functions).first(17)) {
    expect_as_the_library(function, {{inf, 1}, {-inf, 1}, {NAN, NAN}});
    if (std::string_view("sqrt exp log abs tanh").find(function.name) != std::string_view::npos &&
        function.name != std::string_view("tan"))
      expect_as_the_library(
          function, {{inf, 0}, {-inf, -0.F}, {1, inf}, {inf, -inf}, {-inf, inf}, {inf, NAN}});
  }
  EXPECT_EQ((1 / tensor(Z(endless, 1))).item<Z>(), 0.);
  EXPECT_EQ((tensor(1. + 0i) * endless).item<Z>().real(), endless);
  EXPECT_EQ(pow(tensor({0i, 0i, 2. + 0i}), tensor({0i, 2.5 + 0i, 0i})).to_vector<Z>(),
            (Zs{1, 0, 1}));
  EXPECT_TRUE(is_near(pow(tensor(1. + 2i, c64), 0.5 - 1i).item<Z>(), std::pow(1. + 2i, 0.5 - 1i)));
  EXPECT_TRUE(is_near(exp2(tensor(3. + 2i, c64)).item<Z>(), std::pow(2., 3. + 2i)));
  EXPECT_TRUE(is_near(expm1(tensor(Z(1e-10, 1e-12), c64)).item<Z>(), Z(1e-10, 1e-12)));
  EXPECT_TRUE(is_near(log1p(tensor(Z(1e-10, 1e-12), c64)).item<Z>(), Z(1e-10, 1e-12)));
  const Tensor odd = tensor({Z(3e38, 3e38), Z(1, endless), Z(NAN, 0)}, c64);
  EXPECT_TRUE(
      holds(stack({isfinite(odd), isinf(odd), isnan(odd)}), {3, 3}, {1, 0, 0, 0, 1, 0, 0, 0, 1}));
}

TEST_F(ComplexTypes, GradientsAreTheConjugatesOfDerivatives) {
  const Zs points{0.3 + 0.4i, -1.5 + 0.7i, -0.2 - 2i, 0.6i, Z(0.5, 0.5), Z(25, 0.5)};
  for (const Function& function : functions) {
    const auto part = [&](const Tensor& z) { return sum(real(function.ours(z))); };
    const Zs gradients = grad(part)(tensor(points)).to_vector<Z>();
    for (std::size_t i = 0; i < points.size(); ++i) {
      const auto slope = [&](Z step) {
        return (function.library(points[i] + step) - function.library(points[i] - step)).real() /
               2e-5;
      };
      EXPECT_LT(std::abs(gradients[i] - Z(slope(1e-5), slope(1e-5i))),
                1e-8 * (1 + std::abs(gradients[i])))
          << function.name << points[i];
    }
  }
  EXPECT_EQ(grad([](const Tensor& z) { return abs(z); })(tensor(0i)).item<Z>(), 0.);
  EXPECT_EQ(grad([](const Tensor& x) { return imag(x + x * 3i); })(tensor(2.)).item<double>(), 3);
}

TEST_P(ComplexValues, AreMadeReadAndMovedAbout) {
  Tensor z = tensor({{1. + 2i, 3. + 4i}, {5. + 6i, 7. + 8i}}, c64);
  EXPECT_TRUE(holds(view_as_real(transpose(z)), {2, 2, 2}, {1, 2, 5, 6, 3, 4, 7, 8}));
  EXPECT_EQ((z[{1, 0}].item<Z>()), 5. + 6i);
  EXPECT_EQ(z[real(z) > 4].to_vector<Z>(), (Zs{5. + 6i, 7. + 8i}));
  z.set({0, 1}, 1i);
  EXPECT_EQ(concatenate({z[0], ones({1})}).to_vector<Z>(), (Zs{1. + 2i, 1i, 1}));
  EXPECT_EQ(index_add(z[0], tensor({1, 1}), z[1], 0).to_vector<Z>(), (Zs{1. + 2i, 12. + 15i}));
  EXPECT_TRUE(holds(z == 1i, {2, 2}, {0, 1, 0, 0}));
  EXPECT_EQ(ones({2}).to_vector<Z>(), (Zs{1, 1}));
}

TEST_P(ComplexValues, AreReducedAndMultiplied) {
  const Tensor z = tensor({1. + 1i, 1. - 1i, 2i}, c64);
  EXPECT_EQ(prod(z).item<Z>(), 4i);
  EXPECT_EQ(cumprod(z, 0, {.reverse = true, .exclusive = true}).to_vector<Z>(),
            (Zs{2. + 2i, 2i, 1}));
  EXPECT_EQ(cumsum(z, 0).to_vector<Z>(), (Zs{1. + 1i, 2, 2. + 2i}));
  EXPECT_EQ(dot(z, z).item<Z>(), -4.);
  EXPECT_EQ(vecdot(z, z).item<Z>(), 8.);
  EXPECT_TRUE(is_close(l1_loss(z, 2 * z), mean(abs(z))));
  EXPECT_NEAR(linalg::vector_norm(z).item<double>(), std::sqrt(8), 1e-6);
  EXPECT_NEAR(var(z).item<double>(), 16. / 9, 1e-6);
  const Tensor a = some_numbers({2, 3, 4});
  const Tensor b = some_numbers({2, 4, 5}, 2);
  EXPECT_TRUE(
      is_equal(einsum("bij,bjk->bik", a, b), sum(expand_dims(a, 3) * expand_dims(b, 1), 2)));
}

TEST_P(ComplexValues, PassThroughTransformsAndFiles) {
  const auto recurrence = [](const Tensor& start, const Tensor& terms) {
    const auto step = [](const Tensor& state, const Tensor& term) {
      const Tensor next =
          cond(real(term) > 0, [&] { return state * 1i + term; }, [&] { return conj(state); });
      return std::pair(next, next);
    };
    return scan(step, start, terms).second;
  };
  const Tensor terms = tensor({1. + 2i, -1. + 0i, 3i + 2.}, c64);
  const Tensor start = tensor(1i, c64);
  const Tensor expected = tensor({2i, -2i, 4. + 3i}, c64);
  EXPECT_TRUE(is_equal(recurrence(start, terms), expected));
  EXPECT_TRUE(
      is_equal(vmap(recurrence)(stack({start, start}), stack({-terms, terms}))[1], expected));
  const auto last = [&](const Tensor& z) { return real(recurrence(z, terms)[2] * 2i); };
  EXPECT_EQ(grad(last)(start).item<Z>(), 2i);

  Tensor total = zeros({3}, c64);
  const auto accumulate =
      compile([&](const Tensor& factor) { total += terms * factor; }, State(total));
  accumulate(1i);
  accumulate(2. - 1i);
  EXPECT_TRUE(is_equal(total, 2 * terms));

  const TemporaryFolder folder;
  const Tensor wide = tensor({0.1 + 0.2i});
  const Dim n("n");
  const auto f = [&](const Tensors& x) {
    return Tensors{x[0] + wide, prod(x[0]), cumprod(x[0], 0)};
  };
  save_graph(trace(f, {{"z", c64, {n}}}), folder / "graph.json");
  for (std::size_t i = 0; const Tensor& result : load_graph(folder / "graph.json")({terms}))
    EXPECT_TRUE(is_equal(result, f({terms})[i++]));
  save_safetensors(folder / "z.safetensors", {{"z", terms}});
  EXPECT_TRUE(is_equal(load_safetensors(folder / "z.safetensors").at("z"), terms));
  EXPECT_TRUE(fails_with([&] { save_safetensors(folder / "z.safetensors", {{"z", wide}}); },
                         {"c128", "view_as_real"}));
  EXPECT_TRUE(fails_with([&] { save_onnx(trace(f, {{"z", c64, {n}}}), folder / "z.onnx"); },
                         {"z is complex"}));
}

}  // namespace
}  // namespace sinter::tests
