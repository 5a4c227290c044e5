#pragma once

#include "schedulers/codegen/gpu/templates.h"

namespace sinter::codegen::gpu {

/// The threads that share a row. Their number is a power of two, and the same in a whole launch.
struct Team {
  const Thread& thread;
  Value size;
  Value place;
};

/// Leaves the row's total in each of its threads: within a warp by exchanges, and across warps
/// through shared memory, of which reduction number `turn` has its own part.
Partial join_threads(const Team& team, const Accumulator& accumulator, int turn);

}  // namespace sinter::codegen::gpu
