#include <sinter/ops.h>

#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "graph/types/symbolic.h"

namespace sinter {
namespace {

using namespace frontend;

Tensor rolled(const Tensor& x, const Dim& shift, int axis) {
  const Dim extent = x.shape(axis);
  const Dim moved = shift % max(extent, 1);
  return concatenate(
      {slice_along(x, axis, extent - moved, moved), slice_along(x, axis, 0, extent - moved)}, axis);
}

/// The element of an axis of `extent` that each of `positions`, inside it or not, shows.
Tensor folded_into(const Tensor& positions, const Dim& extent, PadMode mode) {
  if (mode == PadMode::edge) return clip(positions, 0, extent - 1);
  if (mode == PadMode::wrap) return remainder(positions, extent);
  const bool repeats_edges = mode == PadMode::symmetric;
  const Dim period = repeats_edges ? 2 * extent : 2 * extent - 2;
  const Tensor phase = remainder(positions, period);
  return where(phase < extent, phase, period - (repeats_edges ? 1 : 0) - phase);
}

/// Padding that goes through `x` at most once is made of slices, which have no indices to gather
/// by, nor a gradient to scatter. Undefined for any other.
Tensor padded_with_slices(const Tensor& x, int axis, const PadWidth& width, PadMode mode) {
  const Dim extent = x.shape(axis);
  const int skipped = mode == PadMode::reflect ? 1 : 0;
  const Dim needed = mode == PadMode::edge ? 1 : max(width.before, width.after) + skipped;
  if (!ir::known_at_most(needed, extent)) return {};
  const auto first = [&](const Dim& count) { return slice_along(x, axis, skipped, count); };
  const auto last = [&](const Dim& count) {
    return slice_along(x, axis, extent - skipped - count, count);
  };
  if (mode == PadMode::edge) {
    return concatenate({broadcast(first(1), with_extent(x.shape(), axis, width.before)), x,
                        broadcast(last(1), with_extent(x.shape(), axis, width.after))},
                       axis);
  }
  if (mode == PadMode::wrap) return concatenate({last(width.before), x, first(width.after)}, axis);
  return concatenate({flip(first(width.before), axis), x, flip(last(width.after), axis)}, axis);
}

}  // namespace

Shape broadcast_shapes(const std::vector<Shape>& shapes) {
  Shape common;
  for (const Shape& shape : shapes) {
    const std::optional<Shape> both = frontend::broadcast_shapes(common, shape);
    if (!both) fail("broadcast_shapes: {} and {} do not broadcast together", common, shape);
    common = *both;
  }
  return common;
}

std::vector<Tensor> broadcast_arrays(const std::vector<Tensor>& tensors, SourceLocation location) {
  const OpCall call("broadcast_arrays", location);
  std::vector<Tensor> results;
  results.reserve(tensors.size());
  for (const Tensor& tensor : tensors)
    results.push_back(broadcast_to(tensor, common_shape(tensors)));
  return results;
}

std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors, GridIndexing indexing,
                             SourceLocation location) {
  const OpCall call("meshgrid", location);
  const auto rank = static_cast<int>(vectors.size());
  std::vector<Tensor> lines;
  for (int i = 0; i < rank; ++i) {
    if (vectors[i].rank() != 1) refuse("expected vectors, got {}", vectors[i].shape());
    const bool is_swapped = indexing == GridIndexing::xy && rank > 1 && i < 2;
    lines.push_back(along_axis(vectors[i], is_swapped ? 1 - i : i, rank));
  }
  return broadcast_arrays(lines);
}

Tensor permute_dims(const Operand& x, const Axes& order) {
  return permute(x, order);
}

Tensor concat(const std::vector<Tensor>& parts, int axis, SourceLocation location) {
  return concatenate(parts, axis, location);
}

Tensor roll(const Operand& x, const Dim& shift, int axis) {
  const OpCall call("roll", x);
  return rolled(x, shift, resolve_axis(axis, x.shape()));
}

Tensor roll(const Operand& x, const std::vector<Dim>& shifts, const Axes& axes) {
  const OpCall call("roll", x);
  const std::vector<int> listed = axes.is_all() ? resolve_axes(axes, x.shape()) : axes.listed();
  if (shifts.size() != 1 && shifts.size() != listed.size()) {
    refuse("expected one shift, or one for each of {} axes, got {}", listed.size(), shifts.size());
  }
  Tensor result = strong(x);
  for (std::size_t i = 0; i < listed.size(); ++i)
    result = roll(result, shifts[i % shifts.size()], listed[i]);
  return result;
}

Tensor roll(const Operand& x, const Dim& shift) {
  const OpCall call("roll", x);
  return reshaped(rolled(flatten(x), shift, 0), x.shape());
}

Tensor rot90(const Operand& x, int turns, int first, int second) {
  const OpCall call("rot90", x);
  resolve_axes({first, second}, x.shape());
  switch (turns & 3) {
    case 1: return swapaxes(flip(x, second), first, second);
    case 2: return flip(x, {first, second});
    case 3: return flip(swapaxes(x, first, second), second);
    default: return x;
  }
}

Tensor diagonal(const Operand& x, const Dim& offset, int first, int second) {
  const OpCall call("diagonal", x);
  const Tensor matrices = moveaxis(x, {first, second}, {-2, -1});
  const Dim columns = matrices.shape(-1);
  const Dim row = max(-offset, 0);
  const Dim column = max(offset, 0);
  const Dim count = max(min(matrices.shape(-2) - row, columns - column), 0);
  const Tensor flat = flatten(matrices, -2);
  const Dim start = row * columns + column;
  if (columns.is_constant())
    return slice_along(flat, x.rank() - 2, start, count, columns.value() + 1);
  return take(flat, iota(count) * (columns + 1) + start, -1);
}

Tensor diag_embed(const Operand& x, const Dim& diagonal) {
  const OpCall call("diag_embed", x);
  if (x.rank() == 0) refuse("expected at least one axis, got {}", x.shape());
  std::vector<PadWidth> widths(x.rank());
  widths.back() = {max(diagonal, 0), max(-diagonal, 0)};
  const Tensor row = pad(x, widths);
  const Tensor columns = iota(row.shape(-1));
  return where(columns - expand_dims(columns, 1) == diagonal, expand_dims(row, -2),
               as_dtype(Operand(0), x.dtype()));
}

Tensor diag(const Operand& x, const Dim& diagonal) {
  const OpCall call("diag", x);
  if (x.rank() != 1 && x.rank() != 2) refuse("expected a vector or a matrix, got {}", x.shape());
  return x.rank() == 1 ? diag_embed(x, diagonal) : sinter::diagonal(x, diagonal);
}

Tensor pad(const Operand& x, const std::vector<PadWidth>& widths, PadMode mode) {
  const OpCall call("pad", x);
  Tensor with_zeros = pad(x, widths);
  if (mode == PadMode::constant) return with_zeros;
  Tensor result = strong(x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (with_zeros.shape(axis) == x.shape(axis)) continue;
    if (x.shape(axis) == 0)
      refuse("expected elements to repeat on axis {}, got {}", axis, x.shape());
    if (Tensor joined = padded_with_slices(result, axis, widths[axis], mode); joined.is_defined()) {
      result = std::move(joined);
      continue;
    }
    const Tensor positions = iota(with_zeros.shape(axis)) - widths[axis].before;
    result = take(result, folded_into(positions, x.shape(axis), mode), axis);
  }
  return result;
}

std::vector<Tensor> unstack(const Operand& x, int axis) {
  const OpCall call("unstack", x);
  const int resolved = resolve_axis(axis, x.shape());
  if (!x.shape(resolved).is_constant())
    refuse("expected a constant extent, got {}", x.shape(resolved));
  std::vector<Tensor> parts;
  for (std::int64_t i = 0; i < x.shape(resolved).value(); ++i) {
    parts.push_back(squeeze(slice_along(x, resolved, i, 1), resolved));
  }
  return parts;
}

std::vector<Tensor> array_split(const Operand& x, int sections, int axis) {
  const OpCall call("array_split", x);
  if (sections < 1) refuse("expected 1 or more sections, got {}", sections);
  const int resolved = resolve_axis(axis, x.shape());
  const auto start = [&, extent = x.shape(resolved)](int i) {
    return extent / sections * i + min(extent % sections, i);
  };
  std::vector<Tensor> parts;
  parts.reserve(sections);
  for (int i = 0; i < sections; ++i)
    parts.push_back(slice_along(x, resolved, start(i), start(i + 1) - start(i)));
  return parts;
}

}  // namespace sinter
