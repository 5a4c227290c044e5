#include "tests/support/test_graph.h"

#include <sinter/error.h>

#include <algorithm>

#include "graph/interpreter.h"

namespace sinter::tests {

using ir::NodeId;
using ir::Op;

NodeId TestGraph::input(const ir::TensorType& type, const Numbers& numbers) {
  values.push_back(store(type.dtype, numbers));
  return graph.add_input("x" + std::to_string(graph.inputs.size()), ir::InputKind::argument, type);
}

NodeId TestGraph::random(const ir::TensorType& type, double low, double high) {
  Numbers numbers(bindings.evaluate(type.shape.elements()));
  for (double& number : numbers) number = std::uniform_real_distribution(low, high)(generator);
  return input(type, numbers);
}

NodeId TestGraph::full(const ir::TensorType& type, double number) {
  const ir::LiteralAttributes literal{ir::Scalar::of(number, type.dtype)};
  const Shape shape = type.shape;  // `type` may refer into the graph.
  const NodeId scalar = add(Op::literal, {}, literal);
  return shape.empty() ? scalar : broadcast(scalar, shape);
}

NodeId TestGraph::reshape(NodeId node, const Shape& shape) {
  return add(Op::reshape, {node}, ir::ShapeAttributes{shape});
}

NodeId TestGraph::broadcast(NodeId node, const Shape& shape) {
  return add(Op::broadcast, {node}, ir::ShapeAttributes{shape});
}

NodeId TestGraph::permute(NodeId node, std::vector<int> axes) {
  return add(Op::permute, {node}, ir::PermuteAttributes{std::move(axes)});
}

NodeId TestGraph::reduce(ir::Reduction kind, NodeId node, std::vector<int> axes) {
  return add(Op::reduce, {node}, ir::ReduceAttributes{kind, std::move(axes)});
}

void TestGraph::output(NodeId node) {
  graph.add_output("y" + std::to_string(graph.outputs.size()), node);
}

Numbers TestGraph::evaluate(NodeId node) const {
  ir::Graph copy = graph;
  copy.outputs = {{"", node, {}}};
  return numbers_of(*ir::interpret(copy, values, bindings)[0], graph[node].type.dtype);
}

std::vector<std::string> TestGraph::output_bytes(const ir::Graph& other) const {
  std::vector<std::string> bytes;
  for (const ir::StoragePtr& storage : ir::interpret(other, values, bindings)) {
    bytes.emplace_back(static_cast<const char*>(storage->address()), storage->bytes());
  }
  return bytes;
}

ir::StoragePtr store(DType dtype, const Numbers& numbers) {
  ir::StoragePtr storage = ir::allocate_host(numbers.size() * size_of(dtype));
  auto* bytes = static_cast<std::byte*>(storage->address());
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    ir::Scalar::of(numbers[i], dtype).store(bytes + i * size_of(dtype));
  }
  return storage;
}

Numbers numbers_of(const ir::Storage& storage, DType dtype) {
  Numbers numbers(storage.bytes() / size_of(dtype));
  const auto* bytes = static_cast<const std::byte*>(storage.address());
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = ir::Scalar::load(dtype, bytes + i * size_of(dtype)).to_double();
  }
  return numbers;
}

int count_ops(const ir::Graph& graph, Op op) {
  return static_cast<int>(std::count_if(graph.nodes.begin(), graph.nodes.end(),
                                        [&](const ir::Node& node) { return node.op == op; }));
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace sinter::tests
