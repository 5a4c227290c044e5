#include "frontend/onnx/format/order.h"

#include <set>
#include <string_view>
#include <unordered_map>

#include "graph/support/fail.h"

namespace sinter::onnx {
namespace {

constexpr std::size_t no_node = -1;

std::vector<std::string_view> names_read(const NodeProto& node) {
  std::vector<std::string_view> names(node.inputs.begin(), node.inputs.end());
  for (const auto& [name, attribute] : node.attributes) {
    if (attribute.graph == nullptr) continue;
    names.insert(names.end(), attribute.graph->captures.begin(), attribute.graph->captures.end());
  }
  return names;
}

std::unordered_map<std::string_view, std::size_t> find_producers(const GraphProto& graph) {
  std::unordered_map<std::string_view, std::size_t> producers{{"", no_node}};
  for (const ValueInfo& input : graph.inputs) producers.emplace(input.name, no_node);
  for (const TensorProto& tensor : graph.initializers) producers.emplace(tensor.name, no_node);
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& name : graph.nodes[i].outputs) {
      if (!producers.emplace(name, i).second && !name.empty()) {
        fail("the value \"{}\" is defined twice", name);
      }
    }
  }
  return producers;
}

}  // namespace

void order_nodes(GraphProto& graph) {
  enum class Mark : std::uint8_t { unseen, open, done };
  struct Frame {
    std::size_t node;
    std::vector<std::string_view> reads;
    std::size_t next = 0;
  };
  const auto producers = find_producers(graph);
  std::vector<Mark> marks(graph.nodes.size(), Mark::unseen);
  std::vector<std::size_t> order;
  std::set<std::string> captures;
  std::vector<Frame> stack{{no_node, {}}};
  for (const ValueInfo& output : graph.outputs) stack[0].reads.push_back(output.name);
  while (!stack.empty()) {
    Frame& frame = stack.back();
    if (frame.next == frame.reads.size()) {
      if (frame.node != no_node) {
        marks[frame.node] = Mark::done;
        order.push_back(frame.node);
      }
      stack.pop_back();
      continue;
    }
    const std::string_view name = frame.reads[frame.next++];
    const auto found = producers.find(name);
    if (found == producers.end()) {
      captures.emplace(name);
    } else if (const std::size_t node = found->second; node != no_node) {
      if (marks[node] == Mark::open) fail("the value \"{}\" depends on itself", name);
      if (marks[node] == Mark::done) continue;
      marks[node] = Mark::open;
      stack.push_back({node, names_read(graph.nodes[node])});
    }
  }
  std::vector<NodeProto> ordered;
  ordered.reserve(order.size());
  for (const std::size_t node : order) ordered.push_back(std::move(graph.nodes[node]));
  graph.nodes = std::move(ordered);
  graph.captures.assign(captures.begin(), captures.end());
}

}  // namespace sinter::onnx
