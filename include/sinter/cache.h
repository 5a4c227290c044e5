#pragma once

#include <sinter/export.h>

#include <cstdint>
#include <filesystem>

namespace sinter {

/// The plans and kernels that are kept on disk.
struct CacheInfo {
  /// Empty if the user has no cache folder.
  std::filesystem::path folder;
  std::int64_t entries = 0;
  std::int64_t bytes = 0;
  std::int64_t limit_bytes = 0;
};

SINTER_API CacheInfo cache_info();
/// Removes the entries on disk, and nothing else in the folder. Those in memory stay.
SINTER_API void clear_cache();

/// Writes the entries on disk to one file, to ship with a program, and gives their number. Throws
/// if there are none.
SINTER_API std::int64_t pack_cache(const std::filesystem::path& path);
/// From now on, plans and kernels are looked for in this file too, as in the one that
/// SINTER_CACHE_PACK names. It holds code that will be run, so trust it as you would a library.
/// What another build of Sinter packed is never used.
SINTER_API void use_cache_pack(const std::filesystem::path& path);

}  // namespace sinter
