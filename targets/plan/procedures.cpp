#include <algorithm>
#include <map>
#include <utility>

#include "graph/control.h"
#include "graph/exchange.h"
#include "graph/support/overloaded.h"
#include "passes/bodies.h"
#include "passes/memory/arena.h"

#include "targets/plan/planner.h"

namespace sinter::targets {
namespace {

using Allocation = Buffer::Allocation;
using ir::NodeId;
using ir::Op;

Buffer operand(int index) {
  return {Allocation::input, index, 0};
}

int steps_since(const Procedure& procedure, std::size_t position) {
  return static_cast<int>(procedure.steps.size() - position - 1);
}

class ControlPlanner {
 public:
  ControlPlanner(Planner& planner, const ir::Graph& graph, const passes::FusedGroup& group)
      : planner_(planner),
        call_(graph[group.opaque->node]),
        bodies_(ir::bodies_of(call_.attributes)) {
    for (int count = 0; const NodeId result : group.writes()) {
      wanted_[graph[result].get<ir::ResultAttributes>().index] = {Allocation::result, count++, 0};
    }
  }

  Procedure plan() {
    switch (call_.op) {
      case Op::cond: branch(); break;
      case Op::scan: scan(call_.get<ir::ScanAttributes>()); break;
      case Op::while_loop: loop(); break;
      default: call(*bodies_[0], 0);
    }
    return std::move(procedure_);
  }

 private:
  void add_body(const ir::Graph& body, const std::vector<Buffer>& inputs,
                const std::vector<Buffer>& outputs) {
    targets::add_body(planner_, procedure_, body, call_, inputs, outputs);
  }

  void call(const ir::Graph& original, int first_operand) {
    ir::Graph body = original;
    body.outputs.clear();
    std::vector<Buffer> inputs;
    std::vector<Buffer> outputs;
    inputs.reserve(body.inputs.size());
    for (int i = 0; i < std::ssize(body.inputs); ++i) inputs.push_back(operand(first_operand + i));
    for (const auto& [index, buffer] : wanted_) {
      body.outputs.push_back(original.outputs[index]);
      outputs.push_back(buffer);
    }
    add_body(body, inputs, outputs);
  }

  void branch() {
    procedure_.steps.emplace_back(Branch{});
    call(*bodies_[0], 1);
    const int then_steps = steps_since(procedure_, 0);
    // Only one of the two runs, so they share the workspace.
    const Dim then_bytes = std::exchange(procedure_.workspace_bytes, 0);
    call(*bodies_[1], 1);
    procedure_.workspace_bytes = max(procedure_.workspace_bytes, then_bytes);
    procedure_.steps[0] = Branch{operand(0), then_steps, steps_since(procedure_, 0) - then_steps};
  }

  /// Where each input of a loop's body is. A carry is updated in place, in a copy of its operand.
  std::vector<Buffer> open_loop(int carries) {
    std::vector<Buffer> inputs;
    for (const ir::TensorType& type : ir::input_types(*bodies_[0])) {
      const auto index = static_cast<int>(inputs.size());
      inputs.push_back(operand(index));
      if (index >= carries) continue;
      inputs.back() = wanted_.contains(index) ? wanted_[index] : procedure_.reserve(type.bytes());
      procedure_.steps.emplace_back(Copy{operand(index), inputs.back(), type.bytes()});
    }
    return inputs;
  }

  static void carry(ir::Graph& body, int input, NodeId next) {
    body.inputs[input].kind = ir::InputKind::state;
    body.add_output("", next, input);
  }

  void loop() {
    ir::Graph body = *bodies_[0];
    const std::vector<ir::Output> outputs = std::exchange(body.outputs, {});
    for (int i = 0; i < std::ssize(outputs); ++i) carry(body, i, outputs[i].node);
    const std::vector<Buffer> inputs = open_loop(static_cast<int>(outputs.size()));
    const std::size_t head = procedure_.steps.size();
    procedure_.steps.emplace_back(While{});
    add_body(body, inputs, {});
    procedure_.steps[head] = While{inputs[0], steps_since(procedure_, head)};
  }

  /// A step takes whole sequences, and reads and updates them at the counter.
  void scan(const ir::ScanAttributes& how) {
    std::vector<Buffer> inputs = open_loop(how.carries);
    if (how.length == 0) return;
    const Dim counter = planner_.counter_below(how.length);
    ir::Graph step;
    passes::Builder builder(step, call_.origin);
    const auto region = [&](const ir::TensorType& element) {
      return passes::slice_along(ir::sequence_type(element, how.length).shape, 0,
                                 how.reverse ? how.length - 1 - counter : counter, 1);
    };
    const auto add_input = [&](const ir::TensorType& type) {
      return step.add_input("", ir::InputKind::argument, type);
    };
    passes::Nodes arguments;
    for (const ir::TensorType& type : ir::input_types(*how.body)) {
      const auto index = static_cast<int>(arguments.size());
      if (index < how.carries || index >= how.carries + how.sequences) {
        arguments.push_back(add_input(type));
        continue;
      }
      const NodeId whole = add_input(ir::sequence_type(type, how.length));
      arguments.push_back(
          builder.reshape(builder.add(Op::slice, {whole}, region(type)), type.shape));
    }
    const passes::Nodes values = passes::join(passes::inline_body(builder, *how.body, arguments),
                                              passes::part_of(arguments, 0, how.carries));
    for (int i = 0; i < how.carries; ++i) carry(step, i, values[i]);
    for (const auto& [index, buffer] : wanted_) {
      if (index < how.carries) continue;
      const ir::TensorType type = builder.type(values[index]);
      const NodeId whole = add_input(ir::sequence_type(type, how.length));
      // The kernel that stores an element is known by what computes it.
      passes::Builder storing = builder.within(step[values[index]].origin);
      const NodeId element = storing.reshape(values[index], region(type).shape);
      carry(step, static_cast<int>(inputs.size()),
            storing.add(Op::slice_update, {whole, element}, region(type)));
      inputs.push_back(buffer);
    }
    const std::size_t head = procedure_.steps.size();
    procedure_.steps.emplace_back(Repeat{});
    add_body(step, inputs, {});
    procedure_.steps[head] = Repeat{counter, how.length, steps_since(procedure_, head)};
  }

  Planner& planner_;
  const ir::Node& call_;
  std::vector<ir::Body> bodies_;
  /// The results that are used, by their number.
  std::map<int, Buffer> wanted_;
  Procedure procedure_;
};

}  // namespace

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

void add_body(Planner& planner, Procedure& procedure, const ir::Graph& body, const ir::Node& call,
              const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs) {
  FusionReport report;
  Plan plan = planner.plan_body(body, call, report);
  procedure.add_report(std::move(report));
  const Buffer arena = procedure.reserve(plan.arena_bytes);
  std::map<int, Buffer> results;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (plan.outputs[i].allocation == Allocation::result)
      results.emplace(plan.outputs[i].index, outputs[i]);
  }
  const auto start_of = [&](const Buffer& buffer) {
    if (buffer.allocation == Allocation::input) return inputs[buffer.index];
    if (buffer.allocation == Allocation::arena) return arena;
    if (!results.contains(buffer.index))
      results[buffer.index] = procedure.reserve(plan.results[buffer.index]);
    return results[buffer.index];
  };
  append_steps(procedure.steps, std::move(plan.steps), start_of);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (start_of(plan.outputs[i]) == outputs[i]) continue;
    procedure.steps.emplace_back(
        Copy{start_of(plan.outputs[i]), outputs[i], body[body.outputs[i].node].type.bytes()});
  }
}

Procedure plan_control(Planner& planner, const ir::Graph& graph, const passes::FusedGroup& group) {
  return ControlPlanner(planner, graph, group).plan();
}

Procedure plan_collective(const ir::Node& node) {
  const auto [ranks, root] = node.get<ir::CollectiveAttributes>();
  return {{Collective{node.op,
                      node.type.dtype,
                      ranks,
                      root,
                      ir::exchanged_count(node.op, node.type),
                      operand(0),
                      {Allocation::result, 0, 0}}},
          0};
}

Procedure plan_print(const ir::Graph& graph, const ir::Node& node) {
  const auto& [dtype, shape] = graph[node.operands[0]].type;
  return {
      {Print{
          node.get<ir::PrintAttributes>().label, operand(0), dtype, {shape.begin(), shape.end()}}},
      0};
}

Procedure plan_sort(Planner& planner, const ir::Node& node) {
  Shape rows = node.type.shape;
  const Dim length = rows[rows.size() - 1];
  rows.erase(rows.rank() - 1);
  passes::Kernel kernel{.buffers = {u64, u64}};
  kernel.scalars.resize(schedulers::MergePass::scalars, i64);
  const KernelLaunch merge =
      planner.launch_of(kernel, planner.rules->merge_pass(rows.elements(), length));

  // Passes go in pairs, there and back, so that the last one ends in the result.
  Procedure procedure;
  const Buffer spare = procedure.reserve(node.type.bytes());
  const Buffer result{Allocation::result, 0, 0};
  const auto add_pass = [&](const Buffer& from, const Buffer& to, const Dim& pass) {
    KernelLaunch launch = merge;
    launch.buffers = {{.buffer = from, .is_read = true, .bytes = node.type.bytes()},
                      {.buffer = to, .is_written = true, .bytes = node.type.bytes()}};
    launch.scalars = {rows.elements(), length, pass};
    procedure.steps.emplace_back(std::move(launch));
  };
  add_pass(operand(0), spare, 0);
  add_pass(spare, result, 1);
  constexpr std::int64_t longest = std::int64_t{1} << 40;
  Dim more_pairs = 0;
  for (std::int64_t sorted = 4; sorted < std::min(length.upper_bound(), longest); sorted *= 4) {
    more_pairs = more_pairs + min(max(length - sorted, 0), 1);
  }
  const Dim counter = planner.counter_below(more_pairs);
  procedure.steps.emplace_back(Repeat{counter, more_pairs, 2});
  add_pass(result, spare, 2 * counter + 2);
  add_pass(spare, result, 2 * counter + 3);
  return procedure;
}

}  // namespace sinter::targets
