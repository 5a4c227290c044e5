#include "targets/cuda/cuda_executable.h"

#include <algorithm>
#include <optional>

#include "graph/support/settings.h"
#include "targets/cache/code_generator.h"
#include "targets/cuda/event_clock.h"
#include "targets/cuda/libraries/nccl.h"
#include "targets/cuda/replayer.h"
#include "targets/host/counters.h"
#include "targets/program/bad_index.h"

namespace sinter::targets::cuda {
namespace {

/// The status word lies before the arena, in one block, and this keeps the arena aligned.
constexpr std::size_t status_room = 256;
/// Fewer are queued as soon one by one.
constexpr std::size_t fewest_steps_to_replay = 3;

/// A recording holds each turn of each loop, so one that would be too long is not made.
struct CommandCounter {
  static constexpr int most_commands = 1 << 16;

  int launch(const runtime::Launch& /*launch*/) { return count(); }
  int multiply(const runtime::Matmul& /*matmul*/) { return count(); }
  int copy(runtime::Address /*to*/, runtime::Address /*from*/, std::uint64_t /*bytes*/) {
    return count();
  }
  int call(const std::uint64_t* /*operands*/) { return count(); }
  int download(runtime::Download& /*download*/) { return count(); }
  static void reach(std::uint32_t /*step*/) {}
  int count() { return ++commands > most_commands ? 1 : 0; }

  int commands = 0;
};

/// Submits steps to a stream as they come, and waits for the GPU only to read a value.
class StreamRunner final : public StepRunner {
 public:
  StreamRunner(Gpu& gpu, CUstream stream, CommandWriter writer)
      : gpu_(gpu), stream_(stream), writer_(std::move(writer)), exchanges_(gpu.context) {}

  void launch(const runtime::Launch& step) override {
    writer_.launch(step);
    submit();
  }
  void multiply(const runtime::Matmul& step) override {
    writer_.multiply(step);
    submit();
  }
  void claim(const ClaimCall& step, const std::uint64_t* operands) override {
    writer_.claim(step, operands);
    submit();
  }
  void copy(runtime::Address destination, runtime::Address source, std::uint64_t bytes) override {
    enqueue(gpu_, CopyBytes{destination, source, bytes}, stream_);
  }
  void download(runtime::Download& download) override {
    if (download.bytes != 0)
      driver().cuMemcpyDtoHAsync(download.destination, download.source, download.bytes, stream_);
    if (download.status != 0) {
      driver().cuMemcpyDtoHAsync(&download.status_word, download.status,
                                 sizeof download.status_word, stream_);
    }
    driver().cuStreamSynchronize(stream_);
  }
  void start(const ir::Exchange& exchange, const void* source, void* destination) override {
    exchanges_.start(exchange, source, destination);
  }
  void await(const Await& step) override { exchanges_.await(step); }

  void submit() override {
    for (const Command& command : writer_.commands) enqueue(gpu_, command, stream_);
    launches_ += count_kernels(writer_.commands);
    writer_.commands.clear();
  }
  std::int64_t launches() const { return launches_; }

 private:
  Gpu& gpu_;
  CUstream stream_;
  CommandWriter writer_;
  GpuExchanges exchanges_;
  std::int64_t launches_ = 0;
};

class CudaExecutable final : public Executable {
 public:
  CudaExecutable(Gpu& gpu, const ir::Graph& graph, const Plan& plan, const LoadedKernels& kernels)
      : gpu_(gpu),
        plan_(plan, graph, {.runs_behind = true}),
        is_replayed_(plan_.is_foreseeable &&
                     (plan_.has_repeats || plan_.steps >= fewest_steps_to_replay)),
        replayer_(gpu) {
    for (const auto& kernel : kernels) {
      kernels_.push_back(std::static_pointer_cast<const PtxKernel>(kernel));
    }
    if (plan_.uses_status) suspects_ = find_suspects(graph);
    if (plan_.has_products) {
      const Context::Scope scope(gpu.context);
      gpu.matmul.load();
    }
  }

  std::vector<ir::StoragePtr> run(const ir::Graph& graph, std::span<const Argument> arguments,
                                  const ir::Bindings& bindings) const override {
    const Context::Scope scope(gpu_.context);
    Queue& queue = gpu_.context.queue();
    for (const Argument& argument : arguments) {
      const MemoryPool::Block* block = block_of(argument.storage.get());
      if (block != nullptr && gpu_.can_use(*argument.storage)) block->read_on(queue);
    }
    Call call(plan_, graph, arguments, bindings, gpu_);
    Frame& frame = call.frame();
    for (const int output : plan_.written_outputs) {
      if (const ir::StoragePtr& storage = call.output(output))
        static_cast<GpuStorage&>(*storage).block.write_on(queue);
    }

    // Threads may share a stream, so each run has its own of these.
    std::optional<MemoryPool::Block> arena;
    Workspace workspace(gpu_.pool, queue);
    if (plan_.uses_arena || plan_.uses_status) {
      // An empty buffer at the very end may still have its first element read.
      arena.emplace(gpu_.pool, status_room + call.arena_bytes() + sizeof(std::uint64_t), queue);
      if (plan_.uses_status) frame[PreparedPlan::status_slot] = arena->pointer();
      frame[runtime::arena] = arena->pointer() + status_room;
    }
    if (plan_.has_products || plan_.has_claims) {
      // Equal frames must mean equal commands.
      frame[PreparedPlan::device_slot] = settings().tf32 ? 1 : 0;
      frame[PreparedPlan::workspace_slot] = workspace.with_room_for(workspace_bytes(frame));
    }
    IndexChecks checks = inherited_checks(arguments);
    try {
      const int status = replay(call, workspace, queue) ? 0 : submit(call, workspace, queue);
      if (plan_.uses_status) {
        checks.push_back(std::make_shared<StatusCheck>(
            gpu_.context, gpu_.status_words, frame[PreparedPlan::status_slot], graph, suspects_));
      }
      return finish_checked(call, status, std::move(checks),
                            [&] { driver().cuStreamSynchronize(queue.stream()); });
    } catch (...) {
      call.note_overwritten();
      throw;
    }
  }

 private:
  static CopyBytes clear_status(const Frame& frame) {
    return {frame[PreparedPlan::status_slot], 0, sizeof(Status)};
  }

  /// Enough for all but the routines whose sizes values decide.
  std::size_t workspace_bytes(const Frame& frame) const {
    std::size_t bytes = plan_.has_products ? runtime::matmul_workspace_bytes : 0;
    const std::vector<PreparedPlan::EarlyClaim>& claims = plan_.early_claims;
    if (claims.empty()) return bytes;
    const auto bytes_for = [&](const PreparedPlan::EarlyClaim& claim) {
      SmallArray<std::uint64_t> sizes(claim.sizes.size());
      for (std::size_t i = 0; i < claim.sizes.size(); ++i)
        sizes[i] = frame.value_of(claim.sizes[i]);
      const auto bytes_of = [](const auto& routine) -> std::size_t {
        return routine ? routine->workspace_bytes() : 0;
      };
      const auto& step = std::get<ClaimCall>(plan_.calls[claim.call]);
      return std::holds_alternative<AlgorithmClaim>(step.claim)
                 ? bytes_of(gpu_.routines.routine_for(step, sizes.data()))
                 : bytes_of(gpu_.cudnn.routine_for(step, sizes.data()));
    };
    // cuDNN may compile a routine, which takes about a second.
    std::call_once(first_routines_, [&] {
      run_on_large_stacks(claims.size(), [&](std::size_t claim) {
        const Context::Scope scope(gpu_.context);
        bytes_for(claims[claim]);
      });
    });
    for (const PreparedPlan::EarlyClaim& claim : claims) bytes = std::max(bytes, bytes_for(claim));
    return bytes;
  }

  /// Nothing if there would be too many, or the program stops for a size.
  std::optional<std::vector<Command>> list_commands(Call& call, Workspace& workspace) const {
    if (plan_.has_repeats) {
      Frame frame(plan_.program, call.frame());
      CommandCounter counter;
      runtime::Interpreter interpreter(counter, frame.data(), frame.operand_values());
      if (interpreter.run(plan_.program.body()) != 0) return std::nullopt;
    }
    Frame frame(plan_.program, call.frame());
    CommandWriter writer(gpu_, kernels_, workspace, /*joins=*/true);
    writer.commands.reserve(plan_.steps + 1);
    if (plan_.uses_status) writer.commands.emplace_back(clear_status(frame));
    if (run_steps(call, frame, writer) != 0) return std::nullopt;
    return std::move(writer.commands);
  }

  /// False if it has queued nothing, because the run is not one to record.
  bool replay(Call& call, Workspace& workspace, const Queue& queue) const {
    if (!is_replayed_ || wanted_times != nullptr) return false;
    try {
      const std::optional<std::int64_t> launches = replayer_.run(
          {static_cast<std::uint64_t>(queue.number()), gpu_.pool.generation(),
           static_cast<std::uint64_t>(SizeClass(status_room + call.arena_bytes()).index)},
          call.frame().slots(), [&] { return list_commands(call, workspace); }, queue.stream());
      if (!launches) return false;
      counters.kernels_launched.add(*launches);
    } catch (...) {
      // There is no telling how far it got.
      call.frame()[runtime::has_written_state] = 1;
      throw;
    }
    call.frame()[runtime::has_written_state] = 1;
    return true;
  }

  /// Gives the program's status.
  int submit(Call& call, Workspace& workspace, const Queue& queue) const {
    RunTimes* times = wanted_times;
    if (plan_.uses_status) enqueue(gpu_, clear_status(call.frame()), queue.stream());
    StreamRunner runner(gpu_, queue.stream(), {gpu_, kernels_, workspace, times == nullptr});
    int status = 0;
    if (times != nullptr) {
      EventClock clock(gpu_.context, plan_.steps);
      status = run_timed_steps(call, runner, *times, clock);
    } else {
      status = run_steps(call, call.frame(), runner);
    }
    counters.kernels_launched.add(runner.launches());
    return status;
  }

  Gpu& gpu_;
  PreparedPlan plan_;
  CommandWriter::Kernels kernels_;
  std::vector<ir::NodeId> suspects_;
  bool is_replayed_;
  mutable std::once_flag first_routines_;
  /// After the kernels, so that its graphs are destroyed before them.
  mutable Replayer replayer_;
};

}  // namespace

std::shared_ptr<const Executable> make_cuda_executable(Gpu& gpu, const ir::Graph& graph,
                                                       const Plan& plan,
                                                       const LoadedKernels& kernels) {
  return std::make_shared<CudaExecutable>(gpu, graph, plan, kernels);
}

}  // namespace sinter::targets::cuda
