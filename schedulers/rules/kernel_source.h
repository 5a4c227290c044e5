#pragma once

#include <string>

#include "passes/fusion/kernel.h"
#include "schedulers/rules/device_description.h"
#include "schedulers/rules/schedule.h"

namespace sinter::schedulers {

/// The name of every kernel that is loaded alone.
inline constexpr const char* kernel_symbol = "sinter_kernel";

/// All that the code generator is told, and so the key of the kernel cache.
struct KernelSource {
  Architecture architecture = Architecture::x86_64;
  passes::Kernel kernel;
  Schedule schedule;
  /// Kernels that are linked into one program each need their own.
  std::string symbol = kernel_symbol;
};

inline void hash_into(Hasher& hasher, const KernelSource& source) {
  hasher.add_all(source.architecture, source.kernel, source.schedule,
                 std::string_view(source.symbol));
}

}  // namespace sinter::schedulers
