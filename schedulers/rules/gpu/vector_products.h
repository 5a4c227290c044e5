#pragma once

#include <bit>
#include <optional>
#include <vector>

#include "passes/fusion/kernel_analysis.h"
#include "schedulers/rules/gpu/schedules.h"

/// What the rules and the code for `VectorProduct` share. It is in a header because the generator
/// links nothing of the library.
namespace sinter::schedulers::gpu {

/// The reductions of a kernel whose rows lie along its last outer axis.
struct VectorProducts {
  /// A sum of `input`, which is the same for all rows, times `weights`.
  struct Product {
    passes::ValueId sum = passes::none;
    passes::ValueId input = passes::none;
    passes::ValueId weights = passes::none;
  };
  std::vector<Product> products;
  /// Those that are the same for all rows, such as the mean square of a norm.
  std::vector<passes::ValueId> statistics;

  /// Nothing if the kernel does anything else along its inner axes.
  static std::optional<VectorProducts> of(const passes::Kernel& kernel) {
    using Kind = passes::Instruction::Kind;
    const auto is_outer = [](const passes::Store& store) {
      return store.level == passes::Store::Level::outer;
    };
    if (kernel.steps != passes::none || !std::ranges::all_of(kernel.stores, is_outer))
      return std::nullopt;
    const std::vector<passes::AxisSet> varying = passes::varying_axes(kernel);
    const auto is_shared = [&](passes::ValueId value) {
      return (varying[value] & passes::axis_bit(kernel.outer_axes - 1)) == 0;
    };
    VectorProducts found;
    std::vector<bool> follows_product(kernel.instructions.size());
    for (passes::ValueId value = 0; value < std::ssize(kernel.instructions); ++value) {
      const passes::Instruction& step = kernel[value];
      step.for_each_source([&](passes::ValueId source) {
        if (follows_product[source]) follows_product[value] = true;
      });
      if (!step.accumulates()) continue;
      if (step.kind != Kind::reduce || step.dtype != f32 || follows_product[value])
        return std::nullopt;
      if (is_shared(value)) {
        found.statistics.push_back(value);
        continue;
      }
      const passes::Instruction& term = kernel[step.operands[0]];
      if (step.reduction != ir::Reduction::sum || term.kind != Kind::elementwise ||
          term.op != ir::Op::multiply)
        return std::nullopt;
      const int side = is_shared(term.operands[0]) ? 0 : 1;
      if (!is_shared(term.operands[side])) return std::nullopt;
      found.products.push_back({value, term.operands[side], term.operands[1 - side]});
      follows_product[value] = true;
    }
    return found.products.empty() ? std::nullopt : std::optional(found);
  }
};

/// Sizes that follow from a schedule. Places in shared memory count words.
struct VectorProductLayout {
  VectorProductLayout(const VectorProduct& schedule, const passes::Kernel& kernel,
                      std::size_t products, bool has_exchanges)
      : teams(schedule.block.threads / schedule.team),
        tile(teams * schedule.rows_together),
        sums(static_cast<int>(std::bit_ceil(products * schedule.rows_together))),
        partials(schedule.team / (has_exchanges ? warp_threads : sums)),
        staged(schedule.block.threads) {
    for (const int extent : schedule.inner_extents) depth *= extent;
    if (schedule.piece_axis != passes::none)
      pieces = schedule.inner_extents[schedule.piece_axis - kernel.outer_axes];
    transposed = staged + (schedule.stages_input ? spaced(depth) + GpuTiling::lanes : 0);
    of_turns = transposed + (has_exchanges ? 0 : sums * (schedule.block.threads + 1));
  }

  /// Gaps keep the vectors of neighbouring threads in different banks.
  template <class Position>
  static Position spaced(const Position& position) {
    return position + (position >> 5) * GpuTiling::lanes;
  }
  int words_of_a_turn() const { return teams * sums * (partials + 1); }

  int depth = 1;
  int pieces = 1;
  int teams;
  int tile;  ///< The rows that a block takes in a turn.
  /// A thread's sums in a turn, as a power of two, and how many parts of each a team stores.
  int sums;
  int partials;
  /// The statistics are joined before these: the input, the sums of all threads, and the parts.
  int staged;
  int transposed = 0;
  int of_turns = 0;
};

}  // namespace sinter::schedulers::gpu
