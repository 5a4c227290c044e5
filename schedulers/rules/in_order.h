#pragma once

#include <optional>

#include "passes/fusion/kernel_analysis.h"
#include "passes/fusion/lowered_group.h"

/// What the rules and the templates of all devices need to know of scans and scatters.
namespace sinter::schedulers {

inline passes::ValueId find_running(const passes::Kernel& kernel) {
  const auto found = std::ranges::find(kernel.instructions, passes::Instruction::Kind::running,
                                       &passes::Instruction::kind);
  return found == kernel.instructions.end()
             ? passes::none
             : static_cast<passes::ValueId>(found - kernel.instructions.begin());
}

/// Whether a `running` instruction starts again at each part, which only a scan's template can do.
inline bool has_parts(const passes::Instruction& running) {
  return running.operands.size() > 1;
}

/// Whether it is a scatter whose updates may collide.
inline bool scatters_in_order(const passes::Kernel& kernel) {
  return kernel.steps == passes::none && kernel.stores.size() == 1 &&
         kernel.stores[0].level == passes::Store::Level::inner &&
         kernel.stores[0].guard != passes::none;
}

/// For a scatter that accumulates: the instruction whose operands are the old value and the update.
inline const passes::Instruction* combination_of(const passes::Kernel& kernel) {
  const passes::Store& store = kernel.stores[0];
  const passes::Instruction& last = kernel[store.value];
  if (last.kind != passes::Instruction::Kind::elementwise) return nullptr;
  const passes::Instruction& old = kernel[last.operands[0]];
  return old.kind == passes::Instruction::Kind::load && old.argument == store.buffer ? &last
                                                                                     : nullptr;
}

/// Whether neighbouring points of the last outer axis take equally many steps.
inline bool share_their_steps(const passes::Kernel& kernel) {
  return (passes::varying_axes(kernel)[kernel.steps] & passes::axis_bit(kernel.outer_axes - 1)) ==
         0;
}

/// If the group is a running reduction whose vectors had best run along its axis: the parts of a
/// line. Along one shorter than `least_length`, most lanes would be idle.
std::optional<Dim> parts_of_scan(const passes::LoweredGroup& group, std::int64_t least_length);

}  // namespace sinter::schedulers
