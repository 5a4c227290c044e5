#pragma once

#include "graph/storage.h"
#include "targets/runtime/program.h"

namespace sinter::targets {

/// What a plan needs of a device's memory.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;
  virtual bool can_use(const ir::Storage& storage) const = 0;
  /// The number by which a program knows `storage`, until the run ends. Offsets are added to it,
  /// and it comes back to the device in each step. One that has no addresses can put the number of
  /// a handle in the high bits.
  virtual runtime::Address argument_address(const ir::Storage& storage) = 0;
  /// The same for storage that `allocate` or `duplicate` has given.
  virtual runtime::Address address_to_fill(ir::Storage& storage) {
    return argument_address(storage);
  }
  virtual ir::StoragePtr allocate(std::size_t bytes) = 0;
  /// A writable copy of the first `bytes` bytes.
  virtual ir::StoragePtr duplicate(const ir::Storage& storage, std::size_t bytes) = 0;
};

}  // namespace sinter::targets
