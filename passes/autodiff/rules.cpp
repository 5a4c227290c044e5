#include "passes/autodiff/rules.h"

#include "graph/types/dtype.h"

namespace sinter::passes::autodiff {
namespace {

using ir::NodeId;
using ir::Op;

/// For an op that is linear in its floating operands taken together: the same op, of the tangents.
Value same_op(const Step& step) {
  Builder& builder = step.result.builder();
  std::vector<NodeId> operands;
  for (std::size_t i = 0; i < step.operands.size(); ++i) {
    const Value& primal = step.operands[i];
    if (!ir::is_inexact(primal.dtype())) {
      operands.push_back(primal.id());
    } else {
      operands.push_back((step.tangents[i].is_zero() ? primal.constant(0) : step.tangents[i]).id());
    }
  }
  return {builder, builder.add(step.node.op, std::move(operands), step.node.attributes)};
}

Value matmul(const Value& a, const Value& b) {
  return a.is_zero() || b.is_zero() ? Value() : a.apply(Op::matmul, b);
}

/// Gives `rule` a step in f32 if this one is in a half type, so that its result is rounded once.
Value in_compute_dtype(const Step& step, Value (*rule)(const Step&)) {
  const DType dtype = step.node.type.dtype;
  const DType wide = ir::compute_dtype(dtype);
  if (wide == dtype) return rule(step);
  Step widened{step.node, step.result.cast(wide), step.operands, step.tangents};
  for (Value& operand : widened.operands) {
    if (operand.dtype() == dtype) operand = operand.cast(wide);
  }
  for (Value& tangent : widened.tangents) tangent = tangent.cast(wide);
  return rule(widened).cast(dtype);
}

}  // namespace

Value tangent_of(const Step& step) {
  const std::vector<Value>& x = step.operands;
  const std::vector<Value>& t = step.tangents;
  if (ir::is_collective(step.node.op)) return same_op(step);
  switch (step.node.op) {
    case Op::add: return t[0] + t[1];
    case Op::subtract: return t[0] - t[1];
    case Op::matmul: {
      const Value first = matmul(t[0], x[1]);
      return first + matmul(x[0], t[1]);
    }
    case Op::scatter: {
      const auto& how = step.node.get<ir::ScatterAttributes>();
      if (!how.accumulate) return same_op(step);
      if (how.kind != ir::Reduction::sum) return in_compute_dtype(step, reduction_tangent);
      return t[2].is_zero() ? t[0] : same_op(step);
    }
    case Op::cumulative:
      if (step.node.get<ir::CumulativeAttributes>().kind == ir::Reduction::sum)
        return same_op(step);
      return in_compute_dtype(step, cumulative_tangent);
    case Op::sort: {
      auto how = step.node.get<ir::SortAttributes>();
      how.positions = true;
      Builder& builder = step.result.builder();
      return {builder, builder.add(Op::gather, {t[0].id(), builder.add(Op::sort, {x[0].id()}, how)},
                                   ir::AxisAttributes{step.node.type.shape.rank() - 1})};
    }
    case Op::reduce:
      if (step.node.get<ir::ReduceAttributes>().kind == ir::Reduction::sum) return same_op(step);
      return in_compute_dtype(step, reduction_tangent);
    case Op::keep:
    case Op::as_gelu:
    case Op::bitcast: return t[0];  // Linearizing lets through only one that changes nothing.
    case Op::real:
    case Op::imag:
    case Op::complex:
    case Op::view_as_real:
    case Op::view_as_complex:
    case Op::fourier:
    case Op::cast:
    case Op::negate:
    case Op::select:
    case Op::reshape:
    case Op::broadcast:
    case Op::permute:
    case Op::slice:
    case Op::window:
    case Op::pad:
    case Op::concatenate:
    case Op::gather:
    case Op::slice_update:
    case Op::overlap_add: return same_op(step);
    default: return in_compute_dtype(step, elementwise_tangent);
  }
}

}  // namespace sinter::passes::autodiff
