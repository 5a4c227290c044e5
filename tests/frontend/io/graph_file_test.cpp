#include <gmock/gmock.h>
#include <sinter/sinter.h>

#include "graph/io/file.h"
#include "tests/support/devices.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr std::array all_stages{GraphStage::traced, GraphStage::optimized, GraphStage::fused};

Tensor floats(const std::vector<float>& values, const Shape& shape) {
  return tensor(values, shape);
}

/// Two layers, with a running total of their results as state.
Graph small_model() {
  const Tensor weight = floats({0.5, -1, 2, 0.25}, {2, 2});
  const Tensor bias = floats({0.1F, -0.3F}, {2});
  Tensor total = floats({1, 2}, {2});
  const auto model = [&](const Tensor& x) {
    const Tensor y = softmax(matmul(tanh(matmul(x, weight) + bias), weight));
    total = total + sum(y, {0});
    return y * total;
  };
  return trace(model, {{"x", f32, {Dim("batch", 1, 64), 2}}},
               {.state = State().add("total", total), .parameters = {{"weight", weight}}});
}

class GraphFile : public DeviceTest {
 protected:
  tests::TemporaryFolder folder_;
  std::filesystem::path path_ = folder_ / "model.json";
};
SINTER_ON_EVERY_DEVICE(GraphFile);

TEST_P(GraphFile, EveryStageLoadsAndRunsAgain) {
  const Graph graph = small_model();
  for (const GraphStage stage : all_stages) {
    save_graph(graph, path_, {stage});
    const Graph loaded = load_graph(path_);
    EXPECT_EQ(loaded.inputs(), graph.inputs());
    EXPECT_EQ(loaded.outputs(), graph.outputs());
    EXPECT_EQ(loaded.parameters(), graph.parameters());
    EXPECT_EQ(loaded.state(), graph.state());
    graph.reset_state();
    for (const Tensor& x : {floats({1, 2}, {1, 2}), floats({1, 2, -3, 4, 0, 6}, {3, 2})}) {
      EXPECT_TRUE(is_close(loaded({x})[0], graph({x})[0]));
    }
  }
}

TEST_P(GraphFile, ALoadedGraphDrawsAnewAtEachCall) {
  const Graph graph =
      trace([](const Tensor& x) { return x + random::uniform({4}); }, {{"x", f32, {4}}});
  const Tensor x = zeros({4});
  for (const GraphStage stage : all_stages) {
    save_graph(graph, path_, {stage});
    const Graph loaded = load_graph(path_);
    seed(7);
    const std::array expected{graph({x})[0], graph({x})[0]};
    seed(7);
    for (const Tensor& draw : expected) EXPECT_TRUE(is_equal(loaded({x})[0], draw));
    EXPECT_FALSE(is_equal(expected[0], expected[1]));
  }
}

class GraphStages : public ReferenceTest {
 protected:
  std::string json_of(const Graph& graph, GraphStage stage) {
    save_graph(graph, path_, {stage});
    return ir::read_file(path_);
  }

  tests::TemporaryFolder folder_;
  std::filesystem::path path_ = folder_ / "model.json";
};

TEST_F(GraphStages, ShowOriginsAndWhatFusionDecided) {
  const Graph graph = small_model();
  const std::string traced = json_of(graph, GraphStage::traced);
  EXPECT_THAT(traced, HasSubstr("\"name\": \"softmax\""));
  EXPECT_THAT(traced, HasSubstr("graph_file_test.cpp\", \"line\": "));
  const std::string optimized = json_of(graph, GraphStage::optimized);
  EXPECT_THAT(optimized, Not(HasSubstr("\"composite\"")));
  EXPECT_THAT(optimized, Not(HasSubstr("\"groups\"")));
  const std::string fused = json_of(graph, GraphStage::fused);
  EXPECT_THAT(fused, HasSubstr("\"device\": \"cpu\""));
  EXPECT_THAT(fused, HasSubstr("\"schedule\": \"matmul"));
  EXPECT_THAT(fused, HasSubstr("\"reason\": "));
}

TEST_F(GraphStages, OnlyTheTracedOneIsDifferentiated) {
  const Graph graph =
      trace([](const Tensor& x) { return sum(x * stop_gradient(x)); }, {{"x", f32, {2}}});
  const auto slope_after = [&](GraphStage stage) {
    save_graph(graph, path_, {stage});
    const Graph loaded = load_graph(path_);
    return grad([&](const Tensor& x) { return loaded({x})[0]; })(floats({3, 4}, {2}));
  };
  EXPECT_TRUE(holds(slope_after(GraphStage::traced), {2}, {3, 4}));
  EXPECT_TRUE(fails_with([&] { slope_after(GraphStage::optimized); }, {"traced", "no derivative"}));
}

}  // namespace
}  // namespace sinter::tests
