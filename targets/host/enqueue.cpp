#include "targets/host/enqueue.h"

#include "graph/support/fork.h"

// The sanitizers define these. Without them they are null.
extern "C" [[gnu::weak]] void sanitizer_release(void* address) asm("__tsan_release");
extern "C" [[gnu::weak]] void sanitizer_acquire(void* address) asm("__tsan_acquire");
extern "C" [[gnu::weak]] void ignore_leak_of(const void* address) asm("__lsan_ignore_object");

namespace sinter::targets {

bool has_pooled_threads() {
  static constinit FirstUse first_use;
  return first_use.is_in_this_process();
}

void run_isolated(const std::function<void()>& work) {
  if (!has_pooled_threads()) return work();
  tbb::this_task_arena::isolate(work);
}

void note_handed_over(void* task) {
  // It may still be waiting for a thread when the program ends.
  if (ignore_leak_of != nullptr) ignore_leak_of(task);
  if (sanitizer_release != nullptr) sanitizer_release(task);
}

void note_received(void* task) {
  if (sanitizer_acquire != nullptr) sanitizer_acquire(task);
}

}  // namespace sinter::targets
