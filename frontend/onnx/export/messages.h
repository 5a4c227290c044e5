#pragma once

#include <sinter/shape.h>

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "graph/storage.h"
#include "graph/types/tensor_type.h"

/// Writes graphs as ONNX models. This header has the file's messages.
namespace sinter::onnx::exporting {

using Integers = std::vector<std::int64_t>;

/// A `TensorProto.DataType`.
std::int64_t code_of(DType dtype);

/// An input or an output. Those of a subgraph need no shape.
struct Port {
  std::string name;
  DType dtype = f32;
  std::optional<Shape> shape = std::nullopt;
};

/// A GraphProto without its initializers, and the names that it takes from around it.
struct EncodedGraph {
  std::string bytes;
  std::set<std::string> captures;
};

struct Setting {
  std::string name;
  std::variant<std::int64_t, float, std::string, Integers, EncodedGraph> value;
};
using Settings = std::vector<Setting>;

struct Call {
  std::string name;
  std::string type;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Settings settings;
};

struct Initializer {
  std::string name;
  ir::TensorType type;
  ir::StoragePtr value;  ///< On any device.
};

/// A NodeProto.
std::string encode(const Call& call);
/// It leaves out the calls that no output needs.
EncodedGraph encode(const std::string& name, const std::vector<Port>& inputs,
                    const std::vector<Call>& calls, const std::vector<Port>& outputs);

/// Large initializers go to a file beside `path` if `is_external` is set, or if they must.
void write_model(const std::filesystem::path& path, std::int64_t opset, const EncodedGraph& graph,
                 const std::vector<Initializer>& initializers, bool is_external);

}  // namespace sinter::onnx::exporting
