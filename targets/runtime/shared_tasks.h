#pragma once

#include <stdint.h>

namespace sinter::targets::runtime {

/// The tasks of one worker's share that no one has begun. Each should have a cache line to itself.
struct TaskRange {
  int64_t next = 0;
  int64_t end = 0;
};

/// How threads share the tasks of a kernel. `Seat` is a `TaskRange`.
template <class Seat>
class SharedTasks {
 public:
  SharedTasks() = default;
  /// No worker may be at work.
  SharedTasks(Seat* seats, int workers, int64_t tasks) : seats_(seats), workers_(workers) {
    const int64_t share = tasks / workers;
    least_chunk_ = share < 16 ? 1 : share / 16;
    int64_t begin = 0;
    for (int worker = 0; worker < workers; ++worker) {
      seats[worker].next = begin;
      begin += share + (worker < tasks % workers ? 1 : 0);
      seats[worker].end = begin;
    }
  }

  int workers() const { return workers_; }

  /// Calls `run(begin, end)` until no task is left. A worker's own share comes first, so that it
  /// meets the same data from one kernel to the next. Chunks halve: calls are few, and the last
  /// ones are short.
  template <class Run>
  void work(int worker, const Run& run) const {
    for (int turn = 0; turn < workers_; ++turn) {
      Seat& seat = seats_[(worker + turn) % workers_];
      int64_t begin = __atomic_load_n(&seat.next, __ATOMIC_RELAXED);
      while (begin < seat.end) {
        const int64_t left = seat.end - begin;
        const int64_t end = begin + (left < 2 * least_chunk_ ? left : (left + 1) / 2);
        if (!__atomic_compare_exchange_n(&seat.next, &begin, end, /*weak=*/true, __ATOMIC_RELAXED,
                                         __ATOMIC_RELAXED)) {
          continue;
        }
        run(begin, end);
        begin = __atomic_load_n(&seat.next, __ATOMIC_RELAXED);
      }
    }
  }

  /// Once all workers have returned.
  bool is_done() const {
    for (int worker = 0; worker < workers_; ++worker) {
      if (seats_[worker].next < seats_[worker].end) return false;
    }
    return true;
  }

 private:
  Seat* seats_ = nullptr;
  int workers_ = 0;
  int64_t least_chunk_ = 1;
};

}  // namespace sinter::targets::runtime
