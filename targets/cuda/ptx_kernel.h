#pragma once

#include <string>

#include "targets/cache/compiling_target.h"
#include "targets/cuda/driver/context.h"
#include "targets/run/prepared_plan.h"

namespace sinter::targets::cuda {

class PtxKernel final : public LoadedKernel {
 public:
  /// Has the driver compile `ptx` for this GPU. A failure carries the driver's log.
  PtxKernel(const Context& context, const std::string& ptx);

  /// False if there was nothing to do. The context must be current.
  bool enqueue(const PreparedLaunch& launch, const Frame& frame, CUstream stream) const;

 private:
  struct Unload {
    const Context* context;
    void operator()(CUmodule module) const;
  };

  std::unique_ptr<CUmod_st, Unload> module_;
  CUfunction function_ = nullptr;
};

}  // namespace sinter::targets::cuda
