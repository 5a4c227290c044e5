#pragma once

#include "schedulers/rules/cpu/machine.h"
#include "schedulers/rules/loop_template.h"

namespace sinter::schedulers::cpu {

/// For a kernel with short loops, small strides or gathers, unless `usual` serves it as well.
std::optional<ScheduledKernel> schedule_unrolled(passes::LoweredGroup& group,
                                                 const LoopTemplate& usual, const Machine& machine,
                                                 Choices& choices);

}  // namespace sinter::schedulers::cpu
