#include "frontend/core/graph_access.h"
#include "tests/frontend/lazy_support.h"

namespace sinter::tests {
namespace {

using Trace = ReferenceTest;
using TraceOnDevice = DeviceTest;
SINTER_ON_EVERY_DEVICE(TraceOnDevice);

std::int64_t count_constants(const Graph& graph) {
  const std::vector<ir::Input>& inputs = frontend::GraphAccess::get(graph).inputs;
  return std::count_if(inputs.begin(), inputs.end(), [](const ir::Input& input) {
    return input.kind == ir::InputKind::constant;
  });
}

TEST_P(TraceOnDevice, RunsAtEverySizeWithinItsBounds) {
  const Dim batch("batch", 1, 64);
  const Graph graph =
      trace([](const Tensor& v) { return sum(v * v, {1}); }, {{"v", f32, {batch, 3}}});
  EXPECT_EQ(graph.inputs(), (std::vector<TensorSpec>{{"v", f32, {batch, 3}}}));
  EXPECT_EQ(graph.outputs(), (std::vector<TensorSpec>{{"output", f32, {batch}}}));
  EXPECT_EQ(graph.symbols(), std::vector{batch});
  EXPECT_EQ(graph.op_count(), 2);
  EXPECT_TRUE(holds(graph({full({1, 3}, 2.0)})[0], {1}, {12}));
  EXPECT_TRUE(holds(graph({ones({2, 3})})[0], {2}, {3, 3}));
  EXPECT_TRUE(fails_with([&] { graph({ones({65, 3})}); }, {"batch is 65", "1..64"}));
  EXPECT_TRUE(fails_with([&] { graph({ones({2, 4})}); }, {"v", "f32[batch, 3]", "f32[2, 4]"}));
  EXPECT_TRUE(fails_with([&] { graph({ones({2, 3}, f64)}); }, {"v", "f64[2, 3]"}));
  EXPECT_TRUE(fails_with([&] { graph({}); }, {"expected 1 arguments, got 0"}));
}

TEST_P(TraceOnDevice, CarriesItsOwnState) {
  Tensor total = floats({10, 20});
  const Graph graph = trace([&](const Tensor& x) { return total += x; }, {{"x", f32, {2}}},
                            {.state = State().add("total", total)});
  EXPECT_EQ(graph.state(), (std::vector<TensorSpec>{{"total", f32, {2}}}));
  const Tensor x = floats({1, 2});
  EXPECT_TRUE(holds(graph({x})[0], {2}, {11, 22}));
  EXPECT_TRUE(holds(graph({x})[0], {2}, {12, 24}));
  graph.reset_state();
  EXPECT_TRUE(holds(graph({x})[0], {2}, {11, 22}));
  EXPECT_TRUE(holds(total, {2}, {10, 20}));
}

TEST_F(Trace, SpreadsInputsOrPassesThemWhole) {
  const std::vector<TensorSpec> specs{{"a", f32, {}}, {"unused", i32, {}}, {"b", f32, {}}};
  const std::vector arguments{tensor(5.0F), tensor(0), tensor(2.0F)};
  const Graph spread =
      trace([](const auto& a, const auto&, const auto& b) { return std::pair(a - b, b); }, specs,
            {.output_names = {"gap", "b"}});
  const Graph whole = trace([](const std::vector<Tensor>& all) { return all[0] - all[2]; }, specs);
  EXPECT_EQ(spread.inputs(), specs);
  EXPECT_EQ(spread.outputs()[0].name, "gap");
  EXPECT_EQ(spread(arguments)[0].item<float>(), 3);
  EXPECT_EQ(spread(arguments)[1].item<float>(), 2);
  EXPECT_EQ(whole(arguments)[0].item<float>(), 3);
}

TEST_F(Trace, NamesBadDeclarations) {
  const auto add_two = [](const Tensor& a, const Tensor& b) { return a + b; };
  const auto attempt = [&](const std::vector<TensorSpec>& specs) { trace(add_two, specs); };
  EXPECT_TRUE(fails_with([&] { attempt({{"a"}}); }, {"takes 2 tensors, got 1"}));
  EXPECT_TRUE(fails_with([&] { attempt({{"a"}, {"a"}}); }, {"more than one", "a"}));
  EXPECT_TRUE(fails_with([&] { attempt({{"a"}, {""}}); }, {"needs a name"}));
  EXPECT_TRUE(fails_with([&] { attempt({{"a"}, {"b", f32, {-1}}}); }, {"b", "-1"}));
  EXPECT_TRUE(fails_with([&] { trace(add_two, {{"a"}, {"b"}}, {.output_names = {"x", "y"}}); },
                         {"1 outputs, got 2"}));
}

TEST_F(Trace, StoresWeightsButNotWhatIsFreeToRepeat) {
  const Tensor weight = floats({1, 2}) * 2;
  const Tensor view = flip(weight);
  const Tensor offset = exp(zeros({2}));
  const Tensor filler = ones({1000, 2});
  const Graph graph =
      trace([&](const Tensor& x) { return x * view + offset + mean(filler, {0}) + 1; },
            {{"x", f32, {2}}}, {.parameters = {{"weight", weight}}});
  EXPECT_EQ(graph.parameters(), (std::vector<TensorSpec>{{"weight", f32, {2}}}));
  EXPECT_EQ(count_constants(graph), 1);
  EXPECT_FALSE(is_evaluated(filler));
  EXPECT_TRUE(holds(graph({floats({1, 1})})[0], {2}, {7, 5}));
}

TEST_F(Trace, TakesSymbolsThatNoShapeGives) {
  const Dim n("n", 0, 4);
  const Graph first =
      trace([&](const Tensor& x) { return sum(narrow(x, 0, 0, n)) + n; }, {{"x", f32, {4}}});
  const Tensor x = floats({10, 20, 30, 40});
  EXPECT_EQ(first({x}, {{"n", 2}})[0].item<float>(), 32);
  EXPECT_TRUE(fails_with([&] { first({x}); }, {"n has no value"}));
  EXPECT_TRUE(fails_with([&] { first({x}, {{"m", 2}}); }, {"no dimension named m"}));

  const auto call = [&](Dim count) { return first({x}, {{"n", count + 1}})[0]; };
  EXPECT_EQ(compile(call, {.dims = {{0, Dim("count", 0, 3)}}})(2).item<float>(), 63);
  EXPECT_TRUE(fails_with([&] { compile(call)(2); }, {"may be outside", "0..4"}));
}

TEST_F(Trace, RunsInsideOtherTransforms) {
  const Tensor weight = floats({1, 3});
  const Graph graph = trace([&](const Tensor& x) { return sum(softmax(x) * 0 + x * x * weight); },
                            {{"x", f32, {Dim("rows", 1), 2}}});
  const auto call = [&](const Tensor& x) { return graph({x})[0]; };
  EXPECT_TRUE(holds(grad(call)(ones({2, 2})), {2, 2}, {2, 6, 2, 6}));
  const Graph outer = trace([&](const Tensor& x) { return call(concatenate({x, x})); },
                            {{"x", f32, {Dim("n", 1), 2}}});
  EXPECT_EQ(outer({ones({3, 2})})[0].item<float>(), 24);
}

TEST_F(Trace, AGraphIsStateOfAFunctionThatCallsIt) {
  Tensor count = tensor(0);
  Graph counter = trace([&] { return count += 1; }, {}, {.state = State{count}});
  const auto twice = [&] {
    counter({});
    return counter({})[0];
  };
  EXPECT_TRUE(fails_with([&] { compile(twice)(); }, {"captured"}));
  const auto fast = compile(twice, State{counter});
  EXPECT_EQ(fast().item<int>(), 2);
  EXPECT_EQ(fast().item<int>(), 4);
  EXPECT_EQ(counter({})[0].item<int>(), 5);
}

TEST_F(Trace, CarriesTheGeneratorAsState) {
  const auto draw = [] { return random::bits({4}); };
  const Graph graph = trace(draw, {});
  EXPECT_EQ(graph.state(), (std::vector<TensorSpec>{{"random_position", u64, {}}}));
  seed(5);
  const std::vector lazy{draw(), draw(), draw()};
  seed(5);
  const auto nested = compile([&] { return graph({})[0]; });
  EXPECT_TRUE(is_equal(graph({})[0], lazy[0]));
  EXPECT_TRUE(is_equal(nested(), lazy[1]));
  EXPECT_TRUE(is_equal(nested(), lazy[2]));
  on_threads(4, [&](int) {
    for (int i = 0; i < 20; ++i) EXPECT_FALSE(is_equal(graph({})[0], lazy[0]));
  });
}

TEST_F(Trace, DoesNotSnapshotWhatIsBeingDifferentiated) {
  const auto f = [](const Tensor& x) { return trace([&] { return x * 2; }, {})({})[0]; };
  EXPECT_TRUE(fails_with([&] { grad(f)(tensor(1.0F)); }, {"trace", "being differentiated"}));
}

TEST_F(Trace, WithDimsFixesOrNarrowsSymbolsAndKeepsTheRest) {
  Tensor calls = zeros({});
  const auto f = [&](const Tensor& x) {
    calls += 1;
    return sum(x, 0) * calls + x.shape(0);
  };
  const Graph graph =
      trace(f, {{"x", f32, {Dim("rows", 1), Dim("columns", 0, 9)}}}, {.state = State(calls)});
  graph({ones({2, 2})});
  const Graph fixed = graph.with_dims({{"rows", 3}});
  EXPECT_EQ(fixed.inputs()[0].shape, Shape({3, Dim("columns", 0, 9)}));
  EXPECT_TRUE(holds(fixed({ones({3, 2})})[0], {2}, {6, 6}));
  const Graph narrowed = graph.with_dims({{"rows", Dim("rows", 1, 2)}});
  EXPECT_TRUE(fails_with([&] { narrowed({ones({3, 2})}); }, {"rows"}));
  EXPECT_TRUE(fails_with([&] { graph.with_dims({{"columns", Dim("columns", 0, 10)}}); }, {"0..9"}));
  EXPECT_TRUE(fails_with([&] { graph.with_dims({{"depth", 1}}); }, {"no dimension named depth"}));
}

}  // namespace
}  // namespace sinter::tests
