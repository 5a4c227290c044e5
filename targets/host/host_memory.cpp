#include "targets/host/host_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#include "graph/support/fail.h"
#include "targets/host/container_limits.h"

namespace sinter::targets {
namespace {

using ir::huge_page;

constexpr std::size_t alignment = 64;
/// `malloc` keeps the pages of smaller blocks itself, and is quicker at it.
constexpr std::size_t smallest_kept = std::size_t{16} << 10;

std::size_t padding_to(const void* address, std::size_t multiple) {
  return -reinterpret_cast<std::uintptr_t>(address) % multiple;
}

void* take_from_system(std::size_t bytes) {
  if (bytes < huge_page) return std::aligned_alloc(alignment, bytes);
  // Huge pages need an aligned start, so map more and trim both ends.
  void* mapping =
      mmap(nullptr, bytes + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const std::size_t head = padding_to(mapping, huge_page);
  std::byte* start = static_cast<std::byte*>(mapping) + head;
  if (head != 0) munmap(mapping, head);
  munmap(start + bytes, huge_page - head);
  madvise(start, bytes, MADV_HUGEPAGE);
  return start;
}

void give_to_system(void* start, std::size_t bytes) {
  if (bytes < huge_page) {
    std::free(start);
  } else {
    munmap(start, bytes);
  }
}

/// A base class, so that the block exists before the `Storage` that points into it.
struct BlockOwner {
  HostPool::Block block;
};

class PooledStorage final : private BlockOwner, public ir::Storage {
 public:
  explicit PooledStorage(std::size_t bytes)
      : BlockOwner{{host_pool(), bytes}}, Storage(Device::cpu(), block.address(), bytes) {}
};

}  // namespace

HostPool::Limits HostPool::limits_within(const ContainerLimits& container) {
  const std::int64_t machine = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  const auto memory =
      static_cast<std::size_t>(std::min(machine, container.memory_bytes.value_or(machine)));
  return {.kept = std::min(memory / 4, std::size_t{4} << 30), .with_active = memory / 4 * 3};
}

HostPool::Block::Block(HostPool& pool, std::size_t bytes)
    : charge_(ir::host_memory_account(), bytes),
      pool_(pool),
      bytes_(bytes),
      start_(pool.take(bytes)) {
  if (start_ == nullptr) {
    pool.release();
    start_ = pool.take(bytes);
  }
  if (start_ == nullptr) fail("out of host memory: cannot allocate {} bytes", bytes);
  charge_.confirm();
}

HostPool::Block::~Block() {
  pool_.give(start_, bytes_);
}

void* HostPool::Block::address() const {
  return static_cast<std::byte*>(start_) + padding_to(start_, alignment);
}

void* HostPool::take(std::size_t bytes) {
  // Aligning by hand stays on malloc's fast path, and leaves the eight bytes that Storage promises.
  if (bytes < smallest_kept) return std::malloc(bytes + alignment);
  if (bytes > SizeClass::max_bytes) return nullptr;
  const SizeClass size(bytes);
  FreeList& list = lists_[size.index];
  {
    const std::lock_guard lock(list.mutex);
    if (FreeBlock* block = list.first) {
      list.first = block->next;
      kept_bytes_.fetch_sub(size.bytes, std::memory_order_relaxed);
      return block;
    }
  }
  ir::host_memory_account().make_room();
  // The system would sooner end the process than tell it that memory is short.
  if (ir::host_memory_account().active_bytes() + kept_bytes() > limits_.with_active) release();
  return take_from_system(size.bytes);
}

void HostPool::give(void* start, std::size_t bytes) {
  if (bytes < smallest_kept) {
    std::free(start);
    return;
  }
  const SizeClass size(bytes);
  if (size.bytes > limits_.kept) {
    give_to_system(start, size.bytes);
    return;
  }
  // A full pool is mostly of sizes that are no longer asked for; those in use soon come back.
  if (kept_bytes() + size.bytes > limits_.kept) release();
  FreeList& list = lists_[size.index];
  const std::lock_guard lock(list.mutex);
  list.first = new (start) FreeBlock{list.first, size.bytes};
  kept_bytes_.fetch_add(size.bytes, std::memory_order_relaxed);
}

void HostPool::release() {
  for (FreeList& list : lists_) {
    const std::lock_guard lock(list.mutex);
    while (FreeBlock* block = list.first) {
      list.first = block->next;
      kept_bytes_.fetch_sub(block->bytes, std::memory_order_relaxed);
      give_to_system(block, block->bytes);
    }
  }
}

HostPool& host_pool() {
  static HostPool& pool = *[] {
    auto* made = new HostPool(HostPool::limits_within(container_limits()));
    ir::host_memory_account().attach(*made);
    return made;
  }();
  return pool;
}

ir::StoragePtr allocate_pooled(std::size_t bytes) {
  return std::make_shared<PooledStorage>(bytes);
}

ir::StoragePtr copy_to_host(std::span<const std::byte> bytes) {
  ir::StoragePtr storage = allocate_pooled(bytes.size());
  if (!bytes.empty()) std::memcpy(storage->address_to_fill(), bytes.data(), bytes.size());
  return storage;
}

void copy_from_host(const ir::Storage& storage, std::span<std::byte> bytes) {
  if (!storage.is_on_host() || bytes.size() > storage.bytes()) {
    fail_internal("cannot read {} bytes of host memory from {} bytes on {}", bytes.size(),
                  storage.bytes(), storage.device());
  }
  if (!bytes.empty()) std::memcpy(bytes.data(), storage.peek().get(), bytes.size());
}

}  // namespace sinter::targets
