#pragma once

#include <sinter/device.h>

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

namespace sinter::ir {

/// What is true of every device of one kind. Code outside a device's own folder asks these, and
/// never which kind it has.
struct DeviceTraits {
  Device::Kind kind = Device::Kind::cpu;
  std::string_view name;
  /// There may be several, named like "cuda:1".
  bool is_numbered = false;
  /// It is named by an address, and its number stands for that in this process.
  bool is_remote = false;
  /// Its memory is the host's, which all such devices share.
  bool is_on_host = false;
  /// Otherwise it interprets graphs, or sends them on.
  bool has_plans = true;
  /// Its products read stored weights from packed forms.
  bool packs_weights = false;
  /// It can queue its work on a stream of the caller's.
  bool borrows_streams = false;
  /// Its `DLDeviceType`, if other code can address its memory. Otherwise 0.
  int dlpack_type = 0;
  /// What its kernels need of a tensor's address, beyond the alignment of the elements.
  std::size_t alignment = 1;
};

/// In the order of `Device::Kind`. targets/registry.cpp has the code for each.
inline constexpr std::array device_traits{
    DeviceTraits{.kind = Device::Kind::cpu,
                 .name = "cpu",
                 .is_on_host = true,
                 .packs_weights = true,
                 .dlpack_type = 1},
    DeviceTraits{.kind = Device::Kind::cuda,
                 .name = "cuda",
                 .is_numbered = true,
                 .borrows_streams = true,
                 .dlpack_type = 2,
                 .alignment = 16},
    DeviceTraits{.kind = Device::Kind::reference,
                 .name = "reference",
                 .is_on_host = true,
                 .has_plans = false,
                 .dlpack_type = 1},
    DeviceTraits{
        .kind = Device::Kind::vulkan, .name = "vulkan", .is_numbered = true, .alignment = 16},
    DeviceTraits{
        .kind = Device::Kind::remote, .name = "remote", .is_remote = true, .has_plans = false}};

/// Throws for a number that is no kind.
constexpr const DeviceTraits& traits_of(Device device) {
  return device_traits.at(static_cast<std::size_t>(device.kind()));
}

/// The "HOST:PORT" of a remote device.
std::string address_of(Device device);

}  // namespace sinter::ir
