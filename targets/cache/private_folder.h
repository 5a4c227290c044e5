#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sinter::targets {

/// A folder of files in which no one but the user, or root, has had a hand. It is held open, so
/// what was checked is what is used even if someone renames it. No link is followed, to it or
/// within it. If it is missing or is not private, it reads as empty and takes nothing.
class PrivateFolder {
 public:
  explicit PrivateFolder(const std::string& path);
  PrivateFolder(const PrivateFolder&) = delete;
  PrivateFolder& operator=(const PrivateFolder&) = delete;
  ~PrivateFolder();

  /// Makes what is missing of `path`, for the user alone.
  static void make(const std::string& path);

  /// Nothing if it is not a private file of at most `most_bytes`.
  std::optional<std::string> read(const std::string& name, std::uint64_t most_bytes) const;
  /// Replaces the file in one step, by way of one whose name starts with `name`. False, with
  /// nothing left behind, if that cannot be done.
  bool write(const std::string& name, std::string_view contents) const;
  /// Sets its time to now.
  void touch(const std::string& name) const;
  /// False, with the cause in `errno`, if the file is still there.
  bool remove(const std::string& name) const;

  struct File {
    std::string name;
    std::uint64_t bytes;
    std::pair<std::int64_t, std::int64_t> time;  ///< Seconds and nanoseconds.
  };
  std::vector<File> files() const;

 private:
  int descriptor_;
};

}  // namespace sinter::targets
