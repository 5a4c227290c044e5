#include <sinter/nn/linear.h>

#include "tests/frontend/quantize/samples.h"

namespace sinter::tests {
namespace {

class QuantizedFiles : public ReferenceTest {};

TEST_F(QuantizedFiles, Version1StillLoads) {
  std::vector<double> expected(36, -6);
  for (int i = 0; i < 16; ++i) expected[i] = (i - 8) * 0.5;
  expected[16] = 3.5;
  expected[17] = 3;
  expected[34] = expected[35] = 0;
  const Safetensors file = load_safetensors(SINTER_QUANTIZED_VERSION_1);
  const QuantizedMatrix matrix = get_quantized(file, "weight");
  EXPECT_TRUE(holds(dequantize(matrix), {2, 18}, expected));
  Safetensors written;
  put_quantized(written, "weight", matrix);
  EXPECT_EQ(written.metadata, file.metadata);

  nn::Linear layer(18, 2, {.bias = false});
  layer.load_weights(SINTER_QUANTIZED_VERSION_1);
  EXPECT_TRUE(holds(layer(ones({18})), {2}, {2.5, -96}));
  EXPECT_TRUE(fails_with([] { nn::Linear(19, 2).load_weights(SINTER_QUANTIZED_VERSION_1); },
                         {"quantized [2, 18] for [2, 19]"}));
}

TEST_F(QuantizedFiles, Version2StillLoads) {
  const Safetensors file = load_safetensors(SINTER_QUANTIZED_VERSION_2);
  const QuantizedMatrix matrix = get_quantized(file, "weight");
  EXPECT_EQ(matrix.parts().format, (Quantization{8, per_channel, true}));
  EXPECT_TRUE(holds(dequantize(matrix), {1, 3}, {-64, 0.5, 63.5}));
  // The 0.4 is rounded away.
  EXPECT_TRUE(
      holds(quantized_linear(tensor(std::vector{0.4F, 2.0F, 127.0F}), matrix), {1}, {8065.5}));
  Safetensors written;
  put_quantized(written, "weight", matrix);
  EXPECT_EQ(written.metadata, file.metadata);
}

TEST_F(QuantizedFiles, Version3StillLoads) {
  const Safetensors file = load_safetensors(SINTER_QUANTIZED_VERSION_3);
  const QuantizedMatrix matrix = get_quantized(file, "weight");
  EXPECT_EQ(matrix.parts().format, quantization("q4_k"));
  EXPECT_TRUE(holds(dequantize(matrix), {1, 3}, {-2, -0.5, 20.5}));
  Safetensors written;
  put_quantized(written, "weight", matrix);
  EXPECT_EQ(written.metadata, file.metadata);
  nn::Linear layer(3, 1, {.bias = false});
  layer.load_weights(SINTER_QUANTIZED_VERSION_3);
  EXPECT_TRUE(holds(layer(ones({3})), {1}, {18}));
}

TEST_F(QuantizedFiles, WhatCannotBeReadIsNamed) {
  const auto fails = [](const std::string& from, const std::string& to, const std::string& cause) {
    Safetensors file = load_safetensors(SINTER_QUANTIZED_VERSION_1);
    std::string& format = file.metadata.at("weight.quantization");
    format.replace(format.find(from), from.size(), to);
    return fails_with([&] { get_quantized(file, "weight"); }, {"'weight'", cause});
  };
  EXPECT_TRUE(fails(R"("version":1)", R"("version":4)", "version 4 of the format"));
  EXPECT_TRUE(fails("{", "", "not a JSON object"));
  EXPECT_TRUE(fails(":18", ":-18", R"(no valid "columns")"));
  EXPECT_TRUE(fails(":18", ":33", "expected u8 codes of [2, 32]"));
  EXPECT_TRUE(fails("f32", "f31", R"(no valid "dtype")"));
  EXPECT_TRUE(fails("float", "int8", "weight.input_scales"));
  EXPECT_TRUE(
      fails_with([] { get_quantized(load_safetensors(SINTER_QUANTIZED_VERSION_1), "bias"); },
                 {"no such matrix; it has weight"}));
}

}  // namespace
}  // namespace sinter::tests
