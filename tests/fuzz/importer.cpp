#include <sinter/onnx.h>

#include "tests/fuzz/harness.h"

namespace sinter::fuzz {

std::vector<Target> targets() {
  return {
      {"onnx_import", "input.onnx",
       [](const std::filesystem::path& path) { load_onnx(path, {.device = Device::reference()}); },
       mutate_protobuf}};
}

}  // namespace sinter::fuzz
