#pragma once

#include <functional>
#include <vector>

#include "schedulers/codegen/evaluator.h"

namespace sinter::codegen::cpu {

/// What a CPU kernel is called with, beside its arguments.
struct Call {
  Value scratch;  ///< An address.
  Value first_task;
  Value end_task;
};

/// Pointwise kernels and column reductions: a task is a strip along the vector axis.
void emit_strips(const KernelContext& context, const Call& call);
/// A task is one point of the outer axes.
void emit_rows(const KernelContext& context, const Call& call);
/// A task is a square tile.
void emit_transposing(const KernelContext& context, const Call& call);
/// A task is a block of the result, over the whole depth.
void emit_matmul(const KernelContext& context, const Call& call);

/// An outer axis of which a task covers `span` positions, not one.
struct TiledAxis {
  int axis = 0;
  Value span;
};

/// Runs `body` for each task, with the first point that it covers and its size along each of
/// `tiled`.
void for_each_task(
    const KernelContext& context, const Call& call, const std::vector<TiledAxis>& tiled,
    const std::function<void(const Point& first, const std::vector<Value>& sizes)>& body);

/// Runs `body` over `count` positions of `axis` from `first`: whole vectors, then one masked
/// vector. It is also told the vector's offset from `first`.
void for_each_vector(const Point& first, int axis, const Value& count, int lanes,
                     const std::function<void(const Point& vector, const Value& offset)>& body);

/// The lanes of a vector at `offset` that lie below `count`.
Value lanes_below(const Value& offset, const Value& count, int lanes);

/// A rectangle of one value of the kernel, to be copied to scratch with its columns dense.
struct Tile {
  ValueId value = none;
  Point first;
  int row_axis = 0;
  int column_axis = 0;
  Value rows;
  Value columns;
};

/// Hands `put(row, column, vector)` all of `tile`, transposing in registers if the value is dense
/// along the rows. Rows and columns are filled up to a multiple of `lanes` with spare values.
void stage_tile(
    const KernelContext& context, const Tile& tile, int lanes,
    const std::function<void(const Value& row, const Value& column, const Value& vector)>& put);

}  // namespace sinter::codegen::cpu
