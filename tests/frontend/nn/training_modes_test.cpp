#include <sinter/compile.h>
#include <sinter/custom_derivatives.h>
#include <sinter/nn.h>
#include <sinter/optim.h>
#include <sinter/trace.h>

#include "frontend/core/record.h"
#include "tests/support/compare.h"
#include "tests/support/modules.h"

namespace sinter::tests {
namespace {

using nn::Sequential;

class TrainingModes : public ReferenceTest {};

TEST_F(TrainingModes, NoiseAndRandomSlopesHaveTheirDistributions) {
  const Tensor x = full({4000}, -2.0F);
  nn::GaussianNoise noise(0.5);
  const Tensor noisy = noise(x);
  EXPECT_NEAR(mean(noisy).item<double>(), -2, 0.04);
  EXPECT_NEAR(sinter::std(noisy).item<double>(), 0.5, 0.03);
  EXPECT_TRUE(is_close(noise.eval()(x), x, {}));

  const nn::RReLU rectifier(0.1, 0.3);
  const auto [y, slopes] = value_and_grad([&](const Tensor& v) { return sum(rectifier(v)); })(x);
  EXPECT_NEAR(y.item<double>(), -2 * sum(slopes).item<double>(), 0.01);
  EXPECT_NEAR(min(slopes).item<double>(), 0.101, 0.001);
  EXPECT_NEAR(max(slopes).item<double>(), 0.299, 0.001);
  EXPECT_TRUE(is_close(rectifier(-x), -x, {}));
  EXPECT_TRUE(fails_with([] { nn::GRU(3, 4, {.proj_size = 2}); }, {"GRU", "no projection"}));
  EXPECT_TRUE(fails_with([] { nn::LSTM(3, 4, {.proj_size = 4}); }, {"proj_size below"}));
}

Sequential normed_block() {
  seed(3);
  return {nn::Linear(3, 4, {.bias = false}), nn::BatchNorm(4), nn::Dropout(0.25), nn::Linear(4, 3)};
}

using Forward = std::function<Tensor(const Sequential&, const Tensor&)>;

/// A block that is used twice in each of three steps.
Sequential trained_through(const Forward& forward, bool is_compiled) {
  Sequential model = normed_block();
  optim::Optimizer optimizer(model, optim::SGD{0.1});
  const auto step = [&](const Tensor& x) {
    optimizer.step([&](const Sequential& m) { return mean(square(forward(m, forward(m, x)))); },
                   model);
  };
  const auto compiled = compile(step, State{model, optimizer});
  for (unsigned i = 0; i < 3; ++i) {
    const Tensor x = small_integers({6, 3}, f32, i);
    is_compiled ? void(compiled(x)) : step(x);
  }
  return model;
}

using CheckpointedModules = DeviceTest;

TEST_P(CheckpointedModules, UpdateTheirBuffersOnceAndDropTheSameElements) {
  const Sequential expected =
      trained_through([](const Sequential& m, const Tensor& x) { return m(x); }, true);
  ASSERT_EQ(expected.at<nn::BatchNorm>(1).num_batches_tracked.item<int>(), 6);
  const Forward named = [](const Sequential& m, const Tensor& x) { return checkpoint(m)(x); };
  EXPECT_TRUE(are_alike(trained_through(named, true), expected, {1e-4, 1e-5}));
  if (device() != Device::reference()) return;
  const Forward nested = [&](const Sequential& m, const Tensor& x) {
    return checkpoint(named)(m, x);
  };
  EXPECT_TRUE(are_alike(trained_through(nested, false), expected, {1e-4, 1e-5}));
}

SINTER_ON_EVERY_DEVICE(CheckpointedModules);

TEST_F(TrainingModes, ACheckpointLetsNothingElseBeAssigned) {
  const Sequential model = normed_block();
  const Tensor x = small_integers({6, 3});
  Tensor captured = x;
  EXPECT_TRUE(
      fails_with([&] { checkpoint([&] { return captured = model(x); })(); }, {"captured tensor"}));
  EXPECT_TRUE(fails_with([&] { compile([&](const Tensor& v) { return checkpoint(model)(v); })(x); },
                         {"captured tensor", "1.num_batches_tracked"}));
  EXPECT_TRUE(are_alike(model, normed_block()));
}

struct Accumulating {
  void call(const Tensor& x) {
    optimizer.step([&](const nn::Linear& m) { return mean(square(m(x))); }, model);
  }

  nn::Linear model = (seed(1), nn::Linear(3, 2));
  optim::Optimizer optimizer{model, optim::AdamW{0.1}, {.clip_norm = 1, .accumulate = 3}};
};

TEST_F(TrainingModes, ACallThatOnlyAccumulatesTouchesNoParameter) {
  Accumulating once;
  Accumulating twice;
  Accumulating lazy;
  Accumulating traced;
  const auto step =
      compile([&](const Tensor& x) { once.call(x); }, State{once.model, once.optimizer});
  const auto two_steps = compile(
      [&](const Tensor& x) {
        twice.call(x);
        twice.call(x);
      },
      State{twice.model, twice.optimizer});
  const Graph graph = trace(
      [&](const Tensor& x) {
        traced.call(x);
        return traced.model.weight;
      },
      {{"x", f32, {4, 3}}}, {.state = State{traced.model, traced.optimizer}});
  const Tensor x = small_integers({4, 3});
  Tensor last;
  for (int call = 1; call <= 6; ++call) {
    // While this is held, an update cannot be made in place.
    const Tensor before = once.model.weight;
    const ir::StoragePtr storage = frontend::storage_of(before);
    step(x);
    EXPECT_EQ(frontend::storage_of(once.model.weight) == storage, call % 3 != 0) << call;
    if (call % 2 == 0) two_steps(x);
    lazy.call(x);
    last = graph({x})[0];
  }
  EXPECT_EQ(once.optimizer.steps().item<int>(), 2);
  EXPECT_TRUE(are_alike(twice.model, once.model, {1e-6, 1e-6}));
  EXPECT_TRUE(are_alike(lazy.model, once.model, {1e-6, 1e-6}));
  EXPECT_TRUE(is_close(last, once.model.weight, {1e-6, 1e-6}));
}

}  // namespace
}  // namespace sinter::tests
