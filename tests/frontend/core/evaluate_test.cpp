#include "frontend/core/pending_limit.h"
#include "frontend/core/walk.h"
#include "tests/frontend/lazy_support.h"

namespace sinter::tests {
namespace {

std::size_t pending_nodes(const Tensor& root) {
  return frontend::Walk({&root, 1}, [](const auto& node) { return !node.is_evaluated(); }).size();
}

/// Deep enough to overflow the stack of anything that recurses.
int depth() {
  return is_full_run() ? 1'000'000 : 50'000;
}

Tensor add_ones(Tensor x) {
  for (int i = depth(); i > 0; --i) x = x + 1;
  return x;
}

using Lazy = ReferenceTest;
using LazyOnCpu = CpuTest;
using LazyOnDevice = DeviceTest;
SINTER_ON_EVERY_DEVICE(LazyOnDevice);

TEST_F(Lazy, KeepsAHeldIntermediateOnlyOnceItsWorkRepeats) {
  const Tensor held = exp(floats(std::vector<float>(100, 0)));
  const Tensor view = broadcast_to(held, {1000, 100});
  EXPECT_EQ(sum(view).item<float>(), 100000);
  EXPECT_FALSE(is_evaluated(held));
  EXPECT_EQ(max(view).item<float>(), 1);
  EXPECT_TRUE(is_evaluated(held));
  EXPECT_FALSE(is_evaluated(view));
}

TEST_F(Lazy, AnErrorLeavesOtherTensorsIntact) {
  const Tensor counts = scatter_add(floats({0, 0}), tensor({1}), floats({5}), 0);
  const Tensor bad = take(floats({1, 2}), tensor({2}));
  EXPECT_TRUE(fails_with([&] { eval({counts, bad}); }, {"take"}));
  EXPECT_TRUE(holds(counts, {2}, {0, 5}));
  EXPECT_TRUE(fails_with([&] { eval({bad + 1}); }, {"take"}));
}

TEST_F(Lazy, EvaluatesADeepChain) {
  const Tensor x = add_ones(tensor(0.0));
  EXPECT_LT(pending_nodes(x), 3 * frontend::max_pending_nodes);
  EXPECT_EQ(x.item<double>(), depth());
}

TEST_F(Lazy, DropsADeepChain) {
  std::weak_ptr<frontend::LazyNode> first;
  // A symbolic shape keeps the chain from evaluating itself.
  Tensor x = ones({Dim("n")});
  first = frontend::TensorAccess::node(x);
  x = add_ones(x);
  EXPECT_FALSE(first.expired());
  x = Tensor();
  EXPECT_TRUE(first.expired());
}

TEST_F(Lazy, DifferentiatesADeepChain) {
  const auto [value, slope] =
      value_and_grad([](const Tensor& x) { return add_ones(x * x); })(tensor(3.0));
  EXPECT_EQ(slope.item<double>(), 6);
  EXPECT_EQ(value.item<double>(), 9 + depth());
}

TEST_F(Lazy, TracesADeepChain) {
  const Graph graph = trace(add_ones, {{"x", f64, {}}});
  EXPECT_GE(graph.op_count(), depth());
  EXPECT_EQ(graph({tensor(1.0)})[0].item<double>(), 1 + depth());
}

TEST_F(Lazy, AnUnreadLossKeepsFewBatchesAlive) {
  const std::vector<float> values(std::size_t{1} << 14, 1);
  const int steps = 10'000;
  std::vector<std::weak_ptr<ir::Storage>> batches;
  std::size_t most_alive = 0;
  Tensor loss = tensor(0.0F);
  for (int step = 0; step < steps; ++step) {
    const Tensor batch = floats(values);
    batches.push_back(frontend::storage_of(batch));
    loss = loss + sum(narrow(batch, 0, 0, 2));
    std::erase_if(batches, [](const auto& storage) { return storage.expired(); });
    most_alive = std::max(most_alive, batches.size());
  }
  EXPECT_LE(most_alive * values.size() * sizeof(float), 3 * frontend::max_pending_bytes);
  EXPECT_EQ(loss.item<float>(), 2 * steps);
}

TEST_F(Lazy, LargeWeightsThatTheUserHoldsDoNotForceEvaluation) {
  const Tensor weights = frontend::from_storage({u8, {2 * frontend::max_pending_bytes}},
                                                ir::allocate_host(2 * frontend::max_pending_bytes),
                                                Device::reference());
  Tensor x = astype(narrow(weights, 0, 0, 4), f32);
  for (int i = 0; i < 2000; ++i) x = tanh(x);
  EXPECT_GT(pending_nodes(x), 2000);
}

TEST_F(LazyOnCpu, ReadingALiteralRunsNothing) {
  const std::int64_t before = stats().kernels_launched;
  EXPECT_EQ(tensor(2.5F).item<float>(), 2.5F);
  eval({tensor(3)});
  EXPECT_EQ(stats().kernels_launched, before);
}

TEST_F(LazyOnCpu, AChangingScalarTakesEffectAndCompilesNothing) {
  const Tensor x = floats({1, 2});
  eval({x * 7 + 9});
  const std::int64_t plans = new_plans();
  for (const double step : {0.0, 1.0, 2.0, 9.0}) {
    EXPECT_TRUE(holds(x * step + 9, {2}, {step + 9, 2 * step + 9}));
  }
  EXPECT_EQ(new_plans(), plans);
}

TEST_F(LazyOnCpu, ManyLengthsShareFewKernels) {
  const std::int64_t before = new_kernels();
  for (int length = 1; length <= 200; ++length) {
    const Tensor y = abs(floats(std::vector<float>(length, -2))) * 3 - 1;
    ASSERT_TRUE(holds(y, {length}, std::vector<double>(length, 5)));
  }
  EXPECT_LE(new_kernels() - before, 3);
}

TEST_F(LazyOnCpu, ATrainingLoopThatReadsOnlyItsLossReachesOnePlan) {
  const Tensor target = floats(std::vector<float>(100, 3));
  const auto step = value_and_grad([&](const Tensor& w) { return sum(square(w - target)); });
  for (const bool reads_first : {false, true}) {
    Tensor weights = floats(std::vector<float>(100, 0));
    Tensor velocity = weights;
    Tensor count = tensor(0);
    std::int64_t plans = 0;
    float last = 0;
    for (int i = 0; i < 40; ++i) {
      if (i == 3) plans = new_plans();
      const auto [loss, slope] = step(weights);
      if (reads_first) eval({loss});
      count = count + 1;
      velocity = velocity * 0.1 + slope;
      weights = weights - velocity * 0.2 * (count > 0);
      last = loss.item<float>();
      ASSERT_LT(pending_nodes(weights), 100);
    }
    EXPECT_EQ(new_plans(), plans);
    EXPECT_LT(last, 1e-6);
  }
}

TEST_F(LazyOnCpu, AnUpdateIsInPlaceOnlyIfNothingSeesTheOldValue) {
  Tensor x = floats({1, 2, 3, 4});
  const void* first = address_of(x);
  x.set(0, 9);
  x.set(3, 7);
  EXPECT_EQ(address_of(x), first);
  const Tensor old = x;
  x.set(1, 8);
  EXPECT_NE(address_of(x), first);
  EXPECT_TRUE(holds(x, {4}, {9, 8, 3, 7}));
  EXPECT_TRUE(holds(old, {4}, {9, 2, 3, 7}));
}

TEST_P(LazyOnDevice, AnUpdateDoesNotReachEarlierUses) {
  Tensor x = floats({1, 2});
  const Tensor y = x + 10;
  x.set(0, 9);
  EXPECT_TRUE(holds(x, {2}, {9, 2}));
  EXPECT_TRUE(holds(y, {2}, {11, 12}));
}

TEST_P(LazyOnDevice, AnUpdateDoesNotReachAHeldViewThatFeedsIt) {
  Tensor x = floats({1, 2, 3});
  const Tensor tail = narrow(x, 0, 1, 2);
  x = slice_update(x, tail, 0, 0);
  EXPECT_TRUE(holds(x, {3}, {2, 3, 3}));
  EXPECT_TRUE(holds(tail, {2}, {2, 3}));
}

TEST_P(LazyOnDevice, UpdatesReadNothingThatTheyOverwrote) {
  Tensor square = tensor({{0.0F, 1.0F}, {2.0F, 3.0F}});
  square.set(ellipsis, square + transpose(square));
  EXPECT_TRUE(holds(square, {2, 2}, {0, 3, 3, 6}));

  const int length = 100'000;
  Tensor buffer = arange(length);
  eval({buffer});
  buffer = slice_update(buffer, narrow(buffer, 0, 0, length - 1), 0, 1);
  std::vector<double> expected(length);
  for (int i = 1; i < length; ++i) expected[i] = i - 1;
  EXPECT_TRUE(holds(buffer, {length}, expected));
}

TEST_P(LazyOnDevice, ThreadsShareAnUnevaluatedTensor) {
  for (int round = 0; round < 20; ++round) {
    const Tensor shared = floats({1, 2, 3}) * 2;
    on_threads(8, [&](int i) {
      EXPECT_TRUE(holds(shared + i, {3}, {2.0 + i, 4.0 + i, 6.0 + i}));
      EXPECT_TRUE(holds(shared, {3}, {2, 4, 6}));
    });
  }
}

TEST_P(LazyOnDevice, ThreadsApplyASharedUpdateOnce) {
  for (int round = 0; round < 20; ++round) {
    const Tensor counts = scatter_add(floats({1, 1}), tensor({1, 1}), floats({5, 2}), 0);
    on_threads(8, [&](int) { EXPECT_TRUE(holds(counts, {2}, {1, 8})); });
  }
}

}  // namespace
}  // namespace sinter::tests
