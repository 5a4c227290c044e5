#include <sinter/device.h>

#include <charconv>

#include "graph/support/fail.h"

namespace sinter {

Device::Device(std::string_view name) {
  constexpr std::string_view numbered_cuda = "cuda:";
  if (name == "cpu") return;
  if (name == "reference" || name == "cuda") {
    kind_ = name == "cuda" ? Kind::cuda : Kind::reference;
    return;
  }
  if (name.starts_with(numbered_cuda)) {
    kind_ = Kind::cuda;
    const char* end = name.data() + name.size();
    const auto parsed = std::from_chars(name.data() + numbered_cuda.size(), end, index_);
    if (parsed.ec == std::errc() && parsed.ptr == end && index_ >= 0) return;
  }
  fail("unknown device \"{}\": expected cpu, cuda, cuda:N or reference", name);
}

std::string to_string(const Device& device) {
  switch (device.kind()) {
    case Device::Kind::cpu: return "cpu";
    case Device::Kind::cuda: return text("cuda:{}", device.index());
    case Device::Kind::reference: return "reference";
  }
  return "invalid device";
}

}  // namespace sinter
