#include "schedulers/rules/cpu/machine.h"

#include "passes/fusion/kernel_analysis.h"

namespace sinter::schedulers::cpu {

Machine::Machine(const DeviceDescription& device)
    : workers(device.workers),
      cache_bytes(device.cache_bytes),
      architecture(device.architecture),
      dots(device.dots) {
  if (architecture == Architecture::x86_64_avx2) lanes = 8;
  if (architecture == Architecture::x86_64_avx512) lanes = 16;
  if (architecture == Architecture::x86_64_avx512 || architecture == Architecture::aarch64)
    registers = 32;
}

int cost_of_a_point(const passes::Kernel& kernel) {
  constexpr int memory_access_cost = 3;
  int cost = memory_access_cost * static_cast<int>(kernel.buffers.size());
  for (const passes::Instruction& instruction : kernel.instructions)
    cost += passes::cost_of(instruction);
  return cost;
}

bool has_long_chains(const passes::Kernel& kernel) {
  return std::ranges::any_of(kernel.instructions, [](const passes::Instruction& step) {
    return step.kind == passes::Instruction::Kind::elementwise && step.dtype == f32 &&
           ir::info(step.op).domain == ir::Domain::floating &&
           passes::cost_of(step) >= ir::info(ir::Op::exp).cost;
  });
}

Dim grain_for(const Dim& work_of_a_task) {
  // Less work than this is done sooner than another thread starts on it.
  constexpr std::int64_t work_for_a_thread = 200'000;
  return ir::ceil_divide(work_for_a_thread, max(work_of_a_task, 1));
}

Dim even_span(const Dim& extent, const Dim& pieces, int multiple) {
  return max(ir::round_up(ir::ceil_divide(extent, max(pieces, 1)), multiple), multiple);
}

}  // namespace sinter::schedulers::cpu
