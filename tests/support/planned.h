#pragma once

#include <sinter/trace.h>

#include "frontend/core/graph_access.h"
#include "targets/plan/build_plan.h"
#include "tests/support/compare.h"

namespace sinter::tests {

using TensorsFunction = std::function<Tensors(const Tensors&)>;

inline constexpr schedulers::DeviceDescription recent_gpu{
    .architecture = schedulers::Architecture::cuda,
    .workers = 132,
    .shared_bytes = 48 << 10,
    .capability = 90,
    .has_cudnn = true,
    .joins_launches = true};

/// How `graph` would run on such a GPU. It needs none.
inline targets::BuiltPlan plan_for_gpu(const Graph& graph) {
  return targets::build_plan(frontend::GraphAccess::get(graph), recent_gpu);
}

/// `f`, traced for inputs like these.
inline Graph graph_for(const TensorsFunction& f, const Tensors& inputs) {
  std::vector<TensorSpec> specs;
  specs.reserve(inputs.size());
  for (const Tensor& input : inputs)
    specs.push_back({"x" + std::to_string(specs.size()), input.dtype(), input.shape()});
  return trace(f, specs);
}

inline targets::BuiltPlan plan_for_gpu(const TensorsFunction& f, const Tensors& inputs) {
  return plan_for_gpu(graph_for(f, inputs));
}

inline int count_groups(const targets::BuiltPlan& built, const std::string& schedule) {
  return static_cast<int>(
      std::ranges::count(built.report.groups, schedule, &targets::FusionReport::Group::schedule));
}

}  // namespace sinter::tests
