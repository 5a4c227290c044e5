#include <sinter/cache.h>

#include "graph/support/fail.h"
#include "graph/support/settings.h"
#include "targets/cache/cache_pack.h"
#include "targets/cache/disk_cache.h"

namespace sinter {

CacheInfo cache_info() {
  const targets::DiskCache::Usage usage = targets::DiskCache(settings().cache_dir).usage();
  return {.folder = settings().cache_dir,
          .entries = static_cast<std::int64_t>(usage.entries),
          .bytes = static_cast<std::int64_t>(usage.bytes),
          .limit_bytes = targets::DiskCache::default_limit};
}

void clear_cache() {
  targets::DiskCache(settings().cache_dir).clear();
}

std::int64_t pack_cache(const std::filesystem::path& path) {
  const targets::CacheEntries entries = targets::DiskCache(settings().cache_dir).read_all();
  if (entries.empty()) {
    fail("the cache in '{}' has nothing to pack; run the program with it first",
         settings().cache_dir);
  }
  targets::write_cache_pack(path, entries);
  return std::ssize(entries);
}

void use_cache_pack(const std::filesystem::path& path) {
  targets::add_cache_pack(path);
}

}  // namespace sinter
