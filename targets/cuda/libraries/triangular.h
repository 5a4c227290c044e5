#pragma once

#include "targets/cuda/libraries/gpu_library.h"

namespace sinter::targets::cuda {

/// cuBLAS, for triangular systems.
GpuLibrary* new_triangular_solver(const Platform& platform);

}  // namespace sinter::targets::cuda
