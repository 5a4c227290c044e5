#include "schedulers/codegen/cpu/templates.h"
#include "schedulers/codegen/numbers/formats.h"

namespace sinter::codegen::cpu {

Odometer::Odometer(std::vector<Value> extents, std::vector<Value> spans, Value count)
    : extents_(std::move(extents)), spans_(std::move(spans)), positions_(extents_.size()) {
  for (std::size_t axis = extents_.size() - 1; axis > 0; --axis) {
    const Value steps = max(ceil_divide(extents_[axis], spans_[axis]), count.constant(1));
    positions_[axis] = Cell(count % steps * spans_[axis]);
    count = count / steps;
  }
  positions_[0] = Cell(count * spans_[0]);
}

std::vector<Value> Odometer::positions() const {
  std::vector<Value> values;
  values.reserve(positions_.size());
  for (const Cell& position : positions_) values.push_back(position.get());
  return values;
}

void Odometer::advance(const std::vector<Value>& from) const {
  Value step = spans_.back();
  for (std::size_t axis = extents_.size() - 1; axis > 0; --axis) {
    const Value next = from[axis] + step;
    const Value wraps = next >= extents_[axis];
    positions_[axis].set(select(wraps, next.constant(0), next));
    step = select(wraps, spans_[axis - 1], next.constant(0));
  }
  positions_[0].set(from[0] + step);
}

void for_each_task(const KernelContext& context, const Call& call,
                   const std::vector<TiledAxis>& tiled,
                   const std::function<void(const Point&, const std::vector<Value>&)>& body) {
  Code& code = context.code;
  const int axes = context.kernel.outer_axes;
  std::vector<Value> spans(axes, code.index(1));
  for (const TiledAxis& tile : tiled) spans[tile.axis] = tile.span;
  const Odometer odometer({context.scalars.begin(), context.scalars.begin() + axes}, spans,
                          call.first_task);

  code.repeat_long(call.end_task - call.first_task, [&](const Value&) {
    Point first = Point::origin(context);
    const std::vector<Value> positions = odometer.positions();
    std::ranges::copy(positions, first.axes.begin());
    std::vector<Value> sizes;
    sizes.reserve(tiled.size());
    for (const TiledAxis& tile : tiled)
      sizes.push_back(min(context.extent(tile.axis) - first.axes[tile.axis], tile.span));
    body(first, sizes);
    odometer.advance(positions);
  });
}

void for_each_block(const KernelContext& context, const Call& call, const TiledAxes& rows,
                    const TiledAxes& columns,
                    const std::function<void(const Point&, const std::vector<Value>&)>& body) {
  KernelContext flattened = context;
  const auto flatten = [&](int finest, const TiledAxes& axes) {
    for (int axis = finest - axes.count + 1; axis < finest; ++axis) {
      flattened.scalars[finest] = flattened.scalars[finest] * context.extent(axis);
      flattened.scalars[axis] = context.code.index(1);
    }
    return TiledAxis{finest, axes.span};
  };
  const int last = context.kernel.outer_axes - 1;
  const std::vector tiled{flatten(last - columns.count, rows), flatten(last, columns)};
  for_each_task(flattened, call, tiled, body);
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

void for_each_stored_vector(const KernelContext& context, const StoredVectors& vectors,
                            passes::Store::Level level, const Point& first, const Value& count,
                            const std::function<void(const Point&, const Value&)>& body) {
  Code& code = context.code;
  const int axis = vectors.axis;
  const int lanes = vectors.lanes;
  if (!vectors.streams.exists()) return for_each_vector(first, axis, count, lanes, body);

  constexpr int line_bytes = 64;
  // In a shorter run, the parts of lines at its ends would cost more than is saved.
  constexpr int long_run = 256;
  Value starts = code.index(0);
  Value index;
  int line = 0;
  for (const passes::Store& store : context.kernel.stores) {
    if (store.level != level) continue;
    starts = starts | code.address_of(context.buffers[store.buffer]);
    index = Evaluator(context, first).index_of(store.address);
    line = line_bytes / memory_type(context.kernel.buffers[store.buffer]).bytes();
  }
  const Value streams = (context[vectors.streams] > 0) & equal(starts & (line_bytes - 1), 0) &
                        ((count >= long_run) | equal((index | count) & (line - 1), 0));
  const Value head = select(streams, (0 - index) & (line - 1), code.index(0));
  const Value whole = convert(bits_of(count - head) / lanes, count.type());
  const auto at = [&](const Value& offset, const Value& mask) {
    return first.vector(axis, first.axes[axis] + offset, lanes, mask);
  };
  // One copy of the masked body serves both ends.
  code.repeat(code.index(2), [&](const Value& end) {
    const Value offset = end * (head + whole * lanes);
    const Value limit = select(end > 0, count, head);
    code.when(offset < limit, [&] { body(at(offset, lanes_below(offset, limit, lanes)), offset); });
    code.repeat((1 - end) * whole, [&](const Value& number) {
      const Value start = head + number * lanes;
      Point vector = at(start, {});
      vector.streams = streams;
      body(vector, start);
    });
  });
}

}  // namespace sinter::codegen::cpu
