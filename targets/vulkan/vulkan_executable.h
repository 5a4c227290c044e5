#pragma once

#include "targets/vulkan/gpu.h"

namespace sinter::targets::vulkan {

/// Runs a plan as one submission, unless it has to read a value.
std::shared_ptr<const Executable> make_vulkan_executable(Gpu& gpu, const ir::Graph& graph,
                                                         const Plan& plan,
                                                         const LoadedKernels& kernels);

}  // namespace sinter::targets::vulkan
