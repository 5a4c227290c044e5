#include "frontend/transforms/program.h"

#include "frontend/core/context.h"
#include "frontend/core/evaluate.h"
#include "frontend/core/out_of_memory.h"
#include "frontend/core/record.h"
#include "frontend/debug/observed_run.h"
#include "frontend/transforms/substitute.h"
#include "graph/found_sizes.h"
#include "passes/inline_composites.h"
#include "targets/run/lost_state.h"

namespace sinter::frontend {
namespace {

using ir::InputKind;

/// True if changing the storage of the handle's node can be seen through this handle alone.
bool owns_node(const Tensor& handle, Device device) {
  const NodePtr& node = TensorAccess::node(handle);
  if (node.use_count() != 1) return false;
  // Orders our writes after the reads of whichever thread dropped the last other handle.
  std::atomic_thread_fence(std::memory_order_acquire);
  return node->op != ir::Op::literal && node->is_placed() && node->device == device;
}

/// A copy that was brought from another device does not count: its handle still has the original.
bool has_overwritten_state(std::span<Tensor* const> inputs,
                           std::span<const targets::Argument> arguments) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (arguments[i].is_overwritten && node_of(*inputs[i]).storage == nullptr) return true;
  }
  return false;
}

/// In a graph with state, the symbols that count the rows of products with large matrices.
std::vector<Dim> step_symbols_of(const ir::Graph& graph) {
  constexpr std::int64_t large_matrix = 1 << 18;
  const std::vector<Dim> given = ir::given_symbols_of(graph);
  if (given.empty() || given.size() != ir::symbols_of(graph).size() ||
      std::ranges::count(graph.inputs, InputKind::state, &ir::Input::kind) == 0 ||
      std::ranges::any_of(graph.nodes, [](const ir::Node& node) {
        return node.origin.is_backward || ir::communicates(node.op, node.attributes);
      }))
    return {};
  std::vector<Dim> found;
  const ir::Graph flat = passes::inline_calls(graph);
  for (const ir::Node& node : flat.nodes) {
    if (node.op != ir::Op::matmul) continue;
    const Shape& right = flat[node.operands[1]].type.shape;
    if (!ir::known_at_most(large_matrix, right[right.size() - 2] * right[right.size() - 1]))
      continue;
    for (const Dim& symbol : ir::symbols_of(node)) {
      if (symbol.lower_bound() <= 1 && symbol.upper_bound() >= 1 &&
          std::ranges::count(found, symbol) == 0)
        found.push_back(symbol);
    }
  }
  return found;
}

}  // namespace

Program::Program(std::shared_ptr<const ir::Graph> graph, Device device,
                 std::span<const Tensor> stored) try
    : graph_(std::move(graph)), device_(device) {
  prepare(stored);
  pack(stored);
  if (ReportedSizes::are_needed(*graph_)) {
    auto reporting = std::make_shared<ir::Graph>(*graph_);
    reported_.emplace(*reporting);
    graph_ = std::move(reporting);
  }
  step_symbols_ = step_symbols_of(*graph_);
  step_symbols_.resize(std::min(step_symbols_.size(), most_step_symbols));
  // An observed run has a plan of its own, and the usual one may be what cannot be compiled.
  if (!debug::is_observed() && step_symbols_.empty()) executable_of(variant_for({}));
} catch (const std::bad_alloc&) {
  fail_out_of_memory();
}

Program::Variant& Program::variant_for(const ir::Bindings& bindings) const {
  std::size_t number = 0;
  for (const Dim& symbol : step_symbols_)
    number = 2 * number + (bindings.find(symbol) == 1 ? 1 : 0);
  Variant& variant = (*variants_)[number];
  std::call_once(variant.has_graph, [&] {
    variant.graph = graph_;
    if (number == 0) return;
    Substitution values;
    for (const Dim& symbol : ir::given_symbols_of(*graph_)) {
      const bool is_single =
          std::ranges::count(step_symbols_, symbol) > 0 && bindings.find(symbol) == 1;
      values.bind(symbol, is_single ? Dim(1) : symbol);
    }
    variant.graph = std::make_shared<const ir::Graph>(values.apply(*graph_));
  });
  return variant;
}

const targets::Executable& Program::executable_of(Variant& variant) const {
  std::call_once(variant.has_executable,
                 [&] { variant.executable = debug::executable_for(device_, *variant.graph); });
  return *variant.executable;
}

void Program::evaluate_inputs(std::span<Tensor* const> inputs) const {
  std::vector<Tensor> pending;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (graph_->inputs[i].kind != InputKind::scalar && !node_of(*inputs[i]).is_evaluated()) {
      pending.push_back(*inputs[i]);
    }
  }
  if (!pending.empty()) evaluate(pending);
}

std::vector<Tensor> Program::receivers(std::span<Tensor* const> inputs,
                                       const ir::Bindings& bindings) const {
  std::vector<Tensor> tensors;
  tensors.reserve(graph_->outputs.size());
  for (const ir::Output& output : graph_->outputs) {
    if (output.replaces && node_of(*inputs[*output.replaces]).storage == nullptr) continue;
    const ir::TensorType& type = (*graph_)[output.node].type;
    const bool is_late = reported_ && ir::has_found_symbol(type.shape);
    tensors.push_back(from_storage({type.dtype, is_late ? Shape() : bindings.evaluate(type.shape)},
                                   targets::lost_state(), device_));
  }
  return tensors;
}

void Program::set_found_shapes(std::vector<Tensor>& results, const ir::Bindings& bindings) const {
  const ir::Bindings all = reported_->read(device_, *node_of(results.back()).storage, bindings);
  auto result = results.begin();
  for (const ir::Output& output : graph_->outputs) {
    if (!output.replaces)
      node_of(*result++).type.shape = all.evaluate((*graph_)[output.node].type.shape);
  }
  results.pop_back();
}

void Program::deliver(std::span<Tensor* const> inputs, std::vector<Tensor>& receivers,
                      const auto& storage_of_output) const noexcept {
  std::size_t next = 0;
  std::size_t results = 0;
  for (std::size_t i = 0; i < graph_->outputs.size(); ++i) {
    const std::optional<int> replaced = graph_->outputs[i].replaces;
    NodePtr& node = TensorAccess::node(replaced ? *inputs[*replaced] : receivers[results++]);
    if (!replaced || node->storage != nullptr) {
      node.swap(TensorAccess::node(receivers[next++]));
      node->storage = storage_of_output(i);
      context.window.add_bytes(node->storage->bytes());
    } else {
      node->storage = storage_of_output(i);
    }
  }
  while (receivers.size() > results) receivers.pop_back();
}

std::vector<Tensor> Program::run(std::span<Tensor* const> inputs,
                                 const ir::Bindings& bindings) const try {
  evaluate_inputs(inputs);
  Variant& variant = variant_for(bindings);
  const ir::Graph& graph = *variant.graph;
  std::vector<targets::Argument> arguments(inputs.size() + prepared_.size());
  for (std::size_t i = 0; i < prepared_.size(); ++i)
    arguments[inputs.size() + i].storage = prepared_[i];
  std::vector<ir::StoragePtr> outputs;
  std::vector<Tensor> results;
  try {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const InputKind kind = graph.inputs[i].kind;
      if (kind == InputKind::scalar) {
        arguments[i].scalar = read_scalar(*inputs[i]);
      } else if (kind == InputKind::state && owns_node(*inputs[i], device_)) {
        arguments[i].storage = std::move(node_of(*inputs[i]).storage);
      } else {
        arguments[i].storage = storage_on(node_of(*inputs[i]), device_);
      }
    }
    results = receivers(inputs, bindings);
    outputs = debug::is_observed() ? debug::run(device_, graph, arguments, bindings)
                                   : executable_of(variant).run(graph, arguments, bindings);
  } catch (...) {
    // What was not written yet is lost too, so that no old value passes as fitting a new one.
    if (has_overwritten_state(inputs, arguments)) {
      const ir::StoragePtr lost = targets::lost_state(std::current_exception());
      deliver(inputs, results, [&](std::size_t) -> const ir::StoragePtr& { return lost; });
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (graph.inputs[i].kind == InputKind::state && node_of(*inputs[i]).storage == nullptr) {
        node_of(*inputs[i]).storage = std::move(arguments[i].storage);
      }
    }
    throw;
  }
  deliver(inputs, results, [&](std::size_t output) { return std::move(outputs[output]); });
  if (reported_) set_found_shapes(results, bindings);
  return results;
} catch (const std::bad_alloc&) {
  fail_out_of_memory();
}

}  // namespace sinter::frontend
