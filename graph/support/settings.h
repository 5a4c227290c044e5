#pragma once

#include <functional>
#include <optional>
#include <string>

namespace sinter {

inline constexpr int max_threads = 1024;

/// The widest vector instructions that CPU kernels may use, in rising order.
enum class CpuLevel : unsigned char { baseline, avx2, avx512 };

/// What the environment asks for. A variable that is empty counts as not set.
struct Settings {
  /// SINTER_DEVICE, not checked here: "auto" or the name of a device.
  std::string device = "cpu";
  /// SINTER_THREADS.
  std::optional<int> threads;
  /// SINTER_CPU.
  std::optional<CpuLevel> cpu_level;
  /// SINTER_CACHE_DIR as an absolute path, or else `sinter` in the XDG cache folder. Empty if the
  /// user has no such folder.
  std::string cache_folder;
  /// SINTER_CACHE_PACK as an absolute path, or empty.
  std::string cache_pack;
};

/// Read from the environment at the first call. Throws, naming the variable, for a bad value.
const Settings& settings();

/// `variable(name)` gives the value of a variable, or null.
Settings read_settings(const std::function<const char*(const char*)>& variable);

}  // namespace sinter
