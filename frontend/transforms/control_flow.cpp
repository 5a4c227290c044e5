#include <sinter/control_flow.h>
#include <sinter/custom_derivatives.h>
#include <sinter/ops.h>

#include "frontend/core/generator.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/transforms/region.h"
#include "graph/control.h"

namespace sinter::detail {
namespace {

using namespace frontend;
using ir::NodeId;
using ir::Op;
using passes::BodyBuilder;
using passes::join;
using passes::Nodes;
using passes::part_of;

Tensor as_condition(const Tensor& value) {
  if (value.dtype() != boolean || value.elements() != 1) {
    refuse("expected one boolean as the condition, got {}", type_of(value));
  }
  return reshaped(value, {});
}

/// Copies, because assigning to a handle that came from outside a trace throws.
Tensors joined_tensors(std::initializer_list<Tensors> parts) {
  Tensors all;
  for (const Tensors& part : parts) {
    for (const Tensor& tensor : part) all.push_back(tensor);
  }
  return all;
}

Tensors positions_for(std::uint64_t draws) {
  return draws > 0 ? Tensors{take_random_positions(draws)} : Tensors();
}

/// The body of a loop, which carries the generator's position after its own carries if it draws.
ir::Body loop_body(const Region& step, std::size_t carries, std::size_t elements) {
  const std::vector<ir::TensorType> types = ir::input_types(step.graph);
  BodyBuilder body(current_origin());
  const Nodes carried = body.inputs(part_of(types, 0, carries));
  const NodeId position = step.draws > 0 ? body.input(position_type()) : ir::no_node;
  const Nodes arguments = join(carried, body.inputs(part_of(types, carries, carries + elements)));
  Nodes outputs = step.add_to(body, arguments, position, body.inputs(types_of(step.captured)));
  if (step.draws > 0) {
    const NodeId next = body.add(Op::add, {position, body.literal(ir::Scalar::of(step.draws))});
    outputs.insert(outputs.begin() + static_cast<std::ptrdiff_t>(carries), next);
  }
  return body.finish(outputs);
}

Tensors loop_position(const Region& step) {
  return step.draws > 0 ? Tensors{private_positions()} : Tensors();
}

}  // namespace

Tensors same_count(const char* function, std::size_t carried, Tensors given) {
  if (given.size() != carried) {
    fail("{}: expected the function to give {} tensors to carry, got {}", function, carried,
         given.size());
  }
  return given;
}

Tensors cond(const Tensor& predicate, const FlatFunction& then, const FlatFunction& otherwise,
             SourceLocation location) {
  const OpCall call("cond", location);
  const Tensor condition = as_condition(predicate);
  const std::array branches{Region({}, then), Region({}, otherwise)};
  const Tensors position = positions_for(std::max(branches[0].draws, branches[1].draws));
  const auto body_of = [&](int branch) {
    BodyBuilder body(current_origin());
    const NodeId start = position.empty() ? ir::no_node : body.input(position_type());
    const std::array captures{body.inputs(types_of(branches[0].captured)),
                              body.inputs(types_of(branches[1].captured))};
    return body.finish(branches[branch].add_to(body, {}, start, captures[branch]));
  };
  return record_control(
      Op::cond, joined_tensors({{condition}, position, branches[0].captured, branches[1].captured}),
      ir::CondAttributes{body_of(0), body_of(1)},
      branches[0].device ? branches[0].device : branches[1].device);
}

Tensors while_loop(const FlatFunction& condition, const FlatFunction& body, const Tensors& carries,
                   SourceLocation location) {
  const Tensor first = condition(carries)[0];
  const OpCall call("while_loop", location);
  const Tensors initial = joined_tensors({{as_condition(first)}, strong_all(carries)});
  const Region step(initial, [&](const Tensors& given) {
    const Tensors next = strong_all(body(part_of(given, 1)));
    const Tensor goes_on = condition(next)[0];
    const OpCall inner("while_loop", location);
    return joined_tensors({{as_condition(goes_on)}, next});
  });
  const Tensors results =
      record_control(Op::while_loop, joined_tensors({initial, loop_position(step), step.captured}),
                     ir::WhileAttributes{loop_body(step, initial.size(), 0)}, step.device);
  return part_of(results, 1, initial.size());
}

Tensors scan(const FlatFunction& step, const Tensors& carries, const Tensors& sequences,
             const ScanOptions& options) {
  const OpCall call("scan", options.location);
  if (sequences.empty()) refuse("expected a sequence to go along; arange(n) gives one of n steps");
  const Tensors initial = strong_all(carries);
  std::vector<ir::TensorType> types = types_of(initial);
  for (const Tensor& sequence : sequences) {
    if (sequence.rank() == 0 || sequence.shape(0) != sequences[0].shape(0)) {
      refuse("expected sequences that have one length on their first axis, got {} and {}",
             sequences[0].shape(), sequence.shape());
    }
    types.push_back(ir::element_type(type_of(sequence)));
  }
  const Region region(types, joined_tensors({initial, sequences}), step);
  const Tensors carried = joined_tensors({initial, loop_position(region)});
  const ir::ScanAttributes how{loop_body(region, initial.size(), sequences.size()),
                               static_cast<int>(carried.size()), static_cast<int>(sequences.size()),
                               sequences[0].shape(0), options.reverse};
  const Tensors results = record_control(
      Op::scan, joined_tensors({carried, sequences, region.captured}), how, region.device);
  return joined_tensors({part_of(results, 0, initial.size()),
                         part_of(results, carried.size(), how.body->outputs.size())});
}

Tensors checkpoint(const FlatFunction& f, SourceLocation location) {
  const OpCall call("checkpoint", location);
  const Region region({}, f);
  return record_control(
      Op::checkpoint, joined_tensors({positions_for(region.draws), region.captured}),
      ir::CheckpointAttributes{std::make_shared<const ir::Graph>(region.graph)}, region.device);
}

Tensors custom_vjp(const FlatFunction& f, const Backward& backward, const Tensors& arguments,
                   SourceLocation location) {
  const OpCall call("custom_vjp", location);
  const Tensors primals = strong_all(arguments);
  const Region forward(primals, f);
  const std::vector<ir::TensorType> result_types = ir::output_types(forward.graph);
  const std::size_t count = primals.size();
  const Tensor placed_like = placed(literal({}), forward.device);
  const Region reverse(
      join(types_of(primals), result_types, result_types),
      joined_tensors({primals, Tensors(2 * result_types.size(), placed_like)}),
      [&](const Tensors& given) {
        const Tensors gradients =
            backward(part_of(given, 0, count), part_of(given, count + result_types.size()),
                     part_of(given, count, count + result_types.size()));
        if (gradients.size() != count) {
          fail("custom_vjp: expected a gradient for each of {} arguments, got {}", count,
               gradients.size());
        }
        Tensors filled;
        for (const Tensor& gradient : gradients) {
          filled.push_back(gradient.is_defined() ? gradient : zeros_like(given[filled.size()]));
        }
        return filled;
      });

  // The backward function draws the same numbers as the forward one, as a dropout's must.
  const Tensors position = positions_for(std::max(forward.draws, reverse.draws));
  const auto body_of = [&](const Region& region) {
    BodyBuilder body(current_origin());
    Nodes taken = body.inputs(types_of(primals));
    const NodeId start = position.empty() ? ir::no_node : body.input(position_type());
    const Nodes forward_captures = body.inputs(types_of(forward.captured));
    const Nodes reverse_captures = body.inputs(types_of(reverse.captured));
    if (&region == &forward)
      return body.finish(region.add_to(body, taken, start, forward_captures));
    taken = join(taken, body.inputs(join(result_types, result_types)));
    return body.finish(region.add_to(body, taken, start, reverse_captures));
  };
  return record_control(
      Op::custom_vjp, joined_tensors({primals, position, forward.captured, reverse.captured}),
      ir::CustomVjpAttributes{body_of(forward), body_of(reverse)}, forward.device);
}

}  // namespace sinter::detail
