#pragma once

#include <optional>

#include "schedulers/rules/device_rules.h"

/// Products of f16 or bf16 on CUDA's tensor cores. Their operands may be windows, or quantized
/// weights, which are then rounded to the half type of the other operand.
namespace sinter::schedulers::gpu {

bool suits_tensor_cores(const passes::LoweredGroup& group, const DeviceDescription& device);
/// Whether it has so few rows that it takes as long as reading its right operand does.
bool is_thin_product(const passes::LoweredGroup& group, const DeviceDescription& device);

/// For a group that suits them.
ScheduledKernel schedule_on_tensor_cores(const passes::LoweredGroup& group,
                                         const DeviceDescription& device, Choices& choices);

}  // namespace sinter::schedulers::gpu
