#include "schedulers/rules/cpu/sliding.h"

#include <algorithm>

#include "passes/fusion/kernel_analysis.h"

namespace sinter::schedulers::cpu {
namespace {

using passes::Instruction;
using passes::Kernel;
using passes::LoweredGroup;
using passes::ValueId;

constexpr int most_taps = 32;
constexpr int longest_slide = 4;
/// They are summed in one run, as those of a piece of a matrix product are.
constexpr int most_window_terms = 256;

/// The term of the kernel's only reduction, if that is a sum of products.
const Instruction* only_product_of(const Kernel& kernel) {
  if (passes::count_accumulators(kernel) != 1 ||
      std::ranges::count(kernel.stores, passes::Store::Level::outer, &passes::Store::level) !=
          std::ssize(kernel.stores))
    return nullptr;
  const Instruction& sum = *std::ranges::find_if(kernel.instructions, &Instruction::accumulates);
  if (sum.kind != Instruction::Kind::reduce || sum.reduction != ir::Reduction::sum) return nullptr;
  const Instruction& term = kernel[sum.operands[0]];
  return term.op == ir::Op::dot_bytes || (term.op == ir::Op::multiply && term.dtype == f32)
             ? &term
             : nullptr;
}

/// Whether a step along `coarse` does to `value` what `steps` along `fine` do, and all its loads
/// have neighbouring channels.
bool slides(const LoweredGroup& group, ValueId value, int coarse, int fine, int steps) {
  const Kernel& kernel = group.kernel;
  std::vector<bool> is_needed(value + 1);
  is_needed[value] = true;
  for (ValueId id = value; id >= 0; --id) {
    if (!is_needed[id]) continue;
    const passes::Address& address = kernel[id].address;
    const Dim across = group.stride_along(address, kernel.outer_axes - 1);
    if (address.is_computed() || (across != 0 && across != 1) ||
        group.stride_along(address, coarse) != group.stride_along(address, fine) * steps)
      return false;
    kernel[id].for_each_source([&](ValueId source) { is_needed[source] = true; });
  }
  return true;
}

std::optional<Sliding> find_window(const LoweredGroup& group, const Instruction& term) {
  const Kernel& kernel = group.kernel;
  const int line_axis = kernel.outer_axes - 2;
  const std::vector<passes::AxisSet> varying = passes::varying_axes(kernel);
  const auto moves = [&](int side) {
    return (varying[term.operands[side]] & passes::axis_bit(line_axis)) != 0;
  };
  const int side = moves(0) ? 0 : 1;
  if (moves(0) == moves(1) ||
      (varying[term.operands[1 - side]] & passes::axis_bit(line_axis + 1)) == 0)
    return std::nullopt;
  for (int axis = kernel.outer_axes; axis < kernel.axes(); ++axis) {
    const auto taps = static_cast<int>(group.dim(axis).value());
    for (int stride = 1; taps <= most_taps && stride < std::min(taps, longest_slide + 1);
         ++stride) {
      if (slides(group, term.operands[side], line_axis, axis, stride))
        return Sliding{.image_side = side, .tap_axis = axis, .taps = taps, .stride = stride};
    }
    for (int dilation = 2; taps * dilation <= most_taps && dilation <= longest_slide; ++dilation) {
      if (slides(group, term.operands[side], axis, line_axis, dilation))
        return Sliding{.image_side = side, .tap_axis = axis, .taps = taps, .dilation = dilation};
    }
  }
  return std::nullopt;
}

/// What is left over goes one at a time, which takes about twice as long.
int positions_together(std::int64_t lines) {
  constexpr int most = 8;
  const auto time = [&](int count) { return lines / count * (count + 2) + lines % count * 3; };
  return std::ranges::min({most, most - 1, most - 2, most - 3, most - 4}, {}, time);
}

}  // namespace

std::optional<ScheduledKernel> schedule_sliding(LoweredGroup& group, const Machine& machine,
                                                Choices& choices) {
  const Kernel& kernel = group.kernel;
  const Instruction* term = only_product_of(kernel);
  const Dim terms = group.points(kernel.outer_axes, kernel.axes());
  const int line_axis = kernel.outer_axes - 2;
  if (term == nullptr || line_axis < 0 || !terms.is_constant() || terms == 0 ||
      terms.value() > most_window_terms ||
      ir::estimate(group.dim(line_axis + 1)) < machine.lanes / 2)
    return std::nullopt;
  std::optional<Sliding> schedule = find_window(group, *term);
  if (!schedule) return std::nullopt;

  const Dim lines = group.dim(line_axis);
  const Dim channels = group.dim(line_axis + 1);
  schedule->lanes = machine.lanes;
  schedule->together =
      choices.choose("together", positions_together(ir::estimate(lines)), {4, 7, 8});
  const Dim strip = even_span(channels, ir::ceil_divide(channels, 512), machine.lanes);
  const Dim task_lines = schedule->together * choices.choose("lines", 8, {2, 32});
  schedule->strip_length = {group.add_scalar(strip)};
  schedule->task_lines = {group.add_scalar(task_lines)};
  return ScheduledKernel{
      .schedule = *schedule,
      .tasks = group.points(0, line_axis) * ir::ceil_divide(lines, task_lines) *
               ir::ceil_divide(channels, strip),
      .grain = grain_for(min(lines, task_lines) * strip * (terms * 2 + cost_of_a_point(kernel)))};
}

}  // namespace sinter::schedulers::cpu
