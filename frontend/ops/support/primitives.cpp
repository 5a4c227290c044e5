#include "frontend/ops/support/primitives.h"
#include "frontend/core/found_sizes.h"
#include "frontend/core/lazy_node.h"

#include <algorithm>
#include <numeric>

namespace sinter::frontend {

int resolve_axis(int axis, int rank) {
  if (axis < -rank || axis >= rank) {
    refuse("expected an axis from {} to {}, got {}", -rank, rank - 1, axis);
  }
  return axis < 0 ? axis + rank : axis;
}

int resolve_axis(int axis, const Shape& shape) {
  if (axis < -shape.rank() || axis >= shape.rank()) {
    refuse("expected an axis of shape {}, got axis {}", shape, axis);
  }
  return axis < 0 ? axis + shape.rank() : axis;
}

std::vector<int> resolve_axes(const Axes& axes, const Shape& shape) {
  std::vector<int> resolved;
  if (axes.is_all()) {
    resolved.resize(shape.size());
    std::iota(resolved.begin(), resolved.end(), 0);
    return resolved;
  }
  for (const int axis : axes.listed()) resolved.push_back(resolve_axis(axis, shape));
  std::sort(resolved.begin(), resolved.end());
  const auto repeated = std::adjacent_find(resolved.begin(), resolved.end());
  if (repeated != resolved.end()) refuse("expected distinct axes, got axis {} twice", *repeated);
  return resolved;
}

Shape axes_between(const Shape& shape, int first, int last) {
  return std::vector<Dim>(shape.begin() + first, shape.begin() + last);
}

Shape joined(Shape front, const Shape& back) {
  for (const Dim& extent : back) front.push_back(extent);
  return front;
}

bool may_match(const Dim& a, const Dim& b) {
  return a == b || ir::has_found_symbol(a) || ir::has_found_symbol(b);
}

Tensor with_checked_extent(const Tensor& x, int axis, const Dim& extent) {
  if (x.shape(axis) == extent) return x;
  require_equal(x.shape(axis), extent);
  return slice_along(x, axis, 0, extent);
}

Tensor matched(const Tensor& x, const Shape& shape, int skipped) {
  if (x.rank() != shape.rank()) return x;
  // Not by assigning, which a handle from outside a trace refuses.
  std::optional<Tensor> result(x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != skipped && may_match(x.shape(axis), shape[axis]))
      result.emplace(with_checked_extent(*result, axis, shape[axis]));
  }
  return *result;
}

std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  Shape result = a.rank() < b.rank() ? b : a;
  const int added = result.rank() - shorter.rank();
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    Dim& extent = result[axis + added];
    if (extent == 1) {
      extent = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != extent) {
      if (!may_match(extent, shorter[axis])) return std::nullopt;
      if (!ir::has_found_symbol(shorter[axis])) extent = shorter[axis];
    }
  }
  return result;
}

Tensor reshaped(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : record(ir::Op::reshape, {x}, ir::ShapeAttributes{shape});
}

Tensor broadcast(const Tensor& x, const Shape& shape, const char* what) {
  if (x.shape() == shape) return x;
  const int added = shape.rank() - x.rank();
  Shape source = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (added < 0 || (source[axis] != 1 && !may_match(source[axis], shape[added + axis])))
      refuse("expected {} that broadcasts to {}, got {}", what, shape, x.shape());
    if (source[axis] != 1) source[axis] = shape[added + axis];
  }
  if (source != x.shape()) return broadcast(matched(x, source), shape);
  return record(ir::Op::broadcast, {x}, ir::ShapeAttributes{shape});
}

Tensor permuted(const Tensor& x, std::vector<int> order) {
  if (std::is_sorted(order.begin(), order.end())) return x;
  return record(ir::Op::permute, {x}, ir::PermuteAttributes{std::move(order)});
}

Tensor along_axis(const Tensor& x, int axis, int rank) {
  Shape shape = std::vector<Dim>(rank, 1);
  shape[axis] = x.shape()[0];
  return reshaped(x, shape);
}

ir::SliceAttributes whole_region(const Shape& shape) {
  return {std::vector<Dim>(shape.size(), 0), std::vector<std::int64_t>(shape.size(), 1), shape};
}

bool is_whole(const ir::SliceAttributes& region, const Shape& shape) {
  const ir::SliceAttributes whole = whole_region(shape);
  return region.shape == shape && region.starts == whole.starts && region.steps == whole.steps;
}

Tensor sliced(const Tensor& x, ir::SliceAttributes region) {
  if (is_whole(region, x.shape())) return x;
  return record(ir::Op::slice, {x}, std::move(region));
}

Tensor fixed_literal(double value, DType dtype) {
  Tensor number = literal(ir::Scalar::of(value, dtype));
  node_of(number).is_fixed = true;
  return number;
}

Tensor iota(const Dim& extent) {
  return record(ir::Op::iota, {}, ir::IotaAttributes{extent});
}

Tensor placed(const Tensor& x, std::optional<Device> device) {
  return device ? place(x, *device) : x;
}

Tensor reduced(ir::Reduction kind, const Tensor& x, const std::vector<int>& axes, KeepDims keep) {
  if (axes.empty()) return x;
  Tensor result = record(ir::Op::reduce, {x}, ir::ReduceAttributes{kind, axes});
  if (keep == KeepDims::no) return result;
  Shape kept = x.shape();
  for (const int axis : axes) kept[axis] = 1;
  return reshaped(result, kept);
}

}  // namespace sinter::frontend
