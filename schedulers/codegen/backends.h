#pragma once

#include <string>

#include "schedulers/rules/kernel_source.h"

namespace sinter::codegen {

/// A relocatable ELF object, and PTX. Both throw on failure.
std::string compile_for_cpu(const schedulers::KernelSource& source);
std::string compile_for_cuda(const schedulers::KernelSource& source);

}  // namespace sinter::codegen
