#pragma once

#include <optional>

#include "schedulers/rules/cpu/machine.h"

namespace sinter::schedulers::cpu {

/// The schedule for `group`, if it multiplies vectors by quantized weights.
///
/// The vector axis runs over the weights' rows, of which a task covers `span`, `tile_rows` at a
/// time. Memory is asked for `tile` bytes ahead. From `row_span` on, each product has a scalar: the
/// logarithm of the runs that share a scale.
std::optional<ScheduledKernel> schedule_unpacking(passes::LoweredGroup& group,
                                                  const Machine& machine, Choices& choices);

}  // namespace sinter::schedulers::cpu
