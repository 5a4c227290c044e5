#include "schedulers/rules/gpu/loops.h"

#include <bit>

#include "graph/types/dtype.h"
#include "schedulers/rules/gpu/loop_rules.h"
#include "schedulers/rules/gpu/vector_product_rules.h"

namespace sinter::schedulers::gpu {

LoopRules::LoopRules(passes::LoweredGroup& group, const DeviceDescription& device, Choices& choices)
    : group_(group),
      kernel_(group.kernel),
      device_(device),
      choices_(choices),
      is_cuda_(device.architecture == Architecture::cuda),
      full_(threads_to_fill(device)) {}

bool LoopRules::is_aligned(int axis, int lanes) const {
  return are_loads_aligned(group_, axis, {}, lanes) && are_stores_aligned(group_, axis, lanes);
}

/// Unrolling larger kernels would cost more registers than reading a row again costs time.
bool LoopRules::is_unrollable() const {
  constexpr std::size_t most_instructions = 160;
  return kernel_.instructions.size() <= most_instructions;
}

/// Each further loop body costs lavapipe's compiler more than it gains a GPU that is full anyway.
int LoopRules::choose_steps_together(int usual) {
  return is_unrollable() ? choices_.choose("steps_together", is_cuda_ ? usual : 1, {1, 2, 4, 8})
                         : 1;
}

int LoopRules::choose_threads(int usual, int least) {
  std::vector<int64_t> others;
  for (int threads = least; is_cuda_ && threads <= 1024; threads *= 2) others.push_back(threads);
  return choices_.choose("threads", is_cuda_ ? usual : gpu_block_threads, others);
}

Vectors LoopRules::choose_vectors(int axis) {
  int lanes = group_.dim(axis) == 1 || has_signed_bytes(kernel_) ? 1 : gpu_lanes;
  if (is_cuda_ && lanes > 1 && moves_halves(kernel_, axis) && !loads_codes(kernel_) &&
      is_aligned(axis, 2 * gpu_lanes))
    lanes = choices_.choose("lanes", 2 * gpu_lanes, {gpu_lanes});
  return {axis, lanes, is_aligned(axis, gpu_lanes)};
}

/// Left alone, the driver's linker takes so many for each thread that too few loads are in flight.
void LoopRules::limit_registers(Block& block, int registers) {
  constexpr int in_multiprocessor = 64 << 10;
  if (!is_cuda_) return;
  const int blocks = in_multiprocessor / (block.threads * registers);
  block.least_blocks = choices_.choose("least_blocks", blocks, {0});
}

namespace {

using passes::Kernel;
using passes::LoweredGroup;

/// Stacked sums have no compensation.
constexpr int64_t most_stacked_rows = 64;
constexpr int64_t longest_stacked_row = 4096;

/// A row of a few colours is too short to share, even though its terms lie side by side.
int axis_to_share(const LoweredGroup& group, int dense_axis) {
  constexpr int short_row = 8;
  constexpr int long_row = 256;
  int best = dense_axis;
  for (int axis = group.kernel.outer_axes; axis < group.kernel.axes(); ++axis) {
    if (ir::estimate(group.dim(axis)) > std::max<int64_t>(ir::estimate(group.dim(best)), long_row))
      best = axis;
  }
  return ir::known_at_most(group.dim(dense_axis), short_row) && !loads_codes(group.kernel)
             ? best
             : dense_axis;
}

class TransposingRules : LoopRules {
 public:
  explicit TransposingRules(const LoopRules& rules) : LoopRules(rules) {}

  ScheduledKernel run(const LoopTemplate& loops) && {
    const int axis = loops.vector_axis;
    const int across = loops.staged_axis;
    const auto is_narrow = [&](passes::ValueId load) { return size_of(kernel_[load].dtype) <= 4; };
    const int element = std::ranges::all_of(loops.staged, is_narrow) ? 4 : 8;
    const auto tile_bytes = [&](int side) { return side * (side + 1) * element + 4; };
    const auto fit = [&](int side) {
      return static_cast<std::size_t>(device_.shared_bytes / tile_bytes(side));
    };
    const int wide = 2 * warp_threads;
    const int lanes = is_cuda_ && moves_halves(kernel_, axis) ? 8 : gpu_lanes;
    std::vector<bool> is_staged(kernel_.instructions.size());
    for (const passes::ValueId load : loops.staged) is_staged[load] = true;
    const bool is_packed =
        loops.staged.size() <= fit(wide) && !has_signed_bytes(kernel_) && is_aligned(axis, lanes) &&
        are_loads_aligned(group_, across, is_staged, lanes) &&
        ir::estimate(group_.dim(axis)) >= wide && ir::estimate(group_.dim(across)) >= wide;
    Transposing schedule{.vector_axis = axis,
                         .lanes = is_packed ? choices_.choose("lanes", lanes, {1, gpu_lanes}) : 1,
                         .staged = loops.staged,
                         .staged_axis = across};
    const int side = schedule.tile_side = schedule.lanes > 1 ? wide : warp_threads;
    schedule.staged.resize(std::min(schedule.staged.size(), fit(side)));
    schedule.block.shared_bytes =
        static_cast<int>(schedule.staged.size()) * (tile_bytes(side) / 8 * 8);
    return launch(schedule, outer_points_without(group_, axis, across) *
                                ir::ceil_divide(group_.dim(axis), side) *
                                ir::ceil_divide(group_.dim(across), side));
  }
};

}  // namespace

ScheduledKernel schedule_loops(LoweredGroup& group, const DeviceDescription& device,
                               Choices& choices) {
  const LoopRules rules(group, device, choices);
  if (std::optional<ScheduledKernel> ordered = schedule_in_order(rules)) return *ordered;
  if (std::optional<ScheduledKernel> product = schedule_vector_product(group, device, choices))
    return *product;
  const LoopTemplate loops = choose_loop_template(group);
  if (std::optional<ScheduledKernel> unrolled = schedule_unrolled(rules, loops)) return *unrolled;
  if (loops.kind == LoopTemplate::Kind::transposing) return TransposingRules(rules).run(loops);
  return loops.kind == LoopTemplate::Kind::rows
             ? schedule_rows(rules, axis_to_share(group, loops.vector_axis))
             : schedule_columns(rules, loops.vector_axis);
}

std::optional<passes::Refusal> refuse_stacked_sums(const LoweredGroup& group,
                                                   const DeviceDescription& device) {
  const Kernel& kernel = group.kernel;
  LoweredGroup copy = group;
  Choices usual;
  const ScheduledKernel scheduled = schedule_loops(copy, device, usual);
  const auto is_indirect = [](const Instruction& step) {
    return step.kind == Instruction::Kind::load && !step.is_plain_load();
  };
  const Rows* rows = std::get_if<Rows>(&scheduled.schedule);
  if (rows == nullptr || rows->resident_steps == 0 ||
      std::ranges::any_of(kernel.instructions, is_indirect))
    return passes::Refusal{"the sums of the columns would not fit in registers beside the rows"};
  if (!ir::known_at_most(group.dim(kernel.outer_axes - 1), most_stacked_rows) ||
      ir::estimate(scheduled.tasks) < device.workers)
    return passes::Refusal{"the sums of the columns would leave too few blocks"};
  return std::nullopt;
}

int64_t reduction_parts(const passes::ReductionSize& size, const DeviceDescription& device) {
  const int64_t full = threads_to_fill(device);
  // A second launch costs about as much as this many steps of a thread.
  constexpr int64_t least_steps = 16;
  if (size.is_running && !size.is_along_columns) {
    // A block goes through this many in the time of two further launches.
    constexpr int64_t short_line = 8192;
    const int64_t parts = 2 * full / gpu_block_threads / std::max<int64_t>(size.outputs, 1);
    return parts < 8 || size.terms <= short_line ? 1 : parts;
  }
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
  const bool are_known_columns = size.is_along_columns && !size.are_outputs_guessed;
  // One launch reads this much as soon as two do.
  constexpr int64_t few_terms = 4096;
  if (size.terms <= few_terms &&
      size.outputs * size.terms <= few_terms * (are_known_columns ? 32 : 1024))
    return 1;
  const int64_t sharing =
      size.is_along_columns ? gpu_block_threads / warp_threads : gpu_block_threads;
  const int64_t threads =
      (size.is_along_columns ? pieces(size.outputs, gpu_lanes) : size.outputs) * sharing;
  const int64_t steps = size.terms / sharing / (size.is_along_columns ? 1 : gpu_lanes);
  if (threads == 0 || 2 * threads > full || steps < 4 * least_steps) return 1;
  // Columns that are too few for all multiprocessors even then take shorter parts.
  const bool is_scarce = are_known_columns && threads * (steps / least_steps) < full;
  return power_of_two(
      std::min(2 * full / threads, steps / (is_scarce ? usual_steps : least_steps)));
}

}  // namespace sinter::schedulers::gpu
