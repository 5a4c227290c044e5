#include "schedulers/rules/cpu/matmul.h"

#include <numeric>
#include "graph/types/dtype.h"
#include "passes/fusion/kernel_analysis.h"
#include "passes/layout/panels.h"
#include "schedulers/rules/cpu/code_layout.h"
#include "schedulers/rules/cpu/matmul_scratch.h"

namespace sinter::schedulers::cpu {
namespace {

using passes::Access;
using passes::Kernel;
using passes::LoweredGroup;
using passes::ValueId;

bool lies_in_panels(const LoweredGroup& group, ValueId value) {
  const Kernel& kernel = group.kernel;
  const passes::Instruction& load = kernel[value];
  const int columns = kernel.outer_axes - 1;
  Dim stride = passes::panel_columns;
  bool fits = load.is_plain_load() && !ir::is_half(load.dtype) && group.dim(columns) == stride &&
              group.stride_along(load.address, columns) == 1;
  for (int axis = kernel.axes() - 1; axis > columns; --axis) {
    fits = fits && group.stride_along(load.address, axis) == stride;
    stride = stride * group.dim(axis);
  }
  return fits;
}

/// What the layout of a product's operands allows.
struct Operands {
  explicit Operands(const LoweredGroup& group) {
    const Kernel& kernel = group.kernel;
    const passes::Instruction& dot = kernel[passes::find_dot(kernel)];
    const ValueId left = dot.operands[0];
    const ValueId right = dot.operands[1];
    const int columns = kernel.outer_axes - 1;
    const int rows = columns - group.column_loops;
    const int depth = kernel.axes() - 1;
    const Dim& run = group.dim(depth);
    has_whole_vectors = kernel.inner_axes == 1 || run % MatmulScratch::spare == 0;
    left_is_transposed = passes::lies_across(kernel, left, depth, rows);
    right_is_in_panels = lies_in_panels(group, right);
    left_is_dense = passes::access_of(kernel, left, depth) == Access::dense;
    right_is_transposed = passes::lies_across(kernel, right, columns, depth);
    right_is_scattered =
        !right_is_transposed && passes::access_of(kernel, right, columns) == Access::scattered;
    left_can_stay = kernel[left].is_plain_load() && !ir::is_half(kernel[left].dtype) &&
                    (kernel.inner_axes > 1 || left_is_dense);
    left_can_be_packed = has_whole_vectors && !(kernel.inner_axes > 1 && left_is_transposed);

    // Batches that share their right operand are more rows.
    const passes::AxisSet varying = passes::varying_axes(kernel)[right];
    while ((left_can_stay || !left_is_transposed) && row_axes <= rows &&
           (varying & passes::axis_bit(rows - row_axes)) == 0) {
      ++row_axes;
    }
  }

  /// No vector along the depth reaches from one of its loops into the next.
  bool has_whole_vectors = false;
  bool left_is_transposed = false;
  bool right_is_transposed = false;
  bool right_is_scattered = false;
  bool right_is_in_panels = false;
  bool left_is_dense = false;
  bool left_can_stay = false;
  bool left_can_be_packed = false;
  int row_axes = 1;
};

/// Whether `value` is read, or converted from what is read, at even steps through the whole depth.
bool has_flat_depth(const LoweredGroup& group, ValueId value) {
  const Kernel& kernel = group.kernel;
  const passes::Instruction& load = kernel[before_cast(kernel, value)];
  const Dim step = group.stride_along(load.address, kernel.axes() - 1);
  bool is_flat = load.is_plain_load();
  for (int axis = kernel.outer_axes; axis < kernel.axes(); ++axis) {
    is_flat = is_flat && group.stride_along(load.address, axis) ==
                             step * group.points(axis + 1, kernel.axes());
  }
  return is_flat;
}

/// The scale shifts of a `CodedMatmul`.
struct Shifts {
  int right = 0;
  std::optional<int> left;
};

std::optional<Shifts> find_shifts(const LoweredGroup& group) {
  const Kernel& kernel = group.kernel;
  const passes::Instruction& dot = kernel[passes::find_dot(kernel)];
  if (dot.dtype != f32 || group.column_loops > 1) return std::nullopt;
  const std::optional<Codes> right = as_codes(kernel, dot.operands[1]);
  const auto shift = right ? find_scale_shift(group, *right, kernel.outer_axes - 1) : std::nullopt;
  if (!shift) return std::nullopt;
  if (has_flat_depth(group, dot.operands[0])) return Shifts{*shift};
  const std::optional<Codes> left = as_codes(kernel, dot.operands[0]);
  if (!left || left->bits() != 8 || left->offsets.exists() || left->scales.groups != passes::none)
    return std::nullopt;
  const std::optional<int> left_shift = find_scale_shift(group, *left, kernel.outer_axes);
  return left_shift >= 0 ? std::optional(Shifts{*shift, left_shift}) : std::nullopt;
}

/// A product's extents, or estimates of them.
struct Sizes {
  std::int64_t batches = 1;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t depth = 1;
};

std::int64_t pieces(std::int64_t extent, std::int64_t span) {
  return (extent + span - 1) / span;
}

/// Accumulators fill up to three quarters of the registers. Of the tiles that do, this takes the
/// one that leaves the fewest lanes idle.
void choose_tile(Matmul& schedule, const Sizes& sizes, const Machine& machine, Choices& choices) {
  const int usual = machine.registers / 8;
  const auto idle = [&](int vectors) {
    const std::int64_t width = std::int64_t{vectors} * schedule.lanes;
    return pieces(sizes.columns, width) * width - sizes.columns;
  };
  int best = usual;
  for (const int vectors : {3, 2, 1}) {
    // A single vector needs a load for each multiplication.
    const std::int64_t least_gain = sizes.columns / (vectors == 1 ? 2 : 8);
    if (idle(best) - idle(vectors) > least_gain) best = vectors;
  }
  const int vectors = choices.choose("tile_vectors", best, {2, 3, usual});
  constexpr int most_rows = 8;  // Each row needs a register for its address.
  const int tallest = std::min(machine.registers * 3 / 4 / vectors, most_rows);
  schedule.tile_columns = vectors * schedule.lanes;
  schedule.tile_rows =
      static_cast<int>(std::max<std::int64_t>(pieces(sizes.rows, pieces(sizes.rows, tallest)), 2));
  // Other heights would only be more kernels to compile.
  if (sizes.rows >= std::int64_t{tallest} * (tallest - 2)) schedule.tile_rows = tallest;
}

void choose_right(Matmul& schedule, const Sizes& sizes, const Operands& operands, int element_bytes,
                  Choices& choices) {
  constexpr std::int64_t half_of_first_cache = 16 << 10;
  const int row_bytes = schedule.tile_columns * element_bytes;
  // Few rows leave less time to fetch a strip, so it is fetched in longer runs.
  const bool is_skinny = sizes.rows <= 64 && sizes.columns >= 256 &&
                         !operands.right_is_transposed && !schedule.reads_panels;
  schedule.panel_depth =
      choices.choose("depth", is_skinny || row_bytes > 128 ? 128 : 256, {64, 128, 256, 384, 512});
  if (schedule.reads_panels) {
    const bool fits = sizes.depth * sizes.columns * element_bytes <= half_of_first_cache;
    schedule.goes_across = choices.choose("goes_across", fits, {0, 1});
    return;
  }
  const bool has_long_rows = !operands.right_is_transposed && sizes.columns >= 128;
  const int widest = std::max((is_skinny ? 512 : 256) / row_bytes, 1);
  schedule.strip_panels = choices.choose("strip_panels", has_long_rows ? widest : 1, {1, 2, 4, 8});
}

void choose_left(Matmul& schedule, const LoweredGroup& group, const Sizes& sizes,
                 const Operands& operands, Choices& choices) {
  // Rows that are far apart may fall into few cache sets, which only repeated reading makes costly.
  const bool is_worth_packing =
      group.kernel.inner_axes == 1 && sizes.depth % 512 == 0 && sizes.columns >= 256;
  schedule.packs_left =
      !operands.left_can_stay ||
      (operands.left_can_be_packed && choices.choose("packs_left", is_worth_packing, {0, 1}));
  if ((schedule.packs_left || operands.left_is_dense) &&
      group.dim(group.kernel.axes() - 1) % 4 == 0)
    schedule.steps_together = choices.choose("steps", 4, {1, 2});
}

void choose_for_codes(Matmul& schedule, const Shifts& shifts, const Operands& operands,
                      Choices& choices) {
  // A panel of bytes is about a third as large as one of floats.
  schedule.panel_depth = choices.choose("depth", shifts.left ? 384 : 128, {128, 256, 384, 512});
  schedule.packs_left = !shifts.left && !operands.left_can_stay;
  if (schedule.packs_left || operands.left_is_dense) schedule.steps_together = 4;
}

struct Blocks {
  std::int64_t down = 1;
  std::int64_t width = 0;
};

/// The tasks with which the last worker finishes soonest.
Blocks choose_blocks(const Matmul& schedule, const Sizes& sizes, const Operands& operands,
                     int workers, std::int64_t widest) {
  // Taking in a row or a column of an operand takes as long as this many of the result's.
  const std::int64_t left_cost = operands.left_is_transposed ? 12 : 6;
  const std::int64_t right_cost = schedule.reads_panels ? 3 : operands.right_is_transposed ? 10 : 6;
  // The sums of a task wait in the second cache from one piece of the depth to the next.
  constexpr std::int64_t most_sums = std::int64_t{48} << 10;
  const std::int64_t fewest_down = pieces(sizes.rows, MatmulScratch::max_rows);
  Blocks best;
  double least = 0;
  for (std::int64_t down = fewest_down; down < fewest_down + 2 * workers; ++down) {
    const std::int64_t height = pieces(sizes.rows, down);
    for (std::int64_t width = schedule.tile_columns; width <= widest;
         width += schedule.tile_columns) {
      if (sizes.depth > schedule.panel_depth && height * width > most_sums) break;
      const std::int64_t tasks = sizes.batches * down * pieces(sizes.columns, width);
      const double time = static_cast<double>(pieces(tasks, workers)) *
                          static_cast<double>((height + right_cost) * (width + left_cost));
      if (best.width == 0 || time < least) {
        best = {down, width};
        least = time;
      }
    }
  }
  return best;
}

}  // namespace

bool has_flat_columns(const LoweredGroup& group) {
  const Kernel& kernel = group.kernel;
  const int finest = kernel.outer_axes - 1;
  const auto is_flat = [&](const auto& access) {
    const bool is_operand = group.stride_along(access.address, kernel.axes() - 1) != 0;
    return is_operand || group.stride_along(access.address, finest - 1) ==
                             group.stride_along(access.address, finest) * group.dim(finest);
  };
  return group.column_loops == 1 || (std::ranges::all_of(kernel.instructions, is_flat) &&
                                     std::ranges::all_of(kernel.stores, is_flat));
}

ProductLayout layout_of_product(const LoweredGroup& group) {
  const Operands operands(group);
  return {operands.row_axes, operands.has_whole_vectors, operands.right_is_in_panels};
}

std::optional<passes::Refusal> refuse_matmul(const LoweredGroup& group) {
  const Operands operands(group);
  const bool is_split = group.kernel.inner_axes > 1;
  if (operands.row_axes < group.row_loops ||
      (group.column_loops > 1 && !operands.right_is_in_panels) ||
      (is_split &&
       ((!operands.left_can_stay && !operands.left_can_be_packed) || operands.right_is_scattered ||
        (operands.right_is_transposed && !operands.has_whole_vectors)))) {
    return passes::Refusal{"it would break up an axis of the matrix product"};
  }
  return std::nullopt;
}

ScheduledKernel schedule_matmul(LoweredGroup& group, const Machine& machine, Choices& choices) {
  const Kernel& kernel = group.kernel;
  const Operands operands(group);
  const int first_column = kernel.outer_axes - group.column_loops;
  const Dim batches = group.points(0, first_column - operands.row_axes);
  const Dim rows = group.points(first_column - operands.row_axes, first_column);
  const Dim columns = group.points(first_column, kernel.outer_axes);
  const Dim depth = group.points(kernel.outer_axes, kernel.axes());
  const auto guess = [](const Dim& extent) {
    return std::max<std::int64_t>(ir::estimate(extent), 1);
  };
  const Sizes sizes{guess(batches), guess(rows), guess(columns), guess(depth)};
  const auto element_bytes =
      static_cast<int>(size_of(ir::compute_dtype(kernel[passes::find_dot(kernel)].dtype)));

  Matmul schedule{.lanes = machine.lanes * 4 / element_bytes,
                  .row_axes = operands.row_axes,
                  .column_axes = group.column_loops,
                  .reads_panels = operands.right_is_in_panels};
  choose_tile(schedule, sizes, machine, choices);
  schedule.epilogue_lanes =
      std::gcd(schedule.tile_columns, std::min(2 * schedule.lanes, passes::panel_columns));
  if (has_long_chains(kernel) && has_flat_columns(group) && columns % (2 * schedule.lanes) == 0 &&
      schedule.tile_columns % (2 * schedule.lanes) == 0)
    schedule.epilogue_lanes = 2 * schedule.lanes;
  const std::optional<Shifts> shifts = find_shifts(group);
  if (shifts) {
    choose_for_codes(schedule, *shifts, operands, choices);
  } else {
    choose_right(schedule, sizes, operands, element_bytes, choices);
    choose_left(schedule, group, sizes, operands, choices);
  }

  // A task of one panel has the codes of the next one fetched in a single run.
  const bool is_narrow = shifts && (!schedule.packs_left || sizes.rows <= 64);
  const Blocks blocks =
      choose_blocks(schedule, sizes, operands, machine.workers,
                    is_narrow ? schedule.tile_columns : MatmulScratch::max_columns);
  const std::int64_t height = choices.choose("rows", pieces(sizes.rows, blocks.down),
                                             {48, 96, 192, MatmulScratch::max_rows});
  const std::int64_t width =
      choices.choose("columns", blocks.width,
                     {4 * schedule.tile_columns, 8 * schedule.tile_columns,
                      MatmulScratch::max_columns / schedule.tile_columns * schedule.tile_columns});
  // An estimate of the rows says little of how tall a task may be.
  const bool is_divided = blocks.down > pieces(sizes.rows, MatmulScratch::max_rows);
  const Dim down = rows.is_constant() ? ir::ceil_divide(rows, height)
                                      : ir::round_up(ir::ceil_divide(rows, MatmulScratch::max_rows),
                                                     is_divided ? machine.workers : 1);
  const Dim row_span = even_span(rows, down, 1);
  schedule.task_columns = {group.add_scalar(Dim(width))};
  schedule.task_rows = {group.add_scalar(row_span)};
  Schedule chosen = schedule;
  if (shifts) {
    const auto argument = [&](int shift) { return Argument{group.add_scalar(Dim(shift))}; };
    chosen =
        CodedMatmul{schedule, argument(std::max(shifts->right, 0)),
                    shifts->left ? argument(*shifts->left) : Argument(), shifts->right < 0 ? 2 : 1};
  }
  return {chosen, batches * ir::ceil_divide(rows, row_span) * ir::ceil_divide(columns, width),
          grain_for(row_span * width * (depth + cost_of_a_point(kernel))), 1,
          MatmulScratch(schedule, kernel.inner_axes, element_bytes).end};
}

}  // namespace sinter::schedulers::cpu
