#include "frontend/core/generator.h"
#include "tests/frontend/onnx/export/other_runtime.h"
#include "tests/support/found_size_cases.h"

namespace sinter::tests {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class OnnxExport : public ExportTest {};

TEST_F(OnnxExport, FindsSizesAsItRuns) {
  for (const FoundSizeCase& each : found_size_cases()) {
    const Graph graph = trace(each.f, {{"x", f32, {Dim("n")}}});
    save_onnx(graph, model_file(each.name));
    for (const Tensor& x : found_size_inputs(7)) expect_same(each.name, graph, {x});
  }
  run_all();
}

TEST_F(OnnxExport, KeepsLayersAndTheirScopes) {
  const Tensor filters = random::normal({8, 3, 3, 3});
  const Tensor gain = random::normal({8});
  const auto network = [&](const Tensor& x) {
    const Tensor features = [&] {
      const Scope scope("stem");
      return max_pool2d(relu(group_norm(conv2d(x, filters, gain, {.padding = 1}), 2, gain)), 2);
    }();
    const Scope scope("head");
    const Tensor tokens = layer_norm(swapaxes(flatten(features, 2), 1, 2), gain);
    const Tensor mixed = scaled_dot_product_attention(tokens, tokens, tokens, {.causal = true});
    return softmax(gelu(rms_norm(mixed, gain)));
  };
  const Graph graph = trace(network, {{"x", f32, {Dim("batch", 1), 3, Dim("height", 2), 4}}},
                            {.parameters = {{"filters", filters}}});
  save_onnx(graph, model_file("layers"));
  for (const int size : {2, 7}) expect_same("layers", graph, {random::normal({size, 3, size, 4})});
  run_all();
  for (const char* type : {"Conv", "GroupNormalization", "Relu", "MaxPool"})
    EXPECT_THAT(nodes_of("layers"), HasSubstr("\n" + std::string(type) + " /stem/"));
  for (const char* type :
       {"LayerNormalization", "Attention", "RMSNormalization", "Gelu", "Softmax"})
    EXPECT_THAT(nodes_of("layers"), HasSubstr("\n" + std::string(type) + " /head/"));
  EXPECT_THAT(nodes_of("layers"), Not(HasSubstr("Where")));

  const Graph again = load_onnx(model_file("layers"));
  EXPECT_EQ(to_string(again.inputs()[0].shape), "[batch, 3, height, 4]");
  EXPECT_THAT(again.parameters(), ::testing::Contains(TensorSpec{"filters", f32, {8, 3, 3, 3}}));
  const Tensor x = random::normal({2, 3, 6, 4});
  EXPECT_TRUE(is_close(again({x})[0], graph({x})[0]));
}

TEST_F(OnnxExport, WritesGradientsThroughLoops) {
  const auto loss = [](const Tensor& weight, const Tensor& steps) {
    const auto step = [&](const Tensor& state, const Tensor& x) {
      const Tensor next = tanh(matmul(state, weight) + x);
      return std::pair(next, sum(next));
    };
    return sum(square(scan(step, zeros({3}), steps).second));
  };
  const Graph graph = trace([&](const Tensor& w, const Tensor& x) { return grad(loss)(w, x); },
                            {{"w", f32, {3, 3}}, {"x", f32, {Dim("time"), 3}}});
  save_onnx(graph, model_file("loop"));
  for (const int time : {0, 1, 5})
    expect_same("loop", graph, {random::normal({3, 3}) / 2, random::normal({time, 3})});
  run_all();
}

TEST_F(OnnxExport, PairsEachStateWithItsNextValue) {
  Tensor total = tensor({1.0F, 2.0F});
  State state;
  state.add("total", total);
  const Graph graph =
      trace([&](const Tensor& x) { return (total += x) * 2; }, {{"x", f32, {2}}}, {.state = state});
  save_onnx(graph, model_file("state"));
  const auto gives = [](double first, double second) {
    return [=](const Answer& answer) {
      ASSERT_EQ(answer.error, "");
      EXPECT_TRUE(holds(answer.outputs.at("total_next"), {2}, {first, second}));
      EXPECT_TRUE(holds(answer.outputs.at("output"), {2}, {2 * first, 2 * second}));
    };
  };
  ask("state", {{"x", ones({2})}}, gives(2, 3));
  ask("state", {{"x", ones({2})}, {"total", tensor({5.0F, 7.0F})}}, gives(6, 8));
  run_all();
}

TEST_F(OnnxExport, DrawsTheSameNumbers) {
  const Graph graph = trace([](const Tensor& x) { return dropout(x, 0.5); }, {{"x", f32, {64}}});
  save_onnx(graph, model_file("draws"));
  ask("draws", {{"x", ones({64})}, {"random_position", tensor(frontend::generator_position())}},
      [&graph, position = frontend::generator_position()](const Answer& answer) {
        ASSERT_EQ(answer.error, "");
        frontend::set_generator_position(position);
        EXPECT_TRUE(is_equal(answer.outputs.at("output"), graph({ones({64})})[0]));
        EXPECT_EQ(answer.outputs.at("random_position_next").item<std::uint64_t>(),
                  frontend::generator_position());
      });
  run_all();
}

TEST_F(OnnxExport, TakesSymbolsFromExtentsOrAsInputs) {
  const Dim n("n");
  const Dim m("m");
  const Graph graph = trace([&](const Tensor& x) { return arange(m) + n + sum(x) + (n - 5) / m; },
                            {{"x", f32, {2 * n + 1}}});
  save_onnx(graph, model_file("symbols"));
  ask("symbols", {{"x", ones({7})}, {"m", tensor(std::int64_t{3})}}, [](const Answer& answer) {
    ASSERT_EQ(answer.error, "");
    EXPECT_TRUE(holds(answer.outputs.at("output"), {3}, {9, 10, 11}));
  });
  run_all();
}

TEST_F(OnnxExport, PutsWeightsBesideTheModel) {
  const Tensor first = random::normal({33, 9});
  const Tensor second = random::normal({9, 65});
  const Graph graph = trace([&](const Tensor& x) { return matmul(matmul(x, first), second) + 1; },
                            {{"x", f32, {Dim("batch"), 33}}});
  save_onnx(graph, model_file("apart"), {.external_data = true});
  EXPECT_LT(std::filesystem::file_size(model_file("apart")), 1024);
  const Tensor x = random::normal({2, 33}) / 8;
  EXPECT_TRUE(is_close(load_onnx(model_file("apart"))({x})[0], graph({x})[0]));
  expect_same("apart", graph, {x});
  run_all();
}

TEST_F(OnnxExport, SplitsAModelOfOverTwoGigabytes) {
  if (!is_full_run()) GTEST_SKIP() << "it needs much memory";
  const Tensor table = astype(arange(1 << 11, Device::cpu()), u8)[{Slice{}, new_axis}] +
                       ones({1 << 20}, {u8, Device::cpu()});
  eval({table});
  const Graph graph = trace([&](const Tensor& rows) { return take(table, rows, 0)[{Slice{}, -1}]; },
                            {{"rows", i64, {2}}}, {.device = Device::cpu()});
  save_onnx(graph, model_file("large"));
  EXPECT_EQ(std::filesystem::file_size(folder / "large.onnx.data"), std::uintmax_t{1} << 31);
  ask("large", {{"rows", tensor<std::int64_t>({3, 2046})}}, [](const Answer& answer) {
    ASSERT_EQ(answer.error, "");
    EXPECT_TRUE(holds(answer.outputs.at("output"), {2}, {4, 255}));
  });
  run_all();
}

}  // namespace
}  // namespace sinter::tests
