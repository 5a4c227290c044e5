#pragma once

#include <sinter/shape.h>

#include <optional>
#include <vector>

namespace sinter::passes {

/// How a permuted and reshaped tensor lies in memory. Each of its axes is one or more *parts*, such
/// as a group and a channel within it.
struct AxisOrder {
  /// The parts' extents, in the order of memory.
  Shape inner;
  /// For each axis: where in `inner` its parts are, from the coarsest to the finest.
  std::vector<std::vector<int>> parts;

  /// The permutation of `inner` that puts the parts in the tensor's order.
  std::vector<int> permutation() const;
  AxisOrder permuted(const std::vector<int>& axes) const;
  /// Whether the elements lie in row-major order.
  bool is_plain() const;
};

/// Of `reshape(permute(x, axes), shape)`, where `x` has the shape `inner`, with as few parts as can
/// be. Nothing if the reshape cuts across the permutation.
std::optional<AxisOrder> order_of_axes(const Shape& inner, const std::vector<int>& axes,
                                       const Shape& shape);

/// The position of each of `values` once they are sorted.
std::vector<int> ranks_of(const std::vector<int>& values);

}  // namespace sinter::passes
