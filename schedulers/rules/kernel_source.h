#pragma once

#include "passes/fusion/kernel.h"
#include "schedulers/rules/device_description.h"
#include "schedulers/rules/schedule.h"

namespace sinter::schedulers {

/// All that the code generator is told, and so the key of the kernel cache.
struct KernelSource {
  Architecture architecture = Architecture::x86_64;
  passes::Kernel kernel;
  Schedule schedule;
};

inline void hash_into(Hasher& hasher, const KernelSource& source) {
  hasher.add_all(source.architecture, source.kernel, source.schedule);
}

}  // namespace sinter::schedulers
