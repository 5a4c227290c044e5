#include "schedulers/codegen/cpu/register_tiles.h"

#include <bit>
#include <numeric>

#include "passes/fusion/kernel_analysis.h"
#include "passes/layout/panels.h"
#include "schedulers/codegen/cpu/staging.h"
#include "schedulers/codegen/numbers/formats.h"

namespace sinter::codegen::cpu {

RegisterTiles::RegisterTiles(const KernelContext& context, const schedulers::cpu::Matmul& schedule,
                             const Call& call, int depth_axes)
    : context_(context),
      call_(call),
      code_(context.code),
      schedule_(schedule),
      dot_(passes::find_dot(context.kernel)),
      column_axis_(context.kernel.outer_axes - 1),
      terms_(code_, context.kernel[operand(0)].dtype, context.kernel[operand(1)].dtype),
      element_(terms_.element()),
      layout_(schedule_, context.kernel.inner_axes, element_.bytes()),
      row_axes_(context, context.kernel.outer_axes - schedule_.column_axes - schedule_.row_axes,
                schedule_.row_axes, call.scratch + layout_.row_positions),
      depth_axes_(context, context.kernel.axes() - depth_axes, depth_axes,
                  call.scratch + layout_.depth_positions),
      row_offsets_(code_.memory_at(call.scratch + layout_.row_offsets)),
      depth_offsets_(code_.memory_at(call.scratch + layout_.depth_offsets)),
      left_(code_.memory_at(call.scratch + layout_.left)),
      sums_(code_.memory_at(call.scratch + layout_.sums)) {}

void RegisterTiles::for_each_piece(int grain, const std::function<void(const Piece&)>& body) {
  for_each_block(context_, call_, {schedule_.row_axes, context_[schedule_.task_rows]},
                 {schedule_.column_axes, context_[schedule_.task_columns]},
                 [&](const Point& first, const std::vector<Value>& sizes) {
                   first_ = first;
                   rows_ = sizes[0];
                   columns_ = sizes[1];
                   emit_task(grain, body);
                 });
}

void RegisterTiles::emit_task(int grain, const std::function<void(const Piece&)>& body) {
  row_axes_.enter(first_.axes[row_axes_.finest()], rows_);
  if (!schedule_.packs_left) {
    code_.repeat(rows_, [&](const Value& row) {
      code_.store(row_offsets_, row, left_index(row_axes_.at(first_, row)));
    });
  }
  tiles_ = ceil_divide(rows_, code_.index(schedule_.tile_rows));
  const Value depth = depth_axes_.extent();
  const Value pieces = max(ceil_divide(depth, code_.index(schedule_.panel_depth)), code_.index(1));
  const Value length = round_up(ceil_divide(depth, pieces), grain);
  code_.repeat(pieces, [&](const Value& number) {
    const Value rest = max(depth - number * length, code_.index(0));
    const Value own = min(rest, length);
    const Piece piece{
        number,           number * length,          own, min(rest - own, length), length,
        equal(number, 0), equal(number, pieces - 1)};
    depth_axes_.enter(piece.start, schedule_.reads_panels ? own : own + piece.next_depth);
    take_left(own);
    body(piece);
  });
}

Point RegisterTiles::at_column(Point point, const Value& column) const {
  const Value flat = first_.axes[column_axis_] + column;
  point.axes[column_axis_] = flat;
  if (schedule_.column_axes > 1) {
    point.axes[column_axis_ - 1] = flat >> std::countr_zero<unsigned>(passes::panel_columns);
    point.axes[column_axis_] = flat & (passes::panel_columns - 1);
  }
  return point;
}

Point RegisterTiles::at(const Value& step, const Value& column) const {
  return at_column(step.is_defined() ? depth_axes_.at(first_, step) : first_, column);
}

// A left operand that is read where it lies is at the sum of an offset for its row and one for its
// step.

Value RegisterTiles::left_index(const Point& point) const {
  return Evaluator(context_, point).index_of(context_.kernel[operand(0)].address);
}

Value RegisterTiles::step_offset(const Value& step) const {
  const Point origin = Point::origin(context_);
  return left_index(depth_axes_.at(origin, step)) - left_index(origin);
}

void RegisterTiles::take_left(const Value& depth) const {
  if (schedule_.packs_left) {
    const auto point_at = [&](const Value& row, const Value& step) {
      return depth_axes_.at(row_axes_.at(first_, row), step);
    };
    stage_tile(context_,
               {operand(0), point_at, row_axes_.finest(), depth_axes_.finest(), rows_, depth},
               schedule_.lanes, [&](const Value& row, const Value& step, const Value& vector) {
                 code_.store(left_, row * layout_.left_stride + step, vector);
               });
  } else if (!depth_axes_.is_single()) {
    code_.repeat(depth / schedule_.steps_together, [&](const Value& turn) {
      code_.store(depth_offsets_, turn, step_offset(turn * schedule_.steps_together));
    });
  }
}

/// Tiles have all their rows or one less, which covers most counts of rows exactly.
void RegisterTiles::emit(const Piece& piece, const Value& panel, const Value& tile,
                         const Multiplier& multiply) const {
  const int height = schedule_.tile_rows;
  const Value tall_tiles = max(rows_ - tiles_ * (height - 1), code_.index(0));
  const Value first_row = tile * (height - 1) + min(tile, tall_tiles);
  const Value is_tall = tile < tall_tiles;
  // Sums that are not kept for another piece stay in the first cache.
  const Value slot = select(piece.is_first & piece.is_last, code_.index(0),
                            (panel * tiles_ + tile) * (height * schedule_.tile_columns));
  code_.when(is_tall, [&] { multiply(first_row, height, slot); });
  code_.when(~is_tall, [&] { multiply(first_row, height - 1, slot); });
  code_.when(piece.is_last, [&] {
    const Value rows = min(convert(is_tall, Halide::Int(64)) + (height - 1), rows_ - first_row);
    epilogue(first_row, rows, panel, slot);
  });
}

RegisterTiles::Multiplier RegisterTiles::multiplier(const Piece& piece,
                                                    const RightReader& right) const {
  return [this, piece, right](const Value& first_row, int height, const Value& slot) {
    multiply(piece, right, first_row, height, slot);
  };
}

/// Rows past the end repeat the last one, and their sums are never read.
Value RegisterTiles::row_in_block(const Value& first_row, int height, int row) const {
  return height == schedule_.tile_rows ? first_row + row : min(first_row + row, rows_ - 1);
}

Point RegisterTiles::at_row(const Value& first_row, int height, int row) const {
  return row_axes_.at(first_, row_in_block(first_row, height, row));
}

/// Gives the left operand's element in a row of the tile, at a step's offset.
std::function<Value(int, const Value&)> RegisterTiles::left_reader(const Value& first_row,
                                                                   int height) const {
  std::vector<Value> starts;
  std::vector<Memory> lines;
  for (int i = 0; i < height; ++i) {
    const Value row = row_in_block(first_row, height, i);
    if (schedule_.packs_left) {
      starts.push_back(row * layout_.left_stride);
      continue;
    }
    const Memory& source = context_.buffers[context_.kernel[operand(0)].argument];
    const Value start = code_.load(row_offsets_, Halide::Int(64), row);
    lines.push_back(code_.memory_at(code_.address_of(source) + start * element_.bytes()));
  }
  return [this, starts, lines](int row, const Value& offset) {
    return schedule_.packs_left ? code_.load(left_, element_, starts[row] + offset)
                                : code_.load(lines[row], element_, offset);
  };
}

void RegisterTiles::multiply(const Piece& piece, const RightReader& right, const Value& first_row,
                             int height, const Value& slot) const {
  const int lanes = schedule_.lanes;
  const int vectors = schedule_.tile_columns / lanes;
  const int count = height * vectors;
  const auto left = left_reader(first_row, height);
  const Value zero = spread(Value(code_, Halide::Internal::make_zero(element_)), lanes);
  std::vector<Cell> sums;
  sums.reserve(count);
  for (int i = 0; i < count; ++i) sums.emplace_back(zero);

  const int together = schedule_.steps_together;
  code_.repeat(piece.depth >> std::countr_zero<unsigned>(together), [&](const Value& turn) {
    Value offset = turn * together;
    if (!schedule_.packs_left) {
      offset = depth_axes_.is_single() ? step_offset(offset)
                                       : code_.load(depth_offsets_, Halide::Int(64), turn);
    }
    std::vector<Value> tile;
    tile.reserve(count);
    for (const Cell& sum : sums) tile.push_back(sum.get());
    const Value step = turn * together;
    terms_.add_to_tile(
        tile, vectors, together, [&](int row, int term) { return left(row, offset + term); },
        [&](int vector, int term) { return right(vector, step + term); });
    for (int i = 0; i < count; ++i) sums[i].set(tile[i]);
  });
  code_.when(~piece.is_first, [&] {
    for (int i = 0; i < count; ++i)
      sums[i].set(code_.load(sums_, vector_type(), slot + i * lanes) + sums[i].get());
  });
  for (int i = 0; i < count; ++i) code_.store(sums_, slot + i * lanes, sums[i].get());
}

void RegisterTiles::epilogue(const Value& first_row, const Value& rows, const Value& panel,
                             const Value& slot) const {
  const int width = schedule_.tile_columns;
  const int lanes = schedule_.epilogue_lanes;
  const Value count = min(columns_ - panel * width, code_.index(width));
  const auto finish = [&](const Value& column, const Value& mask) {
    const Point start = at_column(first_, panel * width + column);
    const Point vector = start.vector(column_axis_, start.axes[column_axis_], lanes, mask);
    code_.repeat(rows, [&](const Value& row) {
      Evaluator evaluator(context_, row_axes_.at(vector, first_row + row));
      const Value sum = code_.load(sums_, element_.with_lanes(lanes), slot + row * width + column);
      const DType dtype = context_.kernel[dot_].dtype;
      evaluator.bind(dot_, round_to(reinterpret(sum, register_type(dtype)), dtype));
      evaluator.store(passes::Store::Level::outer);
    });
  };
  const Value whole = width == lanes && schedule_.reads_panels
                          ? code_.index(1)
                          : count >> std::countr_zero<unsigned>(lanes);
  code_.repeat(whole, [&](const Value& number) {
    finish(width == lanes ? code_.index(0) : number * lanes, {});
  });
  if (schedule_.reads_panels) return;
  code_.when(whole * lanes < count,
             [&] { finish(whole * lanes, lanes_below(whole * lanes, count, lanes)); });
}

}  // namespace sinter::codegen::cpu
