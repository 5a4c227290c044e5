#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>

#include "graph/memory_account.h"
#include "graph/storage.h"
#include "graph/support/fork.h"
#include "targets/host/size_class.h"

namespace sinter::targets {

struct ContainerLimits;

/// Host memory that keeps its pages when it is freed. The C library hands large blocks back to the
/// system, and faulting them in again takes longer than most kernels do. Safe to use from many
/// threads.
class HostPool final : public ir::KeptMemory {
 public:
  /// Uninitialized memory, aligned to 64 bytes, that returns to its pool when destroyed.
  class Block {
   public:
    /// Throws if there is no memory even after the pool has released what it keeps.
    Block(HostPool& pool, std::size_t bytes);
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;
    ~Block();

    void* address() const;

   private:
    ir::MemoryCharge charge_;
    HostPool& pool_;
    std::size_t bytes_;
    void* start_;
  };

  struct Limits {
    /// The most bytes of freed blocks.
    std::size_t kept = 0;
    /// It lets go of them before it takes more from the system, if with those in use they are more.
    std::size_t with_active = SIZE_MAX;
  };
  /// Those that suit this machine's memory, or the container's if that is less.
  static Limits limits_within(const ContainerLimits& container);

  explicit HostPool(const Limits& limits) : limits_(limits) {}
  HostPool(const HostPool&) = delete;
  HostPool& operator=(const HostPool&) = delete;
  ~HostPool() override { release(); }

  std::size_t kept_bytes() const override { return kept_bytes_.load(std::memory_order_relaxed); }
  /// Hands all freed blocks back to the system.
  void release() override;

 private:
  /// Lies at the start of a freed block, so that freeing never allocates.
  struct FreeBlock {
    FreeBlock* next;
    std::size_t bytes;
  };
  struct FreeList {
    Mutex mutex;
    FreeBlock* first = nullptr;
  };

  /// Null if the system has no memory.
  void* take(std::size_t bytes);
  void give(void* start, std::size_t bytes);

  Limits limits_;
  std::atomic<std::size_t> kept_bytes_ = 0;
  std::array<FreeList, SizeClass::count> lists_;
};

/// The process's pool. It is never destroyed, so storage may outlive `main`.
HostPool& host_pool();

/// Uninitialized storage from `host_pool()`.
ir::StoragePtr allocate_pooled(std::size_t bytes);
ir::StoragePtr copy_to_host(std::span<const std::byte> bytes);
void copy_from_host(const ir::Storage& storage, std::span<std::byte> bytes);

}  // namespace sinter::targets
