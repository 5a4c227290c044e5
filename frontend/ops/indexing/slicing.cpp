#include <sinter/ops.h>

#include <algorithm>
#include <functional>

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
    int named =
        static_cast<int>(subscript.entries.size()) - count_of(ellipsis) - count_of(new_axis);
    for (const Index& entry : subscript.entries) {
      const auto* mask = std::get_if<Tensor>(&entry.value);
      if (mask != nullptr && mask->dtype() == boolean) named += mask->rank() - 1;
    }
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
  /// The tensors among the entries, and their axes in `shape`.
  std::vector<Tensor> indices;
  std::vector<int> indexed_axes;

 private:
  void keep_axis() { shape.push_back(region.shape[axis_++]); }

  void add(NewAxis /*entry*/) { shape.push_back(1); }

  void add(Ellipsis /*entry*/) {
    for (; unnamed_ > 0; --unnamed_) keep_axis();
  }

  void add(const Tensor& entry) {
    if (entry.dtype() != boolean) {
      indices.push_back(integer_indices(entry));
      indexed_axes.push_back(shape.rank());
      return keep_axis();
    }
    if (entry.rank() == 0 || entry.shape() != axes_between(source_, axis_, axis_ + entry.rank())) {
      refuse("expected a mask that fits {} from axis {} on, got {}", source_, axis_, entry.shape());
    }
    for (const Tensor& positions : nonzero(entry)) add(positions);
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

/// A view whose axes that tensors index are merged into one, and the one tensor that indexes that.
class Merged {
 public:
  Merged(const Selection& selection, const Tensor& x) : axes_(selection.indexed_axes) {
    const auto count = static_cast<int>(axes_.size());
    if (axes_.back() - axes_[0] == count - 1) axis = axes_[0];
    for (int i = 0; i < count; ++i) places_.push_back(axis + i);
    const Tensor moved = moveaxis(selection.view_of(x), axes_, places_);
    apart_ = moved.shape();
    source = flatten(moved, axis, axis + count - 1);
    positions = count == 1 ? selection.indices[0] : Operand(0);
    for (int i = 0; count > 1 && i < count; ++i) {
      // Looking each index up checks it against its own axis, and resolves a negative one.
      const Dim& extent = apart_[axis + i];
      positions = positions * extent + take(iota(extent), selection.indices[i], 0);
    }
  }

  /// `changed` is shaped as `source`.
  Tensor restored(const Tensor& changed) const {
    return moveaxis(reshaped(changed, apart_), places_, axes_);
  }

  Tensor source;
  Tensor positions;
  int axis = 0;

 private:
  std::vector<int> axes_;
  std::vector<int> places_;
  Shape apart_;
};

/// One value for all that a mask selects needs no positions.
std::optional<Tensor> filled_by_mask(const Tensor& x, const Subscript& subscript,
                                     const Tensor& value) {
  const auto* mask =
      subscript.entries.size() == 1 ? std::get_if<Tensor>(&subscript.entries[0].value) : nullptr;
  if (mask == nullptr || mask->dtype() != boolean || value.rank() != 0 || mask->rank() > x.rank() ||
      mask->shape() != axes_between(x.shape(), 0, mask->rank())) {
    return std::nullopt;
  }
  const Shape rest(std::vector<Dim>(x.rank() - mask->rank(), 1));
  return masked_fill(x, reshaped(*mask, joined(mask->shape(), rest)), value);
}

/// `x`, with what `change` makes of the part that `subscript` indexes with tensors, or with what
/// `replace` makes of the part that it selects without any.
Tensor updated(const Tensor& x, const Subscript& subscript,
               const std::function<Tensor(const Merged&)>& change,
               const std::function<Tensor(const Tensor&)>& replace) {
  const Selection selection(x.shape(), subscript, Bounds::exact);
  if (selection.indices.empty()) {
    const Tensor update = reshaped(replace(selection.view_of(x)), selection.region.shape);
    return record(ir::Op::slice_update, {x, update}, selection.region);
  }
  const Merged merged(selection, x);
  Tensor update = reshaped(merged.restored(change(merged)), selection.region.shape);
  if (is_whole(selection.region, x.shape())) return update;
  return record(ir::Op::slice_update, {x, update}, selection.region);
}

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
  return without_wrapping(iota(length) + as_dtype(start, i64));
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
  if (selection.indices.empty()) return selection.view_of(strong(*this));
  const Merged merged(selection, *this);
  return take(merged.source, merged.positions, merged.axis);
}

Tensor& Tensor::set(const Subscript& subscript, const Operand& value) & {
  const OpCall call("set", subscript.location);
  return *this = index_put(*this, subscript, value);
}

Tensor index_put(const Operand& x, const Subscript& subscript, const Operand& values) {
  const OpCall call("index_put", x);
  const Tensor base = strong(x);
  if (const std::optional<Tensor> filled = filled_by_mask(base, subscript, values)) return *filled;
  const auto values_as = [&](const Shape& target) {
    return broadcast(as_dtype(values, base.dtype()), target, "a value");
  };
  return updated(
      base, subscript,
      [&](const Merged& part) {
        const Shape taken = taken_shape(part.source.shape(), part.positions.shape(), part.axis);
        return put(part.source, part.positions, values_as(taken), part.axis, Repeats::possible);
      },
      [&](const Tensor& part) { return values_as(part.shape()); });
}

Tensor index_put(const Operand& x, const Subscript& subscript, const Operand& values,
                 ScatterReduction reduction, const ScatterOptions& options) {
  const OpCall call("index_put", x);
  return updated(
      strong(x), subscript,
      [&](const Merged& part) {
        return index_reduce(part.source, part.positions, values, part.axis, reduction, options);
      },
      [&](const Tensor& part) {
        return index_reduce(expand_dims(part, 0), 0, values, 0, reduction, options);
      });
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
