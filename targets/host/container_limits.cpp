#include "targets/host/container_limits.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <iterator>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace sinter::targets {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> split_at(char separator, const std::string& line) {
  std::vector<std::string> parts;
  std::istringstream stream(line);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

/// The kernel writes a space in a mount's path as \040, and a few other characters likewise.
fs::path unescaped_path(std::string path) {
  for (std::size_t at = 0; (at = path.find('\\', at)) < path.size(); ++at) {
    unsigned char code = 0;
    const std::string digits = path.substr(at + 1, 3);
    std::from_chars(digits.data(), digits.data() + digits.size(), code, 8);
    path.replace(at, 4, 1, static_cast<char>(code));
  }
  return path;
}

/// This process's group for each controller of v1, and under "" its group in v2.
std::map<std::string, fs::path> own_groups(const fs::path& root) {
  std::map<std::string, fs::path> groups;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string number, controllers, path; std::getline(file, number, ':') &&
                                              std::getline(file, controllers, ':') &&
                                              std::getline(file, path);) {
    if (controllers.empty()) groups[""] = path;
    for (const std::string& controller : split_at(',', controllers)) groups[controller] = path;
  }
  return groups;
}

/// The folders of this process's groups and of their parents, in every hierarchy that is mounted.
std::vector<fs::path> group_folders(const fs::path& root) {
  const std::map<std::string, fs::path> groups = own_groups(root);
  std::vector<fs::path> folders;
  std::ifstream file(root / "proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    // Fields 3 and 4 are what is mounted and where. The type, source and options come last.
    const std::vector<std::string> fields = split_at(' ', line);
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    if (type != "cgroup" && type != "cgroup2") continue;
    for (const std::string& controller :
         type == "cgroup" ? split_at(',', fields.back()) : std::vector<std::string>{""}) {
      const auto group = groups.find(controller);
      if (group == groups.end()) continue;
      // A container often has only its own part of the hierarchy mounted.
      const fs::path below = group->second.lexically_relative(unescaped_path(fields[3]));
      if (below.empty() || *below.begin() == "..") continue;
      folders.push_back(root / unescaped_path(fields[4]).relative_path());
      for (const fs::path& name : below) folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

/// Those that a file starts with, up to "max" or -1, which both mean no limit.
std::vector<std::int64_t> limits_in(const fs::path& path) {
  std::vector<std::int64_t> numbers;
  std::ifstream file(path);
  for (std::int64_t number = 0; file >> number && number > 0;) numbers.push_back(number);
  return numbers;
}

}  // namespace

ContainerLimits read_container_limits(const fs::path& root) {
  ContainerLimits limits;
  const auto lower = [](std::optional<std::int64_t>& limit, std::int64_t to) {
    limit = std::min(limit.value_or(to), to);
  };
  for (const fs::path& folder : group_folders(root)) {
    // A quota, then its period: v2 has both in one file.
    std::vector<std::int64_t> time;
    for (const char* name : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"})
      std::ranges::copy(limits_in(folder / name), std::back_inserter(time));
    if (time.size() == 2) lower(limits.processors, (time[0] - 1) / time[1] + 1);
    // Past memory.high a process lives on, but is slowed down a great deal.
    for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
      // For no limit, v1 gives nearly the largest number.
      constexpr std::int64_t unlimited = std::int64_t{1} << 62;
      for (const std::int64_t bytes : limits_in(folder / name)) {
        if (bytes < unlimited) lower(limits.memory_bytes, bytes);
      }
    }
  }
  return limits;
}

const ContainerLimits& container_limits() {
  static const ContainerLimits limits = read_container_limits("/");
  return limits;
}

}  // namespace sinter::targets
