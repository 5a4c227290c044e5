#pragma once

#include <optional>

#include "schedulers/rules/cpu/machine.h"

namespace sinter::schedulers::cpu {

/// The schedule for `group`, if it is a depthwise convolution with its channels last.
std::optional<ScheduledKernel> schedule_sliding(passes::LoweredGroup& group, const Machine& machine,
                                                Choices& choices);

}  // namespace sinter::schedulers::cpu
