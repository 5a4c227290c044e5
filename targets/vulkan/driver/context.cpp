#include "targets/vulkan/driver/context.h"

#include <sinter/error.h>

#include <atomic>
#include <mutex>

namespace sinter::targets::vulkan {
namespace {

constinit std::atomic<bool> exit_has_begun = false;

struct Waits {
  std::mutex mutex;
  std::vector<std::function<void()>> all;
};

Waits& waits() {
  static auto& instance = *new Waits;
  return instance;
}

void wait_for_devices() {
  if (exit_has_begun) return;
  const std::lock_guard lock(waits().mutex);
  for (const std::function<void()>& wait : waits().all) {
    try {
      wait();
    } catch (const Error&) {
      continue;  // A device that is lost has no work under way.
    }
  }
  exit_has_begun = true;
}

}  // namespace

Context::Context(const Hardware& given, Device device)
    : HardwareOwner{given}, LogicalDevice{hardware.api, hardware}, device(device) {
  check(open(), "open the device");
  check(make_layouts(), "open the device");
}

bool has_exit_begun() {
  return exit_has_begun;
}

void wait_at_exit(std::function<void()> wait) {
  const std::lock_guard lock(waits().mutex);
  waits().all.push_back(std::move(wait));
  std::atexit(wait_for_devices);
}

}  // namespace sinter::targets::vulkan
