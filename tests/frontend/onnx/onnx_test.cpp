#include <gmock/gmock.h>
#include <sys/stat.h>

#include "graph/io/file.h"
#include "tests/frontend/onnx/onnx_fixture.h"

namespace sinter::tests {
namespace {

using Onnx = OnnxTest;

TEST_F(Onnx, ShapeArithmeticBecomesSymbolicDimensions) {
  model.input("x", {"batch", "length", 2})
      .integers("zero", {0})
      .integers("one", {1})
      .integers("two", {2});
  model.node("Shape", {"x"}, "shape")
      .node("Gather", {"shape", "zero"}, "rows")
      .node("Gather", {"shape", "one"}, "length");
  model.node("Mul", {"length", "two"}, "columns")
      .node("Concat", {"rows", "columns"}, "wanted", {{"axis", 0}})
      .node("Reshape", {"x", "wanted"}, "y");
  const Graph graph = load();
  EXPECT_EQ(graph.outputs()[0].shape, (Shape{Dim("batch"), 2 * Dim("length")}));
  EXPECT_TRUE(holds(graph({reshape(arange(4, f32), {1, 2, 2})})[0], {1, 4}, {0, 1, 2, 3}));
  EXPECT_EQ(load({.dims = {{"length", 5}}}).outputs()[0].shape[1], 10);
  EXPECT_TRUE(fails_with([&] { load({.dims = {{"width", 5}}}); }, {"width", "batch, length"}));
}

TEST_F(Onnx, ExtentsThatOughtToBeEqualAreCheckedAtEachCall) {
  const Graph graph =
      load_onnx(model.input("a", {"n"}).input("b", {"m"}).node("Add", {"a", "b"}, "y").save(path));
  EXPECT_TRUE(holds(graph({ones({2}), ones({2})})[0], {2}, {2, 2}));
  EXPECT_THROW(eval(graph({ones({2}), ones({3})})), Error);
  EXPECT_THROW(eval(graph({ones({3}), ones({2})})), Error);
}

TEST_F(Onnx, AnOperatorMeansWhatItDidInTheModelsOpset) {
  model.input("x", {1, 2, 2}).node("Softmax", {"x"}, "y");
  EXPECT_TRUE(holds(load_onnx(model.save(path, 11))({ones({1, 2, 2})})[0], {1, 2, 2},
                    std::vector(4, 0.25)));
  EXPECT_TRUE(
      holds(load_onnx(model.save(path, 13))({ones({1, 2, 2})})[0], {1, 2, 2}, std::vector(4, 0.5)));
}

TEST_F(Onnx, AnInputMayBeOmittedBeforeOneThatIsGiven) {
  model.input("x", {3}).floats("high", {2}).node("Clip", {"x", "", "high"}, "y");
  EXPECT_TRUE(holds(load()({tensor({-5.0F, 1.0F, 5.0F})})[0], {3}, {-5, 1, 2}));
}

TEST_F(Onnx, AValueThatDecidesAShapeIsBuiltIn) {
  model.input("x", {4})
      .input("wanted", {2}, OnnxWriter::int64_code)
      .node("Reshape", {"x", "wanted"}, "y");
  const Graph graph = load({.values = {{"wanted", tensor({2, 2}, i64)}}});
  EXPECT_EQ(graph.outputs()[0].shape, (Shape{2, 2}));
  EXPECT_TRUE(holds(graph({ones({4})})[0], {2, 2}, {1, 1, 1, 1}));
  EXPECT_EQ(load({.examples = {{"wanted", tensor({2, 2}, i64)}}}).inputs().size(), 2U);
}

TEST_F(Onnx, AnInputThatDecidesAnAxisNeedsAValue) {
  model.input("x", {2})
      .input("axes", {1}, OnnxWriter::int64_code)
      .node("Unsqueeze", {"x", "axes"}, "y");
  EXPECT_TRUE(fails_with([&] { load(); }, {"Unsqueeze", "\"axes\"; give that a value"}));
  save_npz(folder / "in.npz", {{"x", arange(2, f32)}, {"axes", full({1}, 1, i64)}});
  const Outcome outcome = sinter("run 'my model.onnx' --input in.npz -o y.npy");
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  EXPECT_TRUE(holds(load_npy(folder / "y.npy"), {2, 1}, {0, 1}));
}

TEST_F(Onnx, ExamplesAreBuiltInWhereAFoundSizeWouldDecideARank) {
  model.input("x", {1}, OnnxWriter::int64_code).node("ConstantOfShape", {"x"}, "filled");
  model.node("SplitToSequence", {"filled"}, "parts");
  model.node("ConcatFromSequence", {"parts"}, "y", {{"axis", 0}});
  EXPECT_TRUE(fails_with([&] { load(); }, {"SplitToSequence", "symbolic"}));
  EXPECT_TRUE(holds(load({.examples = {{"x", full({1}, 2, i64)}}})({})[0], {2}, {0, 0}));
}

TEST_F(Onnx, OneMessageListsAllThatIsUnsupported) {
  model.input("x", {4})
      .node("Knit", {"x"}, "a")
      .node("Purl", {"a"}, "b")
      .node("Relu", {"b"}, "y", {{"slope", 2}});
  EXPECT_TRUE(
      fails_with([&] { load(); }, {"my model.onnx", "Knit", "Purl", "the attribute slope"}));
}

TEST_F(Onnx, ExternalDataIsReadOnlyFromTheModelsFolder) {
  const auto scaled_by = [&](const std::string& location) {
    return load_onnx(OnnxWriter()
                         .input("x", {2})
                         .external("w", 2, location)
                         .node("Mul", {"x", "w"}, "y")
                         .save(path));
  };
  const std::array<float, 2> weights{3, 4};
  std::ofstream(folder / "w.bin", std::ios::binary)
      .write(reinterpret_cast<const char*>(weights.data()), sizeof weights);
  EXPECT_TRUE(holds(scaled_by("w.bin")({ones({2})})[0], {2}, {3, 4}));
  EXPECT_TRUE(fails_with([&] { scaled_by("../w.bin"); }, {"outside the model's folder"}));
  EXPECT_TRUE(fails_with([&] { scaled_by("absent.bin"); }, {"absent.bin"}));
  const TemporaryFolder elsewhere;
  std::filesystem::copy(folder / "w.bin", elsewhere / "w.bin");
  std::filesystem::create_symlink(elsewhere.path(), folder / "link");
  EXPECT_TRUE(fails_with([&] { scaled_by("link/w.bin"); }, {"outside the model's folder"}));
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_TRUE(fails_with([&] { scaled_by("pipe"); }, {"not a regular file"}));
}

TEST_F(Onnx, ASparseTensorCannotFillMemory) {
  EXPECT_TRUE(holds(load_onnx(OnnxWriter().zeros("y", 2).save(path))({})[0], {2}, {0, 0}));
  model.zeros("y", 1LL << 32);
  EXPECT_TRUE(fails_with([&] { load(); }, {"sparse tensor \"y\"", "would unfold"}));
}

TEST_F(Onnx, FunctionsCannotUnfoldWithoutEnd) {
  model.input("x", {1}).twice("f0", "Sqrt").twice("again", "again");
  for (int i = 1; i < 40; ++i) model.twice("f" + std::to_string(i), "f" + std::to_string(i - 1));
  const auto calling = [&](const char* name) {
    return load_onnx(OnnxWriter(model).node(name, {"x"}, "y").save(path));
  };
  EXPECT_TRUE(holds(calling("f1")({tensor({65536.0F})})[0], {1}, {2}));
  EXPECT_TRUE(fails_with([&] { calling("f39"); }, {"over 4194304 nodes"}));
  EXPECT_TRUE(fails_with([&] { calling("again"); }, {"over 64 levels"}));
}

TEST_F(Onnx, ASizeThatAModelMerelyStatesCostsNothing) {
  model.input("x", {1, 4, 1}).integers("huge", {1LL << 40});
  model.input("long", {1 << 30}).input("taps", {4, 1, 1 << 30});
  const auto refuses = [&](const std::string& type, const OnnxWriter::Names& inputs,
                           const std::string& cause) {
    return fails_with([&] { load_onnx(OnnxWriter(model).node(type, inputs, "y").save(path)); },
                      {type, cause});
  };
  EXPECT_TRUE(refuses("DFT", {"x", "huge"}, "at most 4194304 samples"));
  EXPECT_TRUE(refuses("STFT", {"x", "huge", "", "huge"}, "at most 4194304 samples"));
  EXPECT_TRUE(refuses("SplitToSequence", {"long"}, "at most 65536 pieces"));
  EXPECT_TRUE(refuses("CausalConvWithState", {"x", "taps"}, "at most 65536 taps"));
  model.input("vast", {1 << 30, 1 << 26}).node("Flatten", {"vast"}, "row", {{"axis", 0}});
  model.floats("scales", {1, 100.1F}).floats("depth", {1e30F}).floats("off and on", {0, 1});
  EXPECT_TRUE(refuses("Resize", {"row", "", "scales"}, "give the extent"));
  EXPECT_TRUE(refuses("OneHot", {"x", "depth", "off and on"}, "does not fit in 64 bits"));
}

TEST_F(Onnx, AWindowWhoseSpanOverflowsIsRefused) {
  model.input("x", {1, 3, 1}).integers("three", {3});
  model.node("Col2Im", {"x", "three", "three"}, "y", {{"dilations", INT64_MAX}});
  EXPECT_TRUE(fails_with([&] { load(); }, {"Col2Im", "does not fit in 64 bits"}));
}

TEST_F(Onnx, AHugeConstantIsNotComputedAtImport) {
  model.integers("shape", {1 << 20, 1 << 20})
      .integers("one", {1})
      .node("Expand", {"one", "shape"}, "ones");
  EXPECT_EQ(
      load_onnx(OnnxWriter(model).node("ReduceMax", {"ones"}, "y").save(path)).outputs()[0].shape,
      (Shape{1, 1}));
  model.node("ReduceMax", {"ones"}, "most").node("Reshape", {"one", "most"}, "y");
  EXPECT_TRUE(fails_with([&] { load(); }, {"Reshape", "over 134217728 elements"}));
}

TEST_F(Onnx, AFileThatIsCutOffAnywhereIsRefused) {
  const std::string whole = ir::read_file(
      model.input("x", {2}).floats("w", {1, 2}).node("Mul", {"x", "w"}, "y").save(path));
  for (std::size_t length = 0; length < whole.size(); ++length) {
    std::ofstream(path, std::ios::binary) << whole.substr(0, length);
    EXPECT_TRUE(fails_with([&] { load_onnx(path); }, {"my model.onnx"})) << length;
  }
}

TEST_F(Onnx, NodesKeepTheModulesAndTheLineThatPyTorchNoted) {
  model.input("x", {2})
      .input("at", {1}, OnnxWriter::int64_code)
      .node("Gather", {"x", "at"}, "y", {},
            {{"pkg.torch.onnx.name_scopes", "['', 'body', 'body.0', 'body.0.table', 'embedding']"},
             {"pkg.torch.onnx.stack_trace",
              "File \"train.py\", line 3, in forward\n  File \"net.py\", line 41, in forward\n"
              "  File \"/lib/torch/nn/sparse.py\", line 190, in forward"}});
  EXPECT_TRUE(fails_with([&] { load()({ones({2}), tensor({5}, i64)})[0].item<float>(); },
                         {"Gather in body/0/table at net.py:41"}));
}

TEST_F(Onnx, AFileThatWasReadOnceImportsAgainAndAgain) {
  const OnnxModel file(model.input("x", {"n"}).node("LogCumSumExp", {"x"}, "y").save(path));
  std::filesystem::remove(path);
  EXPECT_EQ(file.inputs().at(0).shape, Shape{Dim("n")});
  for (const Graph& graph : {file.load(), file.load({.dims = {{"n", 3}}})})
    EXPECT_TRUE(
        is_close(graph({log(tensor({1.0F, 2.0F, 4.0F}))})[0], log(tensor({1.0F, 3.0F, 7.0F}))));
}

using OnnxOperators = DeviceTest;
SINTER_ON_EVERY_DEVICE(OnnxOperators);

TEST_P(OnnxOperators, ThoseWithoutACaseInTheArchiveMatchTheirReferences) {
  if (!is_thorough_on(device())) GTEST_SKIP() << "it compiles many kernels";
  const std::filesystem::path files = SINTER_ONNX_OPERATORS;
  const OnnxModel file(files / "model.onnx");
  const std::map<std::string, Tensor> values = load_npz(files / "values.npz");
  OnnxOptions options;
  for (const TensorSpec& input : file.inputs()) options.values[input.name] = values.at(input.name);
  const Graph graph = file.load(options);
  Tensors arguments;
  for (const TensorSpec& input : graph.inputs()) arguments.push_back(values.at(input.name));
  const Tensors results = graph(arguments);
  ASSERT_GT(results.size(), 60);
  for (std::size_t i = 0; const TensorSpec& output : graph.outputs()) {
    const Tensor& result = results[i++];
    if (values.contains(output.name)) {
      EXPECT_TRUE(is_close(result, values.at(output.name), {2e-5, 1e-7})) << output.name;
      continue;
    }
    // Of 4,000 draws, to within five standard errors.
    const Tensor draws = astype(result.to(Device::reference()), f64);
    EXPECT_NEAR(mean(draws).item<double>(), 0.25, 0.046) << output.name;
    EXPECT_NEAR(var(draws).item<double>(), output.name.starts_with("Random") ? 1.0 / 3 : 3.0 / 16,
                0.038)
        << output.name;
  }
}

TEST_F(Onnx, AModelIsFineTunedAndSaved) {
  const Graph graph = load_onnx(
      model.input("x", {"batch", 2}).floats("w", {0, 0}).node("Mul", {"x", "w"}, "y").save(path));
  ASSERT_EQ(graph.parameters().at(0).name, "w");
  Tensors weights = graph.parameter_values();
  const auto loss = [&](const Tensors& w, const Tensor& x) {
    return sum(square(graph.call_with(w, {x})[0] - tensor({2.0F, -4.0F})));
  };
  const auto step = compile(
      [&](const Tensor& x) { weights[0] -= 0.25 * grad(loss)(weights, x)[0]; }, State{weights});
  step(ones({1, 2}));
  step(ones({1, 2}));
  save_graph(graph.with_parameters(weights), folder / "tuned.json");
  EXPECT_TRUE(holds(load_graph(folder / "tuned.json")({ones({1, 2})})[0], {1, 2}, {1.5, -3}));
  EXPECT_TRUE(holds(graph({ones({1, 2})})[0], {1, 2}, {0, 0}));
  EXPECT_TRUE(
      fails_with([&] { graph.with_parameters({ones({3})}); }, {"w to be f32[2]", "f32[3]"}));
}

}  // namespace
}  // namespace sinter::tests
