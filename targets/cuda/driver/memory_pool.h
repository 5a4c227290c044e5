#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <tuple>
#include <vector>

#include "graph/memory_account.h"
#include "targets/cuda/driver/context.h"
#include "targets/host/size_class.h"

namespace sinter::targets::cuda {

/// Device memory, kept when it is freed because the driver's own calls are slow and wait for the
/// GPU. A block may be freed while work on it is still queued. It goes to the queue that wrote it,
/// whose later work needs to wait only for other queues that have read it.
///
/// The free block with the lowest address is taken first, so a loop that repeats its allocations
/// soon repeats its addresses, which makes replay cheaper.
class MemoryPool final : public ir::KeptMemory {
  struct Place {
    int size = 0;
    int queue = 0;
    CUdeviceptr pointer = 0;
    friend auto operator<=>(const Place&, const Place&) = default;
  };
  struct Rest {
    Queue* home = nullptr;
    std::vector<std::shared_ptr<const Event>> reads;
  };
  using FreeBlocks = std::map<Place, Rest>;

 public:
  /// Uninitialized memory, aligned to 256 bytes, that `queue` may write. The context must be
  /// current in every call but the destructor.
  class Block {
   public:
    /// Throws if there is no memory even after the pool has released what it keeps.
    Block(MemoryPool& pool, std::size_t bytes, Queue& queue);
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;
    ~Block();

    CUdeviceptr pointer() const { return node_.key().pointer; }

    /// Makes `queue` wait for the contents, if another computes them.
    void read_on(Queue& queue) const {
      if (&queue != node_.mapped().home) add_reader(queue);
    }
    /// The same, and it waits for all other readers. No one else may hold the block.
    void write_on(Queue& queue);
    /// Says when the contents are complete, so that readers need not wait for later work.
    void set_ready(const Queue& queue, std::shared_ptr<const Event> event) const;
    std::shared_ptr<const Event> ready() const;

   private:
    void add_reader(Queue& queue) const;

    ir::MemoryCharge charge_;
    MemoryPool& pool_;
    SizeClass size_;
    /// Holding the map's node means that freeing seldom allocates.
    FreeBlocks::node_type node_;
    mutable std::mutex mutex_;
    mutable std::vector<Queue*> readers_;
    mutable std::shared_ptr<const Event> ready_;
  };

  explicit MemoryPool(const Context& context);

  std::size_t kept_bytes() const override { return kept_bytes_; }
  void release() override;

  /// Changes when memory goes back to the driver, after which an address may mean other memory.
  std::uint64_t generation() const { return generation_; }

 private:
  SizeClass size_for(std::size_t bytes) const;
  FreeBlocks::node_type take_kept(const SizeClass& size, const Queue& queue);
  FreeBlocks::node_type take(const SizeClass& size, Queue& queue);

  const Context& context_;
  ir::MemoryAccount& account_;
  std::mutex mutex_;
  FreeBlocks free_;
  std::atomic<std::size_t> kept_bytes_ = 0;
  std::atomic<std::uint64_t> generation_ = 0;
};

}  // namespace sinter::targets::cuda
