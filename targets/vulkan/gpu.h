#pragma once

#include "graph/memory_account.h"
#include "targets/run/index_check.h"
#include "targets/vulkan/queue.h"

namespace sinter::targets::vulkan {

/// What kernels know it by.
inline std::uint64_t address_of(const ir::Storage& storage) {
  const auto [handle, offset] = storage.location();
  return static_cast<const runtime::vulkan::Memory*>(handle)->address + offset;
}

/// All that we keep for one device. It is never destroyed, so storage and executables may outlive
/// `main`.
class Gpu final : public DeviceMemory, public ir::KeptMemory {
 public:
  Gpu(const Hardware& hardware, Device device);

  bool can_use(const ir::Storage& storage) const override {
    return storage.device() == context.device;
  }
  runtime::Address argument_address(const ir::Storage& storage) override {
    return address_of(storage);
  }
  /// Throws if there is no memory even after the pool has released what it keeps.
  ir::StoragePtr allocate(std::size_t bytes) override;
  ir::StoragePtr duplicate(const ir::Storage& storage, std::size_t bytes) override;

  std::size_t kept_bytes() const override { return tensors.free_bytes(); }
  void release() override;

  /// Returns once `bytes` have been read, which may be before they arrive.
  void upload(std::span<const std::byte> bytes, std::uint64_t destination);
  void download(std::uint64_t source, std::span<std::byte> bytes);
  /// Adds a copy between device addresses. `submit` empties the batch when it is full.
  void add_copy(Batch& batch, std::uint64_t source, std::uint64_t destination, std::uint64_t bytes,
                const std::function<void()>& submit) const;
  /// Adds a copy into a block of `staging`.
  void add_download(Batch& batch, std::uint64_t source, const MemoryPool::BlockPtr& staged,
                    std::uint64_t bytes) const;

  Context context;
  MemoryPool tensors;
  /// What the host reads and writes: data on its way, and status words.
  MemoryPool staging;
  Queue queue;

 private:
  ir::MemoryAccount& account_;
};

}  // namespace sinter::targets::vulkan
