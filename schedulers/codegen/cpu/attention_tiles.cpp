#include "schedulers/codegen/cpu/attention_tiles.h"

#include <bit>

#include "schedulers/codegen/cpu/staging.h"

namespace sinter::codegen::cpu {

Value AttentionTiles::Matrix::index(const Value& row, const Value& column) const {
  const Value offset = row * stride + column;
  return start.is_defined() ? start + offset : offset;
}

AttentionTiles::AttentionTiles(const KernelContext& context,
                               const schedulers::cpu::Attention& schedule, const Value& scratch,
                               const Value& head_number)
    : context_(context),
      code_(context.code),
      schedule_(schedule),
      stages_(schedule.stages),
      lanes_(schedule.lanes),
      head_(context, stages_, head_number),
      scratch_(scratch),
      depth_((context.extent(Axis::depth) + (lanes_ - 1)) & -lanes_),
      width_((context.extent(Axis::width) + (lanes_ - 1)) & -lanes_),
      places_(schedule, context[schedule.task_rows], depth_, width_) {}

AttentionTiles::Matrix AttentionTiles::matrix(const Value& start, const Value& stride) const {
  return {code_.memory_at(scratch_ + start * int{sizeof(float)}), stride};
}

AttentionTiles::Matrix AttentionTiles::by_key(const Value& start) const {
  return matrix(start, code_.index(decltype(places_)::key_stride(schedule_)));
}

Value AttentionTiles::load(const Matrix& matrix, const Value& row, const Value& column) const {
  return code_.load(matrix.memory, Halide::Float(32, lanes_), matrix.index(row, column));
}

void AttentionTiles::store(const Matrix& matrix, const Value& row, const Value& column,
                           const Value& vector) const {
  code_.store(matrix.memory, matrix.index(row, column), spread(vector, lanes_));
}

AttentionTiles::Put AttentionTiles::into(const Matrix& matrix) const {
  return [this, matrix](const Value& row, const Value& column, const Value& vector) {
    store(matrix, row, column, vector);
  };
}

AttentionTiles::Put AttentionTiles::onto(const Matrix& matrix) const {
  return [this, matrix](const Value& row, const Value& column, const Value& vector) {
    store(matrix, row, column, load(matrix, row, column) + vector);
  };
}

void AttentionTiles::clear(const Matrix& matrix, const Range& rows, const Value& columns) const {
  each(rows, 1, [&](const Value& row) {
    each(up_to(columns), lanes_,
         [&](const Value& column) { store(matrix, row, column, Value(code_, Expr(0.0F))); });
  });
}

AttentionTiles::Range AttentionTiles::widened(const Range& range) const {
  const int multiple = std::max(lanes_, row_multiple);
  return {range.first & -multiple, (range.end + (multiple - 1)) & -multiple};
}

void AttentionTiles::each(const Range& range, int step,
                          const std::function<void(const Value&)>& body) const {
  const Value length = max(range.end - range.first, code_.index(0));
  code_.repeat(convert(bits_of(length + (step - 1)) / step, length.type()),
               [&](const Value& number) { body(range.first + number * step); });
}

void AttentionTiles::each_tile(const Range& keys,
                               const std::function<void(const Range&)>& body) const {
  const int size = schedule_.tile_keys;
  const int shift = std::countr_zero<unsigned>(size);
  const Value& parts = head_.extent(Axis::part);
  // Parts take the tiles in turn, which gives them equal work under a causal mask too.
  const Value first = (keys.first >> shift) + head_.part();
  const Value left = max(((keys.end + (size - 1)) >> shift) - first, code_.index(0));
  code_.repeat(ceil_divide(left, max(parts, code_.index(1))), [&](const Value& turn) {
    const Value start = (first + turn * parts) << shift;
    body({start, min(start + size, head_.extent(Axis::key))});
  });
}

void AttentionTiles::pack_rows(ValueId stage, Axis features, const Range& rows,
                               const Matrix& to) const {
  const Value count = rows.end - rows.first;
  const Tile tile{.value = stage,
                  .point_at =
                      [&](const Value& row, const Value& column) {
                        return head_.at_row(rows.first + row).with(features, column);
                      },
                  // No vector can run down rows that are more than one axis.
                  .row_axis = stages_.is_grouped ? Axis::part : Axis::query,
                  .column_axis = features,
                  .rows = count,
                  .columns = head_.extent(features)};
  stage_tile(context_, tile, lanes_, into(to));
  // What was left in the spare rows might be slow to multiply.
  clear(to, {count, (count + (row_multiple - 1)) & -row_multiple}, head_.extent(features));
}

void AttentionTiles::pack_keys(ValueId stage, Axis features, const Range& keys, const Matrix& to,
                               bool as_columns) const {
  Tile tile{.value = stage,
            .point_at =
                [&](const Value& row, const Value& column) {
                  return head_.at_key(keys.first + (as_columns ? column : row))
                      .with(features, as_columns ? row : column);
                },
            .row_axis = Axis::key,
            .column_axis = features,
            .rows = keys.end - keys.first,
            .columns = head_.extent(features)};
  if (as_columns) {
    std::swap(tile.row_axis, tile.column_axis);
    std::swap(tile.rows, tile.columns);
  }
  stage_tile(context_, tile, lanes_, into(to));
}

Point AttentionTiles::scores_at(const Point& row, const Range& tile, const Value& column) const {
  const Value key = tile.first + column;
  const Value count = tile.end - tile.first;
  // Even a vector with no lane in range must start in range.
  return row.vector(Axis::key, lanes_ < row_multiple ? min(key, tile.end - 1) : key, lanes_,
                    AttentionHead::lanes_in(up_to(count), column, lanes_));
}

void AttentionTiles::each_row(const Range& band, const Range& tile, const Range& vectors,
                              const VisitRow& body) const {
  const Value is_whole =
      equal(head_.keys_in_band(head_.at_row(band.end - 1), tile).first, tile.first) &
      equal(head_.keys_in_band(head_.at_row(band.first), tile).end,
            tile.first + schedule_.tile_keys);
  const auto rows = [&](bool sees_all) {
    each(up_to(band.end - band.first), 1, [&](const Value& row) {
      const Point point = head_.at_row(band.first + row, /*is_inside=*/true);
      body(row, point, [&](const Visit& visit) {
        if (sees_all) {
          return each(up_to(code_.index(schedule_.tile_keys)), lanes_, [&](const Value& column) {
            visit(column, point.vector(Axis::key, tile.first + column, lanes_, {}), {});
          });
        }
        const Range keys = head_.keys_in_band(point, tile);
        const Range seen{keys.first - tile.first, keys.end - tile.first};
        each(vectors, lanes_, [&](const Value& column) {
          visit(column, scores_at(point, tile, column),
                AttentionHead::lanes_in(seen, column, lanes_));
        });
      });
    });
  };
  code_.when(is_whole, [&] { rows(true); });
  code_.when(~is_whole, [&] { rows(false); });
}

Value AttentionTiles::has_weights(
    const Range& rows, const Range& tile, const Range& columns,
    const std::function<Value(const Value&, const Point&)>& peak_of) const {
  if (!stages_.tests_tiles()) return columns.first < columns.end;
  const Cell found(code_.index(0));
  const Range vectors = widened(columns);
  each(rows, 1, [&](const Value& row) {
    code_.when(equal(found.get(), 0) & (columns.first < columns.end), [&] {
      const Point point = head_.at_row(row);
      const Value peak = peak_of(row, point);
      each(vectors, lanes_, [&](const Value& column) {
        const Point keys = scores_at(point, tile, column);
        Evaluator at = head_.evaluator(keys);
        const Value counts = any_lane(keys.mask & ~head_.is_negligible(at, peak));
        found.set(select(counts, code_.index(1), found.get()));
      });
    });
  });
  return found.get() > 0;
}

void AttentionTiles::multiply(const Matrix& left, bool is_transposed, const Matrix& right,
                              const Range& rows, const Range& columns, const Range& steps,
                              const Put& put) const {
  const auto tiles = [&](const Value& column, int tile_rows, int vectors) {
    each(rows, tile_rows, [&](const Value& first_row) {
      std::vector<Cell> sums;
      sums.reserve(static_cast<std::size_t>(tile_rows) * vectors);
      for (int i = 0; i < tile_rows * vectors; ++i)
        sums.emplace_back(spread(Value(code_, Expr(0.0F)), lanes_));
      each(steps, 1, [&](const Value& step) {
        std::vector<Value> line;
        line.reserve(vectors);
        for (int i = 0; i < vectors; ++i) line.push_back(load(right, step, column + i * lanes_));
        for (int i = 0; i < tile_rows; ++i) {
          const Value row = first_row + i;
          const Value factor =
              code_.load(left.memory, Halide::Float(32),
                         is_transposed ? left.index(step, row) : left.index(row, step));
          for (int j = 0; j < vectors; ++j) {
            const Cell& sum = sums[i * vectors + j];
            sum.set(multiply_add(factor, line[j], sum.get()));
          }
        }
      });
      for (int i = 0; i < tile_rows * vectors; ++i)
        put(first_row + i / vectors, column + i % vectors * lanes_, sums[i].get());
    });
  };
  const int wide = schedule_.tile_vectors * lanes_;
  const Value length = columns.end - columns.first;
  const Value middle = columns.first + convert(bits_of(length) / wide, length.type()) * wide;
  each({columns.first, middle}, wide,
       [&](const Value& column) { tiles(column, row_multiple / 2, schedule_.tile_vectors); });
  each({middle, columns.end}, lanes_, [&](const Value& column) { tiles(column, row_multiple, 1); });
}

}  // namespace sinter::codegen::cpu
