#include <sinter/sinter.h>

#include "tests/frontend/quantize/samples.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

constexpr Quantization dynamic_int8{8, per_channel, true};

struct SmallNetwork : nn::Module<SmallNetwork> {
  nn::Conv2d stem{3, 16, 3, {.stride = 2, .padding = 1}};
  nn::Conv2d each{16, 16, 3, {.padding = 1, .groups = 16}};
  nn::Conv2d mix{16, 10, 2, {.padding = 1, .bias = false, .padding_mode = PadMode::reflect}};
  nn::Linear head{10, 7};

  void visit_state(StateVisitor& visit) {
    visit("stem", stem);
    visit("each", each);
    visit("mix", mix);
    visit("head", head);
  }
  Tensor forward(const Tensor& x) const { return head(mean(mix(each(relu(stem(x)))), {2, 3})); }
};

double relative_error(const Tensor& actual, const Tensor& expected) {
  return (max(abs(actual - expected)) / max(abs(expected))).item<double>();
}

class DynamicQuantization : public DeviceTest {};
SINTER_ON_EVERY_DEVICE(DynamicQuantization);

TEST_P(DynamicQuantization, EachRowIsRoundedByItsOwnRange) {
  for (const int bits : {8, 4}) {
    const Sample weight = sample(21, 70, {bits, per_channel, true});
    // Whole numbers up to 127, in units that differ by far more than that.
    const Tensor steps = concatenate({full({5, 1}, -127.0F), round(noise({5, 69}) * 127)}, 1);
    const Tensor units = tensor(std::vector{1.0F, 0x1p-20F, 0.0F, 0x1p12F, 0.25F}, {5, 1});
    for (const int rows : {1, 5}) {
      const Tensor x = narrow(steps * units, 0, 0, rows);
      const Tensor nudged =
          where(abs(narrow(steps, 0, 0, rows)) < 127, x + narrow(units, 0, 0, rows) / 4, x);
      EXPECT_TRUE(
          holds(quantized_linear(nudged, weight.matrix), {rows, 21}, weight.times(x), {1e-6, 0}));
    }
  }
}

TEST_P(DynamicQuantization, OneGraphServesFewRowsAndMany) {
  const Sample weight = sample(21, 70, {8, per_channel, true});
  const Graph graph = trace([&](const Tensor& x) { return quantized_linear(x, weight.matrix); },
                            {{"x", f32, {Dim("rows"), 70}}});
  for (const int rows : {0, 1, 3, 4, 20}) {
    const Tensor x = concatenate({full({rows, 1}, 127.0F), round(noise({rows, 69}) * 127)}, 1);
    EXPECT_TRUE(holds(graph({x})[0], {rows, 21}, weight.times(x), {1e-6, 0}));
  }
}

/// Whole numbers up to 127, in a unit for each block. Those differ by far more than that.
Tensor steps_in_blocks(int rows, int columns, int block) {
  const Tensor place = arange(columns);
  const Tensor steps =
      where(remainder(place, block) == 0, 127, round(noise({rows, columns}) * 127));
  const Tensor turn = remainder(floor_divide(place, block) + reshape(arange(rows), {rows, 1}), 3);
  return steps * take(tensor(std::vector{1.0F, 0x1p-12F, 0.0F}), turn, 0);
}

TEST_P(DynamicQuantization, EachBlockIsRoundedByItsOwnRange) {
  for (const auto& [bits, block, columns] : {std::array{4, 32, 900}, {8, 128, 400}, {4, 64, 64}}) {
    const Sample weight = sample(83, columns, {bits, block, true});
    const auto product = [&](const Tensor& x) { return quantized_linear(x, weight.matrix); };
    const Graph graph = trace(product, {{"x", f32, {Dim("rows"), columns}}});
    for (const int rows : {0, 1, 7, 45}) {
      const Tensor x = steps_in_blocks(rows, columns, block);
      const Tensor is_peak = abs(x) == 127 || abs(x) == 127 * 0x1p-12;
      const Tensor nudged = where(is_peak, x, x * (1 + 0x1p-9));
      const Tensor result = rows == 1 ? product(nudged) : graph({nudged})[0];
      EXPECT_TRUE(holds(result, {rows, 83}, weight.times(x), {1e-6, 1e-3})) << bits << " " << rows;
    }
  }
}

TEST_P(DynamicQuantization, ABlockThatIsNotFiniteSpoilsOnlyItsRow) {
  const Sample weight = sample(20, 96, {4, 32, true});
  const Tensor bad = tensor(std::vector{0.0F, NAN, 0.0F, INFINITY}, {4, 1});
  const Tensor result =
      quantized_linear(where(arange(96) == 40, bad, noise({4, 96})), weight.matrix);
  EXPECT_TRUE(holds(sum(isnan(result), 1), {4}, {0, 20, 0, 20}));
  const Tensor slope = grad(
      [&](const Tensor& x) { return sum(quantized_linear(x, weight.matrix)); })(noise({1, 96}));
  EXPECT_TRUE(is_close(slope, sum(dequantize(weight.matrix), 0, keep_dims), product_rounding));
}

TEST_P(DynamicQuantization, ConvolutionsStayNearTheirFloatingResults) {
  seed(3);
  const SmallNetwork exact;
  SmallNetwork small = exact;
  nn::quantize(small, "*", dynamic_int8);
  EXPECT_TRUE(small.stem.quantized_weight && small.mix.quantized_weight);
  EXPECT_FALSE(small.each.quantized_weight);
  const Tensor x = noise({2, 3, 11, 14});
  const Tensor result = compile([&](const Tensor& v) { return small(v); })(x);
  EXPECT_GT(relative_error(result, exact(x)), 1e-5);
  EXPECT_LT(relative_error(result, exact(x)), 0.02);
  const auto slope = [&](const SmallNetwork& model) {
    return grad([&](const Tensor& v) { return sum(square(model.stem(v))); })(x);
  };
  EXPECT_LT(relative_error(slope(small), slope(exact)), 0.02);
}

class DynamicModels : public ReferenceTest {};

TEST_F(DynamicModels, AreSavedLoadedAndQuantizedAsGraphs) {
  const TemporaryFolder folder;
  SmallNetwork model;
  const Tensor x = noise({2, 3, 11, 14});
  const Graph graph = trace(model, {{"x", f32, {Dim("batch", 1, 4), 3, Dim("height", 8, 64), 14}}});
  SmallNetwork fresh = model;
  nn::quantize(model, "*", dynamic_int8);
  EXPECT_TRUE(is_close(quantize(graph, "*", dynamic_int8)({x})[0], model(x), product_rounding));
  EXPECT_GT(relative_error(model(x), fresh(x)), 1e-4);
  model.save_weights(folder / "small.safetensors");
  fresh.load_weights(folder / "small.safetensors");
  EXPECT_TRUE(is_close(fresh(x), model(x), {0, 0}));
  nn::dequantize(fresh);
  EXPECT_EQ(fresh.stem.weight.shape(), (Shape{16, 3, 3, 3}));
  EXPECT_LT(relative_error(fresh(x), model(x)), 0.02);
}

TEST_F(DynamicModels, OtherFormatsLeaveConvolutionsAndBadOnesAreNamed) {
  SmallNetwork model;
  EXPECT_TRUE(
      fails_with([&] { nn::quantize(model, "*", dynamic_int8, [] {}); }, {"no calibration"}));
  for (const bool is_dynamic : {false, true}) {
    SmallNetwork copy = model;
    nn::quantize(copy, "*", {.dynamic = is_dynamic});
    EXPECT_TRUE(copy.head.quantized_weight && !copy.stem.quantized_weight);
  }
}

}  // namespace
}  // namespace sinter::tests
