#pragma once

#include "targets/run/device_family.h"

namespace sinter::targets::cuda {

extern const DeviceFamily family;

}  // namespace sinter::targets::cuda
