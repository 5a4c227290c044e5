#include <gmock/gmock.h>

#include <numbers>

#include "tests/frontend/onnx/onnx_fixture.h"

// Each model is imported once, with no sight of its inputs, and goes through a graph file.
namespace sinter::tests {
namespace {

constexpr int whole = OnnxWriter::int64_code;
constexpr int flag = OnnxWriter::bool_code;

Tensor wholes(const std::vector<std::int64_t>& values) {
  return tensor(values);
}

Tensor one_whole(std::int64_t value) {
  return full({}, value, i64);
}

/// Keeps the first two boxes that suppression leaves, of those with a positive score.
OnnxWriter small_detector() {
  OnnxWriter none;
  none.integers("y", {});
  OnnxWriter some;
  some.integers("all", {INT64_MAX}).number("overlap", 0.5F);
  some.integers("front", {0})
      .integers("both", {0, 1})
      .integers("last", {2})
      .integers("second", {1});
  some.node("Unsqueeze", {"good_boxes", "front"}, "images")
      .node("Unsqueeze", {"good_scores", "both"}, "classes")
      .node("NonMaxSuppression", {"images", "classes", "all", "overlap"}, "rows")
      .node("Gather", {"rows", "last"}, "column", {{"axis", 1}})
      .node("Squeeze", {"column", "second"}, "y");
  OnnxWriter model;
  model.input("boxes", {"n", 4}).input("scores", {"n"}).number("least", 0).integer("no", 0);
  model.integers("start", {0}).integers("end", {2});
  return model.node("Greater", {"scores", "least"}, "is_good")
      .node("Compress", {"boxes", "is_good"}, "good_boxes", {{"axis", 0}})
      .node("Compress", {"scores", "is_good"}, "good_scores")
      .node("Size", {"good_boxes"}, "size")
      .node("Equal", {"size", "no"}, "is_empty")
      .node("If", {"is_empty"}, "kept",
            {{"then_branch", none.graph()}, {"else_branch", some.graph()}})
      .node("Slice", {"kept", "start", "end"}, "best")
      .node("Gather", {"good_scores", "best"}, "y");
}

Tensor four_boxes() {
  return tensor({0, 0, 2, 2, 0, 0, 2, 3, 5, 5, 6, 6, 8, 8, 9, 9}, {4, 4}, f32);
}

/// The start of a loop's body, which carries "before".
OnnxWriter loop_body() {
  return OnnxWriter().input("i", {}, whole).input("go", {}, flag).input_of_any_rank("before");
}

/// Appends the sum of its carry, three times.
OnnxWriter growing_loop() {
  OnnxWriter body = loop_body();
  body.node("ReduceSum", {"before"}, "sum")
      .node("Concat", {"before", "sum"}, "next", {{"axis", 0}});
  return OnnxWriter()
      .input("x", {"n"})
      .integer("steps", 3)
      .node("Loop", {"steps", "", "x"}, "y", {{"body", body.outputs({"go", "next"}).graph()}});
}

/// Collects the running products of x, and may stop once they reach 10.
OnnxWriter collecting_loop(const std::string& steps, bool stops) {
  OnnxWriter body = loop_body();
  body.node("Gather", {"x", "i"}, "factor").node("Mul", {"before", "factor"}, "next");
  body.number("limit", 10).node("Less", {"next", "limit"}, "more");
  body.outputs({stops ? "more" : "go", "next", "next"});
  return OnnxWriter()
      .input("x", {"n"})
      .number("one", 1)
      .node("Size", {"x"}, "length")
      .node("Loop", {steps, "", "one"}, "last,y", {{"body", body.graph()}});
}

/// Adds to its past, or starts afresh and has no use for it.
OnnxWriter merged_decoder() {
  OnnxWriter later;
  later.node("Concat", {"past", "x"}, "y", {{"axis", 1}});
  OnnxWriter first;
  first.node("Neg", {"x"}, "y");
  return OnnxWriter()
      .input("x", {"batch", 1})
      .input("past", {"past_batch", "seen"})
      .input("has_past", {1}, flag)
      .node("If", {"has_past"}, "keys",
            {{"then_branch", later.graph()}, {"else_branch", first.graph()}})
      .outputs({"keys"});
}

class OnnxComputed : public DeviceTest {
 protected:
  Graph load(const OnnxWriter& written) const {
    save_graph(load_onnx(written.save(folder / "model.onnx", 19)), folder / "model.json");
    return load_graph(folder / "model.json");
  }

  TemporaryFolder folder;
  OnnxWriter model;
};
SINTER_ON_EVERY_DEVICE(OnnxComputed);

TEST_P(OnnxComputed, AShapeMayHoldAZeroOrAMinusOne) {
  const Graph graph =
      load(model.input("x", {2, 6}).input("to", {2}, whole).node("Reshape", {"x", "to"}, "y"));
  const auto shape_for = [&](const Tensor& to) { return graph({ones({2, 6}), to})[0].shape(); };
  EXPECT_EQ(shape_for(wholes({4, 3})), (Shape{4, 3}));
  EXPECT_EQ(shape_for(wholes({-1, 4})), (Shape{3, 4}));
  EXPECT_EQ(shape_for(wholes({0, -1})), (Shape{2, 6}));
  for (const Tensor& bad : {wholes({5, 2}), wholes({-1, 5}), wholes({-1, -1}), wholes({-2, -6})})
    EXPECT_TRUE(fails_with([&] { shape_for(bad); }, {"Reshape"})) << bad;
}

TEST_P(OnnxComputed, OnlyWhatIsUnknownIsReadAndThatOnce) {
  model.input("x", {"n"}).input("k", {1}, whole).integers("two", {2});
  model.node("Shape", {"x"}, "n")
      .node("Concat", {"k", "n"}, "rows", {{"axis", 0}})
      .node("Expand", {"x", "rows"}, "wide")
      .node("Mul", {"k", "two"}, "twice")
      .node("Concat", {"n", "twice", "k"}, "shape", {{"axis", 0}})
      .node("ConstantOfShape", {"shape"}, "y");
  const Graph graph = load(model.outputs({"wide", "y"}));
  ASSERT_EQ(graph.found_sizes().size(), 1U);
  const Tensors results = graph({ones({3}), wholes({2})});
  EXPECT_EQ(results[0].shape(), (Shape{2, 3}));
  EXPECT_EQ(results[1].shape(), (Shape{3, 4, 2}));
  EXPECT_TRUE(fails_with([&] { eval(graph({ones({3}), wholes({-2})})); }, {"Expand", "-2"}));
}

TEST_P(OnnxComputed, ASliceClampsItsBounds) {
  model.input("x", {5}).input("from", {1}, whole).input("to", {1}, whole).input("by", {1}, whole);
  const Graph graph = load(model.node("Slice", {"x", "from", "to", "", "by"}, "y"));
  const auto slice = [&](std::int64_t from, std::int64_t to, std::int64_t by) {
    return graph({arange(5, f32), wholes({from}), wholes({to}), wholes({by})})[0];
  };
  EXPECT_TRUE(holds(slice(1, 99, 2), {2}, {1, 3}));
  EXPECT_TRUE(holds(slice(-2, INT64_MIN, -1), {4}, {3, 2, 1, 0}));
  EXPECT_TRUE(holds(slice(-9, -9, -1), {1}, {0}));
  EXPECT_TRUE(holds(slice(4, 2, 1), {0}, {}));
  EXPECT_TRUE(fails_with([&] { slice(0, 2, 0); }, {"Slice"}));
}

TEST_P(OnnxComputed, ASliceOfOneElementBroadcasts) {
  model.input("x", {3})
      .input("at", {1}, whole)
      .integers("one", {1})
      .node("Add", {"at", "one"}, "to");
  const Graph graph =
      load(model.node("Slice", {"x", "at", "to"}, "part").node("Sub", {"x", "part"}, "y"));
  EXPECT_TRUE(holds(graph({arange(3, f32), wholes({2})})[0], {3}, {-2, -1, 0}));
}

TEST_P(OnnxComputed, AFoundExtentOfOneBroadcastsToOneThatIsNotFound) {
  model.input("x", {"n"}).input("mask", {"n"}, flag).floats("w", {10, 20});
  const Graph graph =
      load(model.node("Compress", {"x", "mask"}, "some").node("Add", {"some", "w"}, "y"));
  const Tensor x = arange(3, f32);
  EXPECT_TRUE(holds(graph({x, x > 0})[0], {2}, {11, 22}));
  EXPECT_TRUE(holds(graph({x, x > 1})[0], {2}, {12, 22}));
  EXPECT_TRUE(fails_with([&] { eval(graph({x, x >= 0})); }, {"Add", "1 or 2"}));
}

TEST_P(OnnxComputed, PadsMayAlsoCut) {
  const auto padded = [&](const std::string& mode, const Tensor& pads) {
    OnnxWriter one = OnnxWriter().input("x", {4}).input("pads", {2}, whole);
    return load(one.node("Pad", {"x", "pads"}, "y", {{"mode", mode}}))(
        {arange(4, f32) + 1, pads})[0];
  };
  EXPECT_TRUE(holds(padded("constant", wholes({2, -1})), {5}, {0, 0, 1, 2, 3}));
  EXPECT_TRUE(holds(padded("edge", wholes({-1, 2})), {5}, {2, 3, 4, 4, 4}));
  EXPECT_TRUE(holds(padded("reflect", wholes({2, -1})), {5}, {3, 2, 1, 2, 3}));
  EXPECT_TRUE(holds(padded("wrap", wholes({-1, 2})), {5}, {2, 3, 4, 2, 3}));
}

TEST_P(OnnxComputed, ScalesRoundAsConstantOnesDo) {
  model.input("x", {"n"}).input("scales", {1});
  const Graph graph = load(model.node("Resize", {"x", "", "scales"}, "y", {{"mode", "linear"}}));
  for (const float scale : {0.7F, 1.0F, 2.5F}) {
    const Tensor scales = full({1}, scale, f32);
    const Graph fixed = load_onnx(folder / "model.onnx", {.values = {{"scales", scales}}});
    EXPECT_TRUE(is_close(graph({arange(10, f32), scales})[0], fixed({arange(10, f32)})[0]));
  }
  EXPECT_TRUE(fails_with([&] { graph({ones({2}), -ones({1})}); }, {"Resize"}));
}

TEST_P(OnnxComputed, ARegionMayBeFarLargerThanItsImage) {
  model.input("x", {1, 1, 2, 2}).input("regions", {1, 4}).integers("images", {0});
  const Graph graph = load(model.node("RoiAlign", {"x", "regions", "images"}, "y"));
  EXPECT_TRUE(graph.unbounded_sizes().empty());
  // Of 100 samples on each axis, those at -1 to 2 are in the image.
  const Tensor region = tensor({-50.0F, -50.0F, 50.0F, 50.0F}, {1, 4});
  EXPECT_NEAR(graph({full({1, 1, 2, 2}, 1e4, f32), region})[0].item<float>(), 16, 1e-3);
}

TEST_P(OnnxComputed, ADetectorKeepsNoBoxesAFewOrMany) {
  const Graph graph = load(small_detector());
  EXPECT_TRUE(holds(graph({four_boxes(), -ones({4})})[0], {0}, {}));
  EXPECT_TRUE(holds(graph({four_boxes(), tensor({3.0F, 4.0F, 0.0F, 0.0F})})[0], {1}, {4}));
  EXPECT_TRUE(holds(graph({four_boxes(), tensor({3.0F, 4.0F, 1.0F, 2.0F})})[0], {2}, {4, 2}));
  // Suppression stops at the rows that are used, unless something else reads the others.
  EXPECT_EQ(graph.outputs()[0].shape[0], graph.found_sizes().back());
  const Graph both = load(small_detector().outputs({"y", "kept"}));
  EXPECT_TRUE(holds(both({four_boxes(), tensor({3.0F, 4.0F, 1.0F, 2.0F})})[1], {3}, {1, 3, 2}));
}

TEST_P(OnnxComputed, ManyFoundPartsJoinUnderOneSize) {
  model.input("x", {4});
  OnnxWriter::Names parts;
  for (int least = 0; least < 10; ++least) {
    const std::string name = parts.emplace_back("part" + std::to_string(least));
    model.number(name + "_least", static_cast<float>(least))
        .node("Greater", {"x", name + "_least"}, name + "_mask")
        .node("Compress", {"x", name + "_mask"}, name);
  }
  const Graph graph = load(model.node("Concat", parts, "y", {{"axis", 0}}));
  EXPECT_EQ(to_string(graph.outputs()[0].shape), "[Concat]");
  EXPECT_TRUE(graph.unbounded_sizes().empty());
  EXPECT_TRUE(holds(graph({arange(4, f32)})[0], {6}, {1, 2, 3, 2, 3, 3}));
}

TEST_P(OnnxComputed, ABranchChecksItsExtentsOnlyIfItIsTaken) {
  const Graph graph = load(merged_decoder());
  const auto keys = [&](const Tensor& past, bool has_past) {
    return graph({ones({2, 1}), past, full({1}, has_past, boolean)})[0];
  };
  EXPECT_TRUE(holds(keys(zeros({2, 1}), true), {2, 2}, {0, 1, 0, 1}));
  EXPECT_TRUE(holds(keys(zeros({1, 0}), false), {2, 1}, {-1, -1}));
  EXPECT_TRUE(fails_with([&] { keys(zeros({1, 0}), true); }, {"past_batch = 1"}));
  const OnnxOptions first{.values = {{"has_past", zeros({1}, boolean)}}};
  EXPECT_EQ(load_onnx(folder / "model.onnx", first).inputs().size(), 2U);
}

TEST_P(OnnxComputed, OfBranchesThatDifferInRankTheOneThatSuitsIsTakenAndChecked) {
  OnnxWriter squeezed;
  squeezed.node("Squeeze", {"x", "last"}, "y");
  OnnxWriter whole;
  whole.node("Identity", {"x"}, "y");
  model.input("x", {"n", 2, "t"}).input("w", {2, 3}).integers("last", {-1}).integers("one", {1});
  model.node("Shape", {"x"}, "t", {{"start", 2}})
      .node("Equal", {"t", "one"}, "is_single")
      .node("If", {"is_single"}, "chosen",
            {{"then_branch", squeezed.graph()}, {"else_branch", whole.graph()}})
      .node("MatMul", {"chosen", "w"}, "product")
      .outputs({"product"});
  const Graph graph = load(model);
  EXPECT_TRUE(holds(graph({ones({1, 2, 1}), ones({2, 3})})[0], {1, 3}, {2, 2, 2}));
  EXPECT_TRUE(
      fails_with([&] { graph({ones({1, 2, 2}), ones({2, 3})}); }, {"then branch", "t = 2"}));
}

TEST_P(OnnxComputed, ALoopThatGrowsByACountHasAKnownLength) {
  const Graph graph = load(growing_loop());
  EXPECT_EQ(graph.outputs()[0].shape, Shape{Dim("n") + 3});
  EXPECT_TRUE(graph.unbounded_sizes().empty());
  EXPECT_TRUE(holds(graph({ones({2})})[0], {5}, {1, 1, 2, 4, 8}));
}

TEST_P(OnnxComputed, ALoopCollectsOverASymbolicCountAndHasAGradient) {
  for (const bool stops : {false, true}) {
    const Graph graph = load(collecting_loop("length", stops));
    EXPECT_TRUE(holds(graph({ones({0})})[0], {0}, {}));
    const Tensor x = tensor({2.0F, 6.0F, 1.0F});
    const Tensor slope = compile(grad([&](const Tensor& y) { return sum(graph({y})[0]); }))(x);
    EXPECT_TRUE(stops ? holds(graph({x})[0], {2}, {2, 12})
                      : holds(graph({x})[0], {3}, {2, 12, 12}));
    EXPECT_TRUE(stops ? holds(slope, {3}, {7, 2, 0}) : holds(slope, {3}, {13, 4, 12}));
  }
}

TEST_P(OnnxComputed, ALoopCollectsForAsLongAsItsDataSay) {
  const Graph graph = load(collecting_loop("", true));
  for (const std::int64_t steps : {1, 16, 17, 70}) {
    const Tensor x = where(arange(80) == steps - 1, 10.0F, ones({80}));
    EXPECT_TRUE(is_equal(graph({x})[0], narrow(x, 0, 0, steps))) << steps;
  }
}

TEST_P(OnnxComputed, ALoopCollectsRowsWhoseLengthItsBodyFinds) {
  OnnxWriter body = loop_body();
  body.node("Compress", {"before", "mask"}, "row").node("Neg", {"before"}, "next");
  model.input("x", {3}).input("mask", {3}, flag).input("steps", {}, whole);
  const Graph graph = load(model.node("Loop", {"steps", "", "x"}, "last,y",
                                      {{"body", body.outputs({"go", "next", "row"}).graph()}}));
  const Tensor x = arange(3, f32);
  EXPECT_TRUE(holds(graph({x, x > 0, one_whole(3)})[0], {3, 2}, {1, 2, -1, -2, 1, 2}));
}

TEST_P(OnnxComputed, ALoopWhoseStepDecidesAnAxisIsUnrolled) {
  OnnxWriter body = loop_body();
  body.node("CumSum", {"before", "i"}, "next").outputs({"go", "next"});
  model.input("x", {2, 2}).integer("steps", 2);
  const Graph graph = load(model.node("Loop", {"steps", "", "x"}, "y", {{"body", body.graph()}}));
  EXPECT_TRUE(holds(graph({ones({2, 2})})[0], {2, 2}, {1, 2, 2, 4}));
}

TEST_P(OnnxComputed, TheExportersArctangentIsFiniteAtTheOrigin) {
  constexpr double pi = std::numbers::pi;
  model.input("im", {"n"}).input("re", {"n"}).number("zero", 0);
  model.node("Div", {"im", "re"}, "slope")
      .node("Atan", {"slope"}, "angle")
      .node("Add", {"angle", "turn"}, "upper")
      .node("Sub", {"angle", "turn"}, "lower")
      .node("Greater", {"im", "zero"}, "is_up")
      .node("Less", {"re", "zero"}, "is_left")
      .node("Where", {"is_up", "upper", "lower"}, "left")
      .node("Where", {"is_left", "left", "angle"}, "y");
  const Tensors parts{tensor({0, 0, 1, 1, -1, 0, 0}, f32),
                      tensor({0.0, 1.0, 0.0, -1.0, -1.0, -1.0, -0.0}, f32)};
  EXPECT_TRUE(is_close(load(OnnxWriter(model).number("turn", std::numbers::pi_v<float>))(parts)[0],
                       tensor({0.0, 0.0, pi / 2, pi * 3 / 4, -pi * 3 / 4, -pi, 0.0}, f32),
                       {1e-5, 1e-5}));
  EXPECT_TRUE(is_close(load(OnnxWriter(model).number("turn", 3))(parts)[0][5], tensor(-3.0F)));
}

using OnnxComputedElsewhere = OnnxTest;

TEST_F(OnnxComputedElsewhere, TheProgramRunsSizesThatSuitOnlyTheBranchTaken) {
  model = merged_decoder();
  save_npz(folder / "in.npz",
           {{"x", ones({2, 1})}, {"past", zeros({1, 0})}, {"has_past", zeros({1}, boolean)}});
  ASSERT_EQ(sinter("export 'my model.onnx' -o model.json").errors, "");
  for (const std::string file : {"'my model.onnx'", "model.json"}) {
    ASSERT_EQ(sinter("run -i in.npz -o keys.npy " + file).errors, "");
    EXPECT_TRUE(holds(load_npy(folder / "keys.npy"), {2, 1}, {-1, -1}));
  }
}

TEST_F(OnnxComputedElsewhere, ALibraryOfDetectorsLoopsAndBranchesNeedsOnlyItsInputsBounded) {
  const auto bounded = [&](const OnnxWriter& written) {
    const Graph graph = load_onnx(written.save(path));
    std::map<std::string, Dim> bounds;
    for (const Dim& symbol : graph.symbols())
      bounds[to_string(symbol)] = Dim(to_string(symbol), 0, 8);
    return graph.with_dims(bounds);
  };
  CProgram program(Platform::native(Cpu::baseline),
                   {{"detect", bounded(small_detector())},
                    {"grow", bounded(growing_loop())},
                    {"collect", bounded(collecting_loop("length", true))},
                    {"decode", bounded(merged_decoder())}});
  program.call("detect", {{"n", 4}, {"scores_0", 4}},
               {four_boxes(), tensor({3.0F, 4.0F, 1.0F, 2.0F})});
  program.call("grow", {{"n", 1}}, {ones({1})});
  program.call("collect", {{"n", 3}}, {tensor({2.0F, 6.0F, 1.0F})});
  program.call("decode", {{"batch", 1}, {"past_batch", 1}, {"seen", 2}},
               {ones({1, 1}), zeros({1, 2}), ones({1}, boolean)});
  const std::vector<Tensors> results = program.run();
  EXPECT_TRUE(holds(results[0][0], {2}, {4, 2}));
  EXPECT_TRUE(holds(results[1][0], {4}, {1, 1, 2, 4}));
  EXPECT_TRUE(holds(results[2][0], {2}, {2, 12}));
  EXPECT_TRUE(holds(results[3][0], {1, 3}, {0, 0, 1}));
}

}  // namespace
}  // namespace sinter::tests
