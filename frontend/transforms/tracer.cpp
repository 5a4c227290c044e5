#include "frontend/transforms/tracer.h"

#include <sinter/runtime.h>

#include <unordered_map>

#include "frontend/core/evaluate.h"
#include "frontend/core/found_sizes.h"
#include "frontend/core/generator.h"
#include "frontend/core/walk.h"
#include "graph/support/fail.h"

namespace sinter::frontend {

using ir::InputKind;

void DeviceChoice::include(const Tensor& tensor) {
  if (tensor.is_defined() && node_of(tensor).is_placed()) include(node_of(tensor).device);
}

void DeviceChoice::include(Device device) {
  if (device_ && *device_ != device) {
    fail("{}: expected tensors on one device, got {} and {}; move one with to()", function_,
         *device_, device);
  }
  device_ = device;
}

Tracer::Tracer(const char* function, std::optional<Device> device, StateClaim& claim)
    : function_(function), device_(function), claim_(claim) {
  if (device) device_.include(*device);
  trace_.device = device;
}

Tracer::~Tracer() {
  if (!is_state_open_) return;
  try {
    close_state();
  } catch (...) {  // The function's own exception is in flight.
    restore_unmoved_handles();
  }
}

void Tracer::restore_unmoved_handles() noexcept try {
  TensorVisitor restore([&](Tensor& handle) {
    const auto slot = slot_at_.find(&handle);
    if (slot != slot_at_.end()) slot->second->restore(handle);
  });
  claim_.state().visit_state(restore);
} catch (...) {  // NOLINT(bugprone-empty-catch): the user's own visit_state threw.
}

Tensor Tracer::add_input(std::string name, InputKind kind, ir::TensorType type,
                         Placement placement) {
  const Device device = device_.found().value_or(default_device());
  if (placement == Placement::placed) device_.include(device);
  context.found_sizes->avoid(type.shape);
  inputs_.push_back({std::move(name), kind, make_stand_in(std::move(type), placement, device)});
  return inputs_.back().stand_in;
}

void Tracer::open_state() {
  const std::vector<NamedHandle> handles = named_handles(claim_.state());
  for (const auto& [name, handle] : handles) {
    if (!slots_.emplace(name, Slot{*handle, TensorAccess::epoch(*handle)}).second) {
      fail("{}: two tensors of the state are both named {}", function_, name);
    }
    state_names_.push_back(name);
    slot_at_[handle] = &slots_.at(name);
  }
  is_state_open_ = true;
  for (const auto& [name, handle] : handles) {
    TensorAccess::epoch(*handle) = context.epoch;
    if (!handle->is_defined()) continue;
    *handle = add_input(name, InputKind::state, node_of(*handle).type, Placement::placed);
  }
}

std::vector<std::pair<std::string, Tensor>> Tracer::close_state() {
  std::vector<std::pair<std::string, Tensor>> left;
  for (const auto& [name, handle] : claim_.refresh()) {
    left.emplace_back(name, *handle);
    const auto slot = slots_.find(name);
    if (slot != slots_.end()) slot->second.restore(*handle);
  }
  // Last, so that the destructor tries again if memory ran out.
  is_state_open_ = false;
  return left;
}

std::vector<Tensor> Tracer::new_state() {
  const std::vector<std::pair<std::string, Tensor>> left = close_state();
  if (left.size() != state_names_.size()) {
    fail("{}: expected the state to keep its {} tensors, but the function left {}", function_,
         state_names_.size(), left.size());
  }
  const auto describe = [](const Tensor& tensor) {
    return tensor.is_defined() ? to_string(node_of(tensor).type) : "an empty handle";
  };
  std::vector<Tensor> values;
  for (std::size_t i = 0; i < left.size(); ++i) {
    const auto& [name, after] = left[i];
    if (name != state_names_[i]) {
      fail("{}: expected the state to keep its form, but {} became {}", function_, state_names_[i],
           name);
    }
    const Tensor& before = slots_.at(name).original;
    if (before.is_defined() != after.is_defined() ||
        (after.is_defined() && node_of(before).type != node_of(after).type)) {
      fail("{}: expected the state {} to stay {}, but the function assigned {}", function_, name,
           describe(before), describe(after));
    }
    if (after.is_defined()) values.push_back(after);
  }
  return values;
}

/// Work that was pending before the trace began would otherwise be repeated at every call.
bool Tracer::stays_in_graph(const LazyNode& node) const {
  if (node.op == ir::Op::input || (node.is_evaluated() && node.op != ir::Op::literal)) return false;
  return node.epoch == context.epoch || node.trace == context.epoch || node.is_symbolic ||
         !is_computation(node.op);
}

void Tracer::evaluate_captured(const std::vector<Tensor>& roots) const {
  std::vector<Tensor> pending;
  {
    const Walk walk(roots, [&](const LazyNode& node) { return stays_in_graph(node); });
    for (const Visit& visit : walk.visits()) {
      const LazyNode& node = visit.node();
      if (node.is_on_open_tape() && node.epoch != context.epoch) {
        fail("{}: cannot capture a tensor that is being differentiated; make it an input",
             function_);
      }
      if (visit.is_leaf && node.trace == 0 && !node.is_evaluated()) {
        pending.push_back(visit.tensor());
      }
    }
  }
  evaluate(pending);
}

Traced Tracer::finish(const std::vector<Tensor>& results,
                      const std::map<std::string, Tensor>& parameters) {
  Traced traced;
  std::vector<Tensor> outputs = results;
  for (const Tensor& value : new_state()) outputs.push_back(value);
  std::vector<Tensor> ends = trace_.effects;
  for (const Tensor& output : outputs) ends.push_back(output);
  for (const Tensor& end : ends) {
    check_in_scope(node_of(end));
    device_.include(end);
  }
  traced.device = device_.found().value_or(default_device());
  if (trace_.random_position.is_defined()) {
    traced.random_input = static_cast<int>(inputs_.size());
    traced.random_draws = trace_.random_draws;
    inputs_.push_back(
        {std::string(ir::generator_input_name), InputKind::scalar, trace_.random_position});
  }

  // Inputs are walked first, so they keep their order, used or not.
  std::vector<Tensor> roots;
  roots.reserve(inputs_.size() + parameters.size() + ends.size());
  for (const Input& input : inputs_) roots.push_back(input.stand_in);
  std::unordered_map<const LazyNode*, std::string> parameter_names;
  for (const auto& [name, tensor] : parameters) {
    if (parameter_names.emplace(&node_of(tensor), name).second) roots.push_back(tensor);
  }
  roots.insert(roots.end(), ends.begin(), ends.end());
  evaluate_captured(roots);

  const Walk walk(roots, [&](const LazyNode& node) {
    return stays_in_graph(node) && !parameter_names.contains(&node);
  });
  ir::Graph& graph = traced.graph;
  graph = walk.to_graph();
  traced.values.resize(graph.inputs.size());
  for (std::size_t i = 0; i < results.size(); ++i) graph.add_output("", Walk::id_of(outputs[i]));
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    ir::Input& input = graph.inputs[i];
    if (i >= inputs_.size()) {
      const auto named = parameter_names.find(&walk[input.node].node());
      const bool is_parameter = named != parameter_names.end();
      input.kind = is_parameter ? InputKind::parameter : InputKind::constant;
      if (is_parameter) input.name = named->second;
      traced.values[i] = walk[input.node].tensor();
      continue;
    }
    input.name = inputs_[i].name;
    input.kind = inputs_[i].kind;
    if (input.kind != InputKind::state) continue;
    traced.values[i] = slots_.at(input.name).original;
    graph.add_output("", Walk::id_of(outputs[graph.outputs.size()]), static_cast<int>(i));
  }
  return traced;
}

}  // namespace sinter::frontend
