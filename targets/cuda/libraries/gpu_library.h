#pragma once

#include <memory>
#include <mutex>

#include "schedulers/rules/algorithm_library.h"
#include "targets/cache/memory_cache.h"
#include "targets/cuda/compatibility.h"
#include "targets/cuda/driver/driver.h"
#include "targets/run/algorithm_call.h"

namespace sinter::targets::cuda {

/// An algorithm that is ready to run at one set of sizes. The GPU's context is current in each call
/// but the destructor's.
class GpuRoutine {
 public:
  virtual ~GpuRoutine() = default;

  virtual std::size_t workspace_bytes() const = 0;
  /// False if `enqueue` may wait for the GPU, or read the host's memory. It then runs between the
  /// CUDA graphs of a replay, and not in one.
  virtual bool can_be_recorded() const { return true; }
  /// One thread at a time calls it, but what it has queued may run on several streams at once.
  virtual void enqueue(const AlgorithmAddresses& addresses, void* workspace, CUstream stream) = 0;

  std::mutex mutex;
};

/// A library that runs algorithms on one GPU.
class GpuLibrary : public schedulers::AlgorithmLibrary {
 public:
  /// Called only for what it has taken, once it is open, and with the GPU's context current. The
  /// result is kept for later runs of those sizes.
  virtual std::unique_ptr<GpuRoutine> prepare(const SizedAlgorithm& algorithm) const = 0;
};

/// Opens one of NVIDIA's libraries from the library path, or from where the toolkit is installed.
SharedLibrary toolkit_library(const char* title, const std::string& file);

/// New ones for a GPU, in the order in which they are asked. None is opened yet.
std::vector<const schedulers::AlgorithmLibrary*> new_gpu_libraries(const Platform& platform);

struct AlgorithmCall {
  std::shared_ptr<GpuRoutine> routine;
  AlgorithmAddresses addresses;
  CUdeviceptr workspace = 0;

  void enqueue(CUstream stream) const;
  friend bool operator==(const AlgorithmCall&, const AlgorithmCall&) = default;
};

/// The routines of one GPU, whose context must be current. Safe to use from many threads.
class GpuRoutines {
 public:
  explicit GpuRoutines(schedulers::AlgorithmLibraries libraries) : libraries_(libraries) {}

  /// `sizes` are the extents and then the strides of each tensor. Null if all results are empty.
  std::shared_ptr<GpuRoutine> routine_for(const ClaimCall& step, const std::uint64_t* sizes);

 private:
  static constexpr std::size_t max_routines = 256;

  schedulers::AlgorithmLibraries libraries_;
  MemoryCache<GpuRoutine> routines_{max_routines};
};

}  // namespace sinter::targets::cuda
