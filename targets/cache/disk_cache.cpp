#include "targets/cache/disk_cache.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "graph/support/fail.h"
#include "targets/cache/private_folder.h"

namespace sinter::targets {
namespace {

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

std::optional<std::pair<Hash, std::string>> decode_entry(std::optional<std::string> contents) {
  Header header;
  if (!contents || contents->size() < sizeof header) return std::nullopt;
  std::memcpy(&header, contents->data(), sizeof header);
  if (!contents->starts_with(
          header_for(header.key, std::string_view(*contents).substr(sizeof header)))) {
    return std::nullopt;
  }
  contents->erase(0, sizeof header);
  return std::pair(header.key, std::move(*contents));
}

std::uint64_t bytes_on_disk(std::uint64_t bytes) {
  constexpr std::uint64_t block = 4096;
  return (bytes + block - 1) / block * block;
}

DiskCache::Usage usage_of(const std::vector<PrivateFolder::File>& files) {
  DiskCache::Usage usage{.entries = files.size()};
  for (const PrivateFolder::File& file : files) usage.bytes += bytes_on_disk(file.bytes);
  return usage;
}

/// Removes the files used longest ago.
void shrink(const PrivateFolder& folder, std::uint64_t goal) {
  std::vector<PrivateFolder::File> files = folder.files();
  std::uint64_t total = usage_of(files).bytes;
  if (total <= goal) return;
  std::ranges::sort(files, {}, &PrivateFolder::File::time);
  for (const PrivateFolder::File& file : files) {
    if (total <= goal) break;
    if (folder.remove(file.name)) total -= bytes_on_disk(file.bytes);
  }
}

}  // namespace

DiskCache::DiskCache(const std::string& folder, std::uint64_t limit)
    : entries_(folder.empty() ? "" : folder + "/compiled-v1"), limit_(limit), written_(limit) {}

std::string DiskCache::path_of(const Hash& key) const {
  return entries_ + "/" + to_string(key);
}

std::optional<std::string> DiskCache::read(const Hash& key) const {
  const PrivateFolder folder(entries_);
  const std::string name = to_string(key);
  auto entry = decode_entry(folder.read(name, limit_));
  if (!entry || entry->first != key) return std::nullopt;
  // Eviction goes by the time of modification, because many file systems keep no time of access.
  folder.touch(name);
  return std::move(entry->second);
}

CacheEntries DiskCache::read_all() const {
  const PrivateFolder folder(entries_);
  CacheEntries entries;
  for (const PrivateFolder::File& file : folder.files()) {
    if (auto entry = decode_entry(folder.read(file.name, limit_)))
      entries.insert(std::move(*entry));
  }
  return entries;
}

void DiskCache::write(const Hash& key, std::string_view payload) {
  const std::uint64_t bytes = bytes_on_disk(sizeof(Header) + payload.size());
  // Listing the folder is slow, so it is done only when the cache may have grown by this much.
  const std::uint64_t slack = limit_ / 16;
  if (entries_.empty() || bytes > limit_ - slack) return;
  PrivateFolder::make(entries_);
  const PrivateFolder folder(entries_);
  if (!folder.write(to_string(key), header_for(key, payload).append(payload))) return;
  if (written_.fetch_add(bytes) + bytes >= slack) {
    written_ = 0;
    shrink(folder, limit_ - slack);
  }
}

DiskCache::Usage DiskCache::usage() const {
  return usage_of(PrivateFolder(entries_).files());
}

void DiskCache::clear() const {
  const PrivateFolder folder(entries_);
  for (const PrivateFolder::File& file : folder.files()) {
    if (folder.remove(file.name)) continue;
    const std::string cause = std::generic_category().message(errno);
    fail("cannot remove '{}/{}': {}", entries_, file.name, cause);
  }
}

}  // namespace sinter::targets
