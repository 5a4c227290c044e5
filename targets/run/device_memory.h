#pragma once

#include "graph/storage.h"
#include "targets/runtime/program.h"

namespace sinter::targets {

/// What a plan needs of a device's memory.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;
  virtual bool can_use(const ir::Storage& storage) const = 0;
  /// Valid until the run ends.
  virtual runtime::Address argument_address(const ir::Storage& argument) {
    return reinterpret_cast<std::uintptr_t>(argument.address());
  }
  /// For storage that `allocate` or `duplicate` has given.
  virtual runtime::Address address_to_fill(ir::Storage& storage) {
    return reinterpret_cast<std::uintptr_t>(storage.address_to_fill());
  }
  virtual ir::StoragePtr allocate(std::size_t bytes) = 0;
  /// A writable copy of the first `bytes` bytes.
  virtual ir::StoragePtr duplicate(const ir::Storage& storage, std::size_t bytes) = 0;
};

}  // namespace sinter::targets
