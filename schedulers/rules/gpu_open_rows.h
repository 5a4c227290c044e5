#pragma once

#include "passes/fusion/lowered_group.h"
#include "schedulers/rules/schedule.h"

namespace sinter::schedulers {

/// Makes a GPU's row reduction, which was scheduled for its longest row with `most_sharing`
/// threads, suit the `length` of each call. Gives how many threads then share a row. With
/// `short_steps`, aligned rows of at most that many vectors a thread get a body of their own.
Dim fit_to_open_rows(passes::LoweredGroup& group, Schedule& schedule, const Dim& length,
                     int most_sharing, int short_steps);

}  // namespace sinter::schedulers
