#include "graph/io/input_file.h"

#include <algorithm>
#include <system_error>

namespace sinter::ir {

namespace fs = std::filesystem;

InputFile::InputFile(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_regular_file(path, ignored)) {
    mapped_.emplace(path);
  } else {
    piped_ = read_file(path);
  }
  refuse_placeholder(path, bytes());
}

void InputFile::copy_out(std::string_view part, void* destination) const {
  if (mapped_) return mapped_->copy_out(part, destination);
  part.copy(static_cast<char*>(destination), part.size());
}

bool is_within(const fs::path& path, const fs::path& folder) {
  std::error_code error;
  const fs::path top = fs::canonical(folder.empty() ? "." : folder, error);
  if (error) return false;
  fs::path reached;
  for (const fs::path& part : fs::absolute(path, error)) {
    reached = (reached / part).lexically_normal();
    if (!fs::is_symlink(reached, error)) continue;
    // A link to nothing counts as outside: writing through it would create its target.
    reached = fs::canonical(reached, error);
    if (error) return false;
  }
  return std::ranges::mismatch(top, reached).in1 == top.end();
}

fs::path file_named_by(const fs::path& model, const std::string& name) {
  if (name.empty() || name.find('\0') != std::string::npos)
    fail("expected the name of a file, got \"{}\"", name.c_str());
  const fs::path given = fs::path(name).lexically_normal();
  if (given.is_absolute() || *given.begin() == "..")
    fail("'{}' is outside the model's folder", name);
  std::error_code error;
  fs::path found = fs::canonical(model.parent_path() / given, error);
  if (error) fail("cannot open '{}', which belongs beside the model: {}", name, error.message());
  const fs::path target = fs::canonical(model, error);
  if (!is_within(found, model.parent_path()) && (error || !is_within(found, target.parent_path())))
    fail("'{}' is a link that leads outside the model's folder; put the file itself there", name);
  // Opening a pipe or a device could wait for ever.
  if (!fs::is_regular_file(found, error)) fail("'{}' is not a regular file", name);
  return found;
}

}  // namespace sinter::ir
