#pragma once

#include "targets/runtime/steps.h"

/// How a matmul is put to cuBLASLt. It needs no toolkit.
namespace sinter::targets::runtime::cuda {

struct Product : Matmul {
  bool allows_tf32 = false;
  friend bool operator==(const Product&, const Product&) = default;
};

/// A matrix as cuBLAS sees it: stored by columns, and perhaps transposed before use.
struct ColumnMajor {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t leading = 0;  ///< The stride from one column to the next.
  bool is_transposed = false;
  friend bool operator==(const ColumnMajor&, const ColumnMajor&) = default;
};

/// What gives cuBLAS the transpose of a matrix that is not empty. A row-major product is the
/// column-major product of the transposes, in the opposite order. Strides that it cannot read give
/// a `leading` of 0, which it refuses.
///
/// An axis of one element may come with any stride, but cuBLAS checks it all the same.
static inline ColumnMajor transpose_of(int64_t rows, int64_t columns, int64_t row_stride,
                                       int64_t column_stride) {
  if ((columns == 1 || column_stride == 1) && (rows == 1 || row_stride >= columns)) {
    return {columns, rows, rows == 1 ? columns : row_stride, false};
  }
  if ((rows == 1 || row_stride == 1) && (columns == 1 || column_stride >= rows)) {
    return {rows, columns, columns == 1 ? rows : column_stride, true};
  }
  return {columns, rows, 0, false};
}

/// All that the choice of an algorithm may depend on. In the library's terms, result = first *
/// second, so `first` is the plan's right matrix.
struct Problem {
  struct Operand {
    ColumnMajor layout;
    int64_t batch_stride = 0;
    uint32_t alignment = 0;  ///< Of every batch, in bytes.
  };
  Matmul::Element element = Matmul::Element::f32;
  int32_t batches = 1;
  Operand first;
  Operand second;
  Operand result;
  bool has_bias = false;
  Matmul::Activation activation = Matmul::Activation::none;
  bool allows_tf32 = false;
};

static inline Problem problem_of(const Product& product) {
  const auto operand = [&](const ColumnMajor& layout, Address address, int64_t stride) {
    const int64_t batch_stride = product.batches == 1 ? 0 : stride;
    const uint64_t bits = address | (batch_stride * product.element_bytes()) | 256U;
    return Problem::Operand{layout, batch_stride, 1U << __builtin_ctzll(bits)};
  };
  const auto matrix = [&](const Matmul::Matrix& given, int64_t height, int64_t width) {
    return operand(transpose_of(height, width, given.row_stride, given.column_stride),
                   given.address, given.batch_stride);
  };
  return {.element = product.element,
          .batches = static_cast<int32_t>(product.batches),
          .first = matrix(product.right, product.depth, product.columns),
          .second = matrix(product.left, product.rows, product.depth),
          .result = operand({product.columns, product.rows, product.result_stride},
                            product.result | product.addend | product.bias,
                            product.rows * product.columns),
          .has_bias = product.bias != 0,
          .activation = product.activation,
          .allows_tf32 = product.allows_tf32};
}

/// The library's fast kernels need rows of the result that start at multiples of this many halves.
inline constexpr int64_t row_alignment = 8;
inline constexpr int64_t half_bytes = 2;

static inline bool gains_by_alignment(const Product& whole) {
  constexpr int64_t least_extent = 1024;
  return whole.element_bytes() == half_bytes && whole.batches == 1 && whole.bias == 0 &&
         whole.addend == 0 && whole.columns % row_alignment != 0 &&
         whole.depth % row_alignment == 0 && whole.left.column_stride == 1 &&
         whole.right.row_stride == 1 && whole.rows >= least_extent && whole.columns >= least_extent;
}

/// Every eighth row starts equally far from such a multiple. So each such set of rows is one
/// aligned product, but for a few columns at each end, which two narrow products give for all rows.
template <class Take>
int for_each_aligned_part(const Product& whole, const Take& take) {
  constexpr int64_t step = row_alignment;
  const auto some_columns = [&](int64_t first, int64_t count) {
    Product part = whole;
    part.columns = count;
    part.right.address += first * whole.right.column_stride * half_bytes;
    part.result += first * half_bytes;
    return part;
  };
  if (const int status = take(some_columns(0, step))) return status;
  if (const int status = take(some_columns(whole.columns - step, step))) return status;
  for (int64_t row = 0; row < step; ++row) {
    const int64_t first = (step - row * whole.columns % step) % step;
    Product part = some_columns(first, (whole.columns - first) / step * step);
    part.rows = (whole.rows - row + step - 1) / step;
    part.left.address += row * whole.left.row_stride * half_bytes;
    part.left.row_stride *= step;
    part.result += row * whole.columns * half_bytes;
    part.result_stride *= step;
    if (const int status = take(part)) return status;
  }
  return 0;
}

/// Hands `take` products that together, and in this order, give `whole`, and that cuBLASLt does
/// well. It stops at the first status that is not 0, and gives that.
template <class Take>
int for_each_part(const Product& whole, const Take& take) {
  if (gains_by_alignment(whole)) return for_each_aligned_part(whole, take);
  // Many of the library's kernels give each batch a row of the grid, which has 65,535 at most.
  constexpr int64_t max_batches = 32768;
  for (int64_t done = 0; done < whole.batches; done += max_batches) {
    const int64_t bytes = done * whole.element_bytes();
    Product part = whole;
    part.batches = whole.batches - done < max_batches ? whole.batches - done : max_batches;
    part.left.address += bytes * whole.left.batch_stride;
    part.right.address += bytes * whole.right.batch_stride;
    part.result += bytes * whole.rows * whole.columns;
    if (part.addend != 0) part.addend += bytes * whole.rows * whole.columns;
    if (const int status = take(part)) return status;
  }
  return 0;
}

}  // namespace sinter::targets::runtime::cuda
