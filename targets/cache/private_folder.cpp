#include "targets/cache/private_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <memory>

#include "graph/support/fail.h"

namespace sinter::targets {
namespace {

bool is_private(const struct stat& status) {
  return (status.st_uid == geteuid() || status.st_uid == 0) &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  int number() const { return number_; }

 private:
  int number_;
};

/// Calls `move(done)`, a read or a write, until `bytes` are done.
bool move_all(std::size_t bytes, const auto& move) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = move(done);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    if (count > 0) done += static_cast<std::size_t>(count);
  }
  return true;
}

/// A write past this limit raises a signal that ends the process.
bool is_within_file_size_limit(std::size_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes <= limit.rlim_cur;
}

}  // namespace

PrivateFolder::PrivateFolder(const std::string& path)
    : descriptor_(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) {
  struct stat status{};
  if (descriptor_ >= 0 && (fstat(descriptor_, &status) != 0 || !is_private(status)))
    close(std::exchange(descriptor_, -1));
}

PrivateFolder::~PrivateFolder() {
  if (descriptor_ >= 0) close(descriptor_);
}

void PrivateFolder::make(const std::string& path) {
  if (access(path.c_str(), F_OK) == 0) return;
  std::filesystem::path partial;
  for (const std::filesystem::path& name : std::filesystem::path(path)) {
    partial /= name;
    mkdir(partial.c_str(), S_IRWXU);
  }
}

std::optional<std::string> PrivateFolder::read(const std::string& name,
                                               std::uint64_t most_bytes) const {
  // Opening a pipe would otherwise wait for a writer.
  const Descriptor file(
      openat(descriptor_, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status{};
  if (fstat(file.number(), &status) != 0 || !S_ISREG(status.st_mode) || !is_private(status) ||
      std::cmp_greater(status.st_size, most_bytes)) {
    return std::nullopt;
  }
  std::string contents(static_cast<std::size_t>(status.st_size), '\0');
  const bool is_whole = move_all(contents.size(), [&](std::size_t done) {
    return ::read(file.number(), &contents[done], contents.size() - done);
  });
  return is_whole ? std::optional(std::move(contents)) : std::nullopt;
}

bool PrivateFolder::write(const std::string& name, std::string_view contents) const {
  if (!is_within_file_size_limit(contents.size())) return false;
  static constinit std::atomic<unsigned> counter = 0;
  std::string temporary;
  int file = -1;
  // Processes in different containers can share a folder and a process id.
  while (file < 0) {
    temporary = text("{}.{}-{}.tmp", name, getpid(), counter++);
    file = openat(descriptor_, temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                  S_IRUSR | S_IWUSR);
    if (file < 0 && errno != EEXIST) return false;
  }
  const bool is_whole = move_all(contents.size(), [&](std::size_t done) {
    return ::write(file, &contents[done], contents.size() - done);
  });
  if (close(file) == 0 && is_whole &&
      renameat(descriptor_, temporary.c_str(), descriptor_, name.c_str()) == 0) {
    return true;
  }
  remove(temporary);
  return false;
}

void PrivateFolder::touch(const std::string& name) const {
  utimensat(descriptor_, name.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
}

bool PrivateFolder::remove(const std::string& name) const {
  return unlinkat(descriptor_, name.c_str(), 0) == 0 || errno == ENOENT;
}

std::vector<PrivateFolder::File> PrivateFolder::files() const {
  // A listing takes over its descriptor, and moves its position.
  const int copy = openat(descriptor_, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (copy < 0) return {};
  const std::unique_ptr<DIR, decltype([](DIR* open) { closedir(open); })> listing(fdopendir(copy));
  if (listing == nullptr) {
    close(copy);
    return {};
  }
  std::vector<File> found;
  while (const dirent* entry = readdir(listing.get())) {
    struct stat status{};
    if (fstatat(descriptor_, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(status.st_mode)) {
      continue;
    }
    found.push_back({entry->d_name,
                     static_cast<std::uint64_t>(status.st_size),
                     {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}});
  }
  return found;
}

}  // namespace sinter::targets
