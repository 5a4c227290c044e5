#include "graph/control.h"

#include <algorithm>
#include <functional>

#include "graph/found_sizes.h"
#include "graph/support/fail.h"
#include "passes/batch/lanes.h"
#include "passes/inline_composites.h"

namespace sinter::passes::batching {
namespace {

using ir::NodeId;
using ir::Op;
using Marks = std::vector<bool>;

Marks batched_nodes(const ir::Graph& graph, const Marks& inputs) {
  return follow_inputs(graph, inputs, batched_nodes, [](const ir::Node&, NodeId) { return true; });
}

bool holds_node(const ir::Graph& graph, const std::function<bool(const ir::Node&)>& matches) {
  return std::ranges::any_of(graph.nodes, [&](const ir::Node& node) {
    return matches(node) ||
           std::ranges::any_of(ir::bodies_of(node.attributes),
                               [&](const ir::Body& body) { return holds_node(*body, matches); });
  });
}

/// Whether it matters to the bodies of `call` which lanes are on.
bool needs_mask(const ir::Node& call) {
  const auto shows = [](const ir::Node& node) {
    return node.op == Op::while_loop || node.op == Op::print;
  };
  return call.op == Op::print || ir::checks_indices(call.op, call.attributes) ||
         std::ranges::any_of(ir::bodies_of(call.attributes),
                             [&](const ir::Body& body) { return holds_node(*body, shows); });
}

/// Whether masking its indices is too little to make `branch` harmless when no lane takes it.
/// `branch` has no composites.
bool needs_a_lane(const ir::Graph& branch) {
  // Every rank must take part in an exchange, whatever its own lanes do.
  if (holds_node(branch, [](const ir::Node& node) { return ir::is_collective(node.op); }))
    return false;
  return std::ranges::any_of(branch.nodes, [&](const ir::Node& node) {
    if (ir::is_control(node.op)) return node.op == Op::while_loop || needs_mask(node);
    if (node.op != Op::gather && node.op != Op::scatter) return false;
    const int axis = node.op == Op::gather ? node.get<ir::AxisAttributes>().axis
                                           : node.get<ir::ScatterAttributes>().axis;
    return branch[node.operands[0]].type.shape[axis].lower_bound() == 0;
  });
}

/// What `work` makes of `operands` if `condition` holds, and otherwise zeros.
Nodes only_if(Builder& builder, const ir::Origin& origin, NodeId condition, const Nodes& operands,
              const std::function<Nodes(Builder&, const Nodes&)>& work) {
  std::vector<ir::TensorType> types;
  for (const NodeId operand : operands) types.push_back(builder.type(operand));
  BodyBuilder then(origin);
  const ir::Body done = then.finish(work(then, then.inputs(types)));
  BodyBuilder otherwise(origin);
  otherwise.inputs(types);
  Nodes zeros;
  for (const ir::TensorType& type : ir::output_types(*done))
    zeros.push_back(otherwise.full(type, 0));
  return add_control(builder, Op::cond, join(Nodes{condition}, operands),
                     ir::CondAttributes{done, otherwise.finish(zeros)});
}

Values inputs_of(BodyBuilder& body, const std::vector<ir::TensorType>& types, const Marks& marks,
                 const Dim& size) {
  Values inputs;
  for (const ir::TensorType& type : types) {
    const bool is_batched = marks[inputs.size()];
    inputs.push_back({body.input(is_batched ? ir::sequence_type(type, size) : type), is_batched});
  }
  return inputs;
}

/// The nodes of `values`, with the first axis where `marks` asks for it.
Nodes as_marked(const Batcher& batcher, const Values& values, const Marks& marks) {
  Nodes nodes;
  for (const Lanes& value : values)
    nodes.push_back(marks[nodes.size()] ? batcher.spread(value) : value.node);
  return nodes;
}

Values marked(const Nodes& nodes, const Marks& marks) {
  Values values;
  for (const NodeId node : nodes) values.push_back({node, marks[values.size()]});
  return values;
}

/// If `outer` has a mask, the new body takes that after the inputs that stand for operands.
ir::Body batch_body(const Batcher& outer, const ir::Body& original, const Marks& inputs,
                    const Marks& outputs, const ir::Node& call) {
  const std::vector<ir::TensorType> types = ir::input_types(*original);
  const std::size_t operands = call.operands.size() - (call.op == Op::cond ? 1 : 0);
  BodyBuilder body(call.origin);
  Batcher inner{body, outer.size, outer.mask};
  const Values first = inputs_of(body, part_of(types, 0, operands), inputs, outer.size);
  if (outer.mask.lanes != ir::no_node) inner.mask.lanes = body.input({boolean, {outer.size}});
  const Values rest =
      inputs_of(body, part_of(types, operands), part_of(inputs, operands), outer.size);
  return body.finish(as_marked(inner, inner.run(*original, join(first, rest)), outputs));
}

/// Runs `original` for the lanes where `takes` holds.
Values run_branch(const Batcher& batcher, const ir::Node& call, const ir::Graph& original,
                  NodeId takes, const Values& arguments) {
  const ir::Graph branch = inline_composites(original);
  const NodeId lanes = batcher.on_and(takes);
  if (!needs_a_lane(branch))
    return Batcher{batcher.builder, batcher.size, {lanes, true}}.run(branch, arguments);
  const Marks all(branch.outputs.size(), true);
  const auto work = [&](Builder& body, const Nodes& inputs) {
    const Batcher inner{body, batcher.size, {inputs.back()}};
    Values given = arguments;
    for (std::size_t i = 0; i < given.size(); ++i) given[i].node = inputs[i];
    return as_marked(inner, inner.run(branch, given), all);
  };
  return marked(only_if(batcher.builder, call.origin, batcher.any(lanes),
                        join(nodes_of(arguments), Nodes{lanes}), work),
                all);
}

/// Lanes disagree, so both branches run. A branch passes no derivative in the lanes that are not
/// its own, where that may well be NaN.
Values both_branches(const Batcher& batcher, const ir::Node& call, const Values& operands) {
  const auto& cond = call.get<ir::CondAttributes>();
  const auto run = [&](const ir::Body& branch, bool is_then) {
    Values arguments = part_of(operands, 1);
    for (Lanes& argument : arguments) {
      if (!ir::is_inexact(batcher.builder.dtype(argument.node))) continue;
      const Lanes cut{batcher.builder.add(Op::stop_gradient, {argument.node}), argument.is_batched};
      argument = {batcher.choose(operands[0], is_then ? argument : cut, is_then ? cut : argument),
                  true};
    }
    const NodeId takes =
        is_then ? operands[0].node : batcher.builder.add(Op::bitwise_not, {operands[0].node});
    return run_branch(batcher, call, *branch, takes, arguments);
  };
  Values results = run(cond.then, true);
  const Values others = run(cond.otherwise, false);
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i] = {batcher.choose(operands[0], results[i], others[i]), true};
  }
  return results;
}

/// Goes on while any lane does. The others keep their carries.
Values until_all_end(const Batcher& batcher, const ir::Node& call, Nodes operands,
                     const Marks& marks) {
  const ir::Graph& original = *call.get<ir::WhileAttributes>().body;
  operands[0] = batcher.on_and(operands[0]);
  BodyBuilder body(call.origin);
  body.input({boolean, {}});
  const Values before = inputs_of(body, ir::input_types(original), marks, batcher.size);
  const Batcher inner{body, batcher.size, {before[0].node}};
  Nodes after;
  for (const Lanes& next : inner.run(original, before)) {
    after.push_back(inner.choose(before[0], next, before[after.size()]));
  }
  const ir::WhileAttributes loop{body.finish(join(Nodes{inner.any(after[0])}, after))};
  const Nodes given = join(Nodes{batcher.any(operands[0])}, operands);
  return marked(part_of(add_control(batcher.builder, Op::while_loop, given, loop), 1), marks);
}

/// Nothing is known of what a user's kernel does, so it is called for each lane that is on. So is a
/// print.
Values lane_by_lane(const Batcher& batcher, const ir::Node& call, const Values& operands) {
  BodyBuilder body(call.origin);
  const bool has_mask = batcher.mask.lanes != ir::no_node;
  const NodeId is_on = has_mask ? body.input({boolean, {}}) : ir::no_node;
  Nodes given = has_mask ? Nodes{batcher.mask.lanes} : Nodes();
  Nodes arguments(operands.size());
  for (const bool is_batched : {true, false}) {
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (operands[i].is_batched != is_batched) continue;
      const ir::TensorType type = batcher.builder.type(given.emplace_back(operands[i].node));
      arguments[i] = body.input(is_batched ? ir::element_type(type) : type);
    }
  }
  const auto run = [&](Builder& builder, const Nodes& inputs) {
    return add_control(builder, call.op, inputs, call.attributes);
  };
  const ir::ScanAttributes loop{
      .body = body.finish(has_mask ? only_if(body, call.origin, is_on, arguments, run)
                                   : run(body, arguments)),
      .sequences = static_cast<int>(std::ranges::count_if(operands, &Lanes::is_batched)) +
                   (has_mask ? 1 : 0),
      .length = batcher.size};
  const Nodes results = add_control(batcher.builder, Op::scan, given, loop);
  return marked(results, Marks(results.size(), true));
}

void refuse_sizes_by_lane(const ir::Node& call) {
  if (ir::sizes_defined_by(call.op, call.attributes).empty()) return;
  fail(
      "vmap: {} would give each lane a shape of its own; use where(), or a form that takes the "
      "size",
      ir::describe(call));
}

}  // namespace

Values Batcher::control(const ir::Node& node, const Values& operands) const {
  const bool lanes_disagree = node.op != Op::checkpoint && node.op != Op::custom_vjp &&
                              !operands.empty() && operands[0].is_batched;
  if (lanes_disagree) refuse_sizes_by_lane(node);
  if (node.op == Op::kernel || node.op == Op::print) return lane_by_lane(*this, node, operands);
  if (node.op == Op::cond && operands[0].is_batched) return both_branches(*this, node, operands);
  const Batcher caller{builder, size, needs_mask(node) ? mask : Mask()};
  Marks inputs;
  for (const Lanes& operand : operands) inputs.push_back(operand.is_batched);
  const Marks results = reach_results(node, inputs, batched_nodes);
  ir::Attributes attributes = node.attributes;
  if (auto* custom = std::get_if<ir::CustomVjpAttributes>(&attributes)) {
    // Each lane has a gradient of its own, also for an argument that they share.
    std::fill_n(inputs.begin(), custom->backward->outputs.size(), true);
    custom->backward =
        batch_body(caller, custom->backward, join(inputs, results, results), inputs, node);
    custom->body = batch_body(caller, custom->body, inputs, results, node);
  } else if (node.op != Op::while_loop || !inputs[0]) {
    const Marks taken = part_of(inputs, node.op == Op::cond ? 1 : 0);
    ir::for_each_field(attributes, [&]<class Field>(const char*, Field& field) {
      if constexpr (std::is_same_v<Field, ir::Body>)
        field = batch_body(caller, field, taken, results, node);
    });
  }
  Nodes given = as_marked(*this, operands, inputs);
  if (node.op == Op::while_loop && inputs[0]) {
    refuse_sizes_by_lane(node);
    return until_all_end(*this, node, given, inputs);
  }
  if (caller.mask.lanes != ir::no_node) given.push_back(mask.lanes);

  // The steps of a sequence come before its lanes.
  const auto* scan = std::get_if<ir::ScanAttributes>(&attributes);
  for (int i = 0; scan != nullptr && i < scan->sequences; ++i) {
    if (inputs[scan->carries + i])
      given[scan->carries + i] = swap_first_axes(given[scan->carries + i]);
  }
  Nodes made = add_control(builder, node.op, given, attributes);
  for (std::size_t i = scan != nullptr ? scan->carries : made.size(); i < made.size(); ++i) {
    if (results[i]) made[i] = swap_first_axes(made[i]);
  }
  return marked(made, results);
}

}  // namespace sinter::passes::batching
