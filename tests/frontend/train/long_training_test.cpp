#include <malloc.h>
#include <sinter/distributed.h>
#include <sinter/safetensors.h>
#include <sinter/stats.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "graph/io/file.h"
#include "tests/frontend/train/training_job.h"
#include "tests/support/modules.h"
#include "tests/support/ranks.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

namespace fs = std::filesystem;
using nn::Sequential;

/// Runs the present test in another process, which finds `folder` in its environment.
std::string this_test_again(const fs::path& folder, const std::string& launcher = "") {
  const ::testing::TestInfo& test = *::testing::UnitTest::GetInstance()->current_test_info();
  return own_tests("SINTER_TEST_RUN='" + folder.string() + "' " + launcher,
                   std::string(test.test_suite_name()) + "." + test.name());
}

pid_t start_again(const fs::path& folder) {
  std::string command = "exec " + this_test_again(folder) + " >/dev/null";
  std::string shell = "sh";
  std::string option = "-c";
  const std::array<char*, 4> arguments{shell.data(), option.data(), command.data(), nullptr};
  pid_t child = 0;
  if (posix_spawnp(&child, "sh", nullptr, nullptr, arguments.data(), environ) != 0) {
    throw std::runtime_error("cannot start a process");
  }
  return child;
}

/// Kills this process once it has written half of its next checkpoint.
void die_while_saving(const fs::path& checkpoint) {
  std::signal(SIGXFSZ, [](int /*signal*/) { std::raise(SIGKILL); });
  const rlimit limit{fs::file_size(checkpoint) / 2, fs::file_size(checkpoint) / 2};
  setrlimit(RLIMIT_FSIZE, &limit);
}

TEST(LongTraining, EndsWithTheSameBitsHoweverOftenItIsKilled) {
  const DefaultDevice device(Device::cpu());
  const char* given_folder = std::getenv("SINTER_TEST_RUN");
  const auto run = [&](const fs::path& folder) {
    const bool is_first_victim = given_folder != nullptr && !fs::exists(folder / "run");
    const auto on_step = [&](std::int64_t step) {
      if (is_first_victim && step == 5) die_while_saving(folder / "run");
    };
    TrainingJob job;
    job.trainer.fit(job.training, job.validation,
                    {.epochs = 40,
                     .checkpoint = folder / "run",
                     .checkpoint_every = 1,
                     .log = folder / "log",
                     .log_every = 2,
                     .quiet = true,
                     .on_step = on_step});
  };
  if (given_folder != nullptr) return run(given_folder);
  const TemporaryFolder calm;
  run(calm.path());

  const TemporaryFolder killed;
  const fs::path saving = killed / ".run.sinter-saving";
  const auto logged = [&] {
    return fs::exists(killed / "log") ? fs::file_size(killed / "log") : 0;
  };
  ASSERT_GT(waitpid(start_again(killed.path()), nullptr, 0), 0);
  ASSERT_TRUE(fs::exists(saving) && !fs::is_empty(saving));
  // Then in turn as soon as it saves, and at some other moment.
  for (int round = 0; round < 12; ++round) {
    const std::uintmax_t goal = logged() + 300;
    const pid_t child = start_again(killed.path());
    int status = 0;
    pid_t ended = 0;
    const auto wait_until = [&](const auto& condition) {
      while (ended == 0 && !condition()) ended = waitpid(child, &status, WNOHANG);
    };
    wait_until([&] {
      return std::this_thread::sleep_for(std::chrono::microseconds(200)), logged() >= goal;
    });
    if (round % 2 == 0) {
      wait_until([&] { return fs::exists(saving); });
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(370 * round));
    }
    if (ended != 0) break;
    kill(child, SIGKILL);
    waitpid(child, &status, 0);
  }
  run(killed.path());

  const Safetensors expected = load_safetensors(calm / "run");
  const Safetensors actual = load_safetensors(killed / "run");
  EXPECT_EQ(actual.metadata, expected.metadata);
  for (const auto& [name, tensor] : expected.tensors) {
    EXPECT_TRUE(is_equal(actual.at(name), tensor)) << name;
  }
  EXPECT_EQ(ir::read_file(killed / "log"), ir::read_file(calm / "log"));
  EXPECT_EQ(std::distance(fs::directory_iterator(killed.path()), {}), 2);
}

TEST(LongTraining, TakesNoMoreMemoryAndCompilesNothingAfterTheSecondEpoch) {
  if (SINTER_IS_SANITIZED) GTEST_SKIP() << "a sanitizer's allocator holds on to freed memory";
  const DefaultDevice device(Device::cpu());
  const TemporaryFolder folder;
  struct Use {
    std::int64_t heap;
    std::int64_t resident;
    std::int64_t compiled;
  };
  const auto use = [] {
    const struct mallinfo2 heap = mallinfo2();
    std::int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    const Stats now = stats();
    return Use{static_cast<std::int64_t>(heap.uordblks + heap.hblkhd), pages * getpagesize(),
               now.kernels_compiled + now.kernels_loaded + now.plans_built + now.plans_loaded};
  };
  TrainingJob job;
  std::vector<std::int64_t> many(998);
  for (std::size_t i = 0; i < many.size(); ++i) many[i] = static_cast<std::int64_t>(i % 22);
  data::Loader training(points().select(many), {.batch_size = 8, .shuffle = true});
  std::vector<Use> after_epochs;
  after_epochs.reserve(80);
  job.trainer.fit(
      training, job.validation,
      {.steps = 10000,
       .checkpoint = folder / "run",
       .log = folder / "log",
       .quiet = true,
       .on_report = [&](const train::Report& /*report*/) { after_epochs.push_back(use()); }});
  ASSERT_EQ(after_epochs.size(), 80);
  // By then the short batch has come both in a step that only accumulates and in one that updates.
  EXPECT_EQ(after_epochs.back().compiled, after_epochs[1].compiled);
  // 16 bytes a step would exceed it.
  EXPECT_LT(after_epochs.back().heap - after_epochs[4].heap, 128 << 10);
  EXPECT_LT(after_epochs.back().resident - after_epochs[4].resident, 2 << 20);
}

TEST(LongTraining, TwoRanksGiveTheResultOfOneAndResumeExactly) {
  const DefaultDevice device(Device::cpu());
  const data::Shard shard{distributed::rank(), distributed::world_size()};
  const std::int64_t batch_size = 8 / shard.count;
  // Two ranks share the last training batch as 1 and 0 samples, and that of the validation as 3
  // and 2.
  const auto run = [&](const fs::path& checkpoint) {
    seed(shard.rank);
    Sequential model{nn::Linear(2, 8), nn::Tanh(), nn::Linear(8, 2)};
    optim::Optimizer optimizer(model, optim::SGD{0.3, 0.9}, {.clip_norm = 1});
    data::Loader training(points().slice(0, 17),
                          {.batch_size = batch_size, .shuffle = true, .shard = shard});
    data::Loader validation(points().slice(1, 22), {.batch_size = batch_size, .shard = shard});
    train::Trainer trainer(model, optimizer, measure);
    const train::FitResult result =
        trainer.fit(training, validation, {.epochs = 4, .checkpoint = checkpoint, .quiet = true});
    return std::pair(model, result.last);
  };

  if (const char* folder = std::getenv("SINTER_TEST_RUN")) {
    run(fs::path(folder) / "shared");
    const auto with_dropout = [&](const char* name, std::int64_t stop) {
      TrainingJob job;
      const train::FitOptions options{.epochs = 3,
                                      .checkpoint = fs::path(folder) / name,
                                      .quiet = true,
                                      .on_step = [&](std::int64_t step) {
                                        if (step == stop && shard.rank == 1) job.trainer.stop();
                                      }};
      EXPECT_TRUE(fails_with([&] { job.trainer.fit(job.training); }, {"of 2", "shard 0 of 1"}));
      data::Loader training(points(), {.batch_size = batch_size, .shuffle = true, .shard = shard});
      EXPECT_EQ(job.trainer.fit(training, job.validation, options).last.step, stop > 0 ? 3 : 9);
      return job.model;
    };
    with_dropout("stopped", 5);
    const Sequential resumed = with_dropout("stopped", 0);
    EXPECT_TRUE(are_alike(resumed, with_dropout("calm", 0)));
    const std::vector<float> draws =
        distributed::all_gather(random::uniform({1})).to_vector<float>();
    EXPECT_NE(draws.at(0), draws.at(1));
    return;
  }

  const TemporaryFolder folder;
  if (!has_mpirun(folder.path())) GTEST_SKIP() << "no mpirun";
  const Outcome outcome = run_in(folder.path(), this_test_again(folder.path(), two_ranks));
  ASSERT_EQ(outcome.status, 0) << outcome.output << outcome.errors;
  ASSERT_TRUE(fs::exists(folder / "shared"));
  const auto [expected, expected_report] = run(folder / "alone");
  // That run is finished, so this only reads it.
  const auto [model, report] = run(folder / "shared");
  EXPECT_TRUE(are_alike(model, expected, {1e-5, 1e-6}));
  for (const char* name : {"loss", "accuracy"}) {
    EXPECT_NEAR(report.training.at(name), expected_report.training.at(name), 1e-6);
    EXPECT_NEAR(report.validation.at(name), expected_report.validation.at(name), 1e-6);
  }
}

}  // namespace
}  // namespace sinter::tests
