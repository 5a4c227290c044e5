#include "targets/vulkan/vulkan_target.h"

#include "graph/support/fail.h"
#include "graph/support/settings.h"
#include "targets/run/target_slots.h"
#include "targets/vulkan/vulkan_executable.h"

namespace sinter::targets::vulkan {
namespace {

schedulers::DeviceDescription description_of(const Hardware& hardware) {
  return {.architecture = schedulers::Architecture::vulkan,
          .workers = hardware.multiprocessors,
          .shared_bytes = static_cast<int>(hardware.properties.limits.maxComputeSharedMemorySize)};
}

class VulkanTarget final : public CompilingTarget {
 public:
  VulkanTarget(const Hardware& hardware, Device device, const std::string& cache_folder)
      : CompilingTarget(description_of(hardware), cache_folder),
        gpu_(hardware, device),
        pipelines_(cache_folder) {}

  ir::StoragePtr upload(std::span<const std::byte> bytes) override {
    ir::StoragePtr storage = gpu_.allocate(bytes.size());
    gpu_.upload(bytes, address_of(*storage));
    return storage;
  }

  void download(const ir::Storage& storage, std::span<std::byte> bytes) override {
    if (!gpu_.can_use(storage) || bytes.size() > storage.bytes()) {
      fail_internal("cannot read {} bytes on {} from {} bytes on {}", bytes.size(),
                    gpu_.context.device, storage.bytes(), storage.device());
    }
    bytes.empty() ? synchronize() : gpu_.download(address_of(storage), bytes);
    raise_failed_checks(storage);
  }

  void synchronize() override { gpu_.queue.wait_for_all(); }

  std::shared_ptr<const LoadedKernel> load_kernel(const std::string& code) override {
    return std::make_shared<Pipeline>(gpu_.context, code, pipelines_);
  }

  std::shared_ptr<const Executable> make_executable(const ir::Graph& graph, const Plan& plan,
                                                    LoadedKernels kernels) override {
    return make_vulkan_executable(gpu_, graph, plan, kernels);
  }

 private:
  Gpu gpu_;
  DiskCache pipelines_;
};

int count_devices() {
  return static_cast<int>(list_hardware().size());
}

Target& gpu_target(int index) {
  const Hardware& hardware = usable_hardware(index);
  static auto& slots = *new TargetSlots(count_devices());
  return slots.get(index, [&]() -> Target& {
    return make_target(hardware, Device::vulkan(index), fixed_settings().cache_dir);
  });
}

std::string summary_of_gpu(int index) {
  const Hardware& hardware = usable_hardware(index);
  VkDeviceSize bytes = 0;
  for (const VkMemoryHeap& heap :
       std::span(hardware.memory.memoryHeaps, hardware.memory.memoryHeapCount)) {
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) bytes = std::max(bytes, heap.size);
  }
  const std::uint32_t version = hardware.properties.apiVersion;
  return text("{}, Vulkan {}.{}, {:.1f} GiB{}{}{}", hardware.properties.deviceName,
              VK_API_VERSION_MAJOR(version), VK_API_VERSION_MINOR(version),
              static_cast<double>(bytes) / (1 << 30), hardware.has_bytes ? "" : ", no 8-bit dtypes",
              hardware.has_halves ? "" : ", no 16-bit dtypes", hardware.has_f64 ? "" : ", no f64");
}

}  // namespace

constinit const DeviceFamily family{
    .kind = Device::Kind::vulkan,
    .target = gpu_target,
    .describe = [](int index) { return description_of(usable_hardware(index)); },
    .summary = summary_of_gpu,
    .count = count_devices,
    .is_accelerator = [](int index) { return usable_hardware(index).is_gpu(); },
    .library_architecture = schedulers::Architecture::vulkan};

Target& make_target(const Hardware& hardware, Device device, const std::string& cache_folder) {
  return *new VulkanTarget(hardware, device, cache_folder);
}

}  // namespace sinter::targets::vulkan
