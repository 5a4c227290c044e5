#pragma once

#include <algorithm>

#include "passes/fusion/kernel_analysis.h"
#include "schedulers/rules/gpu/access.h"
#include "schedulers/rules/gpu/launch.h"
#include "schedulers/rules/loop_template.h"

/// What the rules of a GPU's loop templates share. Others use loops.h.
namespace sinter::schedulers::gpu {

using passes::Instruction;
using passes::none;
using std::int64_t;

inline constexpr int usual_steps = 4;
/// The most bytes that one lane's accumulator has: a value and a position.
inline constexpr int accumulator_bytes = 16;

/// Enough threads to keep the memory's requests in flight.
inline int64_t threads_to_fill(const DeviceDescription& device) {
  return device.workers * int64_t{1024};
}

/// Too many threads for a row waste less than too few, so a symbolic extent counts as its bound.
inline int64_t longest(const Dim& extent) {
  constexpr int64_t assumed = 4096;
  const int64_t bound = extent.upper_bound();
  return bound == Dim::unbounded ? std::max(assumed, ir::estimate(extent)) : bound;
}

inline int64_t pieces(int64_t count, int64_t size) {
  return (count + size - 1) / size;
}

/// 1 in the calls in which it does, and otherwise 0.
inline Dim exceeds(const Dim& size, const Dim& limit) {
  return min(max(size - limit, 0), 1);
}

/// The least power of two, up to `most`, whose product with `share` reaches `total`.
inline Dim threads_for(const Dim& total, const Dim& share, int64_t most) {
  Dim threads = 1;
  for (int64_t power = 1; power < most; power *= 2)
    threads = threads + power * exceeds(total, power * share);
  return threads;
}

/// The group that is being scheduled, and the choices that several templates make.
class LoopRules {
 public:
  LoopRules(passes::LoweredGroup& group, const DeviceDescription& device, Choices& choices);

 protected:
  bool is_aligned(int axis, int lanes) const;
  bool is_unrollable() const;
  int choose_steps_together(int usual);
  int choose_threads(int usual, int least = 128);
  Vectors choose_vectors(int axis);
  void limit_registers(Block& block, int registers);

  passes::LoweredGroup& group_;
  const passes::Kernel& kernel_;
  const DeviceDescription& device_;
  Choices& choices_;
  bool is_cuda_;
  int64_t full_;
};

/// For windows, gathers and short axes, unless `usual` serves them as well.
std::optional<ScheduledKernel> schedule_unrolled(const LoopRules& rules, const LoopTemplate& usual);
ScheduledKernel schedule_rows(const LoopRules& rules, int vector_axis);
/// For scans along rows, scatters of integers, and kernels that count their own steps.
std::optional<ScheduledKernel> schedule_in_order(const LoopRules& rules);
/// Also pointwise kernels and other scatters.
ScheduledKernel schedule_columns(const LoopRules& rules, int vector_axis);

}  // namespace sinter::schedulers::gpu
