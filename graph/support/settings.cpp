#include "graph/support/settings.h"

#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <string_view>

#include "graph/support/fail.h"

namespace sinter {
namespace {

/// A file of variables that was saved with CRLF leaves a carriage return on each value.
std::string_view trimmed(std::string_view value) {
  constexpr std::string_view spaces = " \t\r\n";
  const std::size_t first = value.find_first_not_of(spaces);
  if (first == std::string_view::npos) return {};
  return value.substr(first, value.find_last_not_of(spaces) + 1 - first);
}

int parse_threads(std::string_view value) {
  int threads = 0;
  const char* end = value.data() + value.size();
  const auto parsed = std::from_chars(value.data(), end, threads);
  if (parsed.ec != std::errc() || parsed.ptr != end || threads < 1 || threads > max_threads) {
    fail("SINTER_THREADS: expected a whole number from 1 to {}, got \"{}\"", max_threads, value);
  }
  return threads;
}

CpuLevel parse_cpu_level(std::string_view value) {
  if (value == "baseline") return CpuLevel::baseline;
  if (value == "avx2") return CpuLevel::avx2;
  if (value == "avx512") return CpuLevel::avx512;
  fail("SINTER_CPU: expected baseline, avx2 or avx512, got \"{}\"", value);
}

}  // namespace

Settings read_settings(const std::function<const char*(const char*)>& variable) {
  const auto value_of = [&](const char* name) {
    const char* value = variable(name);
    return trimmed(value == nullptr ? "" : value);
  };
  Settings result;
  if (const auto value = value_of("SINTER_DEVICE"); !value.empty()) result.device = value;
  if (const auto value = value_of("SINTER_THREADS"); !value.empty()) {
    result.threads = parse_threads(value);
  }
  if (const auto value = value_of("SINTER_CPU"); !value.empty()) {
    result.cpu_level = parse_cpu_level(value);
  }

  std::error_code ignored;
  if (const auto pack = value_of("SINTER_CACHE_PACK"); !pack.empty()) {
    result.cache_pack = std::filesystem::absolute(pack, ignored);
  }
  // The XDG specification has relative paths ignored.
  if (const auto chosen = value_of("SINTER_CACHE_DIR"); !chosen.empty()) {
    result.cache_folder = std::filesystem::absolute(chosen, ignored);
  } else if (const auto caches = value_of("XDG_CACHE_HOME"); caches.starts_with('/')) {
    result.cache_folder = std::filesystem::path(caches) / "sinter";
  } else if (const auto home = value_of("HOME"); home.starts_with('/')) {
    result.cache_folder = std::filesystem::path(home) / ".cache" / "sinter";
  }
  return result;
}

const Settings& settings() {
  // Never destroyed, so that the destructors of a program's own statics can use the library.
  static const auto& instance =
      *new Settings(read_settings([](const char* name) { return secure_getenv(name); }));
  return instance;
}

}  // namespace sinter
