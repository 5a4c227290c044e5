#include "targets/cuda/driver/driver.h"

#include "graph/support/fail.h"

namespace sinter::targets::cuda {

const Driver& driver() {
  static const Driver functions;
  return functions;
}

void check_driver(const char* call, CUresult result) {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (driver().cuGetErrorName.unchecked(result, &name) != CUDA_SUCCESS ||
      driver().cuGetErrorString.unchecked(result, &meaning) != CUDA_SUCCESS) {
    fail("{} failed with error {}", call, static_cast<int>(result));
  }
  fail("{} failed with {}: {}", call, name, meaning);
}

}  // namespace sinter::targets::cuda
