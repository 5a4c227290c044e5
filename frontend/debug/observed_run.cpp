#include "frontend/debug/observed_run.h"

#include "frontend/debug/compile_log.h"
#include "frontend/debug/finite_check.h"
#include "frontend/debug/kernel_check.h"
#include "frontend/debug/recording.h"
#include "frontend/debug/remote_profile.h"
#include "graph/support/hooked.h"
#include "targets/wire/protocol.h"

namespace sinter::debug {
namespace {

using Arguments = std::span<const targets::Argument>;

std::vector<ir::StoragePtr> run_timed_by_server(Device device, const ir::Graph& graph,
                                                Arguments arguments, const ir::Bindings& bindings) {
  std::string profile;
  const Hooked hooked(targets::remote::wanted_profile, profile);
  std::vector<ir::StoragePtr> outputs =
      executable_for(device, graph)->run(graph, arguments, bindings);
  Recording::add_to_all(device, hash_of(graph, ir::hash_of_origins(graph), device.index()),
                        profile_from_text(profile));
  return outputs;
}

std::vector<ir::StoragePtr> run_timed(const ObservedPlan& plan, const ir::Graph& graph,
                                      Arguments arguments, const ir::Bindings& bindings) {
  targets::RunTimes times{plan.step_names, {}};
  const Hooked hooked(targets::wanted_times, times);
  std::vector<ir::StoragePtr> outputs = plan.executable->run(graph, arguments, bindings);
  Recording::add_to_all(plan, times, bindings);
  return outputs;
}

std::vector<ir::StoragePtr> run_planned(Device device, const ir::Graph& graph, Arguments arguments,
                                        const ir::Bindings& bindings, const Settings& wanted) {
  if (!wanted.profile.empty()) Recording::open_until_exit();
  if (ir::traits_of(device).is_remote && open_recordings != 0)
    return run_timed_by_server(device, graph, arguments, bindings);
  if (!ir::traits_of(device).has_plans)
    return executable_for(device, graph)->run(graph, arguments, bindings);
  const std::shared_ptr<const ObservedPlan> plan = observed_plan(device, graph, wanted);
  std::vector<ir::StoragePtr> outputs = open_recordings != 0
                                            ? run_timed(*plan, graph, arguments, bindings)
                                            : plan->executable->run(graph, arguments, bindings);
  if (wanted.check_kernels)
    check_kernels(*plan, arguments, std::span(outputs).subspan(graph.outputs.size()), bindings);
  return outputs;
}

}  // namespace

std::shared_ptr<const targets::Executable> executable_for(Device device, const ir::Graph& graph) {
  const CompileLogEntry entry(device, graph, settings());
  auto executable = targets::target_for(device).executable_for(graph);
  entry.write();
  return executable;
}

std::vector<ir::StoragePtr> run(Device device, const ir::Graph& graph, Arguments arguments,
                                const ir::Bindings& bindings) {
  const Settings& wanted = settings();
  if (!is_observed(wanted)) return executable_for(device, graph)->run(graph, arguments, bindings);

  // With a second handle, state is not updated in place, so a check finds it as it was.
  std::vector<targets::Argument> held;
  if (wanted.check_finite || wanted.check_kernels) held.assign(arguments.begin(), arguments.end());
  std::vector<ir::StoragePtr> outputs;
  if (wanted.check_finite) {
    const FiniteCheck check(graph);
    outputs = run_planned(device, check.counting_graph(), arguments, bindings, wanted);
    check.raise(device, std::span(outputs).subspan(graph.outputs.size()), bindings);
  } else {
    outputs = run_planned(device, graph, arguments, bindings, wanted);
  }
  outputs.resize(graph.outputs.size());
  return outputs;
}

}  // namespace sinter::debug
