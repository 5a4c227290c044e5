#include "passes/autodiff/rules.h"

namespace sinter::passes::autodiff {
namespace {

using ir::Op;
using ir::Reduction;

/// The tangent of the latest element to equal the extreme so far.
Value extreme_tangent(const Step& step, const ir::CumulativeAttributes& how) {
  Builder& builder = step.result.builder();
  const Value& x = step.operands[0];
  const Value position(builder, builder.positions(step.node.type.shape, how.axis));
  const Value leads = equal(x, step.result).apply(Op::bitwise_or, x.apply(Op::not_equal, x));
  const Value never(
      builder, builder.broadcast(
                   builder.literal(how.reverse ? ir::Scalar::highest(i64) : ir::Scalar::of(0, i64)),
                   step.node.type.shape));
  const ir::NodeId latest =
      builder.add(Op::cumulative, {select(leads, position, never).id()},
                  ir::CumulativeAttributes{how.reverse ? Reduction::min : Reduction::max, how.axis,
                                           how.reverse});
  return {builder,
          builder.add(Op::gather, {step.tangents[0].id(), latest}, ir::AxisAttributes{how.axis})};
}

/// Each element gets the one `distance` before it in the order of the run, or `filler`.
Value shifted(const Value& x, const ir::CumulativeAttributes& how, std::int64_t distance,
              double filler) {
  Builder& builder = x.builder();
  const Shape shape = builder.shape(x.id());
  const Dim gap = min(shape[how.axis], distance);
  const ir::NodeId kept =
      builder.add(Op::slice, {x.id()},
                  slice_along(shape, how.axis, how.reverse ? gap : 0, shape[how.axis] - gap));
  ir::PadAttributes widths{std::vector<Dim>(shape.size()), std::vector<Dim>(shape.size())};
  (how.reverse ? widths.after : widths.before)[how.axis] = gap;
  return {builder, builder.add(Op::pad, {kept, builder.full({x.dtype(), {}}, filler)}, widths)};
}

/// The product rule over spans that double. It never divides, so it is exact at zeros to any order.
Value product_tangent(const Step& step, const ir::CumulativeAttributes& how) {
  constexpr std::int64_t longest_axis = std::int64_t{1} << 36;
  const std::int64_t extent = std::min(step.node.type.shape[how.axis].upper_bound(), longest_axis);
  Value product = step.operands[0];
  Value tangent = step.tangents[0];
  for (std::int64_t span = 1; span < extent; span *= 2) {
    const Value earlier = shifted(product, how, span, 1);
    tangent = tangent * earlier + shifted(tangent, how, span, 0) * product;
    product = product * earlier;
  }
  return tangent;
}

}  // namespace

Value cumulative_tangent(const Step& step) {
  const auto& how = step.node.get<ir::CumulativeAttributes>();
  return how.kind == Reduction::product ? product_tangent(step, how) : extreme_tangent(step, how);
}

}  // namespace sinter::passes::autodiff
