#pragma once

#include <sinter/ops.h>

#include "frontend/onnx/import/extents.h"
#include "frontend/onnx/import/folder.h"
#include "frontend/onnx/import/operator.h"
#include "frontend/ops/nn/sampling.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/real_functions.h"
#include "graph/types/dtype.h"

/// What the converters share.
namespace sinter::onnx {

using frontend::along_axis;
using frontend::axes_between;
using frontend::infinity;
using frontend::iota;  // Unlike `arange`, it keeps the spelling of an extent.
using frontend::joined;
using frontend::rounded_quotient;

/// The axes from `first` up to, not including, `last`.
inline std::vector<int> axis_range(int first, int last) {
  std::vector<int> axes;
  for (int axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

/// An optional input with one element, as rank 0.
inline Tensor scalar_at(const Node& node, std::size_t index) {
  return node.has_input(index) ? reshape(node[index], {}) : Tensor();
}

inline Tensor with_rank(const Tensor& x, int least, int most) {
  if (x.rank() >= least && x.rank() <= most) return x;
  if (least == most) fail("expected a tensor of rank {}, got {}", least, x.shape());
  fail("expected a tensor of rank {} to {}, got {}", least, most, x.shape());
}

/// An input with an element for each of `count` things.
inline Tensor vector_at(const Node& node, std::size_t index, const Dim& count) {
  return with_extent(node, with_rank(node[index], 1, 1), 0, count);
}

/// `x` [batch, channels, extents...].
inline Tensor image(const Tensor& x) {
  return with_rank(x, 3, 16);
}

inline void expect_count(std::size_t given, std::size_t wanted, std::string_view what) {
  if (given != wanted) fail("expected {} {}, got {}", wanted, what, given);
}

/// For a count that a model merely states, and that the import would do work for.
inline void expect_at_most(std::int64_t given, std::int64_t most, std::string_view what) {
  if (given > most) fail("expected at most {} {}, got {}", most, what, given);
}
inline constexpr std::int64_t most_unrolled = 1 << 16;

inline std::int64_t positive(const Node& node, std::string_view name) {
  if (node.integer(name) < 1) fail("expected a positive {}, got {}", name, node.integer(name));
  return node.integer(name);
}

/// [batch, length, heads * width] to [batch, heads, length, width].
inline Tensor split_heads(const Tensor& x, const Dim& heads) {
  with_rank(x, 3, 3);
  return swapaxes(reshape(x, {x.shape(0), x.shape(1), heads, x.shape(2) / heads}), 1, 2);
}

/// Halves are widened, so that an operator of several steps rounds once.
inline Tensor in_full(const Tensor& x) {
  return astype(x, ir::compute_dtype(x.dtype()));
}

/// The least or the greatest value of a dtype, of rank 0.
inline Tensor extreme(DType dtype, bool is_greatest) {
  return frontend::literal(is_greatest ? ir::Scalar::highest(dtype) : ir::Scalar::lowest(dtype));
}

/// The axes that the attribute "axes" lists, or all of them.
inline std::vector<int> listed_axes(const Node& node, int rank) {
  return node.has("axes") ? resolve_axes(node.integers("axes"), rank) : axis_range(0, rank);
}

/// For a branch or a loop that the import itself must follow.
inline bool is_true(const Node& node, const Tensor& condition) {
  const Known known = node.folder().require(reshape(condition, {}), "its condition");
  if (known.storage == nullptr) fail("its condition depends on a symbolic dimension; fix that");
  return known.numbers()[0] != 0;
}

// Shared with the quantized operators.
Tensor matrix_product(const Node& node, const Tensor& a, const Tensor& b);
Tensor convolve(const Node& node, const Tensor& x, const Tensor& weight, const Tensor& bias);
/// LSTM, whose products take `rounded` of the input and of the hidden state.
Values memory_layer(const Node& node, const std::function<Tensor(const Tensor&)>& rounded);

}  // namespace sinter::onnx
