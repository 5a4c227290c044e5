#include "schedulers/codegen/cpu/staging.h"

#include "graph/types/dtype.h"
#include "passes/fusion/kernel_analysis.h"
#include "schedulers/codegen/numbers/formats.h"

namespace sinter::codegen::cpu {
namespace {

/// Interleaves runs of `unit` lanes from the low or the high half of each `block` of two vectors.
Value interleave(const Value& a, const Value& b, int unit, int block, int half) {
  std::vector<int> lanes(a.lanes());
  for (int lane = 0; lane < a.lanes(); ++lane) {
    const int run = lane % block / unit;
    lanes[lane] = run % 2 * a.lanes() + lane / block * block + half * (block / 2) + run / 2 * unit +
                  lane % unit;
  }
  return shuffle({a, b}, lanes);
}

/// Transposes a square of `count` vectors, `distance` apart, whose elements are runs of `unit`
/// lanes. Each round moves one bit of the vector's number into the lane's.
void transpose_runs(Value* vectors, int count, std::ptrdiff_t distance, int unit) {
  for (int round = 1; round < count; round *= 2) {
    std::vector<Value> mixed;
    mixed.reserve(count);
    for (int i = 0; i < count; ++i) {
      mixed.push_back(interleave(vectors[i / 2 * distance], vectors[(i + count) / 2 * distance],
                                 unit, unit * count, i % 2));
    }
    for (int i = 0; i < count; ++i) vectors[i * distance] = mixed[i];
  }
}

bool is_transposed(const KernelContext& context, const Tile& tile) {
  return passes::lies_across(context.kernel, tile.value, tile.column_axis, tile.row_axis);
}

}  // namespace

// Shuffles are cheapest within 128 bits, so those parts are transposed first.
void transpose(std::vector<Value>& square) {
  const auto size = static_cast<int>(square.size());
  const int part = std::min(size, 16 / square[0].type().bytes());
  for (int first = 0; first < size; first += part) transpose_runs(&square[first], part, 1, 1);
  for (int first = 0; first < part; ++first)
    transpose_runs(&square[first], size / part, part, part);
}

void transpose_rectangle(const Value& rows, const Value& columns, int lanes,
                         const std::function<Value(const Value&, const Value&, const Value&)>& read,
                         const VectorSink& put) {
  Code& code = rows.code();
  code.repeat(ceil_divide(columns, code.index(lanes)), [&](const Value& column_block) {
    const Value column = column_block * lanes;
    code.repeat(ceil_divide(rows, code.index(lanes)), [&](const Value& row_block) {
      const Value row = row_block * lanes;
      const Value mask = lanes_below(row, rows, lanes);
      std::vector<Value> square;
      square.reserve(lanes);
      for (int i = 0; i < lanes; ++i)
        square.push_back(read(row, min(column + i, columns - 1), mask));
      transpose(square);
      for (int i = 0; i < lanes; ++i) put(row + i, column, square[i]);
    });
  });
}

void stage_tile(const KernelContext& context, const Tile& tile, int lanes, const VectorSink& put) {
  Code& code = context.code;
  const DType dtype = ir::compute_dtype(context.kernel[tile.value].dtype);
  // Every vector is masked: a copy gains little from a second, unmasked loop.
  const auto read = [&](const Point& point, int axis, const Value& mask) {
    Evaluator evaluator(context, point.vector(axis, point.axes[axis], lanes, mask));
    return to_memory(evaluator.vector(tile.value), dtype);
  };

  if (is_transposed(context, tile)) {
    const auto read_down = [&](const Value& row, const Value& column, const Value& mask) {
      if (tile.prefetches) {
        Evaluator(context, tile.point_at(row, min(column + lanes, tile.columns - 1)))
            .prefetch_source(tile.value);
      }
      return read(tile.point_at(row, column), tile.row_axis, mask);
    };
    return transpose_rectangle(tile.rows, tile.columns, lanes, read_down, put);
  }
  code.repeat(tile.rows, [&](const Value& row) {
    const auto copy = [&](const Value& column, const Value& source) {
      put(row, column,
          read(tile.point_at(row, source), tile.column_axis,
               lanes_below(column, tile.columns, lanes)));
    };
    // Even a vector with no lane in range must start in range.
    for (int column = 0; column < tile.width; column += lanes)
      copy(code.index(column), min(code.index(column), tile.columns - 1));
    if (tile.width > 0) return;
    code.repeat(ceil_divide(tile.columns, code.index(lanes)),
                [&](const Value& number) { copy(number * lanes, number * lanes); });
  });
}

void prefetch_tile(const KernelContext& context, const Tile& tile) {
  Code& code = context.code;
  constexpr int line = 16;
  const auto ask = [&](const Value& row, const Value& column) {
    Evaluator(context, tile.point_at(row, column)).prefetch_source(tile.value);
  };
  // Each asks for the end of a line's worth, whose start the tile before may have brought.
  if (is_transposed(context, tile)) {
    code.repeat(ceil_divide(tile.rows, code.index(line)), [&](const Value& number) {
      const Value row = min(number * line + line, tile.rows) - 1;
      code.repeat(tile.columns, [&](const Value& column) { ask(row, column); });
    });
    return;
  }
  code.repeat(tile.rows, [&](const Value& row) {
    for (int end = tile.width; end > 0; end -= line) ask(row, code.index(end - 1));
  });
}

}  // namespace sinter::codegen::cpu
