#include "schedulers/rules/gpu_loops.h"

#include <bit>

#include "graph/types/dtype.h"
#include "schedulers/rules/gpu_loop_rules.h"

namespace sinter::schedulers {
namespace gpu {

LoopRules::LoopRules(passes::LoweredGroup& group, const DeviceDescription& device, Choices& choices)
    : group_(group),
      kernel_(group.kernel),
      device_(device),
      choices_(choices),
      is_cuda_(device.architecture == Architecture::cuda),
      full_(threads_to_fill(device)),
      result_{.schedule = choose_loop_template(group)},
      schedule_(result_.schedule) {}

ScheduledKernel LoopRules::run() && {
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

bool LoopRules::is_aligned(int axis, int lanes) const {
  return are_loads_aligned(group_, axis, {}, lanes) && are_stores_aligned(group_, axis, lanes);
}

/// Unrolling larger kernels would cost more registers than reading a row again costs time.
bool LoopRules::is_unrollable() const {
  constexpr std::size_t most_instructions = 160;
  return kernel_.instructions.size() <= most_instructions;
}

/// Each further loop body costs lavapipe's compiler more than it gains a GPU that is full anyway.
void LoopRules::choose_steps_together(int usual) {
  schedule_.steps_together =
      is_unrollable() ? choices_.choose("steps_together", is_cuda_ ? usual : 1, {1, 2, 4, 8}) : 1;
}

int LoopRules::choose_threads(int usual, int least) {
  std::vector<int64_t> others;
  for (int threads = least; is_cuda_ && threads <= 1024; threads *= 2) others.push_back(threads);
  schedule_.threads = choices_.choose("threads", is_cuda_ ? usual : gpu_block_threads, others);
  return schedule_.threads;
}

void LoopRules::choose_lanes() {
  const int axis = schedule_.vector_axis;
  schedule_.lanes = group_.dim(axis) == 1 || has_signed_bytes(kernel_) ? 1 : gpu_lanes;
  schedule_.is_packed = is_aligned(axis, gpu_lanes);
  if (is_cuda_ && schedule_.lanes > 1 && moves_halves(kernel_, axis) && !loads_codes(kernel_) &&
      is_aligned(axis, 2 * gpu_lanes))
    schedule_.lanes = choices_.choose("lanes", 2 * gpu_lanes, {gpu_lanes});
}

/// Left alone, the driver's linker takes so many for each thread that too few loads are in flight.
void LoopRules::limit_registers(int registers) {
  constexpr int in_multiprocessor = 64 << 10;
  if (!is_cuda_) return;
  const int blocks = in_multiprocessor / (schedule_.threads * registers);
  schedule_.least_blocks = choices_.choose("least_blocks", blocks, {0});
}

void LoopRules::transposing() {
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

}  // namespace gpu

namespace {

using gpu::pieces;
using passes::Instruction;
using passes::Kernel;
using passes::LoweredGroup;
using std::int64_t;

/// Stacked sums have no compensation.
constexpr int64_t most_stacked_rows = 64;
constexpr int64_t longest_stacked_row = 4096;

}  // namespace

ScheduledKernel schedule_gpu_loops(LoweredGroup& group, const DeviceDescription& device,
                                   Choices& choices) {
  return gpu::LoopRules(group, device, choices).run();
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
  const int64_t full = gpu::threads_to_fill(device);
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
        pieces(size.outputs, int64_t{gpu::usual_steps} * gpu_lanes), gpu_block_threads);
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
