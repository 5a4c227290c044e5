#include "graph/support/settings.h"

#include <sinter/device.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <list>
#include <mutex>
#include <variant>

#include "graph/io/input_file.h"
#include "graph/support/fail.h"
#include "graph/support/fork.h"
#include "graph/support/overloaded.h"
#include "graph/support/settings_file.h"

namespace sinter {
namespace {

namespace fs = std::filesystem;

/// A file of variables that was saved with CRLF leaves a carriage return on each value.
std::string_view trimmed(std::string_view value) {
  constexpr std::string_view spaces = " \t\r\n";
  const std::size_t first = value.find_first_not_of(spaces);
  if (first == std::string_view::npos) return {};
  return value.substr(first, value.find_last_not_of(spaces) + 1 - first);
}

void set_device(Settings& into, std::string_view value) {
  try {
    if (value != "auto") std::ignore = Device(value);
  } catch (const Error& error) {
    fail("{}, or auto", error.what());
  }
  into.device = value;
}

void set_threads(Settings& into, std::string_view value) {
  int threads = 0;
  const auto parsed = std::from_chars(value.begin(), value.end(), threads);
  if (parsed.ec != std::errc() || parsed.ptr != value.end() || threads < 1 ||
      threads > max_threads) {
    fail("expected a whole number from 1 to {}, got \"{}\"", max_threads, value);
  }
  into.threads = threads;
}

void set_cpu(Settings& into, std::string_view value) {
  if (value != "baseline" && value != "avx2" && value != "avx512") {
    fail("expected baseline, avx2 or avx512, got \"{}\"", value);
  }
  into.cpu = value;
}

void set_memory_limit(Settings& into, std::string_view value) {
  constexpr std::array<std::pair<std::string_view, double>, 10> units{{{"", 1},
                                                                       {"B", 1},
                                                                       {"kB", 1e3},
                                                                       {"MB", 1e6},
                                                                       {"GB", 1e9},
                                                                       {"TB", 1e12},
                                                                       {"KiB", 0x1p10},
                                                                       {"MiB", 0x1p20},
                                                                       {"GiB", 0x1p30},
                                                                       {"TiB", 0x1p40}}};
  if (value == "none") return into.memory_limit.reset();
  double number = 0;
  const auto parsed = std::from_chars(value.begin(), value.end(), number);
  const std::string_view unit = trimmed({parsed.ptr, value.end()});
  for (const auto& [name, bytes] : units) {
    const double limit = number * bytes;
    if (name != unit || !(limit >= 1 && limit <= 0x1p63)) continue;
    into.memory_limit = limit == 0x1p63 ? std::numeric_limits<std::int64_t>::max()
                                        : static_cast<std::int64_t>(limit);
    return;
  }
  fail("expected a size above 0, such as 4096, 512 MiB or 1.5 GB, or none; got \"{}\"", value);
}

bool parse_flag(std::string_view value) {
  if (value == "true" || value == "1") return true;
  if (value == "false" || value == "0") return false;
  fail("expected true, false, 1 or 0, got \"{}\"", value);
}

using Setter = void (*)(Settings&, std::string_view);
using Flag = bool Settings::*;
using Path = std::string Settings::*;

struct Key {
  std::string_view name;
  std::variant<Setter, Flag, Path> member;

  /// `source` is for the message. A relative path starts at `folder`, or the working one if that is
  /// empty.
  void set(Settings& into, std::string_view value, const std::string& source,
           const fs::path& folder = {}) const {
    try {
      std::error_code ignored;
      std::visit(Overloaded{[&](Setter setter) { setter(into, value); },
                            [&](Flag flag) { into.*flag = parse_flag(value); },
                            [&](Path path) {
                              into.*path = value.empty() ? fs::path()
                                                         : fs::absolute(folder / value, ignored);
                            }},
                 member);
    } catch (const Error& error) {
      fail("{}: {}", source, error.what());
    }
  }
};

constexpr std::array<Key, 24> keys{{
    {"device", set_device},
    {"threads", set_threads},
    {"cpu", set_cpu},
    {"cache_dir", &Settings::cache_dir},
    {"cache_pack", &Settings::cache_pack},
    {"cublas", &Settings::cublas},
    {"cudnn", &Settings::cudnn},
    {"winograd", &Settings::winograd},
    {"tf32", &Settings::tf32},
    {"memory_limit", set_memory_limit},
    {"eager", &Settings::eager},
    {"fusion", &Settings::fusion},
    {"check_finite", &Settings::check_finite},
    {"check_kernels", &Settings::check_kernels},
    {"log_compiles", &Settings::log_compiles},
    {"perf_map", &Settings::perf_map},
    {"dump_dir", &Settings::dump_dir},
    {"profile", &Settings::profile},
    {"log_file", &Settings::log_file},
    {"tuning_file", &Settings::tuning_file},
    {"algorithm_libraries", &Settings::algorithm_libraries},
    {"bf16_products", &Settings::bf16_products},
    {"token", [](Settings& into, std::string_view value) { into.token = value; }},
    {"tls_authorities", &Settings::tls_authorities},
}};

const Key& key_named(std::string_view name, const std::string& source) {
  const auto* found = std::ranges::find(keys, name, &Key::name);
  if (found != keys.end()) return *found;
  std::string names;
  for (const Key& key : keys) names += text("{}{}", names.empty() ? "" : ", ", key.name);
  fail("{}: there is no setting \"{}\"; there are {}", source, name, names);
}

/// The working folder may be a download, or anyone's, so a file that merely lies there can name no
/// code to load, and nothing elsewhere to write.
void check_unchosen(const Key& key, const std::string& named, const std::string& place,
                    const fs::path& folder) {
  const bool is_code = key.name == "cache_dir" || key.name == "cache_pack";
  if (named.empty() || (!is_code && ir::is_within(named, folder))) return;
  fail(
      "{}: {}: a file that is found in the working folder cannot name {}; if you trust the file, "
      "set SINTER_CONFIG to it",
      place, key.name, is_code ? "a cache, which holds code" : "a path outside that folder");
}

enum class Found { by_name, in_working_folder };

void apply_file(Settings& into, const std::string& path, Found found) {
  const fs::path folder = fs::path(path).parent_path();
  for (const SettingInFile& entry : read_settings_file(path)) {
    const std::string place = text("{}:{}", path, entry.line);
    const Key& key = key_named(entry.key, place);
    if (std::holds_alternative<Path>(key.member) && !entry.is_string) {
      fail("{}: {}: expected a path in quotes, got {}", place, key.name, entry.value);
    }
    key.set(into, entry.value, text("{}: {}", place, key.name), folder);
    if (const Path* member = std::get_if<Path>(&key.member);
        member != nullptr && found == Found::in_working_folder)
      check_unchosen(key, into.**member, place, folder);
    if (found == Found::in_working_folder &&
        (into.device.starts_with("remote") || !into.tls_authorities.empty())) {
      fail(
          "{}: {}: a file that is found in the working folder cannot say which server gets your "
          "data; if you trust the file, set SINTER_CONFIG to it",
          place, key.name);
    }
  }
}

/// Never destroyed, so that the destructors of a program's own statics can use the library.
struct Versions {
  Mutex mutex;
  /// All are kept, because other threads may still be reading an earlier one.
  std::list<Settings> all;
  bool is_fixed = false;
};

Versions& versions() {
  static auto& instance = *new Versions;
  return instance;
}

constinit std::atomic<const Settings*> present = nullptr;

[[gnu::noinline]] const Settings& read_first_settings() {
  const std::lock_guard lock(versions().mutex);
  if (present == nullptr) {
    // A program that runs with another user's rights takes no orders from its caller's folder.
    present = &versions().all.emplace_back(
        read_settings([](const char* name) { return secure_getenv(name); },
                      getauxval(AT_SECURE) != 0 ? "" : "sinter.toml"));
  }
  return *present;
}

}  // namespace

Settings read_settings(const std::function<const char*(const char*)>& variable,
                       const std::string& usual_file) {
  const auto value_of = [&](const std::string& name) {
    const char* value = variable(name.c_str());
    return trimmed(value == nullptr ? "" : value);
  };
  Settings result;
  // The XDG specification has relative paths ignored.
  if (const auto caches = value_of("XDG_CACHE_HOME"); caches.starts_with('/')) {
    result.cache_dir = fs::path(caches) / "sinter";
  } else if (const auto home = value_of("HOME"); home.starts_with('/')) {
    result.cache_dir = fs::path(home) / ".cache" / "sinter";
  }

  std::error_code ignored;
  if (const auto chosen = value_of("SINTER_CONFIG"); !chosen.empty()) {
    apply_file(result, std::string(chosen), Found::by_name);
  } else if (fs::exists(usual_file, ignored)) {
    if (!fs::is_regular_file(usual_file, ignored)) fail("{} is not a regular file", usual_file);
    apply_file(result, usual_file, Found::in_working_folder);
  }

  for (const Key& key : keys) {
    std::string name = "SINTER_";
    for (const char each : key.name)
      name += each < 'a' || each > 'z' ? each : static_cast<char>(each - 'a' + 'A');
    if (const auto value = value_of(name); !value.empty()) key.set(result, value, name);
  }
  return result;
}

const Settings& settings() {
  const Settings* known = present.load(std::memory_order_acquire);
  return known != nullptr ? *known : read_first_settings();
}

const Settings& fixed_settings() {
  settings();
  const std::lock_guard lock(versions().mutex);
  versions().is_fixed = true;
  return *present;
}

void replace_settings(Settings wanted) {
  // Each value passes the check that its text would.
  const auto check = [&](std::string_view name, const std::string& value) {
    key_named(name, "").set(wanted, std::string(value), text("configure: {}", name));
  };
  check("device", wanted.device);
  check("cpu", wanted.cpu);
  if (wanted.threads) check("threads", std::to_string(*wanted.threads));
  if (wanted.memory_limit) check("memory_limit", std::to_string(*wanted.memory_limit));
  for (const Key& key : keys) {
    if (const Path* path = std::get_if<Path>(&key.member)) check(key.name, wanted.**path);
  }

  settings();
  const std::lock_guard lock(versions().mutex);
  const Settings& old = *present;
  const char* changed = wanted.threads != old.threads               ? "threads"
                        : wanted.cpu != old.cpu                     ? "cpu"
                        : wanted.cache_dir != old.cache_dir         ? "cache_dir"
                        : wanted.cache_pack != old.cache_pack       ? "cache_pack"
                        : wanted.cublas != old.cublas               ? "cublas"
                        : wanted.cudnn != old.cudnn                 ? "cudnn"
                        : wanted.winograd != old.winograd           ? "winograd"
                        : wanted.bf16_products != old.bf16_products ? "bf16_products"
                        : wanted.algorithm_libraries != old.algorithm_libraries
                            ? "algorithm_libraries"
                            : nullptr;
  if (versions().is_fixed && changed != nullptr) {
    fail(
        "configure: {} cannot change once a device has been used; start from a copy of settings(), "
        "and set it first",
        changed);
  }
  // Switching back and forth adds nothing.
  const auto same = std::ranges::find(versions().all, wanted);
  present = same != versions().all.end() ? &*same : &versions().all.emplace_back(std::move(wanted));
}

}  // namespace sinter
