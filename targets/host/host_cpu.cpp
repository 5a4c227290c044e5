#include "targets/host/host_cpu.h"

#include <oneapi/tbb/info.h>

#include <algorithm>
#include <fstream>

#include "graph/support/settings.h"
#include "targets/host/container_limits.h"
#include "targets/runtime/detect_dots.h"

namespace sinter::targets {
namespace {

using runtime::CpuLevel;

CpuLevel allowed_level() {
  const std::string& name = fixed_settings().cpu;
  return name == "avx512" ? CpuLevel::avx512 : name == "avx2" ? CpuLevel::avx2 : CpuLevel::baseline;
}

schedulers::Architecture architecture_of(CpuLevel level) {
  switch (level) {
    case CpuLevel::avx512: return schedulers::Architecture::x86_64_avx512;
    case CpuLevel::avx2: return schedulers::Architecture::x86_64_avx2;
    default: return schedulers::Architecture::x86_64;
  }
}

/// The third cache that one core can use, or 0. `sysconf` would give the sum over a whole socket.
std::int64_t last_cache_bytes() {
  std::ifstream file("/sys/devices/system/cpu/cpu0/cache/index3/size");
  std::int64_t kibibytes = 0;
  char unit = 0;
  return file >> kibibytes >> unit && unit == 'K' ? kibibytes << 10 : 0;
}

}  // namespace

int usable_processors(const ContainerLimits& limits) {
  // oneTBB counts the processors in the affinity mask.
  const std::int64_t present = tbb::info::default_concurrency();
  return static_cast<int>(std::min(present, limits.processors.value_or(present)));
}

schedulers::DeviceDescription describe_host() {
  static const CpuLevel level = std::min(runtime::detect_cpu_level(), allowed_level());
  static const runtime::Dots dots = runtime::detect_dots(level, /*wants_tiles=*/true);
  static const schedulers::DeviceDescription description{
      .architecture = architecture_of(level),
      .workers = fixed_settings().threads.value_or(usable_processors(container_limits())),
      .cache_bytes = last_cache_bytes(),
      .winograd = fixed_settings().winograd,
      .dots = dots,
      .bf16_products =
          passes::choose_bf16_products(has_bf16(dots), fixed_settings().bf16_products)};
  return description;
}

}  // namespace sinter::targets
