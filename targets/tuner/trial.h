#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "schedulers/rules/device_rules.h"
#include "targets/cache/captured_runs.h"
#include "targets/cache/compiling_target.h"
#include "targets/plan/build_plan.h"

namespace sinter::targets {

/// Choices by `tuning_key`. Every other kernel has its default schedule.
using Assignment = std::map<std::string, schedulers::Choices::Settled>;

/// Of one run, in seconds.
struct TrialTimes {
  double total = 0;
  /// By `tuning_key`, for the kernels that have choices and ran.
  std::map<std::string, double> kernels;
};

/// Runs a captured graph with other schedules for some kernels. They run in their places among the
/// rest, so they meet the data and the state of the caches that they will meet in use.
class Trial {
 public:
  struct Kernel {
    std::string name;
    std::string loops;
    std::vector<int> steps;
  };
  /// What the rules make of some choices.
  struct Outcome {
    std::vector<schedulers::Choices::Offer> offers;
    /// Equal for choices that lead to the same launch. Empty if they lead to a library.
    std::optional<Hash> launch;
  };
  /// A plan that is ready to run.
  struct Variant {
    Assignment assignment;
    std::shared_ptr<const Executable> executable;
  };

  /// `rules` schedule the candidates.
  Trial(CapturedRun run, std::unique_ptr<schedulers::DeviceRules> rules);

  const CapturedRun& run() const { return run_; }
  /// Those that have choices, by `tuning_key`.
  const std::map<std::string, Kernel>& kernels() const { return kernels_; }
  Outcome outcome_of(const std::string& kernel, const schedulers::Choices::Settled& choices) const;

  /// Throws if a kernel does not compile.
  Variant build(const Assignment& assignment) const;
  TrialTimes time(const Variant& variant) const;
  /// For each kernel whose results are not those of its default schedule, says how they differ.
  /// Both get the same operands, and the plan goes on from the default's results.
  std::map<std::string, std::string> check(const Assignment& assignment) const;

 private:
  class CheckWriter;

  const BuiltPlan::Site& site_of(int step) const;
  /// Step `step` under `choices`. Adds its code and its scratch to `into`.
  KernelLaunch relaunch(int step, const schedulers::Choices::Settled& choices,
                        BuiltPlan& into) const;
  BuiltPlan default_plan() const { return {built_.plan, built_.sources}; }
  std::vector<double> step_seconds(const Executable& executable) const;

  CapturedRun run_;
  std::unique_ptr<schedulers::DeviceRules> rules_;
  BuiltPlan built_;
  std::map<std::string, Kernel> kernels_;
};

}  // namespace sinter::targets
