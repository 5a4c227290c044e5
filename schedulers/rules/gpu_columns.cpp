#include <bit>

#include "graph/types/dtype.h"
#include "schedulers/rules/gpu_loop_rules.h"

namespace sinter::schedulers::gpu {

Dim LoopRules::outer_vectors() const {
  return outer_points_without(group_, schedule_.vector_axis) *
         ir::ceil_divide(group_.dim(schedule_.vector_axis), schedule_.lanes);
}

/// A thread would otherwise wait for memory at each update of a long list, as in the gradient of
/// an embedding.
bool LoopRules::shared_scatter() {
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

int LoopRules::bytes_to_join() const {
  int bytes = 4;
  for (const Instruction& step : kernel_.instructions) {
    if (step.kind != Instruction::Kind::reduce) continue;
    bytes =
        std::max(bytes, ir::gives_position(step.reduction) ? accumulator_bytes
                                                           : static_cast<int>(size_of(step.dtype)));
  }
  return bytes * schedule_.lanes;
}

/// Also pointwise kernels, in which no threads share anything.
void LoopRules::columns() {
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
  int64_t usual = power_of_two_from(wanted, most);
  // Little more than a sum: its threads have registers for twice the loads.
  const bool is_long = length / usual >= 32 && kernel_.instructions.size() <= 8;
  const bool is_guarded = std::ranges::any_of(
      kernel_.instructions, [](const Instruction& step) { return step.guard != none; });
  const bool needs_half_the_threads = !is_guarded && is_cuda_ && is_long && schedule_.is_packed &&
                                      usual > 1 && count * usual >= full_ * 7 / 8;
  if (needs_half_the_threads) usual /= 2;
  const int64_t chosen =
      choices_.choose("sharing", usual,
                      {std::max<int64_t>(usual / 4, 1), std::max<int64_t>(usual / 2, 1),
                       std::min(2 * usual, 2 * most)});
  // A call with more columns than was guessed fills the GPU with fewer layers.
  const Dim sharing = vectors.is_constant() ? Dim(chosen) : threads_for(full_, vectors, chosen);
  // A kernel with much arithmetic has no registers to spare, and hides its loads behind that.
  const bool is_light = kernel_.instructions.size() <= 32;
  const bool has_steps = length / chosen >= usual_steps;
  choose_steps_together(needs_half_the_threads || (is_long && schedule_.lanes > gpu_lanes)
                            ? 2 * usual_steps
                        : is_light && has_steps ? usual_steps
                                                : 1);
  if (is_cuda_ && !schedule_.is_packed && schedule_.lanes > 1 && has_steps && is_light)
    speed_up_unpacked_columns();
  schedule_.span = group_.add_scalar(sharing);
  result_.scratch_bytes = schedule_.threads * bytes_to_join();
  result_.tasks = sharing.is_constant() ? ir::ceil_divide(vectors, schedule_.threads / sharing)
                                        : ir::ceil_divide(vectors * sharing, schedule_.threads);
}

void LoopRules::speed_up_unpacked_columns() {
  const Dim is_packed = 1 - misalignment(group_, schedule_.vector_axis, schedule_.lanes);
  if (!is_packed.is_constant()) {
    schedule_.special_bodies.push_back(
        {.is_packed = true, .steps_together = schedule_.steps_together});
    schedule_.body = group_.add_scalar(is_packed);
  }
  constexpr int for_each_reduction = 64;
  if (bytes_to_join() <= 4 * schedule_.lanes)
    limit_registers(for_each_reduction * count_reductions(kernel_));
}

}  // namespace sinter::schedulers::gpu
