#pragma once

#include <sinter/ops/axes.h>
#include <sinter/tensor.h>

#include <concepts>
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

/// Axis i of the result is axis `order[i]` of `x`.
SINTER_API Tensor permute(const Operand& x, const Axes& order);
/// As `permute`; without an order it reverses the axes.
SINTER_API Tensor transpose(const Operand& x, const Axes& order = Axes::all());
SINTER_API Tensor swapaxes(const Operand& x, int first, int second);
SINTER_API Tensor moveaxis(const Operand& x, int source, int destination);
/// Reverses the elements along `axes`.
SINTER_API Tensor flip(const Operand& x, const Axes& axes = Axes::all());

/// How many elements `pad` adds at each end of an axis.
struct PadWidth {
  Dim before;
  Dim after;
};
/// Surrounds `x` with `value`, a number or a tensor of rank 0. `widths` has an entry for each axis.
SINTER_API Tensor pad(const Operand& x, const std::vector<PadWidth>& widths,
                      const Operand& value = 0);

/// Joins tensors along an axis that they have (`concatenate`) or along a new one (`stack`).
SINTER_API Tensor concatenate(const std::vector<Tensor>& parts, int axis = 0,
                              SourceLocation location = SourceLocation::current());
SINTER_API Tensor stack(const std::vector<Tensor>& parts, int axis = 0,
                        SourceLocation location = SourceLocation::current());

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

/// Repeats the whole of `x` along each axis; `counts` lines up with the last axes.
SINTER_API Tensor tile(const Operand& x, const Shape& counts);
/// Repeats each element `count` times along `axis`.
SINTER_API Tensor repeat(const Operand& x, const Dim& count, int axis);

}  // namespace sinter
