#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "frontend/onnx/format/model.h"
#include "graph/io/input_file.h"
#include "graph/io/limits.h"

namespace sinter::onnx {

/// Decodes tensors, whichever way they are stored.
class TensorReader {
 public:
  /// `contents` holds the messages. External data must lie in the folder of `path`, or below it.
  TensorReader(std::filesystem::path path, const ir::InputFile& contents);

  TensorProto dense(std::string_view message);
  /// A SparseTensorProto, with its zeros filled in.
  TensorProto sparse(std::string_view message);

 private:
  const ir::MappedFile& external_file(const std::map<std::string, std::string>& entries);

  std::filesystem::path path_;
  const ir::InputFile& contents_;
  ir::Allowance allowance_;
  /// By real path, so that a file counts once however it is spelled.
  std::map<std::filesystem::path, ir::MappedFile> mapped_;
  std::map<std::string, const ir::MappedFile*> by_location_;
};

}  // namespace sinter::onnx
