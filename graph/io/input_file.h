#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "graph/io/file.h"
#include "graph/support/fail.h"

/// What the readers of all formats share.
namespace sinter::ir {

/// A file's bytes. A regular file is mapped, so that a large one of the wrong kind is refused
/// without being read. Throws for what a failed download leaves.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);

  std::string_view bytes() const { return mapped_ ? mapped_->bytes() : piped_; }
  /// Copies `part` of its bytes, as `MappedFile::copy_out` does.
  void copy_out(std::string_view part, void* destination) const;

 private:
  std::optional<MappedFile> mapped_;
  std::string piped_;
};

/// `decode(InputFile(path))`, whose errors then name the file.
auto decode_file(const std::filesystem::path& path, const auto& decode) {
  const InputFile file(path);
  try {
    return decode(file);
  } catch (const Error& error) {
    fail("cannot read '{}': {}", path.string(), error.what());
  }
}

/// Whether `path` leads to `folder` or below it, with every link followed. It need not exist.
bool is_within(const std::filesystem::path& path, const std::filesystem::path& folder);

/// The file that `model` calls `name`, with links followed. Throws unless it is a regular file in
/// or under the model's folder. A download cache keeps a model and its parts as links into one
/// folder of blobs, so the folder of the model's own target counts as well.
std::filesystem::path file_named_by(const std::filesystem::path& model, const std::string& name);

}  // namespace sinter::ir
