#pragma once

#include "schedulers/rules/device_rules.h"

/// What the rules for each of the CPU's templates share.
namespace sinter::schedulers::cpu {

struct Machine {
  int workers = 1;
  int lanes = 4;  ///< Of f32 in a register.
  int registers = 16;
  std::int64_t cache_bytes = 0;
  Architecture architecture = Architecture::x86_64;
  Dots dots = Dots::none;

  explicit Machine(const DeviceDescription& device);
};

/// Whether it has math functions, whose steps wait for each other unless two vectors take turns.
bool has_long_chains(const passes::Kernel& kernel);

/// In additions.
int cost_of_a_point(const passes::Kernel& kernel);

/// The fewest tasks that are worth handing to a thread, if each is this many additions.
Dim grain_for(const Dim& work_of_a_task);

/// The length of each of `pieces` about equal pieces of `extent`.
Dim even_span(const Dim& extent, const Dim& pieces, int multiple);

}  // namespace sinter::schedulers::cpu
