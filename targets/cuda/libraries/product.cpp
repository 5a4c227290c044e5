#include "targets/cuda/libraries/product.h"

#include <algorithm>

namespace sinter::targets::cuda {
namespace {

/// Many of the library's kernels give each batch a row of the grid, which has 65,535 at most.
constexpr std::int64_t max_batches = 32768;
/// Its fast kernels need rows of the result that start at multiples of this many halves.
constexpr std::int64_t alignment = 8;
constexpr std::int64_t half_bytes = 2;

bool gains_by_alignment(const Product& whole) {
  constexpr std::int64_t least_extent = 1024;
  return size_of(whole.dtype) == half_bytes && whole.batches == 1 && whole.bias == 0 &&
         whole.addend == 0 && whole.columns % alignment != 0 && whole.depth % alignment == 0 &&
         whole.left.column_stride == 1 && whole.right.row_stride == 1 &&
         std::min(whole.rows, whole.columns) >= least_extent;
}

/// Every eighth row starts equally far from such a multiple. So each such set of rows is one
/// aligned product, but for a few columns at each end, which two narrow products give for all rows.
std::vector<Product> aligned_parts(const Product& whole) {
  const auto some_columns = [&](std::int64_t first, std::int64_t count) {
    Product part = whole;
    part.columns = count;
    part.right.address += first * whole.right.column_stride * half_bytes;
    part.result += first * half_bytes;
    return part;
  };
  std::vector parts{some_columns(0, alignment), some_columns(whole.columns - alignment, alignment)};
  for (std::int64_t row = 0; row < alignment; ++row) {
    const std::int64_t first = (alignment - row * whole.columns % alignment) % alignment;
    Product& part =
        parts.emplace_back(some_columns(first, (whole.columns - first) / alignment * alignment));
    part.rows = (whole.rows - row + alignment - 1) / alignment;
    part.left.address += row * whole.left.row_stride * half_bytes;
    part.left.row_stride *= alignment;
    part.result += row * whole.columns * half_bytes;
    part.result_stride *= alignment;
  }
  return parts;
}

}  // namespace

std::vector<Product> parts_of(const Product& whole) {
  if (gains_by_alignment(whole)) return aligned_parts(whole);
  std::vector<Product> parts;
  for (std::int64_t done = 0; done < whole.batches; done += max_batches) {
    const std::int64_t bytes = done * static_cast<std::int64_t>(size_of(whole.dtype));
    Product& part = parts.emplace_back(whole);
    part.batches = std::min(whole.batches - done, max_batches);
    part.left.address += bytes * whole.left.batch_stride;
    part.right.address += bytes * whole.right.batch_stride;
    part.result += bytes * whole.rows * whole.columns;
    if (part.addend != 0) part.addend += bytes * whole.rows * whole.columns;
  }
  return parts;
}

}  // namespace sinter::targets::cuda
