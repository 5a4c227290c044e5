#include "targets/cuda/libraries/gpu_library.h"

#include "targets/cuda/libraries/cufft.h"

namespace sinter::targets::cuda {

std::vector<const schedulers::AlgorithmLibrary*> new_gpu_libraries(
    [[maybe_unused]] const Platform& platform) {
  return {
      // One line for each.
      new_cufft(platform),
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
