#pragma once

#include <sinter/train/trainer.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "frontend/train/curves.h"

namespace sinter::frontend {

/// Shows how training goes on standard error: on a terminal as a dashboard that is redrawn, and
/// otherwise as a plain line now and then. Reports stay in both.
class TrainingProgress {
 public:
  struct Moment {
    std::int64_t epoch;
    std::int64_t step;
    /// Of this batch.
    std::int64_t samples;
  };

  TrainingProgress(bool is_shown, std::optional<std::int64_t> epochs, std::int64_t last_step,
                   Device device);
  TrainingProgress(const TrainingProgress&) = delete;
  TrainingProgress& operator=(const TrainingProgress&) = delete;
  ~TrainingProgress();

  /// Counts a batch, and tells whether it is time to `show`.
  bool advance(const Moment& now);
  bool has_curves() const { return is_terminal_; }
  /// Adds the metrics of the batches since the last call to the curves.
  void plot(const train::Values& values) {
    curves_.add(Curves::Source::training, now_.step, values);
  }
  void show(const train::Values& recent);
  void report(const train::Report& report);
  void note(const std::string& line);
  /// Leaves the curves on the screen.
  void finish();

 private:
  using Clock = std::chrono::steady_clock;

  std::string place() const;
  std::string speed() const;
  std::string status(int columns) const;
  /// Gives the number of lines below the cursor's, in the last of which it ends.
  std::size_t draw(std::string& output, const train::Values& recent) const;
  void erase();

  bool is_shown_;
  bool is_terminal_;
  std::optional<std::int64_t> epochs_;
  std::int64_t last_step_;
  Device device_;
  Curves curves_;
  Moment now_{};
  /// Rates are counted from the end of the first batch, which waits for the compiler. It moves
  /// on by the time that reports take.
  std::optional<Clock::time_point> start_;
  std::int64_t timed_steps_ = 0;
  std::int64_t timed_samples_ = 0;
  Clock::time_point advanced_at_;
  Clock::time_point shown_at_ = Clock::now();
  bool is_drawn_ = false;
  /// A report has erased the dashboard, which the next batch draws again.
  bool is_owed_ = false;
};

}  // namespace sinter::frontend
