#pragma once

#include <cstddef>
#include <mutex>

#include "targets/cache/memory_cache.h"
#include "targets/cuda/driver/driver.h"
#include "targets/cuda/libraries/product.h"

struct cublasLtContext;

namespace sinter::targets::cuda {

/// cuBLASLt on one GPU, whose context must be current in each call. Safe to use from many threads.
class MatmulLibrary {
 public:
  /// What NVIDIA advises for its recent GPUs.
  static constexpr std::size_t workspace_bytes = std::size_t{32} << 20;

  /// Without it, Sinter's own kernels compute every product.
  static bool is_present();
  /// Must come before `enqueue`. Starting the library is slow, so only a plan that needs it does.
  void load();
  void enqueue(const Product& product, CUstream stream);

 private:
  struct Problem;
  class Solution;
  static constexpr std::size_t max_solutions = 4096;

  std::mutex mutex_;
  cublasLtContext* handle_ = nullptr;
  MemoryCache<const Solution> solutions_{max_solutions};
};

}  // namespace sinter::targets::cuda
