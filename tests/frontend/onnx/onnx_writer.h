#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <protozero/pbf_writer.hpp>
#include <sstream>
#include <string>
#include <variant>
#include <vector>

namespace sinter::tests {

/// Writes small ONNX models. The numbers are those of the fields in onnx.proto.
class OnnxWriter {
 public:
  using Extent = std::variant<int, std::string>;
  struct Subgraph {
    std::string bytes;
  };
  using Names = std::vector<std::string>;
  using Attribute = std::variant<std::int64_t, std::string, std::vector<std::int64_t>,
                                 std::vector<float>, Names, Subgraph>;
  static constexpr int float_code = 1;
  static constexpr int int64_code = 7;
  static constexpr int bool_code = 9;

  OnnxWriter& input(const std::string& name, const std::vector<Extent>& shape,
                    int code = float_code) {
    return declared(name, code, [&](Writer& tensor) {
      if (shape.empty()) return tensor.add_message(2, std::string());
      Writer extents(tensor, 2);
      for (const Extent& extent : shape) {
        Writer dim(extents, 1);
        if (const int* value = std::get_if<int>(&extent)) {
          dim.add_int64(1, *value);
        } else {
          dim.add_string(2, std::get<std::string>(extent));
        }
      }
    });
  }

  OnnxWriter& input_of_any_rank(const std::string& name) {
    return declared(name, float_code, [](Writer&) {});
  }

  /// Several outputs have commas between them. A `type` may have its domain before it, and a dot.
  OnnxWriter& node(const std::string& type, const Names& inputs, const std::string& output,
                   const std::map<std::string, Attribute>& attributes = {},
                   const std::map<std::string, std::string>& notes = {}) {
    Writer graph(graph_);
    Writer node(graph, 1);
    for (const std::string& name : inputs) node.add_string(1, name);
    std::istringstream outputs(output);
    for (std::string name; std::getline(outputs, name, ',');) node.add_string(2, name);
    const std::size_t dot = type.rfind('.');
    node.add_string(4, type.substr(dot + 1));
    if (dot != std::string::npos) node.add_string(7, type.substr(0, dot));
    for (const auto& [name, value] : attributes) {
      Writer attribute(node, 5);
      attribute.add_string(1, name);
      if (const auto* number = std::get_if<std::int64_t>(&value)) {
        attribute.add_int64(3, *number);
        attribute.add_int32(20, 2);
      } else if (const auto* list = std::get_if<std::vector<std::int64_t>>(&value)) {
        for (const std::int64_t each : *list) attribute.add_int64(8, each);
        attribute.add_int32(20, 7);
      } else if (const auto* numbers = std::get_if<std::vector<float>>(&value)) {
        for (const float each : *numbers) attribute.add_float(7, each);
        attribute.add_int32(20, 6);
      } else if (const auto* names = std::get_if<Names>(&value)) {
        for (const std::string& each : *names) attribute.add_string(9, each);
        attribute.add_int32(20, 8);
      } else if (const auto* body = std::get_if<Subgraph>(&value)) {
        attribute.add_message(6, body->bytes);
        attribute.add_int32(20, 5);
      } else {
        attribute.add_string(4, std::get<std::string>(value));
        attribute.add_int32(20, 3);
      }
    }
    for (const auto& [key, value] : notes) {
      Writer entry(node, 9);
      entry.add_string(1, key);
      entry.add_string(2, value);
    }
    return *this;
  }

  OnnxWriter& integers(const std::string& name, const std::vector<std::int64_t>& values) {
    return stored(name, values.size(), int64_code, [&](Writer& tensor) {
      tensor.add_packed_int64(7, values.begin(), values.end());
    });
  }

  OnnxWriter& floats(const std::string& name, const std::vector<float>& values) {
    return stored(name, values.size(), float_code, [&](Writer& tensor) {
      tensor.add_packed_float(4, values.begin(), values.end());
    });
  }

  OnnxWriter& bytes(const std::string& name, const std::string& values) {
    return stored(name, values.size(), 2, [&](Writer& tensor) { tensor.add_bytes(9, values); });
  }

  /// These have rank 0.
  OnnxWriter& integer(const std::string& name, std::int64_t value) {
    return stored(name, -1, int64_code, [&](Writer& tensor) { tensor.add_int64(7, value); });
  }
  OnnxWriter& number(const std::string& name, float value) {
    return stored(name, -1, float_code, [&](Writer& tensor) { tensor.add_float(4, value); });
  }

  OnnxWriter& external(const std::string& name, int count, const std::string& location) {
    return stored(name, count, float_code, [&](Writer& tensor) {
      tensor.add_int32(14, 1);
      Writer entry(tensor, 13);
      entry.add_string(1, "location");
      entry.add_string(2, location);
    });
  }

  /// A sparse tensor of `count` zeros.
  OnnxWriter& zeros(const std::string& name, std::int64_t count) {
    Writer graph(graph_);
    Writer sparse(graph, 15);
    for (const int tag : {1, 2}) {
      Writer tensor(sparse, tag);
      tensor.add_int64(1, 0);
      tensor.add_int32(2, tag == 1 ? float_code : int64_code);
      tensor.add_string(8, name);
    }
    sparse.add_int64(3, count);
    return *this;
  }

  /// A function that applies the operator `callee` twice.
  OnnxWriter& twice(const std::string& name, const std::string& callee) {
    Writer model(functions_);
    Writer function(model, 25);
    function.add_string(1, name);
    function.add_string(4, "a");
    function.add_string(5, "c");
    for (const auto& [input, output] : {std::pair("a", "b"), {"b", "c"}}) {
      Writer node(function, 7);
      node.add_string(1, input);
      node.add_string(2, output);
      node.add_string(4, callee);
    }
    return *this;
  }

  /// Otherwise it has the one output "y".
  OnnxWriter& outputs(const Names& names) {
    outputs_ = names;
    return *this;
  }

  Subgraph graph() const {
    std::string bytes = graph_;
    for (const std::string& name : outputs_) {
      std::string output;
      Writer(output).add_string(1, name);
      Writer(bytes).add_message(12, output);
    }
    return {bytes};
  }

  std::filesystem::path save(const std::filesystem::path& path, int version = 18) const {
    std::string opset;
    Writer(opset).add_int64(2, version);
    std::string bytes;
    Writer model(bytes);
    model.add_int64(1, 8);
    model.add_message(7, graph().bytes);
    model.add_message(8, opset);
    std::ofstream(path, std::ios::binary) << bytes << functions_;
    return path;
  }

 private:
  using Writer = protozero::pbf_writer;

  OnnxWriter& declared(const std::string& name, int code, const auto& add_shape) {
    Writer graph(graph_);
    Writer info(graph, 11);
    info.add_string(1, name);
    Writer type(info, 2);
    Writer tensor(type, 1);
    tensor.add_int32(1, code);
    add_shape(tensor);
    return *this;
  }

  OnnxWriter& stored(const std::string& name, std::int64_t count, int code, const auto& fill) {
    Writer graph(graph_);
    Writer tensor(graph, 5);
    if (count >= 0) tensor.add_int64(1, count);
    tensor.add_int32(2, code);
    tensor.add_string(8, name);
    fill(tensor);
    return *this;
  }

  std::string graph_;
  std::string functions_;
  Names outputs_{"y"};
};

}  // namespace sinter::tests
