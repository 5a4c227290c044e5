#include "passes/fusion/kernel_analysis.h"
#include "schedulers/codegen/cpu/templates.h"
#include "schedulers/codegen/numbers/formats.h"

namespace sinter::codegen::cpu {
namespace {

using Blocking = schedulers::MatmulBlocking;

/// One block of the result. For each piece of the depth it copies the left operand to rows and the
/// right one to panels as wide as the register tile, so that the inner loop has fixed strides and
/// no tails, whatever the operands' layout and dtype. The sums collect in scratch, and the
/// epilogue reads them from there.
class Block {
 public:
  Block(const KernelContext& context, const Call& call)
      : context_(context),
        code_(context.code),
        schedule_(context.schedule),
        dot_(passes::find_dot(context.kernel)),
        depth_axis_(context.kernel.outer_axes),
        column_axis_(depth_axis_ - 1),
        row_axis_(depth_axis_ - 2),
        element_(register_type(context.kernel[dot_].dtype)),
        vector_(element_.with_lanes(schedule_.lanes)),
        left_(code_.memory_at(call.scratch)),
        right_(code_.memory_at(call.scratch + Blocking::left_size * element_.bytes())),
        sums_(code_.memory_at(call.scratch +
                              (Blocking::left_size + Blocking::right_size) * element_.bytes())) {}

  std::vector<TiledAxis> tiled_axes() const {
    return {{row_axis_, context_.scalars[schedule_.row_span]},
            {column_axis_, context_.scalars[schedule_.span]}};
  }

  void emit(const Point& first, const Value& rows, const Value& columns) {
    const Value row_tiles = ceil_divide(rows, code_.index(schedule_.tile_rows));
    const Value panels = ceil_divide(columns, code_.index(schedule_.tile_columns));
    clear_sums(row_tiles * schedule_.tile_rows,
               panels * (schedule_.tile_columns / schedule_.lanes));
    code_.in_pieces(context_.extent(depth_axis_), Blocking::depth,
                    [&](const Value& start, const Value& depth) {
                      pack(first.with(depth_axis_, start), rows, columns, depth);
                      code_.repeat(panels, [&](const Value& panel) {
                        code_.repeat(row_tiles, [&](const Value& tile) {
                          multiply_tile(tile * schedule_.tile_rows, rows, panel, depth);
                        });
                      });
                    });
    epilogue(first, rows, columns);
  }

 private:
  Value zero() const {
    return spread(Value(code_, Halide::Internal::make_zero(element_)), schedule_.lanes);
  }

  void clear_sums(const Value& rows, const Value& vectors) {
    code_.repeat(rows, [&](const Value& row) {
      code_.repeat(vectors, [&](const Value& number) {
        code_.store(sums_, row * Blocking::result_stride + number * schedule_.lanes, zero());
      });
    });
  }

  void pack(const Point& first, const Value& rows, const Value& columns, const Value& depth) {
    const std::vector<ValueId>& operands = context_.kernel[dot_].operands;
    const int width = schedule_.tile_columns;
    stage_tile(context_, {operands[0], first, row_axis_, depth_axis_, rows, depth}, schedule_.lanes,
               [&](const Value& row, const Value& step, const Value& vector) {
                 code_.store(left_, row * Blocking::left_stride + step, vector);
               });
    stage_tile(context_, {operands[1], first, depth_axis_, column_axis_, depth, columns},
               schedule_.lanes, [&](const Value& step, const Value& column, const Value& vector) {
                 const Value within = column & (width - 1);
                 code_.store(right_, (column - within) * Blocking::depth + step * width + within,
                             vector);
               });
  }

  void multiply_tile(const Value& first_row, const Value& rows, const Value& panel,
                     const Value& depth) {
    const int lanes = schedule_.lanes;
    const int vectors = schedule_.tile_columns / lanes;
    std::vector<Cell> sums;
    std::vector<Value> row_starts;
    for (int row = 0; row < schedule_.tile_rows; ++row) {
      // Rows past the end repeat the last one, and their sums are never read.
      row_starts.push_back(min(first_row + row, rows - 1) * Blocking::left_stride);
      for (int i = 0; i < vectors; ++i) sums.emplace_back(zero());
    }
    const Value panel_start = panel * (Blocking::depth * schedule_.tile_columns);
    code_.repeat(depth, [&](const Value& step) {
      std::vector<Value> right;
      right.reserve(vectors);
      for (int i = 0; i < vectors; ++i)
        right.push_back(
            code_.load(right_, vector_, panel_start + step * schedule_.tile_columns + i * lanes));
      for (int row = 0; row < schedule_.tile_rows; ++row) {
        const Value left = spread(code_.load(left_, element_, row_starts[row] + step), lanes);
        for (int i = 0; i < vectors; ++i) {
          const Cell& sum = sums[row * vectors + i];
          sum.set(multiply_add(left, right[i], sum.get()));
        }
      }
    });
    const Value corner = first_row * Blocking::result_stride + panel * schedule_.tile_columns;
    for (int row = 0; row < schedule_.tile_rows; ++row) {
      for (int i = 0; i < vectors; ++i) {
        const Value index = corner + (row * Blocking::result_stride + i * lanes);
        code_.store(sums_, index,
                    code_.load(sums_, vector_, index) + sums[row * vectors + i].get());
      }
    }
  }

  void epilogue(const Point& first, const Value& rows, const Value& columns) {
    code_.repeat(rows, [&](const Value& row) {
      const Point line = first.with(row_axis_, first.axes[row_axis_] + row);
      for_each_vector(line, column_axis_, columns, schedule_.lanes,
                      [&](const Point& vector, const Value& column) {
                        Evaluator evaluator(context_, vector);
                        const Value sum =
                            code_.load(sums_, vector_, row * Blocking::result_stride + column);
                        evaluator.bind(dot_, round_to(sum, context_.kernel[dot_].dtype));
                        evaluator.store(passes::Store::Level::outer);
                      });
    });
  }

  const KernelContext& context_;
  Code& code_;
  const schedulers::Schedule& schedule_;
  ValueId dot_;
  int depth_axis_;
  int column_axis_;
  int row_axis_;
  Type element_;
  Type vector_;
  Memory left_;
  Memory right_;
  Memory sums_;
};

}  // namespace

void emit_matmul(const KernelContext& context, const Call& call) {
  Block block(context, call);
  for_each_task(context, call, block.tiled_axes(),
                [&](const Point& first, const std::vector<Value>& sizes) {
                  block.emit(first, sizes[0], sizes[1]);
                });
}

}  // namespace sinter::codegen::cpu
