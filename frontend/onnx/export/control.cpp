#include "graph/control.h"
#include "frontend/onnx/export/translate.h"

// A size that a body decides leaves it, or goes round a loop, as one more value.

namespace sinter::onnx::exporting {
namespace {

using ir::Op;

Wires wholes_of(const Helds& values) {
  Wires wires;
  for (const Held& value : values) wires.push_back(value.whole());
  return wires;
}

Wires with_sizes(Emitter& out, Wires wires, const std::vector<Dim>& sizes) {
  for (const Dim& size : sizes) wires.push_back(out.sizes({size}));
  return wires;
}

/// From the last of `wires`.
void define_all(Emitter& out, const std::vector<Dim>& sizes, const Wires& wires) {
  for (std::size_t i = 0; i < sizes.size(); ++i)
    out.define(sizes[i], wires[wires.size() - sizes.size() + i]);
}

Helds results_from(const Step& step, const Wires& wires) {
  Helds results;
  for (const ir::TensorType& type : ir::result_types(step.node.op, step.node.attributes))
    results.emplace_back(wires[results.size()], type.shape);
  return results;
}

Helds branch(const Step& step) {
  const auto& how = step.node.get<ir::CondAttributes>();
  std::vector<DType> dtypes;
  const auto side = [&](const ir::Body& body, const std::vector<Dim>& sizes) {
    const auto run = [&](const Wires& /*none*/) {
      const Helds operands(step.operands.begin() + 1, step.operands.end());
      return with_sizes(step.out, wholes_of(translate(step.out, *body, operands, step.origin)),
                        sizes);
    };
    return step.out.subgraph({}, run, dtypes);
  };
  const Settings sides{{"then_branch", side(how.then, how.then_sizes)},
                       {"else_branch", side(how.otherwise, how.otherwise_sizes)}};
  const Wires wires = step.out.add("If", {step[0]}, sides, dtypes);
  define_all(step.out, how.sizes, wires);
  return results_from(step, wires);
}

/// The outputs of a loop's body, whose first inputs are `given` and whose others are the node's.
Wires one_round(const Step& step, const ir::Graph& body, const Wires& given) {
  Helds inputs = step.operands;
  for (std::size_t i = 0; i < given.size(); ++i)
    inputs[i] = {given[i], body[body.inputs[i].node].type.shape};
  return wholes_of(translate(step.out, body, inputs, step.origin));
}

Wires first_operands(const Step& step, std::size_t count) {
  return wholes_of({step.operands.begin(), step.operands.begin() + static_cast<int>(count)});
}

Helds while_loop(const Step& step) {
  const auto& how = step.node.get<ir::WhileAttributes>();
  const auto carries = std::ssize(how.body->outputs);
  Emitter& out = step.out;
  const Wires wires =
      out.loop({}, step[0], with_sizes(out, first_operands(step, carries), how.first_sizes),
               [&](const Wire& /*number*/, const Wires& now) {
                 define_all(out, how.carried_sizes, now);
                 Wires next = one_round(step, *how.body, {now.begin(), now.begin() + carries});
                 next.insert(next.begin(), Wire(next[0]));
                 return with_sizes(out, next, how.next_sizes);
               });
  define_all(out, how.sizes, wires);
  return results_from(step, wires);
}

Helds scan(const Step& step, const std::vector<bool>& is_used) {
  const auto& how = step.node.get<ir::ScanAttributes>();
  Emitter& out = step.out;
  const Wires operands = first_operands(step, how.carries + how.sequences);
  const Wire always = out.constant(ir::Scalar::of(true));
  const Wire last = out.size(how.length - 1);
  const auto body = [&](const Wire& number, const Wires& now) {
    Wires given = now;
    for (std::size_t i = how.carries; i < operands.size(); ++i)
      given.push_back(operands[i].apply("Gather", {how.reverse ? last - number : number}));
    Wires all = one_round(step, *how.body, given);
    all.insert(all.end(), now.begin(), now.end());
    Wires next{always};
    for (int i = 0; i < std::ssize(is_used); ++i) {
      if (i < how.carries || is_used[i]) next.push_back(all[i]);
    }
    return next;
  };
  const Wires wires = out.loop(out.size(how.length), always,
                               {operands.begin(), operands.begin() + how.carries}, body);
  const std::vector<ir::TensorType> types = ir::result_types(Op::scan, step.node.attributes);
  Helds results(types.size());
  auto wire = wires.begin();
  for (int i = 0; i < std::ssize(is_used); ++i) {
    if (i < how.carries) {
      results[i] = {*wire++, types[i].shape};
    } else if (is_used[i]) {
      // After no steps, a runtime does not know the shape of an element.
      const Wire stacked = (wire++)->reshaped(types[i].shape);
      results[i] = {how.reverse ? stacked.flipped(0) : stacked, types[i].shape};
    }
  }
  return results;
}

}  // namespace

Helds translate_control(const Step& step, const std::vector<bool>& is_used) {
  switch (step.node.op) {
    case Op::cond: return branch(step);
    case Op::while_loop: return while_loop(step);
    case Op::scan: return scan(step, is_used);
    case Op::size:
      step.out.define(step.node.get<ir::SizeAttributes>().symbol, step[0].reshaped({1}));
      return {};
    case Op::require: return {};  // ONNX has no assertions.
    default:
      return translate(step.out, *ir::bodies_of(step.node.attributes)[0], step.operands,
                       step.origin);
  }
}

}  // namespace sinter::onnx::exporting
