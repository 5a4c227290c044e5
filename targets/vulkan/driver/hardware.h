#pragma once

#include <vector>

#include "targets/runtime/vulkan/abilities.h"
#include "targets/vulkan/driver/api.h"

namespace sinter::targets::vulkan {

struct Hardware : runtime::vulkan::Abilities {
  Api api;
};

/// Those that can be used come first: discrete GPUs, then integrated ones, then software. Throws as
/// `system_api` does.
const std::vector<Hardware>& list_hardware();

/// Throws, naming the cause, unless device `index` is there and can be used.
const Hardware& usable_hardware(int index);

}  // namespace sinter::targets::vulkan
