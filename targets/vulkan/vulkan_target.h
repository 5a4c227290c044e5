#pragma once

#include "targets/run/device_family.h"

namespace sinter::targets::vulkan {

struct Hardware;

extern const DeviceFamily family;

/// A target with a device of its own, which is never destroyed. Its storage is for it alone.
Target& make_target(const Hardware& hardware, Device device, const std::string& cache_folder);

}  // namespace sinter::targets::vulkan
