#include <sinter/sinter.h>

#include "tests/frontend/quantize/samples.h"
#include "tests/support/planned.h"

namespace sinter::tests {
namespace {

/// The library has no such epilogue, so these run in our templates.
Tensors clipped_product(const Tensors& t) {
  return {clip(linear(t[0], t[1]), -60, 60)};
}

class HalfProducts : public DeviceTest {};
INSTANTIATE_TEST_SUITE_P(Devices, HalfProducts, ::testing::Values(Device::cuda()),
                         [](const auto& test) { return device_name(test.param); });

TEST_P(HalfProducts, EveryLayoutAndEdgeGivesExactSums) {
  for (const DType dtype : {bf16, f16}) {
    for (const auto& [rows, depth, columns] : std::vector<std::array<int, 3>>{
             {200, 72, 136}, {1048, 128, 45}, {13, 800, 1003}, {2, 288, 24}}) {
      const Tensor x = small_integers({rows, depth}, dtype);
      EXPECT_TRUE(
          matches_reference(clipped_product, {x, small_integers({columns, depth}, dtype, 2)}))
          << rows;
    }
    const auto across = [](const Tensors& t) {
      return clipped_product({swapaxes(t[0], 1, 2), transpose(t[1])});
    };
    EXPECT_TRUE(matches_reference(
        across, {small_integers({3, 77, 88}, dtype), small_integers({77, 72}, dtype, 2)}));
  }
}

TEST_P(HalfProducts, WindowsAreReadWithTheirPadding) {
  const auto convolved = [](const Tensors& t) {
    const Tensor y = clip(conv2d(t[0], t[1], {}, {.stride = {2, 1}, .padding = {1, 2}}), -3, 3);
    return Tensors{conv2d(y, t[2], {}, {.padding = 2, .dilation = 2, .groups = 40})};
  };
  EXPECT_TRUE(matches_reference(
      convolved, {small_integers({7, 8, 41, 29}, bf16), small_integers({40, 8, 3, 5}, bf16, 2),
                  small_integers({40, 1, 3, 3}, bf16, 3)}));
}

TEST_P(HalfProducts, QuantizedWeightsAreRoundedToTheInputsType) {
  for (const char* name : {"int4", "q4_k", "q6_k"}) {
    const QuantizedMatrix weight = quantize(noise({200, 512}), quantization(name));
    eval(weight);
    for (const int rows : {7, 150}) {
      const Tensor x = astype(noise({rows, 512}, 2), bf16);
      eval({x});
      const Tensor rounded = astype(dequantize(weight.to(bf16)), f32);
      EXPECT_TRUE(is_close(quantized_linear(x, weight),
                           astype(linear(astype(x, f32), rounded), bf16), {0x1p-7, 1e-4}))
          << name << ", " << rows;
    }
  }
}

TEST(HalfProductPlans, OnlyShallowThinOrQuantizedOnesLeaveTheLibrary) {
  const DefaultDevice host(Device::cpu());
  const auto plan = [](const TensorsFunction& f, int rows, int depth) {
    return plan_for_gpu(f, {zeros({rows, depth}, bf16), zeros({1024, depth}, bf16)});
  };
  EXPECT_EQ(count_groups(plan(clipped_product, 4096, 96), "tensor_matmul"), 1);
  EXPECT_EQ(count_groups(plan(clipped_product, 4096, 2048), "library_matmul"), 1);
  EXPECT_EQ(count_groups(plan(clipped_product, 16, 2048), "thin_matmul"), 1);
  const QuantizedMatrix weight = quantize(noise({1024, 512}), quantization("q4_k"));
  eval(weight);
  const auto twice = [&](const Tensors& t) {
    const Tensor x = rms_norm(t[0]);
    return Tensors{quantized_linear(x, weight) * quantized_linear(x * 2, weight)};
  };
  EXPECT_EQ(count_groups(plan(twice, 300, 512), "tensor_matmul"), 2);
  EXPECT_EQ(count_groups(plan(twice, 16, 512), "thin_matmul"), 2);
  const auto normalized = [](const Tensors& t) { return Tensors{linear(rms_norm(t[0]), t[1])}; };
  const targets::BuiltPlan single = plan(normalized, 1, 2048);
  EXPECT_EQ(single.report.groups.size(), 1);
  EXPECT_EQ(count_groups(single, "vector_product"), 1);
}

class VectorProducts : public DeviceTest {};
SINTER_ON_COMPILING_DEVICES(VectorProducts);

TEST_P(VectorProducts, SiblingsShareANormAndALaunch) {
  const auto step = [](const Tensors& t) {
    const Tensor x = t[0] * max(abs(t[0]));
    return Tensors{linear(x, t[1]) * linear(x, t[2]), linear(x, t[3]) + 1};
  };
  EXPECT_TRUE(matches_reference(
      step, {small_integers({1, 1056}), small_integers({1301, 1056}, f32, 2),
             small_integers({1301, 1056}, f32, 3), small_integers({40, 1056}, f32, 4)}));
}

}  // namespace
}  // namespace sinter::tests
