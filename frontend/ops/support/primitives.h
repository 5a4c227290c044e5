#pragma once

#include <sinter/ops/axes.h>
#include <sinter/tensor.h>

#include <optional>
#include <vector>

#include "frontend/core/record.h"
#include "graph/support/fail.h"

/// Argument checks and thin wrappers over `record`, shared by all operations. The wrappers record
/// nothing where they would change nothing.
namespace sinter::frontend {

/// Throws for a mistake of the user's, in the name of the function that the user called.
template <class... Args>
[[noreturn]] void refuse(Format<Args...> format, const Args&... args) {
  fail("{}: {}", current_function(), text<Args...>(format, args...));
}

inline ir::TensorType type_of(const Tensor& x) {
  return {x.dtype(), x.shape()};
}

/// `axis` counted from the start, among `rank` axes.
int resolve_axis(int axis, int rank);
/// The same for an axis of `shape`, which the message then shows.
int resolve_axis(int axis, const Shape& shape);
/// Distinct axes of `shape`, in rising order.
std::vector<int> resolve_axes(const Axes& axes, const Shape& shape);

/// The extents of `shape` from axis `first` up to, not including, `last`.
Shape axes_between(const Shape& shape, int first, int last);
Shape joined(Shape front, const Shape& back);
/// Whether two extents are taken to be equal: they are the same, or values decide one of them.
bool may_match(const Dim& a, const Dim& b);
/// `x` with `extent` on `axis`, which each run checks if it is not the one that `x` has.
Tensor with_checked_extent(const Tensor& x, int axis, const Dim& extent);
/// `x` with those extents of `shape` that its own `may_match`, on all axes but `skipped`.
Tensor matched(const Tensor& x, const Shape& shape, int skipped = -1);
/// NumPy's rule. A symbolic extent matches 1, and what it `may_match`.
std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b);

Tensor reshaped(const Tensor& x, const Shape& shape);
/// `what` names `x` in the message if it does not broadcast to `shape`.
Tensor broadcast(const Tensor& x, const Shape& shape, const char* what = "a tensor");
Tensor permuted(const Tensor& x, std::vector<int> order);
/// `x`, of rank 1, as axis `axis` of a tensor of `rank` axes whose other extents are 1.
Tensor along_axis(const Tensor& x, int axis, int rank);

/// The region that is all of `shape`.
ir::SliceAttributes whole_region(const Shape& shape);
bool is_whole(const ir::SliceAttributes& region, const Shape& shape);
Tensor sliced(const Tensor& x, ir::SliceAttributes region);

/// `extent` elements of `axis`, from `start` on.
inline Tensor slice_along(const Tensor& x, int axis, const Dim& start, const Dim& extent,
                          std::int64_t step = 1) {
  ir::SliceAttributes region = whole_region(x.shape());
  region.starts[axis] = start;
  region.steps[axis] = step;
  region.shape[axis] = extent;
  return sliced(x, std::move(region));
}
inline Shape with_extent(Shape shape, int axis, const Dim& extent) {
  shape[axis] = extent;
  return shape;
}
Tensor iota(const Dim& extent);
/// A literal that stays one in a lazy graph too, as those inside a named operation do.
Tensor fixed_literal(double value, DType dtype);
/// `x`, tied to `device` if there is one.
Tensor placed(const Tensor& x, std::optional<Device> device);

/// `axes` are resolved already.
Tensor reduced(ir::Reduction kind, const Tensor& x, const std::vector<int>& axes, KeepDims keep);

}  // namespace sinter::frontend
