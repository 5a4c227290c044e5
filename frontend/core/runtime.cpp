#include <sinter/runtime.h>

#include <atomic>

#include "graph/support/fail.h"
#include "graph/support/settings.h"
#include "targets/target.h"

namespace sinter {
namespace {

/// Kind and index in one word, so that recording reads the default without a lock.
constexpr std::int64_t not_chosen = -1;
constinit std::atomic<std::int64_t> chosen_device = not_chosen;

std::int64_t pack(Device device) {
  return std::int64_t{device.index()} << 8 | static_cast<std::int64_t>(device.kind());
}

Device unpack(std::int64_t word) {
  return Device(static_cast<Device::Kind>(word & 0xff), static_cast<int>(word >> 8));
}

Device device_named(const std::string& name) {
  if (name == "auto") return targets::best_device();
  try {
    return Device(name);
  } catch (const Error& error) {
    fail("configure: device: {}, or auto", error.what());
  }
}

}  // namespace

Device default_device() {
  std::int64_t word = chosen_device.load(std::memory_order_relaxed);
  if (word != not_chosen) return unpack(word);
  const Device device = device_named(settings().device);
  return chosen_device.compare_exchange_strong(word, pack(device)) ? device : unpack(word);
}

void set_default_device(Device device) {
  targets::target_for(device);  // Throws if the device is absent.
  chosen_device = pack(device);
}

void configure(const Settings& wanted) {
  if (wanted.device == settings().device) return replace_settings(wanted);
  const Device device = device_named(wanted.device);
  if (!targets::is_available(device)) targets::target_for(device);  // Throws the cause.
  replace_settings(wanted);
  chosen_device = pack(device);
}

bool is_available(Device device) {
  return targets::is_available(device);
}

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> devices;
  for (const Device device : targets::all_devices()) {
    try {
      devices.push_back({device, true, targets::family_of(device).summary(device.index())});
    } catch (const Error& error) {
      devices.push_back({device, false, error.what()});
    }
  }
  return devices;
}

void synchronize() {
  synchronize(default_device());
}

void synchronize(Device device) {
  targets::target_for(device).synchronize();
}

}  // namespace sinter
