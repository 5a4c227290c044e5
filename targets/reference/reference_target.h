#pragma once

#include "targets/run/device_family.h"

namespace sinter::targets {

/// Runs graphs in the reference interpreter, with no plan and no cache.
extern const DeviceFamily reference_family;

}  // namespace sinter::targets
