#include "frontend/debug/observed_plan.h"

#include <fcntl.h>
#include <unistd.h>

#include <set>

#include "frontend/debug/compile_log.h"
#include "frontend/debug/kernel_check.h"
#include "frontend/debug/pass_dump.h"
#include "graph/support/fail.h"
#include "graph/support/fork.h"
#include "graph/support/intern.h"
#include "graph/support/log.h"
#include "targets/cache/compiling_target.h"
#include "targets/host/counters.h"
#include "targets/host/host_cpu.h"

namespace sinter::debug {
namespace {

constexpr std::size_t max_plans = 256;

Hash key_of(Device device, const ir::Graph& graph, const Settings& wanted) {
  Hasher hasher;
  hasher.add_all(device.kind(), device.index(), graph, wanted.fusion, wanted.check_kernels,
                 wanted.perf_map, std::string_view(wanted.dump_dir),
                 std::string_view(wanted.tuning_file), targets::times_winners_stored.load());
  hasher.add(ir::hash_of_origins(graph));
  return hasher.finish();
}

void name_steps(ObservedPlan& plan) {
  plan.kernels = targets::list_kernels(plan.built.report);
  plan.kernel_of_step.assign(plan.built.plan.steps.size(), static_cast<int>(plan.kernels.size()));
  plan.step_names.assign(plan.built.plan.steps.size(), final_copies);
  for (int number = 0; const targets::ListedKernel& kernel : plan.kernels) {
    const std::string_view scope = kernel.main_operation().origin.scope;
    const char* name = intern(scope.empty() ? kernel.name : text("{} in {}", kernel.name, scope));
    for (int step = kernel.first_step; step < kernel.end_step; ++step) {
      plan.kernel_of_step[step] = number;
      plan.step_names[step] = name;
    }
    ++number;
  }
}

/// Layers of one structure share their code, so it is named without a scope, after the first of
/// them.
void add_to_perf_map(const ObservedPlan& plan, const targets::LoadedKernels& kernels) {
  static auto& mutex = *new Mutex;
  // Holding the code keeps its addresses from being used again under another name.
  static auto& named = *new std::set<std::shared_ptr<const targets::LoadedKernel>>;
  const std::lock_guard lock(mutex);
  std::string lines;
  for (std::size_t step = 0; step < plan.built.plan.steps.size(); ++step) {
    const auto* launch = std::get_if<targets::KernelLaunch>(&plan.built.plan.steps[step]);
    if (launch == nullptr) continue;
    const std::span<const std::byte> code = kernels[launch->kernel]->host_code();
    if (code.empty() || !named.insert(kernels[launch->kernel]).second) continue;
    lines += text("{:x} {:x} sinter: {} [{}]\n", reinterpret_cast<std::uintptr_t>(code.data()),
                  code.size(), on_one_line(plan.kernels[plan.kernel_of_step[step]].name),
                  name_of(plan.built.sources[launch->kernel].schedule));
  }
  // `perf` looks nowhere else. Others can write to that folder, so no link is followed.
  if (!lines.empty()) append_to_file(text("/tmp/perf-{}.map", getpid()), lines, O_NOFOLLOW);
}

std::shared_ptr<const ObservedPlan> build(const Hash& key, Device device, const ir::Graph& graph,
                                          const Settings& wanted) {
  auto& target = dynamic_cast<targets::CompilingTarget&>(targets::target_for(device));
  const CompileLogEntry entry(device, graph, wanted);
  const targets::DefaultFloatMode float_mode;
  auto plan = std::make_shared<ObservedPlan>(ObservedPlan{.key = key, .device = device});

  targets::PlanOptions options{.fuses = wanted.fusion};
  std::optional<PassDump> dump;
  if (!wanted.dump_dir.empty()) {
    dump.emplace(wanted.dump_dir).write("traced", graph);
    options.after_pass = [&](const char* pass, const ir::Graph& result) {
      dump->write(pass, result);
    };
  }
  plan->built = targets::build_plan(graph, target.description(), options);
  targets::counters.plans_built.add();
  if (dump) dump->write(plan->built.report);

  const ir::Graph widened = wanted.check_kernels ? keep_all_results(graph, plan->built) : graph;
  const targets::LoadedKernels kernels = target.kernels_of(plan->built);
  plan->executable = target.make_executable(widened, plan->built.plan, kernels);
  name_steps(*plan);
  if (wanted.perf_map) add_to_perf_map(*plan, kernels);
  entry.write();

  // The plan may outlive the model, and must not keep its weights.
  for (ir::Input& input : plan->built.report.graph.inputs) input.value = nullptr;
  return plan;
}

}  // namespace

std::shared_ptr<const ObservedPlan> observed_plan(Device device, const ir::Graph& graph,
                                                  const Settings& wanted) {
  static auto& plans = *new targets::MemoryCache<const ObservedPlan>(max_plans);
  const Hash key = key_of(device, graph, wanted);
  return plans.get(key, [&] { return build(key, device, graph, wanted); });
}

}  // namespace sinter::debug
