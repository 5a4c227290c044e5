#pragma once

#include "schedulers/codegen/cpu/templates.h"

namespace sinter::codegen::cpu {

/// A rectangle of one value of the kernel, to be copied to scratch with its columns dense.
struct Tile {
  ValueId value = none;
  /// Vectors start from these points, and run along one of the two axes.
  std::function<Point(const Value& row, const Value& column)> point_at;
  int row_axis = 0;
  int column_axis = 0;
  Value rows;
  Value columns;
  /// If not 0, `columns` is at most this, and the loop over them is unrolled.
  int width = 0;
  /// While it is transposed, each square asks for the memory of the one beside it.
  bool prefetches = false;
};

using VectorSink = std::function<void(const Value& row, const Value& column, const Value& vector)>;

/// Hands `put` the rows of a rectangle, of which `read(row, column, mask)` gives vectors that run
/// down a column. Both extents are filled up to a multiple of `lanes` with spare values.
void transpose_rectangle(
    const Value& rows, const Value& columns, int lanes,
    const std::function<Value(const Value& row, const Value& column, const Value& mask)>& read,
    const VectorSink& put);

/// Hands `put` all of `tile`, transposing in registers if the value is dense
/// along the rows. Rows and columns are filled up to a multiple of `lanes` with spare values.
void stage_tile(const KernelContext& context, const Tile& tile, int lanes, const VectorSink& put);

/// Of as many vectors as each has lanes.
void transpose(std::vector<Value>& square);

/// Asks for the memory that `stage_tile` will read of a tile that has a `width`.
void prefetch_tile(const KernelContext& context, const Tile& tile);

}  // namespace sinter::codegen::cpu
