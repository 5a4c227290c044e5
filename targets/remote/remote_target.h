#pragma once

#include "passes/split_preparation.h"
#include "targets/run/device_family.h"

namespace sinter::targets::remote {

extern const DeviceFamily family;

/// Those of the device behind its server.
passes::WeightForms weight_forms(int index);

}  // namespace sinter::targets::remote
