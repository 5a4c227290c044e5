#pragma once

#include <mutex>

#include "targets/cache/memory_cache.h"
#include "targets/cuda/driver/driver.h"
#include "targets/cuda/libraries/cudnn_routine.h"
#include "targets/plan/plan.h"

namespace sinter::targets::cuda {

struct CudnnCall {
  std::shared_ptr<const CudnnRoutine> routine;
  std::vector<void*> addresses;
  CUdeviceptr workspace = 0;
  friend bool operator==(const CudnnCall&, const CudnnCall&) = default;
};

/// cuDNN on one GPU, whose context must be current in each call. Safe to use from many threads.
class Cudnn {
 public:
  /// Builds the routine for `problem` and keeps it, or gives the reason why cuDNN has none.
  std::optional<std::string> prepare(const schedulers::SizedClaim& problem);
  /// `sizes` are the extents and then the strides of each tensor. Null if any tensor is empty, in
  /// which case the results are all zeros.
  std::shared_ptr<const CudnnRoutine> routine_for(const ClaimCall& step,
                                                  const std::uint64_t* sizes);
  void enqueue(const CudnnCall& call, CUstream stream);

 private:
  /// A handle serves one thread at a time.
  class Lease;
  static constexpr std::size_t max_routines = 1024;

  std::mutex mutex_;
  std::vector<cudnnContext*> idle_handles_;
  MemoryCache<const CudnnRoutine> routines_{max_routines};
};

}  // namespace sinter::targets::cuda
