#include "targets/cache/disk_cache.h"

#include <fcntl.h>
#include <sinter/error.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <utility>
#include <vector>

#include "graph/io/file.h"

namespace sinter::targets {
namespace {

namespace fs = std::filesystem;

/// Starts each file. The key is there so that a file under another's name is a miss.
struct Header {
  std::array<char, 6> magic{'s', 'i', 'n', 't', 'e', 'r'};
  std::uint16_t version = 1;
  Hash key;
  Hash checksum;
};
static_assert(std::has_unique_object_representations_v<Header>);

std::string header_for(const Hash& key, std::string_view payload) {
  const Header header{.key = key, .checksum = hash_bytes(payload)};
  return {reinterpret_cast<const char*>(&header), sizeof header};
}

/// Entries are code that we run, so no other user may have had a hand in them.
bool has_trusted_owner(const struct stat& status) {
  return status.st_uid == geteuid() || status.st_uid == 0;
}

bool is_private_folder(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && has_trusted_owner(status) &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

void make_folders(const fs::path& path) {
  fs::path partial;
  for (const fs::path& name : path) {
    partial /= name;
    mkdir(partial.c_str(), S_IRWXU);
  }
}

std::uint64_t bytes_on_disk(std::uint64_t bytes) {
  constexpr std::uint64_t block = 4096;
  return (bytes + block - 1) / block * block;
}

}  // namespace

DiskCache::DiskCache(const std::string& folder, std::uint64_t limit)
    : entries_(folder.empty() ? "" : folder + "/compiled-v1"), limit_(limit), written_(limit) {}

std::string DiskCache::path_of(const Hash& key) const {
  return entries_ + "/" + to_string(key);
}

std::optional<std::pair<Hash, std::string>> DiskCache::read_entry(const std::string& path) const {
  struct stat status{};
  if (!is_private_folder(entries_) || lstat(path.c_str(), &status) != 0 ||
      !S_ISREG(status.st_mode) || !has_trusted_owner(status) ||
      std::cmp_greater(status.st_size, limit_)) {
    return std::nullopt;
  }
  std::string contents;
  try {
    contents = ir::read_file(path);
  } catch (const Error&) {
    return std::nullopt;
  }
  Header header;
  if (contents.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, contents.data(), sizeof header);
  if (!contents.starts_with(
          header_for(header.key, std::string_view(contents).substr(sizeof header)))) {
    return std::nullopt;
  }
  contents.erase(0, sizeof header);
  return std::pair(header.key, std::move(contents));
}

std::optional<std::string> DiskCache::read(const Hash& key) const {
  const std::string path = path_of(key);
  auto entry = read_entry(path);
  if (!entry || entry->first != key) return std::nullopt;
  // Eviction goes by the time of modification, because many file systems keep no time of access.
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return std::move(entry->second);
}

CacheEntries DiskCache::read_all() const {
  CacheEntries entries;
  for (const File& file : files()) {
    if (auto entry = read_entry(file.path)) entries.insert(std::move(*entry));
  }
  return entries;
}

void DiskCache::write(const Hash& key, std::string_view payload) {
  const std::uint64_t bytes = bytes_on_disk(sizeof(Header) + payload.size());
  if (entries_.empty() || bytes > limit_) return;
  if (!is_private_folder(entries_)) {
    make_folders(entries_);
    if (!is_private_folder(entries_)) return;
  }
  try {
    ir::write_file(path_of(key), header_for(key, payload).append(payload),
                   ir::Durability::unflushed);
  } catch (const Error&) {
    return;
  }
  // Listing the folder is slow, so it is done only when the cache may have grown by a sixteenth.
  if (written_.fetch_add(bytes) + bytes >= limit_ / 16) {
    written_ = 0;
    evict();
  }
}

std::vector<DiskCache::File> DiskCache::files() const {
  std::vector<File> found;
  std::error_code error;
  for (fs::directory_iterator file(entries_, error); !error && file != fs::directory_iterator();
       file.increment(error)) {
    struct stat status{};
    if (lstat(file->path().c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    found.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
                     bytes_on_disk(status.st_size),
                     file->path()});
  }
  return found;
}

void DiskCache::evict() const {
  std::vector<File> entries = files();
  std::uint64_t total = 0;
  for (const File& entry : entries) total += entry.bytes;
  const std::uint64_t goal = limit_ - limit_ / 16;
  if (total <= goal) return;
  std::sort(entries.begin(), entries.end(),
            [](const File& a, const File& b) { return a.time < b.time; });
  for (const File& entry : entries) {
    if (total <= goal) break;
    unlink(entry.path.c_str());
    total -= entry.bytes;
  }
}

}  // namespace sinter::targets
