#include "files.h"

#include <fmt/core.h>
#include <sinter/error.h>

#include <fstream>
#include <iterator>
#include <nlohmann/json.hpp>

namespace gpt2 {

std::string read_text(const std::filesystem::path& path) {
  const auto refuse = [&](const char* cause) {
    throw sinter::Error(fmt::format("'{}' {}", path.string(), cause));
  };
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) {
    refuse(
        "is missing; a model's folder has config.json, model.safetensors, vocab.json and "
        "merges.txt");
  }
  std::ifstream stream(path, std::ios::binary);
  if (!stream) refuse("cannot be opened for reading");
  std::string text(std::istreambuf_iterator<char>(stream), {});
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);

  if (text.empty()) refuse("is empty; its download may have failed");
  if (text.starts_with("version https://git-lfs"))
    refuse("is a Git LFS pointer; run `git lfs pull`");
  if (text.starts_with("<!") || text.starts_with("<html")) {
    refuse("is an HTML page; download the file itself, not the page that shows it");
  }
  return text;
}

nlohmann::json read_json_object(const std::filesystem::path& path) {
  nlohmann::json parsed =
      nlohmann::json::parse(read_text(path), nullptr, /*allow_exceptions=*/false);
  if (!parsed.is_object()) {
    throw sinter::Error(
        fmt::format("'{}' is not a JSON object; its download may be cut off", path.string()));
  }
  return parsed;
}

}  // namespace gpt2
