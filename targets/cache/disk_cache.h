#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "targets/cache/cache_pack.h"

namespace sinter::targets {

/// Bytes by key, one file each, shared between threads and processes. An entry that is damaged or
/// cannot be read is missing, and one that cannot be written is dropped.
class DiskCache {
 public:
  static constexpr std::uint64_t default_limit = std::uint64_t{256} << 20;

  /// With an empty `folder`, nothing is kept.
  explicit DiskCache(const std::string& folder, std::uint64_t limit = default_limit);

  std::optional<std::string> read(const Hash& key) const;
  /// Then removes the entries used longest ago, if the cache has outgrown its limit.
  void write(const Hash& key, std::string_view payload);

  std::string path_of(const Hash& key) const;

  struct Usage {
    std::uint64_t entries = 0;  ///< With what a killed process left half written.
    std::uint64_t bytes = 0;    ///< That they take on the disk.
  };
  Usage usage() const;
  CacheEntries read_all() const;
  /// Throws if an entry cannot be removed.
  void clear() const;

 private:
  /// A subfolder that we make, so that its permissions and its files are ours to manage whatever
  /// folder the user names.
  std::string entries_;
  std::uint64_t limit_;
  /// Bytes written since the last eviction. It starts at the limit, so the first write evicts.
  std::atomic<std::uint64_t> written_;
};

/// From the process's packs, or else from `disk`.
inline std::optional<std::string> find_cached(const DiskCache& disk, const Hash& key) {
  std::optional<std::string> packed = find_packed(key);
  return packed ? std::move(packed) : disk.read(key);
}

}  // namespace sinter::targets
