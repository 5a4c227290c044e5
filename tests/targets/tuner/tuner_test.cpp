#include "targets/tuner/tuner.h"

#include <gmock/gmock.h>
#include <sinter/sinter.h>

#include <thread>

#include "graph/io/file.h"
#include "graph/support/fail.h"
#include "targets/target.h"
#include "targets/tuner/kernel_search.h"
#include "targets/tuner/race.h"
#include "tests/support/changed_settings.h"
#include "tests/support/devices.h"
#include "tests/support/temporary_folder.h"

// Nothing here depends on a real time: where one matters, the stopwatch is made up.
namespace sinter::targets {
namespace {

using schedulers::Architecture;
using schedulers::Choices;
using schedulers::DeviceRules;
using schedulers::ScheduledKernel;
using testing::AllOf;
using testing::HasSubstr;
using tests::fails_with;
using Settled = Choices::Settled;

TEST(Race, IsWonOnlyByAClearAndSteadyLead) {
  const auto is_won = [](const std::vector<double>& ratios) {
    Race race(Race::heat);
    for (std::size_t i = 0; !race.is_over(); ++i) race.add(1, ratios[i % ratios.size()]);
    return race.is_won();
  };
  EXPECT_TRUE(is_won({0.9}));
  EXPECT_TRUE(is_won({3, 0.9, 0.9, 0.9, 0.9, 0.9, 0.9}));
  EXPECT_FALSE(is_won({0.99}));
  EXPECT_FALSE(is_won({0.5, 0.5, 1.01}));
}

TEST(KernelSearch, FollowsOffersThatAWinnerOpensAndTriesNoLaunchTwice) {
  const auto schedule = [](const Settled& settled) {
    Choices choices(settled);
    const int packs = choices.choose("packs", 0, {1});
    const int depth = packs != 0 ? choices.choose("depth", 64, {32, 128, 256}) : 0;
    choices.choose("idle", 0, {1, 2});
    return Trial::Outcome{choices.offers(), hash_of(packs, std::min(depth, 128))};
  };
  KernelSearch search(schedule, {{"gone", 3}});
  EXPECT_EQ(search.best(), Settled());
  while (search.has_next()) {
    const Settled next = search.next();
    search.advance(!next.contains("depth") || next.at("depth") == 128);
  }
  EXPECT_EQ(search.best(), (Settled{{"depth", 128}, {"packs", 1}}));
  EXPECT_EQ(search.tried(), 3);
}

TEST(TuningFile, ReadsVersion1) {
  const WinnerTable table = read_tuning_file(SINTER_TUNING_VERSION_1);
  ASSERT_EQ(table.size(), 2);
  EXPECT_EQ(table.at({Architecture::x86_64_avx2, 2, "0123456789abcdef0123456789abcdef"}).choices,
            (Settled{{"depth", 128}, {"vectors", 4}}));
  EXPECT_EQ(table.at({Architecture::cuda, 132, "fedcba9876543210fedcba9876543210"}).choices,
            (Settled{{"tile", 0}}));
}

TEST(TuningFile, RefusesWhatItCannotReadAndLeavesItAlone) {
  const tests::TemporaryFolder folder;
  const std::string start = R"({"format": "sinter-tuning", "version": )";
  for (const auto& [contents, cause] : std::map<std::string, std::string>{
           {start + "2}", "format version 2"},
           {start + R"(1, "winners": [{"device": "abacus"}]})", "abacus"},
           {start + R"(1, "winners": [)", "cut off"},
           {"{}", "not a tuning file"}}) {
    ir::write_file(folder / "winners.json", contents);
    EXPECT_TRUE(fails_with([&] { update_tuning_file(folder / "winners.json", {}); },
                           {"winners.json", cause}));
    EXPECT_EQ(ir::read_file(folder / "winners.json"), contents);
  }
}

TEST(TuningFile, KeepsWhatEachOfSeveralWritersAdds) {
  const tests::TemporaryFolder folder;
  const std::filesystem::path path = folder / "new" / "winners.json";
  {
    std::vector<std::jthread> writers;
    for (int workers = 1; workers <= 4; ++workers) {
      writers.emplace_back([&path, workers] {
        for (const char* kernel : {"a", "b", "c"})
          update_tuning_file(path, {{{.workers = workers, .kernel = kernel}, {{{"span", 8}}}}});
      });
    }
  }
  EXPECT_EQ(read_tuning_file(path).size(), 12);
  update_tuning_file(path, {{{.workers = 1, .kernel = "a"}, {}}});
  EXPECT_EQ(read_tuning_file(path).size(), 11);
}

/// The device's own, with two more choices, of which one leaves work undone.
class FaultyRules final : public DeviceRules {
 public:
  explicit FaultyRules(std::unique_ptr<DeviceRules> rules) : rules_(std::move(rules)) {}

  std::variant<ScheduledKernel, schedulers::LibraryMatmul> schedule(
      passes::LoweredGroup& group, Choices& choices) const override {
    ScheduledKernel result = std::get<ScheduledKernel>(rules_->schedule(group, choices));
    result.tasks = result.tasks - choices.choose("skips", 0, {1});
    result.grain = result.grain + choices.choose("harmless", 0, {1});
    return result;
  }

  Costs costs() const override { return rules_->costs(); }
  std::optional<passes::Refusal> refuse(const passes::LoweredGroup& group) const override {
    return rules_->refuse(group);
  }
  std::int64_t reduction_parts(const passes::ReductionSize& size) const override {
    return rules_->reduction_parts(size);
  }
  const schedulers::AttentionRules& attention() const override { return rules_->attention(); }

 private:
  std::unique_ptr<DeviceRules> rules_;
};

class Tuner : public testing::Test {
 protected:
  static std::vector<Trial> trials_of(const std::function<void()>& work, bool is_faulty = false) {
    work();
    RunCapture capture;
    work();
    std::vector<Trial> trials;
    for (CapturedRun& run : capture.take()) {
      auto rules = schedulers::rules_for(run.target->description());
      if (is_faulty) rules = std::make_unique<FaultyRules>(std::move(rules));
      trials.emplace_back(std::move(run), std::move(rules));
    }
    return trials;
  }

  /// Each kernel takes a second, or `seconds` with this choice, while the rest take `rest`.
  static Stopwatch favouring(const std::string& name, std::int64_t value, double seconds = 0.5,
                             double rest = 0) {
    return [=](const Trial& trial, const Trial::Variant& variant) {
      TrialTimes times;
      for (const auto& [key, kernel] : trial.kernels()) {
        const auto found = variant.assignment.find(key);
        const bool is_favoured = found != variant.assignment.end() &&
                                 found->second.contains(name) && found->second.at(name) == value;
        times.kernels[key] = is_favoured ? seconds : 1;
        times.total += is_favoured ? seconds + rest : 1;
      }
      return times;
    };
  }

  Tensor sums() const { return graph({x})[0]; }
  std::vector<Trial> trials(bool is_faulty = false) const {
    return trials_of([&] { sums(); }, is_faulty);
  }
  std::string library() const {
    return ir::read_file(write_library(graph, folder / "out", "sums").archive);
  }

  static constexpr double ample = 1e6;
  const tests::DefaultDevice device{Device::cpu()};
  const tests::TemporaryFolder folder;
  const std::filesystem::path file = folder / "winners.json";
  const tests::ChangedSettings changed{[&](Settings& wanted) { wanted.tuning_file = file; }};
  const Tensor x = reshape(astype(arange(6 * 300), f32), {6, 300}) / 64;
  const Graph graph = trace([](const Tensor& v) { return sum(v * v, 1); }, {{"v", f32, {6, 300}}});
};

TEST_F(Tuner, AWinnerFeedsCompiledFunctionsAndLibraries) {
  const Tensor expected = sums();
  const std::string explained = explain(graph);
  const std::string untuned = library();

  const TuneReport report = tune(trials(), ample, favouring("vectors", 4));
  ASSERT_EQ(report.kernels.size(), 1);
  EXPECT_EQ(describe_choices(report.kernels[0].choices), "vectors=4");
  EXPECT_EQ(report.tuned_seconds, 0.5 * report.default_seconds);
  EXPECT_TRUE(report.is_complete);
  EXPECT_THAT(report.faults, testing::IsEmpty());
  EXPECT_THAT(to_string(report), AllOf(HasSubstr("2.00 times"), HasSubstr("vectors=4")));
  EXPECT_EQ(read_tuning_file(file).size(), 1);

  const Stats before = stats();
  const Tensor tuned = sums();
  sums();
  EXPECT_EQ(stats().plans_built + stats().plans_loaded,
            before.plans_built + before.plans_loaded + 1);
  EXPECT_TRUE(tests::is_close(tuned, expected));
  EXPECT_NE(explain(graph), explained);
  EXPECT_TRUE(library() != untuned);

  const tests::ChangedSettings off([](Settings& wanted) { wanted.tuning_file = "/dev/null"; });
  EXPECT_EQ(explain(graph), explained);
  EXPECT_TRUE(library() == untuned);
}

TEST_F(Tuner, AWinnerIsForItsSizesAndItsDevice) {
  const Graph longer = trace([](const Tensor& v) { return sum(v * v, 1); }, {{"v", f32, {6, 301}}});
  const std::string explained = explain(longer);
  tune(trials(), ample, favouring("vectors", 4));
  EXPECT_EQ(explain(longer), explained);

  schedulers::DeviceDescription other = describe(Device::cpu());
  EXPECT_EQ(stored_winners(other)->choices.size(), 1);
  ++other.workers;
  EXPECT_EQ(stored_winners(other)->choices.size(), 0);
  EXPECT_EQ(stored_winners(other, Workers::any)->choices.size(), 1);
  other.architecture = Architecture::cuda;
  EXPECT_EQ(stored_winners(other, Workers::any)->choices.size(), 0);
}

TEST_F(Tuner, KeepsOnlyWhatIsStillFasterAndMakesTheWholeFaster) {
  const auto winners_after = [&](double budget, const Stopwatch& stopwatch) {
    tune(trials(), budget, stopwatch);
    return read_tuning_file(file).size();
  };
  EXPECT_EQ(winners_after(ample, favouring("vectors", 4, 0.99)), 0);
  EXPECT_EQ(winners_after(ample, favouring("vectors", 4, 0.5, 0.6)), 0);
  EXPECT_EQ(winners_after(0, favouring("vectors", 4)), 0);
  EXPECT_EQ(winners_after(ample, favouring("vectors", 4)), 1);
  EXPECT_EQ(winners_after(0, favouring("vectors", 4)), 1);
  EXPECT_EQ(winners_after(0, favouring("vectors", 4, 2)), 0);
}

TEST_F(Tuner, DropsAndReportsAFasterCandidateThatIsWrong) {
  const TuneReport report = tune(trials(true), ample, favouring("skips", 1));
  EXPECT_THAT(report.faults, testing::ElementsAre(HasSubstr("skips=1 differs from the default")));
  EXPECT_THAT(read_tuning_file(file), testing::IsEmpty());
}

class TunerOnDevice : public Tuner, public testing::WithParamInterface<Device> {};
INSTANTIATE_TEST_SUITE_P(Devices, TunerOnDevice,
                         testing::Values(Device::cpu(), Device::cuda(), Device::vulkan()),
                         [](const auto& test) { return tests::device_name(test.param); });

TEST_P(TunerOnDevice, ChecksKernelsThatWorkInPlaceOrInLoopsAndBranches) {
  if (!sinter::is_available(GetParam())) GTEST_SKIP() << "the device is not available";
  const tests::DefaultDevice chosen(GetParam());
  const auto grow = [](const Tensor& v) { return v + sum(v, 1, keep_dims) / 512; };
  Tensor total = x.to(GetParam());
  const auto step = compile(
      [&](const Tensor& is_on) {
        total = grow(total);
        Tensor looped = while_loop([](const Tensor& v) { return max(v) < 1e3; }, grow, total);
        return cond(is_on, [&] { return looped * 3; }, [&] { return looped; });
      },
      State(total));
  const std::vector<Trial> found = trials_of([&] { step(tensor(true)); }, true);
  ASSERT_EQ(found.size(), 1);
  Assignment right;
  Assignment wrong;
  for (const auto& [key, seconds] : found[0].time(found[0].build({})).kernels) {
    right[key] = {{"harmless", 1}};
    wrong[key] = {{"skips", 1}};
  }
  ASSERT_GE(wrong.size(), 3);
  EXPECT_THAT(found[0].check(right), testing::IsEmpty());
  EXPECT_EQ(found[0].check(wrong).size(), wrong.size());
}

TEST_F(Tuner, TunesAroundSizesThatDataDecide) {
  const auto large_sums = compile([](const Tensor& v) {
    const Tensor all = sum(v * v, 1);
    return exp(all[all > 9000] / 1e5);
  });
  const Tensor expected = large_sums(x);
  const TuneReport report = tune(trials_of([&] { large_sums(x); }), ample, favouring("vectors", 4));
  EXPECT_THAT(report.faults, testing::IsEmpty());
  EXPECT_THAT(read_tuning_file(file), testing::Not(testing::IsEmpty()));
  EXPECT_TRUE(tests::is_close(large_sums(x), expected));
}

TEST_F(Tuner, AdvancesStateOnlyByTheCallsOfTheWork) {
  Tensor total = zeros({6});
  const auto add = [&](const Tensor& v) { total = total + sum(v, 1); };
  const auto step = compile(add, State(total));
  const TuneReport report = sinter::tune([&] { step(ones({6, 300})); }, {.seconds = 30});
  EXPECT_GT(report.kernels.at(0).candidates, 0);
  EXPECT_THAT(report.faults, testing::IsEmpty());
  EXPECT_EQ(report.file, file);
  EXPECT_EQ(total.to_vector<float>(), std::vector<float>(6, 600));

  const Graph counter = trace([&](const Tensor& v) { return add(v), total; },
                              {{"v", f32, {6, 300}}}, {.state = State(total)});
  sinter::tune(counter, {ones({6, 300})}, {.seconds = 0});
  EXPECT_EQ(counter({ones({6, 300})})[0].to_vector<float>(), std::vector<float>(6, 900));
}

TEST_F(Tuner, SaysWhyItCannotTune) {
  const auto work = [&] { sums(); };
  EXPECT_TRUE(fails_with([&] { sinter::tune(work, {.seconds = -1}); }, {"budget", "-1"}));
  EXPECT_TRUE(fails_with([&] { sinter::tune([&] { std::ignore = x * 2; }); }, {"no kernels"}));
  {
    const Profiler profiler;
    EXPECT_TRUE(fails_with([&] { sinter::tune(work); }, {"profiler"}));
  }
  const tests::ChangedSettings off([](Settings& wanted) { wanted.tuning_file = "/dev/null"; });
  EXPECT_TRUE(fails_with([&] { sinter::tune(work); }, {"/dev/null", "not a regular file"}));
}

}  // namespace
}  // namespace sinter::targets
