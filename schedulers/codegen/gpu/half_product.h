#pragma once

#include "schedulers/codegen/gpu/templates.h"

namespace sinter::codegen::gpu {

/// A block's tile of a product of halves, whose rows and whose depth may each be several loops.
class HalfProductTile {
 public:
  static constexpr int lanes = schedulers::gpu::HalfProduct::lanes;

  HalfProductTile(const KernelContext& context, const schedulers::gpu::HalfProduct& product,
                  const Thread& thread, int tile_rows, int tile_columns);

  const KernelContext& context() const { return context_; }
  const Value& depth() const { return depth_; }
  /// Such as "bf16".
  const char* type_name() const { return product_.operands == bf16 ? "bf16" : "f16"; }

  /// The vector of operand `side` that starts at `place` within the tile and at `step` of the
  /// depth. A place past the end gives one that is in range.
  Point point_of(int side, bool is_along_depth, const Value& place, const Value& step) const;
  /// Its halves, two to a word.
  std::vector<Value> words_at(int side, const Point& point) const;

  /// Whether the product has that element of the tile.
  Value has(const Value& row, const Value& column) const;
  Point result_at(const Value& row, const Value& column) const;
  /// Runs the rest of the kernel.
  void finish(Evaluator& evaluator, const Value& sum) const;

 private:
  Point spread_over(Point point, int first_axis, int end_axis, const Value& number) const;

  KernelContext context_;
  const schedulers::gpu::HalfProduct& product_;
  ValueId dot_;
  int column_axis_;
  int first_row_axis_;
  Value rows_;
  Value depth_;
  Point origin_;
  Value first_row_;
  Value first_column_;
};

}  // namespace sinter::codegen::gpu
