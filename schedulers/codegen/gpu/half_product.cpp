#include "schedulers/codegen/gpu/half_product.h"

#include "schedulers/codegen/gpu/tensor_cores.h"
#include "schedulers/codegen/numbers/formats.h"

namespace sinter::codegen::gpu {

HalfProductTile::HalfProductTile(const KernelContext& context,
                                 const schedulers::gpu::HalfProduct& product, const Thread& thread,
                                 int tile_rows, int tile_columns)
    : context_(context),
      product_(product),
      dot_(passes::find_dot(context.kernel)),
      column_axis_(context.kernel.outer_axes - 1),
      first_row_axis_(column_axis_ - product.row_axes) {
  for (int axis = column_axis_ + 1; const int extent : product.depth_extents) {
    if (extent != 0) context_.scalars[axis] = context.code.index(extent);
    ++axis;
  }
  const auto extents = context_.scalars.begin();
  rows_ = product_of({extents + first_row_axis_, extents + column_axis_});
  depth_ = count_inner_points(context_);
  std::vector<Value> counts(extents, extents + first_row_axis_);
  counts.push_back((rows_ + (tile_rows - 1)) / tile_rows);
  counts.push_back((context.extent(column_axis_) + (tile_columns - 1)) / tile_columns);
  origin_ = outer_point(context_, thread.block, counts);
  first_row_ = origin_.axes[first_row_axis_] * tile_rows;
  first_column_ = origin_.axes[first_row_axis_ + 1] * tile_columns;
}

Point HalfProductTile::spread_over(Point point, int first_axis, int end_axis,
                                   const Value& number) const {
  if (end_axis == first_axis + 1) return point.with(first_axis, number);
  const Type narrow = Halide::UInt(32);
  Value rest = convert(number, narrow);
  for (int axis = end_axis - 1; axis > first_axis; --axis) {
    const Value extent = convert(context_.extent(axis), narrow);
    const Value quotient = rest / extent;
    point.axes[axis] = convert(rest - quotient * extent, number.type());
    rest = quotient;
  }
  return point.with(first_axis, convert(rest, number.type()));
}

Point HalfProductTile::point_of(int side, bool is_along_depth, const Value& place,
                                const Value& step) const {
  const int depth_end = context_.kernel.axes();
  const int width = is_along_depth ? 1 : lanes;
  Point point = spread_over(origin_, column_axis_ + 1, depth_end, step);
  point = side == 0 ? spread_over(point, first_row_axis_, column_axis_,
                                  min(first_row_ + place, rows_ - width))
                    : point.with(column_axis_,
                                 min(first_column_ + place, context_.extent(column_axis_) - width));
  const int axis = is_along_depth ? depth_end - 1 : column_axis_ - 1 + side;
  return point.vector(axis, point.axes[axis], lanes);
}

std::vector<Value> HalfProductTile::words_at(int side, const Point& point) const {
  const passes::Kernel& kernel = context_.kernel;
  ValueId operand = kernel[dot_].operands[side];
  if (kernel[operand].op == ir::Op::cast &&
      kernel[kernel[operand].operands[0]].dtype == product_.operands)
    operand = kernel[operand].operands[0];
  Evaluator evaluator(context_, point);
  std::vector<Value> words;
  const passes::Instruction& step = kernel[operand];
  if (step.is_plain_load() && step.dtype == product_.operands) {
    const Value first = lanes_of(evaluator.index_of(step.address), 0);
    const Value all = context_.code.load_aligned(context_.buffers[step.argument],
                                                 Halide::UInt(32, lanes / 2), first >> 1);
    for (int word = 0; word < lanes / 2; ++word) words.push_back(lanes_of(all, word));
    return words;
  }
  const Value vector = evaluator.vector(operand);
  for (int lane = 0; lane < lanes; lane += 2) {
    words.push_back(pair_of_halves(lanes_of(vector, lane), lanes_of(vector, lane + 1),
                                   product_.operands, step.dtype == product_.operands));
  }
  return words;
}

Value HalfProductTile::has(const Value& row, const Value& column) const {
  return (first_row_ + row < rows_) & (first_column_ + column < context_.extent(column_axis_));
}

Point HalfProductTile::result_at(const Value& row, const Value& column) const {
  return spread_over(origin_, first_row_axis_, column_axis_, min(first_row_ + row, rows_ - 1))
      .with(column_axis_, first_column_ + column);
}

void HalfProductTile::finish(Evaluator& evaluator, const Value& sum) const {
  evaluator.bind(dot_, round_to(sum, context_.kernel[dot_].dtype));
  evaluator.store(passes::Store::Level::outer);
}

}  // namespace sinter::codegen::gpu
