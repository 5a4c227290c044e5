#include "targets/cuda/replayer.h"

#include <algorithm>

#include "targets/host/counters.h"

namespace sinter::targets::cuda {

std::int64_t count_kernels(const std::vector<Command>& commands) {
  return std::ranges::count_if(
      commands, [](const Command& command) { return !std::holds_alternative<CopyBytes>(command); });
}

std::optional<std::int64_t> Replayer::run(const Key& key, std::span<const std::uint64_t> frame,
                                          const Write& write, CUstream stream) {
  const std::shared_ptr<Entry> entry = entry_for(key);
  const std::lock_guard lock(entry->mutex);
  bool has_replayed = false;
  if (std::ranges::equal(frame, entry->frame)) {
    has_replayed = entry->recording.repeat(stream);
  } else {
    std::optional<std::vector<Command>> commands = write();
    if (!commands) return std::nullopt;
    entry->frame.clear();
    has_replayed = entry->recording.run(std::move(*commands), stream);
    entry->frame.assign(frame.begin(), frame.end());
  }
  if (has_replayed) counters.plans_replayed.add();
  return count_kernels(entry->recording.commands());
}

std::shared_ptr<Replayer::Entry> Replayer::entry_for(const Key& key) {
  const std::lock_guard lock(mutex_);
  const auto found =
      std::ranges::find_if(entries_, [&](const auto& entry) { return entry->key == key; });
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
  } else {
    if (entries_.size() == max_entries) entries_.pop_back();
    entries_.push_front(std::make_shared<Entry>(key, gpu_));
  }
  return entries_.front();
}

}  // namespace sinter::targets::cuda
