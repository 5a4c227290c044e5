#include <sinter/device.h>

#include <algorithm>
#include <charconv>

#include "graph/device_traits.h"
#include "graph/support/fail.h"

namespace sinter {
namespace {

static_assert(std::ranges::all_of(ir::device_traits, [](const ir::DeviceTraits& traits) {
  return &ir::traits_of(Device(traits.kind)) == &traits;
}));

/// Those that compile come first.
std::string all_device_names() {
  std::string names;
  for (const bool has_plans : {true, false}) {
    for (const ir::DeviceTraits& traits : ir::device_traits) {
      if (traits.has_plans != has_plans) continue;
      names += text("{}{}", names.empty() ? "" : ", ", traits.name);
      if (traits.is_numbered) names += text(", {}:N", traits.name);
    }
  }
  return names.replace(names.rfind(','), 1, " or");
}

}  // namespace

Device::Device(std::string_view name) {
  const std::string_view kind = name.substr(0, name.find(':'));
  for (const ir::DeviceTraits& traits : ir::device_traits) {
    if (traits.name != kind) continue;
    kind_ = traits.kind;
    if (kind == name) return;
    const char* end = name.data() + name.size();
    const auto parsed = std::from_chars(name.data() + kind.size() + 1, end, index_);
    if (traits.is_numbered && parsed.ec == std::errc() && parsed.ptr == end && index_ >= 0) return;
  }
  fail("unknown device \"{}\": expected {}", name, all_device_names());
}

std::string to_string(const Device& device) {
  if (static_cast<std::size_t>(device.kind()) >= ir::device_traits.size()) return "invalid device";
  const ir::DeviceTraits& traits = ir::traits_of(device);
  return traits.is_numbered ? text("{}:{}", traits.name, device.index()) : std::string(traits.name);
}

}  // namespace sinter
