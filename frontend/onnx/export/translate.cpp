#include "frontend/onnx/export/translate.h"

#include "graph/control.h"
#include "passes/constants.h"

namespace sinter::onnx::exporting {
namespace {

using ir::Op;
using ir::OpClass;

Wire translate_source(const Step& step) {
  const ir::Node& node = step.node;
  if (node.op == Op::literal) return step.out.constant(node.get<ir::LiteralAttributes>().value);
  if (node.op == Op::iota) return step.out.iota(node.get<ir::IotaAttributes>().extent);
  return step.out.size(node.get<ir::DimensionAttributes>().value);
}

Held translate_value(const Step& step) {
  const Shape& shape = step.node.type.shape;
  if (step.node.op == Op::broadcast) {
    Held same = step.operands[0];
    same.shape = shape;
    return same;
  }
  if (step.node.op == Op::fourier) return translate_fourier(step);
  switch (ir::info(step.node.op).op_class) {
    case OpClass::source: return {translate_source(step), shape};
    case OpClass::elementwise:
    case OpClass::comparison: return translate_elementwise(step);
    case OpClass::reduction:
    case OpClass::opaque: return translate_reduction(step);
    case OpClass::call:
      if (const std::optional<Wire> named = translate_named(step)) return {*named, shape};
      return translate(step.out, *step.node.get<ir::CompositeAttributes>().body, step.operands,
                       step.origin)[0];
    default: return {translate_movement(step), shape};
  }
}

void refuse_if_inexpressible(const ir::Node& node, const ir::Origin& origin) {
  const char* lacking = ir::is_collective(node.op) ? "exchange values among processes"
                        : node.op == Op::kernel    ? "hold a user's kernel"
                        : node.op == Op::print     ? "print"
                                                   : nullptr;
  if (lacking == nullptr) return;
  ir::Node blamed = node;
  blamed.origin = origin;
  fail("{}: ONNX cannot {}", ir::describe(blamed), lacking);
}

/// For each control op, which of its results have nodes.
std::map<ir::NodeId, std::vector<bool>> used_results(const ir::Graph& graph) {
  std::map<ir::NodeId, std::vector<bool>> used;
  for (const ir::Node& node : graph.nodes) {
    if (node.op != Op::result) continue;
    const ir::Node& call = graph[node.operands[0]];
    std::vector<bool>& flags = used[node.operands[0]];
    if (flags.empty()) flags.resize(ir::result_types(call.op, call.attributes).size());
    flags[node.get<ir::ResultAttributes>().index] = true;
  }
  return used;
}

}  // namespace

std::optional<double> Step::constant(std::size_t index) const {
  return passes::constant_of(graph, node.operands[index]);
}

DType working_dtype(DType dtype) {
  if (is_floating(dtype)) return dtype == f64 ? f64 : f32;
  return dtype == u32 || size_of(dtype) == 8 ? i64 : i32;
}

Wire ordered(const Wire& x) {
  return x.dtype == u64 ? widened(x) ^ ir::Scalar::lowest(i64) : widened(x);
}

Wire unordered(const Wire& x, DType dtype) {
  return (dtype == u64 ? x ^ ir::Scalar::lowest(i64) : x).as(dtype);
}

Shape joint_shape(const std::vector<Shape>& shapes) {
  Shape joint;
  for (const Shape& shape : shapes) {
    while (joint.rank() < shape.rank()) joint.insert(0, 1);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] != 1) joint[joint.rank() - shape.rank() + axis] = shape[axis];
    }
  }
  return joint;
}

Helds translate(Emitter& out, const ir::Graph& graph, const Helds& inputs,
                const ir::Origin& origin) {
  Helds values(graph.size());
  std::map<ir::NodeId, std::vector<bool>> used = used_results(graph);
  std::map<ir::NodeId, Helds> results;
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    Step step{out, graph, node, {}, ir::origin_within(node.origin, origin)};
    refuse_if_inexpressible(node, step.origin);
    for (const ir::NodeId operand : node.operands) step.operands.push_back(values[operand]);
    out.set_scope(step.origin.scope);
    if (node.op == Op::input) {
      values[id] = inputs[node.get<ir::InputAttributes>().index];
    } else if (node.op == Op::result) {
      values[id] = results[node.operands[0]][node.get<ir::ResultAttributes>().index];
    } else if (ir::is_control(node.op)) {
      results[id] = translate_control(step, used[id]);
    } else {
      values[id] = translate_value(step);
    }
  }
  Helds outputs;
  for (const ir::Output& output : graph.outputs) outputs.push_back(values[output.node]);
  return outputs;
}

}  // namespace sinter::onnx::exporting
