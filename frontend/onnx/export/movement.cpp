#include <algorithm>
#include <numeric>

#include "frontend/onnx/export/translate.h"

// The ops that only move elements.

namespace sinter::onnx::exporting {
namespace {

using ir::Op;

bool is_whole_axis(const ir::SliceAttributes& region, const Shape& shape, int axis) {
  return region.starts[axis] == 0 && region.steps[axis] == 1 && region.shape[axis] == shape[axis];
}

Wire slice_on(const Wire& x, const ir::SliceAttributes& region, int axis) {
  return x.sliced(axis, region.starts[axis], region.shape[axis], region.steps[axis]);
}

Wire slice_of(const Step& step) {
  const auto& region = step.node.get<ir::SliceAttributes>();
  Wire x = step[0];
  for (int axis = 0; axis < region.shape.rank(); ++axis) {
    if (!is_whole_axis(region, step.shape(0), axis)) x = slice_on(x, region, axis);
  }
  return x;
}

/// `positions`, a vector, on `axis` and repeated over the other axes of `shape`.
Wire spread(const Wire& positions, const Shape& shape, int axis) {
  Shape line = std::vector<Dim>(shape.size(), 1);
  line[axis] = shape[axis];
  return positions.reshaped(line).expanded(shape);
}

/// `base`, of that `shape`, has the region's extents on the axes before `axis` already.
Wire updated(const Step& step, const Wire& base, Shape shape, int axis) {
  const auto& region = step.node.get<ir::SliceAttributes>();
  if (axis == shape.rank()) return step[1];
  if (is_whole_axis(region, shape, axis)) return updated(step, base, shape, axis + 1);
  shape[axis] = region.shape[axis];
  const Wire positions =
      step.out.iota(shape[axis]) * region.steps[axis] + step.out.size(region.starts[axis]);
  return scattered(base, spread(positions, shape, axis),
                   updated(step, slice_on(base, region, axis), shape, axis + 1), axis,
                   std::nullopt);
}

/// [windows, size]
Wire window_positions(Emitter& out, const ir::WindowAttributes& window) {
  return (out.iota(window.windows()) * window.stride).reshaped({window.windows(), 1}) +
         out.iota(window.size) * window.dilation;
}

/// The order of `rank` axes in which `from` has moved to `to`.
Integers with_axis_moved(int rank, int from, int to) {
  Integers order(rank);
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return order;
}

Wire windows_of(const Step& step) {
  const auto& window = step.node.get<ir::WindowAttributes>();
  const int rank = step.node.type.shape.rank();
  return step[0]
      .apply("Gather", {window_positions(step.out, window)}, {{"axis", window.axis}})
      .permuted(with_axis_moved(rank, window.axis + 1, rank - 1));
}

Wire sum_of_windows(const Step& step) {
  const auto& window = step.node.get<ir::WindowAttributes>();
  const int rank = step.shape(0).rank();
  Shape terms = step.node.type.shape;
  terms[window.axis] = window.windows() * window.size;
  const Wire x = widened(step[0]).permuted(with_axis_moved(rank, rank - 1, window.axis + 1));
  return scattered(x.like(0).expanded(step.node.type.shape),
                   spread(window_positions(step.out, window), terms, window.axis),
                   x.reshaped(terms), window.axis, ir::Reduction::sum)
      .as(step.node.type.dtype);
}

Wire as_indices(const Wire& x) {
  // A huge u64 must not turn into a valid position from the end.
  const Wire indices = x.as(x.dtype == i32 ? i32 : i64);
  return x.dtype == u64 ? indices.unless(indices < 0, ir::Scalar::highest(i64)) : indices;
}

Wire gathered(const Step& step) {
  const int axis = step.node.get<ir::AxisAttributes>().axis;
  const Held& indices = step.operands[1];
  Shape line = std::vector<Dim>(indices.shape.size(), 1);
  const Shape own = joint_shape({line, indices.own});
  line[axis] = indices.shape[axis];
  if (own != line) return step[0].apply("GatherElements", {as_indices(step[1])}, {{"axis", axis}});
  return step[0].apply("Gather", {as_indices(indices.wire).reshaped({line[axis]})},
                       {{"axis", axis}});
}

}  // namespace

Wire scattered(const Wire& base, const Wire& indices, const Wire& updates, int axis,
               std::optional<ir::Reduction> kind) {
  if (!kind) return base.apply("ScatterElements", {indices, updates}, {{"axis", axis}});
  const auto reduced = [&](const Wire& into, const Wire& terms, ir::Reduction how) {
    constexpr std::array names{"add", "mul", "max", "min"};
    return into.apply("ScatterElements", {indices, terms},
                      {{"axis", axis}, {"reduction", names.at(static_cast<std::size_t>(how))}});
  };
  if (kind == ir::Reduction::sum || kind == ir::Reduction::product)
    return reduced(widened(base), widened(updates), *kind).as(base.dtype);
  const Wire terms = ordered(updates);
  const Wire extreme = reduced(ordered(base), terms, *kind);
  if (!is_floating(base.dtype)) return unordered(extreme, base.dtype);
  // ONNX does not say that a NaN wins.
  const Wire marked =
      reduced(widened(base), terms.like(0).unless(terms.is_nan(), terms), ir::Reduction::sum);
  return extreme.unless(marked.is_nan(), marked).as(base.dtype);
}

Wire padded(const Wire& x, const Shape& before, const Shape& after, const Wire& value) {
  Shape widths = before;
  for (const Dim& width : after) widths.push_back(width);
  if (std::ranges::count(widths, Dim(0)) == widths.rank()) return x;
  const DType dtype = layer_dtype(x.dtype);
  return x.as(dtype).apply("Pad", {x.out->sizes(widths), value.as(dtype)}).as(x.dtype);
}

Wire translate_movement(const Step& step) {
  const ir::Node& node = step.node;
  switch (node.op) {
    case Op::reshape: return step[0].reshaped(node.type.shape);
    case Op::permute: {
      const std::vector<int>& axes = node.get<ir::PermuteAttributes>().axes;
      return axes.empty() ? step[0] : step[0].permuted({axes.begin(), axes.end()});
    }
    case Op::slice: return slice_of(step);
    case Op::slice_update: return updated(step, step[0], step.shape(0), 0);
    case Op::window: return windows_of(step);
    case Op::overlap_add: return sum_of_windows(step);
    case Op::pad: {
      const auto& widths = node.get<ir::PadAttributes>();
      return padded(step[0], widths.before, widths.after, step[1]);
    }
    case Op::concatenate: {
      Wires parts;
      for (const Held& operand : step.operands) parts.push_back(operand.whole());
      return step.out.add("Concat", parts, {{"axis", node.get<ir::AxisAttributes>().axis}},
                          {node.type.dtype})[0];
    }
    case Op::gather: return gathered(step);
    case Op::scatter: {
      const auto& how = node.get<ir::ScatterAttributes>();
      return scattered(step[0], as_indices(step[1]), step[2], how.axis,
                       how.accumulate ? std::optional(how.kind) : std::nullopt);
    }
    default: fail("ONNX has nothing for {}", node.op);
  }
}

}  // namespace sinter::onnx::exporting
