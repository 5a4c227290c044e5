#pragma once

#include <functional>

#include "targets/plan/plan.h"

namespace sinter::targets {

/// Finds runs of launches that do not depend on each other and share few kernels, such as an
/// optimizer's updates, and marks them to be launched from tables. `can_join` tells whether a
/// launch may, and `table_kernel` gives the form of a kernel that takes a table.
void join_launches(std::vector<Step>& steps,
                   const std::function<bool(const KernelLaunch&)>& can_join,
                   const std::function<int(int)>& table_kernel);

}  // namespace sinter::targets
