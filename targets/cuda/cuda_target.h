#pragma once

#include "targets/cuda/driver/device_count.h"
#include "targets/target.h"

/// Each of these throws, naming the cause, if GPU `index` cannot be used.
namespace sinter::targets::cuda {

Target& gpu_target(int index);
/// Creates no context, so it takes none of the GPU's memory.
schedulers::DeviceDescription describe_gpu(int index);
std::string summary_of_gpu(int index);

}  // namespace sinter::targets::cuda
