#include <gmock/gmock.h>
#include <sinter/sinter.h>

#include <thread>

#include "tests/support/devices.h"
#include "tests/support/served.h"

namespace sinter::tests {
namespace {

TEST(RemoteDevice, IsNamedByItsAddress) {
  EXPECT_EQ(to_string(Device("remote:[::1]:80")), "remote:[::1]:80");
  EXPECT_EQ(Device("remote:localhost:80"), Device::remote("localhost:80"));
  EXPECT_NE(Device("remote:localhost:80"), Device("remote:localhost:81"));
  for (const char* name :
       {"remote", "remote:80", "remote:a:0", "remote:a:65536", "remote:unix:/a:1"})
    EXPECT_TRUE(fails_with([&] { std::ignore = Device(name); }, {"HOST:PORT"})) << name;
}

TEST(RemoteDevice, HoldsTensorsOfAnySize) {
  const Served served;
  for (const std::int64_t count : {0, 1, 65536, 65537, 1000003}) {
    const Tensor local = astype(arange(count, Device::cpu()), f32);
    const Tensor there = local.to(served.device);
    eval({there});
    EXPECT_TRUE(is_equal((there + 1).to(Device::cpu()), local + 1)) << count;
  }
}

TEST(RemoteDevice, TrainsToTheSameBits) {
  const Served served;
  const auto trained_on = [](Device device) {
    const DefaultDevice chosen(device);
    seed(3);
    nn::Sequential model{nn::Linear(4, 16), nn::BatchNorm(16), nn::Dropout(0.2), nn::Linear(16, 3)};
    optim::Optimizer optimizer(model, optim::AdamW{});
    const Tensor x = sin(astype(reshape(arange(96), {24, 4}), f32));
    data::Loader loader(data::from_tensors({x, arange(24) % 3}),
                        {.batch_size = 8, .shuffle = true});
    train::Trainer trainer(model, optimizer, [](const auto& traced, const data::Batch& batch) {
      return cross_entropy(traced(batch[0]), batch[1]);
    });
    trainer.fit(loader, {.epochs = 3, .quiet = true});
    return model(x);
  };
  EXPECT_TRUE(is_equal(trained_on(served.device), trained_on(Device::cpu())));
}

TEST(RemoteDevice, UpdatesStateInPlaceOnlyIfNoOneElseHoldsIt) {
  const Served served;
  const DefaultDevice chosen(served.device);
  Tensor total = zeros({3});
  const auto add = compile([&](const Tensor& x) { total += x; }, State{total});
  add(ones({3}));
  const Tensor kept = total;
  add(ones({3}));
  add(total);
  EXPECT_TRUE(holds(kept, {3}, {1, 1, 1}));
  EXPECT_TRUE(holds(total, {3}, {4, 4, 4}));
}

TEST(RemoteDevice, TakesSymbolicSizesAndThoseThatValuesDecide) {
  const Served served;
  const DefaultDevice chosen(served.device);
  const Graph positive = trace([](const Tensor& x) { return masked_select(x, x > 0) * 2; },
                               {{"x", f32, {Dim("n", 1, 100)}}});
  EXPECT_TRUE(holds(positive({tensor({1.F, -2.F, 3.F})})[0], {2}, {2, 6}));
  EXPECT_TRUE(holds(positive({tensor({-1.F})})[0], {0}, {}));
}

TEST(RemoteDevice, IsProfiled) {
  const Served served;
  const Tensor x = ones({8, 8}, served.device) * arange(8, served.device);
  eval({x});
  Profiler profiler;
  for (int i = 0; i < 3; ++i) eval({tanh(x)});
  Profile profile = profiler.stop();
  // A server in the same process is timed as well.
  std::erase_if(profile.kernels,
                [&](const KernelTime& each) { return each.device != served.device; });
  ASSERT_EQ(profile.kernels.size(), 1);
  EXPECT_EQ(profile.kernels[0].name, "tanh");
  EXPECT_EQ(profile.kernels[0].calls, 3);
  EXPECT_THAT(profile.kernels[0].source, ::testing::HasSubstr("device_test.cpp"));
}

TEST(RemoteDevice, ReportsAFailureWhereItsResultIsReadAndGoesOn) {
  const Served served;
  const DefaultDevice chosen(served.device);
  const auto pick = compile([](const Tensor& x, const Tensor& at) { return take(x, at, 0); });
  const Tensor bad = pick(ones({3}), tensor({7}));
  EXPECT_TRUE(fails_with([&] { (bad + 1).to_vector<float>(); }, {"take", "7", "device_test.cpp"}));
  EXPECT_TRUE(holds(pick(ones({3}), tensor({2})), {1}, {1}));

  const auto spread = compile([](const Tensor& x) { return sum(sort(x * arange(1 << 24))); });
  const ChangedSettings limit([](Settings& changed) {
    changed.memory_limit = memory_info(Device::cpu()).active_bytes + (1 << 20);
  });
  const Tensor too_large = spread(ones({1}));
  EXPECT_TRUE(fails_with([] { synchronize(); }, {"remote:", "out of memory on cpu"}));
  EXPECT_TRUE(fails_with([&] { too_large.item<float>(); }, {"out of memory"}));
  EXPECT_TRUE(holds(pick(ones({3}), tensor({2})), {1}, {1}));
}

TEST(RemoteDevice, SaysThatItsServerWentAndUsesTheNext) {
  Served served;
  const std::string address = served.server->address();
  const Tensor old = tensor({1.F, 2.F}, served.device) * 2;
  eval({old});
  served.server.reset();
  EXPECT_TRUE(fails_with([&] { old.to_vector<float>(); }, {address, "was lost"}));
  served.server.emplace(ServerOptions{.listen = address, .device = Device::cpu()});
  EXPECT_TRUE(holds(tensor({3.F}, served.device) * 2, {1}, {6}));
  EXPECT_TRUE(fails_with([&] { (old + 1).to_vector<float>(); }, {address, "was lost"}));
}

TEST(RemoteDevice, ServesManyThreads) {
  const Served served;
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int number = 0; number < 8; ++number) {
    threads.emplace_back([&served, number] {
      for (int i = 0; i < 20; ++i)
        EXPECT_EQ(sum(arange(100, served.device) * (number + i)).item<int>(), 4950 * (number + i));
    });
  }
}

}  // namespace
}  // namespace sinter::tests
