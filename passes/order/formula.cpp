#include "passes/order/formula.h"

#include <numeric>

#include "graph/types/dtype.h"

namespace sinter::passes {

using ir::Op;

Shape with_extent(Shape shape, int axis, const Dim& extent) {
  shape[axis] = extent;
  return shape;
}

Formula Formula::like(const Dim& size) const {
  return Formula(*builder_, builder_->add(Op::dimension, {}, ir::DimensionAttributes{size}))
      .cast(dtype());
}

Formula Formula::then(Op op, const std::vector<Formula>& others, ir::Attributes attributes) const {
  std::vector<ir::NodeId> operands{id_};
  for (const Formula& other : others) operands.push_back(other.id());
  return {*builder_, builder_->add(op, std::move(operands), std::move(attributes))};
}

Formula Formula::swap_last(int axis) const {
  std::vector<int> axes(shape().size());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[axis], axes.back());
  return {*builder_, builder_->permute(id_, std::move(axes))};
}

Formula Formula::divide_axis(int axis, const Dim& count, const Dim& each) const {
  Shape divided = with_extent(shape(), axis, each);
  divided.insert(axis, count);
  return reshape(divided);
}

Formula Formula::slice(int axis, const Dim& start, const Dim& count) const {
  return then(Op::slice, {}, slice_along(shape(), axis, start, count));
}

Formula Formula::pad(int axis, const Dim& before, const Dim& after, ir::Scalar value) const {
  ir::PadAttributes widths{std::vector<Dim>(shape().size()), std::vector<Dim>(shape().size())};
  widths.before[axis] = before;
  widths.after[axis] = after;
  return then(Op::pad, {like(value)}, widths);
}

Formula Formula::gather(int axis, const Formula& indices) const {
  const Dim count = indices.shape()[axis - last_axis() + indices.last_axis()];
  return then(Op::gather, {indices.broadcast(with_extent(shape(), axis, count))},
              ir::AxisAttributes{axis});
}

Formula rising_keys(const Formula& x) {
  const DType keys = size_of(x.dtype()) == 8 ? i64 : i32;
  if (!is_floating(x.dtype())) {
    const bool needs_sign = x.dtype() == u32 || x.dtype() == u64;
    return needs_sign ? x.cast(keys) ^ ir::Scalar::lowest(keys) : x.cast(keys);
  }
  const Formula wide = x.cast(ir::compute_dtype(x.dtype()));
  const Formula bits = wide.bitcast(keys);
  const Formula size = bits & ir::Scalar::highest(keys);
  const ir::Scalar infinite{keys, ir::Scalar::highest(wide.dtype()).bits};
  return size.unless(bits < 0, -size).unless(size > infinite, ir::Scalar::highest(keys));
}

}  // namespace sinter::passes
