#pragma once

#include <oneapi/tbb/task_arena.h>

#include <memory>
#include <tuple>
#include <utility>

namespace sinter::targets {

/// Sanitizers see neither oneTBB's memory nor how it hands a task to a thread. These tell them,
/// and do nothing in a program that has none.
void note_handed_over(void* task);
void note_received(void* task);

/// Has one of the threads of `arena` call `work`, which must not throw.
template <class Work>
void enqueue_in(tbb::task_arena& arena, Work work) {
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
