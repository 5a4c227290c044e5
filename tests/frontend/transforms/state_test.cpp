#include <future>

#include "tests/frontend/lazy_support.h"

namespace sinter::tests {
namespace {

struct Layer {
  Tensor weight = floats({1, 2});
  Tensor bias;
  bool is_training = true;

  void visit_state(StateVisitor& visit) {
    visit("weight", weight);
    visit("bias", bias);
    visit.key(is_training);
  }
};

using CompiledState = ReferenceTest;
using StateOnCpu = CpuTest;
using StateOnDevice = DeviceTest;
SINTER_ON_EVERY_DEVICE(StateOnDevice);

TEST_P(StateOnDevice, IsReadAtEachCallAndRebound) {
  Tensor total = zeros({2});
  const auto add_to = compile([&](const Tensor& x) { total += x; }, State{total});
  add_to(floats({1, 2}));
  const Tensor earlier = total;
  const Tensor pending = total * 10;
  add_to(floats({1, 2}));
  EXPECT_TRUE(holds(total, {2}, {2, 4}));
  add_to(total);
  EXPECT_TRUE(holds(total, {2}, {4, 8}));
  total = floats({100, 200});
  add_to(floats({1, 2}));
  EXPECT_TRUE(holds(total, {2}, {101, 202}));
  EXPECT_TRUE(holds(earlier, {2}, {1, 2}));
  EXPECT_TRUE(holds(pending, {2}, {10, 20}));
}

TEST_P(StateOnDevice, ResultsKeepTheirValuesAsTheStateMovesOn) {
  Tensor count = tensor(0);
  const auto next = compile(
      [&] {
        const Tensor before = count;
        count += 1;
        return std::pair(before, count);
      },
      State{count});
  const std::vector results{next(), next(), next()};
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(results[i].first.item<int>(), i);
    EXPECT_EQ(results[i].second.item<int>(), i + 1);
  }
}

TEST_P(StateOnDevice, TensorsThatStartEqualOrSwapStayApart) {
  Tensor a = floats({1, 1});
  Tensor b = a;
  const auto step = compile(
      [&] {
        a += 1;
        std::swap(a, b);
      },
      State{a, b});
  for (int i = 0; i < 3; ++i) step();
  EXPECT_TRUE(holds(a, {2}, {2, 2}));
  EXPECT_TRUE(holds(b, {2}, {3, 3}));
}

TEST_P(StateOnDevice, ACacheIsWrittenAtARunTimePosition) {
  Tensor cache = zeros({3});
  const auto append = compile(
      [&](const Tensor& value, Dim position) {
        cache = slice_update(cache, value, 0, position);
        return sum(narrow(cache, 0, 0, position + 1));
      },
      State{cache});
  EXPECT_EQ(append(floats({1}), 0).item<float>(), 1);
  const std::int64_t plans = new_plans();
  EXPECT_EQ(append(floats({2}), 1).item<float>(), 3);
  EXPECT_TRUE(fails_with([&] { append(floats({9}), 3); }, {"slice_update"}));
  EXPECT_EQ(append(floats({4}), 2).item<float>(), 7);
  EXPECT_TRUE(holds(cache, {3}, {1, 2, 4}));
  EXPECT_EQ(new_plans(), plans);
}

TEST_F(StateOnCpu, IsUpdatedInPlaceAndNotCopiedIfOnlyRead) {
  Tensor total = floats({1, 2});
  Tensor frozen = floats({3, 4});
  const Tensor alias = frozen;
  const void* total_address = address_of(total);
  const auto step = compile([&] { total += frozen; }, State{total, frozen});
  step();
  step();
  EXPECT_TRUE(holds(total, {2}, {7, 10}));
  EXPECT_EQ(address_of(total), total_address);
  EXPECT_EQ(address_of(frozen), address_of(alias));
}

TEST_F(CompiledState, AVectorMayBeReplacedInsideAndResizedBetweenCalls) {
  std::vector<Tensor> weights{floats({1})};
  const auto twice = compile(
      [&] {
        std::vector<Tensor> doubled;
        doubled.reserve(weights.size());
        for (const Tensor& weight : weights) doubled.push_back(weight * 2);
        weights = std::move(doubled);
      },
      State{weights});
  twice();
  twice();
  weights.push_back(floats({5}));
  twice();
  EXPECT_TRUE(holds(weights[0], {1}, {8}));
  EXPECT_TRUE(holds(weights[1], {1}, {10}));
}

TEST_F(CompiledState, AKeyOrANewTensorTracesAgain) {
  Layer layer;
  int traces = 0;
  const auto run = compile(
      [&] {
        ++traces;
        if (layer.is_training) layer.weight += 1;
        return layer.bias.is_defined() ? layer.weight + layer.bias : layer.weight;
      },
      State{layer, layer.weight});
  EXPECT_TRUE(holds(run(), {2}, {2, 3}));
  layer.is_training = false;
  EXPECT_TRUE(holds(run(), {2}, {2, 3}));
  layer.is_training = true;
  EXPECT_TRUE(holds(run(), {2}, {3, 4}));
  EXPECT_EQ(traces, 2);
  layer.bias = floats({10, 10});
  EXPECT_TRUE(holds(run(), {2}, {14, 15}));
}

TEST_F(CompiledState, SurvivesAFunctionThatFails) {
  Layer layer;
  std::vector<Tensor> list{floats({7})};
  const auto attempt = [&](const std::function<void()>& f) {
    compile(f, State().add("layer", layer).add("list", list))();
  };
  EXPECT_TRUE(fails_with([&] { attempt([&] { layer.weight = sum(layer.weight); }); },
                         {"layer.weight", "f32[2]", "f32[]"}));
  EXPECT_TRUE(fails_with([&] { attempt([&] { layer.bias = layer.weight; }); },
                         {"layer.bias", "empty handle"}));
  EXPECT_TRUE(fails_with([&] { attempt([&] { (layer.weight += 1).to_vector<float>(); }); },
                         {"cannot read"}));
  EXPECT_TRUE(fails_with([&] { attempt([&] { list.push_back(list[0] + 1); }); }, {"keep its 3"}));
  EXPECT_TRUE(holds(layer.weight, {2}, {1, 2}));
  EXPECT_FALSE(layer.bias.is_defined());
  EXPECT_TRUE(holds(list[0], {1}, {7}));
}

TEST_F(CompiledState, AnInlinedFunctionNeedsItsStateDeclaredOutsideToo) {
  Tensor count = tensor(0);
  const auto inner = compile([&] { count += 1; }, State{count});
  const auto twice = [&] {
    inner();
    inner();
  };
  EXPECT_TRUE(fails_with([&] { compile(twice)(); }, {"captured"}));
  const auto outer = compile(twice, State{count});
  outer();
  outer();
  EXPECT_EQ(count.item<int>(), 4);
}

TEST_F(CompiledState, OverlappingCallsThatShareItThrow) {
  Tensor count = tensor(0);
  std::promise<void> entered;
  std::promise<void> may_leave;
  const auto slow = compile(
      [&] {
        entered.set_value();
        may_leave.get_future().wait();
        count += 1;
      },
      State{count});
  const auto other = compile([&] { count += 10; }, State{count});
  std::thread first(slow);
  entered.get_future().wait();
  EXPECT_TRUE(fails_with(slow, {"in use"}));
  EXPECT_TRUE(fails_with(other, {"in use"}));
  may_leave.set_value();
  first.join();
  other();
  EXPECT_EQ(count.item<int>(), 11);
}

TEST_F(CompiledState, TrainsAStruct) {
  Layer layer;
  const auto loss = [](const Layer& model, const Tensor& y) {
    return sum(square(model.weight - y));
  };
  const auto step = compile(
      [&](const Tensor& y, const Tensor& rate) {
        const auto [value, slopes] = value_and_grad(loss)(layer, y);
        layer.weight -= rate * slopes.weight;
        return value;
      },
      State{layer});
  EXPECT_EQ(step(floats({5, 10}), 0.25).item<float>(), 80);
  EXPECT_EQ(step(floats({5, 10}), 0.5).item<float>(), 20);
  EXPECT_TRUE(holds(layer.weight, {2}, {5, 10}));
}

}  // namespace
}  // namespace sinter::tests
