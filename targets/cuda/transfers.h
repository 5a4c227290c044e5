#pragma once

#include <deque>
#include <mutex>

#include "targets/cuda/gpu.h"

namespace sinter::targets::cuda {

/// Copies between the host and one GPU, on streams that do nothing else, so that they overlap with
/// kernels. The context must be current. Safe to use from many threads.
class Transfers {
 public:
  explicit Transfers(Gpu& gpu);

  /// Returns once `bytes` may change, which is before they have arrived.
  ir::StoragePtr upload(std::span<const std::byte> bytes);
  void download(const ir::Storage& storage, std::span<std::byte> bytes);
  void wait_for_uploads() const;

 private:
  /// Pinned memory, and the end of the copy that last used it.
  struct Stage {
    void* memory = nullptr;
    std::shared_ptr<const Event> copied;
  };

  Stage& free_stage();

  Gpu& gpu_;
  std::shared_ptr<Queue> uploads_;
  std::mutex mutex_;
  std::deque<Stage> stages_;  ///< The one used last is at the end.
};

}  // namespace sinter::targets::cuda
