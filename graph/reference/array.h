#pragma once

#include <cstddef>
#include <vector>

#include "graph/graph.h"

/// The reference interpreter's values, and its one way of looping over them.
namespace sinter::ir::reference {

using Extents = std::vector<std::size_t>;

/// Where elements lie: at `offset + sum(position * stride)`. The arithmetic wraps, which gives
/// negative strides for free.
struct Layout {
  std::size_t offset = 0;
  std::vector<std::size_t> strides;
};

inline std::size_t count_of(const Extents& extents) {
  std::size_t count = 1;
  for (const std::size_t extent : extents) count *= extent;
  return count;
}

inline Layout dense(const Extents& extents) {
  Layout layout{0, std::vector<std::size_t>(extents.size(), 1)};
  for (std::size_t axis = extents.size(); axis-- > 1;) {
    layout.strides[axis - 1] = layout.strides[axis] * extents[axis];
  }
  return layout;
}

/// A dense tensor in host memory.
struct Array {
  DType dtype = f32;
  Extents extents;
  StoragePtr storage;

  std::size_t size() const { return count_of(extents); }
  Layout layout() const { return dense(extents); }
  std::byte* address(std::size_t index) const {
    return static_cast<std::byte*>(storage->address()) + index * size_of(dtype);
  }
  Scalar get(std::size_t index) const { return Scalar::load(dtype, address(index)); }
  void set(std::size_t index, Scalar value) { value.store(address(index)); }
};

/// Calls `visit(index in first, index in second)` for each position, in row-major order.
void for_each_position(const Extents& extents, const Layout& first, const Layout& second,
                       auto&& visit) {
  Extents position(extents.size(), 0);
  std::size_t a = first.offset;
  std::size_t b = second.offset;
  for (std::size_t left = count_of(extents); left > 0; --left) {
    visit(a, b);
    for (std::size_t axis = extents.size(); axis-- > 0;) {
      a += first.strides[axis];
      b += second.strides[axis];
      if (++position[axis] < extents[axis]) break;
      a -= first.strides[axis] * extents[axis];
      b -= second.strides[axis] * extents[axis];
      position[axis] = 0;
    }
  }
}

/// The positions at which lines along `axis` start.
inline Extents line_starts(Extents extents, int axis) {
  extents[axis] = 1;
  return extents;
}

}  // namespace sinter::ir::reference
