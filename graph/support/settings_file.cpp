#include "graph/support/settings_file.h"

#include <algorithm>
#include <sstream>

#include "graph/io/file.h"
#include "graph/support/fail.h"
#include "graph/support/toml.h"

namespace sinter {
namespace {

constexpr std::size_t most_bytes = 64 << 10;
/// toml++ recurses once for each part of a dotted key, and sets no limit to that.
constexpr std::ptrdiff_t most_dots = 1024;

std::string checked_contents(const std::string& path) {
  std::error_code error;
  const std::uintmax_t bytes = std::filesystem::file_size(path, error);
  if (!error && bytes > most_bytes)
    fail("{}: a file of settings may take {} bytes, not {}", path, most_bytes, bytes);
  std::string contents = ir::read_file(path);
  if (contents.starts_with("\xFF\xFE") || contents.starts_with("\xFE\xFF"))
    fail("{}: it is UTF-16; save it as UTF-8, which TOML requires", path);
  if (std::ranges::count(contents, '.') > most_dots)
    fail("{}: a file of settings may have at most {} dots", path, most_dots);
  return contents;
}

}  // namespace

std::vector<SettingInFile> read_settings_file(const std::string& path) {
  const std::string contents = checked_contents(path);
  toml::table table;
  try {
    table = toml::parse(contents);
  } catch (const toml::parse_error& error) {
    fail("{}:{}: {}", path, error.source().begin.line, error.description());
  }
  std::vector<SettingInFile> entries;
  for (const auto& [key, value] : table) {
    std::ostringstream spelling;
    if (const auto* words = value.as_string())
      spelling << words->get();
    else if (const auto* number = value.as_integer())
      spelling << std::to_string(number->get());
    else if (const auto* flag = value.as_boolean())
      spelling << (flag->get() ? "true" : "false");
    else
      spelling << "a TOML " << value.type();
    entries.push_back({std::string(key.str()), spelling.str(), value.is_string(),
                       static_cast<int>(key.source().begin.line)});
  }
  return entries;
}

}  // namespace sinter
