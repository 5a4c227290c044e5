#pragma once

#include <memory>

#include "targets/cache/compiling_target.h"

namespace sinter::targets::cuda {

class Gpu;

/// Its calls return as soon as their work is queued. `kernels` are PtxKernels.
std::shared_ptr<const Executable> make_cuda_executable(Gpu& gpu, const ir::Graph& graph,
                                                       const Plan& plan,
                                                       const LoadedKernels& kernels);

}  // namespace sinter::targets::cuda
