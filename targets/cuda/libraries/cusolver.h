#pragma once

#include "targets/cuda/libraries/gpu_library.h"

namespace sinter::targets::cuda {

/// cuSOLVER, for the factorizations of `ir::MatrixParameters`.
GpuLibrary* new_cusolver(const Platform& platform);

}  // namespace sinter::targets::cuda
