#include "schedulers/codegen/gpu/tile_sums.h"
#include "schedulers/codegen/numbers/formats.h"

namespace sinter::codegen::gpu {
namespace {

/// `lanes` neighbours along `axis` from `first` on. The position on `other_axis` is brought into
/// range.
Point neighbours(const KernelContext& context, const Point& point, int axis, int other_axis,
                 int lanes, bool is_packed) {
  const Value& first = point.axes[axis];
  const Value& other = point.axes[other_axis];
  const Value last = is_packed ? first : ramp(first, context.code.index(1), lanes);
  return point.with(other_axis, min(other, context.extent(other_axis) - 1))
      .vector(axis, first, lanes,
              (last < context.extent(axis)) & (other < context.extent(other_axis)));
}

/// The first row and column of the tile of `rows` by `columns` that the thread's block owns.
Point corner_of_tile(const KernelContext& context, const Thread& thread, int rows, int columns) {
  const int axes = context.kernel.outer_axes;
  const std::array sides{std::pair(axes - 2, rows), std::pair(axes - 1, columns)};
  std::vector<Value> counts(context.scalars.begin(), context.scalars.begin() + axes);
  for (const auto& [axis, side] : sides)
    counts[axis] = (counts[axis] + (side - 1)) >> std::countr_zero<unsigned>(side);
  Point corner = outer_point(context, thread.block, counts);
  for (const auto& [axis, side] : sides) corner.axes[axis] = corner.axes[axis] * side;
  return corner;
}

/// The operands are read by the kernel's own instructions, so they may be any view, such as the
/// windows of a convolution, or unpack quantized weights.
class TileProduct {
 public:
  TileProduct(const KernelContext& context, const schedulers::gpu::Matmul& schedule,
              const Thread& thread)
      : context_(context),
        schedule_(schedule),
        corner_(corner_of_tile(context, thread, schedule.tile_rows, schedule.tile_columns)),
        dot_(passes::find_dot(context.kernel)),
        depth_axis_(context.kernel.outer_axes),
        sums_(context.code, thread, Terms(context.code, dtype_of(0), dtype_of(1)),
              schedule.tile_rows, schedule.tile_columns, schedule.panel_depth) {}

  void emit() const {
    sums_.add(operand(0, schedule_.left), operand(1, schedule_.right),
              count_inner_points(context_));
    store();
  }

 private:
  DType dtype_of(int side) const {
    return context_.kernel[context_.kernel[dot_].operands[side]].dtype;
  }

  /// The vector at `step` of the whole depth, which may be several loops.
  Point point_to_read(int side_axis, const schedulers::gpu::OperandRead& how, const Value& step,
                      const Value& place) const {
    constexpr int lanes = schedulers::GpuTiling::lanes;
    const Point start = corner_.with(side_axis, corner_.axes[side_axis] + place);
    const int last = context_.kernel.axes() - 1;
    const auto [axis, other_axis] =
        how.is_along_depth ? std::pair(last, side_axis) : std::pair(side_axis, last);
    if (context_.kernel.inner_axes == 1)
      return neighbours(context_, start.with(last, step), axis, other_axis, lanes, how.is_packed);
    Point point = neighbours(context_, inner_point(context_, start, step), axis, other_axis, lanes,
                             how.is_packed);
    point.mask = point.mask & (step < count_inner_points(context_));
    return point;
  }

  TileSums::Operand operand(int side, const schedulers::gpu::OperandRead& how) const {
    // For each turn of the first fetch.
    const auto earlier = std::make_shared<std::vector<Evaluator>>();
    return {how.is_along_depth, [=, this](const Value& step, const Value& place, int turn) {
              const Point point = point_to_read(depth_axis_ - 2 + side, how, step, place);
              Evaluator evaluator(context_, point);
              const bool is_first = turn == std::ssize(*earlier);
              if (!is_first && context_.kernel.inner_axes == 1)
                evaluator.keep_divisions((*earlier)[turn], depth_axis_);
              const Value vector = reinterpret(
                  evaluator.vector(context_.kernel[dot_].operands[side]), sums_.element());
              if (is_first) earlier->push_back(evaluator);
              return select(point.mask, vector, vector.constant(0));
            }};
  }

  /// The lanes of the thread's run of columns `run`, in a row of the tile.
  Point point_at(const Value& row, int run) const {
    const int row_axis = depth_axis_ - 2;
    const int column_axis = depth_axis_ - 1;
    const Point point = corner_.with(row_axis, corner_.axes[row_axis] + row)
                            .with(column_axis, corner_.axes[column_axis] + sums_.first_column(run));
    return neighbours(context_, point, column_axis, row_axis, sums_.column_run(),
                      schedule_.epilogue.is_packed);
  }

  /// Runs the rest of the kernel on the sums. The rows take turns in a loop, so that the epilogue
  /// is not emitted for each.
  void store() const {
    Code& code = context_.code;
    const std::vector<std::vector<Cell>>& sums = sums_.cells();
    const auto finish = [&](const Point& point, const Value& sum) {
      Evaluator evaluator(context_, point);
      const DType dtype = context_.kernel[dot_].dtype;
      evaluator.bind(dot_, round_to(reinterpret(sum, register_type(dtype)), dtype));
      evaluator.store(passes::Store::Level::outer);
    };
    code.repeat(code.index(std::ssize(sums)), [&](const Value& number) {
      for (int run = 0; run < std::ssize(sums[0]); ++run) {
        Value sum = sums[0][run].get();
        for (int other = 1; other < std::ssize(sums); ++other)
          sum = select(equal(number, other), sums[other][run].get(), sum);
        const Point point = point_at(sums_.row(number), run);
        if (schedule_.epilogue.lanes > 1) {
          finish(point, sum);
          continue;
        }
        for (int lane = 0; lane < sum.lanes(); ++lane) {
          finish(point.vector(point.vector_axis, point.axes[point.vector_axis] + lane, 1,
                              lanes_of(point.mask, lane)),
                 lanes_of(sum, lane));
        }
      }
    });
  }

  const KernelContext& context_;
  const schedulers::gpu::Matmul& schedule_;
  Point corner_;
  ValueId dot_;
  int depth_axis_;
  TileSums sums_;
};

}  // namespace

void emit(const KernelContext& context, const schedulers::gpu::Matmul& schedule,
          const Thread& thread) {
  TileProduct(context, schedule, thread).emit();
}

}  // namespace sinter::codegen::gpu
