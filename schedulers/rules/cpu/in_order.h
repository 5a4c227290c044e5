#pragma once

#include "schedulers/rules/cpu/machine.h"

namespace sinter::schedulers::cpu {

/// For scans along rows, scatters of single elements, and kernels that count their own steps.
std::optional<ScheduledKernel> schedule_in_order(passes::LoweredGroup& group,
                                                 const Machine& machine);

}  // namespace sinter::schedulers::cpu
