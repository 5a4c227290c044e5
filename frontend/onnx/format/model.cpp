#include "frontend/onnx/format/model.h"

#include <functional>

#include "frontend/onnx/format/fields.h"
#include "frontend/onnx/format/order.h"
#include "frontend/onnx/format/tensors.h"
#include "graph/io/file_kind.h"

namespace sinter::onnx {
namespace {

namespace fs = std::filesystem;

constexpr int deepest_nesting = 64;
/// This note only describes, and is copied to the nodes that have none.
constexpr std::size_t longest_scopes = 4096;

std::string domain_of(std::string name) {
  return name == "ai.onnx" ? "" : std::move(name);
}

/// Calls `read` for each field of `message` that has this tag.
void for_each(std::string_view message, std::uint32_t tag,
              const std::function<void(Fields&)>& read) {
  for (Fields fields(message); fields.next();) {
    if (fields.tag() == tag) {
      read(fields);
    } else {
      fields.skip();
    }
  }
}

void parse_opset(std::string_view message, std::optional<std::int64_t>& opset) {
  std::string domain;
  for_each(message, 1, [&](Fields& field) { domain = domain_of(field.string()); });
  if (domain.empty()) for_each(message, 2, [&](Fields& field) { opset = field.integer(); });
}

ValueInfo::Extent parse_extent(std::string_view message) {
  ValueInfo::Extent extent;
  for_each(message, 1, [&](Fields& field) { extent.value = field.integer(); });
  for_each(message, 2, [&](Fields& field) { extent.name = field.string(); });
  // Some writers mark an unknown extent as -1.
  if (extent.value && *extent.value < 0) extent.value.reset();
  return extent;
}

void parse_tensor_type(std::string_view message, ValueInfo& info) {
  info.kind = "tensor";
  for_each(message, 1, [&](Fields& field) { info.code = field.integer(); });
  for_each(message, 2, [&](Fields& shape) {
    info.shape.emplace();
    for_each(shape.bytes(), 1,
             [&](Fields& field) { info.shape->push_back(parse_extent(field.bytes())); });
  });
}

ValueInfo parse_value_info(std::string_view message) {
  static const auto& other_kinds = *new std::map<std::uint32_t, std::string>{
      {4, "sequence"}, {5, "map"}, {7, "opaque value"}, {8, "sparse tensor"}, {9, "optional"}};
  ValueInfo info;
  for_each(message, 1, [&](Fields& field) { info.name = field.string(); });
  for_each(message, 2, [&](Fields& type) {
    for (Fields fields(type.bytes()); fields.next();) {
      if (fields.tag() == 1) {
        parse_tensor_type(fields.bytes(), info);
        continue;
      }
      if (other_kinds.contains(fields.tag())) info.kind = other_kinds.at(fields.tag());
      fields.skip();
    }
  });
  return info;
}

class Parser {
 public:
  explicit Parser(TensorReader& tensors) : tensors_(tensors) {}

  Model model(std::string_view message) {
    Model model;
    std::optional<std::string_view> main;
    for (Fields fields(message); fields.next();) {
      switch (fields.tag()) {
        case 7: main = fields.bytes(); break;
        case 8: parse_opset(fields.bytes(), model.opset); break;
        case 25: add_function(fields.bytes(), model); break;
        default: fields.skip();
      }
    }
    if (!main) fail("it has no graph: it is cut off, or is not an ONNX model");
    model.graph = graph(*main, 0);
    return model;
  }

 private:
  GraphProto graph(std::string_view message, int depth) {
    if (depth > deepest_nesting) fail("its graphs nest over {} levels deep", deepest_nesting);
    GraphProto graph;
    for (Fields fields(message); fields.next();) {
      switch (fields.tag()) {
        case 1: graph.nodes.push_back(node(fields.bytes(), depth)); break;
        case 5: graph.initializers.push_back(tensors_.dense(fields.bytes())); break;
        case 11: graph.inputs.push_back(parse_value_info(fields.bytes())); break;
        case 12: graph.outputs.push_back(parse_value_info(fields.bytes())); break;
        case 15: graph.initializers.push_back(tensors_.sparse(fields.bytes())); break;
        default: fields.skip();
      }
    }
    order_nodes(graph);
    share_scopes(graph);
    return graph;
  }

  /// The exporter's optimizer adds nodes with no notes. Each joins the module that feeds it.
  static void share_scopes(GraphProto& graph) {
    std::map<std::string_view, const NodeProto*> producers;
    for (NodeProto& node : graph.nodes) {
      if (node.name_scopes.empty() && !node.inputs.empty() && producers.contains(node.inputs[0])) {
        node.name_scopes = producers[node.inputs[0]]->name_scopes;
      }
      if (node.name_scopes.empty()) continue;
      for (const std::string& output : node.outputs) producers[output] = &node;
    }
  }

  NodeProto node(std::string_view message, int depth) {
    NodeProto node;
    for (Fields fields(message); fields.next();) {
      switch (fields.tag()) {
        case 1: node.inputs.push_back(fields.string()); break;
        case 2: node.outputs.push_back(fields.string()); break;
        case 3: node.name = fields.string(); break;
        case 4: node.op_type = fields.string(); break;
        case 5: add_attribute(fields.bytes(), depth, node.attributes); break;
        case 7: node.domain = domain_of(fields.string()); break;
        case 8: node.overload = fields.string(); break;
        case 9: add_note(fields.bytes(), node); break;
        default: fields.skip();
      }
    }
    return node;
  }

  static void add_note(std::string_view message, NodeProto& node) {
    const auto [key, value] = parse_entry(message);
    if (key == "pkg.torch.onnx.name_scopes") node.name_scopes = value.substr(0, longest_scopes);
    if (key == "pkg.torch.onnx.stack_trace") node.stack_trace = value;
  }

  void add_attribute(std::string_view message, int depth, Attributes& attributes) {
    std::string name;
    std::int64_t type = 0;
    Attribute attribute;
    for (Fields fields(message); fields.next();) {
      switch (fields.tag()) {
        case 1: name = fields.string(); break;
        case 2:
        case 7: fields.append_to(attribute.numbers); break;
        case 3:
        case 8: fields.append_to(attribute.integers); break;
        case 4:
        case 9: attribute.strings.push_back(fields.string()); break;
        case 5: attribute.tensor = tensors_.dense(fields.bytes()); break;
        case 6:
          attribute.graph = std::make_shared<GraphProto>(graph(fields.bytes(), depth + 1));
          break;
        case 20: type = fields.integer(); break;
        case 21: attribute.reference = fields.string(); break;
        case 22: attribute.tensor = tensors_.sparse(fields.bytes()); break;
        default: fields.skip();
      }
    }
    // A writer that follows proto3 leaves out a value of zero.
    if (type == 1 && attribute.numbers.empty()) attribute.numbers = {0};
    if (type == 2 && attribute.integers.empty()) attribute.integers = {0};
    if (type == 3 && attribute.strings.empty()) attribute.strings = {""};
    attributes.insert_or_assign(std::move(name), std::move(attribute));
  }

  void add_function(std::string_view message, Model& model) {
    Function function;
    std::string domain;
    std::string name;
    std::string overload;
    for (Fields fields(message); fields.next();) {
      switch (fields.tag()) {
        case 1: name = fields.string(); break;
        case 4: function.body.inputs.emplace_back().name = fields.string(); break;
        case 5: function.body.outputs.emplace_back().name = fields.string(); break;
        case 7: function.body.nodes.push_back(node(fields.bytes(), 0)); break;
        case 9: parse_opset(fields.bytes(), function.opset); break;
        case 10: domain = domain_of(fields.string()); break;
        case 11: add_attribute(fields.bytes(), 0, function.defaults); break;
        case 13: overload = fields.string(); break;
        default: fields.skip();
      }
    }
    order_nodes(function.body);
    model.functions.insert_or_assign({domain, name, overload}, std::move(function));
  }

  TensorReader& tensors_;
};

/// `what` is "model" or "tensor".
void parse_file(const fs::path& path, const char* what,
                const std::function<void(std::string_view, TensorReader&)>& parse) {
  ir::decode_file(path, [&](const ir::InputFile& file) {
    if (const std::optional<ir::FileKind> kind = ir::foreign_kind(file.start()))
      fail("it is {}, not an ONNX {}; {}", kind->name, what, kind->advice);
    if (file.start().starts_with('{')) fail("it is JSON, not an ONNX {}", what);
    const std::string_view contents = file.bytes();
    try {
      TensorReader tensors(path, file);
      parse(contents, tensors);
    } catch (const protozero::exception& error) {
      // Writers put field 1 or 2 first: a model's version, or a tensor's extents or type.
      const bool starts_well = contents[0] == '\x08' || contents[0] == '\x10';
      if (!starts_well) fail("it is not an ONNX {}", what);
      if (dynamic_cast<const protozero::end_of_buffer_exception*>(&error) != nullptr) {
        fail("it is cut off or damaged: a field runs past the end of its {} bytes",
             contents.size());
      }
      fail("it is damaged, or is not an ONNX {}: a field has the wrong encoding", what);
    }
  });
}

}  // namespace

Model read_model(const fs::path& path) {
  Model model;
  parse_file(path, "model", [&](std::string_view contents, TensorReader& tensors) {
    model = Parser(tensors).model(contents);
    if (model.graph.captures.empty()) return;
    fail("the value \"{}\" is used, but never defined", model.graph.captures[0]);
  });
  return model;
}

TensorProto read_tensor(const fs::path& path) {
  TensorProto tensor;
  parse_file(path, "tensor", [&](std::string_view contents, TensorReader& tensors) {
    tensor = tensors.dense(contents);
    if (tensor.code == 0) fail("it is not an ONNX tensor: it has no element type");
    if (!dtype_for(tensor.code)) {
      fail("its elements are of type {}, which Sinter does not have", type_name(tensor.code));
    }
  });
  return tensor;
}

}  // namespace sinter::onnx
