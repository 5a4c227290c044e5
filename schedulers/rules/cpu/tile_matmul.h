#pragma once

#include "schedulers/rules/cpu/machine.h"

namespace sinter::schedulers::cpu {

/// For a product of words, on a machine with AMX.
std::optional<ScheduledKernel> schedule_tile_matmul(passes::LoweredGroup& group,
                                                    const Machine& machine, Choices& choices);

}  // namespace sinter::schedulers::cpu
