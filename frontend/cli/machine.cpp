#include <sinter/cache.h>
#include <sinter/runtime.h>

#include <cstdio>

#include "frontend/cli/commands.h"
#include "graph/support/fail.h"

namespace sinter::cli {
namespace {

std::string mebibytes(std::int64_t bytes) {
  return text("{:.1f} MiB", static_cast<double>(bytes) / (1 << 20));
}

}  // namespace

void show_devices(const Options& /*options*/) {
  for (const DeviceInfo& info : list_devices()) {
    std::puts(text("{:<11}{}{}", info.device,
                   info.is_available ? "" : "not available: ", info.description)
                  .c_str());
  }
}

void show_cache(const Options& /*options*/) {
  const CacheInfo info = cache_info();
  std::puts(text("folder   {}\nentries  {}\nsize     {} of at most {}",
                 info.folder.empty() ? "none; set SINTER_CACHE_DIR" : info.folder.string(),
                 info.entries, mebibytes(info.bytes), mebibytes(info.limit_bytes))
                .c_str());
}

void empty_cache(const Options& /*options*/) {
  const CacheInfo before = cache_info();
  clear_cache();
  std::puts(text("removed {} entries, {}", before.entries, mebibytes(before.bytes)).c_str());
}

void write_cache_pack(const Options& options) {
  std::puts(text("packed {} entries into {}", pack_cache(options.output), options.output).c_str());
}

}  // namespace sinter::cli
