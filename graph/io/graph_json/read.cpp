#include <algorithm>
#include <unordered_map>
#include <utility>

#include "graph/io/file_kind.h"
#include "graph/io/graph_json.h"
#include "graph/io/graph_json/field.h"
#include "graph/io/graph_json/literal_text.h"
#include "graph/io/graph_json/weights.h"
#include "graph/io/input_file.h"
#include "graph/io/mapped_storage.h"
#include "graph/support/source_file.h"
#include "graph/types/dtype.h"
#include "graph/verify.h"

namespace sinter::ir {
namespace {

using graph_json::Field;
using graph_json::Json;

constexpr std::size_t max_symbols = 8192;

/// Runs `body`, and says in any error that it was reading entry `index` of a list of `what`.
void within(const char* what, std::size_t index, const auto& body) {
  try {
    body();
  } catch (const Error& error) {
    fail("{} {}: {}", what, index, error.what());
  }
}

void for_each_entry(const std::vector<Field>& entries, const char* what, const auto& visit) {
  for (std::size_t i = 0; i < entries.size(); ++i) within(what, i, [&] { visit(entries[i]); });
}

Scalar literal_of(const Field& field, DType dtype) {
  const Json& json = field.json();
  if (dtype == boolean) return Scalar::of(field.flag());
  if (is_floating(dtype) && json.is_number()) return Scalar::of(json.get<double>(), dtype);
  const std::string spelling = json.is_string()         ? field.string()
                               : json.is_number_float() ? text("{}", field.integer<std::int64_t>())
                                                        : json.dump();
  const std::optional<Scalar> value = graph_json::parse_literal(spelling, dtype);
  if (!value) field.reject(text("a value of {}", dtype));
  return *value;
}

Origin origin_of(const Field& field) {
  const std::optional<Field> line = field.find("line");
  const std::optional<Field> backward = field.find("backward");
  return {{intern_source_file(field.string_or_empty("file")), line ? line->integer<int>() : 0},
          intern(field.string_or_empty("function")),
          intern(field.string_or_empty("scope")),
          no_node,
          backward && backward->flag()};
}

void check_format(const Json& json) {
  if (!json.is_object() || json.value("format", Json()) != graph_format_name) {
    fail("it is not a graph file: it lacks \"format\": \"{}\"", graph_format_name);
  }
  const Field field = Field(json, "")["version"];
  const int version = field.integer<int>();
  if (version < 1) field.reject("1 or more");
  if (version > graph_format_version) {
    fail("it has format version {}, and this Sinter reads up to version {}; use a newer Sinter",
         version, graph_format_version);
  }
}

/// Version 1 lacks these attributes.
bool may_be_absent(Op op, std::string_view key) {
  if (op == Op::composite) return key == "kind";
  if (op == Op::sort) return true;
  return (op == Op::cond || op == Op::while_loop) && key.ends_with("sizes");
}

class Reader {
 public:
  /// Without a `path`, no input has a stored value.
  explicit Reader(const std::filesystem::path* path) : path_(path) {}

  GraphFile read(std::string_view contents) {
    const Json json = graph_json::parse_without_nodes(contents);
    check_format(json);
    const Field root(json, "");
    GraphFile file;
    if (const std::optional<Field> stage = root.find("stage")) {
      file.stage = stage->choice<Stage>(stage_names);
    }
    for_each_entry(root.items_if_present("symbols"), "symbol",
                   [&](const Field& entry) { add_symbol(entry); });
    for_each_entry(root.items_if_present("bodies"), "body",
                   [&](const Field& entry) { add_body(entry); });

    Graph& graph = file.graph;
    root["nodes"].items();  // Throws unless it is a list.
    graph_json::parse_nodes(contents, [&](const Json& node) {
      within("node", graph.size(), [&] { add_node(graph, {node, "nodes"}); });
    });
    const std::vector<std::string> tensors = add_inputs_and_outputs(graph, root);
    if (std::any_of(tensors.begin(), tensors.end(),
                    [](const auto& name) { return !name.empty(); })) {
      const Field weights = root["weights"];
      graph_json::attach_weights(*path_, {weights["file"].string(), weights.string_or_empty("id")},
                                 tensors, graph);
    }
    verify(graph, path_ == nullptr ? StoredValues::optional : StoredValues::required);
    return file;
  }

 private:
  void add_symbol(const Field& entry) {
    if (symbols_.size() == max_symbols) fail("expected at most {} symbols", max_symbols);
    const std::string& name = entry["name"].string();
    for (const Dim& earlier : symbols_) {
      if (to_string(earlier) == name) fail("{} is declared twice", name);
    }
    const std::optional<Field> low = entry.find("low");
    const std::optional<Field> high = entry.find("high");
    symbols_.emplace_back(name, low ? low->integer<std::int64_t>() : 0,
                          high ? high->integer<std::int64_t>() : Dim::unbounded);
    if (const std::optional<Field> found = entry.find("found"); found && found->flag())
      symbols_.back() = as_found(symbols_.back());
  }

  void add_body(const Field& entry) {
    Graph body;
    for_each_entry(entry["nodes"].items(), "node",
                   [&](const Field& node) { add_node(body, node); });
    add_inputs_and_outputs(body, entry);
    // Checked here, because even destroying a long chain of bodies would overflow the stack.
    int nesting = 1;
    for (const Node& node : body.nodes) {
      for (const Body& inner : bodies_of(node.attributes)) {
        nesting = std::max(nesting, nestings_.at(inner.get()) + 1);
      }
    }
    if (nesting > max_composite_nesting) {
      fail("bodies are nested more than {} deep", max_composite_nesting);
    }
    bodies_.push_back(std::make_shared<const Graph>(std::move(body)));
    nestings_[bodies_.back().get()] = nesting;
  }

  /// Gives each input's name in the weights file, which is empty if it has no stored value.
  std::vector<std::string> add_inputs_and_outputs(Graph& graph, const Field& function) const {
    const auto node_of = [&](const Field& entry) {
      const auto id = entry["node"].integer<NodeId>();
      if (id >= graph.size()) fail("there is no node {}", id);
      return id;
    };
    std::vector<std::string> tensors;
    for_each_entry(function["inputs"].items(), "input", [&](const Field& entry) {
      const auto kind = entry["kind"].choice<InputKind>(input_kind_names);
      graph.inputs.push_back({entry["name"].string(), kind, node_of(entry), nullptr});
      const bool is_stored =
          path_ != nullptr && kind != InputKind::argument && kind != InputKind::scalar;
      tensors.push_back(is_stored ? entry["tensor"].string() : "");
      if (is_stored && tensors.back().empty()) entry["tensor"].reject("a name");
    });
    for_each_entry(function["outputs"].items(), "output", [&](const Field& entry) {
      const std::optional<Field> state = entry.find("replaces");
      graph.add_output(entry["name"].string(), node_of(entry),
                       state ? std::optional(state->integer<int>()) : std::nullopt);
    });
    return tensors;
  }

  void add_node(Graph& graph, const Field& entry) const {
    if (entry["id"].integer<NodeId>() != graph.size())
      entry["id"].reject("its position in the list");
    std::optional<Op> op = parse_op(entry["op"].string());
    if (!op) fail("the op \"{}\" is unknown; a newer Sinter may have it", entry["op"].string());
    TensorType type;
    decode(entry["dtype"], type.dtype);
    decode(entry["shape"], type.shape);
    std::vector<NodeId> operands;
    if (const std::optional<Field> list = entry.find("operands")) decode(*list, operands);

    Attributes attributes = default_attributes(*op);
    const std::optional<Field> given = entry.find("attributes");
    for_each_field(attributes, [&]<class T>(const char* key, T& member) {
      if constexpr (std::is_same_v<T, TensorType>) {
        member = type;
      } else if constexpr (std::is_same_v<T, Scalar>) {
        member = literal_of(entry["attributes"][key], type.dtype);
      } else if (!may_be_absent(*op, key) || (given && given->find(key))) {
        decode(entry["attributes"][key], member);
      }
    });
    // What ran in place of its body belongs to the device that the file was planned for.
    if (*op == Op::routine) {
      op = Op::checkpoint;
      attributes = CheckpointAttributes{std::get<RoutineAttributes>(attributes).body};
    }
    const std::optional<Field> origin = entry.find("origin");
    const NodeId id = graph.add(*op, std::move(operands), std::move(attributes),
                                origin ? origin_of(*origin) : Origin());
    if (graph[id].type != type)
      fail("{} gives {}, but the file says {}", *op, graph[id].type, type);
  }

  template <std::integral T>
  static void decode(const Field& field, T& number) {
    number = field.integer<T>();
  }
  static void decode(const Field& field, double& number) {
    number = literal_of(field, f64).to_double();
  }
  static void decode(const Field& field, bool& flag) { flag = field.flag(); }
  static void decode(const Field& field, std::string& words) { words = field.string(); }
  static void decode(const Field& field, Reduction& kind) {
    kind = field.choice<Reduction>(reduction_names);
  }
  template <NamedEnum T>
  static void decode(const Field& field, T& value) {
    value = field.choice<T>(names_of(value));
  }
  static void decode(const Field& field, DType& dtype) {
    const std::optional<DType> parsed = parse_dtype(field.string());
    if (!parsed) field.reject("a dtype such as \"f32\"");
    dtype = *parsed;
  }
  void decode(const Field& field, Dim& dim) const {
    dim = field.json().is_string() ? parse_dim(field.string(), symbols_)
                                   : Dim(field.integer<std::int64_t>());
  }
  void decode(const Field& field, Shape& shape) const {
    for (const Field& item : field.items()) {
      shape.push_back(0);
      decode(item, shape[shape.size() - 1]);
    }
  }
  void decode(const Field& field, Body& body) const {
    const auto index = field.integer<std::size_t>();
    if (index >= bodies_.size()) field.reject("the number of an earlier body");
    body = bodies_[index];
  }
  template <class T>
  void decode(const Field& field, std::vector<T>& values) const {
    for (const Field& item : field.items()) decode(item, values.emplace_back());
  }

  const std::filesystem::path* path_;
  std::vector<Dim> symbols_;
  std::vector<Body> bodies_;
  /// For each body, 1 plus that of the deepest body that it calls.
  std::unordered_map<const Graph*, int> nestings_;
};

}  // namespace

GraphFile read_graph_json(const std::filesystem::path& path, bool maps) {
  if (const std::optional<FileKind> kind = foreign_folder(path))
    fail("cannot load the graph '{}': it is {}; {}", path.string(), kind->name, kind->advice);
  const InputFile file(path);
  try {
    if (const std::optional<FileKind> kind = foreign_kind(file.start()))
      fail("it is {}; {}", kind->name, kind->advice);
    if (starts_like_onnx(file.start()))
      fail("it is an ONNX model; name it .onnx for a command, or call sn::load_onnx");
    GraphFile loaded = Reader(&path).read(graph_json::text_of(file));
    file.check_unchanged();
    if (maps) return loaded;
    std::vector<StoragePtr*> values;
    values.reserve(loaded.graph.inputs.size());
    for (Input& input : loaded.graph.inputs) values.push_back(&input.value);
    own_mapped(values);
    return loaded;
  } catch (const Error& error) {
    fail("cannot load the graph '{}': {}", path.string(), error.what());
  }
}

Graph graph_from_text(std::string_view contents) {
  return Reader(nullptr).read(contents).graph;
}

}  // namespace sinter::ir
