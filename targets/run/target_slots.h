#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "targets/run/device_family.h"

namespace sinter::targets {

/// The targets of one kind of device, each made at its first use.
class TargetSlots {
 public:
  explicit TargetSlots(int count) : slots_(count) {}

  Target& get(int index, const auto& make) {
    Slot& slot = slots_.at(index);
    if (Target* target = slot.target) return *target;
    const std::lock_guard lock(slot.mutex);
    if (slot.target == nullptr) slot.target = &make();
    return *slot.target;
  }

 private:
  struct Slot {
    std::atomic<Target*> target = nullptr;
    std::mutex mutex;
  };
  std::vector<Slot> slots_;
};

}  // namespace sinter::targets
