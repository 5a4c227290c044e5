#include "targets/cuda/transfers.h"

#include <cstring>

namespace sinter::targets::cuda {
namespace {

/// The driver takes this much into the stream's own commands, and does not wait.
constexpr std::size_t small_bytes = std::size_t{64} << 10;
constexpr std::size_t stage_bytes = std::size_t{4} << 20;
constexpr std::size_t most_stages = 16;

}  // namespace

Transfers::Transfers(Gpu& gpu) : gpu_(gpu), uploads_(gpu.context.lease_queue()) {}

Transfers::Stage& Transfers::free_stage() {
  if (stages_.size() < most_stages &&
      (stages_.empty() || (stages_.front().copied && !stages_.front().copied->has_passed()))) {
    Stage stage;
    driver().cuMemHostAlloc(&stage.memory, stage_bytes, 0);
    return stages_.emplace_back(stage);
  }
  if (stages_.front().copied) stages_.front().copied->wait();
  stages_.push_back(stages_.front());
  stages_.pop_front();
  return stages_.back();
}

ir::StoragePtr Transfers::upload(std::span<const std::byte> bytes) {
  if (bytes.size() <= small_bytes) {
    ir::StoragePtr storage = gpu_.allocate(bytes.size());
    // From pinned memory the driver would read after we return, and the caller's may be pinned.
    const std::vector<std::byte> pageable(bytes.begin(), bytes.end());
    if (!bytes.empty()) {
      driver().cuMemcpyHtoDAsync(device_pointer(storage->address()), pageable.data(), bytes.size(),
                                 gpu_.context.stream());
    }
    return storage;
  }
  auto storage =
      std::make_shared<GpuStorage>(gpu_.context.device(), gpu_.pool, bytes.size(), *uploads_);
  const std::lock_guard lock(mutex_);
  for (std::size_t done = 0; done < bytes.size(); done += stage_bytes) {
    const std::size_t size = std::min(stage_bytes, bytes.size() - done);
    Stage& stage = free_stage();
    std::memcpy(stage.memory, &bytes[done], size);
    driver().cuMemcpyHtoDAsync(storage->block.pointer() + done, stage.memory, size,
                               uploads_->stream());
    stage.copied = uploads_->mark();
  }
  storage->block.set_ready(*uploads_, stages_.back().copied);
  gpu_.context.queue().has_uploads = true;
  return storage;
}

void Transfers::download(const ir::Storage& storage, std::span<std::byte> bytes) {
  const MemoryPool::Block* block = block_of(&storage);
  const std::shared_ptr<const Event> ready = block != nullptr ? block->ready() : nullptr;
  const std::shared_ptr<Queue> side = ready ? gpu_.context.lease_queue() : nullptr;
  Queue& queue = ready ? *side : gpu_.context.queue();
  if (ready) {
    ready->hold_back(queue.stream());
  } else if (block != nullptr) {
    block->read_on(queue);
  }
  if (!bytes.empty()) {
    driver().cuMemcpyDtoHAsync(bytes.data(), device_pointer(storage.address()), bytes.size(),
                               queue.stream());
  }
  driver().cuStreamSynchronize(queue.stream());
}

void Transfers::wait_for_uploads() const {
  uploads_->mark()->wait();
}

}  // namespace sinter::targets::cuda
