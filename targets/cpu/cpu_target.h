#pragma once

#include <memory>
#include <string>

#include "targets/target.h"

namespace sinter::targets {

/// With an empty `cache_folder`, plans and kernels are cached only in memory.
std::unique_ptr<Target> make_cpu_target(const schedulers::DeviceDescription& description,
                                        const std::string& cache_folder);

}  // namespace sinter::targets
