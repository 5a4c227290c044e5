#include "targets/cpu/team.h"

#include <gtest/gtest.h>
#include <malloc.h>
#include <oneapi/tbb/task_arena.h>

#include <atomic>
#include <thread>

#include "targets/host/enqueue.h"

namespace sinter::targets {
namespace {

/// Holds every thread of oneTBB in a task while it lives.
class BusyThreads {
 public:
  BusyThreads() {
    const int count = tbb::this_task_arena::max_concurrency() - 1;
    for (int i = 0; i < count; ++i) {
      enqueue_in(arena_, [this] {
        ++inside_;
        while (!is_over_) std::this_thread::sleep_for(std::chrono::milliseconds(1));
        --inside_;
      });
    }
    while (inside_ < count) std::this_thread::yield();
  }
  BusyThreads(const BusyThreads&) = delete;
  BusyThreads& operator=(const BusyThreads&) = delete;
  ~BusyThreads() {
    is_over_ = true;
    while (inside_ > 0) std::this_thread::yield();
  }

 private:
  tbb::task_arena arena_;
  std::atomic<int> inside_ = 0;
  std::atomic<bool> is_over_ = false;
};

std::atomic<std::int64_t> tasks_done = 0;

int count_tasks(const std::uint64_t* /*arguments*/, void* /*scratch*/, std::int64_t begin,
                std::int64_t end) {
  tasks_done += end - begin;
  return 0;
}

TEST(Team, WorksAloneInBoundedMemoryWhileTheProgramKeepsEveryThreadBusy) {
  const BusyThreads busy;
  const int runs = 2000 * tbb::this_task_arena::max_concurrency();
  const auto heap_after_runs = [&] {
    for (int run = 0; run < runs; ++run) Team(2).run({.kernel = count_tasks, .tasks = 8});
    return static_cast<std::int64_t>(mallinfo2().uordblks);
  };
  tasks_done = 0;
  const std::int64_t heap = heap_after_runs();
  EXPECT_LT(heap_after_runs() - heap, 16 * runs);
  EXPECT_EQ(tasks_done, 2 * 8 * runs);
}

}  // namespace
}  // namespace sinter::targets
