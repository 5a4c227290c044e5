#pragma once

#include <vector>

#include "passes/split_preparation.h"
#include "targets/run/device_family.h"

/// The registry of devices. All that lies above their folders reaches them through it.
namespace sinter::targets {

const DeviceFamily& family_of(Device device);

/// Throws, naming the cause, if the device is not present or the build left it out.
Target& target_for(Device device);
bool is_available(Device device);
/// What the schedulers are told about `device`. Throws for one that has no plans.
schedulers::DeviceDescription describe(Device device);
/// Whether it computes on anything but the host's processors.
bool is_accelerator(Device device);
passes::WeightForms weight_forms_for(Device device);

/// With one of each kind that has none, so that there is a place to say why.
std::vector<Device> all_devices();
/// The first accelerator that is available, and otherwise the CPU.
Device best_device();

/// `storage` itself if `device` can use it as it is, and otherwise a copy there.
ir::StoragePtr transfer(const ir::StoragePtr& storage, Device device);

}  // namespace sinter::targets
