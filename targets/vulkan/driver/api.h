#pragma once

#include <vulkan/vulkan_core.h>

#include "targets/runtime/vulkan/functions.h"

namespace sinter::targets::vulkan {

/// The loader's functions for the process's one instance.
struct Api {
  VkInstance instance = VK_NULL_HANDLE;
#define SINTER_DECLARE(name) PFN_##name name = nullptr;
  SINTER_VULKAN_FUNCTIONS(SINTER_DECLARE)
#undef SINTER_DECLARE
};

/// Opens the loader on first use, so that one build starts on any machine. Throws, naming the
/// cause, if there is no loader or no driver.
const Api& system_api();

/// Throws unless `result` is a success. `doing` completes "cannot ...".
void check(VkResult result, const char* doing);

}  // namespace sinter::targets::vulkan
