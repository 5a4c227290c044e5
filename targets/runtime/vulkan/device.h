#pragma once

#include "targets/runtime/vulkan/abilities.h"

/// The objects that kernels need, made in one way for a process and for a C library.
namespace sinter::targets::runtime::vulkan {

/// Every device allows a uniform block of this size.
inline constexpr uint32_t max_argument_bytes = 16 << 10;
/// After a kernel's arguments: 2 if the device may cut loops short and otherwise 0, and the address
/// of the word that reports it.
inline constexpr uint32_t extra_words = 2;

inline constexpr VkMemoryPropertyFlags mappable =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

static inline VkResult make_instance(PFN_vkCreateInstance create, VkInstance& instance) {
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pEngineName = "Sinter",
                                      .apiVersion = VK_API_VERSION_1_2};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  .pApplicationInfo = &application};
  return create(&info, nullptr, &instance);
}

/// A buffer with memory of its own.
struct Memory {
  VkBuffer buffer = VK_NULL_HANDLE;
  VkDeviceMemory memory = VK_NULL_HANDLE;
  uint64_t address = 0;
  void* mapped = nullptr;
};

struct MemoryKind {
  /// With `mappable`, it is mapped.
  VkMemoryPropertyFlags needed = 0;
  VkMemoryPropertyFlags wanted = 0;
};
constexpr MemoryKind for_tensors{0, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT};
/// The host reads memory that it does not cache very slowly.
constexpr MemoryKind for_staging{mappable, VK_MEMORY_PROPERTY_HOST_CACHED_BIT};

/// A logical device, and the layout that all kernels have: their arguments are a uniform block at
/// an offset that each dispatch names, and the number of their first block is a push constant. It
/// destroys nothing by itself.
template <class Api>
struct LogicalDevice {
  static constexpr VkDescriptorType table_type = VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC;

  const Api& api;
  const Abilities& abilities;
  VkDevice handle = VK_NULL_HANDLE;
  VkDescriptorSetLayout arguments_layout = VK_NULL_HANDLE;
  VkPipelineLayout layout = VK_NULL_HANDLE;

  /// With one queue, and all the features that it has and that a kernel may need.
  VkResult open() {
    VkPhysicalDeviceVulkan12Features newer{
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
        .storageBuffer8BitAccess = abilities.has_bytes,
        .timelineSemaphore = VK_TRUE,
        .bufferDeviceAddress = VK_TRUE};
    const VkPhysicalDeviceVulkan11Features older{
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
        .pNext = &newer,
        .storageBuffer16BitAccess = abilities.has_halves};
    const VkPhysicalDeviceFeatures features{.shaderFloat64 = abilities.has_f64,
                                            .shaderInt64 = VK_TRUE};
    const float priority = 1;
    const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                        .queueFamilyIndex = abilities.queue_family,
                                        .queueCount = 1,
                                        .pQueuePriorities = &priority};
    const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                  .pNext = &older,
                                  .queueCreateInfoCount = 1,
                                  .pQueueCreateInfos = &queue,
                                  .pEnabledFeatures = &features};
    return api.vkCreateDevice(abilities.handle, &info, nullptr, &handle);
  }

  VkResult make_layouts() {
    const VkDescriptorSetLayoutBinding binding{0, table_type, 1, VK_SHADER_STAGE_COMPUTE_BIT};
    const VkDescriptorSetLayoutCreateInfo set{
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .bindingCount = 1,
        .pBindings = &binding};
    const VkResult result =
        api.vkCreateDescriptorSetLayout(handle, &set, nullptr, &arguments_layout);
    if (result != VK_SUCCESS) return result;
    const VkPushConstantRange first_block{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(uint64_t)};
    const VkPipelineLayoutCreateInfo pipeline{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
        .setLayoutCount = 1,
        .pSetLayouts = &arguments_layout,
        .pushConstantRangeCount = 1,
        .pPushConstantRanges = &first_block};
    return api.vkCreatePipelineLayout(handle, &pipeline, nullptr, &layout);
  }

  /// `cache` may be null.
  VkResult make_pipeline(const uint32_t* spirv, uint64_t bytes, VkPipelineCache cache,
                         VkPipeline& pipeline) const {
    const VkShaderModuleCreateInfo code{
        .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = bytes, .pCode = spirv};
    VkComputePipelineCreateInfo info{
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = "main"},
        .layout = layout};
    VkResult result = api.vkCreateShaderModule(handle, &code, nullptr, &info.stage.module);
    if (result == VK_SUCCESS)
      result = api.vkCreateComputePipelines(handle, cache, 1, &info, nullptr, &pipeline);
    api.vkDestroyShaderModule(handle, info.stage.module, nullptr);
    return result;
  }

  /// The heap is taken to hold `reserved` bytes already. After a failure, `made` is still to be
  /// freed.
  VkResult allocate(uint64_t bytes, MemoryKind kind, uint64_t reserved, Memory& made) const {
    const VkBufferCreateInfo buffer{
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = bytes,
        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                 VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                 VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
    VkResult result = api.vkCreateBuffer(handle, &buffer, nullptr, &made.buffer);
    if (result != VK_SUCCESS) return result;
    VkMemoryRequirements needs{};
    api.vkGetBufferMemoryRequirements(handle, made.buffer, &needs);
    const VkPhysicalDeviceMemoryProperties& types = abilities.memory;
    uint32_t type = find_type(needs.memoryTypeBits, kind.needed | kind.wanted);
    if (type == types.memoryTypeCount) type = find_type(needs.memoryTypeBits, kind.needed);
    if (type == types.memoryTypeCount) return VK_ERROR_FEATURE_NOT_PRESENT;
    // Some drivers promise more than their heap has, and fail only when it is used.
    const uint64_t heap = types.memoryHeaps[types.memoryTypes[type].heapIndex].size;
    if (bytes > heap || reserved + needs.size > heap) return VK_ERROR_OUT_OF_DEVICE_MEMORY;

    const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                          .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo memory{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size,
                                      type};
    result = api.vkAllocateMemory(handle, &memory, nullptr, &made.memory);
    if (result == VK_SUCCESS) result = api.vkBindBufferMemory(handle, made.buffer, made.memory, 0);
    if (result != VK_SUCCESS) return result;
    const VkBufferDeviceAddressInfo which{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                          .buffer = made.buffer};
    made.address = api.vkGetBufferDeviceAddress(handle, &which);
    if (kind.needed != mappable) return VK_SUCCESS;
    return api.vkMapMemory(handle, made.memory, 0, VK_WHOLE_SIZE, 0, &made.mapped);
  }

  void free(const Memory& memory) const {
    api.vkDestroyBuffer(handle, memory.buffer, nullptr);
    api.vkFreeMemory(handle, memory.memory, nullptr);
  }

  /// Those that `make_recording` takes from, up to `recordings` times.
  VkResult make_pools(uint32_t queue_family, uint32_t recordings, VkCommandPool& commands,
                      VkDescriptorPool& descriptors) const {
    const VkCommandPoolCreateInfo for_commands{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                               VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                               queue_family};
    const VkResult result = api.vkCreateCommandPool(handle, &for_commands, nullptr, &commands);
    if (result != VK_SUCCESS) return result;
    const VkDescriptorPoolSize size{table_type, recordings};
    const VkDescriptorPoolCreateInfo for_descriptors{
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
        .maxSets = recordings,
        .poolSizeCount = 1,
        .pPoolSizes = &size};
    return api.vkCreateDescriptorPool(handle, &for_descriptors, nullptr, &descriptors);
  }

  VkResult make_recording(VkCommandPool commands, VkDescriptorPool descriptors,
                          VkCommandBuffer& buffer, VkDescriptorSet& arguments) const {
    const VkCommandBufferAllocateInfo one_buffer{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                                 nullptr, commands, VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                                 1};
    const VkResult result = api.vkAllocateCommandBuffers(handle, &one_buffer, &buffer);
    if (result != VK_SUCCESS) return result;
    const VkDescriptorSetAllocateInfo one_set{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                              nullptr, descriptors, 1, &arguments_layout};
    return api.vkAllocateDescriptorSets(handle, &one_set, &arguments);
  }

  /// Says where the table starts that kernels read their arguments from.
  void set_table(VkDescriptorSet arguments, VkBuffer buffer, uint64_t offset) const {
    const VkDescriptorBufferInfo range{buffer, offset, max_argument_bytes};
    const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                     .dstSet = arguments,
                                     .descriptorCount = 1,
                                     .descriptorType = table_type,
                                     .pBufferInfo = &range};
    api.vkUpdateDescriptorSets(handle, 1, &write, 0, nullptr);
  }

  /// Drivers list the best first among types with the same flags.
  uint32_t find_type(uint32_t allowed, VkMemoryPropertyFlags flags) const {
    const VkPhysicalDeviceMemoryProperties& types = abilities.memory;
    uint32_t type = 0;
    while (type < types.memoryTypeCount &&
           ((allowed >> type & 1) == 0 || (types.memoryTypes[type].propertyFlags & flags) != flags))
      ++type;
    return type;
  }
};

/// Records dispatches in a command buffer, from its start.
template <class Api>
class Dispatcher {
 public:
  Dispatcher(const LogicalDevice<Api>& device, VkCommandBuffer buffer, VkDescriptorSet arguments)
      : device_(&device), buffer_(buffer), arguments_(arguments) {}

  void dispatch(VkPipeline pipeline, uint32_t table_offset, uint64_t first_block, uint64_t blocks) {
    const Api& api = device_->api;
    if (bound_ != pipeline)
      api.vkCmdBindPipeline(buffer_, VK_PIPELINE_BIND_POINT_COMPUTE, bound_ = pipeline);
    api.vkCmdBindDescriptorSets(buffer_, VK_PIPELINE_BIND_POINT_COMPUTE, device_->layout, 0, 1,
                                &arguments_, 1, &table_offset);
    const uint64_t most = device_->abilities.properties.limits.maxComputeWorkGroupCount[0];
    for (uint64_t first = first_block, end = first + blocks; first < end; first += most) {
      if (pushed_ != first) {
        pushed_ = first;
        api.vkCmdPushConstants(buffer_, device_->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                               sizeof first, &first);
      }
      api.vkCmdDispatch(buffer_, static_cast<uint32_t>(end - first < most ? end - first : most), 1,
                        1);
    }
  }

  void barrier(VkPipelineStageFlags from, VkAccessFlags written, VkPipelineStageFlags to,
               VkAccessFlags used) const {
    const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, written, used};
    device_->api.vkCmdPipelineBarrier(buffer_, from, to, 0, 1, &memory, 0, nullptr, 0, nullptr);
  }

 private:
  const LogicalDevice<Api>* device_;
  VkCommandBuffer buffer_;
  VkDescriptorSet arguments_;
  VkPipeline bound_ = VK_NULL_HANDLE;
  uint64_t pushed_ = UINT64_MAX;
};

}  // namespace sinter::targets::runtime::vulkan
