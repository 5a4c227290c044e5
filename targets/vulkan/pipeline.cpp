#include "targets/vulkan/pipeline.h"

#include <cstring>

#include "graph/support/fail.h"

namespace sinter::targets::vulkan {
namespace {

static_assert(runtime::vulkan::extra_words == schedulers::vulkan_extra_words);

void check_needs(const Context& context, const SpirvSummary& needs) {
  const Hardware& hardware = context.hardware;
  const VkPhysicalDeviceLimits& limits = hardware.properties.limits;
  const auto require = [&](bool is_met, const std::string& what) {
    if (!is_met) fail("{} ({}) lacks {}", context.device, hardware.properties.deviceName, what);
  };
  require(!needs.uses_bytes || hardware.has_bytes, "8-bit storage, which bool, i8 and u8 need");
  require(!needs.uses_halves || hardware.has_halves,
          "16-bit storage, which f16, bf16, i16 and u16 need");
  require(!needs.uses_f64 || hardware.has_f64, "f64");
  require(needs.shared_bytes <= limits.maxComputeSharedMemorySize,
          text("the {} bytes of shared memory that a kernel needs", needs.shared_bytes));
  const auto [x, y, z] = needs.threads;
  require(x <= limits.maxComputeWorkGroupSize[0] && y <= limits.maxComputeWorkGroupSize[1] &&
              z <= limits.maxComputeWorkGroupSize[2] &&
              std::uint64_t{x} * y * z <= limits.maxComputeWorkGroupInvocations,
          text("workgroups of {} by {} by {} threads", x, y, z));
}

std::string contents_of(const Context& context, VkPipelineCache cache) {
  std::size_t bytes = 0;
  context.api.vkGetPipelineCacheData(context.handle, cache, &bytes, nullptr);
  std::string contents(bytes, '\0');
  const VkResult result =
      context.api.vkGetPipelineCacheData(context.handle, cache, &bytes, contents.data());
  contents.resize(result == VK_SUCCESS ? bytes : 0);
  return contents;
}

}  // namespace

Pipeline::Pipeline(const Context& context, const std::string& spirv, DiskCache& disk)
    : context_(context), needs_(summarize_spirv(spirv)) {
  check_needs(context, needs_);
  if (has_exit_begun()) fail("cannot load a kernel on {} while the program exits", context.device);
  const Api& api = context.api;
  const VkPhysicalDeviceProperties& device = context.hardware.properties;
  const Hash key = hash_of(
      std::string_view("pipeline"), device.vendorID, device.deviceID, device.driverVersion,
      std::string_view(reinterpret_cast<const char*>(device.pipelineCacheUUID), VK_UUID_SIZE),
      spirv);
  const std::string stored = find_cached(disk, key).value_or("");

  std::vector<std::uint32_t> words(spirv.size() / sizeof(std::uint32_t));
  std::memcpy(words.data(), spirv.data(), spirv.size());
  const VkPipelineCacheCreateInfo start{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                        .initialDataSize = stored.size(),
                                        .pInitialData = stored.data()};
  VkPipelineCache cache = VK_NULL_HANDLE;
  VkResult result = api.vkCreatePipelineCache(context.handle, &start, nullptr, &cache);
  if (result == VK_SUCCESS)
    result = context.make_pipeline(words.data(), spirv.size(), cache, handle_);
  if (result == VK_SUCCESS && stored.empty()) disk.write(key, contents_of(context, cache));
  api.vkDestroyPipelineCache(context.handle, cache, nullptr);
  check(result, "load a kernel");
}

Pipeline::~Pipeline() {
  if (!has_exit_begun()) context_.api.vkDestroyPipeline(context_.handle, handle_, nullptr);
}

}  // namespace sinter::targets::vulkan
