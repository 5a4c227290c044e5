#include "targets/cpu/cpu_executable.h"

#include <optional>

#include "graph/support/fail.h"
#include "targets/collective/host_exchanges.h"
#include "targets/cpu/libraries/host_library.h"
#include "targets/cpu/team.h"
#include "targets/host/counters.h"
#include "targets/host/host_cpu.h"
#include "targets/host/host_memory.h"
#include "targets/program/bad_index.h"
#include "targets/run/run_steps.h"

namespace sinter::targets {
namespace {

class HostMemory final : public DeviceMemory {
 public:
  bool can_use(const ir::Storage& storage) const override { return storage.is_on_host(); }
  runtime::Address argument_address(const ir::Storage& argument) override {
    return reinterpret_cast<std::uintptr_t>(argument.is_replaceable()
                                                ? loans_.emplace_back(argument.borrow()).get()
                                                : argument.address());
  }
  runtime::Address address_to_fill(ir::Storage& storage) override {
    return reinterpret_cast<std::uintptr_t>(storage.address_to_fill());
  }
  ir::StoragePtr allocate(std::size_t bytes) override { return allocate_pooled(bytes); }
  ir::StoragePtr duplicate(const ir::Storage& storage, std::size_t bytes) override {
    return copy_to_host({static_cast<const std::byte*>(storage.peek().get()), bytes});
  }

 private:
  std::vector<ir::Storage::Loan> loans_;
};

class CpuRunner final : public StepRunner {
 public:
  CpuRunner(std::span<const schedulers::CpuKernel> kernels, Frame& frame, int workers,
            schedulers::AlgorithmLibraries libraries)
      : kernels_(kernels), libraries_(libraries), team_(workers) {
    frame[PreparedPlan::status_slot] = reinterpret_cast<std::uintptr_t>(&status_);
  }

  void launch(const runtime::Launch& launch) override {
    if (launch.tasks() <= 0) return;
    const int code = team_.run({.kernel = kernels_[launch.kernel()],
                                .arguments = launch.arguments(),
                                .scratch = runtime::pointer_to<std::byte>(launch.scratch()),
                                .scratch_bytes = static_cast<std::int64_t>(launch.scratch_bytes()),
                                .tasks = launch.tasks(),
                                .grain = launch.grain()});
    fence_stores();
    if (code != 0) fail_internal("a kernel failed with code {}", code);
    ++launched_;
  }
  void claim(const ClaimCall& step, const std::uint64_t* operands) override {
    const auto algorithm =
        sized_algorithm(step, operands + step.operands.size() + step.results.size());
    if (!algorithm) return;
    dynamic_cast<const HostLibrary&>(
        schedulers::library_named(libraries_, std::get<AlgorithmClaim>(step.claim).library))
        .run(*algorithm, algorithm_addresses(step, operands), team_);
    ++launched_;
  }
  void copy(runtime::Address destination, runtime::Address source, std::uint64_t bytes) override {
    runtime::HostTransfers::copy(destination, source, bytes);
  }
  void download(runtime::Download& download) override {
    runtime::HostTransfers::download(download);
  }
  void start(const ir::Exchange& exchange, const void* source, void* destination) override {
    exchanges_.start(exchange, source, destination);
  }
  void await(const Await& step) override { exchanges_.await(step); }

  void finish(const ir::Graph& graph) const {
    counters.kernels_launched.add(launched_);
    if (status_.word != 0) raise_bad_index(all_suspects(graph), status_);
  }

 private:
  alignas(64) Status status_;
  std::span<const schedulers::CpuKernel> kernels_;
  schedulers::AlgorithmLibraries libraries_;
  std::int64_t launched_ = 0;
  const DefaultFloatMode float_mode_;
  Team team_;
  HostExchanges exchanges_;
};

}  // namespace

CpuExecutable::CpuExecutable(const ir::Graph& graph, const Plan& plan, int workers,
                             std::vector<schedulers::CpuKernel> kernels,
                             std::shared_ptr<const void> code,
                             schedulers::AlgorithmLibraries libraries)
    : plan_(plan, graph, {}),
      workers_(workers),
      libraries_(libraries),
      kernels_(std::move(kernels)),
      code_(std::move(code)) {
  if (plan_.has_products) fail_internal("a CPU plan calls a library");
}

std::vector<ir::StoragePtr> CpuExecutable::run(const ir::Graph& graph,
                                               std::span<const Argument> arguments,
                                               const ir::Bindings& bindings) const {
  HostMemory memory;
  Call call(plan_, graph, arguments, bindings, memory);
  Frame& frame = call.frame();
  std::optional<HostPool::Block> arena;
  if (plan_.uses_arena) {
    // An empty buffer at the very end may still have its first element read.
    arena.emplace(host_pool(), call.arena_bytes() + sizeof(std::uint64_t));
    frame[runtime::arena] = reinterpret_cast<std::uintptr_t>(arena->address());
  }
  CpuRunner runner(kernels_, frame, workers_, libraries_);
  try {
    int status = 0;
    if (RunTimes* times = wanted_times) {
      HostClock clock;
      status = run_timed_steps(call, runner, *times, clock);
    } else {
      status = run_steps(call, frame, runner);
    }
    runner.finish(graph);
    if (status != 0) call.raise_if_bad_size(status, frame);
  } catch (...) {
    call.note_overwritten();
    throw;
  }
  return call.finish();
}

}  // namespace sinter::targets
