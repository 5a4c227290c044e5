#include "frontend/debug/recording.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <numeric>

#include "frontend/debug/observed_run.h"
#include "frontend/viewer/labels.h"
#include "graph/support/fork.h"
#include "graph/support/log.h"
#include "targets/profile/kernel_summary.h"

namespace sinter {
namespace debug {
namespace {

constexpr std::size_t most_events = 1'000'000;

/// Never destroyed: one recording ends at exit.
struct Open {
  Mutex mutex;
  std::vector<Recording*> recordings;
};

Open& all_open() {
  static auto& instance = *new Open;
  return instance;
}

/// Drops the kernels that never ran, and puts the slowest first.
void sort_kernels(Profile& profile) {
  std::vector<std::size_t> order(profile.kernels.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](std::size_t row) { return profile.kernels[row].calls == 0; });
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::size_t row) { return profile.kernels[row].seconds; });
  std::vector<KernelTime> unsorted = std::exchange(profile.kernels, {});
  std::vector<std::size_t> new_rows(unsorted.size());
  for (const std::size_t row : order) {
    new_rows[row] = profile.kernels.size();
    profile.kernels.push_back(std::move(unsorted[row]));
  }
  for (ProfileEvent& event : profile.events) event.kernel = new_rows[event.kernel];
}

std::vector<ScopeTime> scopes_of(const std::vector<KernelTime>& kernels) {
  struct Entry {
    ScopeTime time;
    std::vector<const Entry*> inner;
  };
  std::map<std::string, Entry> entries{{"", {}}};
  for (const KernelTime& kernel : kernels) {
    Entry* entry = &entries[""];
    for (std::size_t end = 0;;) {
      entry->time.calls += kernel.calls;
      entry->time.seconds += kernel.seconds;
      if (end == kernel.scope.size()) break;
      end = std::min(kernel.scope.find('/', end + 1), kernel.scope.size());
      const std::string scope = kernel.scope.substr(0, end);
      const auto [found, is_new] = entries.try_emplace(scope, Entry{{scope}, {}});
      if (is_new) entry->inner.push_back(&found->second);
      entry = &found->second;
    }
  }
  std::vector<ScopeTime> scopes;
  for (std::vector<const Entry*> pending{&entries[""]}; !pending.empty();) {
    std::vector<const Entry*> inner = pending.back()->inner;
    scopes.push_back(pending.back()->time);
    pending.pop_back();
    std::ranges::sort(inner, {}, [](const Entry* each) { return each->time.seconds; });
    pending.insert(pending.end(), inner.begin(), inner.end());
  }
  return scopes;
}

}  // namespace

Recording::Recording() {
  open();
}
Recording::Recording(ThisThread /*only*/) : only_thread_(gettid()) {
  open();
}
Recording::~Recording() {
  close();
}

void Recording::open() {
  const std::lock_guard lock(all_open().mutex);
  all_open().recordings.push_back(this);
  ++open_recordings;
}

void Recording::close() {
  const std::lock_guard lock(all_open().mutex);
  open_recordings -= static_cast<int>(std::erase(all_open().recordings, this));
}

Profile Recording::stop() {
  close();
  Profile profile = profile_;
  sort_kernels(profile);
  profile.scopes = scopes_of(profile.kernels);
  return profile;
}

void Recording::add_to_all(const ObservedPlan& plan, const targets::RunTimes& times,
                           const ir::Bindings& bindings) {
  const std::lock_guard lock(all_open().mutex);
  for (Recording* recording : all_open().recordings) recording->add(plan, times, bindings);
}

void Recording::add_rows(const ObservedPlan& plan) {
  KernelTime row{.device = plan.device, .plan = static_cast<int>(first_rows_.size()) - 1};
  for (const targets::ListedKernel& kernel : plan.kernels) {
    const ir::Origin& origin = kernel.main_operation().origin;
    KernelTime& own = profile_.kernels.emplace_back(row);
    own.name = kernel.name;
    own.scope = origin.scope;
    own.source = viewer::location_text(origin.location);
    own.schedule = kernel.group->schedule;
    own.holder = kernel.holder;
    own.is_backward = kernel.is_backward;
    ++row.number;
  }
  row.name = final_copies;
  row.schedule = "copy";
  profile_.kernels.push_back(std::move(row));
}

void Recording::add(const ObservedPlan& plan, const targets::RunTimes& times,
                    const ir::Bindings& bindings) {
  const std::int64_t thread = gettid();
  if (only_thread_.value_or(thread) != thread) return;
  // Another thread's run was under way.
  if (!times.steps.empty() && times.steps.front().begin < opened_at_) return;
  const auto [first_row, is_new] = first_rows_.try_emplace(plan.key, profile_.kernels.size());
  if (is_new) add_rows(plan);

  bool has_copied_state = false;
  for (const targets::TimedStep& step : times.steps) {
    const auto number = static_cast<std::size_t>(plan.kernel_of_step[step.step]);
    KernelTime& row = profile_.kernels[first_row->second + number];
    const double seconds = static_cast<double>(step.end - step.begin) * 1e-9;
    row.seconds += seconds;
    (row.is_backward ? profile_.backward_seconds : profile_.forward_seconds) += seconds;
    if (number == plan.kernels.size() && !std::exchange(has_copied_state, true)) ++row.calls;
    add_event({first_row->second + number, thread,
               static_cast<double>(step.begin - opened_at_) * 1e-9, seconds});
  }
  for (std::size_t next = first_row->second; const targets::ListedKernel& kernel : plan.kernels) {
    KernelTime& row = profile_.kernels[next++];
    const std::int64_t calls =
        kernel.first_step < kernel.end_step ? times.visits[kernel.first_step] : 0;
    if (calls == 0) continue;
    const targets::KernelWork work = targets::kernel_work(kernel.graph(), *kernel.group, bindings);
    row.calls += calls;
    row.bytes += calls * work.bytes();
    row.operations += calls * work.operations;
  }
}

void Recording::add_event(const ProfileEvent& event) {
  if (profile_.events.size() < most_events) {
    profile_.events.push_back(event);
  } else {
    ++profile_.events_left_out;
  }
}

void Recording::add_to_all(Device device, Hash key, const Profile& run) {
  const std::lock_guard lock(all_open().mutex);
  for (Recording* recording : all_open().recordings) recording->add(device, key, run);
}

void Recording::add(Device device, Hash key, const Profile& run) {
  const std::int64_t thread = gettid();
  if (only_thread_.value_or(thread) != thread) return;
  const auto known = first_rows_.try_emplace(key, profile_.kernels.size());
  const int plan = known.second || known.first->second == profile_.kernels.size()
                       ? static_cast<int>(first_rows_.size()) - 1
                       : profile_.kernels[known.first->second].plan;
  std::vector<std::size_t> rows;
  for (const KernelTime& kernel : run.kernels) {
    const auto [entry, is_new] =
        remote_rows_.try_emplace({key, kernel.number}, profile_.kernels.size());
    KernelTime& row =
        is_new ? profile_.kernels.emplace_back(kernel) : profile_.kernels[entry->second];
    row.device = device;
    row.plan = plan;
    if (!is_new) {
      row.calls += kernel.calls;
      row.seconds += kernel.seconds;
      row.bytes += kernel.bytes;
      row.operations += kernel.operations;
    }
    (row.is_backward ? profile_.backward_seconds : profile_.forward_seconds) += kernel.seconds;
    rows.push_back(entry->second);
  }
  if (run.events.empty()) return;
  // The two clocks are not compared: its last kernel is taken to have ended now.
  const double shift = static_cast<double>(targets::host_time() - opened_at_) * 1e-9 -
                       (run.events.back().start + run.events.back().duration);
  for (const ProfileEvent& event : run.events)
    add_event({rows[event.kernel], thread, event.start + shift, event.duration});
  profile_.events_left_out += run.events_left_out;
}

void Recording::open_until_exit() {
  static Recording* const recording = [] {
    std::atexit([] {
      try {
        const Profile profile = recording->stop();
        log_text(to_string(profile));
        if (!settings().profile.empty()) save_trace(profile, settings().profile);
      } catch (const std::exception& error) {
        std::fprintf(stderr, "sinter: profile: %s\n", error.what());
      }
    });
    return new Recording;
  }();
}

}  // namespace debug

Profiler::Profiler() : recording_(std::make_unique<debug::Recording>()) {}
Profiler::~Profiler() = default;
Profile Profiler::stop() {
  return recording_->stop();
}

}  // namespace sinter
