#include "files.h"

#include <fmt/core.h>
#include <sinter/error.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <nlohmann/json.hpp>

namespace examples {

std::string read_text(const std::filesystem::path& path) {
  const auto refuse = [&](const char* cause) {
    throw sinter::Error(fmt::format("'{}' {}", path.string(), cause));
  };
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) {
    refuse("is missing");
  }
  std::ifstream stream(path, std::ios::binary);
  if (!stream) refuse("cannot be opened for reading");
  std::string text(std::istreambuf_iterator<char>(stream), {});
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);

  // Old Mac line ends. A CRLF stays, since readers take its CR for white space.
  if (text.find('\n') == std::string::npos) std::replace(text.begin(), text.end(), '\r', '\n');

  if (text.empty()) refuse("is empty; its download may have failed");
  if (text.starts_with("version https://git-lfs"))
    refuse("is a Git LFS pointer; run `git lfs pull`");
  if (text.starts_with("<!") || text.starts_with("<html")) {
    refuse("is an HTML page; download the file itself, not the page that shows it");
  }
  return text;
}

nlohmann::json read_json_object(const std::filesystem::path& path) {
  const std::string text = read_text(path);
  nlohmann::json parsed;
  try {
    parsed = nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    if (error.byte > text.size()) {
      throw sinter::Error(
          fmt::format("'{}' ends early; its download may be cut off", path.string()));
    }
    throw sinter::Error(fmt::format("'{}' is not valid JSON: {}", path.string(), error.what()));
  }
  if (!parsed.is_object())
    throw sinter::Error(fmt::format("'{}' is not a JSON object", path.string()));
  return parsed;
}

}  // namespace examples
