#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "schedulers/rules/kernel_source.h"
#include "targets/cache/disk_cache.h"
#include "targets/cache/memory_cache.h"
#include "targets/plan/plan.h"
#include "targets/run/device_family.h"

namespace sinter::targets {

struct BuiltPlan;
struct Winners;

/// A kernel that is ready to launch. Each target has its own kind.
class LoadedKernel {
 public:
  virtual ~LoadedKernel() = default;
  /// Its instructions, if the host's processor runs them.
  virtual std::span<const std::byte> host_code() const { return {}; }
};
using LoadedKernels = std::vector<std::shared_ptr<const LoadedKernel>>;

/// A target that runs plans. It looks for each plan, and then for each of its kernels, in memory
/// and on disk, and builds only what is in neither.
class CompilingTarget : public Target {
 public:
  CompilingTarget(const schedulers::DeviceDescription& description,
                  const std::string& cache_folder);

  std::shared_ptr<const Executable> executable_for(const ir::Graph& graph) final;
  const schedulers::DeviceDescription& description() const { return description_; }

  /// The kernels of a plan that was just built, from the caches or by compiling.
  LoadedKernels kernels_of(const BuiltPlan& built);

  /// Called from several threads at once.
  virtual std::shared_ptr<const LoadedKernel> load_kernel(const std::string& code) = 0;
  /// `kernels` has one entry for each of `plan.kernels`.
  virtual std::shared_ptr<const Executable> make_executable(const ir::Graph& graph,
                                                            const Plan& plan,
                                                            LoadedKernels kernels) = 0;

 private:
  class CurrentExecutable;

  std::shared_ptr<const Executable> load_or_build(const ir::Graph& graph, const Hash& graph_hash,
                                                  const std::shared_ptr<const Winners>& winners);
  /// `sources` is empty for a stored plan, and then a kernel that no cache holds gives nothing.
  std::optional<LoadedKernels> kernels_for(const Plan& plan,
                                           std::span<const schedulers::KernelSource> sources);

  schedulers::DeviceDescription description_;
  DiskCache disk_;
  MemoryCache<const Executable> executables_;
  MemoryCache<const LoadedKernel> kernels_;
};

}  // namespace sinter::targets
