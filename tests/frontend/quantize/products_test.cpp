#include <sinter/compile.h>
#include <sinter/derivatives.h>
#include <sinter/memory.h>
#include <sinter/profile.h>
#include <sinter/stats.h>

#include <limits>

#include "tests/frontend/quantize/samples.h"

namespace sinter::tests {
namespace {

class Quantized : public DeviceTest {};
SINTER_ON_EVERY_DEVICE(Quantized);

TEST_P(Quantized, RoundsToTheNearestCode) {
  // The extreme of the first block is 4, so its scale is -0.5. The second is padded, and all zero.
  std::vector<float> row(35);
  row[0] = 4;
  row[1] = -3.9F;
  row[2] = 0.7F;
  row[16] = -1.3F;
  const QuantizedMatrix matrix = quantize(tensor(row, {1, 35}), {.bits = 4});
  std::vector<double> bytes(32, 0x88);
  bytes[0] = 0xB0;
  bytes[1] = 0x8F;
  bytes[2] = 0x87;
  EXPECT_TRUE(holds(matrix.parts().codes, {1, 32}, bytes));
  EXPECT_TRUE(holds(matrix.parts().scales, {1, 2}, {-0.5, 0}));
  std::vector<double> values(35);
  values[0] = 4;
  values[1] = -3.5;
  values[2] = 0.5;
  values[16] = -1.5;
  EXPECT_TRUE(holds(dequantize(matrix), {1, 35}, values));
}

TEST_P(Quantized, KeepsEachChannelWithinAStepAndMarksOneThatIsNotFinite) {
  const Tensor sizes = tensor({1e-20F, 1e20F, std::numeric_limits<float>::infinity()});
  const Tensor weight = noise({3, 70}) * expand_dims(sizes, 1);
  const Tensor back = dequantize(quantize(weight, {.block = per_channel}));
  const std::vector<double> errors = (max(abs(back - weight), 1) / sizes).to_vector<double>();
  EXPECT_LT(errors[0], 1.0 / 127);
  EXPECT_LT(errors[1], 1.0 / 127);
  EXPECT_TRUE(all(isnan(back[2])).item<bool>());
}

TEST_P(Quantized, MultipliesAsTheFormatDefines) {
  const std::vector<std::pair<Quantization, int>> cases{
      {{8, per_channel}, 70}, {{8, 32}, 96},  {{4, per_channel}, 256}, {{4, 32}, 96},
      {{4, 32}, 512},         {{4, 64}, 250}, {{4, 128}, 512},         {{4, 32}, 5}};
  for (const auto& [format, columns] : cases) {
    const Sample weight = sample(37, columns, format);
    for (const int rows : {1, 3}) {
      const Tensor x = noise({rows, columns});
      EXPECT_TRUE(
          holds(quantized_linear(x, weight.matrix), {rows, 37}, weight.times(x), product_rounding))
          << format.bits << " bits, blocks of " << format.block << ", " << rows << " x " << columns;
    }
  }
}

TEST_P(Quantized, TakesInputsOfEverySize) {
  const Sample weight = sample(37, 512, {4, 32});
  for (const double size : {0.0, 1e-32, 1e-10, 1e33}) {
    const Tensor x = noise({1, 512}) * size;
    EXPECT_TRUE(
        holds(quantized_linear(x, weight.matrix), {1, 37}, weight.times(x), {1e-5, 1e-5 * size}))
        << size;
  }
  // Each run's largest input lies just below a power of two, at another distance.
  std::vector<float> inputs(512);
  for (int i = 0; i < 512; ++i)
    inputs[i] = 1 - std::ldexp(i % 32 == 0 ? 1.001F : 1.5F, -6 - i / 32);
  const Tensor high = tensor(inputs, {1, 512});
  EXPECT_TRUE(
      holds(quantized_linear(high, weight.matrix), {1, 37}, weight.times(high), product_rounding));
  inputs[40] = std::numeric_limits<float>::infinity();
  const Tensor infinite = tensor(inputs, {1, 512});
  EXPECT_TRUE(holds(quantized_linear(infinite, weight.matrix), {1, 37}, weight.times(infinite)));
}

TEST_P(Quantized, SumsRoundedInputsExactly) {
  for (const int bits : {8, 4}) {
    const Sample weight = sample(37, 90, {bits, per_channel});
    for (const int rows : {1, 3}) {
      const Tensor x = noise({rows, 90}) * 3;
      std::vector<double> rounded = x.to_vector<double>();
      for (double& each : rounded) each = std::clamp(std::nearbyint(each * 64), -127.0, 127.0);
      EXPECT_TRUE(holds(quantized_linear(x, with_int8_inputs(weight.matrix)), {rows, 37},
                        weight.times(tensor(std::vector<float>(rounded.begin(), rounded.end())))));
    }
  }
}

TEST_P(Quantized, LooksUpRows) {
  const Sample weight = sample(5, 40, {4, 32});
  std::vector<double> expected(weight.values.begin() + 160, weight.values.end());
  expected.insert(expected.end(), weight.values.begin(), weight.values.begin() + 40);
  EXPECT_TRUE(holds(quantized_embedding(tensor(std::vector{4, 0}, {2, 1}), weight.matrix),
                    {2, 1, 40}, expected));
  EXPECT_TRUE(
      fails_with([&] { quantized_embedding(tensor({5}), weight.matrix).to_vector<float>(); },
                 {"quantized_embedding"}));
}

TEST_P(Quantized, GivesTheInputItsGradient) {
  const Sample weight = sample(7, 50, {4, per_channel});
  const Tensor cotangent = noise({3, 7}, 2);
  const std::vector<double> given = cotangent.to_vector<double>();
  std::vector<double> expected(150);
  for (int i = 0; i < 150; ++i) {
    for (int row = 0; row < 7; ++row)
      expected[i] += given[i / 50 * 7 + row] * weight.values[row * 50 + i % 50];
  }
  const auto gradient = [&](const QuantizedMatrix& matrix) {
    return grad([&](const Tensor& x) { return sum(quantized_linear(x, matrix) * cotangent); })(
        noise({3, 50}));
  };
  EXPECT_TRUE(holds(gradient(weight.matrix), {3, 50}, expected, product_rounding));
  EXPECT_TRUE(
      holds(gradient(with_int8_inputs(weight.matrix)) / 64, {3, 50}, expected, product_rounding));
}

class QuantizedKernels : public DeviceTest {};
SINTER_ON_COMPILING_DEVICES(QuantizedKernels);

TEST_P(QuantizedKernels, UnpackInsideTheProduct) {
  for (const Quantization format : {Quantization{8, per_channel}, {8, 32}, {4, 32}, {4, 64}}) {
    const Sample weight = sample(200, 512, format);
    const Tensor bias = noise({200});
    for (const int rows : {1, 3}) {
      if (rows > 1 && device() == Device::cpu() && format.block != per_channel) continue;
      const Tensor x = noise({rows, 512});
      const auto layer = compile(
          [&](const Tensor& given) { return relu(quantized_linear(given, weight.matrix, bias)); });
      // The first call would also hold whatever was prepared from the weights.
      const std::int64_t bytes = memory_info().active_bytes;
      const std::int64_t launched = stats().kernels_launched;
      const Tensor y = layer(x);
      EXPECT_EQ(stats().kernels_launched - launched, 1) << format.bits << " " << rows;
      // A CPU's product of many rows has panels of a fixed size.
      if (rows == 1 || device() != Device::cpu()) {
        EXPECT_LT(memory_info().active_bytes - bytes, 200 * 512 * 2);
      }
      const Tensor product = astype(tensor(weight.times(x), {rows, 200}, Device::reference()), f32);
      EXPECT_TRUE(is_close(y, relu(product + bias.to(Device::reference())), product_rounding));
    }
  }
}

TEST_P(QuantizedKernels, AWeightWithSeveralUsesIsNotExpanded) {
  const Sample weight = sample(64, 64, {8, per_channel});
  const auto twice = [&](const Tensor& x) {
    return quantized_linear(quantized_linear(x, weight.matrix), weight.matrix);
  };
  const Tensor x = noise({3, 64});
  const std::int64_t launched = stats().kernels_launched;
  const Tensor y = compile(twice)(x);
  EXPECT_EQ(stats().kernels_launched - launched, 2);
  const Tensor hidden = tensor(weight.times(x), Device::reference());
  EXPECT_TRUE(holds(y, {3, 64}, weight.times(hidden), product_rounding));
}

TEST(QuantizedOnCpu, ProductsOfOneVectorShareTheUnpackingTemplate) {
  const DefaultDevice cpu(Device::cpu());
  const Sample gate = sample(1100, 256, {4, 32}, 1);
  const Sample up = sample(1100, 256, {8, 64}, 2);
  const Tensor x = noise({256});
  Profiler profiler;
  const Tensor y = quantized_linear(x, gate.matrix) - quantized_linear(x, up.matrix.rows(0, 1100));
  eval({y});
  eval({quantized_linear(noise({3, 90}),
                         with_int8_inputs(sample(37, 90, {8, per_channel}).matrix))});
  EXPECT_EQ(std::ranges::count(profiler.stop().kernels, "unpacking", &KernelTime::schedule), 2);
  std::vector<double> expected = gate.times(x);
  std::ranges::transform(expected, up.times(x), expected.begin(), std::minus());
  EXPECT_TRUE(holds(y, {1100}, expected, product_rounding));
}

class QuantizedErrors : public ReferenceTest {};

TEST_F(QuantizedErrors, NameTheCause) {
  const Tensor weight = noise({4, 40});
  EXPECT_TRUE(fails_with([&] { quantize(weight, {.bits = 9}); }, {"quantize", "2 to 8 bits", "9"}));
  EXPECT_TRUE(fails_with([&] { quantize(weight, {.block = 48}); }, {"power of two", "48"}));
  EXPECT_TRUE(fails_with([&] { quantize(weight[0]); }, {"[out, in]", "[40]"}));
  EXPECT_TRUE(fails_with([&] { quantize(astype(weight, i32)); }, {"floating", "i32"}));
  EXPECT_TRUE(fails_with([&] { quantize(weight, {}, ones({40})); }, {"per_channel"}));
  EXPECT_TRUE(
      fails_with([&] { quantize(weight, {8, per_channel}, ones({4})); }, {"range of [40]"}));
  const QuantizedMatrix matrix = quantize(weight);
  EXPECT_TRUE(
      fails_with([&] { quantized_linear(ones({4}), matrix); }, {"quantized_linear", "[4, 40]"}));
  EXPECT_TRUE(
      fails_with([&] { quantized_linear(ones({40}), matrix, ones({3})); }, {"bias of [4]"}));
  QuantizedMatrix::Parts parts = matrix.parts();
  parts.format.bits = 4;
  EXPECT_TRUE(fails_with([&] { return QuantizedMatrix(parts); }, {"codes of [4, 32]", "[4, 64]"}));
}

}  // namespace
}  // namespace sinter::tests
