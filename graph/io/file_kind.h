#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace sinter::ir {

/// A kind of file that users mistake for a model that Sinter reads.
struct FileKind {
  std::string_view name;    ///< Such as "a TensorFlow Lite model".
  std::string_view advice;  ///< How to get a model from it.
};

/// From the first `telling_bytes` of a file. Nothing for ONNX, for JSON, and for what is not known.
std::optional<FileKind> foreign_kind(std::string_view start);
/// The same for a folder.
std::optional<FileKind> foreign_folder(const std::filesystem::path& path);

bool starts_like_onnx(std::string_view start);

}  // namespace sinter::ir
