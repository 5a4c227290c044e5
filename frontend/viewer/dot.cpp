#include <algorithm>

#include "frontend/core/graph_access.h"
#include "frontend/viewer/inspection.h"
#include "frontend/viewer/labels.h"
#include "graph/support/fail.h"

namespace sinter {
namespace viewer {
namespace {

using ir::NodeId;

/// Graphviz refuses a string of over 16 KiB, and clusters that nest without end.
constexpr std::size_t longest_label = 2048;
constexpr std::size_t deepest_cluster = 64;

std::string shortened(std::string_view words) {
  if (words.size() <= longest_label) return std::string(words);
  std::size_t end = longest_label;
  while (end > 0 && (words[end] & 0xC0) == 0x80) --end;  // Not within a character.
  return std::string(words.substr(0, end)) + "...";
}

/// Within quotes, Graphviz gives a meaning to backslashes and to entities.
std::string escaped(std::string_view words) {
  std::string result;
  for (const char each : on_one_line(shortened(words))) {
    if (each == '"' || each == '\\') result += '\\';
    result += each;
    if (each == '&') result += "amp;";
  }
  return result;
}

std::vector<std::string> parts_of(std::string_view scope) {
  std::vector<std::string> parts;
  while (!scope.empty()) {
    const std::size_t end = parts.size() + 1 == deepest_cluster
                                ? scope.size()
                                : std::min(scope.find('/'), scope.size());
    parts.emplace_back(scope.substr(0, end));
    scope.remove_prefix(std::min(end + 1, scope.size()));
  }
  return parts;
}

class DotWriter {
 public:
  explicit DotWriter(const ir::Graph& graph) : graph_(graph) {}

  void open_cluster(std::string_view label, const char* colour) {
    text_ +=
        text("subgraph cluster_{} {{\nlabel=\"{}\"; labeljust=l; style=rounded; color=\"{}\";\n",
             clusters_++, escaped(label), colour);
  }
  void close_cluster() { text_ += "}\n"; }

  void add_node(const std::string& key, NodeId id) {
    const ir::Node& node = graph_[id];
    const bool is_input = node.op == ir::Op::input;
    const std::string title =
        is_input ? input_name(graph_, node) : op_name(node) + " " + attributes_text(node);
    text_ += text("{} [label=\"{}\\n{}\", tooltip=\"{}\"{}];\n", key, escaped(title),
                  escaped(to_string(node.type)), escaped(ir::describe(node)),
                  is_input ? ", shape=ellipse" : "");
  }

  void add_edge(const std::string& from, const std::string& to) {
    edges_ += text("{} -> {};\n", from, to);
  }

  std::string finish(const auto& key_of) {
    for (std::size_t i = 0; i < graph_.outputs.size(); ++i) {
      const ir::Output& output = graph_.outputs[i];
      const std::string key = text("output{}", i);
      text_ += text("{} [label=\"{}\", shape=ellipse];\n", key,
                    output.name.empty() ? key : escaped(output.name));
      add_edge(key_of(output.node), key);
    }
    return "digraph sinter {\ngraph [fontname=\"sans-serif\"];\nnode [shape=box, "
           "fontname=\"sans-serif\"];\n" +
           text_ + edges_ + "}\n";
  }

 private:
  const ir::Graph& graph_;
  std::string text_;
  /// They come last, or an edge would pull its ends into the cluster that it stands in.
  std::string edges_;
  int clusters_ = 0;
};

std::string plain_key(NodeId id) {
  return text("n{}", id);
}

/// With a cluster for each scope.
std::string dot_text(const ir::Graph& graph) {
  std::map<std::vector<std::string>, std::vector<NodeId>> scopes;
  for (NodeId id = 0; id < graph.size(); ++id)
    scopes[parts_of(graph[id].origin.scope)].push_back(id);

  DotWriter writer(graph);
  std::vector<std::string> open;
  for (const auto& [path, nodes] : scopes) {
    const auto shared =
        static_cast<std::size_t>(std::ranges::mismatch(open, path).in1 - open.begin());
    for (; open.size() > shared; open.pop_back()) writer.close_cluster();
    while (open.size() < path.size())
      writer.open_cluster(open.emplace_back(path[open.size()]), "#8899aa");
    for (const NodeId id : nodes) {
      writer.add_node(plain_key(id), id);
      for (const NodeId operand : graph[id].operands)
        writer.add_edge(plain_key(operand), plain_key(id));
    }
  }
  for (; !open.empty(); open.pop_back()) writer.close_cluster();
  return writer.finish(plain_key);
}

/// With a cluster for each kernel.
std::string dot_text(const targets::FusionReport& report) {
  const ir::Graph& graph = report.graph;
  DotWriter writer(graph);
  std::unordered_map<NodeId, std::string> stored;
  // What no kernel stores is an input, a literal, or another shape of something stored.
  const auto key_of = [&](NodeId id) {
    while (!stored.contains(id) && !graph[id].operands.empty()) id = graph[id].operands[0];
    return stored.contains(id) ? stored[id] : plain_key(id);
  };
  for (const ir::Input& input : graph.inputs) writer.add_node(plain_key(input.node), input.node);

  for (std::size_t number = 0; number < report.groups.size(); ++number) {
    const targets::FusionReport::Group& group = report.groups[number];
    const auto own_key = [&](NodeId id) { return text("k{}_{}", number, id); };
    const auto is_own = [&](NodeId id) {
      return graph[id].op != ir::Op::input && std::ranges::binary_search(group.nodes, id) &&
             std::ranges::count(group.reads, id) == 0;
    };
    writer.open_cluster(
        text("kernel {}: {} ({})", number, targets::kernel_name(graph, group), group.schedule),
        "#d97706");
    for (const NodeId id : group.nodes) {
      if (!is_own(id)) continue;
      writer.add_node(own_key(id), id);
      for (const NodeId operand : graph[id].operands) {
        writer.add_edge(is_own(operand) ? own_key(operand) : key_of(operand), own_key(id));
      }
    }
    writer.close_cluster();
    for (const NodeId id : group.writes) stored[id] = own_key(id);
  }
  return writer.finish(key_of);
}

}  // namespace
}  // namespace viewer

std::string to_dot(const Graph& graph, const DotOptions& options) {
  if (options.stage == GraphStage::traced)
    return viewer::dot_text(frontend::GraphAccess::get(graph));
  const viewer::Inspection inspection(graph, {.device = options.device});
  return options.stage == GraphStage::fused ? viewer::dot_text(inspection.report())
                                            : viewer::dot_text(inspection.graph());
}

}  // namespace sinter
