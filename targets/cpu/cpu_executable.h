#pragma once

#include <memory>
#include <vector>

#include "schedulers/codegen/entry.h"
#include "schedulers/rules/algorithm_library.h"
#include "targets/run/device_family.h"
#include "targets/run/prepared_plan.h"

namespace sinter::targets {

/// Runs a plan on the calling thread and, for large kernels, on up to `workers - 1` more. Each call
/// has its own arena, so calls share nothing.
class CpuExecutable final : public Executable {
 public:
  /// `kernels` has one entry for each of `plan.kernels`; `code` keeps them loaded.
  CpuExecutable(const ir::Graph& graph, const Plan& plan, int workers,
                std::vector<schedulers::CpuKernel> kernels, std::shared_ptr<const void> code,
                schedulers::AlgorithmLibraries libraries = {});

  std::vector<ir::StoragePtr> run(const ir::Graph& graph, std::span<const Argument> arguments,
                                  const ir::Bindings& bindings) const override;

 private:
  PreparedPlan plan_;
  int workers_;
  schedulers::AlgorithmLibraries libraries_;
  std::vector<schedulers::CpuKernel> kernels_;
  std::shared_ptr<const void> code_;
};

}  // namespace sinter::targets
