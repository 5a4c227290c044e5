#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "graph/storage.h"
#include "targets/vulkan/driver/context.h"

namespace sinter::targets::vulkan {

/// What a copy command takes in place of an address.
struct Region {
  VkBuffer buffer = VK_NULL_HANDLE;
  VkDeviceSize offset = 0;
  friend bool operator==(const Region&, const Region&) = default;
};

/// Blocks cut from a few large allocations, since a driver allows only some thousands. The smallest
/// free range that fits is taken, and neighbours are joined when they are freed. Safe to use from
/// many threads.
class MemoryPool {
  struct Chunk;

 public:
  /// `host` is mapped, and coherent.
  enum class Kind : std::uint8_t { device, host };

  /// Uninitialized, and aligned as any descriptor needs. Destroying it makes no call to the driver.
  class Block {
   public:
    Block(MemoryPool& pool, Chunk& chunk, std::size_t offset, std::size_t bytes)
        : pool_(pool), chunk_(chunk), offset_(offset), bytes_(bytes) {}
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;
    ~Block() { pool_.give_back(chunk_, offset_, bytes_); }

    std::uint64_t address() const { return chunk_.address + offset_; }
    /// Its handle is a `runtime::vulkan::Memory`.
    ir::Location location() const {
      return {static_cast<runtime::vulkan::Memory*>(&chunk_), offset_};
    }
    Region region() const { return {chunk_.buffer, offset_}; }
    std::byte* mapped() const { return static_cast<std::byte*>(chunk_.mapped) + offset_; }
    std::size_t bytes() const { return bytes_; }

   private:
    MemoryPool& pool_;
    Chunk& chunk_;
    std::size_t offset_;
    std::size_t bytes_;
  };
  using BlockPtr = std::shared_ptr<const Block>;

  static constexpr std::size_t alignment = 256;

  /// A request for more than `chunk_bytes` gets an allocation of its own.
  MemoryPool(const Context& context, Kind kind, std::size_t chunk_bytes)
      : context_(context), kind_(kind), chunk_bytes_(chunk_bytes) {}

  /// Without asking the driver.
  bool has_room_for(std::size_t bytes) const;
  /// Null if the driver has no more. Throws for more than the device allows at once.
  BlockPtr try_take(std::size_t bytes);
  /// Throws in both cases.
  BlockPtr take(std::size_t bytes);

  /// `address` lies in a block that is taken.
  Region region_of(std::uint64_t address) const;

  /// Gives the driver the allocations that hold no block, after calling `wait`, which must wait for
  /// the work that may still use them.
  void release(const std::function<void()>& wait);
  /// In allocations, but in no block.
  std::size_t free_bytes() const { return free_bytes_; }
  /// Changes at each release, after which a handle may mean other memory.
  std::uint64_t generation() const { return generation_; }

 private:
  struct Chunk : runtime::vulkan::Memory {
    std::size_t bytes = 0;
    std::map<std::size_t, std::size_t> free;  ///< Offsets and sizes.
  };

  bool add_chunk(std::size_t bytes);
  void mark_free(Chunk& chunk, std::size_t offset, std::size_t bytes);
  void mark_taken(Chunk& chunk, std::size_t offset);
  void give_back(Chunk& chunk, std::size_t offset, std::size_t bytes);

  const Context& context_;
  Kind kind_;
  std::size_t chunk_bytes_;
  mutable std::mutex mutex_;
  /// By address, highest first, so that a lower bound is the chunk of an address.
  std::map<std::uint64_t, Chunk, std::greater<>> chunks_;
  std::set<std::pair<std::size_t, std::uint64_t>> free_;  ///< Sizes and addresses.
  std::size_t reserved_bytes_ = 0;
  std::atomic<std::size_t> free_bytes_ = 0;
  std::atomic<std::uint64_t> generation_ = 0;
};

}  // namespace sinter::targets::vulkan
