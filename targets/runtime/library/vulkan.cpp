// The runtime of a C library for Vulkan. It needs the C library and the Vulkan loader.

#include "targets/runtime/library/gpu.h"
#include "targets/runtime/vulkan/device.h"
#include "targets/runtime/vulkan/functions.h"

namespace sinter::targets::runtime::library {
namespace {

struct Linked {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name to declare.
#define SINTER_LINK(name) static constexpr auto& name = ::name;
  SINTER_VULKAN_FUNCTIONS(SINTER_LINK)
#undef SINTER_LINK
};
constexpr Linked linked;

/// NAME_device of the library's header.
struct GivenDevice {
  VkPhysicalDevice physical = nullptr;
  VkDevice handle = nullptr;
  VkQueue queue = nullptr;
  uint32_t queue_family = 0;
};

constexpr int failed_with(VulkanTrouble trouble) {
  return status_of(Failure::vulkan_failed, trouble);
}

int checked(VkResult result) {
  if (result >= VK_SUCCESS) return 0;
  return status_of(Failure::vulkan_failed, result < VK_ERROR_UNKNOWN ? -VK_ERROR_UNKNOWN : -result);
}

/// 0 if the device has all that the library needs.
int objection_to(const vulkan::Abilities& found) {
  const VulkanNeeds& needs = description().vulkan_needs;
  if (found.lack != vulkan::Lack::nothing) return failed_with(lacks_basics);
  if (needs.f64 && !found.has_f64) return failed_with(lacks_f64);
  if (needs.halves && !found.has_halves) return failed_with(lacks_halves);
  if (needs.bytes && !found.has_bytes) return failed_with(lacks_bytes);
  const bool has_room = needs.shared_bytes <= found.properties.limits.maxComputeSharedMemorySize;
  return has_room ? 0 : failed_with(lacks_shared_memory);
}

/// It records kernels with a barrier after each, and waits for each submission.
class Loaded : public LoadedOnGpu {
 public:
  ~Loaded() {
    if (VkDevice handle = device_.handle) {
      vkDestroyFence(handle, fence_, nullptr);
      vkDestroyCommandPool(handle, commands_, nullptr);
      vkDestroyDescriptorPool(handle, descriptors_, nullptr);
      for (uint64_t i = 0; pipelines_ != nullptr && i < description().kernel_count; ++i)
        vkDestroyPipeline(handle, pipelines_[i], nullptr);
      vkDestroyPipelineLayout(handle, device_.layout, nullptr);
      vkDestroyDescriptorSetLayout(handle, device_.arguments_layout, nullptr);
      while (blocks_ != nullptr) remove(blocks_);
      device_.free(table_);
      device_.free(staging_);
      if (own_instance_ != nullptr) vkDestroyDevice(handle, nullptr);
    }
    if (own_instance_ != nullptr) vkDestroyInstance(own_instance_, nullptr);
    free(static_cast<void*>(pipelines_));
  }

  int open(const Context& context, const void* host_weights) {
    const auto* given = pointer_to<const GivenDevice>(context[device]);
    SINTER_TRY(given == nullptr ? open_best_device() : take_device(*given));
    load_ = schedulers::SubmissionLoad(abilities_.multiprocessors);
    SINTER_TRY(checked(device_.make_layouts()));
    SINTER_TRY(checked(device_.allocate(table_bytes, {vulkan::mappable}, 0, table_)));
    SINTER_TRY(checked(device_.allocate(staging_bytes + 64, vulkan::for_staging, 0, staging_)));
    SINTER_TRY(checked(device_.make_pools(abilities_.queue_family, 1, commands_, descriptors_)));
    SINTER_TRY(checked(device_.make_recording(commands_, descriptors_, buffer_, arguments_)));
    device_.set_table(arguments_, table_.buffer, 0);
    const VkFenceCreateInfo fence{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    SINTER_TRY(checked(vkCreateFence(device_.handle, &fence, nullptr, &fence_)));
    SINTER_TRY(load_kernels());
    SINTER_TRY(allocate(description().device_weights_bytes, &weights));
    return upload(weights, static_cast<const char*>(host_weights),
                  description().device_weights_bytes);
  }

  int allocate(uint64_t bytes, Address* address) {
    if (address == nullptr) return status_of(Failure::null_pointer);
    *address = 0;
    void* room = malloc(sizeof(Block));
    if (room == nullptr) return status_of(Failure::out_of_memory);
    blocks_ = new (room) Block{{}, blocks_};
    // Kernels may read a whole vector where a tensor has less.
    const uint64_t padded = bytes + 64 < bytes ? bytes : bytes + 64;
    const int status = checked(device_.allocate(padded, vulkan::for_tensors, 0, blocks_->memory));
    if (status == 0) *address = blocks_->memory.address;
    if (status != 0) remove(blocks_);
    return status;
  }

  int release(Address address) {
    if (address == 0) return 0;
    for (Block** link = &blocks_; *link != nullptr; link = &(*link)->next) {
      if ((*link)->memory.address != address || address == weights) continue;
      remove(*link);
      // The next allocation may have the same address.
      forget_state();
      return 0;
    }
    return failed_with(not_allocated);
  }

  /// A multiprocessor may get `grain` blocks in one submission.
  int launch(uint64_t kernel, int64_t blocks, int64_t grain, const uint64_t* words,
             uint32_t count) {
    const bool can_be_split = stored_kernel(kernel).can_be_split != 0;
    if (!can_be_split && blocks > abilities_.properties.limits.maxComputeWorkGroupCount[0])
      return failed_with(too_many_blocks);
    for (int64_t first = 0, piece = 0; first < blocks; first += piece) {
      piece = can_be_split ? load_.piece_of(blocks - first, grain) : blocks;
      if (!load_.has_room_for(piece, grain)) SINTER_TRY(finish());
      SINTER_TRY(add_dispatch(pipelines_[kernel], first, piece, words, count));
      load_.add(piece, grain);
    }
    return 0;
  }

  /// A library knows memory only by its address, which Vulkan's own copies do not take.
  int copy(Address destination, Address source, uint64_t bytes) {
    constexpr int64_t block_bytes = int64_t{4} * vulkan::block_threads;
    // The kernel loads a word for each byte.
    constexpr int64_t grain = schedulers::copy_grain / block_bytes / 4;
    const uint64_t words[]{0, destination, source, bytes};
    const auto reach = static_cast<int64_t>(destination % 4 + bytes);
    return launch(description().kernel_count - 1, (reach + block_bytes - 1) / block_bytes, grain,
                  words, 4);
  }

  int upload(Address destination, const char* source, uint64_t bytes) {
    if (bytes > 0 && (destination == 0 || source == nullptr))
      return status_of(Failure::null_pointer);
    for (uint64_t done = 0; done < bytes; done += staging_bytes) {
      __builtin_memcpy(staging_.mapped, source + done, piece_of(bytes - done));
      SINTER_TRY(copy(destination + done, staging_.address, piece_of(bytes - done)));
      SINTER_TRY(finish());
    }
    return 0;
  }

  int download(Download& wanted) {
    auto* destination = static_cast<char*>(wanted.destination);
    if (wanted.bytes > 0 && (destination == nullptr || wanted.source == 0))
      return status_of(Failure::null_pointer);
    if (wanted.status != 0)
      SINTER_TRY(copy(staging_.address + status_place, wanted.status, sizeof(int32_t)));
    for (uint64_t done = 0; done < wanted.bytes; done += staging_bytes) {
      SINTER_TRY(copy(staging_.address, wanted.source + done, piece_of(wanted.bytes - done)));
      SINTER_TRY(finish());
      __builtin_memcpy(destination + done, staging_.mapped, piece_of(wanted.bytes - done));
    }
    SINTER_TRY(finish());
    if (wanted.status != 0) wanted.status_word = staged_word(status_place);
    return 0;
  }

  /// Submits what is recorded, and waits for it.
  int finish() {
    if (table_used_ == 0) return 0;
    table_used_ = 0;
    load_.clear();
    order(VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
          VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT);
    SINTER_TRY(checked(vkEndCommandBuffer(buffer_)));
    staged_word(cut_place) = 0;
    const VkSubmitInfo submit{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                              .commandBufferCount = 1,
                              .pCommandBuffers = &buffer_};
    SINTER_TRY(checked(vkResetFences(device_.handle, 1, &fence_)));
    SINTER_TRY(checked(vkQueueSubmit(queue_, 1, &submit, fence_)));
    SINTER_TRY(checked(vkWaitForFences(device_.handle, 1, &fence_, VK_TRUE, UINT64_MAX)));
    return staged_word(cut_place) == 0 ? 0 : failed_with(loops_cut);
  }

 private:
  struct Block {
    vulkan::Memory memory;
    Block* next;
  };

  static constexpr uint64_t table_bytes = 1 << 20;
  static constexpr uint64_t staging_bytes = 4 << 20;
  /// Two words follow those: one reports loops that were cut short, and one is a copy of a status.
  static constexpr uint64_t cut_place = staging_bytes;
  static constexpr uint64_t status_place = staging_bytes + sizeof(int32_t);

  static uint64_t piece_of(uint64_t bytes) { return bytes < staging_bytes ? bytes : staging_bytes; }
  int32_t& staged_word(uint64_t place) const {
    return static_cast<int32_t*>(staging_.mapped)[place / sizeof(int32_t)];
  }

  int open_best_device() {
    SINTER_TRY(checked(vulkan::make_instance(vkCreateInstance, own_instance_)));
    int objection = checked(VK_ERROR_INITIALIZATION_FAILED);
    SINTER_TRY(checked(vulkan::examine_all(linked, own_instance_, [&](const auto& found) {
      if (const int its = objection_to(found)) {
        objection = its;
      } else if (abilities_.handle == nullptr || found.merit() > abilities_.merit()) {
        abilities_ = found;
      }
    })));
    if (abilities_.handle == nullptr) return objection;
    SINTER_TRY(checked(device_.open()));
    vkGetDeviceQueue(device_.handle, abilities_.queue_family, 0, &queue_);
    return 0;
  }

  int take_device(const GivenDevice& given) {
    if (given.physical == nullptr || given.handle == nullptr || given.queue == nullptr)
      return status_of(Failure::null_pointer);
    abilities_ = vulkan::examine(linked, given.physical);
    SINTER_TRY(objection_to(abilities_));
    abilities_.queue_family = given.queue_family;
    device_.handle = given.handle;
    queue_ = given.queue;
    return 0;
  }

  int load_kernels() {
    pipelines_ = static_cast<VkPipeline*>(calloc(description().kernel_count, sizeof(VkPipeline)));
    if (pipelines_ == nullptr) return status_of(Failure::out_of_memory);
    for (uint64_t i = 0; i < description().kernel_count; ++i) {
      const StoredKernel& kernel = stored_kernel(i);
      SINTER_TRY(checked(device_.make_pipeline(stored_at<uint32_t>(kernel.code), kernel.code_bytes,
                                               VK_NULL_HANDLE, pipelines_[i])));
    }
    return 0;
  }

  void remove(Block*& link) const {
    Block* block = link;
    link = block->next;
    device_.free(block->memory);
    free(block);
  }

  void order(VkPipelineStageFlags from, VkPipelineStageFlags to) const {
    dispatcher_.barrier(from, VK_ACCESS_MEMORY_WRITE_BIT, to,
                        VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT);
  }

  int add_dispatch(VkPipeline pipeline, int64_t first_block, int64_t blocks, const uint64_t* words,
                   uint32_t count) {
    const uint64_t extra[vulkan::extra_words]{abilities_.cuts_loops ? 2U : 0U,
                                              staging_.address + cut_place};
    const uint64_t bytes = count * sizeof *words;
    if (table_used_ + bytes + vulkan::max_argument_bytes > table_bytes) SINTER_TRY(finish());
    const auto offset = static_cast<uint32_t>(table_used_);
    if (offset == 0) {
      const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr,
                                           VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
      SINTER_TRY(checked(vkBeginCommandBuffer(buffer_, &begin)));
      dispatcher_ = {device_, buffer_, arguments_};
    }
    char* row = static_cast<char*>(table_.mapped) + offset;
    __builtin_memcpy(row, words, bytes);
    __builtin_memcpy(row + bytes, extra, sizeof extra);
    // It is a power of two.
    const uint64_t mask = (abilities_.properties.limits.minUniformBufferOffsetAlignment - 1) & 0xff;
    table_used_ += (bytes + sizeof extra + mask) & ~mask;

    // The first also waits for the caller's own work on the queue.
    order(offset == 0 ? VK_PIPELINE_STAGE_ALL_COMMANDS_BIT : VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
          VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT);
    dispatcher_.dispatch(pipeline, offset, first_block, blocks);
    return 0;
  }

  VkInstance own_instance_ = nullptr;
  vulkan::Abilities abilities_;
  vulkan::LogicalDevice<Linked> device_{linked, abilities_};
  VkQueue queue_ = nullptr;
  VkCommandPool commands_ = nullptr;
  VkDescriptorPool descriptors_ = nullptr;
  VkCommandBuffer buffer_ = nullptr;
  VkDescriptorSet arguments_ = nullptr;
  vulkan::Dispatcher<Linked> dispatcher_{device_, buffer_, arguments_};
  VkFence fence_ = nullptr;
  VkPipeline* pipelines_ = nullptr;
  /// It has the arguments of the launches that are recorded.
  vulkan::Memory table_;
  uint64_t table_used_ = 0;
  vulkan::Memory staging_;
  Block* blocks_ = nullptr;
  schedulers::SubmissionLoad load_;
};

struct VulkanCall : GpuCall<Loaded> {
  using GpuCall::GpuCall;

  int launch(const Launch& step) const {
    return loaded_.launch(step.kernel(), step.tasks(), step.grain(), step.arguments(),
                          step.argument_count());
  }
  static int multiply(const Matmul& /*matmul*/) { return checked(VK_ERROR_FEATURE_NOT_PRESENT); }
  int copy(Address destination, Address source, uint64_t bytes) const {
    return loaded_.copy(destination, source, bytes);
  }
  int download(Download& download) const { return loaded_.download(download); }
  int call(const uint64_t* upload) const {
    return loaded_.upload(upload[0], pointer_to(upload[1]), upload[2]);
  }
  /// What was recorded before a failure must not be left for the next call.
  int finish() const { return loaded_.finish(); }
};

template <class Action>
int once_loaded(Address context, const Action& action) {
  SINTER_TRY(load<Loaded>(context));
  return action(*static_cast<Loaded*>(pointer_to<Context>(context)->loaded));
}

}  // namespace

SINTER_GPU_FUNCTIONS(Loaded, VulkanCall)

SINTER_RUNTIME_FUNCTION(allocate) {
  return once_loaded(
      given[0], [&](Loaded& gpu) { return gpu.allocate(given[1], pointer_to<Address>(given[2])); });
}

SINTER_RUNTIME_FUNCTION(free) {
  return once_loaded(given[0], [&](Loaded& gpu) { return gpu.release(given[1]); });
}

SINTER_RUNTIME_FUNCTION(upload) {
  return once_loaded(
      given[0], [&](Loaded& gpu) { return gpu.upload(given[1], pointer_to(given[2]), given[3]); });
}

SINTER_RUNTIME_FUNCTION(download) {
  Download wanted{pointer_to(given[1]), given[2], given[3]};
  return once_loaded(given[0], [&](Loaded& gpu) { return gpu.download(wanted); });
}

}  // namespace sinter::targets::runtime::library
