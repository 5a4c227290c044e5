#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "targets/runtime/program.h"

/// What a device does for the profiler: it has a `DeviceClock`, and its executable starts with
///
///     if (RunTimes* times = wanted_times) {
///       MyClock clock;
///       run_timed_steps(call, runner, *times, clock);
///     } else { ...run as usual, replaying a recording if it has one... }
///
/// All else, such as naming kernels and adding up their times, is the same for every device.
namespace sinter::targets {

/// Timestamps, taken by the device in the order of its work.
class DeviceClock {
 public:
  /// A `StepTimer` reads the clock before more marks than this are waiting.
  static constexpr std::size_t most_marks = 2048;

  virtual ~DeviceClock() = default;
  /// Has the device note the time once all that was submitted so far is done.
  virtual void mark() = 0;
  /// Waits for the marks since the last call, and gives their times in nanoseconds from any start.
  virtual std::vector<std::int64_t> read() = 0;

  /// Around each step, for the vendor's own tools.
  virtual void open_range(const char* /*name*/) {}
  virtual void close_range() {}
};

/// For a device whose steps are done when they return.
class HostClock final : public DeviceClock {
 public:
  void mark() override;
  std::vector<std::int64_t> read() override;

 private:
  std::vector<std::int64_t> marks_;
};

/// Nanoseconds on the host's steady clock.
std::int64_t host_time();

struct TimedStep {
  std::size_t step = 0;
  /// As `host_time` counts.
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// Of one run of a plan.
struct RunTimes {
  /// For each step of the plan.
  std::span<const char* const> names;
  /// A step in a loop is here once for each time that it ran.
  std::vector<TimedStep> steps;
  /// How often each step of the plan was reached, be it only the head of a loop or a branch.
  std::vector<std::int64_t> visits = {};

  /// Fills in the times of the last `count` steps.
  void read(DeviceClock& clock, std::size_t count);
};

/// Set while the plan that this thread runs is to be timed.
inline constinit thread_local RunTimes* wanted_times = nullptr;

/// Puts a mark before and after each step that the device does.
class StepTimer {
 public:
  StepTimer(RunTimes& times, DeviceClock& clock, std::size_t steps) : times_(times), clock_(clock) {
    times.visits.resize(steps);
  }

  void reach(std::uint32_t step) {
    step_ = step;
    if (step != runtime::Instruction::no_step) ++times_.visits[step];
  }
  void time(const auto& work) {
    if (step_ == runtime::Instruction::no_step) return work();
    clock_.open_range(times_.names[step_]);
    try {
      clock_.mark();
      work();
      clock_.mark();
    } catch (...) {
      clock_.close_range();
      throw;
    }
    clock_.close_range();
    times_.steps.push_back({step_});
    if (2 * ++unread_ == DeviceClock::most_marks) finish();
  }
  /// Waits for the device.
  void finish() { times_.read(clock_, std::exchange(unread_, 0)); }

 private:
  RunTimes& times_;
  DeviceClock& clock_;
  std::uint32_t step_ = runtime::Instruction::no_step;
  std::size_t unread_ = 0;
};

}  // namespace sinter::targets
