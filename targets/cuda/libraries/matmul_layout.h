#pragma once

#include <cstdint>

#include "graph/support/fail.h"

namespace sinter::targets::cuda {

/// A matrix as cuBLAS sees it: stored by columns, and perhaps transposed before use.
struct ColumnMajor {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t leading = 0;  ///< The stride from one column to the next.
  bool is_transposed = false;
  friend bool operator==(const ColumnMajor&, const ColumnMajor&) = default;
};

/// What gives cuBLAS the transpose of a matrix that is not empty. A row-major product is the
/// column-major product of the transposes, in the opposite order.
///
/// An axis of one element may come with any stride, but cuBLAS checks it all the same.
inline ColumnMajor transpose_of(std::int64_t rows, std::int64_t columns, std::int64_t row_stride,
                                std::int64_t column_stride) {
  if ((columns == 1 || column_stride == 1) && (rows == 1 || row_stride >= columns)) {
    return {columns, rows, rows == 1 ? columns : row_stride, false};
  }
  if ((rows == 1 || row_stride == 1) && (columns == 1 || column_stride >= rows)) {
    return {rows, columns, columns == 1 ? rows : column_stride, true};
  }
  fail_internal("cuBLASLt cannot read a {} by {} matrix with strides {} and {}", rows, columns,
                row_stride, column_stride);
}

}  // namespace sinter::targets::cuda
