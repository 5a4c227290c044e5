#include <sinter/ops/indexing.h>
#include <sinter/ops/operators.h>

#include <algorithm>

#include "frontend/ops/support/positions.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter {
namespace {

using namespace frontend;

/// Reading clamps a slice's bounds, as NumPy does. Writing does not, since it would lose values.
enum class Bounds : std::uint8_t { clamped, exact };

/// A negative position counts from the end.
Dim from_start(const Dim& position, const Dim& extent) {
  if (ir::known_at_most(0, position)) return position;
  if (ir::known_at_most(position, -1)) return position + extent;
  const Dim is_negative = min(max(-position, 0), 1);
  return position + extent * is_negative;
}

/// A subscript, applied to a shape.
class Selection {
 public:
  Selection(const Shape& source, const Subscript& subscript, Bounds bounds)
      : region(whole_region(source)), source_(source), bounds_(bounds) {
    const auto count_of = [&]<class Kind>(Kind) {
      return static_cast<int>(std::count_if(
          subscript.entries.begin(), subscript.entries.end(),
          [](const Index& entry) { return std::holds_alternative<Kind>(entry.value); }));
    };
    if (count_of(ellipsis) > 1) refuse("expected at most one ellipsis, got {}", count_of(ellipsis));
    const int named =
        static_cast<int>(subscript.entries.size()) - count_of(ellipsis) - count_of(new_axis);
    if (named > source.rank()) {
      refuse("expected at most {} indices for shape {}, got {}", source.rank(), source, named);
    }
    unnamed_ = source.rank() - named;
    for (const Index& entry : subscript.entries) {
      std::visit([&](const auto& held) { add(held); }, entry.value);
    }
    add(ellipsis);
  }

  Tensor view_of(const Tensor& x) const { return reshaped(sliced(x, region), shape); }

  ir::SliceAttributes region;
  /// That of the region, without the axes that positions remove and with the new ones.
  Shape shape;
  /// The tensor among the entries, if any, and its axis in `shape`.
  std::optional<Tensor> indices;
  int indexed_axis = 0;

 private:
  void keep_axis() { shape.push_back(region.shape[axis_++]); }

  void add(NewAxis /*entry*/) { shape.push_back(1); }

  void add(Ellipsis /*entry*/) {
    for (; unnamed_ > 0; --unnamed_) keep_axis();
  }

  void add(const Tensor& entry) {
    if (indices) refuse("expected at most one tensor among the indices, got more");
    indices.emplace(integer_indices(entry));
    indexed_axis = shape.rank();
    keep_axis();
  }

  void add(const Dim& position) {
    region.starts[axis_] = checked(position, 0, source_[axis_] - 1);
    region.shape[axis_++] = 1;
  }

  void add(const Slice& slice) {
    if (slice.step == 0) refuse("expected a step other than 0 on axis {}", axis_);
    const bool rises = slice.step > 0;
    const Dim low = rises ? 0 : -1;
    const Dim high = source_[axis_] + low;
    // Each bound is clamped only on its own side. That leaves an empty slice outside the axis,
    // which is harmless, and gives x[1:] and x[:-1] one symbolic extent.
    const auto lower = [&](const std::optional<Dim>& bound) {
      if (!bound) return low;
      if (bounds_ == Bounds::exact) return checked(*bound, low, high);
      return max(from_start(*bound, source_[axis_]), low);
    };
    const auto upper = [&](const std::optional<Dim>& bound) {
      if (!bound) return high;
      if (bounds_ == Bounds::exact) return checked(*bound, low, high);
      return min(from_start(*bound, source_[axis_]), high);
    };
    const Dim first = lower(rises ? slice.start : slice.stop);
    const Dim last = upper(rises ? slice.stop : slice.start);
    const bool is_empty = ir::known_at_most(last, first);
    const Dim stride = rises ? Dim(slice.step) : -Dim(slice.step);
    const Dim count = is_empty ? Dim(0) : max((last - first - 1) / stride + 1, 0);
    if (!is_empty) region.starts[axis_] = rises ? first : last;
    if (!is_empty && count != 1) region.steps[axis_] = slice.step;
    region.shape[axis_] = count;
    keep_axis();
  }

  /// Where symbols leave the matter open, the primitive checks it at run time.
  Dim checked(const Dim& given, const Dim& low, const Dim& high) const {
    const Dim position = from_start(given, source_[axis_]);
    if (ir::known_at_most(position, low - 1) || ir::known_at_most(high + 1, position)) {
      refuse("expected a position within axis {} of {}, got {}", axis_, source_, given);
    }
    return position;
  }

  const Shape& source_;
  Bounds bounds_;
  int axis_ = 0;
  int unnamed_ = 0;
};

ir::SliceAttributes range_of(const Shape& shape, int axis, const Dim& start, const Dim& length) {
  ir::SliceAttributes region = whole_region(shape);
  region.starts[axis] = start;
  region.shape[axis] = length;
  return region;
}

Tensor positions_from(const Tensor& start, const Dim& length, const Dim& extent) {
  if (start.rank() != 0 || !is_integer(start.dtype())) {
    refuse("expected an integer start of rank 0, got {}", type_of(start));
  }
  if (ir::known_at_most(extent + 1, length)) {
    refuse("expected a length of at most {}, got {}", extent, length);
  }
  return iota(length) + without_wrapping(as_dtype(start, i64), extent);
}

Tensor update_for(const Tensor& x, const Tensor& update, int axis) {
  Shape expected = x.shape();
  if (update.rank() == x.rank()) expected[axis] = update.shape(axis);
  if (update.shape() != expected) {
    refuse("expected an update that differs from {} only on axis {}, got {}", x.shape(), axis,
           update.shape());
  }
  return as_dtype(update, x.dtype());
}

}  // namespace

// NOLINTNEXTLINE(readability-const-return-type)
const Tensor Tensor::operator[](const Subscript& subscript) const {
  const OpCall call("index", subscript.location);
  const Selection selection(shape(), subscript, Bounds::clamped);
  Tensor view = selection.view_of(strong(*this));
  return selection.indices ? take(view, *selection.indices, selection.indexed_axis) : view;
}

Tensor& Tensor::set(const Subscript& subscript, const Operand& value) & {
  const OpCall call("set", subscript.location);
  const Tensor base = strong(*this);
  const Selection selection(base.shape(), subscript, Bounds::exact);
  const auto value_as = [&](const Shape& target) {
    return broadcast(as_dtype(value, base.dtype()), target, "a value");
  };
  const int axis = selection.indexed_axis;
  const Tensor contents =
      selection.indices
          ? put(selection.view_of(base), *selection.indices,
                value_as(taken_shape(selection.shape, selection.indices->shape(), axis)), axis,
                Repeats::possible)
          : value_as(selection.shape);
  const Tensor update = reshaped(contents, selection.region.shape);
  if (selection.indices && is_whole(selection.region, base.shape())) return *this = update;
  return *this = record(ir::Op::slice_update, {base, update}, selection.region);
}

Tensor narrow(const Operand& x, int axis, const Dim& start, const Dim& length) {
  const OpCall call("narrow", x);
  return sliced(x, range_of(x.shape(), resolve_axis(axis, x.shape()), start, length));
}

Tensor narrow(const Operand& x, int axis, const Tensor& start, const Dim& length) {
  const OpCall call("narrow", x);
  const int resolved = resolve_axis(axis, x.shape());
  return take(x, positions_from(start, length, x.shape(resolved)), resolved);
}

Tensor slice_update(const Operand& x, const Operand& update, int axis, const Dim& start) {
  const OpCall call("slice_update", x);
  const int resolved = resolve_axis(axis, x.shape());
  const Tensor values = update_for(x, update, resolved);
  return record(ir::Op::slice_update, {x, values},
                range_of(x.shape(), resolved, start, values.shape(resolved)));
}

Tensor slice_update(const Operand& x, const Operand& update, int axis, const Tensor& start) {
  const OpCall call("slice_update", x);
  const int resolved = resolve_axis(axis, x.shape());
  const Tensor values = update_for(x, update, resolved);
  return put(x, positions_from(start, values.shape(resolved), x.shape(resolved)), values, resolved,
             Repeats::none);
}

}  // namespace sinter
