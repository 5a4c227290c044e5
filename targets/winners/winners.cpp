#include "targets/winners/winners.h"

#include <mutex>

#include "graph/support/fail.h"
#include "graph/support/fork.h"
#include "graph/types/symbolic.h"

namespace sinter::targets {
namespace {

struct Store {
  Mutex mutex;
  /// Empty until a file is read.
  std::filesystem::path path;
  WinnerTable table;
  std::map<std::tuple<schedulers::Architecture, int, Workers>, std::shared_ptr<const Winners>>
      by_device;

  void read(const std::filesystem::path& wanted) {
    table = wanted.empty() ? WinnerTable() : read_tuning_file(wanted);
    path = wanted;
    by_device.clear();
  }
};

/// Never destroyed, so that the destructors of a program's own statics can plan.
Store& store() {
  static auto& instance = *new Store;
  return instance;
}

Winners select(const WinnerTable& table, const schedulers::DeviceDescription& device,
               Workers match) {
  Winners winners;
  for (const auto& [key, winner] : table) {
    if (key.architecture != device.architecture) continue;
    if (key.workers == device.workers) {
      winners.choices[key.kernel] = winner.choices;
    } else if (match == Workers::any) {
      winners.choices.try_emplace(key.kernel, winner.choices);
    }
  }
  Hasher hasher;
  for (const auto& [kernel, choices] : winners.choices) {
    hasher.add_all(std::string_view(kernel), choices.size());
    for (const auto& [name, value] : choices) hasher.add_all(std::string_view(name), value);
  }
  winners.digest = hasher.finish();
  return winners;
}

}  // namespace

std::string tuning_key(const passes::LoweredGroup& group) {
  Hasher hasher;
  hasher.add(group.kernel);
  for (const passes::ScalarArgument& scalar : group.scalars) {
    if (const Dim* size = std::get_if<Dim>(&scalar)) hasher.add(*size);
  }
  return to_string(hasher.finish());
}

std::filesystem::path tuning_path() {
  const Settings& present = settings();
  if (!present.tuning_file.empty() || present.cache_dir.empty()) return present.tuning_file;
  // Releases with other formats can then share a cache folder.
  return std::filesystem::path(present.cache_dir) / "tuning-v1.json";
}

std::shared_ptr<const Winners> stored_winners(const schedulers::DeviceDescription& device,
                                              Workers match) {
  const std::filesystem::path path = tuning_path();
  const std::lock_guard lock(store().mutex);
  if (store().path != path) store().read(path);
  auto& winners = store().by_device[{device.architecture, device.workers, match}];
  if (!winners) winners = std::make_shared<const Winners>(select(store().table, device, match));
  return winners;
}

void store_winners(const WinnerTable& changes) {
  const std::filesystem::path path = tuning_path();
  if (path.empty()) fail("there is nowhere to keep winners; set tuning_file or cache_dir");
  update_tuning_file(path, changes);
  const std::lock_guard lock(store().mutex);
  store().read(path);
  ++times_winners_stored;
}

}  // namespace sinter::targets
