#include "graph/verify.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "graph/control.h"
#include "graph/found_sizes.h"
#include "graph/infer_type.h"
#include "graph/support/fail.h"

namespace sinter::ir {
namespace {

void check_inputs(const Graph& graph) {
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    const Input& input = graph.inputs[i];
    const std::string name = text("input {} (\"{}\")", i, input.name);
    const auto* held = input.node < graph.size() && graph[input.node].op == Op::input
                           ? std::get_if<InputAttributes>(&graph[input.node].attributes)
                           : nullptr;
    if (held == nullptr || std::cmp_not_equal(held->index, i)) {
      fail("{}: expected node {} to be an input node with index {}", name, input.node, i);
    }
    const TensorType& type = held->type;
    if (input.kind == InputKind::scalar && !type.shape.empty()) {
      fail("{}: expected a scalar of rank 0, got {}", name, type);
    }
    if (input.kind == InputKind::scalar && is_complex(type.dtype))
      fail("{}: expected a real scalar, got {}", name, type);
    if (input.value == nullptr) continue;
    if (!type.shape.is_constant()) {
      fail("{}: expected a constant shape for a stored value, got {}", name, type);
    } else if (std::cmp_less(input.value->bytes(), type.bytes().value())) {
      fail("{}: expected {} bytes for {}, got {}", name, type.bytes(), type, input.value->bytes());
    }
  }
}

void check_outputs(const Graph& graph) {
  std::vector<int> replacements(graph.inputs.size(), 0);
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    const Output& output = graph.outputs[i];
    const std::string name = text("output {} (\"{}\")", i, output.name);
    if (output.node >= graph.size()) fail("{}: there is no node {}", name, output.node);
    if (is_control(graph[output.node].op)) fail("{}: node {} has no value", name, output.node);
    if (!output.replaces) continue;
    const auto state = static_cast<std::size_t>(*output.replaces);
    if (state >= graph.inputs.size() || graph.inputs[state].kind != InputKind::state) {
      fail("{}: it replaces input {}, which is not state", name, *output.replaces);
    }
    const TensorType& expected = graph[graph.inputs[state].node].type;
    if (graph[output.node].type != expected) {
      fail("{}: expected {}, like the state that it replaces, got {}", name, expected,
           graph[output.node].type);
    }
    ++replacements[state];
  }
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    if (graph.inputs[i].kind == InputKind::state && replacements[i] != 1) {
      fail("input {} (\"{}\"): expected one output to replace this state, got {}", i,
           graph.inputs[i].name, replacements[i]);
    }
  }
}

void check_literal(Scalar value) {
  const std::size_t width = value.dtype == boolean ? 1 : size_of(value.dtype) * 8;
  if (width < 64 && value.bits >> width != 0) {
    fail("the bits {:#x} are no value of {}", value.bits, value.dtype);
  }
}

void check_result(const Node& result, const Node& call) {
  const std::vector<TensorType> types = result_types(call.op, call.attributes);
  const auto index = static_cast<std::size_t>(result.get<ResultAttributes>().index);
  if (index >= types.size()) fail("expected one of {} results, got {}", types.size(), index);
  if (types[index] != result.type) fail("expected the type {}, got {}", types[index], result.type);
}

void check_symbols(const Graph& graph) {
  std::unordered_map<std::string, Dim> by_name;
  for (const Dim& symbol : symbols_of(graph)) {
    const auto [earlier, is_new] = by_name.emplace(to_string(symbol), symbol);
    if (is_new) continue;
    const auto bounds = [](const Dim& dim) {
      const std::int64_t high = dim.upper_bound();
      return text("{}..{}", dim.lower_bound(), high == Dim::unbounded ? "" : std::to_string(high));
    };
    fail("the dimension {} has two sets of bounds, {} and {}", symbol, bounds(earlier->second),
         bounds(symbol));
  }
  const auto is_found = [](const auto& named) { return has_found_symbol(named.second); };
  if (std::ranges::none_of(by_name, is_found)) return;
  for (const Dim& symbol : sizes_needed_by(graph))
    fail("the dimension {} is used where no earlier node has defined it", symbol);
}

class Verifier {
 public:
  struct Size {
    std::uint64_t inlined_nodes = 0;
    int nesting = 0;
  };

  /// `depth` counts the bodies around `graph`.
  Size check(const Graph& graph, int depth) {
    Size size{graph.size(), 0};
    for (NodeId id = 0; id < graph.size(); ++id) {
      try {
        check_node(graph, id, depth, size);
      } catch (const Error& error) {
        fail("node {} ({}): {}", id, describe(graph[id]), error.what());
      }
    }
    check_inputs(graph);
    check_outputs(graph);
    if (size.inlined_nodes > max_inlined_nodes) {
      fail("expected at most {} nodes with composites inlined, got {}", max_inlined_nodes,
           size.inlined_nodes);
    }
    return size;
  }

 private:
  void check_node(const Graph& graph, NodeId id, int depth, Size& size) {
    const Node& node = graph[id];
    if (node.attributes.index() != default_attributes(node.op).index()) {
      fail("expected the attributes of {}", node.op);
    }
    std::vector<const TensorType*> types;
    types.reserve(node.operands.size());
    for (const NodeId operand : node.operands) {
      if (operand >= id) fail("operand {} is not an earlier node", operand);
      if (is_control(graph[operand].op) != (node.op == Op::result)) {
        fail("expected a control op as the operand of a result, and nowhere else; operand {} is {}",
             operand, graph[operand].op);
      }
      if (node.op == Op::result) check_result(node, graph[operand]);
      types.push_back(&graph[operand].type);
    }
    if (node.op == Op::input) {
      const auto index = static_cast<std::size_t>(node.get<InputAttributes>().index);
      if (index >= graph.inputs.size() || graph.inputs[index].node != id) {
        fail("it is missing from the table of inputs");
      }
    } else if (node.op == Op::literal) {
      check_literal(node.get<LiteralAttributes>().value);
    }
    for (const Body& body : bodies_of(node.attributes)) {
      const Size inner = check_body(body.get(), depth + 1);
      if (node.op == Op::composite && !sizes_defined_in(*body).empty())
        fail("expected a body that defines no size");
      size.inlined_nodes += inner.inlined_nodes;
      size.nesting = std::max(size.nesting, inner.nesting + 1);
    }
    const TensorType expected = infer_type(node.op, types, node.attributes);
    if (node.type != expected) fail("expected the type {}, got {}", expected, node.type);
  }

  Size check_body(const Graph* body, int depth) {
    if (body == nullptr) fail("a body is missing");
    const auto known = bodies_.find(body);
    if (depth + (known != bodies_.end() ? known->second.nesting : 0) > max_composite_nesting) {
      fail("bodies are nested more than {} deep", max_composite_nesting);
    }
    if (known != bodies_.end()) return known->second;
    for (const Input& input : body->inputs) {
      if (input.kind != InputKind::argument) fail("expected only arguments as the body's inputs");
    }
    const Size size = check(*body, depth);
    return bodies_[body] = size;
  }

  std::unordered_map<const Graph*, Size> bodies_;  ///< A shared body is checked once.
};

}  // namespace

void verify(const Graph& graph, StoredValues values) {
  for (std::size_t i = 0; values == StoredValues::required && i < graph.inputs.size(); ++i) {
    const Input& input = graph.inputs[i];
    if (!input.value && (input.kind == InputKind::constant || input.kind == InputKind::parameter))
      fail("input {} (\"{}\"): expected a stored value for a constant or parameter", i, input.name);
  }
  Verifier().check(graph, 0);
  check_symbols(graph);
}

}  // namespace sinter::ir
