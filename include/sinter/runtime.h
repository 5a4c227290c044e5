#pragma once

#include <sinter/device.h>
#include <sinter/export.h>

#include <cstdint>
#include <string>
#include <vector>

namespace sinter {

/// Where new tensors go when no device is named. It starts as SINTER_DEVICE says: `cpu` unless
/// set, and for `auto` the best device present.
SINTER_API Device default_device();
/// Applies to all threads. Throws, naming the cause, if the device is not available.
SINTER_API void set_default_device(Device device);
/// True if the device is present and this build supports it.
SINTER_API bool is_available(Device device);

struct DeviceInfo {
  Device device;
  bool is_available = false;
  /// For people to read: what the device is, or why it cannot be used.
  std::string description;
};

/// Each device that is present, and one entry for each kind of which there is none.
SINTER_API std::vector<DeviceInfo> list_devices();

/// Waits for all work that this thread has started on the default device, or on `device`.
SINTER_API void synchronize();
SINTER_API void synchronize(Device device);

/// Restarts the generator behind random draws that have no key. A process starts with seed 0.
SINTER_API void seed(std::uint64_t value);

}  // namespace sinter
