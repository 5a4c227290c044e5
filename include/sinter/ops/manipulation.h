#pragma once

#include <sinter/ops/axes.h>
#include <sinter/tensor.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <vector>

/// Operations that rearrange elements. They fold into the indexing of the kernel that reads them.
namespace sinter {

/// One extent may be -1, and is then worked out from the others.
SINTER_API Tensor reshape(const Operand& x, const Shape& shape);
/// Merges the axes from `first` to `last`, both included.
SINTER_API Tensor flatten(const Operand& x, int first = 0, int last = -1);
/// Removes axes of extent 1: those given, or every one whose extent is the constant 1.
SINTER_API Tensor squeeze(const Operand& x, const Axes& axes = Axes::all());
/// Adds axes of extent 1 at these positions of the result.
SINTER_API Tensor expand_dims(const Operand& x, const Axes& axes);
SINTER_API Tensor broadcast_to(const Operand& x, const Shape& shape);
/// The shape that all of `shapes` broadcast to, and each of `tensors` broadcast to theirs.
SINTER_API Shape broadcast_shapes(const std::vector<Shape>& shapes);
SINTER_API std::vector<Tensor> broadcast_arrays(
    const std::vector<Tensor>& tensors, SourceLocation location = SourceLocation::current());

/// Axis i of the result is axis `order[i]` of `x`.
SINTER_API Tensor permute(const Operand& x, const Axes& order);
SINTER_API Tensor permute_dims(const Operand& x, const Axes& order);
/// As `permute`; without an order it reverses the axes.
SINTER_API Tensor transpose(const Operand& x, const Axes& order = Axes::all());
SINTER_API Tensor swapaxes(const Operand& x, int first, int second);
/// Moves each axis of `source` to its position in `destination`; the others keep their order.
SINTER_API Tensor moveaxis(const Operand& x, const Axes& source, const Axes& destination);
/// Reverses the elements along `axes`.
SINTER_API Tensor flip(const Operand& x, const Axes& axes = Axes::all());
/// Moves the elements `shift` places on along `axis`; those that leave the end enter at the start.
SINTER_API Tensor roll(const Operand& x, const Dim& shift, int axis);
/// The same along several axes, with a shift for each or one for all.
SINTER_API Tensor roll(const Operand& x, const std::vector<Dim>& shifts, const Axes& axes);
/// The same in row-major order, keeping the shape.
SINTER_API Tensor roll(const Operand& x, const Dim& shift);
/// Turns `x` by quarter turns, from axis `first` towards axis `second`.
SINTER_API Tensor rot90(const Operand& x, int turns = 1, int first = 0, int second = 1);
/// The elements whose position on axis `second` is `offset` more than that on axis `first`. Both
/// axes are removed, and a new last one runs along the diagonal.
SINTER_API Tensor diagonal(const Operand& x, const Dim& offset = 0, int first = 0, int second = 1);

/// How many elements `pad` adds at each end of an axis.
struct PadWidth {
  Dim before;
  Dim after;
};
/// Surrounds `x` with `value`, a number or a tensor of rank 0. `widths` has an entry for each axis.
SINTER_API Tensor pad(const Operand& x, const std::vector<PadWidth>& widths,
                      const Operand& value = 0);

/// NumPy's modes, each shown putting two elements before `1 2 3`.
enum class PadMode : std::uint8_t {
  constant,   ///< 0 0 1 2 3
  edge,       ///< 1 1 1 2 3, PyTorch's "replicate"
  reflect,    ///< 3 2 1 2 3
  symmetric,  ///< 2 1 1 2 3
  wrap,       ///< 2 3 1 2 3, PyTorch's "circular"
};
/// A width may exceed the extent of its axis: the pattern then goes on.
SINTER_API Tensor pad(const Operand& x, const std::vector<PadWidth>& widths, PadMode mode);

/// Joins tensors along an axis that they have (`concatenate`) or along a new one (`stack`).
SINTER_API Tensor concatenate(const std::vector<Tensor>& parts, int axis = 0,
                              SourceLocation location = SourceLocation::current());
SINTER_API Tensor stack(const std::vector<Tensor>& parts, int axis = 0,
                        SourceLocation location = SourceLocation::current());
/// The array API standard's name for `concatenate`.
SINTER_API Tensor concat(const std::vector<Tensor>& parts, int axis = 0,
                         SourceLocation location = SourceLocation::current());
/// The inverse of `stack`. The extent of `axis` must be a constant.
SINTER_API std::vector<Tensor> unstack(const Operand& x, int axis = 0);

/// Cuts `axis` into equal `sections`. Its extent must be a multiple of their number.
SINTER_API std::vector<Tensor> split(const Operand& x, int sections, int axis = 0);
/// Cuts `axis` before each of `positions`, which are read as the bounds of slices.
SINTER_API std::vector<Tensor> split(const Operand& x, const std::vector<Dim>& positions,
                                     int axis = 0);
/// The same. Without this overload, `{2}` would mean two sections.
template <std::integral T>
std::vector<Tensor> split(const Operand& x, std::initializer_list<T> positions, int axis = 0) {
  return split(x, std::vector<Dim>(positions.begin(), positions.end()), axis);
}
/// Cuts `axis` into `sections`, of which the first ones are one longer if they cannot be equal.
SINTER_API std::vector<Tensor> array_split(const Operand& x, int sections, int axis = 0);

/// Repeats the whole of `x` along each axis; `counts` lines up with the last axes.
SINTER_API Tensor tile(const Operand& x, const Shape& counts);
/// Repeats each element `count` times along `axis`.
SINTER_API Tensor repeat(const Operand& x, const Dim& count, int axis);
/// Repeats element i `counts[i]` times; a single count serves for all. The counts are read at the
/// call, which a trace cannot do if they depend on its arguments.
SINTER_API Tensor repeat(const Operand& x, const Tensor& counts, int axis);
/// The same for counts that add up to `total`. Nothing is read at the call. A smaller total cuts
/// the result short; a greater one, or a negative count, is an error when the result is read.
SINTER_API Tensor repeat(const Operand& x, const Tensor& counts, int axis, const Dim& total);

}  // namespace sinter
