#include "targets/cuda/libraries/gpu_library.h"

#include "targets/cuda/libraries/cufft.h"
#include "targets/cuda/libraries/cusolver.h"
#include "targets/cuda/libraries/triangular.h"

namespace sinter::targets::cuda {

SharedLibrary toolkit_library(const char* title, const std::string& file) {
  return {title, {file.c_str(), ("/usr/local/cuda/lib64/" + file).c_str()}};
}

std::vector<const schedulers::AlgorithmLibrary*> new_gpu_libraries(const Platform& platform) {
  return {
      new_cufft(platform),
      new_cusolver(platform),
      new_triangular_solver(platform),
  };
}

void AlgorithmCall::enqueue(CUstream stream) const {
  const std::lock_guard lock(routine->mutex);
  routine->enqueue(addresses, address_of(workspace), stream);
}

std::shared_ptr<GpuRoutine> GpuRoutines::routine_for(const ClaimCall& step,
                                                     const std::uint64_t* sizes) {
  const std::optional<SizedAlgorithm> algorithm = sized_algorithm(step, sizes);
  if (!algorithm) return nullptr;
  const std::string_view name = std::get<AlgorithmClaim>(step.claim).library;
  return routines_.get(hash_of(name, *algorithm), [&] {
    return dynamic_cast<const GpuLibrary&>(schedulers::library_named(libraries_, name))
        .prepare(*algorithm);
  });
}

}  // namespace sinter::targets::cuda
