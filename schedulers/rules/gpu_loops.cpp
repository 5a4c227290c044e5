#include "schedulers/rules/gpu_loops.h"

#include <algorithm>
#include <bit>

#include "graph/types/dtype.h"
#include "passes/fusion/kernel_analysis.h"
#include "schedulers/rules/gpu_access.h"
#include "schedulers/rules/gpu_open_rows.h"
#include "schedulers/rules/loop_template.h"

namespace sinter::schedulers {
namespace {

using passes::Instruction;
using passes::Kernel;
using passes::LoweredGroup;
using passes::none;
using std::int64_t;

constexpr int usual_steps = 4;
/// Unrolling larger kernels would cost more registers than reading a row again costs time.
constexpr std::size_t max_unrolled_instructions = 160;
/// The most bytes that one lane's accumulator has: a value and a position.
constexpr int accumulator_bytes = 16;
/// Stacked sums have no compensation.
constexpr int64_t most_stacked_rows = 64;
constexpr int64_t longest_stacked_row = 4096;

/// Enough threads to keep the memory's requests in flight.
int64_t threads_to_fill(const DeviceDescription& device) {
  return device.workers * int64_t{1024};
}

/// Too many threads for a row waste less than too few, so a symbolic extent counts as its bound.
int64_t longest(const Dim& extent) {
  constexpr int64_t assumed = 4096;
  const int64_t bound = extent.upper_bound();
  return bound == Dim::unbounded ? std::max(assumed, ir::estimate(extent)) : bound;
}

/// A schedule for many rows costs a few rows a microsecond, but one for a few can halve the speed
/// of many.
int64_t likely_rows(const Dim& rows) {
  constexpr int64_t many = 1 << 24;
  return std::max(ir::estimate(rows), std::min(rows.upper_bound() / 4, many));
}

int64_t pieces(int64_t count, int64_t size) {
  return (count + size - 1) / size;
}

class Loops {
 public:
  Loops(LoweredGroup& group, const DeviceDescription& device, Choices& choices)
      : group_(group),
        kernel_(group.kernel),
        device_(device),
        choices_(choices),
        is_cuda_(device.architecture == Architecture::cuda),
        full_(threads_to_fill(device)),
        result_{.schedule = choose_loop_template(group)},
        schedule_(result_.schedule) {}

  ScheduledKernel run() && {
    if (schedule_.kind == Template::transposing) {
      transposing();
    } else {
      choose_lanes();
      if (schedule_.kind == Template::row_reduction) {
        rows();
      } else if (!shared_scatter()) {
        columns();
      }
    }
    result_.threads = schedule_.threads;
    schedule_.shared_bytes = static_cast<int>(result_.scratch_bytes.value());
    return std::move(result_);
  }

 private:
  bool is_aligned(int axis, int lanes) const {
    return are_loads_aligned(group_, axis, {}, lanes) && are_stores_aligned(group_, axis, lanes);
  }
  bool is_unrollable() const { return kernel_.instructions.size() <= max_unrolled_instructions; }
  /// Each further loop body costs lavapipe's compiler more than it gains a GPU that is full anyway.
  int choose_steps_together(int usual) {
    schedule_.steps_together =
        is_unrollable() ? choices_.choose("steps_together", is_cuda_ ? usual : 1, {1, 2, 4, 8}) : 1;
    return schedule_.steps_together;
  }
  int choose_threads(int usual, int least = 128) {
    std::vector<int64_t> others;
    for (int threads = least; is_cuda_ && threads <= 1024; threads *= 2) others.push_back(threads);
    schedule_.threads = choices_.choose("threads", is_cuda_ ? usual : gpu_block_threads, others);
    return schedule_.threads;
  }

  void choose_lanes() {
    const int axis = schedule_.vector_axis;
    schedule_.lanes = group_.dim(axis) == 1 || has_signed_bytes(kernel_) ? 1 : gpu_lanes;
    schedule_.is_packed = is_aligned(axis, gpu_lanes);
    if (is_cuda_ && schedule_.lanes > 1 && moves_halves(kernel_, axis) && !loads_codes(kernel_) &&
        is_aligned(axis, 2 * gpu_lanes))
      schedule_.lanes = choices_.choose("lanes", 2 * gpu_lanes, {gpu_lanes});
  }

  void transposing() {
    const auto is_narrow = [&](passes::ValueId load) { return size_of(kernel_[load].dtype) <= 4; };
    const int element = std::ranges::all_of(schedule_.staged, is_narrow) ? 4 : 8;
    const auto tile_bytes = [&](int side) { return side * (side + 1) * element + 4; };
    const auto fit = [&](int side) {
      return static_cast<std::size_t>(device_.shared_bytes / tile_bytes(side));
    };
    const int wide = 2 * warp_threads;
    const int lanes = is_cuda_ && moves_halves(kernel_, schedule_.vector_axis) ? 8 : gpu_lanes;
    std::vector<bool> is_staged(kernel_.instructions.size());
    for (const passes::ValueId load : schedule_.staged) is_staged[load] = true;
    const bool is_packed = schedule_.staged.size() <= fit(wide) && !has_signed_bytes(kernel_) &&
                           is_aligned(schedule_.vector_axis, lanes) &&
                           are_loads_aligned(group_, schedule_.second_axis, is_staged, lanes) &&
                           ir::estimate(group_.dim(schedule_.vector_axis)) >= wide &&
                           ir::estimate(group_.dim(schedule_.second_axis)) >= wide;
    schedule_.lanes = is_packed ? choices_.choose("lanes", lanes, {1, gpu_lanes}) : 1;
    schedule_.tile = schedule_.lanes > 1 ? wide : warp_threads;
    schedule_.staged.resize(std::min(schedule_.staged.size(), fit(schedule_.tile)));
    result_.tasks = outer_points_without(group_, schedule_.vector_axis, schedule_.second_axis) *
                    ir::ceil_divide(group_.dim(schedule_.vector_axis), schedule_.tile) *
                    ir::ceil_divide(group_.dim(schedule_.second_axis), schedule_.tile);
    result_.scratch_bytes = schedule_.staged.size() * (tile_bytes(schedule_.tile) / 8 * 8);
  }

  /// Whether every row is read again for other outputs, so that loads cost more than memory.
  bool shares_loads_between_rows() const {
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

  void rows() {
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
    const bool wants_wide =
        (passes::sweeps_of(kernel_).size() > 1 && row_bytes >= long_row_bytes) ||
        ir::estimate(teams) * gpu_block_threads < full_ / 2;
    int sharing = static_cast<int>(power_of_two_from(pieces(vectors, steps), 1024));
    // One more step is cheaper than twice the threads, half of which would be idle.
    if (is_cuda_ && can_reside && steps == usual_steps && sharing > warp_threads &&
        length.is_constant() && pieces(vectors, sharing / 2) == steps + 1)
      sharing /= 2;
    const bool stores_rows = is_stacked || passes::sweeps_of(kernel_).back().stores;
    // Threads that a short row leaves idle cost nothing until they fill the GPU.
    const bool is_open =
        !length.is_constant() && !is_stacked && likely_rows(teams) >= full_ / sharing;
    const bool has_short_body =
        is_open && is_cuda_ && kernel_.inner_axes == 1 && is_unrollable() && schedule_.lanes > 1;
    const bool shares_loads = ((can_reside && sharing <= warp_threads) || has_short_body) &&
                              !stores_rows && kernel_.outer_axes > 1 &&
                              likely_rows(teams) >= 8 * full_ / (is_open ? 1 : sharing) &&
                              shares_loads_between_rows();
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
      team = fit_to_open_rows(group_, schedule_, length, sharing, has_short_body ? steps : 0);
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
    result_.tasks = is_open ? ir::ceil_divide(teams * team, schedule_.threads)
                            : ir::ceil_divide(teams, teams_in_block);
    result_.scratch_bytes = (is_cuda_ ? count_reductions(kernel_) * schedule_.threads / warp_threads
                                      : schedule_.threads) *
                            accumulator_bytes;
  }

  Dim outer_vectors() const {
    return outer_points_without(group_, schedule_.vector_axis) *
           ir::ceil_divide(group_.dim(schedule_.vector_axis), schedule_.lanes);
  }

  /// A thread would otherwise wait for memory at each update of a long list, as in the gradient of
  /// an embedding.
  bool shared_scatter() {
    constexpr int64_t least_updates = 128;
    if (kernel_.inner_axes != 1 || kernel_.stores.size() != 1 || kernel_.stores[0].guard == none ||
        ir::estimate(group_.dim(kernel_.outer_axes)) < least_updates)
      return false;
    for (const passes::Address::Term& term : kernel_.stores[0].address.terms) {
      if (term.value != none) schedule_.staged.push_back(term.value);
    }
    const int64_t blocks =
        pieces(std::max<int64_t>(ir::estimate(outer_vectors()), 1), gpu_block_threads);
    const auto owners = static_cast<int64_t>(
        std::bit_floor(static_cast<std::uint64_t>(4 * device_.workers / blocks)));
    if (owners < 4 || schedule_.staged.size() != 1 ||
        kernel_[schedule_.staged[0]].kind != Instruction::Kind::checked ||
        passes::varying_axes(kernel_)[schedule_.staged[0]] != passes::inner_axes_of(kernel_)) {
      schedule_.staged.clear();
      return false;
    }
    schedule_.kind = Template::scatter;
    schedule_.second_axis = kernel_.outer_axes;
    result_.scratch_bytes = gpu_block_threads * 4;
    const int64_t chosen = choices_.choose("owners", owners, {owners / 4, owners / 2, 2 * owners});
    schedule_.span = group_.add_scalar(Dim(chosen));
    result_.tasks = ir::ceil_divide(outer_vectors(), gpu_block_threads) * chosen;
    return true;
  }

  int bytes_to_join() const {
    int bytes = 4;
    for (const Instruction& step : kernel_.instructions) {
      if (step.kind != Instruction::Kind::reduce) continue;
      bytes = std::max(bytes, ir::gives_position(step.reduction)
                                  ? accumulator_bytes
                                  : static_cast<int>(size_of(step.dtype)));
    }
    return bytes * schedule_.lanes;
  }

  /// Also pointwise kernels, in which no threads share anything.
  void columns() {
    const Dim vectors = outer_vectors();
    if (kernel_.inner_axes > 0) schedule_.second_axis = kernel_.axes() - 1;
    if (count_reductions(kernel_) == 0) {
      result_.tasks = ir::ceil_divide(vectors, choose_threads(gpu_block_threads));
      return;
    }
    for (int axis = kernel_.outer_axes; axis < kernel_.axes(); ++axis) {
      if (longest(group_.dim(axis)) > longest(group_.dim(schedule_.second_axis)))
        schedule_.second_axis = axis;
    }
    const int64_t count = std::max<int64_t>(ir::estimate(vectors), 1);
    const int64_t length = longest(group_.dim(schedule_.second_axis));
    // A layer reads whole cache lines, or only sectors if there would be too few blocks.
    const int64_t least_width = count >= 4 * int64_t{device_.workers} ? 8 : 2;
    const int64_t wanted = std::min(pieces(full_, count), length / usual_steps);
    if (is_cuda_ && bytes_to_join() * 1024 <= device_.shared_bytes) {
      choose_threads(static_cast<int>(std::max<int64_t>(
          power_of_two_from(count < 2 * int64_t{device_.workers} ? wanted * least_width : 1, 1024),
          gpu_block_threads)));
    }
    const int64_t most = schedule_.threads / least_width;
    const int64_t usual = power_of_two_from(wanted, most);
    const int64_t sharing =
        choices_.choose("sharing", usual,
                        {std::max<int64_t>(usual / 4, 1), std::max<int64_t>(usual / 2, 1),
                         std::min(2 * usual, 2 * most)});
    // A kernel with much arithmetic has no registers to spare, and hides its loads behind that.
    const bool is_light = kernel_.instructions.size() <= 32;
    const int64_t steps = length / sharing;
    const bool is_long =
        steps >= 32 && schedule_.lanes > gpu_lanes && kernel_.instructions.size() <= 8;
    choose_steps_together(is_long                            ? 2 * usual_steps
                          : is_light && steps >= usual_steps ? usual_steps
                                                             : 1);
    schedule_.span = group_.add_scalar(Dim(sharing));
    result_.scratch_bytes = schedule_.threads * bytes_to_join();
    result_.tasks = ir::ceil_divide(vectors, schedule_.threads / sharing);
  }

  LoweredGroup& group_;
  const Kernel& kernel_;
  const DeviceDescription& device_;
  Choices& choices_;
  bool is_cuda_;
  int64_t full_;
  ScheduledKernel result_;
  Schedule& schedule_;
};

}  // namespace

ScheduledKernel schedule_gpu_loops(LoweredGroup& group, const DeviceDescription& device,
                                   Choices& choices) {
  return Loops(group, device, choices).run();
}

std::optional<passes::Refusal> refuse_stacked_sums(const LoweredGroup& group,
                                                   const DeviceDescription& device) {
  const Kernel& kernel = group.kernel;
  LoweredGroup copy = group;
  Choices usual;
  const ScheduledKernel scheduled = schedule_gpu_loops(copy, device, usual);
  const auto is_indirect = [](const Instruction& step) {
    return step.kind == Instruction::Kind::load && !step.is_plain_load();
  };
  if (scheduled.schedule.kind != Template::row_reduction ||
      scheduled.schedule.resident_steps == 0 ||
      std::ranges::any_of(kernel.instructions, is_indirect))
    return passes::Refusal{"the sums of the columns would not fit in registers beside the rows"};
  if (!ir::known_at_most(group.dim(kernel.outer_axes - 1), most_stacked_rows) ||
      ir::estimate(scheduled.tasks) < device.workers)
    return passes::Refusal{"the sums of the columns would leave too few blocks"};
  return std::nullopt;
}

int64_t gpu_reduction_parts(const passes::ReductionSize& size, const DeviceDescription& device) {
  const int64_t full = threads_to_fill(device);
  // A second launch costs about as much as this many steps of a thread.
  constexpr int64_t least_steps = 16;
  if (size.is_running) {
    const int64_t parts =
        std::min(gpu_lanes * full / std::max<int64_t>(size.outputs, 1), size.terms / least_steps);
    return parts < 8 ? 1 : parts;
  }
  const auto power_of_two = [](int64_t most) {
    return static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(most)));
  };
  if (size.is_beside_rows && size.outputs <= longest_stacked_row) {
    // Each part is the work of one row's threads, so that one pass can do both.
    constexpr int64_t least_rows = 8;
    const int64_t sharing = power_of_two_from(
        pieces(size.outputs, int64_t{usual_steps} * gpu_lanes), gpu_block_threads);
    const int64_t parts = std::max(power_of_two(std::min(full / sharing, size.terms / least_rows)),
                                   pieces(size.terms, most_stacked_rows));
    if (parts * sharing >= full / 4) return parts;
  }
  // One launch reads this much as soon as two do.
  constexpr int64_t few_terms = 4096;
  if (size.terms <= few_terms && size.outputs * size.terms <= few_terms * 1024) return 1;
  const int64_t sharing =
      size.is_along_columns ? gpu_block_threads / warp_threads : gpu_block_threads;
  const int64_t threads =
      (size.is_along_columns ? pieces(size.outputs, gpu_lanes) : size.outputs) * sharing;
  const int64_t steps = size.terms / sharing / (size.is_along_columns ? 1 : gpu_lanes);
  if (threads == 0 || 2 * threads > full || steps < 4 * least_steps) return 1;
  return power_of_two(std::min(2 * full / threads, steps / least_steps));
}

}  // namespace sinter::schedulers
