// What random_graphs/ cannot compare with ONNX Runtime.

#include <gmock/gmock.h>

#include "frontend/core/graph_access.h"
#include "tests/frontend/onnx/onnx_fixture.h"

namespace sinter::tests {
namespace {

class OnnxDomains : public OnnxTest {
 protected:
  using Integers = std::vector<std::int64_t>;
  using Floats = std::vector<float>;
  using Names = OnnxWriter::Names;

  /// One test, of the feature 1, between a vote for each of the first two of three classes.
  static std::map<std::string, OnnxWriter::Attribute> stump() {
    return {{"nodes_treeids", Integers{0, 0, 0}},
            {"nodes_nodeids", Integers{0, 1, 2}},
            {"nodes_featureids", Integers{1, 0, 0}},
            {"nodes_modes", Names{"BRANCH_LEQ", "LEAF", "LEAF"}},
            {"nodes_values", Floats{0.5, 0, 0}},
            {"nodes_truenodeids", Integers{1, 0, 0}},
            {"nodes_falsenodeids", Integers{2, 0, 0}},
            {"class_treeids", Integers{0, 0}},
            {"class_nodeids", Integers{1, 2}},
            {"class_ids", Integers{0, 1}},
            {"class_weights", Floats{1, 0.75}},
            {"classlabels_strings", Names{"cat", "dog", "eel"}}};
  }
};

TEST_F(OnnxDomains, ClassifiersGivePositionsForStringsAndRowsForMaps) {
  model.input("x", {"rows", 2})
      .node("ai.onnx.ml.TreeEnsembleClassifier", {"x"}, "label,scores", stump())
      .node("ai.onnx.ml.ZipMap", {"scores"}, "map",
            {{"classlabels_strings", Names{"cat", "dog", "eel"}}})
      .outputs({"label", "map"});
  const Graph graph = load();
  const std::vector<Tensor> results = graph({tensor({{9.0F, 0.5F}, {0.0F, 0.6F}})});
  EXPECT_TRUE(holds(results[0], {2}, {0, 1}));
  EXPECT_TRUE(holds(results[1], {2, 3}, {1, 0, 0, 0, 0.75, 0}));
  EXPECT_TRUE(holds(graph({zeros({0, 2})})[1], {0, 3}, {}));
}

TEST_F(OnnxDomains, DamagedTreesAreRefused) {
  const std::vector<std::tuple<std::string, Integers, std::string>> faults{
      {"nodes_truenodeids", {0, 0, 0}, "cycle"},
      {"nodes_falsenodeids", {7, 0, 0}, "no node 7"},
      {"nodes_featureids", {2, 0, 0}, "the feature 2"},
      {"nodes_nodeids", {0, 1, 1}, "twice"},
      {"class_ids", {0, 3}, "the target 3"},
      {"nodes_treeids", {0, 0}, "3 nodes_treeids"}};
  for (const auto& [name, values, cause] : faults) {
    auto attributes = stump();
    attributes[name] = values;
    model = {};
    model.input("x", {1, 2}).node("ai.onnx.ml.TreeEnsembleClassifier", {"x"}, "y", attributes);
    EXPECT_TRUE(fails_with([&] { load(); }, {"TreeEnsembleClassifier", cause}));
  }
}

TEST_F(OnnxDomains, ProbitIsTheNormalQuantile) {
  model.input("x", {2, 1})
      .node("ai.onnx.ml.LinearRegressor", {"x"}, "y",
            {{"coefficients", Floats{1}}, {"post_transform", "PROBIT"}});
  EXPECT_TRUE(holds(load()({tensor({{0.5F}, {0.975F}})})[0], {2, 1}, {0, 1.959964}, {1e-5, 1e-6}));
}

TEST_F(OnnxDomains, WeightsOfFourBitsStayPacked) {
  // Even columns have the code 9 and odd ones 6. The two blocks have the zero points 5 and 7.
  model.input("x", {1, 64})
      .bytes("codes", std::string(32, '\x69'))
      .floats("scales", {1, 10})
      .bytes("zeros", std::string(1, 7 * 16 + 5))
      .node("com.microsoft.MatMulNBits", {"x", "codes", "scales", "zeros"}, "y",
            {{"K", 64}, {"N", 1}, {"bits", 4}, {"block_size", 32}});
  const Graph graph = load();
  EXPECT_TRUE(holds(graph({ones({1, 64})})[0], {1, 1}, {16 * (4 + 1) + 160 * (2 - 1)}));
  const ir::Graph& recorded = frontend::GraphAccess::get(graph);
  EXPECT_TRUE(std::ranges::any_of(recorded.nodes, [](const ir::Node& node) {
    const auto* how = ir::parameters_if<ir::QuantizedParameters>(node.attributes);
    return how != nullptr && how->is_product && how->bits == 4;
  }));
}

TEST_F(OnnxDomains, OnlyTheLastAccuracyLevelRoundsInputs) {
  model.input("x", {1, 32}).bytes("codes", std::string(16, '\x99')).floats("scales", {1});
  for (const int level : {0, 3, 4}) {
    model.node("com.microsoft.MatMulNBits", {"x", "codes", "scales"}, "y" + std::to_string(level),
               {{"K", 32}, {"N", 1}, {"block_size", 32}, {"accuracy_level", level}});
  }
  model.outputs({"y0", "y3", "y4"});
  const Tensor x = reshape(where(arange(32) == 0, 127.0F, 1.25F), {1, 32});
  EXPECT_TRUE(holds(concatenate(load()({x}), 1), {1, 3}, {165.75, 165.75, 158}));
}

TEST_F(OnnxDomains, PackedProjectionsMeanWhatSeparateOnesDo) {
  const std::string type = "com.microsoft.MultiHeadAttention";
  for (const char* name : {"q", "k", "v"}) model.input(name, {1, 5, 8});
  model.input("kv", {1, 5, 2, 2, 4})
      .input("qkv", {1, 5, 2, 3, 4})
      .node(type, {"q", "k", "v"}, "apart", {{"num_heads", 2}})
      .node(type, {"q", "kv"}, "two", {{"num_heads", 2}})
      .node(type, {"qkv"}, "three", {{"num_heads", 2}})
      .outputs({"apart", "two", "three"});
  const Tensor all = random::normal({1, 5, 2, 3, 4});
  const auto part = [&](int index) { return flatten(narrow(all, 3, index, 1), 2); };
  const std::vector<Tensor> results =
      load()({part(0), part(1), part(2), narrow(all, 3, 1, 2), all});
  EXPECT_TRUE(is_equal(results[1], results[0]));
  EXPECT_TRUE(is_equal(results[2], results[0]));
}

TEST_F(OnnxDomains, UnknownOperatorsAndInputsAreRefusedByName) {
  Names inputs(15, "x");
  inputs[12] = inputs[13] = "";
  model.input("x", {1, 1, 4})
      .node("com.microsoft.GroupQueryAttention", inputs, "a",
            {{"num_heads", 1}, {"kv_num_heads", 1}})
      .node("com.microsoft.BeamSearch", {"x"}, "b")
      .node("com.example.Relu", {"x"}, "c")
      .outputs({"a", "b", "c"});
  EXPECT_TRUE(fails_with([&] { load(); }, {"input 14 is not supported", "com.microsoft.BeamSearch",
                                           "com.example.Relu"}));
}

}  // namespace
}  // namespace sinter::tests
