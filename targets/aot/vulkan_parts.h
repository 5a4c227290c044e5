#pragma once

#include "targets/aot/programs.h"

/// What only a library for Vulkan has.
namespace sinter::targets::aot {

/// Reads from the kernels' code what they need of a device.
void note_vulkan_needs(LibraryParts& library);

/// The header's context and its functions, with @ for the library's name.
std::string vulkan_context_text(const runtime::library::VulkanNeeds& needs);

/// The statuses of the runtime that have messages of their own.
std::vector<std::pair<int, const char*>> vulkan_messages();

}  // namespace sinter::targets::aot
