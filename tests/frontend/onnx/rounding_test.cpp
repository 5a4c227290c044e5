#include "graph/types/symbolic.h"
#include "tests/frontend/onnx/onnx_fixture.h"

namespace sinter::tests {
namespace {

/// Operators that round a size or a coordinate. Each takes 0, 1, 2... as [1, 1, length], and the
/// expected values are those of ONNX Runtime.
class OnnxRounding : public DeviceTest {
 protected:
  /// At a fixed length and at a symbolic one.
  ::testing::AssertionResult gives(OnnxWriter model, int length, const std::vector<double>& values,
                                   int opset = 18) const {
    const OnnxModel file(model.input("x", {1, 1, "n"}).save(folder_ / "model.onnx", opset));
    const Tensor x = reshape(arange(length, f32), {1, 1, length});
    for (const Graph& graph : {file.load({.dims = {{"n", length}}}), file.load()}) {
      const auto result = holds(graph({x})[0], {1, 1, values.size()}, values, {1e-6, 1e-6});
      if (!result) return result;
    }
    return ::testing::AssertionSuccess();
  }

  static OnnxWriter resizing(float scale, const std::string& mode, const std::string& way) {
    return OnnxWriter()
        .floats("scales", {1, 1, scale})
        .node("Resize", {"x", "", "scales"}, "y",
              {{"mode", mode}, {"coordinate_transformation_mode", way}, {"nearest_mode", "floor"}});
  }

  TemporaryFolder folder_;
};
SINTER_ON_EVERY_DEVICE(OnnxRounding);

TEST_P(OnnxRounding, CornersLineUpAtTheWholeLengthInEveryOpset) {
  for (const int opset : {13, 18, 27})
    EXPECT_TRUE(
        gives(resizing(0.5F, "linear", "align_corners"), 9, {0, 8. / 3, 16. / 3, 8}, opset));
}

TEST_P(OnnxRounding, NearestPicksThePixelThatTheScaleMeans) {
  EXPECT_TRUE(gives(resizing(0.1F, "nearest", "asymmetric"), 40, {0, 10, 20, 30}));
  EXPECT_TRUE(gives(resizing(0.35F, "nearest", "asymmetric"), 20, {0, 2, 5, 8, 11, 14, 17}));
  // A result of the same shape is a copy.
  EXPECT_TRUE(gives(resizing(1.1F, "nearest", "asymmetric"), 5, {0, 1, 2, 3, 4}));
}

TEST_P(OnnxRounding, ValidPoolingRoundsUpInCeilMode) {
  const auto pooling = [](const char* type) {
    return OnnxWriter().node(
        type, {"x"}, "y",
        {{"kernel_shape", 2}, {"strides", 2}, {"auto_pad", "VALID"}, {"ceil_mode", 1}});
  };
  EXPECT_TRUE(gives(pooling("MaxPool"), 5, {1, 3, 4}));
  EXPECT_TRUE(gives(pooling("AveragePool"), 5, {0.5, 2.5, 4}));
  EXPECT_TRUE(gives(pooling("LpPool"), 5, {1, std::sqrt(13), 4}));
}

TEST_P(OnnxRounding, ASliceBackwardsClampsItsStartToTheFirstElement) {
  const auto backwards = [](std::int64_t start, std::int64_t end) {
    return OnnxWriter()
        .integers("start", {start})
        .integers("end", {end})
        .integers("last", {-1})
        .node("Slice", {"x", "start", "end", "last", "last"}, "y");
  };
  EXPECT_TRUE(gives(backwards(-7, -50), 4, {0}));
  EXPECT_TRUE(gives(backwards(INT64_MIN, INT64_MIN), 4, {0}));
  EXPECT_TRUE(gives(backwards(2, INT64_MAX), 4, {2, 1, 0}));
  EXPECT_TRUE(gives(backwards(2, 50), 4, {}));
  EXPECT_TRUE(gives(backwards(-1, -50), 0, {}));
}

TEST_P(OnnxRounding, ACropToTheSameExtentIsACopy) {
  const auto cropping = [](std::int64_t size) {
    return OnnxWriter()
        .floats("region", {0, 0, 0.25, 1, 1, 0.75})
        .integers("sizes", {1, 1, size})
        .node("Resize", {"x", "region", "", "sizes"}, "y",
              {{"mode", "linear"}, {"coordinate_transformation_mode", "tf_crop_and_resize"}});
  };
  EXPECT_TRUE(gives(cropping(5), 5, {0, 1, 2, 3, 4}));
  EXPECT_TRUE(gives(cropping(3), 5, {1, 2, 3}));
}

TEST_P(OnnxRounding, TheMeanOfNothingIsZero) {
  const OnnxWriter mean =
      OnnxWriter().integers("last", {-1}).node("ReduceMean", {"x", "last"}, "y");
  EXPECT_TRUE(gives(mean, 0, {0}));
  EXPECT_TRUE(gives(mean, 4, {1.5}));
}

using OnnxDisputes = OnnxTest;

TEST_F(OnnxDisputes, AStrideUnderSameMayLeaveFewElementsUnread) {
  model.input("x", {1, 1, "n"})
      .node("AveragePool", {"x"}, "y",
            {{"kernel_shape", 1}, {"strides", 5}, {"auto_pad", "SAME_UPPER"}});
  const Graph graph = load();
  EXPECT_TRUE(holds(graph({reshape(arange(7, f32), {1, 1, 7})})[0], {1, 1, 2}, {0, 5}));
  EXPECT_TRUE(fails_with([&] { eval(graph({ones({1, 1, 8})})); }, {"AveragePool", "disagree"}));
  EXPECT_TRUE(fails_with([&] { load({.dims = {{"n", 8}}}); }, {"AveragePool", "disagree"}));
}

TEST_F(OnnxDisputes, AreRefusedByName) {
  const OnnxWriter line = OnnxWriter().input("x", {1, 1, 8});
  model = line;
  model.node("MaxPool", {"x"}, "y",
             {{"kernel_shape", 2}, {"dilations", 2}, {"auto_pad", "SAME_UPPER"}});
  EXPECT_TRUE(fails_with([&] { load(); }, {"MaxPool", "undilated"}));
  model = line;
  model.input("w", {1, 1, 1})
      .node("ConvTranspose", {"x", "w"}, "y", {{"strides", 2}, {"auto_pad", "SAME_UPPER"}});
  EXPECT_TRUE(fails_with([&] { load(); }, {"ConvTranspose", "within the window"}));
  model = line;
  model.floats("by", {1, 1, 2})
      .node("Cast", {"x"}, "whole", {{"to", OnnxWriter::int64_code}})
      .node("Resize", {"whole", "", "by"}, "y", {{"mode", "linear"}});
  EXPECT_TRUE(fails_with([&] { load(); }, {"Resize", "cannot interpolate i64"}));
}

using OnnxSizes = OnnxTest;

TEST_F(OnnxSizes, ASymbolicExtentIsScaledAsAFloatWouldBe) {
  for (const float scale : {0.7F, 1.3F, 0.9F, 10.0F / 3, 0.013F}) {
    model =
        OnnxWriter().input("x", {"n"}).floats("by", {scale}).node("Resize", {"x", "", "by"}, "y");
    const Graph graph = load();
    for (std::int64_t n = 0; n < 2'000'000; n += n < 3000 ? 1 : 7310) {
      ir::Bindings sizes;
      sizes.bind(graph.symbols().at(0), n);
      ASSERT_EQ(sizes.evaluate(graph.outputs()[0].shape[0]),
                static_cast<std::int64_t>(static_cast<float>(n) * scale))
          << n << " by " << scale;
    }
  }
}

TEST_F(OnnxSizes, ASizeThatRoundedFloatsDecideIsFoundByEachCall) {
  // In f32, 1 / 41 * 41 is below 1.
  model.input("x", {"n"}).floats("by", {41}).node("Shape", {"x"}, "size");
  model.node("Cast", {"size"}, "real", {{"to", OnnxWriter::float_code}})
      .node("Div", {"real", "by"}, "part")
      .node("Mul", {"part", "by"}, "whole")
      .node("Cast", {"whole"}, "wanted", {{"to", OnnxWriter::int64_code}})
      .node("ConstantOfShape", {"wanted"}, "y");
  EXPECT_EQ(load({.dims = {{"n", 1}}}).outputs()[0].shape, Shape{0});
  EXPECT_EQ(load()({ones({1})})[0].shape(), Shape{0});
  EXPECT_EQ(load()({ones({41})})[0].shape(), Shape{41});
}

}  // namespace
}  // namespace sinter::tests
