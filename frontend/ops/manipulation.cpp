#include <sinter/ops/indexing.h>
#include <sinter/ops/manipulation.h>

#include <algorithm>
#include <numeric>

#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter {
namespace {

using namespace frontend;

std::vector<int> identity_order(int rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

/// `wanted`, with its -1, if it has one, replaced.
Shape completed(const Shape& wanted, const Shape& source) {
  const Dim* open = std::find(wanted.begin(), wanted.end(), Dim(-1));
  if (open == wanted.end()) return wanted;
  const auto axis = static_cast<std::size_t>(open - wanted.begin());
  Shape shape = wanted;
  shape[axis] = 1;
  for (const Dim& extent : shape) {
    if (extent.upper_bound() < 0)
      refuse("expected at most one -1 and no other negative extent, got {}", wanted);
  }
  const Dim known = shape.elements();
  if (known == 0)
    refuse("cannot work out the -1 in {} for {}: another extent is 0", wanted, source);
  const Dim left_over = source.elements() % known;
  if (left_over.is_constant() && left_over != 0) {
    refuse("expected a shape with as many elements as {}, got {}", source, wanted);
  }
  shape[axis] = source.elements() / known;
  return shape;
}

/// Multiplies the extent of `axis` by `count`, through a broadcast axis put in at `position`.
Tensor stretched(const Tensor& x, int axis, int position, const Dim& count) {
  if (count.upper_bound() < 0) refuse("expected a count of 0 or more, got {}", count);
  if (count == 1) return x;
  Shape apart = x.shape();
  apart.insert(position, 1);
  const Tensor opened = reshaped(x, apart);
  apart[position] = count;
  Shape result = x.shape();
  result[axis] = result[axis] * count;
  return reshaped(broadcast(opened, apart), result);
}

}  // namespace

Tensor reshape(const Operand& x, const Shape& shape) {
  const OpCall call("reshape", x);
  return reshaped(strong(x), completed(shape, x.shape()));
}

Tensor flatten(const Operand& x, int first, int last) {
  const OpCall call("flatten", x);
  const Shape shape = x.rank() == 0 ? Shape{1} : x.shape();
  const int begin = resolve_axis(first, shape);
  const int end = resolve_axis(last, shape) + 1;
  if (begin >= end)
    refuse("expected the first axis at or before the last, got {} and {}", first, last);
  const Shape front =
      joined(axes_between(shape, 0, begin), {axes_between(shape, begin, end).elements()});
  return reshaped(strong(x), joined(front, axes_between(shape, end, shape.rank())));
}

Tensor squeeze(const Operand& x, const Axes& axes) {
  const OpCall call("squeeze", x);
  Shape shape = x.shape();
  const std::vector<int> chosen = resolve_axes(axes, shape);
  for (auto axis = chosen.rbegin(); axis != chosen.rend(); ++axis) {
    if (shape[*axis] == 1) {
      shape.erase(*axis);
    } else if (!axes.is_all()) {
      refuse("expected extent 1 on axis {}, got {}", *axis, x.shape());
    }
  }
  return reshaped(strong(x), shape);
}

Tensor expand_dims(const Operand& x, const Axes& axes) {
  const OpCall call("expand_dims", x);
  if (axes.is_all()) refuse("expected a list of positions, got all axes");
  const int rank = x.rank() + static_cast<int>(axes.listed().size());
  std::vector<int> positions;
  for (const int axis : axes.listed()) positions.push_back(resolve_axis(axis, rank));
  Shape shape = x.shape();
  for (const int axis : resolve_axes(positions, std::vector<Dim>(rank, 1))) shape.insert(axis, 1);
  return reshaped(strong(x), shape);
}

Tensor broadcast_to(const Operand& x, const Shape& shape) {
  const OpCall call("broadcast_to", x);
  return broadcast(strong(x), shape);
}

Tensor permute(const Operand& x, const Axes& order) {
  const OpCall call("permute", x);
  const std::size_t count = resolve_axes(order, x.shape()).size();
  if (count != x.shape().size()) {
    refuse("expected a position for each axis of {}, got {}", x.shape(), count);
  }
  std::vector<int> resolved;
  for (const int axis : order.listed()) resolved.push_back(resolve_axis(axis, x.shape()));
  return permuted(strong(x), std::move(resolved));
}

Tensor transpose(const Operand& x, const Axes& order) {
  const OpCall call("transpose", x);
  if (!order.is_all()) return permute(x, order);
  std::vector<int> reversed = identity_order(x.rank());
  std::reverse(reversed.begin(), reversed.end());
  return permuted(strong(x), std::move(reversed));
}

Tensor swapaxes(const Operand& x, int first, int second) {
  const OpCall call("swapaxes", x);
  std::vector<int> order = identity_order(x.rank());
  std::swap(order[resolve_axis(first, x.shape())], order[resolve_axis(second, x.shape())]);
  return permuted(x, std::move(order));
}

Tensor moveaxis(const Operand& x, const Axes& source, const Axes& destination) {
  const OpCall call("moveaxis", x);
  const std::size_t count = resolve_axes(source, x.shape()).size();
  const std::size_t places = resolve_axes(destination, x.shape()).size();
  if (source.is_all() || destination.is_all()) refuse("expected lists of axes, got all axes");
  if (count != places) refuse("expected a destination for each of {} axes, got {}", count, places);
  constexpr int open = -1;
  std::vector<int> order(x.rank(), open);
  std::vector<int> others = identity_order(x.rank());
  for (std::size_t i = 0; i < count; ++i) {
    const int from = resolve_axis(source.listed()[i], x.shape());
    order[resolve_axis(destination.listed()[i], x.shape())] = from;
    std::erase(others, from);
  }
  for (const int axis : others) *std::find(order.begin(), order.end(), open) = axis;
  return permuted(strong(x), std::move(order));
}

Tensor flip(const Operand& x, const Axes& axes) {
  const OpCall call("flip", x);
  ir::SliceAttributes region = whole_region(x.shape());
  for (const int axis : resolve_axes(axes, x.shape())) {
    region.starts[axis] = x.shape()[axis] - 1;
    region.steps[axis] = -1;
  }
  return sliced(strong(x), std::move(region));
}

Tensor pad(const Operand& x, const std::vector<PadWidth>& widths, const Operand& value) {
  const OpCall call("pad", x);
  if (value.rank() != 0) refuse("expected a value of rank 0, got {}", value.shape());
  if (widths.size() != x.shape().size()) {
    refuse("expected a pair of widths for each axis of {}, got {}", x.shape(), widths.size());
  }
  ir::PadAttributes padding;
  bool adds_nothing = true;
  for (const PadWidth& width : widths) {
    padding.before.push_back(width.before);
    padding.after.push_back(width.after);
    adds_nothing = adds_nothing && width.before == 0 && width.after == 0;
  }
  if (adds_nothing) return strong(x);
  return record(ir::Op::pad, {x, as_dtype(value, x.dtype())}, std::move(padding));
}

Tensor concatenate(const std::vector<Tensor>& parts, int axis, SourceLocation location) {
  const OpCall call("concatenate", location);
  if (parts.empty()) refuse("expected at least one tensor, got none");
  const int resolved = resolve_axis(axis, parts[0].shape());
  if (parts.size() == 1) return parts[0];
  const DType dtype = result_dtype(parts);
  std::vector<Tensor> converted;
  converted.reserve(parts.size());
  for (const Tensor& part : parts)
    converted.push_back(matched(as_dtype(part, dtype), parts[0].shape(), resolved));
  return record(ir::Op::concatenate, std::move(converted), ir::AxisAttributes{resolved});
}

Tensor stack(const std::vector<Tensor>& parts, int axis, SourceLocation location) {
  const OpCall call("stack", location);
  std::vector<Tensor> expanded;
  expanded.reserve(parts.size());
  for (const Tensor& given : parts) {
    const Tensor part = matched(given, parts[0].shape());
    if (part.shape() != parts[0].shape()) {
      refuse("expected tensors of one shape, got {} and {}", parts[0].shape(), part.shape());
    }
    expanded.push_back(expand_dims(part, axis));
  }
  return concatenate(expanded, axis);
}

std::vector<Tensor> split(const Operand& x, int sections, int axis) {
  const OpCall call("split", x);
  const int resolved = resolve_axis(axis, x.shape());
  const Dim extent = x.shape()[resolved];
  if (sections < 1 || (extent % sections).lower_bound() > 0) {
    refuse("expected a number of sections that divides axis {} of {}, got {}", resolved, x.shape(),
           sections);
  }
  const Dim length = extent / sections;
  // Where a symbol leaves it open whether the sections are even, this reshape checks it at run
  // time.
  Shape even = x.shape();
  even[resolved] = length * sections;
  const Tensor checked = reshaped(x, even);
  std::vector<Tensor> parts;
  parts.reserve(sections);
  for (int i = 0; i < sections; ++i) parts.push_back(narrow(checked, resolved, length * i, length));
  return parts;
}

std::vector<Tensor> split(const Operand& x, const std::vector<Dim>& positions, int axis) {
  const OpCall call("split", x);
  std::vector<Index> entries(resolve_axis(axis, x.shape()) + 1, Slice{});
  std::vector<Tensor> parts;
  for (std::size_t i = 0; i <= positions.size(); ++i) {
    Slice range;
    if (i > 0) range.start = positions[i - 1];
    if (i < positions.size()) range.stop = positions[i];
    entries.back() = range;
    parts.push_back(x[entries]);
  }
  return parts;
}

Tensor tile(const Operand& x, const Shape& counts) {
  const OpCall call("tile", x);
  Shape shape = x.shape();
  while (shape.rank() < counts.rank()) shape.insert(0, 1);
  Tensor result = reshaped(strong(x), shape);
  for (int i = 0; i < counts.rank(); ++i) {
    const int axis = shape.rank() - counts.rank() + i;
    result = stretched(result, axis, axis, counts[i]);
  }
  return result;
}

Tensor repeat(const Operand& x, const Dim& count, int axis) {
  const OpCall call("repeat", x);
  const int resolved = resolve_axis(axis, x.shape());
  return stretched(x, resolved, resolved + 1, count);
}

}  // namespace sinter
