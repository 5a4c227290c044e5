#include "tests/frontend/quantize/samples.h"
#include "tests/targets/aot/c_program.h"

// The setting cannot change within a process, so CTest also runs these with it on.
namespace sinter::tests {
namespace {

Tensor rounded(const Tensor& x) {
  return astype(astype(x, bf16), f32);
}

TEST(Bf16Products, WholeNumbersGiveExactSumsAtEveryEdge) {
  const DefaultDevice host(Device::cpu());
  const DType dtype = settings().bf16_products ? f32 : bf16;
  for (const auto& [rows, depth, columns] : std::vector<std::array<int, 3>>{
           {2, 258, 272}, {37, 131, 45}, {70, 1090, 528}, {16, 64, 32}}) {
    const Tensor x = clip(small_integers({rows, depth}, dtype), -1, 1);
    const Tensor weight = small_integers({columns, depth}, dtype, 2);
    const auto layer = [&](const Tensor& input, const Tensor& w) { return relu(linear(input, w)); };
    EXPECT_TRUE(matches_reference([&](const Tensors& t) { return Tensors{layer(t[0], t[1])}; },
                                  {x, weight}))
        << rows;
    const auto with_stored = compile([&](const Tensor& input) { return layer(input, weight); });
    EXPECT_TRUE(is_equal(with_stored(x), layer(x, weight))) << rows;
  }
}

TEST(Bf16Products, ConvolutionsAndTheirGradients) {
  const DefaultDevice host(Device::cpu());
  const DType dtype = settings().bf16_products ? f32 : bf16;
  const Tensors given{small_integers({2, 34, 9, 11}, dtype), small_integers({48, 34, 3, 3}, dtype)};
  const auto convolved = [](const Tensors& t) { return conv2d(t[0], t[1], {}, {.padding = 1}); };
  EXPECT_TRUE(matches_reference(
      [&](const Tensors& t) {
        Tensors results = grad([&](const Tensors& u) { return sum(relu(convolved(u))); })(t);
        results.push_back(convolved(t));
        return results;
      },
      given));
  const auto with_stored = compile([&](const Tensor& x) { return convolved({x, given[1]}); });
  EXPECT_TRUE(is_equal(with_stored(given[0]), convolved(given)));
}

TEST(Bf16Products, F32IsRoundedOnlyWhereTheSettingAllows) {
  const DefaultDevice host(Device::cpu());
  const Tensor x = noise({40, 256}, 1);
  const Tensor weight = noise({272, 256}, 2);
  const auto in_f64 = [](const Tensor& a, const Tensor& b) {
    return astype(linear(astype(a, f64), astype(b, f64)), f32);
  };
  const Tolerance sums{.absolute = 1e-4};
  const Tensor y = linear(x, weight);
  EXPECT_TRUE(is_close(y, in_f64(x, weight), sums) ||
              (settings().bf16_products && is_close(y, in_f64(rounded(x), rounded(weight)), sums)));
}

TEST(Bf16Products, ALibraryRoundsOnEveryProcessor) {
  const DefaultDevice host(Device::cpu());
  const Tensor x = noise({40, 256}, 1);
  const Tensor weight = noise({272, 256}, 2);
  Platform platform = Platform::native();
  platform.options.bf16_products = true;
  const Graph graph =
      trace([&](const Tensor& input) { return linear(input, weight); }, {{"x", f32, x.shape()}});
  CProgram program(platform, {{"run", graph}});
  program.call("run", {}, {x});
  const Tensor expected = linear(astype(rounded(x), f64), astype(rounded(weight), f64));
  EXPECT_TRUE(is_close(program.run().at(0).at(0), astype(expected, f32), {.absolute = 1e-4}));
}

}  // namespace
}  // namespace sinter::tests
