#include "frontend/onnx/import/known.h"

#include <algorithm>
#include <numeric>

#include "graph/interpreter.h"

namespace sinter::onnx {
namespace {

using ir::Op;
using Elements = std::vector<Fraction>;
using Operands = std::vector<const Known*>;

/// Shapes have few elements; anything larger is data.
constexpr std::int64_t most_symbolic_elements = 4096;

std::optional<Elements> elements_of(const Known& value) {
  if (value.storage == nullptr) return value.symbolic;
  if (value.size() > most_symbolic_elements) return std::nullopt;
  Elements elements;
  for (std::size_t i = 0; i < value.size(); ++i) {
    const std::optional<Fraction> element = to_fraction(value.scalar(i));
    if (!element) return std::nullopt;
    elements.push_back(*element);
  }
  return elements;
}

Known from_elements(const ir::TensorType& type, Elements elements) {
  if (!std::ranges::all_of(elements, &Fraction::is_constant)) {
    return {type, nullptr, std::move(elements)};
  }
  const std::size_t width = size_of(type.dtype);
  Known value{type, ir::allocate_host(elements.size() * width)};
  auto* address = static_cast<char*>(value.storage->address());
  for (std::size_t i = 0; i < elements.size(); ++i) {
    to_scalar(elements[i], type.dtype).store(address + i * width);
  }
  return value;
}

Known interpret_node(const ir::Node& node, const Operands& operands) {
  ir::Graph graph;
  std::vector<ir::NodeId> ids;
  std::vector<ir::StoragePtr> inputs;
  for (const Known* operand : operands) {
    ids.push_back(graph.add_input("", ir::InputKind::argument, operand->type));
    inputs.push_back(operand->storage);
  }
  const ir::NodeId result = graph.add(node.op, ids, node.attributes, node.origin);
  graph.add_output("", result);
  return {graph[result].type, ir::interpret(graph, inputs, {})[0]};
}

std::optional<Elements> moved(const ir::Node& node, const Operands& operands) {
  Elements table;
  std::vector<Known> given;
  for (const Known* operand : operands) {
    if (holds_indices(node, given.size())) {
      if (operand->storage == nullptr) return std::nullopt;
    } else {
      const std::optional<Elements> elements = elements_of(*operand);
      if (!elements) return std::nullopt;
      table.insert(table.end(), elements->begin(), elements->end());
    }
    given.push_back(*operand);
  }
  Elements result;
  for (const std::size_t source : sources_of(node, given)) result.push_back(table[source]);
  return result;
}

std::optional<Elements> mapped(const ir::Node& node, const Operands& operands) {
  std::vector<Elements> arguments(node.type.shape.elements().value());
  for (const Known* operand : operands) {
    const std::optional<Elements> elements = elements_of(*operand);
    if (!elements) return std::nullopt;
    for (std::size_t i = 0; i < arguments.size(); ++i) arguments[i].push_back((*elements)[i]);
  }
  Elements result;
  for (const Elements& each : arguments) {
    const std::optional<Fraction> element = apply(node.op, node.type.dtype, each);
    if (!element) return std::nullopt;
    result.push_back(*element);
  }
  return result;
}

std::optional<Elements> reduced(const ir::Node& node, const Elements& elements) {
  const ir::Reduction kind = node.get<ir::ReduceAttributes>().kind;
  if (node.type.shape.elements() != 1 || ir::gives_position(kind)) return std::nullopt;
  constexpr std::array steps{Op::add, Op::multiply, Op::maximum, Op::minimum};
  Fraction total = elements[0];
  for (std::size_t i = 1; i < elements.size(); ++i) {
    const std::optional<Fraction> next =
        apply(steps[static_cast<int>(kind)], node.type.dtype, std::array{total, elements[i]});
    if (!next) return std::nullopt;
    total = *next;
  }
  return Elements{total};
}

std::optional<Known> evaluate_node(const ir::Node& node, const Operands& operands) {
  if (node.op == Op::dimension) {
    return from_elements(node.type, {{node.get<ir::DimensionAttributes>().value}});
  }
  if (!ir::symbols_of(node).empty()) return std::nullopt;
  if (std::ranges::all_of(operands, [](const Known* each) { return each->storage != nullptr; })) {
    return interpret_node(node, operands);
  }
  if (node.type.shape.elements().value() > most_symbolic_elements) return std::nullopt;
  std::optional<Elements> elements;
  if (only_moves(node)) {
    elements = moved(node, operands);
  } else if (ir::is_elementwise(node.op)) {
    elements = mapped(node, operands);
  } else if (node.op == Op::reduce) {
    elements = reduced(node, operands[0]->symbolic);
  }
  if (!elements) return std::nullopt;
  return from_elements(node.type, std::move(*elements));
}

}  // namespace

ir::Scalar Known::scalar(std::size_t index) const {
  const char* address = static_cast<const char*>(storage->address());
  return ir::Scalar::load(type.dtype, address + index * size_of(type.dtype));
}

bool Known::is_uniform() const {
  for (std::size_t i = 1; i < size(); ++i) {
    if (scalar(i) != scalar(0)) return false;
  }
  return size() > 0;
}

std::vector<double> Known::numbers() const {
  std::vector<double> values(size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = scalar(i).to_double();
  return values;
}

std::optional<std::vector<Dim>> Known::dims() const {
  std::vector<Dim> values;
  for (std::size_t i = 0; i < size(); ++i) {
    const std::optional<Fraction> element = storage ? to_fraction(scalar(i)) : symbolic[i];
    if (!element || element->denominator != 1) return std::nullopt;
    values.push_back(element->numerator);
  }
  return values;
}

bool only_moves(const ir::Node& node) {
  if (node.op == Op::scatter) return !node.get<ir::ScatterAttributes>().accumulate;
  return ir::is_view(node.op) || node.op == Op::gather || node.op == Op::slice_update;
}

bool holds_indices(const ir::Node& node, std::size_t operand) {
  return operand == 1 && (node.op == Op::gather || node.op == Op::scatter);
}

std::vector<std::size_t> sources_of(const ir::Node& node, std::vector<Known> operands) {
  Operands positions;
  std::int64_t count = 0;
  for (Known& operand : operands) {
    if (!holds_indices(node, positions.size())) {
      operand = {{i64, operand.type.shape}, ir::allocate_host(operand.size() * size_of(i64))};
      auto* first = static_cast<std::int64_t*>(operand.storage->address());
      std::iota(first, first + operand.size(), count);
      count += static_cast<std::int64_t>(operand.size());
    }
    positions.push_back(&operand);
  }
  const Known chosen = interpret_node(node, positions);
  std::vector<std::size_t> sources(chosen.size());
  for (std::size_t i = 0; i < sources.size(); ++i) sources[i] = chosen.scalar(i).bits;
  return sources;
}

std::optional<Known> evaluate_symbolically(const ir::Graph& graph, std::span<const Known> inputs) {
  std::vector<Known> values(graph.size());
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    if (node.op == Op::input) {
      values[id] = inputs[node.get<ir::InputAttributes>().index];
      continue;
    }
    Operands operands;
    for (const ir::NodeId operand : node.operands) operands.push_back(&values[operand]);
    std::optional<Known> value = evaluate_node(node, operands);
    if (!value) return std::nullopt;
    values[id] = std::move(*value);
  }
  return values[graph.outputs[0].node];
}

}  // namespace sinter::onnx
