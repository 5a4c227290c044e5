#pragma once

#include <memory>
#include <string>

#include "targets/run/device_family.h"

namespace sinter::targets {

extern const DeviceFamily cpu_family;

/// With an empty `cache_folder`, plans and kernels are cached only in memory.
std::unique_ptr<Target> make_cpu_target(const schedulers::DeviceDescription& description,
                                        const std::string& cache_folder);

}  // namespace sinter::targets
