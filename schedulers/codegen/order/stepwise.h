#pragma once

#include "schedulers/codegen/evaluator.h"

namespace sinter::codegen {

/// All that a kernel does at one vector of its outer points, where it says how many steps those
/// take. The loads of `together` steps are in flight at a time.
void take_own_steps(const KernelContext& context, const Point& point, int together);

}  // namespace sinter::codegen
