#pragma once

#include <sinter/tensor.h>

#include <cstdint>

/// Tensors of indices, and reading and writing through them.
namespace sinter::frontend {

/// `indices` as a tensor of its own. Throws unless it holds integers.
Tensor integer_indices(const Tensor& indices);

/// For callers to whom a negative index is a mistake: it is moved beyond the start of any axis, so
/// that using it is an error.
Tensor without_wrapping(const Tensor& indices);

/// Adds a new `axis` over the classes, true at the class that each index names. An index that
/// names none is an error when the result is read.
Tensor class_mask(const Tensor& indices, const Dim& classes, int axis);

/// Zeros of i64, shaped as `condition`. Reading them is an index error wherever it is false.
Tensor zeros_provided(const Tensor& condition);

/// The shape of `take(x, indices, axis)`.
Shape taken_shape(const Shape& source, const Shape& indices, int axis);

enum class Repeats : std::uint8_t { possible, none };
/// `x` with `values`, of the taken shape, written where `take(x, indices, axis)` reads.
Tensor put(const Tensor& x, const Tensor& indices, const Tensor& values, int axis, Repeats repeats);

}  // namespace sinter::frontend
