#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "graph/support/hash.h"

/// The entries of a disk cache in one file that is only read.
namespace sinter::targets {

using CacheEntries = std::map<Hash, std::string>;

void write_cache_pack(const std::filesystem::path& path, const CacheEntries& entries);
/// Throws, naming the file, if it is not a whole pack.
CacheEntries read_cache_pack(const std::filesystem::path& path);

/// The process's packs: those added here, and the one that the settings name. `find_packed` throws
/// if that one cannot be read.
void add_cache_pack(const std::filesystem::path& path);
std::optional<std::string> find_packed(const Hash& key);

}  // namespace sinter::targets
