#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace sinter::targets {

/// What a process's control groups allow it, as a container or a service manager sets them.
struct ContainerLimits {
  /// The CPU quota, rounded up.
  std::optional<std::int64_t> processors;
  std::optional<std::int64_t> memory_bytes;
};

/// The least of the limits of this process's groups and all their visible parents, in cgroup v1 and
/// v2. `root` stands for "/". What cannot be read is no limit.
ContainerLimits read_container_limits(const std::filesystem::path& root);

/// The same for the real root, as they were at the first call.
const ContainerLimits& container_limits();

}  // namespace sinter::targets
