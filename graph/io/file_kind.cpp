#include "graph/io/file_kind.h"

#include <array>

namespace sinter::ir {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view from_pytorch =
    "export the model with torch.onnx.export, or read its weights with sn::load_pytorch";
constexpr FileKind saved_model{"a TensorFlow SavedModel",
                               "convert its folder with `python -m tf2onnx.convert --saved-model`"};
constexpr FileKind graph_def{"a TensorFlow graph",
                             "convert it with `python -m tf2onnx.convert --graphdef`"};
constexpr FileKind keras{"a Keras model", "export it with model.export(path, format=\"onnx\")"};
constexpr FileKind pickle{
    "a Python pickle, such as an older PyTorch checkpoint or a scikit-learn model",
    "export the model with torch.onnx.export, or convert it with skl2onnx"};

struct Signature {
  std::size_t offset;
  std::string_view bytes;
  std::string_view mentions;  ///< Somewhere in the start.
  FileKind kind;
};

constexpr auto signatures = std::to_array<Signature>({
    {4,
     "ORTM",
     "",
     {"a model in ONNX Runtime's own .ort format", "use the .onnx file that it was made from"}},
    {4,
     "TFL3",
     "",
     {"a TensorFlow Lite model", "convert it with `python -m tf2onnx.convert --tflite`"}},
    {4, "ET12", "", {"an ExecuTorch program", "export its PyTorch model with torch.onnx.export"}},
    {0, "PK\x03\x04", "metadata.json", keras},
    {0, "PK\x03\x04", ".npy", {"a NumPy archive", "it has arrays but no graph; give it as inputs"}},
    {0,
     "PK\x03\x04",
     "",
     {"a ZIP archive, such as a PyTorch checkpoint or TorchScript", from_pytorch}},
    {0, "\x89HDF", "", keras},
    {0, "\x80\x02", "", pickle},
    {0, "\x80\x03", "", pickle},
    {0, "\x80\x04", "", pickle},
    {0, "\x80\x05", "", pickle},
    {0, "\x08\x01\x12", "", saved_model},
    {0, "\x0A", "\x12\x0BPlaceholder", graph_def},
    {0, "\x0A",
     "\x12\x05"
     "Const",
     graph_def},
    {0, "node {", "op: \"", graph_def},
    {0, "<?xml", "<net ", {"an OpenVINO model", "use the .onnx file that it was made from"}},
    {0,
     "GGUF",
     "",
     {"a GGUF file", "it has weights but no graph; use an ONNX export of the model"}},
    {4,
     "\0\0\0\0{"sv,
     "",
     {"a safetensors file", "it has weights but no graph; use an ONNX export of the model"}},
    {0, "\x93NUMPY", "", {"a NumPy array", "it has no graph; give it as an input"}},
    {0, "\x1F\x8B", "", {"compressed with gzip", "unpack it"}},
});

}  // namespace

std::optional<FileKind> foreign_kind(std::string_view start) {
  for (const auto& [offset, bytes, mentions, kind] : signatures) {
    if (start.size() > offset && start.substr(offset).starts_with(bytes) &&
        start.find(mentions) != std::string_view::npos)
      return kind;
  }
  return std::nullopt;
}

std::optional<FileKind> foreign_folder(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::exists(path / "saved_model.pb", error) ? std::optional(saved_model)
                                                                 : std::nullopt;
}

bool starts_like_onnx(std::string_view start) {
  // The version of the format, and then the field of the producer, the domain, the graph or the
  // like.
  return start.size() > 2 && start[0] == '\x08' && start[1] >= 3 &&
         "\x12\x1A\x22\x28\x32\x3A\x42"sv.find(start[2]) != std::string_view::npos;
}

}  // namespace sinter::ir
