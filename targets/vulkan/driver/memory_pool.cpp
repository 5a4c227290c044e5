#include "targets/vulkan/driver/memory_pool.h"

#include "graph/support/fail.h"
#include "targets/host/size_class.h"

namespace sinter::targets::vulkan {

bool MemoryPool::has_room_for(std::size_t bytes) const {
  const std::lock_guard lock(mutex_);
  return free_.lower_bound({bytes, 0}) != free_.end();
}

MemoryPool::BlockPtr MemoryPool::try_take(std::size_t wanted) {
  const std::uint64_t largest =
      std::min<std::uint64_t>(context_.hardware.largest_allocation, SizeClass::max_bytes) /
      alignment * alignment;
  if (wanted > largest) {
    fail("out of memory on {}: cannot allocate {} bytes, since it allows at most {} at once",
         context_.device, wanted, largest);
  }
  const std::size_t bytes =
      (std::max<std::size_t>(wanted, 1) + alignment - 1) / alignment * alignment;
  const std::lock_guard lock(mutex_);
  if (free_.lower_bound({bytes, 0}) == free_.end()) {
    // Some room to spare lets a tensor that grows a little at a time reuse the allocation.
    const std::size_t roomy = std::min(std::max(SizeClass(bytes).bytes, chunk_bytes_), largest);
    if (!add_chunk(roomy) && (roomy == bytes || !add_chunk(bytes))) return nullptr;
  }
  const auto [size, address] = *free_.lower_bound({bytes, 0});
  Chunk& chunk = chunks_.lower_bound(address)->second;
  const std::size_t offset = address - chunk.address;
  mark_taken(chunk, offset);
  if (size > bytes) mark_free(chunk, offset + bytes, size - bytes);
  return std::make_shared<const Block>(*this, chunk, offset, bytes);
}

MemoryPool::BlockPtr MemoryPool::take(std::size_t bytes) {
  if (BlockPtr block = try_take(bytes)) return block;
  fail("out of {}memory on {}: cannot allocate {} bytes", kind_ == Kind::host ? "staging " : "",
       context_.device, bytes);
}

Region MemoryPool::region_of(std::uint64_t address) const {
  const std::lock_guard lock(mutex_);
  const auto found = chunks_.lower_bound(address);
  if (found == chunks_.end() || address - found->first >= found->second.bytes) {
    fail_internal("an address is outside the memory of {}", context_.device);
  }
  return {found->second.buffer, address - found->first};
}

void MemoryPool::release(const std::function<void()>& wait) {
  std::vector<Chunk> unused;
  {
    const std::lock_guard lock(mutex_);
    ++generation_;
    for (auto next = chunks_.begin(); next != chunks_.end();) {
      Chunk& chunk = next->second;
      if (chunk.free.empty() || chunk.free.begin()->second != chunk.bytes) {
        ++next;
        continue;
      }
      mark_taken(chunk, 0);
      reserved_bytes_ -= chunk.bytes;
      unused.push_back(std::move(chunk));
      next = chunks_.erase(next);
    }
  }
  wait();
  for (const Chunk& chunk : unused) context_.free(chunk);
}

bool MemoryPool::add_chunk(std::size_t bytes) {
  if (has_exit_begun())
    fail("cannot allocate memory on {} while the program exits", context_.device);
  Chunk chunk{{}, bytes};
  const VkResult result = context_.allocate(
      bytes, kind_ == Kind::host ? runtime::vulkan::for_staging : runtime::vulkan::for_tensors,
      reserved_bytes_, chunk);
  if (result != VK_SUCCESS) {
    context_.free(chunk);
    const bool is_full = result == VK_ERROR_OUT_OF_DEVICE_MEMORY ||
                         result == VK_ERROR_OUT_OF_HOST_MEMORY ||
                         result == VK_ERROR_TOO_MANY_OBJECTS;
    if (!is_full) check(result, "allocate memory");
    return false;
  }
  reserved_bytes_ += bytes;
  mark_free(chunks_.emplace(chunk.address, chunk).first->second, 0, bytes);
  return true;
}

void MemoryPool::mark_free(Chunk& chunk, std::size_t offset, std::size_t bytes) {
  chunk.free.emplace(offset, bytes);
  free_bytes_ += bytes;
  free_.emplace(bytes, chunk.address + offset);
}

void MemoryPool::mark_taken(Chunk& chunk, std::size_t offset) {
  const std::size_t bytes = chunk.free.extract(offset).mapped();
  free_.erase({bytes, chunk.address + offset});
  free_bytes_ -= bytes;
}

void MemoryPool::give_back(Chunk& chunk, std::size_t offset, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (const auto after = chunk.free.find(offset + bytes); after != chunk.free.end()) {
    bytes += after->second;
    mark_taken(chunk, after->first);
  }
  if (auto before = chunk.free.lower_bound(offset); before != chunk.free.begin()) {
    const auto [start, size] = *--before;
    if (start + size == offset) {
      mark_taken(chunk, start);
      offset = start;
      bytes += size;
    }
  }
  mark_free(chunk, offset, bytes);
}

}  // namespace sinter::targets::vulkan
