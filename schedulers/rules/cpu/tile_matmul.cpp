#include "schedulers/rules/cpu/tile_matmul.h"

#include <algorithm>

#include "graph/words.h"
#include "passes/fusion/kernel_analysis.h"
#include "schedulers/rules/cpu/matmul.h"
#include "schedulers/rules/cpu/tile_scratch.h"

namespace sinter::schedulers::cpu {
namespace {

using passes::Kernel;
using passes::LoweredGroup;

/// A product's extents, or estimates of them.
struct TileExtents {
  std::int64_t batches = 1;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
};

/// The rows and the columns of the tasks with which the last worker finishes soonest.
std::pair<std::int64_t, std::int64_t> choose_task(const TileMatmul& schedule,
                                                  const TileExtents& extents, int workers,
                                                  std::int64_t widest) {
  // Tiles multiply so fast that fetching a row or a column of an operand takes as long as this many
  // of the result's. Panels are fetched behind the arithmetic.
  constexpr std::int64_t fetch = 128;
  const auto count = [](std::int64_t extent, std::int64_t span) {
    return (extent + span - 1) / span;
  };
  std::pair<std::int64_t, std::int64_t> best;
  double least = 0;
  for (std::int64_t height = schedule.band_rows; height <= TileScratch::max_rows;
       height += schedule.band_rows) {
    for (std::int64_t width = TileMatmul::strip_columns; width <= widest;
         width += TileMatmul::strip_columns) {
      const std::int64_t tasks =
          extents.batches * count(extents.rows, height) * count(extents.columns, width);
      const std::int64_t column_cost =
          schedule.reads_panels ? std::max(height + fetch / 4, fetch) : height + fetch;
      const double time = static_cast<double>(count(tasks, workers)) *
                          static_cast<double>(width * column_cost + height * fetch);
      if (best.first == 0 || time < least) {
        best = {height, width};
        least = time;
      }
    }
  }
  return best;
}

}  // namespace

std::optional<ScheduledKernel> schedule_tile_matmul(LoweredGroup& group, const Machine& machine,
                                                    Choices& choices) {
  const Kernel& kernel = group.kernel;
  const passes::ValueId dot = passes::find_dot(kernel);
  if (machine.dots != Dots::amx || dot == passes::none) return std::nullopt;
  const passes::ValueId left = kernel[dot].operands[0];
  if (!passes::multiplies_pairs(kernel) &&
      !ir::are_words(kernel[left].dtype, kernel[kernel[dot].operands[1]].dtype))
    return std::nullopt;

  const ProductLayout layout = layout_of_product(group);
  const int first_column = kernel.outer_axes - group.column_loops;
  const Dim batches = group.points(0, first_column - layout.row_axes);
  const Dim rows = group.points(first_column - layout.row_axes, first_column);
  const Dim columns = group.points(first_column, kernel.outer_axes);
  const Dim depth = group.points(kernel.outer_axes, kernel.axes());
  const bool can_pack_left =
      passes::access_of(kernel, left, kernel.axes() - 1) == passes::Access::dense ||
      (kernel.inner_axes == 1 && layout.row_axes == 1);
  if (!can_pack_left || ir::estimate(depth) < TileMatmul::side / 2) return std::nullopt;

  const auto guess = [](const Dim& extent) {
    return std::max<std::int64_t>(ir::estimate(extent), 1);
  };
  TileMatmul schedule{.row_axes = layout.row_axes,
                      .column_axes = group.column_loops,
                      .reads_panels = layout.right_is_in_panels && depth.is_constant() &&
                                      depth % TileMatmul::side == 0,
                      .has_ragged_runs = !layout.has_whole_vectors};
  if (guess(rows) <= TileMatmul::side) schedule.band_rows = TileMatmul::side;
  if (has_flat_columns(group)) schedule.lanes = TileMatmul::strip_columns;
  schedule.has_whole_vectors = columns % schedule.lanes == 0;
  schedule.piece_depth =
      choices.choose("depth", schedule.reads_panels ? 512 : 256, {128, 256, 512});

  const bool holds_nothing =
      schedule.reads_panels && ir::known_at_most(depth, schedule.piece_depth);
  const auto [usual_height, usual_width] =
      choose_task(schedule, {guess(batches), guess(rows), guess(columns)}, machine.workers,
                  (holds_nothing ? 4 : 1) * std::int64_t{TileScratch::max_columns});
  const std::int64_t height =
      choices.choose("rows", usual_height, {64, 128, TileScratch::max_rows});
  const std::int64_t width =
      choices.choose("columns", usual_width, {64, 128, 256, TileScratch::max_columns});
  schedule.task_rows = {group.add_scalar(Dim(height))};
  schedule.task_columns = {group.add_scalar(Dim(width))};
  return ScheduledKernel{
      .schedule = schedule,
      .tasks = batches * ir::ceil_divide(rows, height) * ir::ceil_divide(columns, width),
      .grain = grain_for(height * width * (depth / 4 + cost_of_a_point(kernel))),
      .scratch_bytes = TileScratch(schedule, kernel.inner_axes).end};
}

}  // namespace sinter::schedulers::cpu
