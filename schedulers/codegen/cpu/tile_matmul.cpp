#include <bit>

#include "passes/fusion/kernel_analysis.h"
#include "schedulers/codegen/cpu/flat_axes.h"
#include "schedulers/codegen/cpu/staging.h"
#include "schedulers/codegen/cpu/tile_sums.h"
#include "schedulers/codegen/numbers/formats.h"
#include "schedulers/rules/cpu/tile_scratch.h"

namespace sinter::codegen::cpu {
namespace {

using schedulers::cpu::TileMatmul;
using schedulers::cpu::TileScratch;

/// A task goes through its depth a piece at a time, and through a piece by *steps* of one tile. The
/// left operand is packed so that the tiles of 16 rows follow each other, as those of a panel of
/// the right one do. Bands of rows go down a strip of two panels, while the next strip is fetched,
/// and the epilogue of the band before runs between the tiles' instructions.
class TileTask {
 public:
  TileTask(const KernelContext& context, const TileMatmul& schedule, const Call& call, Point first,
           const std::vector<Value>& sizes)
      : context_(context),
        code_(context.code),
        schedule_(schedule),
        dot_(passes::find_dot(context.kernel)),
        column_axis_(context.kernel.outer_axes - 1),
        layout_(schedule, context.kernel.inner_axes),
        scratch_(call.scratch),
        row_axes_(context, context.kernel.outer_axes - schedule.column_axes - schedule.row_axes,
                  schedule.row_axes, scratch_ + layout_.row_positions),
        depth_axes_(context, context.kernel.outer_axes, context.kernel.inner_axes,
                    scratch_ + layout_.depth_positions),
        first_(std::move(first)),
        rows_(sizes[0]),
        columns_(sizes[1]) {}

  void emit() {
    const Memory zeros = code_.memory_at(scratch_ + layout_.zeros);
    for (int i = 0; i < TileMatmul::strip_columns; i += side)
      code_.store(zeros, code_.index(i), no_terms());
    row_axes_.enter(first_.axes[row_axes_.finest()], rows_);
    const Value depth = depth_axes_.extent();
    const Value pieces =
        max(ceil_divide(depth, code_.index(schedule_.piece_depth)), code_.index(1));
    const Value length = round_up(ceil_divide(depth, pieces), side);
    code_.repeat(pieces, [&](const Value& number) {
      start_ = number * length;
      depth_ = min(depth - start_, length);
      steps_ = max((depth_ + (side - 1)) >> side_shift, code_.index(1));
      depth_axes_.enter(start_, depth_);
      pack_left();
      if (!schedule_.reads_panels) pack_right();
      multiply(equal(number, 0), equal(number, pieces - 1));
    });
  }

 private:
  static constexpr int side = TileMatmul::side;
  static constexpr int side_shift = std::countr_zero<unsigned>(side);
  static constexpr int strip = TileMatmul::strip_columns;
  static constexpr int tile_bytes = side * TileScratch::line_bytes;

  /// The sums of a band and a strip.
  struct Block {
    Value row;
    Value column;
  };

  ValueId operand(int which) const { return context_.kernel[dot_].operands[which]; }
  Value no_terms() const { return spread(convert(code_.index(0), Halide::UInt(32)), side); }

  Point at_column(Point point, const Value& column) const {
    const Value flat = first_.axes[column_axis_] + column;
    point.axes[column_axis_] = flat;
    if (schedule_.column_axes > 1) {
      point.axes[column_axis_ - 1] = flat >> side_shift;
      point.axes[column_axis_] = flat & (side - 1);
    }
    return point;
  }

  /// In words.
  Value left_index(const Value& row, const Value& term) const {
    const Value tile = (row >> side_shift) * steps_ + (term >> side_shift);
    return (tile * side + (row & (side - 1))) * side + (term & (side - 1));
  }

  void pack_left() const {
    const Memory left = code_.memory_at(scratch_ + layout_.left);
    const auto point_at = [&](const Value& row, const Value& term) {
      return depth_axes_.at(row_axes_.at(first_, row), term);
    };
    if (schedule_.has_ragged_runs) {
      for_each_part_of_a_run([&](const Value& term, const Value& mask) {
        code_.repeat(rows_, [&](const Value& row) {
          const Point point = point_at(row, term);
          const int axis = depth_axes_.finest();
          Evaluator evaluator(context_, point.vector(axis, point.axes[axis], side, mask));
          code_.store(left, left_index(row, term), evaluator.vector(operand(0)), mask);
        });
      });
    } else {
      stage_tile(context_,
                 {operand(0), point_at, row_axes_.finest(), depth_axes_.finest(), rows_, depth_},
                 side, [&](const Value& row, const Value& term, const Value& vector) {
                   code_.store(left, left_index(row, term), vector);
                 });
    }
    const Value last = (steps_ - 1) * side;
    code_.when(depth_ < last + side, [&] {
      const Value spare = ~lanes_below(last, depth_, side);
      code_.repeat(rows_, [&](const Value& row) {
        code_.store(left, left_index(row, last), no_terms(), spare);
      });
    });
  }

  /// Cuts the piece wherever a tile or the depth's last loop ends.
  void for_each_part_of_a_run(const std::function<void(const Value&, const Value&)>& body) const {
    const Value run = max(context_.extent(depth_axes_.finest()), code_.index(1));
    const Value before = start_ % run;
    code_.repeat(ceil_divide(before + depth_, run), [&](const Value& number) {
      const Value begin = max(number * run - before, code_.index(0));
      const Value end = min(number * run - before + run, depth_);
      const Value aligned = begin & -side;
      code_.repeat((end - aligned + (side - 1)) >> side_shift, [&](const Value& step) {
        const Value term = max(aligned + step * side, begin);
        body(term, lanes_below(term, min(aligned + step * side + side, end), side));
      });
    });
  }

  void pack_right() const {
    const Memory right = code_.memory_at(scratch_ + layout_.right);
    const auto put = [&](const Value& term, const Value& column, const Value& vector) {
      code_.store(right, (column * steps_ + term) * side, vector);
    };
    const auto point_at = [&](const Value& term, const Value& column) {
      return at_column(depth_axes_.at(first_, term), column);
    };
    stage_tile(context_,
               {operand(1), point_at, depth_axes_.finest(), column_axis_, depth_, columns_}, side,
               put);
    code_.repeat(steps_ * side - depth_, [&](const Value& spare) {
      code_.repeat(ceil_divide(columns_, code_.index(side)),
                   [&](const Value& panel) { put(depth_ + spare, panel * side, no_terms()); });
    });
  }

  /// The address of this piece of the panel that starts at `column`.
  Value panel_at(const Value& column) const {
    if (!schedule_.reads_panels)
      return scratch_ + layout_.right + column * steps_ * TileScratch::line_bytes;
    const passes::Instruction& load = context_.kernel[operand(1)];
    const Value index = Evaluator(context_, at_column(first_, column)).index_of(load.address);
    return code_.address_of(context_.buffers[load.argument]) +
           (index + start_ * side) * TileScratch::word_bytes;
  }

  void multiply(const Value& is_first, const Value& is_last) const {
    const int height = schedule_.band_rows;
    const Value zero = code_.index(0);
    const Value bands = ceil_divide(rows_, code_.index(height));
    const Value blocks = bands * ceil_divide(columns_, code_.index(strip));
    const Value fetched_lines = ceil_divide(code_.index(side), bands);
    const Value rows_of_a_step = ceil_divide(code_.index(height), steps_);
    const Cell row(zero);
    const Cell column(zero);
    const Cell earlier_row(rows_);
    const Cell earlier_column(zero);
    // One more turn, of one step whose sums are dropped, runs the last epilogue.
    code_.repeat(blocks + convert(is_last, Halide::Int(64)), [&](const Value& turn) {
      const Value is_real = turn < blocks;
      const Block block{row.get(), select(is_real, column.get(), zero)};
      const Block earlier{earlier_row.get(), earlier_column.get()};
      const Value stride = code_.index(strip * TileScratch::word_bytes);
      const Value waiting = scratch_ + layout_.sums + turn * stride * height;
      const Value is_new = is_first | ~is_real;
      const TileSums sums(
          context_.kernel[operand(0)].dtype, context_.kernel[operand(1)].dtype, height / side, 2,
          {select(is_new, scratch_ + layout_.zeros, waiting), select(is_new, zero, stride)});

      // A strip with one panel reads it twice.
      const std::array panels{
          panel_at(block.column),
          panel_at(select(block.column + side < columns_, block.column + side, block.column))};
      const std::array next{panel_at(block.column + strip), panel_at(block.column + strip + side)};
      const Value left = scratch_ + layout_.left + block.row * steps_ * TileScratch::line_bytes;
      const Value first_line = (block.row >> std::countr_zero<unsigned>(height)) * steps_;
      const Value finished = select(is_real, rows_of_a_step, code_.index(height));
      const Value unfinished = min(rows_ - earlier.row, code_.index(height));
      code_.repeat(select(is_real, steps_, code_.index(1)), [&](const Value& step) {
        const auto tile_at = [&](const Value& start) {
          return TileSums::Rows{start + step * tile_bytes, code_.index(TileScratch::line_bytes)};
        };
        std::vector lefts{tile_at(left)};
        if (height > side) lefts.push_back(tile_at(left + steps_ * tile_bytes));
        sums.add(lefts, {tile_at(panels[0]), tile_at(panels[1])});
        if (schedule_.reads_panels) fetch(next, (first_line + step) * fetched_lines, fetched_lines);
        const Value done = step * finished;
        code_.repeat(min(unfinished - done, finished),
                     [&](const Value& more) { finish(earlier, done + more, sums.element()); });
      });
      sums.store({select(is_last, scratch_ + layout_.finished, waiting), stride});

      earlier_row.set(select(is_last, block.row, rows_));
      earlier_column.set(block.column);
      const Value wraps = block.row + height >= rows_;
      row.set(select(wraps, zero, block.row + height));
      column.set(select(wraps, block.column + strip, block.column));
    });
  }

  void fetch(const std::array<Value, 2>& panels, const Value& first, const Value& lines) const {
    code_.repeat(lines, [&](const Value& line) {
      for (const Value& panel : panels) {
        code_.prefetch(code_.memory_at(panel), Halide::UInt(32), (first + line) * side,
                       /*is_needed_soon=*/false);
      }
    });
  }

  void finish(const Block& block, const Value& row, Type element) const {
    const int lanes = schedule_.lanes;
    const Memory sums = code_.memory_at(scratch_ + layout_.finished);
    const Point line = row_axes_.at(first_, block.row + row);
    const auto vector_at = [&](const Value& column, const Value& mask) {
      const Point point = at_column(line, column);
      return Evaluator(context_, point.vector(column_axis_, point.axes[column_axis_], lanes, mask));
    };
    const auto take = [&](const Value& offset) {
      const Value column = block.column + offset;
      Evaluator ahead = vector_at(column + strip, {});
      ahead.prefetch_loads(row_axes_.finest());
      ahead.prefetch_stores();
      Evaluator evaluator = vector_at(
          column, schedule_.has_whole_vectors ? Value() : lanes_below(column, columns_, lanes));
      const DType dtype = context_.kernel[dot_].dtype;
      const Value sum = code_.load(sums, element.with_lanes(lanes), row * strip + offset);
      evaluator.bind(dot_, round_to(sum, dtype));
      evaluator.store(passes::Store::Level::outer);
    };
    if (lanes == strip) return take(code_.index(0));
    code_.repeat(min(ceil_divide(columns_ - block.column, code_.index(lanes)), code_.index(2)),
                 [&](const Value& number) { take(number * lanes); });
  }

  const KernelContext& context_;
  Code& code_;
  const TileMatmul& schedule_;
  ValueId dot_;
  int column_axis_;  ///< The finest.
  TileScratch layout_;
  Value scratch_;
  FlatAxes row_axes_;
  FlatAxes depth_axes_;
  Point first_;
  Value rows_;
  Value columns_;
  // Of the current piece.
  Value start_;
  Value depth_;
  Value steps_;
};

}  // namespace

void emit(const KernelContext& context, const TileMatmul& schedule, const Call& call) {
  for_each_block(context, call, {schedule.row_axes, context[schedule.task_rows]},
                 {schedule.column_axes, context[schedule.task_columns]},
                 [&](const Point& first, const std::vector<Value>& sizes) {
                   TileTask(context, schedule, call, first, sizes).emit();
                 });
}

}  // namespace sinter::codegen::cpu
