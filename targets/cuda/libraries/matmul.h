#pragma once

#include <cstddef>
#include <mutex>

#include "targets/cache/memory_cache.h"
#include "targets/cuda/compatibility.h"
#include "targets/cuda/driver/driver.h"
#include "targets/runtime/cuda/product.h"

struct cublasLtContext;

namespace sinter::targets::cuda {

using runtime::cuda::Product;
struct Cublas;

/// Opens the best cuBLASLt that suits `platform`, and gives its version. Throws, naming the cause,
/// if there is none.
std::size_t open_cublas(const Platform& platform);

/// cuBLASLt on one GPU, whose context must be current in each call. Safe to use from many threads.
class MatmulLibrary {
 public:
  explicit MatmulLibrary(const Platform& platform) : platform_(platform) {}

  /// Must come before the others. Starting the library is slow, so only a plan that needs it does.
  void load();
  /// Finds how to do `product`, and throws if there is no way. Only the alignment of its addresses
  /// counts.
  void prepare(const Product& product) { solution_for(product); }
  void enqueue(const Product& product, CUstream stream);

 private:
  struct Solution;
  static constexpr std::size_t max_solutions = 4096;

  std::shared_ptr<Solution> solution_for(const Product& product);

  Platform platform_;
  std::mutex mutex_;
  const Cublas* cublas_ = nullptr;
  cublasLtContext* handle_ = nullptr;
  MemoryCache<Solution> solutions_{max_solutions};
};

}  // namespace sinter::targets::cuda
