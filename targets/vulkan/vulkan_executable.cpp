#include "targets/vulkan/vulkan_executable.h"

#include <cstring>

#include "graph/support/fail.h"
#include "targets/host/counters.h"
#include "targets/program/bad_index.h"
#include "targets/run/run_steps.h"

namespace sinter::targets::vulkan {
namespace {

using Pipelines = std::vector<std::shared_ptr<const Pipeline>>;

/// Kernels write the status word where the host can read it.
Status& status_in(const MemoryPool::Block& block) {
  return *reinterpret_cast<Status*>(block.mapped());
}

class StatusCheck final : public IndexCheck {
 public:
  StatusCheck(const Queue& queue, std::uint64_t ticket, MemoryPool::BlockPtr word,
              const ir::Graph& graph, const std::vector<ir::NodeId>& suspects)
      : IndexCheck(graph, suspects), queue_(queue), ticket_(ticket), word_(std::move(word)) {}

  void raise() const override {
    if (status() == schedulers::loops_cut_status) {
      fail(
          "a kernel's thread needs more than 65,535 steps of its loops, and Mesa's lavapipe cuts "
          "them short; use another device");
    }
    IndexCheck::raise();
  }

 private:
  std::int32_t status() const override {
    return queue_.is_done(ticket_) ? status_in(*word_).word : pending;
  }
  const Status& whole_status() const override { return status_in(*word_); }

  const Queue& queue_;
  std::uint64_t ticket_;
  MemoryPool::BlockPtr word_;
};

/// It is its own clock, because a mark is a place among the commands that it collects.
class Runner final : public StepRunner, public DeviceClock {
 public:
  /// `status` may be null if no kernel needs it.
  Runner(Gpu& gpu, const Pipelines& kernels, MemoryPool::BlockPtr status)
      : gpu_(gpu), kernels_(kernels), status_(std::move(status)), batch_(gpu.context) {}

  void launch(const runtime::Launch& launch) override {
    if (launch.tasks() <= 0) return;
    const Pipeline& kernel = *kernels_[launch.kernel()];
    const std::span arguments(launch.arguments(), launch.argument_count());
    const auto add_piece = [&](std::uint64_t first, std::uint64_t count) {
      for (std::uint32_t i = 0; i < launch.buffer_count(); ++i)
        batch_.touch(arguments[i], launch.reach_of(i), launch.writes(i));
      const std::span<std::uint64_t> words = batch_.add_dispatch(
          kernel, first, count, arguments.size() + schedulers::vulkan_extra_words);
      const auto extra = std::ranges::copy(arguments, words.begin()).out;
      if (gpu_.context.hardware.cuts_loops)
        std::ranges::copy(std::array<std::uint64_t, 2>{2, status_->address()}, extra);
    };
    batch_.add_in_pieces(launch.tasks(), launch.grain(), kernel.can_be_split(), add_piece,
                         [&] { send(); });
    ++launches_;
  }

  void copy(runtime::Address destination, runtime::Address source, std::uint64_t bytes) override {
    gpu_.add_copy(batch_, source, destination, bytes, [&] { send(); });
  }

  void download(runtime::Download& download) override {
    // Conditions and sizes ride along with the batch. More may need the pieces that `Gpu` reads in.
    constexpr std::uint64_t most_riding_bytes = 1 << 16;
    const bool rides = download.bytes > 0 && download.bytes <= most_riding_bytes;
    const MemoryPool::BlockPtr staged = rides ? gpu_.staging.take(download.bytes) : nullptr;
    if (rides) gpu_.add_download(batch_, download.source, staged, download.bytes);
    gpu_.queue.wait(send());
    if (download.status != 0) download.status_word = status_in(*status_).word;
    if (rides) {
      std::memcpy(download.destination, staged->mapped(), download.bytes);
    } else if (download.bytes > 0) {
      gpu_.download(download.source,
                    {static_cast<std::byte*>(download.destination), download.bytes});
    }
  }

  void submit() override { send(); }

  void mark() override { marks_.push_back(batch_.commands.size()); }
  std::vector<std::int64_t> read() override {
    send();
    return std::exchange(times_, {});
  }

  /// Gives the ticket of the last submission.
  std::uint64_t finish() {
    send();
    counters.kernels_launched.add(launches_);
    if (ticket_ != 0 && was_replayed_) counters.plans_replayed.add();
    return ticket_;
  }

 private:
  std::uint64_t send() {
    if (status_) batch_.keep(status_);
    if (wanted_times != nullptr) {
      const std::vector<std::int64_t> starts = gpu_.queue.submit_timed(batch_);
      for (const std::size_t mark : std::exchange(marks_, {})) times_.push_back(starts[mark]);
    }
    if (batch_.commands.empty()) return ticket_;
    const Queue::Submission submission = gpu_.queue.submit(batch_);
    was_replayed_ = was_replayed_ && submission.was_replayed;
    return ticket_ = submission.ticket;
  }

  Gpu& gpu_;
  const Pipelines& kernels_;
  MemoryPool::BlockPtr status_;
  Batch batch_;
  std::vector<std::size_t> marks_;
  std::vector<std::int64_t> times_;
  std::uint64_t ticket_ = 0;
  std::int64_t launches_ = 0;
  bool was_replayed_ = true;
};

class VulkanExecutable final : public Executable {
 public:
  VulkanExecutable(Gpu& gpu, const ir::Graph& graph, const Plan& plan, const LoadedKernels& kernels)
      : gpu_(gpu), plan_(plan, graph, {.runs_behind = true, .lists_reach = true}) {
    for (const auto& kernel : kernels)
      kernels_.push_back(std::static_pointer_cast<const Pipeline>(kernel));
    if (plan_.uses_status) suspects_ = find_suspects(graph);
  }

  std::vector<ir::StoragePtr> run(const ir::Graph& graph, std::span<const Argument> arguments,
                                  const ir::Bindings& bindings) const override {
    Call call(plan_, graph, arguments, bindings, gpu_);
    Frame& frame = call.frame();
    ir::StoragePtr arena;
    if (plan_.uses_arena) {
      // An empty buffer at the very end may still have its first vector read.
      arena = gpu_.allocate(call.arena_bytes() + MemoryPool::alignment);
      frame[runtime::arena] = address_of(*arena);
    }
    MemoryPool::BlockPtr word;
    if (plan_.uses_status || gpu_.context.hardware.cuts_loops) {
      word = gpu_.staging.take(sizeof(Status));
      status_in(*word) = {};
      frame[PreparedPlan::status_slot] = word->address();
    }

    IndexChecks checks = inherited_checks(arguments);
    Runner runner(gpu_, kernels_, word);
    try {
      RunTimes* times = wanted_times;
      const int status = times != nullptr ? run_timed_steps(call, runner, *times, runner)
                                          : run_steps(call, frame, runner);
      const std::uint64_t ticket = runner.finish();
      if (word)
        checks.push_back(std::make_shared<StatusCheck>(gpu_.queue, ticket, word, graph, suspects_));
      return finish_checked(call, status, std::move(checks), [&] { gpu_.queue.wait_for_all(); });
    } catch (...) {
      call.note_overwritten();
      throw;
    }
  }

 private:
  Gpu& gpu_;
  PreparedPlan plan_;
  Pipelines kernels_;
  std::vector<ir::NodeId> suspects_;
};

}  // namespace

std::shared_ptr<const Executable> make_vulkan_executable(Gpu& gpu, const ir::Graph& graph,
                                                         const Plan& plan,
                                                         const LoadedKernels& kernels) {
  return std::make_shared<VulkanExecutable>(gpu, graph, plan, kernels);
}

}  // namespace sinter::targets::vulkan
