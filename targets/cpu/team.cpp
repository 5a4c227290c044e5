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

/// Long enough to sit out the small kernels between two large ones, and the time between two runs.
constexpr std::chrono::microseconds patience{1000};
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

/// Spins, but now and then lets other threads have the core, in case we are waiting for one of
/// them.
class Backoff {
 public:
  /// True if it has just done so.
  bool wait() {
    pause_briefly();
    if (++spins_ % spins_between_yields != 0) return false;
    std::this_thread::yield();
    return true;
  }

 private:
  static constexpr unsigned spins_between_yields = 256;
  unsigned spins_ = 0;
};

}  // namespace

/// Outlives the Team, and its helpers wait a while for the next one.
///
/// `epoch_` is odd while a job is open. A helper marks its seat as busy and then checks that the
/// job is still open; the caller closes the job and then waits for each busy seat. These operations
/// are sequentially consistent, so one of the two always sees the other. No two helpers write to
/// one cache line, unless one takes over tasks of the other's.
class Team::Shared : public std::enable_shared_from_this<Shared> {
 public:
  explicit Shared(int workers) : seats_(workers) {}

  /// That of the last run, if no other has taken it. Its threads are awake, and each one's cache
  /// holds the weights of its seat.
  static std::shared_ptr<Shared> take(int workers) {
    const std::unique_ptr<std::shared_ptr<Shared>> last(spare_.exchange(nullptr));
    if (last != nullptr && has_pooled_threads() && std::ssize((*last)->seats_) == workers)
      return *last;
    if (last != nullptr) (*last)->dismiss();
    return std::make_shared<Shared>(workers);
  }
  void leave() {
    const std::unique_ptr<std::shared_ptr<Shared>> other(
        spare_.exchange(new (std::nothrow) std::shared_ptr(shared_from_this())));
    if (other != nullptr) (*other)->dismiss();
  }

  int run(const Job& job, int workers) {
    job_ = job;
    tasks_ = {seats_.data(), workers, job.tasks};
    ++epoch_;
    for (int worker = 1; worker < workers; ++worker) invite(worker);
    work(0);
    ++epoch_;
    for (const Seat& seat : seats_) {
      for (Backoff backoff; seat.is_busy;) backoff.wait();
    }
    return failure_.load(std::memory_order_relaxed) == 0 ? 0 : failure_.exchange(0);
  }

 private:
  struct alignas(128) Seat : runtime::TaskRange {
    std::atomic<bool> is_taken = false;
    std::atomic<bool> is_busy = false;
  };

  void dismiss() { is_dismissed_.store(true, std::memory_order_relaxed); }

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
      seats_[worker].is_busy = true;
      if (epoch_ == epoch && worker < tasks_.workers()) work(worker);
      seats_[worker].is_busy.store(false, std::memory_order_release);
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
    for (Backoff backoff; !backoff.wait() || std::chrono::steady_clock::now() < deadline;) {
      if (const std::uint64_t epoch = open_job()) return epoch;
      if (is_dismissed_.load(std::memory_order_relaxed)) return 0;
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

  static inline std::atomic<std::shared_ptr<Shared>*> spare_ = nullptr;

  std::vector<Seat> seats_;
  std::atomic<int> failure_ = 0;
  alignas(128) Job job_;
  runtime::SharedTasks<Seat> tasks_;
  alignas(128) std::atomic<std::uint64_t> epoch_ = 0;
  std::atomic<bool> is_dismissed_ = false;
};

int Team::share(const Job& job) {
  if (!shared_) {
    workers_ = std::min(workers_, threads().count);
    if (workers_ == 1) return job.kernel(job.arguments, job.scratch, 0, job.tasks);
    shared_ = Shared::take(workers_);
  }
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

void Team::leave() {
  shared_->leave();
}

}  // namespace sinter::targets
