#pragma once

#include <stdint.h>
#include <vulkan/vulkan_core.h>

#include "schedulers/rules/submission.h"

/// In this folder, `Api` has the functions of functions.h as members.
namespace sinter::targets::runtime::vulkan {

/// What every kernel may count on.
inline constexpr uint32_t block_threads = 256;

/// What keeps Sinter from using a device at all.
enum class Lack : uint8_t {
  nothing,
  version,
  compute_queue,
  buffer_addresses,
  i64,
  special_floats,
  workgroups
};

/// A physical device, and all of its limits and features that Sinter heeds.
struct Abilities {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  uint32_t queue_family = 0;
  uint32_t timestamp_bits = 0;
  uint64_t largest_allocation = 0;
  /// As the driver counts them, or else as is usual for the kind of device.
  int multiprocessors = 1;

  bool has_bytes = false;
  bool has_halves = false;
  bool has_f64 = false;
  /// It ends loops early once a thread has taken too many steps.
  bool cuts_loops = false;
  Lack lack = Lack::nothing;

  bool is_gpu() const { return properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU; }
  bool is_discrete() const { return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU; }
  /// Discrete GPUs are best, then integrated ones, then software, then what cannot be used.
  int merit() const { return lack != Lack::nothing ? 0 : is_discrete() ? 3 : is_gpu() ? 2 : 1; }
};

/// Calls a function that fills in a count and then an array, and hands `take` each item, with its
/// number, until that gives true. So does this, if any did.
template <class Item, class Enumerate, class Take>
static bool find_listed(const Enumerate& enumerate, const Take& take) {
  uint32_t count = 0;
  enumerate(&count, nullptr);
  auto* items = static_cast<Item*>(__builtin_alloca((count + 1) * sizeof(Item)));
  if (count > 0) enumerate(&count, items);
  for (uint32_t i = 0; i < count; ++i) {
    if (take(items[i], i)) return true;
  }
  return false;
}

template <class Api>
class Examiner {
 public:
  Examiner(const Api& api, Abilities& found) : api_(api), found_(found) {}

  Lack examine() {
    api_.vkGetPhysicalDeviceProperties(found_.handle, &found_.properties);
    if (found_.properties.apiVersion < VK_API_VERSION_1_2) return Lack::version;
    api_.vkGetPhysicalDeviceMemoryProperties(found_.handle, &found_.memory);
    // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the driver fills it in.
    VkPhysicalDeviceVulkan12Properties newer{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
    VkPhysicalDeviceVulkan11Properties older{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, &newer};
    query(&older);
    VkPhysicalDeviceVulkan12Features newer_features{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
    VkPhysicalDeviceVulkan11Features older_features{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &newer_features};
    VkPhysicalDeviceFeatures2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &older_features};
    api_.vkGetPhysicalDeviceFeatures2(found_.handle, &all);

    found_.largest_allocation = older.maxMemoryAllocationSize;
    const int multiprocessors = count_multiprocessors();
    found_.multiprocessors = multiprocessors < 1 ? 1 : multiprocessors;
    found_.has_bytes = newer_features.storageBuffer8BitAccess;
    found_.has_halves = older_features.storageBuffer16BitAccess;
    found_.has_f64 = all.features.shaderFloat64 && newer.shaderSignedZeroInfNanPreserveFloat64;
    found_.cuts_loops = newer.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;

    const VkPhysicalDeviceLimits& limits = found_.properties.limits;
    if (!choose_queue()) return Lack::compute_queue;
    if (!newer_features.bufferDeviceAddress) return Lack::buffer_addresses;
    if (!all.features.shaderInt64) return Lack::i64;
    if (!newer.shaderSignedZeroInfNanPreserveFloat32) return Lack::special_floats;
    const bool has_room = limits.maxComputeWorkGroupInvocations >= block_threads &&
                          limits.maxComputeWorkGroupSize[0] >= block_threads;
    return has_room ? Lack::nothing : Lack::workgroups;
  }

 private:
  void query(void* chain) const {
    VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, chain};
    api_.vkGetPhysicalDeviceProperties2(found_.handle, &properties);
  }

  bool has_extension(const char* name) const {
    return find_listed<VkExtensionProperties>(
        [&](uint32_t* count, VkExtensionProperties* items) {
          api_.vkEnumerateDeviceExtensionProperties(found_.handle, nullptr, count, items);
        },
        [&](const VkExtensionProperties& each, uint32_t /*number*/) {
          uint32_t same = 0;
          while (name[same] != '\0' && name[same] == each.extensionName[same]) ++same;
          return name[same] == each.extensionName[same];
        });
  }

  int count_multiprocessors() const {
    if (has_extension(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) {
      VkPhysicalDeviceShaderSMBuiltinsPropertiesNV cores{
          VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
      query(&cores);
      return static_cast<int>(cores.shaderSMCount);
    }
    if (has_extension(VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME)) {
      VkPhysicalDeviceShaderCorePropertiesAMD cores{
          VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD};
      query(&cores);
      return static_cast<int>(cores.shaderEngineCount * cores.shaderArraysPerEngineCount *
                              cores.computeUnitsPerShaderArray);
    }
    return schedulers::usual_multiprocessors(found_.is_discrete());
  }

  bool choose_queue() {
    return find_listed<VkQueueFamilyProperties>(
        [&](uint32_t* count, VkQueueFamilyProperties* items) {
          api_.vkGetPhysicalDeviceQueueFamilyProperties(found_.handle, count, items);
        },
        [&](const VkQueueFamilyProperties& family, uint32_t number) {
          found_.queue_family = number;
          found_.timestamp_bits = family.timestampValidBits;
          return (family.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0;
        });
  }

  const Api& api_;
  Abilities& found_;
};

template <class Api>
Abilities examine(const Api& api, VkPhysicalDevice handle) {
  Abilities found{handle};
  found.lack = Examiner(api, found).examine();
  return found;
}

/// Hands `take` the abilities of each device.
template <class Api, class Take>
VkResult examine_all(const Api& api, VkInstance instance, const Take& take) {
  VkResult result = VK_SUCCESS;
  find_listed<VkPhysicalDevice>(
      [&](uint32_t* count, VkPhysicalDevice* items) {
        result = api.vkEnumeratePhysicalDevices(instance, count, items);
        if (result < VK_SUCCESS) *count = 0;
      },
      [&](VkPhysicalDevice handle, uint32_t /*number*/) {
        take(examine(api, handle));
        return false;
      });
  return result;
}

}  // namespace sinter::targets::runtime::vulkan
