#include <sinter/sinter.h>

#include "tests/frontend/quantize/samples.h"
#include "tests/support/planned.h"

namespace sinter::tests {
namespace {

class FormatRounding : public ReferenceTest {};

TEST_F(FormatRounding, EachIsAsCloseAsItsBitsAllow) {
  const Tensor weight = noise({3, 300});
  const std::map<std::string, double> greatest_errors{
      {"int2", 0.35},  {"uint4", 0.07}, {"fp8", 0.04},  {"fp8_e5m2", 0.08},
      {"mxfp4", 0.26}, {"nvfp4", 0.17}, {"q2_k", 0.35}, {"q3_k", 0.26},
      {"q4_k", 0.08},  {"q5_0", 0.07},  {"q5_k", 0.04}, {"q6_k", 0.04}};
  for (const auto& [name, bound] : greatest_errors) {
    const Tensor error = max(abs(dequantize(quantize(weight, quantization(name))) - weight));
    EXPECT_LT(error.item<double>(), bound) << name;
    EXPECT_GT(error.item<double>(), bound / 8) << name;
  }
}

TEST_F(FormatRounding, SmallFloatsKeepTheirOwnValues) {
  const auto kept = [](const char* name, const std::vector<double>& values) {
    const Tensor weight = astype(tensor(values, {1, values.size()}), f32);
    return holds(dequantize(quantize(weight, quantization(name))), weight.shape(), values);
  };
  EXPECT_TRUE(kept("mxfp4", {0, 0.5, -1, 1.5, 2, -3, 4, 6}));
  EXPECT_TRUE(kept("fp8", {448, -0x1p-9, 0x7p-9, 0x1p-6, 1.125, -240, 0}));
  EXPECT_TRUE(kept("fp8_e5m2", {-57344, 0x1p-16, 0x1p-14, 1.25, 0}));
}

TEST_F(FormatRounding, WhatIsNoFormatIsNamed) {
  EXPECT_TRUE(fails_with([] { quantization("q9"); }, {"q9", "int4", "q4_k"}));
  const Tensor weight = noise({2, 64});
  EXPECT_TRUE(fails_with([&] { quantize(weight, {4, 32, false, Coding::e4m3}); }, {"8 bits"}));
  EXPECT_TRUE(fails_with([&] { quantize(weight, {2, 32, true}); }, {"int8 inputs"}));
  EXPECT_TRUE(fails_with(
      [&] { quantize(weight, {4, 64, false, Coding::offset, Scaling::grouped}); }, {"16 or 32"}));
}

class FormatProducts : public DeviceTest {};
SINTER_ON_COMPILING_DEVICES(FormatProducts);

TEST_P(FormatProducts, MatchTheReferenceForOneRowAndForMany) {
  std::vector<std::string> names{"q4_k", "q6_k"};
  if (is_thorough_on(device()))
    names.insert(names.end(), {"q3_k", "q5_1", "q5_k", "int2", "fp8", "mxfp4"});
  if (is_software(device())) names.resize(1);
  for (const std::string& name : names) {
    Quantization format = quantization(name);
    const DefaultDevice reference(Device::reference());
    QuantizedMatrix::Parts parts = quantize(noise({37, 768}), format).parts();
    for (const bool rounds : {false, true}) {
      if (rounds && (name[0] != 'q' || device() != Device::cpu())) continue;
      parts.format.dynamic = rounds;
      const QuantizedMatrix matrix(parts);
      const QuantizedMatrix moved = matrix.to(device());
      for (const int rows : {1, 9}) {
        const Tensor x = noise({rows, 768}, 2);
        EXPECT_TRUE(is_close(quantized_linear(x.to(device()), moved), quantized_linear(x, matrix),
                             {1e-5, 1e-4}))
            << name << ", " << rows << (rounds ? " rounded" : "");
      }
    }
  }
}

TEST_P(FormatProducts, EachRowTakesItsOwnExpert) {
  const Tensor weights = small_integers({5, 6, 32});
  for (const int tokens : {1, 23}) {
    const Tensor x = small_integers({tokens, 1, 32}, f32, 2);
    const Tensor experts = abs(small_integers({tokens, 2}, i32, 3));
    const Tensor expected = sum(take(weights, experts, 0) * expand_dims(x, 2), -1);
    EXPECT_TRUE(is_equal(expert_linear(x, weights, experts), expected)) << tokens;
    if (is_software(device())) continue;
    // The scales are all a half, so nothing is rounded.
    Tensor rows = reshape(weights, {30, 32});
    rows.set({Slice{}, 0}, -4);
    EXPECT_TRUE(is_close(quantized_expert_linear(x, quantize(minimum(rows, 3), {4}), 5, experts),
                         expert_linear(x, reshape(minimum(rows, 3), {5, 6, 32}), experts), {}));
    EXPECT_TRUE(fails_with([&] { expert_linear(x, weights, experts + 5).to_vector<float>(); },
                           {"expert_linear", "out of range"}));
  }
}

TEST(FormatKernels, GgufFormatsStayPackedOnTheCpu) {
  const DefaultDevice host(Device::cpu());
  for (const char* name : {"q4_1", "q4_k", "q6_k"}) {
    const QuantizedMatrix matrix = quantize(noise({64, 512}), quantization(name));
    eval(matrix);
    for (const auto& [rows, schedule] : {std::pair(1, "unpacking"), std::pair(8, "matmul")}) {
      const Graph graph = trace([&](const Tensor& x) { return quantized_linear(x, matrix); },
                                {{"x", f32, {rows, 512}}});
      const targets::BuiltPlan built = targets::build_plan(frontend::GraphAccess::get(graph), {});
      EXPECT_EQ(built.report.groups.size(), 1) << name;
      EXPECT_EQ(count_groups(built, schedule), 1) << name;
    }
  }
}

}  // namespace
}  // namespace sinter::tests
