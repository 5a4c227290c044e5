#include <nlohmann/json.hpp>
#include <unordered_map>

#include <functional>
#include "graph/io/graph_json.h"
#include "graph/io/graph_json/literal_text.h"
#include "graph/io/graph_json/weights.h"
#include "graph/support/fail.h"
#include "graph/support/overloaded.h"
#include "graph/verify.h"

namespace sinter::ir {
namespace {

using Json = nlohmann::json;

/// For text that only describes: a byte that is not UTF-8 becomes U+FFFD.
std::string note(std::string_view words) {
  return Json(words).dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// For names, which must come back as they were.
std::string name(std::string_view words) {
  try {
    return Json(words).dump();
  } catch (const Json::type_error&) {
    fail("the name {} is not valid UTF-8", note(words));
  }
}

std::string encode(const std::string& words) {
  return name(words);
}
std::string encode(double number) {
  return graph_json::literal_json(Scalar::of(number));
}
std::string encode(Arithmetic auto number) {
  return text("{}", number);
}
std::string encode(const Dim& dim) {
  // Some tools read every number as a double.
  return dim.is_constant() && dim.value() < std::int64_t{1} << 53 ? to_string(dim)
                                                                  : text("\"{}\"", dim);
}
std::string encode(DType dtype) {
  return text("\"{}\"", dtype);
}
std::string encode(Reduction kind) {
  return text("\"{}\"", kind);
}
std::string encode(NamedEnum auto value) {
  return text("\"{}\"", value);
}
std::string encode(Scalar value) {
  return graph_json::literal_json(value);
}
template <class List, class = typename List::value_type>
std::string encode(const List& items) {
  std::string list;
  for (const auto& item : items) list += (list.empty() ? "" : ", ") + encode(item);
  return "[" + list + "]";
}

/// An object on one line. Values are JSON already.
class Line {
 public:
  Line& add(std::string_view key, std::string_view value) {
    members_.append(members_.empty() ? "\"" : ", \"").append(key).append("\": ").append(value);
    return *this;
  }
  Line& add_unless_empty(std::string_view key, const Line& inner) {
    return inner.members_.empty() ? *this : add(key, inner.json());
  }
  std::string json() const { return "{" + members_ + "}"; }

 private:
  std::string members_;
};

/// Lays the document out with one node a line, which no option of the library does, and streams it
/// to the file.
class Writer {
 public:
  explicit Writer(std::function<void(std::string_view)> sink) : sink_(std::move(sink)) {}

  void write(const Graph& graph, const GraphNotes& notes, const graph_json::Weights& weights) {
    open("", '{');
    member("format", name(graph_format_name));
    member("version", encode(graph_format_version));
    member("stage", name(stage_names[static_cast<std::size_t>(notes.stage)]));
    if (!notes.device.empty()) member("device", name(notes.device));
    if (const graph_json::WeightsReference& reference = weights.reference;
        !reference.file.empty()) {
      member("weights",
             Line().add("file", name(reference.file)).add("id", name(reference.id)).json());
    }
    list("symbols", symbols_of(graph), [](const Dim& symbol, std::size_t) {
      Line line;
      line.add("name", encode(symbol)).add("low", encode(symbol.lower_bound()));
      if (symbol.upper_bound() != Dim::unbounded) line.add("high", encode(symbol.upper_bound()));
      if (has_found_symbol(symbol)) line.add("found", "true");
      return line;
    });
    number_bodies(graph, /*has_origins=*/true);
    if (!bodies_.empty()) {
      open("\"bodies\": ", '[');
      for (const auto& [body, has_origins] : bodies_) {
        open("", '{');
        write_function(*body, std::vector<std::string>(body->inputs.size()), has_origins);
        close('}');
      }
      close(']');
    }
    write_function(graph, weights.tensor_names, /*has_origins=*/true);
    if (notes.stage == Stage::fused) write_fusion(notes);
    close('}');
    sink_(buffer_ + "\n");
  }

 private:
  void item(std::string_view json) {
    if (depth_ > 0) buffer_.append(is_first_ ? "\n" : ",\n").append(2 * depth_, ' ');
    buffer_ += json;
    is_first_ = false;
    if (buffer_.size() < (1 << 20)) return;
    sink_(buffer_);
    buffer_.clear();
  }
  void member(std::string_view key, std::string_view json) { item(text("\"{}\": {}", key, json)); }
  void open(std::string prefix, char bracket) {
    item(prefix += bracket);
    ++depth_;
    is_first_ = true;
  }
  void close(char bracket) {
    --depth_;
    if (!is_first_) buffer_.append("\n").append(2 * depth_, ' ');
    buffer_ += bracket;
    is_first_ = false;
  }
  void list(std::string_view key, const auto& items, const auto& line_of) {
    open(text("\"{}\": ", key), '[');
    for (std::size_t i = 0; i < items.size(); ++i) item(line_of(items[i], i).json());
    close(']');
  }

  /// Inner bodies come first. Copies of one body, as each layer of a model makes, are written once.
  /// Within a composite all takes the composite's origin, so none is written there.
  void number_bodies(const Graph& graph, bool has_origins) {
    for (const Node& node : graph.nodes) {
      const bool keeps_origins = has_origins && is_control(node.op);
      for (const Body& body : bodies_of(node.attributes)) {
        if (body_numbers_.contains(body.get())) continue;
        number_bodies(*body, keeps_origins);
        const Hash key = hash_of(*body, keeps_origins ? hash_of_origins(*body) : Hash());
        const auto [entry, is_new] = distinct_bodies_.try_emplace(key, bodies_.size());
        if (is_new) bodies_.emplace_back(body.get(), keeps_origins);
        body_numbers_[body.get()] = entry->second;
      }
    }
  }

  void write_function(const Graph& graph, const std::vector<std::string>& tensor_names,
                      bool has_origins) {
    list("inputs", graph.inputs, [&](const Input& input, std::size_t index) {
      Line line;
      line.add("name", name(input.name))
          .add("kind", name(input_kind_names[static_cast<std::size_t>(input.kind)]))
          .add("node", encode(input.node));
      if (!tensor_names[index].empty()) line.add("tensor", name(tensor_names[index]));
      return line;
    });
    list("outputs", graph.outputs, [](const Output& output, std::size_t) {
      Line line;
      line.add("name", name(output.name)).add("node", encode(output.node));
      if (output.replaces) line.add("replaces", encode(*output.replaces));
      return line;
    });
    list("nodes", graph.nodes, [&](const Node& node, std::size_t id) {
      Line line;
      line.add("id", encode(id)).add("op", text("\"{}\"", node.op));
      if (!node.operands.empty()) line.add("operands", encode(node.operands));
      line.add("dtype", encode(node.type.dtype)).add("shape", encode(node.type.shape));
      line.add_unless_empty("attributes", attributes_of(node));
      return has_origins ? line.add_unless_empty("origin", origin_of(node.origin)) : line;
    });
  }

  Line attributes_of(const Node& node) const {
    Line line;
    for_each_field(
        node.attributes,
        Overloaded{[](const char*, const TensorType&) {},  // It is the node's own.
                   [&](const char* key, const Body& body) {
                     line.add(key, encode(body_numbers_.at(body.get())));
                   },
                   [&](const char* key, const auto& value) { line.add(key, encode(value)); }});
    return line;
  }

  static Line origin_of(const Origin& origin) {
    Line line;
    if (*origin.function != '\0') line.add("function", note(origin.function));
    if (*origin.scope != '\0') line.add("scope", note(origin.scope));
    if (origin.location.line > 0) {
      line.add("file", note(origin.location.file)).add("line", encode(origin.location.line));
    }
    if (origin.is_backward) line.add("backward", "true");
    return line;
  }

  void write_fusion(const GraphNotes& notes) {
    list("groups", notes.groups, [](const FusedGroup& group, std::size_t id) {
      std::string parameters;
      for (const auto& [key, value] : group.parameters) {
        parameters += text("{}{}: {}", parameters.empty() ? "" : ", ", note(key), note(value));
      }
      return Line()
          .add("id", encode(id))
          .add("schedule", note(group.schedule))
          .add("parameters", "{" + parameters + "}")
          .add("nodes", encode(group.nodes))
          .add("reads", encode(group.reads))
          .add("writes", encode(group.writes));
    });
    list("refusals", notes.refusals, [](const RefusedMerge& refusal, std::size_t) {
      return Line()
          .add("groups", encode(std::array{refusal.first_group, refusal.second_group}))
          .add("reason", note(refusal.reason));
    });
  }

  std::function<void(std::string_view)> sink_;
  std::string buffer_;
  std::size_t depth_ = 0;
  bool is_first_ = true;
  std::vector<std::pair<const Graph*, bool>> bodies_;  ///< And whether their origins are written.
  std::unordered_map<const Graph*, std::size_t> body_numbers_;
  std::unordered_map<Hash, std::size_t> distinct_bodies_;
};

}  // namespace

void write_graph_json(const std::filesystem::path& path, const Graph& graph,
                      const GraphNotes& notes) {
  AtomicFile file(path);
  try {
    verify(graph);
    const graph_json::Weights weights = graph_json::collect_weights(path, graph);
    Writer([&](std::string_view part) { file.write(part); }).write(graph, notes, weights);
    commit_with_weights(file, weights);
  } catch (const Error& error) {
    fail("cannot save the graph '{}': {}", path.string(), error.what());
  }
}

std::string graph_to_text(const Graph& graph) {
  graph_json::Weights none;
  none.tensor_names.resize(graph.inputs.size());
  std::string contents;
  Writer([&](std::string_view part) { contents += part; }).write(graph, {}, none);
  return contents;
}

}  // namespace sinter::ir
