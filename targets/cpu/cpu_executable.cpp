#include "targets/cpu/cpu_executable.h"

#include <cstring>
#include <optional>

#include "graph/support/fail.h"
#include "targets/counters.h"
#include "targets/cpu/host_cpu.h"
#include "targets/cpu/host_memory.h"
#include "targets/cpu/team.h"
#include "targets/run/bad_index.h"

namespace sinter::targets {
namespace {

class HostMemory final : public DeviceMemory {
 public:
  bool can_use(const ir::Storage& storage) const override { return storage.is_on_host(); }
  ir::StoragePtr allocate(std::size_t bytes) override { return allocate_pooled(bytes); }
  ir::StoragePtr duplicate(const ir::Storage& storage, std::size_t bytes) override {
    return copy_to_host({static_cast<const std::byte*>(storage.address()), bytes});
  }
};

/// False if there was nothing to do.
bool launch(schedulers::CpuKernel kernel, const PreparedLaunch& step, const Frame& frame,
            Team& team) {
  const std::int64_t tasks = frame.integer(step.tasks);
  if (tasks <= 0) return false;
  SmallArray<std::uint64_t> arguments(step.arguments.size());
  for (std::size_t i = 0; i < step.arguments.size(); ++i) {
    arguments[i] = frame.bits(step.arguments[i]);
  }
  const int code = team.run({.kernel = kernel,
                             .arguments = arguments.data(),
                             .scratch = frame.pointer(step.scratch),
                             .scratch_bytes = frame.integer(step.scratch_bytes),
                             .tasks = tasks,
                             .grain = std::max<std::int64_t>(frame.integer(step.grain), 1)});
  if (code != 0) fail_internal("a kernel failed with code {}", code);
  return true;
}

}  // namespace

CpuExecutable::CpuExecutable(const ir::Graph& graph, const Plan& plan, int workers,
                             std::vector<schedulers::CpuKernel> kernels,
                             std::shared_ptr<const void> code)
    : plan_(plan, graph), workers_(workers), kernels_(std::move(kernels)), code_(std::move(code)) {
  for (const Step& step : plan.steps) {
    if (std::holds_alternative<MatmulCall>(step)) fail_internal("a CPU plan calls a library");
  }
}

std::vector<ir::StoragePtr> CpuExecutable::run(const ir::Graph& graph,
                                               std::span<const Argument> arguments,
                                               const ir::Bindings& bindings) const {
  HostMemory memory;
  Frame frame(plan_.frame_slots());
  std::vector<ir::StoragePtr> held = plan_.start(graph, arguments, bindings, memory, frame);
  std::optional<HostPool::Block> arena;
  if (plan_.uses_arena()) {
    // An empty buffer at the very end may still have its first element read.
    arena.emplace(host_pool(), plan_.arena_bytes(frame) + sizeof(std::uint64_t));
    frame.set(PreparedPlan::arena_slot, arena->address());
  }
  run_steps(graph, frame);
  return plan_.finish(std::move(held));
}

void CpuExecutable::run_steps(const ir::Graph& graph, Frame& frame) const {
  const DefaultFloatMode float_mode;
  Team team(workers_);
  alignas(64) std::int32_t status = 0;
  frame.set(PreparedPlan::status_slot, &status);
  std::int64_t launched = 0;
  for (const PreparedStep& step : plan_.steps()) {
    if (const auto* kernel = std::get_if<PreparedLaunch>(&step)) {
      if (launch(kernels_[kernel->kernel], *kernel, frame, team)) ++launched;
      if (status != 0) break;
    } else {
      const auto& copy = std::get<PreparedCopy>(step);
      std::memcpy(frame.pointer(copy.destination), frame.pointer(copy.source),
                  frame.bits(copy.bytes));
    }
  }
  counters.kernels_launched.add(launched);
  if (status == 0) return;
  const auto node = static_cast<ir::NodeId>(status) - 1;
  if (node >= graph.size()) fail_internal("a kernel blames node {} for a bad index", node);
  throw Error(bad_index_message(ir::describe(graph[node])));
}

}  // namespace sinter::targets
