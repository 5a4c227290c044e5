#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "passes/fusion/kernel.h"

/// Facts about a kernel that both the scheduling rules and the code generator need. They are in a
/// header because the generator links nothing of the library.
namespace sinter::passes {

/// Bit i stands for axis i.
using AxisSet = std::uint64_t;

constexpr AxisSet axis_bit(int axis) {
  return AxisSet{1} << axis;
}
inline AxisSet inner_axes_of(const Kernel& kernel) {
  return axis_bit(kernel.axes()) - axis_bit(kernel.outer_axes);
}

/// For each value, the axes along which it varies.
inline std::vector<AxisSet> varying_axes(const Kernel& kernel) {
  std::vector<AxisSet> varying;
  for (const Instruction& instruction : kernel.instructions) {
    AxisSet axes = 0;
    instruction.for_each_source([&](ValueId source) { axes |= varying[source]; });
    for (const Address::Term& term : instruction.address.terms) {
      if (term.axis != none) axes |= axis_bit(term.axis);
    }
    if (instruction.kind == Instruction::Kind::running) axes |= inner_axes_of(kernel);
    varying.push_back(instruction.is_reduction() ? axes & ~inner_axes_of(kernel) : axes);
  }
  return varying;
}

enum class Access : std::uint8_t { invariant, dense, scattered };

/// How `address` moves along `axis`.
inline Access access_along(const Address& address, int axis, const std::vector<AxisSet>& varying) {
  Access access = Access::invariant;
  for (const Address::Term& term : address.terms) {
    if (term.value != none && (varying[term.value] & axis_bit(axis)) != 0) return Access::scattered;
    if (term.axis == axis) access = term.stride == none ? Access::dense : Access::scattered;
  }
  return access;
}

/// The load that `value` is chiefly made from, found through first operands. Otherwise whatever
/// instruction they end at.
inline const Instruction& source_of(const Kernel& kernel, ValueId value) {
  while (kernel[value].kind == Instruction::Kind::elementwise)
    value = kernel[value].operands[kernel[value].op == ir::Op::select ? 1 : 0];
  return kernel[value];
}

inline Access access_of(const Kernel& kernel, ValueId value, int axis) {
  return access_along(source_of(kernel, value).address, axis, varying_axes(kernel));
}

/// Whether `value` is scattered along `axis` but dense along `other_axis`.
inline bool lies_across(const Kernel& kernel, ValueId value, int axis, int other_axis) {
  return access_of(kernel, value, axis) == Access::scattered &&
         access_of(kernel, value, other_axis) == Access::dense;
}

/// One run through the inner axes.
struct Sweep {
  std::vector<ValueId> reductions;
  /// Inner stores all go in the last sweep, which is what makes it safe to write in place.
  bool stores = false;
};

/// The fewest sweeps in which each reduction comes after those that it needs.
inline std::vector<Sweep> sweeps_of(const Kernel& kernel) {
  std::vector<Sweep> sweeps;
  std::vector<std::size_t> sweeps_before;
  for (const Instruction& instruction : kernel.instructions) {
    std::size_t needed = 0;
    instruction.for_each_source(
        [&](ValueId source) { needed = std::max(needed, sweeps_before[source]); });
    if (instruction.accumulates()) {
      sweeps.resize(std::max(sweeps.size(), needed + 1));
      sweeps[needed].reductions.push_back(static_cast<ValueId>(sweeps_before.size()));
    }
    sweeps_before.push_back(instruction.is_reduction() ? needed + 1 : needed);
  }
  bool has_inner_store = false;
  for (const Store& store : kernel.stores) {
    if (store.level != Store::Level::inner) continue;
    has_inner_store = true;
    sweeps.resize(std::max(sweeps.size(), sweeps_before[store.value] + 1));
  }
  if (has_inner_store) sweeps.back().stores = true;
  return sweeps;
}

/// The values that `sweep` computes at each step, short of those for which `is_known` holds.
std::vector<bool> values_in(const Kernel& kernel, const Sweep& sweep, const auto& is_known) {
  std::vector<bool> needed(kernel.instructions.size());
  const auto need = [&](ValueId value) { needed[value] = true; };
  for (const ValueId reduction : sweep.reductions) kernel[reduction].for_each_source(need);
  for (const Store& store : kernel.stores) {
    if (sweep.stores && store.level == Store::Level::inner) need(store.value);
  }
  for (auto value = static_cast<ValueId>(needed.size()) - 1; value >= 0; --value) {
    if (!needed[value]) continue;
    if (kernel[value].is_reduction() || is_known(value)) {
      needed[value] = false;
    } else {
      kernel[value].for_each_source(need);
    }
  }
  return needed;
}

/// In additions, as the op table counts them.
inline int cost_of(const Instruction& instruction) {
  switch (instruction.kind) {
    case Instruction::Kind::scalar: return 0;
    case Instruction::Kind::quotient:
    case Instruction::Kind::remainder:
      return instruction.operands.size() > 1 ? 1 : ir::info(ir::Op::fmod).cost;
    case Instruction::Kind::elementwise: return ir::info(instruction.op).cost;
    default: return 1;
  }
}

inline int count_reductions(const Kernel& kernel) {
  return static_cast<int>(
      std::count_if(kernel.instructions.begin(), kernel.instructions.end(),
                    [](const Instruction& step) { return step.is_reduction(); }));
}

inline int count_accumulators(const Kernel& kernel) {
  return static_cast<int>(std::ranges::count_if(kernel.instructions, &Instruction::accumulates));
}

inline bool has_stacked_sums(const Kernel& kernel) {
  return std::ranges::count(kernel.instructions, Instruction::Kind::stacked, &Instruction::kind) >
         0;
}

inline ValueId find_dot(const Kernel& kernel) {
  const auto found =
      std::find_if(kernel.instructions.begin(), kernel.instructions.end(),
                   [](const Instruction& step) { return step.kind == Instruction::Kind::dot; });
  return found == kernel.instructions.end()
             ? none
             : static_cast<ValueId>(found - kernel.instructions.begin());
}

/// Whether it is a product of u32 that each hold two bf16 terms, the first in the low half. Only
/// the CPU's rules make such a kernel.
inline bool multiplies_pairs(const Kernel& kernel) {
  const ValueId dot = find_dot(kernel);
  return dot != none && kernel[kernel[dot].operands[0]].dtype == u32 &&
         kernel[kernel[dot].operands[1]].dtype == u32;
}

/// Whether it has words, or a product whose left operand is quantized like a weight.
inline bool multiplies_bytes(const Kernel& kernel) {
  return std::ranges::any_of(kernel.instructions, [&](const Instruction& step) {
    if (step.kind != Instruction::Kind::dot) return step.op == ir::Op::dot_bytes;
    return step.dtype == i32 || kernel[step.operands[0]].op == ir::Op::multiply;
  });
}

}  // namespace sinter::passes
