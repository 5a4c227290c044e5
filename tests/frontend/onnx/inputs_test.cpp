#include <gmock/gmock.h>

#include "tests/frontend/onnx/onnx_fixture.h"

namespace sinter::tests {
namespace {

using ::testing::HasSubstr;
using OnnxInputs = OnnxTest;

TEST_F(OnnxInputs, SqueezingAllAxesThrowsWhereASymbolIsOne) {
  model.input("x", {"n", 2, 1}).node("Squeeze", {"x"}, "y");
  const Graph graph = load();
  EXPECT_EQ(graph({ones({3, 2, 1})})[0].shape(), (Shape{3, 2}));
  EXPECT_EQ(graph({ones({0, 2, 1})})[0].shape(), (Shape{0, 2}));
  EXPECT_TRUE(fails_with([&] { eval(graph({ones({1, 2, 1})})); }, {"Squeeze", "rank", "n = 1"}));
  EXPECT_TRUE(fails_with([&] { graph.with_dims({{"n", 1}}); }, {"Squeeze", "rank", "n = 1"}));
  EXPECT_EQ(load({.dims = {{"n", 1}}}).outputs()[0].shape, Shape{2});
}

TEST_F(OnnxInputs, AConditionOutlivesTheNodeThatMadeIt) {
  // Only the shape of the sum is used, and the weights are prepared in a graph of their own.
  model.input("a", {"n"}).input("b", {"m"}).floats("w", {1, 2}).node("Add", {"a", "b"}, "sum");
  model.node("Size", {"sum"}, "size")
      .node("Cast", {"size"}, "real", {{"to", OnnxWriter::float_code}})
      .node("Neg", {"w"}, "prepared")
      .node("Mul", {"prepared", "real"}, "y");
  save_graph(load(), folder / "model.json");
  for (const Device device : {Device::reference(), Device::cpu()}) {
    const DefaultDevice scope(device);
    for (const Graph& graph : {load(), load_graph(folder / "model.json")}) {
      EXPECT_TRUE(holds(graph({ones({3}), ones({3})})[0], {2}, {-3, -6}));
      EXPECT_TRUE(fails_with([&] { eval(graph({ones({1}), ones({3})})); }, {"Add", "m = 3"}));
      EXPECT_TRUE(fails_with([&] { eval(graph({ones({3}), ones({0})})); }, {"Add", "m = 0"}));
    }
  }
}

TEST_F(OnnxInputs, ACheckedConditionCostsNoKernel) {
  model.input("a", {"n"}).input("b", {"m"}).node("Add", {"a", "b"}, "y");
  const DefaultDevice cpu(Device::cpu());
  const Tensor x = tensor({1.0F, 2.0F});
  const Graph graph = load();
  const auto before = stats().kernels_launched;
  eval(graph({x, x}));
  EXPECT_EQ(stats().kernels_launched - before, 1);
}

TEST_F(OnnxInputs, AnExtentKeepsItsMeaningHoweverItIsSpelled) {
  model.input("x", {1, 2, "t"}).node("MaxPool", {"x"}, "short", {{"kernel_shape", 3}});
  model.node("Trilu", {"short"}, "y");
  EXPECT_TRUE(holds(load()({ones({1, 2, 4})})[0], {1, 2, 2}, {1, 1, 0, 1}));
}

TEST_F(OnnxInputs, AFreeAxisMayBeEmpty) {
  model.input("past", {"seen"}).input("x", {"length"});
  model.node("Concat", {"past", "x"}, "y", {{"axis", 0}});
  for (const Graph& graph : {load(), load({.dims = {{"seen", Dim("seen", 0, 8)}}})})
    EXPECT_TRUE(holds(graph({ones({0}), ones({2})})[0], {2}, {1, 1}));
}

TEST_F(OnnxInputs, TheMaximumOfAnAxisThatTurnsOutEmptyIsMinusInfinity) {
  model.input("x", {"n"}).node("ReduceMax", {"x"}, "y");
  for (const Device device : {Device::reference(), Device::cpu()}) {
    const DefaultDevice scope(device);
    EXPECT_TRUE(holds(load()({ones({0})})[0], {1}, {-HUGE_VAL}));
    EXPECT_TRUE(holds(load()({tensor({-3.0F, -2.0F})})[0], {1}, {-2}));
  }
}

TEST_F(OnnxInputs, TheFirstElementOfAFreeAxisBroadcasts) {
  model.input("x", {"n"}).integers("zero", {0}).integers("one", {1});
  model.node("Slice", {"x", "zero", "one"}, "first").node("Sub", {"x", "first"}, "y");
  EXPECT_TRUE(holds(load()({tensor({2.0F, 5.0F})})[0], {2}, {0, 3}));
  EXPECT_TRUE(holds(load()({ones({0})})[0], {0}, {}));
}

TEST_F(OnnxInputs, AxesOfOneNameDifferUnlessTheModelNeedsThemEqual) {
  model.input("a", {"any", "any"}).input("b", {"any", "any"});
  model.node("Concat", {"a", "b"}, "y", {{"axis", 1}});
  const Graph graph = load();
  EXPECT_EQ(graph.inputs()[0].shape, (Shape{Dim("any"), Dim("a_1")}));
  EXPECT_EQ(graph.inputs()[1].shape, (Shape{Dim("any"), Dim("b_1")}));
  EXPECT_EQ(graph({ones({2, 3}), ones({2, 1})})[0].shape(), (Shape{2, 4}));
  EXPECT_EQ(load({.dims = {{"any", 2}, {"b_1", 5}}}).outputs()[0].shape, (Shape{2, 7}));

  save_npz(folder / "in.npz", {{"a", ones({2, 3})}, {"b", ones({2, 1})}});
  EXPECT_EQ(sinter("run 'my model.onnx' -i in.npz -o y.npy").errors, "");
  EXPECT_EQ(load_npy(folder / "y.npy").shape(), (Shape{2, 4}));
}

TEST_F(OnnxInputs, AnExtentThatIsOneOnlyIfNamesAreTrueBroadcasts) {
  model.input("x", {"n", 2}).input("mask", {"n"}).integers("open", {-1});
  model.node("Shape", {"x"}, "rows", {{"end", 1}})
      .node("Concat", {"rows", "open"}, "wanted", {{"axis", 0}})
      .node("Reshape", {"mask", "wanted"}, "column")
      .node("Add", {"x", "column"}, "y");
  EXPECT_TRUE(holds(load()({ones({2, 2}), arange(2, f32)})[0], {2, 2}, {1, 1, 2, 2}));
}

TEST_F(OnnxInputs, AGivenInputSettlesItsRank) {
  model.input_of_any_rank("x").node("Transpose", {"x"}, "y");
  save_npy(folder / "x.npy", ones({2, 3}));
  EXPECT_EQ(sinter("run 'my model.onnx' -i x.npy -o y.npy").errors, "");
  EXPECT_EQ(load_npy(folder / "y.npy").shape(), (Shape{3, 2}));
  EXPECT_THAT(sinter("bench 'my model.onnx'").errors, HasSubstr("does not give its rank"));
}

TEST_F(OnnxInputs, AValueGivenInPlaceOfADefaultIsNeverIgnored) {
  model.input("x", {2}).input("w", {2}).floats("w", {1, 2}).node("Add", {"x", "w"}, "y");
  save_npy(folder / "ones.npy", ones({2}));
  save_npz(folder / "both.npz", {{"x", ones({2})}, {"w", full({2}, 7, f32)}});
  const auto result_of = [&](const std::string& inputs) {
    EXPECT_EQ(sinter("run 'my model.onnx' -o y.npy " + inputs).errors, "");
    return load_npy(folder / "y.npy");
  };
  EXPECT_TRUE(holds(result_of("-i ones.npy"), {2}, {2, 3}));
  EXPECT_TRUE(holds(result_of("-i both.npz"), {2}, {8, 8}));
  EXPECT_TRUE(holds(result_of("-i x=ones.npy -i w=ones.npy"), {2}, {2, 2}));
  ASSERT_EQ(sinter("export 'my model.onnx' -o model.json").errors, "");
  EXPECT_THAT(sinter("run model.json -i both.npz").errors, HasSubstr("the graph stores its own"));

  // A default that decides a shape is a constant of the exported graph.
  model = OnnxWriter().input("x", {2}).input("w", {1}, OnnxWriter::int64_code);
  model.integers("w", {2}).node("Tile", {"x", "w"}, "y");
  save_npz(folder / "both.npz", {{"x", ones({2})}, {"w", full({1}, 3, i64)}});
  EXPECT_EQ(result_of("-i both.npz").shape(), Shape{6});
  ASSERT_EQ(sinter("export 'my model.onnx' -o model.json").errors, "");
  EXPECT_THAT(sinter("run model.json -i both.npz").errors, HasSubstr("the graph stores its own"));
}

TEST_F(OnnxInputs, WhatIsTimedIsTheWholeModel) {
  save_npy(folder / "x.npy", arange(4, f32));
  model.input_of_any_rank("x").node("Relu", {"x"}, "scores").node("NonZero", {"scores"}, "y");
  const Outcome outcome = sinter("profile 'my model.onnx' -i x.npy --device cpu --seconds 0");
  EXPECT_THAT(outcome.output, HasSubstr("Relu")) << outcome.errors;
  EXPECT_THAT(outcome.output, HasSubstr("NonZero"));
}

TEST_F(OnnxInputs, EveryCommandBuildsInAValue) {
  model.input("x", {"n"}).input("w", {1}).input("axes", {1}, OnnxWriter::int64_code);
  model.node("Mul", {"x", "w"}, "scaled").node("Unsqueeze", {"scaled", "axes"}, "y");
  save_npy(folder / "x.npy", arange(2, f32));
  save_npy(folder / "w.npy", full({1}, 3, f32));
  save_npy(folder / "axes.npy", zeros({1}, i64));
  const std::string values = " 'my model.onnx' --value w=w.npy --value axes=axes.npy";
  for (const std::string command :
       {"info", "explain --device cpu", "view --device cpu -o page.html", "bench --seconds 0",
        "profile --device cpu --seconds 0", "compile --cpu baseline --dim n=1..4 -o library",
        "export -o model.json", "run -i x.npy -o y.npy"}) {
    EXPECT_EQ(sinter(command + values).errors, "") << command;
  }
  EXPECT_TRUE(holds(load_npy(folder / "y.npy"), {1, 2}, {0, 3}));
  EXPECT_TRUE(holds(load_graph(folder / "model.json")({ones({1})})[0], {1, 1}, {3}));
  EXPECT_THAT(sinter("run -i x=x.npy -i w=w.npy" + values).errors, HasSubstr("no input named w"));
  EXPECT_THAT(sinter("info --value v=w.npy" + values).errors, HasSubstr("no such input"));
}

TEST_F(OnnxInputs, AFoundSizeIsListedAndBoundedByItsNodesName) {
  model.input("count", {}, OnnxWriter::int64_code).integer("zero", 0).integer("one", 1);
  model.node("Range", {"zero", "count", "one"}, "frames").node("NonZero", {"frames"}, "y");
  EXPECT_THAT(sinter("info 'my model.onnx'").output,
              HasSubstr("  frames: needs a bound to compile\n  NonZero: limited by other sizes\n"));
  EXPECT_THAT(sinter("compile 'my model.onnx' -o library").errors, HasSubstr("--dim frames="));
  EXPECT_EQ(sinter("compile 'my model.onnx' -o library --cpu baseline --dim frames=0..3").errors,
            "");
  save_npy(folder / "count.npy", full({}, 4, i64));
  EXPECT_EQ(sinter("run 'my model.onnx' -i count.npy --dim frames=0..4").errors, "");
  EXPECT_THAT(sinter("run 'my model.onnx' -i count.npy --dim frames=0..3").errors,
              HasSubstr("0..3"));
  EXPECT_TRUE(fails_with([&] { load({.dims = {{"rows", 3}}}); }, {"rows", "NonZero, frames"}));
}

}  // namespace
}  // namespace sinter::tests
