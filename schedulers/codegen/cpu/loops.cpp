#include "schedulers/codegen/cpu/templates.h"

namespace sinter::codegen::cpu {

void for_each_task(const KernelContext& context, const Call& call,
                   const std::vector<TiledAxis>& tiled,
                   const std::function<void(const Point&, const std::vector<Value>&)>& body) {
  Code& code = context.code;
  const int axes = context.kernel.outer_axes;
  std::vector<Value> spans(axes, code.index(1));
  for (const TiledAxis& tile : tiled) spans[tile.axis] = tile.span;

  // Only the first task is found by dividing; the rest are counted off like an odometer.
  std::vector<Cell> positions(axes);
  Value rest = call.first_task;
  for (int axis = axes - 1; axis > 0; --axis) {
    const Value count = ceil_divide(context.extent(axis), spans[axis]);
    positions[axis] = Cell(rest % count * spans[axis]);
    rest = rest / count;
  }
  positions[0] = Cell(rest * spans[0]);

  code.repeat_long(call.end_task - call.first_task, [&](const Value&) {
    Point first = Point::origin(context);
    for (int axis = 0; axis < axes; ++axis) first.axes[axis] = positions[axis].get();
    std::vector<Value> sizes;
    sizes.reserve(tiled.size());
    for (const TiledAxis& tile : tiled)
      sizes.push_back(min(context.extent(tile.axis) - first.axes[tile.axis], tile.span));
    body(first, sizes);

    Value step = spans[axes - 1];
    for (int axis = axes - 1; axis > 0; --axis) {
      const Value next = first.axes[axis] + step;
      const Value wraps = next >= context.extent(axis);
      positions[axis].set(select(wraps, code.index(0), next));
      step = select(wraps, spans[axis - 1], code.index(0));
    }
    positions[0].set(first.axes[0] + step);
  });
}

Value lanes_below(const Value& offset, const Value& count, int lanes) {
  const Value left = convert(min(count - offset, count.constant(lanes)), Halide::Int(32));
  return ramp(left.constant(0), left.constant(1), lanes) < left;
}

void for_each_vector(const Point& first, int axis, const Value& count, int lanes,
                     const std::function<void(const Point&, const Value&)>& body) {
  Code& code = count.code();
  const Value whole = convert(bits_of(count) / lanes, count.type());
  code.repeat(whole, [&](const Value& number) {
    const Value offset = number * lanes;
    body(first.vector(axis, first.axes[axis] + offset, lanes), offset);
  });
  if (lanes == 1) return;
  const Value offset = whole * lanes;
  code.when(offset < count, [&] {
    body(first.vector(axis, first.axes[axis] + offset, lanes, lanes_below(offset, count, lanes)),
         offset);
  });
}

}  // namespace sinter::codegen::cpu
