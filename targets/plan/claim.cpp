#include "targets/plan/claim.h"

#include <algorithm>

#include "graph/control.h"
#include "graph/types/symbolic.h"
#include "passes/claims/algorithms.h"
#include "passes/claims/operands.h"
#include "passes/inline_composites.h"
#include "schedulers/rules/algorithm_library.h"
#include "targets/plan/planner.h"

namespace sinter::targets {
namespace {

AlgorithmClaim algorithm_claim(const ir::Node& routine) {
  const ir::Graph& body = *routine.get<ir::RoutineAttributes>().body;
  AlgorithmClaim claim{passes::library_of(routine)};
  for (const ir::Output& output : body.outputs) {
    claim.parameters = body[output.node].get<ir::CompositeAttributes>().parameters;
    claim.results.push_back(ir::result_number(*claim.parameters));
  }
  return claim;
}

/// Its operands are the inputs of a procedure, and its results have no buffers yet.
ClaimCall call_of(const ir::Graph& graph, const ir::Node& node) {
  const ir::Claim* claim = passes::claim_of(node);
  ClaimCall call = claim != nullptr ? ClaimCall{*claim} : ClaimCall{algorithm_claim(node)};
  const auto tensor = [](const Buffer& buffer, const ir::TensorType& type,
                         std::vector<Dim> strides) {
    return StridedTensor{
        buffer, type.dtype, {type.shape.begin(), type.shape.end()}, std::move(strides)};
  };
  for (int index = 0; index < std::ssize(node.operands); ++index) {
    const ir::TensorType& type = graph[node.operands[index]].type;
    passes::StridedView view = passes::view_of_operand(graph, node, index);
    call.operands.push_back(
        tensor({Buffer::Allocation::input, index, view.offset * size_of(type.dtype)}, type,
               std::move(view.strides)));
  }
  for (const ir::TensorType& type : ir::result_types(node.op, node.attributes))
    call.results.push_back(tensor({}, type, passes::dense_strides(type.shape)));
  return call;
}

/// Without TF32, which may be turned off at any call, and only adds to what a library can do.
schedulers::SizedClaim sample_of(const ClaimCall& call) {
  schedulers::SizedClaim sample{std::get<ir::Claim>(call.claim)};
  for (const std::vector<StridedTensor>* tensors : {&call.operands, &call.results}) {
    for (const StridedTensor& given : *tensors) {
      auto& tensor = sample.tensors.emplace_back(schedulers::SizedClaim::Tensor{given.dtype});
      for (const Dim& extent : given.extents) tensor.extents.push_back(ir::estimate(extent));
      for (const Dim& stride : given.strides) tensor.strides.push_back(ir::estimate(stride));
    }
  }
  return sample;
}

}  // namespace

ir::Graph offer_algorithms(ir::Graph graph, const schedulers::DeviceDescription& device,
                           const PlanOptions& options) {
  return passes::claim_algorithms(std::move(graph), [&](const ir::Graph& in, const ir::Node& node) {
    const auto [library, reason] = schedulers::choose_library(device.algorithm_libraries, in, node);
    if (!reason.empty() && options.when_passed_over) options.when_passed_over(node, reason);
    return library != nullptr ? library->name() : nullptr;
  });
}

std::optional<ir::Graph> inline_declined_claims(const ir::Graph& graph,
                                                const schedulers::Libraries& libraries,
                                                const PlanOptions& options) {
  std::vector<ir::NodeId> calls;
  std::vector<schedulers::SizedClaim> samples;
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    if (passes::claim_of(graph[id]) == nullptr) continue;
    calls.push_back(id);
    samples.push_back(sample_of(call_of(graph, graph[id])));
  }
  if (calls.empty()) return std::nullopt;
  std::optional<ir::Graph> released;
  for (auto id = calls.begin(); const auto& objection : libraries.objections_to(samples)) {
    const ir::NodeId call = *id++;
    if (!objection) continue;
    if (options.when_declined) options.when_declined(graph[call], *objection);
    if (!released) released = graph;
    ir::Node& node = released->nodes[call];
    node.op = ir::Op::checkpoint;
    node.attributes = ir::CheckpointAttributes{node.get<ir::RoutineAttributes>().body};
  }
  return released ? std::optional(passes::inline_calls(*released)) : std::nullopt;
}

Procedure plan_claim(const ir::Graph& graph, const passes::FusedGroup& group) {
  ClaimCall call = call_of(graph, graph[group.opaque->node]);
  Procedure procedure;
  const std::vector<ir::NodeId> wanted = group.writes();
  for (int index = 0; StridedTensor& result : call.results) {
    const auto found = std::ranges::find(wanted, index++, [&](ir::NodeId id) {
      return graph[id].get<ir::ResultAttributes>().index;
    });
    result.buffer =
        found == wanted.end()
            ? procedure.reserve(ir::TensorType{result.dtype, result.extents}.bytes())
            : Buffer{Buffer::Allocation::result, static_cast<int>(found - wanted.begin()), 0};
  }
  procedure.steps.emplace_back(std::move(call));
  return procedure;
}

}  // namespace sinter::targets
