#pragma once

#include <sinter/tensor.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

/// An index from -n to n - 1 is valid for an axis of n elements. Any other is an error, which for
/// an index held in a tensor is raised at the latest when the result is read.
namespace sinter {

/// Python's `start:stop:step`: `Slice{1, 3}`, `Slice{.stop = -1}`, `Slice{.step = -1}`, `Slice{}`.
struct Slice {
  std::optional<Dim> start = std::nullopt;
  std::optional<Dim> stop = std::nullopt;
  std::int64_t step = 1;
};

/// Python's `...`: as many whole axes as the other entries leave.
struct Ellipsis {};
inline constexpr Ellipsis ellipsis;

/// Python's `None`: a new axis of extent 1.
struct NewAxis {};
inline constexpr NewAxis new_axis;

/// One entry of a subscript. A position removes its axis. Tensors of integers broadcast together,
/// and their axes replace the axes that they index: in place if those are neighbours once positions
/// have removed theirs, and at the front otherwise, as in PyTorch. A tensor of booleans stands for
/// its `nonzero`.
struct Index {
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Index(T position) : value(Dim(position)) {}
  Index(const Dim& position) : value(position) {}
  Index(const Slice& slice) : value(slice) {}
  Index(Ellipsis rest) : value(rest) {}
  Index(NewAxis added) : value(added) {}
  Index(const Tensor& positions) : value(positions) {}

  std::variant<Dim, Slice, Ellipsis, NewAxis, Tensor> value;
};

/// What `x[...]` and `x.set(...)` take: one Index, or a list of them. It is made implicitly.
struct Subscript {
  template <std::convertible_to<Index> T>
  Subscript(const T& entry, SourceLocation call = SourceLocation::current())
      : entries{Index(entry)}, location(call) {}
  Subscript(std::initializer_list<Index> list, SourceLocation call = SourceLocation::current())
      : entries(list), location(call) {}
  Subscript(std::vector<Index> list, SourceLocation call = SourceLocation::current())
      : entries(std::move(list)), location(call) {}

  std::vector<Index> entries;
  SourceLocation location;
};

/// `length` elements along `axis` from `start`. Nothing is clamped or counted from the end: to
/// reach outside the axis is an error. `start` may be an integer tensor of rank 0.
SINTER_API Tensor narrow(const Operand& x, int axis, const Dim& start, const Dim& length);
SINTER_API Tensor narrow(const Operand& x, int axis, const Tensor& start, const Dim& length);
/// `x` with `update` in place of what `narrow` would read. Their other extents agree.
SINTER_API Tensor slice_update(const Operand& x, const Operand& update, int axis, const Dim& start);
SINTER_API Tensor slice_update(const Operand& x, const Operand& update, int axis,
                               const Tensor& start);

/// Elements of the flattened `x`, in the shape of `indices`.
SINTER_API Tensor take(const Operand& x, const Operand& indices);
/// Slices of `x` along `axis`, which the axes of `indices` replace.
SINTER_API Tensor take(const Operand& x, const Operand& indices, int axis);
/// `result[i, j, k] = x[i, indices[i, j, k], k]` for axis 1. The other axes broadcast.
SINTER_API Tensor take_along_axis(const Operand& x, const Operand& indices, int axis);
/// `x` with `values` written where `take_along_axis` would read. Of repeated indices the last wins.
SINTER_API Tensor put_along_axis(const Operand& x, const Operand& indices, const Operand& values,
                                 int axis);
/// As `put_along_axis`, but `values` are added, all of them where indices repeat.
SINTER_API Tensor scatter_add(const Operand& x, const Operand& indices, const Operand& values,
                              int axis);

enum class ScatterReduction : std::uint8_t { sum, product, mean, max, min };
struct ScatterOptions {
  /// Whether an element of `x` that receives values takes part in their reduction.
  bool include_self = true;
};
/// As `scatter_add`, with any reduction. An integer mean is rounded down.
SINTER_API Tensor scatter_reduce(const Operand& x, const Operand& indices, const Operand& values,
                                 int axis, ScatterReduction reduction,
                                 const ScatterOptions& options = {});

/// `x` with `values`, broadcast, in place of what `x[subscript]` reads: `set` as a function. Of
/// repeated indices the last wins.
SINTER_API Tensor index_put(const Operand& x, const Subscript& subscript, const Operand& values);
/// The same, but all values that meet are reduced: with `sum`, this is NumPy's `add.at`.
SINTER_API Tensor index_put(const Operand& x, const Subscript& subscript, const Operand& values,
                            ScatterReduction reduction, const ScatterOptions& options = {});
/// `x` with `values` added to, or reduced into, the slices that `take(x, indices, axis)` reads.
SINTER_API Tensor index_add(const Operand& x, const Operand& indices, const Operand& values,
                            int axis);
SINTER_API Tensor index_reduce(const Operand& x, const Operand& indices, const Operand& values,
                               int axis, ScatterReduction reduction,
                               const ScatterOptions& options = {});

/// The last axis of `indices` holds tuples of positions on the first axes of `x`: for pairs,
/// `result[i] = x[indices[i, 0], indices[i, 1]]`. The first `batch_axes` axes of `x` and `indices`
/// go together, and the tuples index the axes after them.
SINTER_API Tensor gather_nd(const Operand& x, const Operand& indices, int batch_axes = 0);
/// `x` with `values` written, or reduced, where `gather_nd(x, indices)` reads.
SINTER_API Tensor scatter_nd(const Operand& x, const Operand& indices, const Operand& values);
SINTER_API Tensor scatter_nd(const Operand& x, const Operand& indices, const Operand& values,
                             ScatterReduction reduction, const ScatterOptions& options = {});

/// `x` with the first elements of `source`, in row-major order, where the boolean `mask` holds.
/// Too few of them is an error.
SINTER_API Tensor masked_scatter(const Operand& x, const Operand& mask, const Operand& source);

/// The rows of `weight` [count, width] that `indices` name. A negative index is an error.
SINTER_API Tensor embedding(const Operand& indices, const Operand& weight);
/// Adds a last axis of `classes` elements, with 1 at each index and 0 elsewhere. A negative index
/// is an error.
SINTER_API Tensor one_hot(const Operand& indices, const Dim& classes, DType dtype = i64);

}  // namespace sinter
