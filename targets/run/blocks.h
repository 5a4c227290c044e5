#pragma once

#include <functional>
#include <vector>

#include "targets/run/device_memory.h"

namespace sinter::targets {

/// The memory that one run gets as it finds its sizes. What it has done with is kept for a while,
/// so that a loop seldom asks the device's pool, and a GPU's work is seldom cut short for it.
class Blocks {
 public:
  /// Hands all work so far to the device. Until then, no other run may get memory that it uses.
  using Submit = std::function<void()>;

  /// Gives `block` at least `bytes`, in place of what it had.
  ir::Storage& allocate(int block, std::size_t bytes, DeviceMemory& memory, const Submit& submit);
  void release(int block);
  /// Takes memory that no later step touches. It may be null.
  void retire(ir::StoragePtr storage);
  /// Gives back what was retired, unless that is little.
  void make_room(const Submit& submit);

  std::size_t bytes_in_use() const { return bytes_in_use_; }

 private:
  ir::StoragePtr take_retired(std::size_t bytes);

  std::vector<ir::StoragePtr> in_use_;
  std::size_t bytes_in_use_ = 0;
  std::vector<ir::StoragePtr> retired_;
  std::size_t retired_bytes_ = 0;
};

}  // namespace sinter::targets
