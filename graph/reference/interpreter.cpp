#include "graph/interpreter.h"

#include <unordered_map>

#include "graph/infer_type.h"
#include "graph/liveness.h"
#include "graph/reference/complex.h"
#include "graph/reference/control.h"
#include "graph/reference/primitives.h"
#include "graph/support/fail.h"
#include "graph/value_text.h"

namespace sinter::ir {
namespace {

using reference::Array;
using reference::Operands;

std::size_t bytes_of(const TensorType& type, const Bindings& bindings) {
  return static_cast<std::size_t>(bindings.evaluate(type.bytes()));
}

Array array_of(const TensorType& type, const Bindings& bindings, StoragePtr storage) {
  Array array{type.dtype, {}, std::move(storage)};
  array.extents.reserve(type.shape.size());
  for (const Dim& extent : type.shape) {
    array.extents.push_back(static_cast<std::size_t>(bindings.evaluate(extent)));
  }
  return array;
}

void compute(const Node& node, Operands operands, const Bindings& bindings, const Node& blamed,
             Array& result) {
  switch (node.op) {
    case Op::literal: result.set(0, node.get<LiteralAttributes>().value); break;
    case Op::dimension:
      result.set(0, Scalar::of(bindings.evaluate(node.get<DimensionAttributes>().value)));
      break;
    case Op::iota:
      for (std::size_t i = 0; i < result.extents[0]; ++i) result.set(i, Scalar::of(i, i64));
      break;
    case Op::gather: gather(node.get<AxisAttributes>().axis, operands, blamed, result); break;
    case Op::scatter: scatter(node.get<ScatterAttributes>(), operands, blamed, result); break;
    case Op::reduce: reduce(node.get<ReduceAttributes>(), *operands[0], result); break;
    case Op::overlap_add: overlap_add(node.get<WindowAttributes>(), *operands[0], result); break;
    case Op::cumulative: cumulative(node.get<CumulativeAttributes>(), *operands[0], result); break;
    case Op::pack_bytes: pack_bytes(node.get<AxisAttributes>().axis, *operands[0], result); break;
    case Op::run_in_parts: {
      const auto& how = node.get<PartsAttributes>();
      run_in_parts(how.kind, bindings.evaluate(how.part), operands, result);
      break;
    }
    case Op::scatter_runs: {
      const auto& how = node.get<RunsAttributes>();
      scatter_runs(how, bindings.evaluate(how.longest), operands, blamed, result);
      break;
    }
    case Op::fill_if:
      for (std::size_t i = 0; i < result.size(); ++i)
        result.set(i, operands[1]->get(0).bits != 0 ? operands[2]->get(0) : operands[0]->get(i));
      break;
    case Op::sort: sort(node.get<SortAttributes>(), *operands[0], result); break;
    case Op::fourier: fourier(node.get<FourierParameters>(), *operands[0], result); break;
    case Op::real:
    case Op::imag: take_part(*operands[0], node.op == Op::real ? 0 : 1, result); break;
    case Op::complex: join_parts(*operands[0], *operands[1], result); break;
    case Op::matmul: matmul(*operands[0], *operands[1], result); break;
    default:
      if (is_elementwise(node.op)) {
        elementwise(node.op, operands, result);
      } else {
        rearrange(node, operands, bindings, result);
      }
  }
}

bool can_be_blamed(Op op) {
  return op == Op::gather || op == Op::scatter || op == Op::scatter_runs || op == Op::composite ||
         is_opaque(op);
}

/// The node whose body is running.
struct Caller {
  Origin origin;
  /// The outermost composite around it, which takes the blame for all that it is made of.
  const Node* composite = nullptr;
};

/// Checks those of `open` whose symbols all have values by now, and drops them.
void check_known(std::vector<Requirement>& open, const Graph& graph, const Bindings& bindings,
                 const Caller& caller) {
  std::erase_if(open, [&](const Requirement& requirement) {
    if (!bindings.can_evaluate(requirement.slack)) return false;
    if (bindings.evaluate(requirement.slack) >= 0) return true;
    Node blamed = graph[requirement.node];
    blamed.origin = origin_within(blamed.origin, caller.origin);
    fail("{}: {}, where {}", describe(blamed), requirement.expectation, bindings.describe());
  });
}

/// Only the nesting of bodies recurses. `bindings` gains the sizes that `graph` defines.
std::vector<StoragePtr> run(const Graph& graph, std::span<const StoragePtr> inputs,
                            Bindings& bindings, const Transport& transport, const Caller& caller) {
  std::vector<Requirement> open;
  if (caller.composite == nullptr) open = requirements_of(graph);
  check_known(open, graph, bindings, caller);
  const std::vector<NodeId> last_use = last_uses(graph);
  std::vector<Array> values(graph.size());
  std::unordered_map<NodeId, reference::Values> results_of;
  std::vector<const Array*> operands;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (last_use[id] == no_node) continue;
    const Node& node = graph[id];
    std::optional<Node> placed;
    if (caller.composite == nullptr && *caller.origin.function != '\0' && can_be_blamed(node.op))
      placed.emplace(node).origin = origin_within(node.origin, caller.origin);
    const Node& blamed = caller.composite != nullptr ? *caller.composite : placed ? *placed : node;
    operands.clear();
    for (const NodeId operand : node.operands) operands.push_back(&values[operand]);

    Array& result = values[id] = array_of(node.type, bindings, nullptr);
    if (node.op == Op::input) {
      result.storage = inputs[node.get<InputAttributes>().index];
    } else if (node.op == Op::reshape || node.op == Op::view_as_real ||
               node.op == Op::view_as_complex) {
      result.storage = operands[0]->storage;
    } else if (node.op == Op::result) {
      result.storage = results_of.at(node.operands[0])[node.get<ResultAttributes>().index];
    } else if (node.op == Op::print) {
      const TensorType& type = graph[node.operands[0]].type;
      print_value(node.get<PrintAttributes>().label, {type.dtype, bindings.evaluate(type.shape)},
                  operands[0]->storage->address());
    } else if (node.op == Op::composite || is_control(node.op)) {
      reference::Values arguments;
      arguments.reserve(operands.size());
      for (const Array* operand : operands) arguments.push_back(operand->storage);
      const auto run_body = [&](const Graph& body, const reference::Values& given,
                                Bindings& within) {
        return run(body, given, within, transport,
                   {blamed.origin, blamed.op == Op::composite ? &blamed : nullptr});
      };
      if (node.op == Op::composite) {
        result.storage = run_body(*node.get<CompositeAttributes>().body, arguments, bindings)[0];
      } else {
        results_of[id] =
            reference::control(placed ? *placed : node, std::move(arguments), bindings, run_body);
        check_known(open, graph, bindings, caller);
      }
    } else if (is_collective(node.op)) {
      if (!transport) fail("{}: cannot reach other ranks from here", describe(blamed));
      result.storage = allocate_host(bytes_of(node.type, bindings));
      const auto [ranks, root] = node.get<CollectiveAttributes>();
      const TensorType reals = as_pairs(node.type);
      transport(
          {node.op, reals.dtype, ranks, root, bindings.evaluate(exchanged_count(node.op, reals))},
          operands[0]->storage->address(), result.storage->address());
    } else {
      result.storage = allocate_host(bytes_of(node.type, bindings));
      const auto apply = [&](Operands given, Array& made) {
        compute(node, given, bindings, blamed, made);
      };
      if (is_complex(result.dtype) && node.op != Op::complex) {
        for_each_part(node.op, operands, result, apply);
      } else {
        apply(operands, result);
      }
    }
    for (const NodeId operand : node.operands) {
      if (last_use[operand] != id) continue;
      values[operand] = {};
      results_of.erase(operand);
    }
  }
  std::vector<StoragePtr> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Output& output : graph.outputs) outputs.push_back(values[output.node].storage);
  return outputs;
}

void check_inputs(const Graph& graph, std::span<const StoragePtr> inputs,
                  const Bindings& bindings) {
  if (inputs.size() != graph.inputs.size()) {
    fail("reference: expected {} inputs, got {}", graph.inputs.size(), inputs.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const TensorType& type = graph[graph.inputs[i].node].type;
    if (inputs[i] == nullptr || !inputs[i]->is_on_host()) {
      fail("reference: expected input {} in host memory", i);
    }
    if (inputs[i]->bytes() < bytes_of(type, bindings)) {
      fail("reference: expected {} bytes for input {}, of {}, got {}", bytes_of(type, bindings), i,
           type, inputs[i]->bytes());
    }
  }
}

}  // namespace

std::vector<StoragePtr> interpret(const Graph& graph, std::span<const StoragePtr> inputs,
                                  const Bindings& bindings, const Transport& transport) {
  check_requirements(requirements_of(graph), graph, bindings);
  check_inputs(graph, inputs, bindings);
  try {
    Bindings with_found = bindings;
    return run(graph, inputs, with_found, transport, {});
  } catch (const std::bad_alloc&) {
    fail("reference: out of host memory");
  }
}

}  // namespace sinter::ir
