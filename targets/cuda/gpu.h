#pragma once

#include <memory>
#include <typeinfo>

#include "targets/cuda/driver/memory_pool.h"
#include "targets/cuda/libraries/cudnn.h"
#include "targets/cuda/libraries/gpu_library.h"
#include "targets/cuda/libraries/matmul.h"
#include "targets/cuda/status_check.h"

namespace sinter::targets::cuda {

/// A base class, so that the block exists before the `Storage` that points into it.
struct BlockOwner {
  MemoryPool::Block block;
};

class GpuStorage final : public BlockOwner, public CheckedStorage {
 public:
  GpuStorage(Device device, MemoryPool& pool, std::size_t bytes, Queue& queue)
      : BlockOwner{{pool, bytes, queue}},
        CheckedStorage(device, address_of(block.pointer()), bytes) {}
};

/// Null for the caller's own memory, which is complete before we get it.
inline const MemoryPool::Block* block_of(const ir::Storage* storage) {
  const bool is_ours = storage != nullptr && typeid(*storage) == typeid(GpuStorage);
  return is_ours ? &static_cast<const GpuStorage*>(storage)->block : nullptr;
}

/// All that we keep for one GPU. It is never destroyed, so storage and executables may outlive
/// `main`. The context must be current when memory is allocated, which is for this thread's queue.
class Gpu final : public DeviceMemory {
 public:
  Gpu(int index, schedulers::AlgorithmLibraries libraries)
      : context(index), pool(context), matmul(platform_of(context.handle())), routines(libraries) {}

  bool can_use(const ir::Storage& storage) const override {
    return storage.device() == context.device();
  }
  runtime::Address argument_address(const ir::Storage& storage) override {
    return device_pointer(storage.address());
  }
  ir::StoragePtr allocate(std::size_t bytes) override {
    return std::make_shared<GpuStorage>(context.device(), pool, bytes, context.queue());
  }
  ir::StoragePtr duplicate(const ir::Storage& storage, std::size_t bytes) override {
    ir::StoragePtr copy = allocate(bytes);
    if (bytes > 0) {
      driver().cuMemcpyDtoDAsync(device_pointer(copy->address()), device_pointer(storage.address()),
                                 bytes, context.stream());
    }
    return copy;
  }

  Context context;
  MemoryPool pool;
  StatusWords status_words;
  MatmulLibrary matmul;
  Cudnn cudnn;
  GpuRoutines routines;
};

}  // namespace sinter::targets::cuda
