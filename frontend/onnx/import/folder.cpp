#include "frontend/onnx/import/folder.h"

#include <sinter/ops/creation.h>
#include <sinter/ops/manipulation.h>

#include <algorithm>

#include "frontend/core/record.h"
#include "frontend/core/walk.h"
#include "frontend/transforms/splice.h"
#include "graph/interpreter.h"
#include "graph/support/fail.h"
#include "passes/inline_composites.h"
#include "targets/target.h"

namespace sinter::onnx {
namespace {

using frontend::LazyNode;
using frontend::node_of;

/// Beyond this, compiling kernels is faster than interpreting.
constexpr std::int64_t most_interpreted_elements = 1 << 20;
/// A shape costs nothing to write down, so a small model could ask for any amount of work.
constexpr std::int64_t most_folded_elements = 1 << 27;

Known read(const Tensor& tensor) {
  return {node_of(tensor).type,
          targets::transfer(frontend::storage_of(tensor), Device::reference())};
}

std::int64_t elements_computed(const ir::Graph& graph) {
  std::int64_t total = 0;
  for (const ir::Node& node : graph.nodes) {
    total += std::min(node.type.shape.elements().value(), most_interpreted_elements);
  }
  return total;
}

bool is_too_large_to_fold(const ir::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const ir::Node& node) {
    return node.op != ir::Op::input && node.type.shape.is_constant() &&
           node.type.shape.elements().value() > most_folded_elements;
  });
}

}  // namespace

bool is_small(const Shape& shape) {
  constexpr std::int64_t most_elements = 64;
  return shape.is_constant() && shape.elements().value() <= most_elements;
}

void Folder::declare(Variable variable) {
  const LazyNode* node = &node_of(variable.handle);
  variables_.emplace(node, std::move(variable));
}

const Folder::Variable* Folder::variable_for(const Tensor& leaf) const {
  const auto found = variables_.find(&node_of(leaf));
  return found != variables_.end() ? &found->second : nullptr;
}

Folder::Computation Folder::computation_of(const Tensor& tensor) {
  const frontend::Walk walk({&tensor, 1}, [](const LazyNode& node) {
    return node.op == ir::Op::literal || (node.op != ir::Op::input && !node.is_evaluated());
  });
  Computation computation{walk.to_graph(), {}};
  computation.graph.add_output("", frontend::Walk::id_of(tensor));
  for (const ir::Input& input : computation.graph.inputs) {
    computation.leaves.push_back(walk[input.node].tensor());
  }
  return computation;
}

std::optional<Known> Folder::evaluate(const Computation& computation) const {
  // What decides how it is evaluated may lie within a named operation.
  const ir::Graph graph = passes::inline_composites(computation.graph);
  if (is_too_large_to_fold(graph)) return std::nullopt;
  const bool is_symbolic = !ir::symbols_of(graph).empty();
  if (!is_symbolic && elements_computed(graph) >= most_interpreted_elements)
    return read(frontend::Splicer().splice(graph, computation.leaves)[0]);
  std::vector<Known> inputs;
  std::vector<ir::StoragePtr> storage;
  storage.reserve(computation.leaves.size());
  for (const Tensor& leaf : computation.leaves) {
    storage.push_back(inputs.emplace_back(read(leaf)).storage);
  }
  if (is_symbolic) return evaluate_symbolically(graph, inputs);
  return Known{graph[graph.outputs[0].node].type, ir::interpret(graph, storage, {})[0]};
}

std::optional<Known> Folder::evaluate_and_pin(Computation computation, const std::string& what) {
  std::vector<std::string> used;
  for (Tensor& leaf : computation.leaves) {
    const Variable* variable = variable_for(leaf);
    if (variable == nullptr) continue;
    used.push_back(variable->name);
    leaf = variable->value;
  }
  std::optional<Known> value = evaluate(computation);
  if (value) {
    pinned_.insert(used.begin(), used.end());
  } else if (is_too_large_to_fold(passes::inline_composites(computation.graph))) {
    fail("{} would be worked out at import, but it comes from a tensor of over {} elements", what,
         most_folded_elements);
  }
  return value;
}

std::optional<Known> Folder::find(const Tensor& tensor) {
  if (node_of(tensor).trace != 0 || !tensor.shape().is_constant()) return std::nullopt;
  const Computation computation = computation_of(tensor);
  for (const Tensor& leaf : computation.leaves) {
    const Variable* variable = variable_for(leaf);
    if (variable != nullptr && !is_pinned(variable->name)) return std::nullopt;
  }
  return evaluate(computation);
}

bool Folder::has_values_for(const Computation& computation) const {
  return std::ranges::all_of(computation.leaves, [&](const Tensor& leaf) {
    const Variable* variable = variable_for(leaf);
    if (variable == nullptr) return node_of(leaf).is_evaluated();
    return variable->value.is_defined() && (!variable->is_example || is_pinned(variable->name));
  });
}

bool Folder::has_values_for(const Tensor& tensor) const {
  return has_values_for(computation_of(tensor));
}

std::optional<Known> Folder::settle(const Tensor& tensor) {
  if (!tensor.shape().is_constant()) return std::nullopt;
  Computation computation = computation_of(tensor);
  if (!has_values_for(computation)) return std::nullopt;
  return evaluate_and_pin(std::move(computation), "a size");
}

Known Folder::require(const Tensor& tensor, const std::string& what) {
  const Computation computation = computation_of(tensor);
  for (const Tensor& leaf : computation.leaves) {
    const Variable* variable = variable_for(leaf);
    if (variable == nullptr && !node_of(leaf).is_evaluated())
      fail("{} must be known at import, but it is random or changes in a loop", what);
    if (variable != nullptr && !variable->value.is_defined()) {
      fail("{} must be known at import, but it depends on the input \"{}\"; give that a value",
           what, variable->name);
    }
  }
  std::optional<Known> value = evaluate_and_pin(computation, what);
  if (!value) {
    fail("{} must be known at import, but it is no simple function of the dimension {}; fix that",
         what, ir::symbols_of(computation.graph).at(0));
  }
  return std::move(*value);
}

Tensor Folder::constant(const Known& value) const {
  if (is_small(value.type.shape) && value.is_uniform())
    return broadcast_to(frontend::literal(value.scalar(0)), value.type.shape);
  return frontend::from_storage(value.type, targets::transfer(value.storage, device_), device_);
}

Tensor Folder::from_dims(const std::vector<Dim>& dims, const Shape& shape) const {
  if (dims.empty()) return zeros(shape, i64);
  std::vector<Tensor> parts;
  parts.reserve(dims.size());
  for (const Dim& dim : dims) parts.push_back(frontend::convert(Operand(dim), i64));
  return reshape(parts.size() == 1 ? parts[0] : stack(parts), shape);
}

Tensor Folder::simplified(const Tensor& tensor) {
  const LazyNode& node = node_of(tensor);
  if (node.op == ir::Op::input || node.op == ir::Op::literal || !is_small(tensor.shape())) {
    return tensor;
  }
  std::optional<Known> value;
  try {
    value = find(tensor);
  } catch (const Error&) {
    // A bad index is an error only if the graph gets to it.
    return tensor;
  }
  if (value && value->storage != nullptr) return constant(*value);
  if (!value || tensor.dtype() != i64) return tensor;
  return from_dims(*value->dims(), tensor.shape());
}

}  // namespace sinter::onnx
