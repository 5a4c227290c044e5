#include "frontend/onnx/format/model.h"
#include "graph/infer_type.h"
#include "graph/io/file.h"
#include "graph/io/gguf.h"
#include "graph/io/graph_json.h"
#include "graph/io/idx.h"
#include "graph/io/npy.h"
#include "graph/io/pytorch.h"
#include "graph/io/shards.h"
#include "graph/support/hash.h"
#include "graph/support/settings.h"
#include "targets/wire/message.h"
#include "tests/fuzz/harness.h"

namespace sinter::fuzz {
namespace {

using Path = std::filesystem::path;

/// Reads every byte, so that a type which outgrows its storage shows.
void touch(const ir::StoredTensor& tensor) {
  std::ignore = hash_bytes(tensor.bytes());
}

void touch(const std::map<std::string, ir::StoredTensor>& tensors) {
  for (const auto& [name, tensor] : tensors) touch(tensor);
}

void read_onnx(const Path& path) {
  for (const onnx::TensorProto& tensor : onnx::read_model(path).graph.initializers) {
    if (tensor.storage != nullptr) touch({tensor.type, tensor.storage});
  }
}

}  // namespace

std::vector<Target> targets() {
  return {
      {"graph", "input.json",
       [](const Path& path) { ir::requirements_of(ir::read_graph_json(path).graph); }, mutate_json},
      {"safetensors", "input.safetensors",
       [](const Path& path) { touch(ir::read_safetensors(path).tensors); }, mutate_safetensors},
      {"shards", "input.json",
       [](const Path& path) {
         touch(ir::read_whole_or_shards(path, ir::read_safetensors).tensors);
       },
       mutate_json},
      {"npy", "input.npy", [](const Path& path) { touch(ir::read_npy(path)); }},
      {"npz", "input.npz", [](const Path& path) { touch(ir::read_npz(path)); }},
      {"pytorch", "input.pt", [](const Path& path) { touch(ir::read_pytorch(path).tensors); }},
      {"gguf", "input.gguf",
       [](const Path& path) {
         for (const auto& [name, tensor] : ir::map_gguf(path).tensors) touch(tensor.stored);
       }},
      {"remote", "input.pb",
       [](const Path& path) {
         namespace remote = sinter::targets::remote;
         const remote::Message message = remote::decode(ir::read_file(path));
         if (message.kind == remote::Message::Kind::define) ir::graph_from_text(message.text);
       },
       mutate_protobuf},
      {"idx", "input.idx", [](const Path& path) { touch(ir::read_idx(path)); }},
      {"toml", "input.toml",
       [](const Path& path) { read_settings([](const char*) { return nullptr; }, path); }},
      {"onnx", "input.onnx", read_onnx, mutate_protobuf},
  };
}

}  // namespace sinter::fuzz
