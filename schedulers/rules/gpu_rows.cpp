#include "schedulers/rules/gpu_loop_rules.h"

namespace sinter::schedulers::gpu {
namespace {

/// A schedule for many rows costs a few rows a microsecond, but one for a few can halve the speed
/// of many.
int64_t likely_rows(const Dim& rows) {
  constexpr int64_t many = 1 << 24;
  return std::max(ir::estimate(rows), std::min(rows.upper_bound() / 4, many));
}

}  // namespace

/// Whether every row is read again for other outputs, so that loads cost more than memory.
bool LoopRules::shares_loads_between_rows() const {
  if (kernel_.outer_axes < 2) return false;
  const std::vector<passes::AxisSet> varying = passes::varying_axes(kernel_);
  const passes::AxisSet all = passes::axis_bit(kernel_.axes()) - 1;
  bool is_shared = false;
  for (std::size_t value = 0; value < varying.size(); ++value) {
    if (kernel_.instructions[value].kind != Instruction::Kind::load ||
        (varying[value] & passes::inner_axes_of(kernel_)) == 0)
      continue;
    if (varying[value] == all) return false;
    is_shared = is_shared || (varying[value] & passes::axis_bit(kernel_.outer_axes - 2)) == 0;
  }
  return is_shared;
}

void LoopRules::rows() {
  Dim length = group_.dim(schedule_.vector_axis);
  // The last inner axis of quantized weights is a block or less, too short to share out.
  if (kernel_.inner_axes > 1 && loads_codes(kernel_) && schedule_.is_packed &&
      schedule_.vector_axis == kernel_.axes() - 1 && can_count_through_inner_axes(group_)) {
    schedule_.second_axis = kernel_.outer_axes;
    length = group_.points(kernel_.outer_axes, kernel_.axes());
  }
  const bool is_stacked = passes::has_stacked_sums(kernel_);
  Dim teams = group_.points(0, kernel_.outer_axes - (is_stacked ? 1 : 0));
  const int64_t vectors = pieces(longest(length), schedule_.lanes);

  // A few rows are done soonest by many threads.
  int steps = is_stacked ? usual_steps * gpu_lanes / std::max(schedule_.lanes, 4) : usual_steps;
  while (is_cuda_ && steps > 1 && vectors <= 512 * steps / 2 &&
         likely_rows(teams) * pieces(vectors, steps) < full_ / 4)
    steps /= 2;
  // Or a short row of halves would be left to threads whose loads lie far apart.
  if (schedule_.lanes > gpu_lanes && vectors <= 8) steps = std::min(steps, 2);
  if (!is_stacked) steps = choices_.choose("steps", steps, {1, 2, 4, 8});
  const bool can_reside = kernel_.inner_axes == 1 && is_unrollable() &&
                          length.upper_bound() != Dim::unbounded &&
                          vectors <= steps * int64_t{is_cuda_ ? 512 : gpu_block_threads};
  constexpr int64_t long_row_bytes = 128 << 10;
  const int64_t row_bytes =
      longest(length) * (moves_halves(kernel_, schedule_.vector_axis) ? 2 : 4);
  // Wide blocks keep few rows under way, so that a later sweep finds its row in the caches.
  const bool wants_wide = (passes::sweeps_of(kernel_).size() > 1 && row_bytes >= long_row_bytes) ||
                          ir::estimate(teams) * gpu_block_threads < full_ / 2;
  int sharing = static_cast<int>(power_of_two_from(pieces(vectors, steps), 1024));
  // One more step is cheaper than twice the threads, half of which would be idle.
  if (is_cuda_ && can_reside && steps == usual_steps &&
      (sharing > warp_threads || (sharing > 1 && shares_loads_between_rows())) &&
      length.is_constant() && pieces(vectors, sharing / 2) == steps + 1)
    sharing /= 2;
  const bool stores_rows = is_stacked || passes::sweeps_of(kernel_).back().stores;
  // Threads that a short row leaves idle cost nothing until they fill the GPU.
  const bool is_open =
      !length.is_constant() && !is_stacked && likely_rows(teams) >= full_ / sharing;
  const bool has_short_body =
      is_open && is_cuda_ && kernel_.inner_axes == 1 && is_unrollable() && schedule_.lanes > 1;
  const bool shares_loads =
      ((can_reside && sharing <= warp_threads) || has_short_body) && !stores_rows &&
      likely_rows(teams) >= 8 * full_ / (is_open ? 1 : sharing) && shares_loads_between_rows();
  if (can_reside) {
    // Threads with many registers fill a multiprocessor better in small blocks.
    choose_threads(std::max(sharing, is_stacked || shares_loads ? 128 : gpu_block_threads),
                   std::max(sharing, 128));
    schedule_.resident_steps =
        is_cuda_ ? std::max(static_cast<int>(pieces(vectors, sharing)), 1) : steps;
  } else {
    sharing = std::min(
        sharing, choose_threads(std::clamp(wants_wide ? sharing : 0, gpu_block_threads, 1024)));
    choose_steps_together(usual_steps);
  }
  Dim team = sharing;
  if (is_open) {
    team = fit_to_each_length(length, sharing, has_short_body ? steps : 0);
  } else if (is_cuda_ || sharing == gpu_block_threads) {
    schedule_.sharing = sharing;
  } else {
    // Vulkan's kernels serve all short lengths, as its drivers compile slowly.
    schedule_.span = group_.add_scalar(Dim(sharing));
  }

  if (shares_loads) {
    schedule_.rows_together = choices_.choose("rows_together", 4, {1, 2, 8});
    teams = outer_points_without(group_, kernel_.outer_axes - 2) *
            ir::ceil_divide(group_.dim(kernel_.outer_axes - 2), schedule_.rows_together);
  }
  const int teams_in_block = schedule_.threads / sharing;
  schedule_.is_exact = is_cuda_ && can_reside && schedule_.is_packed &&
                       length == sharing * schedule_.lanes * schedule_.resident_steps &&
                       (!stores_rows || ir::exact_quotient(teams, teams_in_block));
  // Two blocks then fit, where one would. Smaller ones lose more by spills than they gain.
  if (schedule_.threads == gpu_block_threads && (is_stacked || (shares_loads && is_open))) {
    limit_registers(128);
  } else if (!shares_loads && !is_stacked) {
    limit_registers_of_masked_rows();
  }
  result_.tasks = is_open ? ir::ceil_divide(teams * team, schedule_.threads)
                          : ir::ceil_divide(teams, teams_in_block);
  result_.scratch_bytes = (is_cuda_ ? count_reductions(kernel_) * schedule_.threads / warp_threads
                                    : schedule_.threads) *
                          accumulator_bytes;
}

/// Gives how many threads share a row in each call, of the `most_sharing` that the longest needs.
/// With `short_steps`, rows of at most that many vectors a thread get bodies that hold them in
/// registers.
Dim LoopRules::fit_to_each_length(const Dim& length, int most_sharing, int short_steps) {
  const int steps = schedule_.resident_steps > 0 ? schedule_.resident_steps
                                                 : std::max(short_steps, schedule_.steps_together);
  const int64_t share = int64_t{schedule_.lanes} * steps;
  Dim sharing = threads_for(length, share, most_sharing);
  if (short_steps > 0 && !(schedule_.is_packed && schedule_.resident_steps > 0)) {
    const Dim is_short = 1 - exceeds(length, share * most_sharing);
    const Dim is_unpacked =
        schedule_.is_packed ? 0 : misalignment(group_, schedule_.vector_axis, schedule_.lanes);
    const Dim is_in_sectors = most_sharing < sector_threads
                                  ? 0
                                  : is_unpacked * exceeds(length, share * sector_threads / 4);
    Dim body = 0;
    for (const auto& [is_packed, is_suited] :
         {std::pair(true, 1 - is_unpacked), std::pair(false, is_in_sectors)}) {
      if (is_suited == 0) continue;
      schedule_.special_bodies.push_back({is_packed, steps});
      body = body + is_suited * is_short * schedule_.special_bodies.size();
    }
    if (body != 0) schedule_.body = group_.add_scalar(body);
    sharing = max(sharing, is_in_sectors * sector_threads);
    // What is left streams, in no more registers than those bodies take.
    schedule_.resident_steps = 0;
    schedule_.steps_together = 2;
  }
  schedule_.span = group_.add_scalar(sharing);
  return sharing;
}

void LoopRules::limit_registers_of_masked_rows() {
  constexpr std::size_t most_instructions = 96;
  constexpr int least = 64;
  constexpr int beside_the_row = 40;
  const int steps = schedule_.special_bodies.empty() ? schedule_.resident_steps
                                                     : schedule_.special_bodies[0].resident_steps;
  if (steps < usual_steps || (schedule_.is_packed && schedule_.span == none) ||
      kernel_.instructions.size() > most_instructions)
    return;
  limit_registers(
      std::max(steps * schedule_.lanes * words_held_for_a_point(kernel_) + beside_the_row, least));
}

}  // namespace sinter::schedulers::gpu
