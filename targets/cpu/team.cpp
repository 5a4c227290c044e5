#include "targets/cpu/team.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "graph/support/fork.h"
#include "targets/host/enqueue.h"
#include "targets/host/host_cpu.h"
#include "targets/host/host_memory.h"
#include "targets/runtime/shared_tasks.h"

namespace sinter::targets {
namespace {

/// Long enough to sit out the small kernels between two large ones.
constexpr std::chrono::microseconds patience{200};
/// An invitation holds memory until a thread answers it, and the program may keep them all busy.
constexpr int max_unanswered_for_a_thread = 256;

struct Threads {
  /// Asking oneTBB for more than it allows would print a warning.
  int count = static_cast<int>(std::min<std::size_t>(
      describe_host().workers,
      tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism)));
  /// One slot is reserved and stays empty, for callers never enter the arena.
  tbb::task_arena arena{count, 1};
  std::atomic<int> unanswered = 0;
};

Threads& threads() {
  const ForkGuard guard;
  // Never destroyed: plans may run during exit.
  static auto& instance = *new Threads;
  return instance;
}

/// Spins at first, then lets other threads have the core, in case we are waiting for one of them.
class Backoff {
 public:
  void wait() {
    if (is_spinning()) {
      ++spins_;
      pause_briefly();
    } else {
      std::this_thread::yield();
    }
  }
  bool is_spinning() const { return spins_ < max_spins; }

 private:
  static constexpr int max_spins = 256;
  int spins_ = 0;
};

}  // namespace

/// Outlives the Team if a helper arrives late.
///
/// `epoch_` is odd while a job is open. A helper counts itself in `inside_` and then checks that
/// the job is still open; the caller closes the job and then waits for `inside_` to reach 0. These
/// operations are sequentially consistent, so one of the two always sees the other.
class Team::Shared : public std::enable_shared_from_this<Shared> {
 public:
  explicit Shared(int workers) : seats_(workers) {}

  int run(const Job& job, int workers) {
    job_ = job;
    tasks_ = {seats_.data(), workers, job.tasks};
    ++epoch_;
    for (int worker = 1; worker < workers; ++worker) invite(worker);
    work(0);
    ++epoch_;
    for (Backoff backoff; inside_ != 0;) backoff.wait();
    return failure_.load(std::memory_order_relaxed);
  }

  void dismiss() { is_dismissed_.store(true, std::memory_order_relaxed); }

 private:
  struct alignas(64) Seat : runtime::TaskRange {
    std::atomic<bool> is_taken = false;
  };

  void invite(int worker) {
    std::atomic<bool>& is_taken = seats_[worker].is_taken;
    Threads& pool = threads();
    if (is_taken || pool.unanswered >= max_unanswered_for_a_thread * pool.count ||
        is_taken.exchange(true)) {
      return;
    }
    ++pool.unanswered;
    try {
      enqueue_in(pool.arena, [self = shared_from_this(), worker] {
        --threads().unanswered;
        self->help(worker);
      });
    } catch (const std::exception&) {
      // The job is open, so unwinding is not safe. The others take this share.
      --pool.unanswered;
      is_taken = false;
    }
  }

  void help(int worker) {
    const DefaultFloatMode float_mode;
    std::uint64_t finished = 0;
    while (const std::uint64_t epoch = wait_for_job(worker, finished)) {
      ++inside_;
      if (epoch_ == epoch && worker < tasks_.workers()) work(worker);
      --inside_;
      finished = epoch;
    }
  }

  /// The epoch of an open job other than `finished`, or 0 once the helper has left its seat.
  std::uint64_t wait_for_job(int worker, std::uint64_t finished) {
    const auto open_job = [&] {
      const std::uint64_t epoch = epoch_;
      return epoch % 2 == 1 && epoch != finished ? epoch : 0;
    };
    const auto deadline = std::chrono::steady_clock::now() + patience;
    for (Backoff backoff; backoff.is_spinning() || std::chrono::steady_clock::now() < deadline;) {
      if (const std::uint64_t epoch = open_job()) return epoch;
      if (is_dismissed_.load(std::memory_order_relaxed)) return 0;
      backoff.wait();
    }
    // The caller may have opened a job just now, and seen this seat as taken.
    seats_[worker].is_taken = false;
    const std::uint64_t epoch = open_job();
    return epoch != 0 && !seats_[worker].is_taken.exchange(true) ? epoch : 0;
  }

  void work(int worker) {
    std::byte* scratch = job_.scratch + worker * job_.scratch_bytes;
    tasks_.work(worker, [&](std::int64_t begin, std::int64_t end) {
      if (const int code = job_.kernel(job_.arguments, scratch, begin, end))
        failure_.store(code, std::memory_order_relaxed);
    });
    fence_stores();
  }

  Job job_;
  runtime::SharedTasks<Seat> tasks_;
  std::vector<Seat> seats_;
  std::atomic<int> failure_ = 0;
  alignas(64) std::atomic<std::uint64_t> epoch_ = 0;
  std::atomic<bool> is_dismissed_ = false;
  alignas(64) std::atomic<int> inside_ = 0;
};

int Team::share(const Job& job) {
  workers_ = std::min(workers_, threads().count);
  if (workers_ == 1) return job.kernel(job.arguments, job.scratch, 0, job.tasks);
  if (!shared_) shared_ = std::make_shared<Shared>(workers_);
  return shared_->run(job,
                      static_cast<int>(std::min<std::int64_t>(workers_, job.tasks / job.grain)));
}

void Team::for_each(std::int64_t tasks, std::int64_t grain, std::int64_t scratch_bytes,
                    const Tasks& work) {
  if (tasks <= 0) return;
  struct Call {
    const Tasks& work;
    std::atomic<bool> has_failed = false;
    std::exception_ptr failure = nullptr;
  } call{work};
  const auto kernel = [](const std::uint64_t* arguments, void* scratch, std::int64_t begin,
                         std::int64_t end) {
    Call& own = *reinterpret_cast<Call*>(arguments[0]);
    try {
      own.work(begin, end, static_cast<std::byte*>(scratch));
    } catch (...) {
      if (!own.has_failed.exchange(true)) own.failure = std::current_exception();
    }
    return 0;
  };
  const std::uint64_t argument = reinterpret_cast<std::uintptr_t>(&call);
  const std::int64_t each = (scratch_bytes / 64 + 1) * 64;
  const HostPool::Block scratch(host_pool(),
                                each * std::clamp<std::int64_t>(tasks / grain, 1, workers_));
  run({kernel, &argument, static_cast<std::byte*>(scratch.address()), each, tasks, grain});
  if (call.failure) std::rethrow_exception(call.failure);
}

void Team::dismiss() {
  shared_->dismiss();
}

}  // namespace sinter::targets
