#pragma once

#include <atomic>
#include <cstdint>

namespace sinter::targets {

/// A number in `sinter::Stats`.
class Counter {
 public:
  void add(std::int64_t amount = 1) { value_.fetch_add(amount, std::memory_order_relaxed); }
  void raise_to(std::int64_t level) {
    std::int64_t seen = value();
    while (seen < level && !value_.compare_exchange_weak(seen, level, std::memory_order_relaxed)) {
    }
  }
  std::int64_t value() const { return value_.load(std::memory_order_relaxed); }

 private:
  // A cache line each: every run writes one counter and reads another.
  alignas(64) std::atomic<std::int64_t> value_ = 0;
};

struct Counters {
  Counter kernels_launched;
  Counter kernels_compiled;
  Counter kernels_loaded;
  /// From PTX to machine code.
  Counter kernels_assembled;
  Counter plans_built;
  Counter plans_loaded;
  Counter plans_replayed;
  Counter arena_bytes;
  Counter kernels_pending;
};

inline constinit Counters counters;

}  // namespace sinter::targets
