#pragma once

#include <oneapi/tbb/task_arena.h>

#include <functional>
#include <memory>
#include <thread>
#include <tuple>
#include <utility>

namespace sinter::targets {

/// Sanitizers see neither oneTBB's memory nor how it hands a task to a thread. These tell them,
/// and do nothing in a program that has none.
void note_handed_over(void* task);
void note_received(void* task);

/// False in a child of `fork` whose parent had used oneTBB. There it believes in threads that are
/// gone, and one of them may hold its locks.
bool has_pooled_threads();

/// Calls `work`, during which this thread takes up nothing else that oneTBB has queued.
void run_isolated(const std::function<void()>& work);

/// Has one of the threads of `arena`, or a new one where those are gone, call `work`, which must
/// not throw.
template <class Work>
void enqueue_in(tbb::task_arena& arena, Work work) {
  if (!has_pooled_threads()) return std::thread(std::move(work)).detach();
  struct Task {
    // It lies in memory that oneTBB reuses from thread to thread.
    [[gnu::no_sanitize_thread]] void operator()() const {
      note_received(address);
      const std::unique_ptr<Work> owned(static_cast<Work*>(address));
      (*owned)();
    }
    void* address;
  };
  auto owned = std::make_unique<Work>(std::move(work));
  note_handed_over(owned.get());
  arena.enqueue(Task{owned.get()});
  std::ignore = owned.release();
}

}  // namespace sinter::targets
