#include "tests/frontend/train/training_job.h"
#include "tests/support/devices.h"
#include "tests/support/ranks.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

/// The run that watch_run.py looks at. It is stopped at step 15, and resumes after step 12.
TEST(WatchedRun, DISABLED_Runs) {
  const DefaultDevice device(Device::reference());
  const auto with_odd_name = [](const nn::Sequential& model, const data::Batch& batch) {
    train::Metrics metrics = measure(model, batch);
    metrics.emplace(
        "größe\xC2\x9B"
        "2J\x7F",
        metrics.at("loss") * 2);
    return metrics;
  };
  for (const bool is_first : {true, false}) {
    TrainingJob job;
    train::FitOptions options{.epochs = 12,
                              .checkpoint = "run\x1b]0;taken\a",
                              .log = "log",
                              .log_every = 2,
                              .tensorboard = "events",
                              .quiet = is_first};
    options.on_step = [&](std::int64_t step) {
      if (is_first && step == 15) throw std::runtime_error("stopped");
      if (step == 31) std::fputs("the program's own line\n", stderr);
    };
    train::Trainer trainer(job.model, job.optimizer, with_odd_name);
    if (is_first) {
      EXPECT_THROW(trainer.fit(job.training, job.validation, options), std::runtime_error);
    } else {
      EXPECT_EQ(trainer.fit(job.training, job.validation, options).last.step, 36);
    }
  }
}

TEST(WatchedRun, ShowsOnATerminalAndInTensorBoard) {
  if (!std::filesystem::exists(SINTER_WATCHING_PYTHON))
    GTEST_SKIP() << "there is no " SINTER_WATCHING_PYTHON;
  const TemporaryFolder folder;
  const Outcome outcome =
      run_in(folder.path(), "'" SINTER_WATCHING_PYTHON "' -B '" SINTER_WATCH_RUN "' " +
                                own_tests("", "WatchedRun.DISABLED_Runs"));
  EXPECT_EQ(outcome.status, 0) << outcome.output << outcome.errors;
  EXPECT_TRUE(fails_with([&] { train::EventWriter(folder / ".output/events"); },
                         {".output/events", "Not a directory"}));
}

}  // namespace
}  // namespace sinter::tests
