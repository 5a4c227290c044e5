#pragma once

#include <memory>

#include "targets/target.h"

namespace sinter::targets {

/// Runs graphs in the reference interpreter, with no plan and no cache.
std::unique_ptr<Target> make_reference_target();

}  // namespace sinter::targets
