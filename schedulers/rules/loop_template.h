#pragma once

#include "passes/fusion/lowered_group.h"
#include "schedulers/rules/schedule.h"

namespace sinter::schedulers {

/// Picks the template, the vector axis and the loads to transpose for a group with no matrix
/// product, from how its buffers are laid out. The same choice suits CPUs and GPUs.
Schedule choose_loop_template(const passes::LoweredGroup& group);

/// The product of the outer extents, leaving out up to two axes.
Dim outer_points_without(const passes::LoweredGroup& group, int axis,
                         int other_axis = passes::none);

}  // namespace sinter::schedulers
