#include <algorithm>
#include <map>
#include <utility>

#include "graph/control.h"
#include "graph/exchange.h"
#include "graph/support/overloaded.h"
#include "passes/memory/arena.h"

#include "targets/plan/planner.h"

namespace sinter::targets {

using Allocation = Buffer::Allocation;

Buffer Procedure::reserve(const Dim& bytes) {
  const Buffer start{Allocation::arena, 0, workspace_bytes};
  workspace_bytes = workspace_bytes + ir::round_up(bytes, passes::arena_alignment);
  return start;
}

void Procedure::add_report(FusionReport report) {
  bodies.emplace_back(std::move(report)).first_step = static_cast<int>(steps.size());
}

void append_steps(std::vector<Step>& destination, std::vector<Step> steps,
                  const std::function<Buffer(const Buffer&)>& start_of) {
  const auto move = [&](Buffer& buffer) {
    if (buffer.allocation == Allocation::status || buffer.allocation == Allocation::block) return;
    const Buffer start = start_of(buffer);
    buffer = {start.allocation, start.index, start.offset + buffer.offset};
  };
  const Overloaded move_all{
      [&](KernelLaunch& launch) {
        for (BufferUse& use : launch.buffers) move(use.buffer);
        move(launch.scratch);
      },
      [&](MatmulCall& call) {
        for (Buffer* each : {&call.left.buffer, &call.right.buffer, &call.result}) move(*each);
        std::ranges::for_each(call.bias, move);
        std::ranges::for_each(call.addend, move);
      },
      [&](ClaimCall& call) {
        for (auto* tensors : {&call.operands, &call.results})
          std::ranges::for_each(*tensors, move, &StridedTensor::buffer);
      },
      [&](Copy& copy) {
        move(copy.source);
        move(copy.destination);
      },
      [&](Collective& step) {
        move(step.source);
        move(step.destination);
      },
      [&](Print& print) { move(print.source); },
      [&](ReadSize& read) { move(read.source); },
      [&](Allocate& allocate) { move(allocate.buffer); },
      [](SetSizes&) {},
      [](Require&) {},
      [](Release&) {},
      [](Repeat&) {},
      [](Await&) {},
      [&](auto& test) { move(test.condition); }};
  for (Step& step : steps) std::visit(move_all, destination.emplace_back(std::move(step)));
}

Buffer temporary(Planner& planner, Procedure& procedure, const Dim& bytes) {
  if (const std::optional<Dim> room = planner.sizes.room_for(bytes))
    return procedure.reserve(*room);
  const Buffer block = planner.sizes.new_block();
  procedure.steps.emplace_back(Allocate{block, bytes});
  return block;
}

std::vector<Buffer> add_body_keeping(Planner& planner, Procedure& procedure, const ir::Graph& body,
                                     const ir::Node& call, const std::vector<Buffer>& inputs,
                                     const std::vector<Buffer>& outputs,
                                     std::vector<ir::Requirement> open) {
  FusionReport report;
  Plan plan = planner.plan_body(body, call, std::move(open), report);
  const Buffer arena = procedure.reserve(plan.arena_bytes);
  std::map<int, Buffer> results;
  for (const Step& step : plan.steps) {
    const auto* allocate = std::get_if<Allocate>(&step);
    if (allocate != nullptr && allocate->buffer.allocation == Allocation::result)
      results.try_emplace(allocate->buffer.index, planner.sizes.new_block());
  }
  std::map<int, Buffer> to_release = results;
  for (std::size_t i = 0; i < plan.outputs.size(); ++i) {
    const int index = plan.outputs[i].index;
    if (plan.outputs[i].allocation != Allocation::result) continue;
    if (i >= outputs.size()) to_release.erase(index);
    if (results.contains(index)) continue;
    results[index] =
        i < outputs.size() ? outputs[i] : temporary(planner, procedure, plan.results[index]);
  }
  const auto start_of = [&](const Buffer& buffer) {
    if (buffer.allocation == Allocation::input) return inputs[buffer.index];
    return buffer.allocation == Allocation::arena ? arena : results.at(buffer.index);
  };
  procedure.add_report(std::move(report));
  append_steps(procedure.steps, std::move(plan.steps), start_of);
  std::vector<Buffer> kept;
  for (std::size_t i = 0; i < plan.outputs.size(); ++i) {
    const Buffer place = start_of(plan.outputs[i]);
    if (i >= outputs.size()) {
      kept.push_back(place);
    } else if (place != outputs[i]) {
      procedure.steps.emplace_back(
          Copy{place, outputs[i], body[body.outputs[i].node].type.bytes()});
    }
  }
  for (const auto& [index, block] : to_release) procedure.steps.emplace_back(Release{block.index});
  return kept;
}

void add_body(Planner& planner, Procedure& procedure, const ir::Graph& body, const ir::Node& call,
              const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs) {
  add_body_keeping(planner, procedure, body, call, inputs, outputs, {});
}

Procedure plan_size(Planner& planner, const ir::Node& node) {
  const Dim& symbol = node.get<ir::SizeAttributes>().symbol;
  if (planner.sizes.is_known(symbol)) return {};
  return {{ReadSize{symbol, Procedure::operand(0), node.origin.traced}}, 0};
}

Procedure plan_collective(const ir::Node& node) {
  const auto [ranks, root] = node.get<ir::CollectiveAttributes>();
  return {{Collective{node.op,
                      node.type.dtype,
                      ranks,
                      root,
                      ir::exchanged_count(node.op, node.type),
                      Procedure::operand(0),
                      {Allocation::result, 0, 0}}},
          0};
}

Procedure plan_print(const ir::Graph& graph, const ir::Node& node) {
  auto [dtype, shape] = graph[node.operands[0]].type;
  if (node.get<ir::PrintAttributes>().shows_pairs) {
    dtype = ir::complex_dtype(dtype);
    shape.erase(shape.rank() - 1);
  }
  return {{Print{node.get<ir::PrintAttributes>().label,
                 Procedure::operand(0),
                 dtype,
                 {shape.begin(), shape.end()}}},
          0};
}

}  // namespace sinter::targets
