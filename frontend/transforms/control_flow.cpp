#include <sinter/control_flow.h>
#include <sinter/custom_derivatives.h>
#include <sinter/ops.h>
#include <algorithm>

#include "frontend/core/found_sizes.h"
#include "frontend/core/generator.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/transforms/region.h"
#include "frontend/transforms/whole_call.h"
#include "graph/control.h"
#include "graph/found_sizes.h"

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

/// Calls `visit(tensor, axis)` for each axis of the first `count` types that are alike but for
/// their extents. The type rules refuse any others.
void for_each_axis(const std::vector<ir::TensorType>& a, const std::vector<ir::TensorType>& b,
                   std::size_t count, const std::function<void(std::size_t, int)>& visit) {
  for (std::size_t i = 0; i < std::min({a.size(), b.size(), count}); ++i) {
    if (a[i].dtype != b[i].dtype || a[i].shape.rank() != b[i].shape.rank()) continue;
    for (int axis = 0; axis < a[i].shape.rank(); ++axis) visit(i, axis);
  }
}

/// Gives the node a size of its own wherever its branches differ.
void add_sizes(ir::CondAttributes& how) {
  const std::vector<ir::TensorType> then = ir::output_types(*how.then);
  const std::vector<ir::TensorType> otherwise = ir::output_types(*how.otherwise);
  for_each_axis(then, otherwise, then.size(), [&](std::size_t i, int axis) {
    const Dim& a = then[i].shape[axis];
    const Dim& b = otherwise[i].shape[axis];
    if (a == b) return;
    for (std::size_t size = 0; size < how.sizes.size(); ++size) {
      if (how.then_sizes[size] == a && how.otherwise_sizes[size] == b) return;
    }
    const std::int64_t low = std::max<std::int64_t>(std::min(a.lower_bound(), b.lower_bound()), 0);
    how.sizes.push_back(context.found_sizes->fresh(
        current_function(), low, std::max({a.upper_bound(), b.upper_bound(), low})));
    how.then_sizes.push_back(a);
    how.otherwise_sizes.push_back(b);
  });
}

/// Finds the extents that change from step to step, by tracing the step until no more turn up.
class CarriedSizes {
 public:
  explicit CarriedSizes(const Tensors& initial) : first_(types_of(initial)), types_(first_) {}

  /// Of the carries, within a step.
  const std::vector<ir::TensorType>& types() const { return types_; }

  /// Gives a symbol to each extent that `step` changes. Extents that start alike and change alike
  /// share one. False if all had the right one already.
  bool widen(const ir::Graph& step) {
    const std::vector<ir::TensorType> next = ir::output_types(step);
    const std::vector<ir::TensorType> before = types_;
    std::vector<std::array<Dim, 3>> changes;  // The extent, what it becomes, and its new symbol.
    how_ = {};
    for_each_axis(before, next, before.size(), [&](std::size_t i, int axis) {
      const Dim& now = before[i].shape[axis];
      const Dim& then = next[i].shape[axis];
      const bool has_symbol = now != first_[i].shape[axis];
      if (!has_symbol && now == then) return;
      const auto taken = std::ranges::find(how_.carried_sizes, now);
      if (has_symbol && taken == how_.carried_sizes.end()) {
        how_.carried_sizes.push_back(now);
        how_.first_sizes.push_back(first_[i].shape[axis]);
        return how_.next_sizes.push_back(then);
      }
      if (has_symbol && how_.next_sizes[taken - how_.carried_sizes.begin()] == then) return;
      auto change = std::ranges::find_if(changes, [&](const std::array<Dim, 3>& each) {
        return each[0] == now && each[1] == then;
      });
      if (change == changes.end())
        change = changes.insert(change, {now, then, context.found_sizes->fresh("carried")});
      types_[i].shape[axis] = (*change)[2];
    });
    return !changes.empty();
  }

  /// Once `widen` has found nothing new.
  ir::WhileAttributes attributes(ir::Body body) const {
    ir::WhileAttributes how = how_;
    how.body = std::move(body);
    for (const Dim& size : how.carried_sizes)
      how.sizes.push_back(context.found_sizes->fresh(text("last_{}", size)));
    return how;
  }

 private:
  std::vector<ir::TensorType> first_;
  std::vector<ir::TensorType> types_;
  ir::WhileAttributes how_;
};

/// A scan whose carries change their extents, as a loop that fills its results a position at a
/// time. `collected` are the types of one position.
Tensors scan_as_loop(const FlatFunction& step, const Tensors& carries, const Tensors& sequences,
                     const Dim& length, const std::vector<ir::TensorType>& collected,
                     const ScanOptions& options) {
  const Device device = (sequences.empty() ? carries : sequences)[0].device();
  Tensors initial = joined_tensors({{zeros({}, {i64, device})}, carries});
  for (const ir::TensorType& type : collected)
    initial.push_back(zeros(ir::sequence_type(type, length).shape, {type.dtype, device}));
  if (length == 0) return part_of(initial, 1);
  const std::size_t first_result = 1 + carries.size();
  const auto body = [&](const Tensors& given) {
    const Tensor position = options.reverse ? length - 1 - given[0] : given[0];
    Tensors arguments = part_of(given, 1, first_result);
    for (const Tensor& sequence : sequences) arguments.push_back(take(sequence, position, 0));
    const Tensors values = strong_all(step(arguments));
    Tensors next = joined_tensors({{given[0] + 1}, part_of(values, 0, carries.size())});
    for (std::size_t i = carries.size(); i < values.size(); ++i) {
      const OpCall call("scan", options.location);
      if (type_of(values[i]) != collected[i - carries.size()])
        refuse("expected results whose shapes are the same at each step, got {}",
               type_of(values[i]));
      next.push_back(slice_update(given[1 + i], expand_dims(values[i], 0), 0, position));
    }
    return next;
  };
  const auto goes_on = [&](const Tensors& given) { return Tensors{given[0] < length}; };
  return part_of(while_loop(goes_on, body, initial, options.location), 1);
}

Tensors scan_for(const Dim& length, const FlatFunction& step, const Tensors& carries,
                 const Tensors& sequences, const ScanOptions& options) {
  const Tensors initial = strong_all(carries);
  std::vector<ir::TensorType> types = types_of(initial);
  for (const Tensor& sequence : sequences) types.push_back(ir::element_type(type_of(sequence)));
  const SizeNaming naming;
  const Region region(types, joined_tensors({initial, sequences}), step);
  if (CarriedSizes(initial).widen(region.graph)) {
    return scan_as_loop(step, initial, sequences, length,
                        part_of(ir::output_types(region.graph), initial.size()), options);
  }
  const Tensors carried = joined_tensors({initial, loop_position(region)});
  const ir::ScanAttributes how{loop_body(region, initial.size(), sequences.size()),
                               static_cast<int>(carried.size()), static_cast<int>(sequences.size()),
                               length, options.reverse};
  const Tensors results = record_control(
      Op::scan, joined_tensors({carried, sequences, region.captured}), how, region.device);
  return joined_tensors({part_of(results, 0, initial.size()),
                         part_of(results, carried.size(), how.body->outputs.size())});
}

Dim checked_count(const Dim& count) {
  if (count.upper_bound() < 0) refuse("expected a count of 0 or more, got {}", count);
  return count;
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
  const SizeNaming naming;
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
  ir::CondAttributes how{body_of(0), body_of(1)};
  add_sizes(how);
  return record_control(
      Op::cond, joined_tensors({{condition}, position, branches[0].captured, branches[1].captured}),
      std::move(how), branches[0].device ? branches[0].device : branches[1].device);
}

Tensors while_loop(const FlatFunction& condition, const FlatFunction& body, const Tensors& carries,
                   SourceLocation location) {
  const Tensor first = condition(carries)[0];
  const OpCall call("while_loop", location);
  const Tensors initial = joined_tensors({{as_condition(first)}, strong_all(carries)});
  const SizeNaming naming;
  const auto go_round = [&](const Tensors& given) {
    const Tensors next = strong_all(body(part_of(given, 1)));
    const Tensor goes_on = condition(next)[0];
    const OpCall inner("while_loop", location);
    return joined_tensors({{as_condition(goes_on)}, next});
  };
  CarriedSizes sizes(initial);
  std::optional<Region> step(std::in_place, sizes.types(), initial, go_round);
  while (sizes.widen(step->graph)) step.emplace(sizes.types(), initial, go_round);
  const Tensors results = record_control(
      Op::while_loop, joined_tensors({initial, loop_position(*step), step->captured}),
      sizes.attributes(loop_body(*step, initial.size(), 0)), step->device);
  return part_of(results, 1, initial.size());
}

Tensors scan(const FlatFunction& step, const Tensors& carries, const Tensors& sequences,
             const ScanOptions& options) {
  const OpCall call("scan", options.location);
  if (sequences.empty()) refuse("expected a sequence to go along, or a count of steps");
  for (const Tensor& sequence : sequences) {
    if (sequence.rank() == 0 || sequence.shape(0) != sequences[0].shape(0)) {
      refuse("expected sequences that have one length on their first axis, got {} and {}",
             sequences[0].shape(), sequence.shape());
    }
  }
  return scan_for(sequences[0].shape(0), step, carries, sequences, options);
}

Tensors scan(const FlatFunction& step, const Tensors& carries, const Dim& count,
             const ScanOptions& options) {
  const OpCall call("scan", options.location);
  return scan_for(checked_count(count), step, carries, {}, options);
}

Tensor scan_positions(const Dim& count, const ScanOptions& options) {
  const OpCall call("scan", options.location);
  return iota(checked_count(count));
}

Tensors checkpoint(const FlatFunction& f, SourceLocation location) {
  const OpCall call("checkpoint", location);
  return record_whole(f, [](const Region& region, const Tensors& inputs) {
    return record_control(Op::checkpoint, inputs,
                          ir::CheckpointAttributes{std::make_shared<const ir::Graph>(region.graph)},
                          region.device);
  });
}

Tensors custom_vjp(const FlatFunction& f, const Backward& backward, const Tensors& arguments,
                   SourceLocation location) {
  const OpCall call("custom_vjp", location);
  const SizeNaming naming;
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
