#include <limits>

#include "frontend/onnx/export/translate.h"

namespace sinter::onnx::exporting {
namespace {

using ir::Reduction;

Wire over(const Wire& x, const std::string& type, const std::vector<int>& axes) {
  return x.apply(type, {x.out->integers({axes.begin(), axes.end()})}, {{"keepdims", 0}});
}

Wire position_of(const Wire& x, const std::string& type, int axis) {
  return x.apply(i64, type, {}, {{"axis", axis}, {"keepdims", 0}});
}

/// Each round combines an element with the one that is twice as far before it as in the last.
Wire running(const Wire& x, ir::Op op, const Shape& shape, int axis) {
  Emitter& out = *x.out;
  Shape line = std::vector<Dim>(shape.size() - axis, 1);
  line[0] = shape[axis];
  const Wire extent = out.size(shape[axis]);
  const Wire positions = out.iota(shape[axis]);
  const Wire one = out.size(1);
  return out.loop({}, one < extent, {x, one}, [&](const Wire& /*step*/, const Wires& now) {
    const Wire sources = positions - now[1];
    const Wire earlier = now[0].apply("Gather", {sources}, {{"axis", axis}});
    const Wire next = combined(op, earlier, now[0]).unless((sources < 0).reshaped(line), now[0]);
    return Wires{now[1] * 2 < extent, next, now[1] * 2};
  })[0];
}

Wire cumulated(const Wire& x, const ir::CumulativeAttributes& how, const Shape& shape) {
  if (how.kind == Reduction::sum) {
    return widened(x).apply("CumSum", {x.out->size(how.axis)}, {{"reverse", how.reverse ? 1 : 0}});
  }
  const auto turned = [&](const Wire& y) { return how.reverse ? y.flipped(how.axis) : y; };
  const auto run = [&](const Wire& y) {
    return turned(running(turned(y), ir::combining_op(how.kind), shape, how.axis));
  };
  return how.kind == Reduction::product ? run(widened(x)) : unordered(run(ordered(x)), x.dtype);
}

/// The last of the running values, since ONNX Runtime reduces integers in floats, which do not
/// wrap.
Wire wrapping_total(const Wire& x, const ir::ReduceAttributes& how, Shape shape) {
  Wire total = widened(x);
  for (const int axis : how.axes) {
    Shape before = std::vector<Dim>(shape.size(), 0);
    const Shape after = before;
    before[axis] = 1;
    const Dim last = shape[axis];
    shape[axis] = last + 1;
    const Wire terms =
        padded(total, before, after, total.like(ir::identity_of(how.kind, total.dtype)));
    total = cumulated(terms, {how.kind, axis}, shape).sliced(axis, last, 1);
    shape[axis] = 1;
  }
  return total.apply("Squeeze", {x.out->integers({how.axes.begin(), how.axes.end()})});
}

Wire extreme_of(const Wire& x, const ir::ReduceAttributes& how) {
  const bool is_greatest = how.kind == Reduction::max || how.kind == Reduction::argmax;
  const auto has_any = [&](const Wire& flags) {
    return ~over(flags.as(f32), "ReduceSum", how.axes).equals(0);
  };
  const Wire keys = ordered(x);
  // ONNX does not say that a NaN wins.
  if (ir::gives_position(how.kind)) {
    Wire position = position_of(keys, is_greatest ? "ArgMax" : "ArgMin", how.axes[0]);
    if (!is_floating(x.dtype)) return position;
    return position.unless(has_any(keys.is_nan()),
                           position_of(keys.is_nan().as(f32), "ArgMax", how.axes[0]));
  }
  if (x.dtype == boolean) return is_greatest ? has_any(x) : ~has_any(~x);
  const Wire extreme = over(keys, is_greatest ? "ReduceMax" : "ReduceMin", how.axes);
  if (!is_floating(x.dtype)) return unordered(extreme, x.dtype);
  return extreme.unless(has_any(keys.is_nan()), std::numeric_limits<double>::quiet_NaN());
}

Wire reduction_of(const Step& step) {
  const auto& how = step.node.get<ir::ReduceAttributes>();
  if (how.axes.empty()) return step[0];
  if (how.kind != Reduction::sum && how.kind != Reduction::product) return extreme_of(step[0], how);
  if (is_integer(step.node.type.dtype)) return wrapping_total(step[0], how, step.shape(0));
  return over(widened(step[0]), how.kind == Reduction::sum ? "ReduceSum" : "ReduceProd", how.axes);
}

/// A matrix that is the same throughout the batch is not repeated.
Held product_of(const Step& step) {
  const DType dtype = step.node.type.dtype;
  const Shape& shape = step.node.type.shape;
  const int rank = shape.rank();
  Wires factors;
  std::vector<Shape> results;
  for (const Held& operand : step.operands) {
    Held factor = operand;
    factor.shape = joint_shape({operand.own, {operand.shape[rank - 2], operand.shape[rank - 1]}});
    factors.push_back(factor.whole().as(layer_dtype(dtype)));
    Shape& result = results.emplace_back(factor.shape);
    for (const int axis : {1, 2}) result[result.rank() - axis] = shape[rank - axis];
  }
  Held product(factors[0].apply("MatMul", {factors[1]}).as(dtype), joint_shape(results));
  product.shape = shape;
  return product;
}

Wire of_own_shape(const Step& step) {
  switch (step.node.op) {
    case ir::Op::reduce: return reduction_of(step);
    case ir::Op::cumulative:
      return cumulated(step[0], step.node.get<ir::CumulativeAttributes>(), step.shape(0));
    case ir::Op::sort:
      return sorted(step[0], step.shape(0).rank() - 1, step.node.get<ir::SortAttributes>(),
                    step.shape(0));
    default: return translate_movement(step);
  }
}

}  // namespace

Wire sorted(const Wire& x, int axis, const ir::SortAttributes& how, const Shape& shape) {
  const auto first_of = [&](const Wire& keys, const Dim& count) {
    return x.out->add("TopK", {keys, x.out->sizes({count})},
                      {{"axis", axis}, {"largest", how.descending ? 1 : 0}}, {keys.dtype, i64})[1];
  };
  const auto at = [&](const Wire& source, const Wire& positions) {
    return source.apply("GatherElements", {positions}, {{"axis", axis}});
  };
  const Dim count = how.count == -1 ? shape[axis] : how.count;
  // ONNX gives NaN no place.
  constexpr double above_all = std::numeric_limits<double>::infinity();
  Wire positions;
  if (x.dtype == f64) {
    const Wire by_value = first_of(x.unless(x.is_nan(), above_all), shape[axis]);
    positions = at(by_value, first_of(at(x, by_value).is_nan().as(i64), count));
  } else if (is_floating(x.dtype)) {
    // An f64 has room for it above the infinity of an f32.
    const Wire wide = ordered(x).as(f64);
    positions =
        first_of(wide.apply("Min", {wide.like(1e300)}).unless(wide.is_nan(), above_all), count);
  } else {
    positions = first_of(ordered(x), count);
  }
  return how.positions ? positions : at(x, positions);
}

Held translate_reduction(const Step& step) {
  if (step.node.op == ir::Op::matmul) return product_of(step);
  return {of_own_shape(step).as(step.node.type.dtype), step.node.type.shape};
}

}  // namespace sinter::onnx::exporting
