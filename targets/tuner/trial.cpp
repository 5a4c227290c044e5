#include "targets/tuner/trial.h"

#include <algorithm>

#include "graph/support/fail.h"
#include "graph/support/overloaded.h"
#include "graph/types/symbolic.h"
#include "passes/rewriter.h"
#include "targets/profile/kernel_summary.h"
#include "targets/profile/step_timer.h"
#include "targets/run/difference.h"
#include "targets/target.h"

namespace sinter::targets {
namespace {

using schedulers::Choices;
using schedulers::ScheduledKernel;

std::string loops_of(const passes::LoweredGroup& group, const schedulers::Schedule& schedule) {
  Shape extents;
  for (int axis = 0; axis < group.kernel.axes(); ++axis) extents.push_back(group.dim(axis));
  return text("{} {}", name_of(schedule), to_string(extents));
}

/// Then what the launch writes cannot be set aside to be compared.
bool has_found_sizes(const KernelLaunch& launch) {
  return ir::has_found_symbol(launch.scratch_bytes) || ir::has_found_symbol(launch.tasks) ||
         std::ranges::any_of(launch.buffers,
                             [](const BufferUse& use) { return ir::has_found_symbol(use.bytes); });
}

/// Puts each of `replacements` in the place of one step, and widens the loops and branches around.
void replace_steps(std::vector<Step>& steps, const std::map<int, std::vector<Step>>& replacements) {
  const auto widened = [&](int first, int count) {
    int added = 0;
    for (const auto& [step, replacement] : replacements) {
      if (step >= first && step < first + count) added += static_cast<int>(replacement.size()) - 1;
    }
    return count + added;
  };
  std::vector<Step> result;
  for (int step = 0; step < std::ssize(steps); ++step) {
    if (const auto found = replacements.find(step); found != replacements.end()) {
      result.insert(result.end(), found->second.begin(), found->second.end());
      continue;
    }
    std::visit(Overloaded{[&](Repeat& loop) { loop.steps = widened(step + 1, loop.steps); },
                          [&](While& loop) { loop.steps = widened(step + 1, loop.steps); },
                          [&](Branch& branch) {
                            branch.otherwise_steps =
                                widened(step + 1 + branch.then_steps, branch.otherwise_steps);
                            branch.then_steps = widened(step + 1, branch.then_steps);
                          },
                          [](const auto&) {}},
               result.emplace_back(std::move(steps[step])));
  }
  steps = std::move(result);
}

}  // namespace

/// Makes a plan that runs each candidate and its default side by side, and hands out their results.
class Trial::CheckWriter {
 public:
  struct Pair {
    std::string kernel;
    DType dtype = f32;
    std::int64_t bytes = 0;
    /// Among the outputs. The default's follows.
    std::size_t candidate = 0;
  };

  explicit CheckWriter(const Trial& trial)
      : graph(trial.run_.graph), built(trial.default_plan()), trial_(trial) {}

  void add(const std::string& kernel, int step, const Choices::Settled& choices) {
    const Step usual = trial_.built_.plan.steps[step];
    const std::vector<BufferUse>& uses = std::get<KernelLaunch>(usual).buffers;
    const Buffer filler{Buffer::Allocation::input, static_cast<int>(graph.inputs.size()), 0};
    std::vector<Step> save;
    std::vector<Step> restore;
    std::vector<Step> blank;
    std::vector<Step> keep_candidate;
    std::vector<Step> keep_default;
    for (std::size_t i = 0; i < uses.size(); ++i) {
      const Buffer& buffer = uses[i].buffer;
      if (!uses[i].is_written || buffer.allocation == Buffer::Allocation::status) continue;
      const std::int64_t bytes = trial_.run_.bindings.evaluate(uses[i].bytes);
      pairs.push_back(
          {kernel, trial_.site_of(step).group.kernel.buffers[i], bytes, graph.outputs.size()});
      keep_candidate.emplace_back(Copy{buffer, add_output(bytes), bytes});
      keep_default.emplace_back(Copy{buffer, add_output(bytes), bytes});
      const Buffer saved = add_output(bytes);
      save.emplace_back(Copy{buffer, saved, bytes});
      restore.emplace_back(Copy{saved, buffer, bytes});
      // Memory may hold the right values from an earlier run, and hide that they were not written.
      blank.emplace_back(Copy{uses[i].is_read ? saved : filler, buffer, bytes});
      filler_bytes = std::max(filler_bytes, bytes);
    }
    const std::vector<Step> candidate{trial_.relaunch(step, choices, built)};
    const std::vector<Step> reference{usual};
    std::vector<Step>& steps = replacements_[step];
    for (const std::vector<Step>& part : {save, blank, candidate, keep_candidate, blank, reference,
                                          keep_default, restore, reference}) {
      steps.insert(steps.end(), part.begin(), part.end());
    }
  }

  void finish() {
    graph.add_input("", ir::InputKind::argument, {u8, {filler_bytes}});
    replace_steps(built.plan.steps, replacements_);
  }

  ir::Graph graph;
  BuiltPlan built;
  std::vector<Pair> pairs;
  /// Of one more input, which is what buffers hold before they are written.
  std::int64_t filler_bytes = 1;

 private:
  Buffer add_output(std::int64_t bytes) {
    graph.add_output("", passes::Builder(graph, {}).full({u8, {bytes}}, 0));
    built.plan.results.emplace_back(bytes);
    return built.plan.outputs.emplace_back(
        Buffer{Buffer::Allocation::result, static_cast<int>(built.plan.results.size()) - 1, 0});
  }

  const Trial& trial_;
  std::map<int, std::vector<Step>> replacements_;
};

Trial::Trial(CapturedRun run, std::unique_ptr<schedulers::DeviceRules> rules)
    : run_(std::move(run)),
      rules_(std::move(rules)),
      built_(build_plan(run_.graph, run_.target->description(),
                        {.winners = std::make_shared<const Winners>(), .keeps_sites = true})) {
  for (const FusionReport::Group& group : built_.report.groups) {
    for (int step = group.first_step; step < group.end_step; ++step) {
      if (std::holds_alternative<Collective>(built_.plan.steps[step]))
        fail("it would repeat a collective, which the other ranks do not expect");
      if (std::holds_alternative<Print>(built_.plan.steps[step]))
        fail("it would repeat a debug_print");
      const auto* launch = std::get_if<KernelLaunch>(&built_.plan.steps[step]);
      if (launch == nullptr || launch->site == passes::none || has_found_sizes(*launch)) continue;
      const BuiltPlan::Site& site = site_of(step);
      Kernel& kernel = kernels_[site.key];
      kernel.steps.push_back(step);
      if (kernel.steps.size() > 1) continue;
      kernel.name = kernel_name(built_.report.graph, group);
      kernel.loops = loops_of(site.group, built_.sources[launch->kernel].schedule);
    }
  }
  std::erase_if(kernels_, [&](const auto& entry) {
    return std::ranges::all_of(outcome_of(entry.first, {}).offers,
                               [](const Choices::Offer& offer) { return offer.others.empty(); });
  });
}

const BuiltPlan::Site& Trial::site_of(int step) const {
  return built_.sites[std::get<KernelLaunch>(built_.plan.steps[step]).site];
}

Trial::Outcome Trial::outcome_of(const std::string& kernel, const Choices::Settled& choices) const {
  passes::LoweredGroup group = site_of(kernels_.at(kernel).steps[0]).group;
  Choices asked(choices);
  const auto result = rules_->schedule(group, asked);
  const auto* scheduled = std::get_if<ScheduledKernel>(&result);
  if (scheduled == nullptr) return {asked.offers(), std::nullopt};
  return {asked.offers(), hash_of(std::string_view(tuning_key(group)), scheduled->schedule,
                                  scheduled->tasks, scheduled->grain, scheduled->threads)};
}

KernelLaunch Trial::relaunch(int step, const Choices::Settled& choices, BuiltPlan& into) const {
  const schedulers::DeviceDescription& device = run_.target->description();
  passes::LoweredGroup group = site_of(step).group;
  Choices asked(choices);
  const auto result = rules_->schedule(group, asked);
  const auto* scheduled = std::get_if<ScheduledKernel>(&result);
  KernelLaunch launch = std::get<KernelLaunch>(built_.plan.steps[step]);
  if (scheduled == nullptr || group.buffers.size() != launch.buffers.size())
    fail_internal("a choice changes more than a kernel's schedule");

  schedulers::KernelSource source = built_.sources[launch.kernel];
  source.kernel = std::move(group.kernel);
  source.schedule = scheduled->schedule;
  std::vector<Hash>& known = into.plan.kernels;
  launch.kernel = static_cast<int>(std::ranges::find(known, hash_of(source)) - known.begin());
  if (launch.kernel == std::ssize(known)) {
    known.push_back(hash_of(source));
    into.sources.push_back(std::move(source));
  }
  launch.scalars = std::move(group.scalars);
  launch.tasks = scheduled->tasks;
  launch.grain = scheduled->grain;
  launch.threads = scheduled->threads;
  launch.scratch_bytes = scheduled->scratch_bytes;
  if (device.is_gpu() || launch.scratch_bytes == 0) return launch;

  // All candidates share the room behind the default plan's arena.
  const auto aligned = [&](const Dim& bytes) {
    return ir::round_up(run_.bindings.evaluate(bytes), passes::arena_alignment);
  };
  launch.scratch_bytes = aligned(launch.scratch_bytes);
  launch.scratch = {Buffer::Allocation::arena, 0, aligned(built_.plan.arena_bytes)};
  into.plan.arena_bytes = max(aligned(into.plan.arena_bytes),
                              launch.scratch.offset + launch.scratch_bytes * device.workers);
  return launch;
}

Trial::Variant Trial::build(const Assignment& assignment) const {
  BuiltPlan variant = default_plan();
  for (const auto& [key, kernel] : kernels_) {
    const auto found = assignment.find(key);
    // The others move too, so that all use one scratch, as in a plan that is built anew.
    for (const int step : kernel.steps) {
      variant.plan.steps[step] =
          relaunch(step, found == assignment.end() ? Choices::Settled() : found->second, variant);
    }
  }
  CompilingTarget& target = *run_.target;
  return {assignment, target.make_executable(run_.graph, variant.plan, target.kernels_of(variant))};
}

std::vector<double> Trial::step_seconds(const Executable& executable) const {
  const std::vector<const char*> names(built_.plan.steps.size(), "tuning");
  RunTimes times{names, {}};
  struct Restore {
    RunTimes* outer;
    ~Restore() { wanted_times = outer; }
  };
  const Restore restore{std::exchange(wanted_times, &times)};
  executable.run(run_.graph, run_.arguments, run_.bindings);
  std::vector<double> seconds(names.size());
  // A step that ran counts for something, however coarse the clock is.
  for (const TimedStep& timed : times.steps)
    seconds[timed.step] += 1e-9 * static_cast<double>(std::max(timed.end - timed.begin, {1}));
  return seconds;
}

TrialTimes Trial::time(const Variant& variant) const {
  const std::vector<double> seconds = step_seconds(*variant.executable);
  TrialTimes times;
  for (const double each : seconds) times.total += each;
  for (const auto& [key, kernel] : kernels_) {
    for (const int step : kernel.steps) {
      if (seconds[step] > 0) times.kernels[key] += seconds[step];
    }
  }
  return times;
}

std::map<std::string, std::string> Trial::check(const Assignment& assignment) const {
  // A launch in a branch that is not taken would show nothing.
  const bool may_skip_steps = std::ranges::any_of(built_.plan.steps, [](const Step& step) {
    return std::holds_alternative<Branch>(step) || std::holds_alternative<While>(step) ||
           std::holds_alternative<Repeat>(step);
  });
  const std::vector<double> seconds = may_skip_steps
                                          ? step_seconds(*build({}).executable)
                                          : std::vector<double>(built_.plan.steps.size());
  CheckWriter writer(*this);
  for (const auto& [key, choices] : assignment) {
    const auto time_of = [&](int step) { return seconds[step]; };
    writer.add(key, std::ranges::max(kernels_.at(key).steps, {}, time_of), choices);
  }
  writer.finish();

  CompilingTarget& target = *run_.target;
  std::vector<Argument> arguments = run_.arguments;
  // In every floating type this is a NaN.
  arguments.push_back({target.upload(std::vector(writer.filler_bytes, std::byte{0xFF}))});
  const std::vector<ir::StoragePtr> outputs =
      target.make_executable(writer.graph, writer.built.plan, target.kernels_of(writer.built))
          ->run(writer.graph, arguments, run_.bindings);

  std::map<std::string, std::string> differences;
  for (const CheckWriter::Pair& pair : writer.pairs) {
    std::string how = difference(pair.dtype, pair.bytes / static_cast<int>(size_of(pair.dtype)),
                                 *transfer(outputs[pair.candidate], Device::cpu()),
                                 *transfer(outputs[pair.candidate + 1], Device::cpu()));
    if (!how.empty()) differences.emplace(pair.kernel, std::move(how));
  }
  return differences;
}

}  // namespace sinter::targets
