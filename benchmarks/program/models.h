#pragma once

#include <sinter/sinter.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "work.h"

namespace bench {

struct ModelChoice {
  std::string name;
  std::string variant;
  /// As benchmarks/peers/export.py wrote it.
  std::filesystem::path folder;
  sinter::DType dtype = sinter::f32;
};

Work load_model(const ModelChoice& choice, const std::vector<sinter::Tensor>& inputs);

/// A user's ONNX model or saved graph, on made-up inputs. A symbol that `dims` leaves out is as
/// near to 1 as its bounds allow.
Work load_file(const std::string& path, const std::map<std::string, std::int64_t>& dims);

}  // namespace bench
