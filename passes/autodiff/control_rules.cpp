#include "passes/autodiff/control_rules.h"

#include <algorithm>

#include "graph/control.h"
#include "graph/found_sizes.h"
#include "graph/support/fail.h"
#include "graph/types/dtype.h"
#include "passes/autodiff/autodiff.h"
#include "passes/autodiff/linearize.h"

namespace sinter::passes::autodiff {
namespace {

using ir::no_node;
using ir::NodeId;
using ir::Op;
using Types = std::vector<ir::TensorType>;

NodeId or_zeros(Builder& builder, NodeId node, const ir::TensorType& type) {
  return node != no_node ? node : builder.full(type, 0);
}

Nodes or_zeros(Builder& builder, Nodes nodes, const Types& types) {
  for (std::size_t i = 0; i < nodes.size(); ++i) nodes[i] = or_zeros(builder, nodes[i], types[i]);
  return nodes;
}

Nodes present(Nodes nodes) {
  std::erase(nodes, no_node);
  return nodes;
}

/// An input of `body` for each of `given` that is not zeros.
Nodes inputs_for(BodyBuilder& body, const Nodes& given, const Types& types) {
  Nodes inputs;
  for (std::size_t i = 0; i < given.size(); ++i) {
    inputs.push_back(given[i] == no_node ? no_node : body.input(types[i]));
  }
  return inputs;
}

Nodes results_of(Builder& builder, const Call& call) {
  Nodes results;
  for (const ir::TensorType& type : ir::result_types(call.node.op, call.node.attributes)) {
    results.push_back(builder.add(Op::result, {call.primal},
                                  ir::ResultAttributes{static_cast<int>(results.size()), type}));
  }
  return results;
}

const ir::Graph& backward_of(const Call& call) {
  const ir::Graph& backward = *call.node.get<ir::CustomVjpAttributes>().backward;
  if (!present(part_of(call.tangents, backward.outputs.size())).empty()) {
    fail("{}: a tensor that it captures is being differentiated; make that an argument",
         ir::describe(call.node));
  }
  return backward;
}

/// The backward function is linear in its cotangents, so its own transpose is the derivative.
Nodes push_through_custom(Builder& builder, const Call& call, const Dependence& dependence) {
  const ir::Graph& backward = backward_of(call);
  const Nodes results = results_of(builder, call);
  Nodes arguments = join(call.operands, results);
  std::vector<int> cotangents;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (dependence.results[i]) cotangents.push_back(static_cast<int>(arguments.size()));
    arguments.push_back(builder.full(builder.type(results[i]), 0));
  }
  const std::size_t gradients = backward.outputs.size();
  const Nodes seeds =
      or_zeros(builder, part_of(call.tangents, 0, gradients), ir::output_types(backward));
  const Nodes outputs = inline_body(builder, vjp(backward, cotangents), join(arguments, seeds));
  Nodes tangents;
  for (std::size_t next = gradients; const bool varies : dependence.results) {
    tangents.push_back(varies ? outputs[next++] : no_node);
  }
  return tangents;
}

/// The same op, with the tangents of each kind of operand and of result after their primals.
class ForwardRule {
 public:
  ForwardRule(Builder& builder, const Call& call)
      : builder_(builder), call_(call), dependence_(call) {
    const ir::Graph& body = *ir::bodies_of(call.node.attributes)[0];
    if (const auto* scan = std::get_if<ir::ScanAttributes>(&call.node.attributes)) {
      carries_ = scan->carries;
      sequences_ = scan->sequences;
    } else if (call.node.op == Op::while_loop) {
      carries_ = static_cast<int>(body.outputs.size());
    }
    inputs_ = static_cast<int>(body.inputs.size());
    outputs_ = static_cast<int>(body.outputs.size());
  }

  Nodes apply() {
    Nodes operands = part_of(call_.operands, 0, dependence_.skipped);
    for_each_input([&](int input, bool is_tangent) {
      const NodeId primal = call_.operands[dependence_.skipped + input];
      const NodeId tangent = call_.tangents[dependence_.skipped + input];
      operands.push_back(is_tangent ? or_zeros(builder_, tangent, builder_.type(primal)) : primal);
    });
    ir::Attributes attributes = call_.node.attributes;
    ir::for_each_field(attributes, [&]<class Field>(const char*, Field& field) {
      if constexpr (std::is_same_v<Field, ir::Body>) field = differentiate(*field);
    });
    if (auto* scan = std::get_if<ir::ScanAttributes>(&attributes)) {
      scan->carries += varying_inputs(0, carries_);
      scan->sequences += varying_inputs(carries_, carries_ + sequences_);
    }
    const Nodes results = add_control(builder_, call_.node.op, operands, attributes);

    Nodes tangents(dependence_.results.size(), no_node);
    std::size_t next = 0;
    for_each_result(static_cast<int>(tangents.size()), [&](int result, bool is_tangent) {
      if (is_tangent) tangents[result] = results[next];
      ++next;
    });
    return tangents;
  }

 private:
  using Visit = std::function<void(int index, bool is_tangent)>;

  int varying_inputs(int begin, int end) const {
    return static_cast<int>(std::ranges::count_if(
        dependence_.inputs, [&](int input) { return input >= begin && input < end; }));
  }

  static void for_each(const std::vector<int>& ends, const std::function<bool(int)>& varies,
                       const Visit& visit) {
    for (int begin = 0; const int end : ends) {
      for (int i = begin; i < end; ++i) visit(i, false);
      for (; begin < end; ++begin) {
        if (varies(begin)) visit(begin, true);
      }
    }
  }
  void for_each_input(const Visit& visit) const {
    for_each(
        {carries_, carries_ + sequences_, inputs_},
        [&](int input) { return varying_inputs(input, input + 1) > 0; }, visit);
  }
  void for_each_result(int count, const Visit& visit) const {
    for_each(
        {carries_, outputs_, count}, [&](int result) { return dependence_.results[result]; },
        visit);
  }

  ir::Body differentiate(const ir::Graph& original) const {
    const Types types = ir::input_types(original);
    BodyBuilder body(call_.node.origin);
    Nodes primals;
    Nodes tangents;
    for_each_input([&](int input, bool is_tangent) {
      (is_tangent ? tangents : primals).push_back(body.input(types[input]));
    });
    const Nodes both =
        inline_body(body, jvp(original, dependence_.inputs), join(primals, tangents));
    Nodes outputs;
    for_each_result(outputs_, [&](int result, bool is_tangent) {
      outputs.push_back(both[is_tangent ? outputs_ + result : result]);
    });
    return body.finish(outputs);
  }

  Builder& builder_;
  const Call& call_;
  Dependence dependence_;
  int carries_ = 0;
  int sequences_ = 0;
  int inputs_ = 0;
  int outputs_ = 0;
};

/// Runs `original` again, and gives a gradient for each of `chosen`.
Nodes gradients_in(BodyBuilder& body, const ir::Graph& original, const std::vector<int>& chosen,
                   const Nodes& arguments, const Nodes& cotangents) {
  const Nodes seeds = or_zeros(body, cotangents, ir::output_types(original));
  return part_of(inline_body(body, vjp(original, chosen), join(arguments, seeds)), seeds.size());
}

/// `cotangent` with the extents that the branch in `body` gave its result, which are the same.
NodeId with_own_extents(BodyBuilder& body, NodeId cotangent, const Shape& own) {
  if (cotangent == no_node || body.shape(cotangent) == own) return cotangent;
  return body.add(Op::slice, {cotangent}, slice_along(own, 0, 0, own[0]));
}

Nodes pull_through_call(Builder& builder, const Call& call, const Nodes& cotangents,
                        const std::vector<int>& chosen) {
  const auto differentiate = [&](const ir::Body& original) {
    BodyBuilder body(call.node.origin);
    const Nodes arguments = body.inputs(ir::input_types(*original));
    Nodes seeds =
        inputs_for(body, cotangents, ir::result_types(call.node.op, call.node.attributes));
    // Its sizes must be defined before a cotangent can have them.
    if (!ir::sizes_defined_in(*original).empty()) inline_body(body, *original, arguments);
    for (std::size_t i = 0; const ir::TensorType& own : ir::output_types(*original)) {
      seeds[i] = with_own_extents(body, seeds[i], own.shape);
      ++i;
    }
    return body.finish(gradients_in(body, *original, chosen, arguments, seeds));
  };
  const std::vector<ir::Body> bodies = ir::bodies_of(call.node.attributes);
  const ir::Attributes attributes =
      call.node.op == Op::cond
          ? ir::Attributes(ir::CondAttributes{differentiate(bodies[0]), differentiate(bodies[1])})
          : ir::CheckpointAttributes{differentiate(bodies[0]), true};
  return add_control(builder, call.node.op, join(call.operands, present(cotangents)), attributes);
}

/// A scan the other way over the carries' histories. It carries their cotangents, and the sums of
/// the gradients of what every step reads.
Nodes pull_through_scan(Builder& builder, const Call& call, const Nodes& cotangents,
                        const std::vector<int>& chosen) {
  const auto& scan = call.node.get<ir::ScanAttributes>();
  const Types types = ir::input_types(*scan.body);
  const Types output_types = ir::output_types(*scan.body);
  const int first_other = scan.carries + scan.sequences;
  const auto is_sequence = [&](int input) { return input >= scan.carries && input < first_other; };

  BodyBuilder body(call.node.origin);
  Nodes initial;
  Nodes carried(types.size(), no_node);
  for (const int input : chosen) {
    if (is_sequence(input)) continue;
    const bool is_sum = input >= first_other;
    const ir::TensorType type{is_sum ? ir::compute_dtype(types[input].dtype) : types[input].dtype,
                              types[input].shape};
    initial.push_back(or_zeros(builder, is_sum ? no_node : cotangents[input], type));
    carried[input] = body.input(type);
  }
  const Nodes stepped = body.inputs(part_of(types, 0, first_other));
  // Those of the collected results, and then of the histories.
  const Nodes stacked = part_of(cotangents, scan.carries);
  const Nodes seeds = inputs_for(
      body, stacked, join(part_of(output_types, scan.carries), part_of(types, 0, scan.carries)));
  const std::size_t collected = output_types.size() - scan.carries;
  const Nodes arguments = join(stepped, body.inputs(part_of(types, first_other)));
  const Nodes gradients =
      gradients_in(body, *scan.body, chosen, arguments,
                   join(part_of(carried, 0, scan.carries), part_of(seeds, 0, collected)));

  Nodes next;
  Nodes elements;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    const int input = chosen[i];
    const NodeId more = input < scan.carries ? seeds[collected + input] : carried[input];
    (is_sequence(input) ? elements : next)
        .push_back(more == no_node
                       ? gradients[i]
                       : body.add(Op::add, {more, body.cast(gradients[i], body.dtype(more))}));
  }
  const Nodes sequences = join(part_of(results_of(builder, call), output_types.size()),
                               part_of(call.operands, scan.carries, first_other), present(stacked));
  const Nodes results = add_control(
      builder, Op::scan, join(initial, sequences, part_of(call.operands, first_other)),
      ir::ScanAttributes{body.finish(join(next, elements)), static_cast<int>(initial.size()),
                         static_cast<int>(sequences.size()), scan.length, !scan.reverse});
  Nodes ordered;
  for (std::size_t carry = 0, sequence = initial.size(); const int input : chosen) {
    ordered.push_back(
        builder.cast(results[is_sequence(input) ? sequence++ : carry++], types[input].dtype));
  }
  return ordered;
}

}  // namespace

Dependence::Dependence(const Call& call) : skipped(call.node.op == Op::cond ? 1 : 0) {
  std::vector<bool> operands;
  for (const NodeId tangent : call.tangents) operands.push_back(tangent != no_node);
  results = reach_results(call.node, operands, varying_nodes);
  const Types types = ir::input_types(*ir::bodies_of(call.node.attributes)[0]);
  for (int input = 0; input < std::ssize(types); ++input) {
    if (operands[skipped + input] && ir::is_inexact(types[input].dtype)) inputs.push_back(input);
  }
  for (int i = 0;
       const ir::TensorType& type : ir::result_types(call.node.op, call.node.attributes)) {
    results[i] = results[i] && ir::is_inexact(type.dtype);
    ++i;
  }
}

Nodes push_forward(Builder& builder, const Call& call) {
  return call.node.op == Op::custom_vjp ? push_through_custom(builder, call, Dependence(call))
                                        : ForwardRule(builder, call).apply();
}

Nodes pull_back(Builder& builder, const Call& call, const Nodes& cotangents) {
  if (call.node.op == Op::while_loop) {
    fail("{}: a loop of unknown length has no reverse derivative; use scan, or jvp",
         ir::describe(call.node));
  }
  if (call.node.op == Op::custom_vjp) {
    const Nodes seeds =
        or_zeros(builder, cotangents, ir::result_types(call.node.op, call.node.attributes));
    return inline_body(builder, backward_of(call),
                       join(call.operands, results_of(builder, call), seeds));
  }
  const Dependence dependence(call);
  const Nodes found = (call.node.op == Op::scan ? pull_through_scan : pull_through_call)(
      builder, call, cotangents, dependence.inputs);
  Nodes gradients(call.operands.size(), no_node);
  for (std::size_t i = 0; i < dependence.inputs.size(); ++i) {
    gradients[dependence.skipped + dependence.inputs[i]] = found[i];
  }
  return gradients;
}

}  // namespace sinter::passes::autodiff
