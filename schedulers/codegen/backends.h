#pragma once

#include <string>

#include "schedulers/rules/kernel_source.h"
#include "schedulers/rules/library_source.h"

namespace sinter::codegen {

/// Each throws on failure.
std::string compile_for_cpu(const schedulers::KernelSource& source);
std::string compile_for_cuda(const schedulers::KernelSource& source);
std::string compile_for_vulkan(const schedulers::KernelSource& source);
std::string compile_entry_points(const schedulers::EntryPointsSource& source);
std::string compile_copy_kernel();

}  // namespace sinter::codegen
