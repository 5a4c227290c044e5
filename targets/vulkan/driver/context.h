#pragma once

#include <sinter/device.h>

#include <functional>

#include "targets/runtime/vulkan/device.h"
#include "targets/vulkan/driver/hardware.h"

namespace sinter::targets::vulkan {

/// A base class, so that the hardware exists before the device that refers to it.
struct HardwareOwner {
  const Hardware hardware;
};

/// It is never destroyed.
struct Context : HardwareOwner, runtime::vulkan::LogicalDevice<Api> {
  Context(const Hardware& given, Device device);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  const Device device;
};

/// True once the drivers and layers may have destroyed their statics, and must not be called.
bool has_exit_begun();
/// Has `wait` called at exit, before that, so that no work is under way.
void wait_at_exit(std::function<void()> wait);

}  // namespace sinter::targets::vulkan
