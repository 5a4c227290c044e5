#pragma once

#include <sinter/profile.h>

#include <map>
#include <optional>

#include "frontend/debug/observed_plan.h"
#include "targets/profile/step_timer.h"

namespace sinter::debug {

/// What a `Profiler` collects, from when it is made until it is stopped or destroyed.
class Recording {
 public:
  struct ThisThread {};

  Recording();
  /// Leaves out what other threads run.
  explicit Recording(ThisThread /*only*/);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  Profile stop();

  /// Tells each recording that is open of one run.
  static void add_to_all(const ObservedPlan& plan, const targets::RunTimes& times,
                         const ir::Bindings& bindings);

  /// The same for a run that the server of `device` has timed, and that has just ended. `key`
  /// stands for its graph.
  static void add_to_all(Device device, Hash key, const Profile& run);

  /// Opens the one that the setting `profile` asks for, unless it is open.
  static void open_until_exit();

 private:
  void open();
  void close();
  void add(const ObservedPlan& plan, const targets::RunTimes& times, const ir::Bindings& bindings);
  void add(Device device, Hash key, const Profile& run);
  void add_event(const ProfileEvent& event);
  /// Adds a row for each kernel of the plan.
  void add_rows(const ObservedPlan& plan);

  std::optional<std::int64_t> only_thread_;
  std::int64_t opened_at_ = targets::host_time();
  /// Where the rows of each plan start.
  std::map<Hash, std::size_t> first_rows_;
  /// A server tells only of the kernels that ran, by their numbers.
  std::map<std::pair<Hash, int>, std::size_t> remote_rows_;
  Profile profile_;
};

}  // namespace sinter::debug
