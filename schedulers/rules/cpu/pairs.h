#pragma once

#include "schedulers/rules/cpu/machine.h"

namespace sinter::schedulers::cpu {

/// A product of bf16 as one of half the depth, whose terms are words of two
/// (`passes::multiplies_pairs`). Templates treat a word as they do an f32. Gives nothing unless
/// both operands are read from memory, and the machine multiplies pairs or the weights lie in
/// pairs.
std::optional<passes::LoweredGroup> in_pairs(const passes::LoweredGroup& group,
                                             const Machine& machine);

}  // namespace sinter::schedulers::cpu
