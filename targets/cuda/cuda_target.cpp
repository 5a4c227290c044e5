#include "targets/cuda/cuda_target.h"

#include <map>
#include <mutex>

#include "graph/support/fail.h"
#include "graph/support/settings.h"
#include "schedulers/rules/device_rules.h"
#include "targets/cuda/cuda_executable.h"
#include "targets/cuda/gpu.h"
#include "targets/cuda/libraries/installed.h"
#include "targets/cuda/ptx_kernel.h"
#include "targets/cuda/transfers.h"
#include "targets/run/target_slots.h"

namespace sinter::targets::cuda {
namespace {

Target& gpu_target(int index);
schedulers::DeviceDescription describe_gpu(int index);

class CudaTarget final : public CompilingTarget {
 public:
  explicit CudaTarget(int index)
      : CompilingTarget(describe_gpu(index), fixed_settings().cache_dir),
        gpu_(index, description().algorithm_libraries),
        transfers_(gpu_),
        machine_code_(fixed_settings().cache_dir) {}

  Gpu& gpu() { return gpu_; }

  ir::StoragePtr upload(std::span<const std::byte> bytes) override {
    const Context::Scope scope(gpu_.context);
    return transfers_.upload(bytes);
  }

  ir::StoragePtr copy_of(std::span<const std::byte> bytes) override {
    const Context::Scope scope(gpu_.context);
    ir::StoragePtr copy = gpu_.allocate(bytes.size());
    driver().cuMemcpyDtoDAsync(device_pointer(copy->address()), device_pointer(bytes.data()),
                               bytes.size(), gpu_.context.stream());
    driver().cuStreamSynchronize(gpu_.context.stream());
    return copy;
  }

  void download(const ir::Storage& storage, std::span<std::byte> bytes) override {
    if (!gpu_.can_use(storage) || bytes.size() > storage.bytes()) {
      fail_internal("cannot read {} bytes on {} from {} bytes on {}", bytes.size(),
                    gpu_.context.device(), storage.bytes(), storage.device());
    }
    const Context::Scope scope(gpu_.context);
    transfers_.download(storage, bytes);
    raise_failed_checks(storage);
  }

  void synchronize() override {
    const Context::Scope scope(gpu_.context);
    Queue& queue = gpu_.context.queue();
    if (queue.has_uploads && queue.has_uploads.exchange(false)) transfers_.wait_for_uploads();
    driver().cuStreamSynchronize(queue.stream());
  }

  void synchronize_all() override { gpu_.context.wait_for_all_queues(); }

  void wait_for(std::span<const ir::Storage* const> storages) override {
    const Context::Scope scope(gpu_.context);
    Queue& queue = gpu_.context.queue();
    bool needs_queue = false;
    for (const ir::Storage* storage : storages) {
      const MemoryPool::Block* block = block_of(storage);
      if (block == nullptr) continue;
      if (const std::shared_ptr<const Event> ready = block->ready()) {
        ready->wait();
      } else {
        block->read_on(queue);
        needs_queue = true;
      }
    }
    if (needs_queue) driver().cuStreamSynchronize(queue.stream());
  }

  void submit(std::span<const ir::Storage* const> storages) override {
    const Context::Scope scope(gpu_.context);
    Queue& queue = gpu_.context.queue();
    const std::shared_ptr<const Event> end = queue.mark();
    for (const ir::Storage* storage : storages) {
      const MemoryPool::Block* block = block_of(storage);
      if (block == nullptr) continue;
      // The caller's own work on this stream may read them next.
      block->read_on(queue);
      block->set_ready(queue, end);
    }
  }

  std::shared_ptr<Stream> current_stream() override { return gpu_.context.queue().lease.lock(); }
  std::shared_ptr<Stream> new_stream() override { return gpu_.context.lease_queue(); }
  std::shared_ptr<Stream> borrow_stream(void* handle) override try {
    return gpu_.context.lease_queue(static_cast<CUstream>(handle));
  } catch (const Error& error) {
    fail("Stream::from_cuda: {}", error.what());
  }

  std::shared_ptr<const LoadedKernel> load_kernel(const std::string& code) override {
    return std::make_shared<PtxKernel>(gpu_.context, code, machine_code_);
  }

  std::shared_ptr<const Executable> make_executable(const ir::Graph& graph, const Plan& plan,
                                                    LoadedKernels kernels) override {
    return make_cuda_executable(gpu_, graph, plan, kernels);
  }

 private:
  Gpu gpu_;
  Transfers transfers_;
  DiskCache machine_code_;
};

const InstalledLibraries& libraries_of(int index) {
  static auto& mutex = *new std::mutex;
  static auto& all = *new std::map<int, InstalledLibraries>;
  const auto start_gpu = [](int its_index) -> Gpu& {
    return static_cast<CudaTarget&>(gpu_target(its_index)).gpu();
  };
  const std::lock_guard lock(mutex);
  return all.try_emplace(index, index, start_gpu).first->second;
}

Target& gpu_target(int index) {
  static const int count = count_devices();
  static auto& slots = *new TargetSlots(count);
  if (index < 0 || index >= count) usable_device(index);  // Throws.
  return slots.get(index, [&]() -> Target& { return *new CudaTarget(index); });
}

schedulers::DeviceDescription describe_gpu(int index) {
  const InstalledLibraries& libraries = libraries_of(index);
  return {.architecture = schedulers::Architecture::cuda,
          .workers = attribute(usable_device(index), CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          .shared_bytes = schedulers::cuda_shared_bytes,
          .has_matmul_library = libraries.has_cublas(),
          .capability = capability_of(usable_device(index)),
          .has_cudnn = libraries.has_cudnn(),
          .joins_launches = true,
          .libraries = &libraries,
          .algorithm_libraries = libraries.for_algorithms()};
}

std::string summary_of_gpu(int index) {
  const CUdevice device = usable_device(index);
  std::size_t bytes = 0;
  driver().cuDeviceTotalMem(&bytes, device);
  return text("{}, compute capability {}.{}, {:.1f} GiB{}{}{}", name_of(device),
              attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
              attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
              static_cast<double>(bytes) / (1 << 30),
              libraries_of(index).has_cublas() ? "" : ", without cuBLASLt",
              libraries_of(index).has_cudnn() ? "" : ", without cuDNN",
              schedulers::summary_of(libraries_of(index).for_algorithms()));
}

}  // namespace

constinit const DeviceFamily family{.kind = Device::Kind::cuda,
                                    .target = gpu_target,
                                    .describe = describe_gpu,
                                    .summary = summary_of_gpu,
                                    .count = count_devices,
                                    .is_accelerator = [](int) { return true; },
                                    .adopt_context = adopt_context,
                                    .library_architecture = schedulers::Architecture::cuda};

}  // namespace sinter::targets::cuda
