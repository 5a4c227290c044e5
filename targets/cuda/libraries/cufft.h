#pragma once

#include "targets/cuda/libraries/gpu_library.h"

namespace sinter::targets::cuda {

const GpuLibrary* new_cufft(const Platform& platform);

}  // namespace sinter::targets::cuda
