#include <sinter/device.h>

#include <algorithm>
#include <charconv>

#include <mutex>
#include <vector>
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
      if (traits.is_remote) names += ":HOST:PORT";
    }
  }
  return names.replace(names.rfind(','), 1, " or");
}

struct RemoteAddresses {
  std::mutex mutex;
  std::vector<std::string> by_index;
};

RemoteAddresses& remote_addresses() {
  static auto& addresses = *new RemoteAddresses;
  return addresses;
}

bool is_host_and_port(std::string_view address) {
  const std::size_t colon = address.rfind(':');
  if (colon == 0 || colon == std::string_view::npos) return false;
  const std::string_view host = address.substr(0, colon);
  const bool is_bracketed = host.starts_with('[') && host.ends_with(']');
  std::uint16_t port = 0;
  const char* end = address.data() + address.size();
  const auto parsed = std::from_chars(address.data() + colon + 1, end, port);
  return parsed.ec == std::errc() && parsed.ptr == end && port != 0 &&
         host.find_first_of(is_bracketed ? "/ " : ":/ ") == std::string_view::npos;
}

}  // namespace

Device Device::remote(std::string_view address) {
  if (!is_host_and_port(address))
    fail("a remote device is named like remote:HOST:PORT, and \"{}\" is no HOST:PORT", address);
  RemoteAddresses& known = remote_addresses();
  const std::scoped_lock lock(known.mutex);
  const auto index = std::ranges::find(known.by_index, address) - known.by_index.begin();
  if (index == std::ssize(known.by_index)) known.by_index.emplace_back(address);
  return Device(Kind::remote, static_cast<int>(index));
}

std::string ir::address_of(Device device) {
  RemoteAddresses& known = remote_addresses();
  const std::scoped_lock lock(known.mutex);
  const bool is_known = device.index() >= 0 && device.index() < std::ssize(known.by_index);
  return is_known ? known.by_index[device.index()] : "";
}

Device::Device(std::string_view name) {
  const std::string_view kind = name.substr(0, name.find(':'));
  for (const ir::DeviceTraits& traits : ir::device_traits) {
    if (traits.name != kind) continue;
    kind_ = traits.kind;
    if (traits.is_remote) {
      *this = remote(name.substr(std::min(kind.size() + 1, name.size())));
      return;
    }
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
  if (traits.is_remote) return text("{}:{}", traits.name, ir::address_of(device));
  return traits.is_numbered ? text("{}:{}", traits.name, device.index()) : std::string(traits.name);
}

}  // namespace sinter
