#include <algorithm>
#include <array>

#include "graph/support/fail.h"
#include "graph/support/fork.h"
#include "schedulers/rules/device_rules.h"
#include "targets/cpu/cpu_target.h"
#include "targets/cuda/cuda_target.h"
#include "targets/host/host_memory.h"
#include "targets/reference/reference_target.h"
#include "targets/remote/remote_target.h"
#include "targets/target.h"
#include "targets/vulkan/vulkan_target.h"

namespace sinter::targets {
namespace {

#if SINTER_HAS_CUDA
constexpr const DeviceFamily* cuda_family = &cuda::family;
#else
template <class Result, class... Arguments>
Result without_cuda(Arguments... /*arguments*/) {
  fail("this build of Sinter left out the CUDA target, which needs CUDA Toolkit 12 or later");
}
constexpr DeviceFamily cuda_left_out{.kind = Device::Kind::cuda,
                                     .target = without_cuda<Target&, int>,
                                     .describe = without_cuda<schedulers::DeviceDescription, int>,
                                     .summary = without_cuda<std::string, int>,
                                     .count = without_cuda<int>,
                                     .adopt_context = without_cuda<void, void*>,
                                     .library_architecture = schedulers::Architecture::cuda};
constexpr const DeviceFamily* cuda_family = &cuda_left_out;
#endif

/// In the order in which they are listed, and tried for the best device.
constexpr std::array families{&cpu_family, cuda_family, &vulkan::family, &reference_family,
                              &remote::family};
static_assert(families.size() == ir::device_traits.size());

/// A driver's threads and its hold on the device do not pass to a child of `fork`.
void refuse_inherited_driver(Device::Kind kind) {
  static constinit std::array<FirstUse, families.size()> first_uses;
  if (first_uses.at(static_cast<std::size_t>(kind)).is_in_this_process()) return;
  fail("its driver was started before this process was forked; fork first, or start a new program");
}

template <class Result>
Result ask(Device device, Result (*DeviceFamily::*question)(int)) {
  const DeviceFamily& family = family_of(device);
  if (ir::traits_of(device).is_on_host) return (family.*question)(device.index());
  try {
    refuse_inherited_driver(device.kind());
    return (family.*question)(device.index());
  } catch (const Error& error) {
    fail("cannot use device {}: {}", device, error.what());
  }
}

int count_of(const DeviceFamily& family) try {
  if (family.count == nullptr) return 1;
  refuse_inherited_driver(family.kind);
  return family.count();
} catch (const Error&) {
  return 0;
}

}  // namespace

const DeviceFamily& family_of(Device device) {
  for (const DeviceFamily* family : families) {
    if (family->kind == device.kind()) return *family;
  }
  fail("there is no kind of device with the number {}", static_cast<int>(device.kind()));
}

Target& target_for(Device device) {
  return ask(device, &DeviceFamily::target);
}

schedulers::DeviceDescription describe(Device device) {
  return ask(device, &DeviceFamily::describe);
}

bool is_available(Device device) try {
  const ir::DeviceTraits& traits = ir::traits_of(device);
  if (traits.is_remote) {
    target_for(device);
  } else if (!traits.is_on_host) {
    family_of(device).describe(device.index());
  }
  return true;
} catch (const Error&) {
  return false;
}

bool is_accelerator(Device device) {
  const DeviceFamily& family = family_of(device);
  return family.is_accelerator != nullptr && ask(device, &DeviceFamily::is_accelerator);
}

std::vector<Device> all_devices() {
  std::vector<Device> devices;
  for (const DeviceFamily* family : families) {
    if (ir::traits_of(Device(family->kind)).is_remote) continue;
    for (int index = 0; index < std::max(count_of(*family), 1); ++index)
      devices.emplace_back(family->kind, index);
  }
  return devices;
}

Device best_device() {
  for (const DeviceFamily* family : families) {
    const Device device(family->kind);
    if (family->is_accelerator != nullptr && targets::is_available(device) &&
        family->is_accelerator(0)) {
      return device;
    }
  }
  return Device::cpu();
}

passes::WeightForms weight_forms_for(Device device) {
  if (ir::traits_of(device).is_remote) return remote::weight_forms(device.index());
  if (!ir::traits_of(device).has_plans) return {};
  const schedulers::DeviceDescription description = describe(device);
  return {schedulers::rules_for(description)->layout(), description.bf16_products};
}

ir::StoragePtr transfer(const ir::StoragePtr& storage, Device device) {
  const bool to_host = ir::traits_of(device).is_on_host;
  if (to_host ? storage->is_on_host() : storage->device() == device) return storage;
  ir::StoragePtr on_host = storage;
  if (!storage->is_on_host()) {
    on_host = allocate_pooled(storage->bytes());
    target_for(storage->device())
        .download(*storage,
                  {static_cast<std::byte*>(on_host->address_to_fill()), on_host->bytes()});
  }
  if (to_host) return on_host;
  return target_for(device).upload(
      {static_cast<const std::byte*>(on_host->peek().get()), on_host->bytes()});
}

}  // namespace sinter::targets
