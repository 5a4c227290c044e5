#include <gmock/gmock.h>
#include <sinter/distributed.h>
#include <sinter/sinter.h>

#include <fstream>
#include <thread>

#include "tests/support/devices.h"
#include "tests/support/ranks.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

/// Trains with every batch shared among the ranks, and gives the model's results.
Tensor train_jointly(const std::filesystem::path& checkpoint, bool cuts_link) {
  const DefaultDevice device(Device::cpu());
  const data::Shard shard{distributed::rank(), distributed::world_size()};
  seed(1);
  nn::Sequential model{nn::Linear(3, 7), nn::Tanh(), nn::BatchNorm(7, {.over_ranks = true}),
                       nn::Linear(7, 2)};
  optim::Optimizer optimizer(
      model, optim::Adam{0.05},
      {.clip_norm = 0.3, .loss_scaling = optim::LossScaling{}, .sharded = true});
  const Tensor x = sin(square(astype(reshape(arange(57), {19, 3}), f32)));
  // Four ranks share the last batch as 1, 1, 1 and 0 samples.
  data::Loader loader(data::from_tensors({x, arange(19) % 2}),
                      {.batch_size = 8 / shard.count, .shuffle = true, .shard = shard});
  train::Trainer trainer(model, optimizer, [](const auto& traced, const data::Batch& batch) {
    return cross_entropy(traced(batch[0]), batch[1]);
  });
  const auto on_step = [&](std::int64_t step) {
    if (!cuts_link || step != 5) return;
    const std::ofstream cut("cut");
    std::this_thread::sleep_for(std::chrono::seconds(1));
  };
  trainer.fit(loader, {.epochs = 4, .checkpoint = checkpoint, .quiet = true, .on_step = on_step});
  model.eval();
  return model(x);
}

/// Run only by the `TwoHosts` tests.
TEST(DISABLED_OnHosts, Train) {
  const Tensor result = train_jointly("run", std::getenv("CUTS_LINK") != nullptr);
  ASSERT_TRUE(is_equal(distributed::broadcast(result), result));
  if (distributed::rank() == 0) save_npy("result.npy", result);
}

class TwoHosts : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!has_mpirun(folder.path())) GTEST_SKIP() << "no mpirun";
    if (run_in(folder.path(), "unshare -rnupf --mount-proc ip link add type veth").status != 0)
      GTEST_SKIP() << "network namespaces cannot be made here";
  }

  Outcome train_with(const std::string& launcher) const {
    return run_in(folder.path(), own_tests(launcher, "DISABLED_OnHosts.*"));
  }
  ::testing::AssertionResult has_result_of_one_rank() const {
    return is_close(load_npy(folder / "result.npy"), train_jointly({}, false), {1e-4, 1e-4});
  }

  const std::string four_ranks = "'" SINTER_HOSTS_SCRIPT "' any";
  TemporaryFolder folder;
};

TEST_F(TwoHosts, GiveTheResultOfOneRank) {
  const Outcome outcome = train_with(four_ranks);
  ASSERT_EQ(outcome.status, 0) << outcome.output << outcome.errors;
  EXPECT_TRUE(has_result_of_one_rank());
}

TEST_F(TwoHosts, EndWhenTheLinkIsCutAndResumeOnTwoRanks) {
  const Outcome cut = train_with("CUTS_LINK=1 " + four_ranks + " -x CUTS_LINK");
  EXPECT_THAT(cut.status, ::testing::AllOf(::testing::Ne(0), ::testing::Ne(124)))
      << cut.output << cut.errors;
  ASSERT_FALSE(std::filesystem::exists(folder / "result.npy"));
  ASSERT_TRUE(std::filesystem::exists(folder / "run"));
  const Outcome resumed = train_with(two_ranks);
  ASSERT_EQ(resumed.status, 0) << resumed.output << resumed.errors;
  EXPECT_TRUE(has_result_of_one_rank());
}

}  // namespace
}  // namespace sinter::tests
