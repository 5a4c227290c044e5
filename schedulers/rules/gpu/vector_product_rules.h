#pragma once

#include <optional>

#include "schedulers/rules/device_rules.h"

namespace sinter::schedulers::gpu {

bool is_vector_product(const passes::LoweredGroup& group, const DeviceDescription& device);
/// Any other template would compute a reduction that all rows share again for each of them.
std::optional<passes::Refusal> refuse_shared_reductions(const passes::LoweredGroup& group,
                                                        const DeviceDescription& device);
std::optional<ScheduledKernel> schedule_vector_product(passes::LoweredGroup& group,
                                                       const DeviceDescription& device,
                                                       Choices& choices);

}  // namespace sinter::schedulers::gpu
