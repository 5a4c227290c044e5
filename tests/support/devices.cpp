#include "tests/support/devices.h"

#include "targets/target.h"

namespace sinter::tests {

bool is_software(Device device) {
  return device.kind() == Device::Kind::vulkan && is_available(device) &&
         !targets::is_accelerator(device);
}

}  // namespace sinter::tests
