#include "targets/vulkan/driver/api.h"

#include "graph/support/fail.h"
#include "targets/host/shared_library.h"
#include "targets/runtime/vulkan/device.h"

namespace sinter::targets::vulkan {
namespace {

Api open_loader() {
  const SharedLibrary loader("the Vulkan loader", {"libvulkan.so.1"});
  const auto find =
      reinterpret_cast<PFN_vkGetInstanceProcAddr>(loader.symbol("vkGetInstanceProcAddr"));
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"));
  Api api;
  check(runtime::vulkan::make_instance(create, api.instance), "start Vulkan");
#define SINTER_FIND(name)                                             \
  api.name = reinterpret_cast<PFN_##name>(find(api.instance, #name)); \
  if (api.name == nullptr) fail("the Vulkan loader is older than 1.2: it lacks {}", #name);
  SINTER_VULKAN_FUNCTIONS(SINTER_FIND)
#undef SINTER_FIND
  return api;
}

}  // namespace

const Api& system_api() {
  static const Api api = open_loader();
  return api;
}

void check(VkResult result, const char* doing) {
  if (result >= VK_SUCCESS) return;
  switch (result) {
    case VK_ERROR_INCOMPATIBLE_DRIVER: fail("cannot {}: no Vulkan driver is installed", doing);
    case VK_ERROR_INITIALIZATION_FAILED:
      fail("cannot {}: the Vulkan driver failed to start, or found no device", doing);
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      fail("cannot {}: the Vulkan driver is out of host memory", doing);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      fail("cannot {}: the Vulkan device is out of memory", doing);
    case VK_ERROR_DEVICE_LOST:
      fail(
          "cannot {}: the Vulkan device was lost, as happens when it is reset or a kernel runs for "
          "too long; its tensors are gone, and only a new process can use it",
          doing);
    default: fail("cannot {}: Vulkan error {}", doing, static_cast<int>(result));
  }
}

}  // namespace sinter::targets::vulkan
