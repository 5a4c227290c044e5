#include "graph/control.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "graph/support/fail.h"
#include "passes/bodies.h"
#include "targets/plan/planner.h"

namespace sinter::targets {
namespace {

using ir::NodeId;
using ir::Op;

int steps_since(const Procedure& procedure, std::size_t position) {
  return static_cast<int>(procedure.steps.size() - position - 1);
}

bool mentions_any(const ir::TensorType& type, const std::vector<Dim>& sizes) {
  return std::ranges::find_first_of(type.shape, sizes) != type.shape.end();
}

class ControlPlanner {
 public:
  ControlPlanner(Planner& planner, const ir::Graph& graph, const passes::FusedGroup& group)
      : planner_(planner),
        sizes_(planner.sizes),
        call_(graph[group.opaque->node]),
        bodies_(ir::bodies_of(call_.attributes)),
        types_(ir::result_types(call_.op, call_.attributes)) {
    for (int count = 0; const NodeId result : group.writes()) {
      const int index = graph[result].get<ir::ResultAttributes>().index;
      wanted_[index] = {Buffer::Allocation::result, count++, 0};
      if (!sizes_.is_known(types_[index].bytes())) late_.insert(index);
    }
  }

  Procedure plan() {
    switch (call_.op) {
      case Op::cond: branch(call_.get<ir::CondAttributes>()); break;
      case Op::scan: scan(call_.get<ir::ScanAttributes>()); break;
      case Op::while_loop: loop(call_.get<ir::WhileAttributes>()); break;
      default: call(*bodies_[0], 0, {}, {});
    }
    return std::move(procedure_);
  }

 private:
  using Checks = std::vector<ir::Requirement>;

  std::vector<Buffer> add_body(const ir::Graph& body, const std::vector<Buffer>& inputs,
                               const std::vector<Buffer>& outputs, Checks checks) {
    return add_body_keeping(planner_, procedure_, body, call_, inputs, outputs, std::move(checks));
  }

  /// The requirements of `body` that have not been checked by the time that it starts.
  Checks checks_of(const ir::Graph& body) const {
    Checks checks = ir::requirements_of(body);
    std::erase_if(checks, [&](const ir::Requirement& check) {
      return ir::is_checked_outside(call_.op, check) && sizes_.is_known(check.slack);
    });
    for (ir::Requirement& check : checks) {
      if (!check.expectation.empty() && check.node != ir::no_node)
        check.expectation = text("{}: {}", ir::describe(body[check.node]), check.expectation);
      check.node = call_.origin.traced;
    }
    return checks;
  }

  void allocate_result(int index) {
    if (late_.contains(index) && sizes_.allocates())
      procedure_.steps.emplace_back(Allocate{wanted_.at(index), types_[index].bytes()});
  }

  void release(const std::vector<Buffer>& buffers) {
    std::set<int> blocks;
    for (const Buffer& buffer : buffers) {
      if (buffer.allocation == Buffer::Allocation::block && blocks.insert(buffer.index).second)
        procedure_.steps.emplace_back(Release{buffer.index});
    }
  }

  /// Runs `original`, which gives the node's `sizes` their `values`.
  void call(const ir::Graph& original, int first_operand, const std::vector<Dim>& sizes,
            const std::vector<Dim>& values) {
    const LateSizes::Scope scope(sizes_);
    Checks checks = checks_of(original);
    sizes_.check(procedure_.steps, checks);
    const bool is_early =
        std::ranges::all_of(values, [&](const Dim& value) { return sizes_.is_known(value); });
    if (is_early) sizes_.assign(procedure_.steps, sizes, values, call_);

    // What has a size by now is computed in its place, and the rest is copied there.
    ir::Graph body = original;
    body.outputs.clear();
    std::vector<Buffer> outputs;
    std::vector<int> copied;
    for (const auto& [index, buffer] : wanted_) {
      const ir::Output& output = original.outputs[index];
      if (!sizes_.is_known(types_[index].bytes()) ||
          !sizes_.is_known(original[output.node].type.bytes())) {
        copied.push_back(index);
        continue;
      }
      allocate_result(index);
      body.outputs.push_back(output);
      outputs.push_back(buffer);
    }
    for (const int index : copied) body.outputs.push_back(original.outputs[index]);
    std::vector<Buffer> inputs;
    inputs.reserve(body.inputs.size());
    for (int i = 0; i < std::ssize(body.inputs); ++i)
      inputs.push_back(Procedure::operand(first_operand + i));
    const std::vector<Buffer> kept = add_body(body, inputs, outputs, std::move(checks));
    if (!is_early) sizes_.assign(procedure_.steps, sizes, values, call_);
    for (std::size_t i = 0; i < copied.size(); ++i) copy_result(kept[i], copied[i]);
    release(kept);
  }

  void copy_result(const Buffer& source, int index) {
    allocate_result(index);
    procedure_.steps.emplace_back(Copy{source, wanted_.at(index), types_[index].bytes()});
  }

  void branch(const ir::CondAttributes& how) {
    procedure_.steps.emplace_back(Branch{});
    call(*how.then, 1, how.sizes, how.then_sizes);
    const int then_steps = steps_since(procedure_, 0);
    // Only one of the two runs, so they share the workspace. The other's sizes may make no sense.
    const Dim then_bytes = std::exchange(procedure_.workspace_bytes, 0);
    call(*how.otherwise, 1, how.sizes, how.otherwise_sizes);
    procedure_.workspace_bytes = max(max(procedure_.workspace_bytes, then_bytes), 0);
    procedure_.steps[0] =
        Branch{Procedure::operand(0), then_steps, steps_since(procedure_, 0) - then_steps};
  }

  /// Where each input of a loop's body is. A carry is updated in place, in a copy of its operand,
  /// unless it has one of the `carried` sizes.
  std::vector<Buffer> open_loop(int carries, const std::vector<Dim>& carried = {}) {
    std::vector<Buffer> inputs;
    for (const ir::TensorType& type : ir::input_types(*bodies_[0])) {
      const auto index = static_cast<int>(inputs.size());
      inputs.push_back(Procedure::operand(index));
      if (index >= carries) continue;
      inputs.back() = mentions_any(type, carried) ? temporary(planner_, procedure_, type.bytes())
                      : wanted_.contains(index)   ? wanted_[index]
                                                  : procedure_.reserve(type.bytes());
      procedure_.steps.emplace_back(Copy{Procedure::operand(index), inputs.back(), type.bytes()});
    }
    return inputs;
  }

  static void carry(ir::Graph& body, int input, NodeId next) {
    body.inputs[input].kind = ir::InputKind::state;
    body.add_output("", next, input);
  }

  void loop(const ir::WhileAttributes& how) {
    const LateSizes::Scope scope(sizes_);
    if (!how.sizes.empty()) {
      procedure_.steps.emplace_back(
          SetSizes{how.carried_sizes, how.first_sizes, call_.origin.traced});
      sizes_.define(how.carried_sizes);
    }
    const auto carries = static_cast<int>(how.body->outputs.size());
    const std::vector<Buffer> inputs = open_loop(carries, how.carried_sizes);
    const std::vector<ir::TensorType> types = ir::input_types(*how.body);
    std::vector<int> resized;
    for (int i = 0; i < carries; ++i) {
      if (mentions_any(types[i], how.carried_sizes)) resized.push_back(i);
    }
    const std::size_t head = procedure_.steps.size();
    procedure_.steps.emplace_back(While{});
    add_step(how, inputs, resized);
    procedure_.steps[head] = While{inputs[0], steps_since(procedure_, head)};
    sizes_.assign(procedure_.steps, how.sizes, how.carried_sizes, call_);
    for (const int index : resized) {
      if (wanted_.contains(index)) copy_result(inputs[index], index);
      release({inputs[index]});
    }
  }

  /// One step of a loop. The carries that are `resized` get new memory at its end.
  void add_step(const ir::WhileAttributes& how, const std::vector<Buffer>& inputs,
                const std::vector<int>& resized) {
    const LateSizes::Scope scope(sizes_);
    ir::Graph body = *how.body;
    const std::vector<ir::Output> outputs = std::exchange(body.outputs, {});
    for (const int index : resized) body.outputs.push_back(outputs[index]);
    for (int i = 0; i < std::ssize(outputs); ++i) {
      if (std::ranges::count(resized, i) == 0) carry(body, i, outputs[i].node);
    }
    std::vector<Buffer> next = add_body(body, inputs, {}, checks_of(*how.body));
    if (how.sizes.empty()) return;
    next.resize(resized.size());
    for (std::size_t i = 0; i < next.size(); ++i) {
      if (std::ranges::count(inputs, next[i]) == 0) continue;
      // It is another carry, whose memory is about to be replaced.
      const Dim bytes = body[body.outputs[i].node].type.bytes();
      const Buffer spare = temporary(planner_, procedure_, bytes);
      procedure_.steps.emplace_back(Copy{std::exchange(next[i], spare), spare, bytes});
    }
    procedure_.steps.emplace_back(SetSizes{how.carried_sizes, how.next_sizes, call_.origin.traced});
    for (std::size_t i = 0; i < next.size(); ++i) {
      const Buffer& home = inputs[resized[i]];
      const Dim bytes = body[body.inputs[resized[i]].node].type.bytes();
      if (home.allocation == Buffer::Allocation::block)
        procedure_.steps.emplace_back(Allocate{home, bytes});
      procedure_.steps.emplace_back(Copy{next[i], home, bytes});
    }
    release(next);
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
    {
      const LateSizes::Scope scope(planner_.sizes);
      add_body(step, inputs, {}, checks_of(*how.body));
    }
    procedure_.steps[head] = Repeat{counter, how.length, steps_since(procedure_, head)};
  }

  Planner& planner_;
  LateSizes& sizes_;
  const ir::Node& call_;
  std::vector<ir::Body> bodies_;
  std::vector<ir::TensorType> types_;  ///< Of the results.
  /// The results that are used, by their number, and those of them whose size is defined here.
  std::map<int, Buffer> wanted_;
  std::set<int> late_;
  Procedure procedure_;
};

}  // namespace

Procedure plan_control(Planner& planner, const ir::Graph& graph, const passes::FusedGroup& group) {
  return ControlPlanner(planner, graph, group).plan();
}

}  // namespace sinter::targets
