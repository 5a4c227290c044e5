#pragma once

#include "schedulers/codegen/cpu/flat_axes.h"
#include "schedulers/codegen/cpu/templates.h"
#include "schedulers/codegen/numbers/products.h"
#include "schedulers/rules/cpu/matmul_scratch.h"

namespace sinter::codegen::cpu {

/// All of a matrix product but the reading of its right operand. A task is a block of the result,
/// which is cut into panels of columns and those into tiles of rows. Its depth is cut into pieces,
/// between which the sums wait in scratch.
class RegisterTiles {
 public:
  struct Piece {
    Value number;
    Value start;
    Value depth;
    Value next_depth;  ///< 0 after the last.
    Value length;      ///< Of all but the last.
    Value is_first;
    Value is_last;
  };
  /// Gives a vector of a panel's row at a step of the piece.
  using RightReader = std::function<Value(int vector, const Value& step)>;

  /// Adds a piece to the sums of `height` rows from `first_row`, which lie at `slot` of `sums()`.
  using Multiplier = std::function<void(const Value& first_row, int height, const Value& slot)>;

  /// Only the last `depth_axes` inner axes are gone through.
  RegisterTiles(const KernelContext& context, const schedulers::cpu::Matmul& schedule,
                const Call& call, int depth_axes);

  /// Runs `body` for each piece of each task, which starts at a multiple of `grain`. The members
  /// below hold within it.
  void for_each_piece(int grain, const std::function<void(const Piece&)>& body);
  /// Adds a piece to a tile's sums, and after the last one runs the epilogue.
  void emit(const Piece& piece, const Value& panel, const Value& tile,
            const Multiplier& multiply) const;
  /// The usual one, which reads the left operand by itself.
  Multiplier multiplier(const Piece& piece, const RightReader& right) const;

  const Memory& sums() const { return sums_; }
  /// The first point of row `row` of such a tile.
  Point at_row(const Value& first_row, int height, int row) const;
  const Value& columns() const { return columns_; }
  const Value& tiles() const { return tiles_; }
  /// The point at a column of the block, and at a step that may reach into the next piece. An
  /// undefined step is the first of the whole depth.
  Point at(const Value& step, const Value& column) const;

  ValueId operand(int side) const { return context_.kernel[dot_].operands[side]; }
  int column_axis() const { return column_axis_; }
  int depth_axis() const { return depth_axes_.finest(); }
  Type vector_type() const { return element_.with_lanes(schedule_.lanes); }
  const schedulers::cpu::Matmul& schedule() const { return schedule_; }
  const schedulers::cpu::MatmulScratch& layout() const { return layout_; }

 private:
  void emit_task(int grain, const std::function<void(const Piece&)>& body);
  Point at_column(Point point, const Value& column) const;
  Value row_in_block(const Value& first_row, int height, int row) const;
  Value left_index(const Point& point) const;
  Value step_offset(const Value& step) const;
  void take_left(const Value& depth) const;
  std::function<Value(int, const Value&)> left_reader(const Value& first_row, int height) const;
  void multiply(const Piece& piece, const RightReader& right, const Value& first_row, int height,
                const Value& slot) const;
  void epilogue(const Value& first_row, const Value& rows, const Value& panel,
                const Value& slot) const;

  const KernelContext& context_;
  const Call& call_;
  Code& code_;
  const schedulers::cpu::Matmul& schedule_;
  ValueId dot_;
  int column_axis_;  ///< The finest.
  Terms terms_;
  Type element_;
  schedulers::cpu::MatmulScratch layout_;
  FlatAxes row_axes_;
  FlatAxes depth_axes_;
  Memory row_offsets_;
  Memory depth_offsets_;
  Memory left_;
  Memory sums_;
  // Of the current task. The finest row and column axes of `first_` count through all of them.
  Point first_;
  Value rows_;
  Value columns_;
  Value tiles_;
};

}  // namespace sinter::codegen::cpu
