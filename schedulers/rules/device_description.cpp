#include "schedulers/rules/device_description.h"

#include "schedulers/rules/libraries.h"

namespace sinter::schedulers {

void hash_into(Hasher& hasher, const DeviceDescription& device) {
  hasher.add_all(device.architecture, device.workers, device.shared_bytes,
                 device.has_matmul_library, device.cache_bytes, device.winograd, device.capability,
                 device.has_cudnn, device.joins_launches, device.allocates, device.dots,
                 device.bf16_products,
                 device.libraries != nullptr ? device.libraries->identity() : Hash());
}

}  // namespace sinter::schedulers
