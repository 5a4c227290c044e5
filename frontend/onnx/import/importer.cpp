#include "frontend/onnx/import/importer.h"

#include <sinter/scope.h>

#include <algorithm>

#include "frontend/core/record.h"
#include "frontend/onnx/import/operator.h"
#include "frontend/onnx/import/origin.h"
#include "frontend/onnx/import/used_rows.h"
#include "graph/support/intern.h"

namespace sinter::onnx {
namespace {

constexpr int deepest_call = 64;
/// A few functions that each call the next twice would otherwise take for ever.
constexpr std::int64_t most_nodes = 1 << 22;

void check_size(std::int64_t nodes) {
  if (nodes > most_nodes) fail("it unfolds to over {} nodes", most_nodes);
}

void check_depth(int depth) {
  if (depth > deepest_call) fail("calls nest over {} levels deep", deepest_call);
}

/// Ends a node that depends on one which was refused already.
struct AlreadyRefused {};

std::string type_of(const NodeProto& node) {
  return node.domain.empty() ? node.op_type : text("{}.{}", node.domain, node.op_type);
}

/// What can be said against a node without knowing its inputs.
std::optional<std::string> objection_to(const NodeProto& node) {
  const Operator* found = find_operator(node.domain, node.op_type);
  if (found == nullptr) return "the operator is not supported";
  for (const auto& [name, attribute] : node.attributes) {
    if (!found->understands(name)) return text("the attribute {} is not supported", name);
  }
  return std::nullopt;
}

/// In a function's body, an attribute may stand for one of the call, or be absent if that is.
Attributes resolve_references(const Attributes& attributes, const Attributes* call) {
  Attributes resolved;
  for (const auto& [name, attribute] : attributes) {
    if (attribute.reference.empty()) {
      resolved.emplace(name, attribute);
    } else if (call != nullptr && call->contains(attribute.reference)) {
      resolved.emplace(name, call->at(attribute.reference));
    }
  }
  return resolved;
}

}  // namespace

void Refusals::add(const NodeProto& node, const std::string& cause) {
  lines_[{type_of(node), cause}].push_back(&node);
}

std::string Refusals::to_text() const {
  constexpr std::size_t most_named = 3;
  std::string result;
  for (const auto& [line, nodes] : lines_) {
    std::string names;
    for (std::size_t i = 0; i < std::min(nodes.size(), most_named); ++i) {
      names += text("{}\"{}\"", i == 0 ? "" : ", ", label_of(*nodes[i]));
    }
    if (nodes.size() > most_named) names += text(" and {} more", nodes.size() - most_named);
    result += text("\n  {} ({}): {}", line.first, names, line.second);
  }
  return result;
}

const Value* Importer::Frame::find(const std::string& name) const {
  for (const Frame* frame = this; frame != nullptr; frame = frame->outer) {
    const auto found = frame->values.find(name);
    if (found != frame->values.end()) return &found->second;
  }
  return nullptr;
}

void Importer::survey() {
  std::vector<const GraphProto*> pending{&model_.graph};
  std::set<const Function*> seen;
  while (!pending.empty()) {
    const GraphProto* graph = pending.back();
    pending.pop_back();
    for (const NodeProto& node : graph->nodes) {
      for (const auto& [name, attribute] : node.attributes) {
        if (attribute.graph != nullptr) pending.push_back(attribute.graph.get());
      }
      if (const Function* function = model_.function_for(node)) {
        if (seen.insert(function).second) pending.push_back(&function->body);
      } else if (const std::optional<std::string> cause = objection_to(node)) {
        refusals_.add(node, *cause);
        unsupported_.insert(&node);
      }
    }
  }
}

std::int64_t Importer::unfolded_size(const GraphProto& graph, int depth) {
  if (const auto known = unfolded_sizes_.find(&graph); known != unfolded_sizes_.end())
    return known->second;
  check_depth(depth);
  std::int64_t size = 0;
  for (const NodeProto& node : graph.nodes) {
    if (const Function* function = model_.function_for(node))
      size += unfolded_size(function->body, depth + 1);
    for (const auto& [name, attribute] : node.attributes) {
      if (attribute.graph != nullptr) size += unfolded_size(*attribute.graph, depth + 1);
    }
    check_size(++size);
  }
  return unfolded_sizes_[&graph] = size;
}

void Importer::bind_initializers(const GraphProto& graph, Frame& frame) const {
  for (const TensorProto& stored : graph.initializers) {
    if (frame.values.contains(stored.name)) continue;
    frame.values.emplace(stored.name, stored_value(stored, folder_));
  }
}

void Importer::record_node(const NodeProto& node, Frame& frame) {
  if (unsupported_.contains(&node)) throw AlreadyRefused{};
  Values inputs;
  for (const std::string& name : node.inputs) {
    const Value* value = frame.find(name);
    if (value == nullptr && !name.empty()) throw AlreadyRefused{};
    inputs.push_back(name.empty() ? Value() : *value);
  }
  const Attributes attributes = resolve_references(node.attributes, frame.call_attributes);
  const Scope scope(scope_of(node));
  const auto call = [&](const GraphProto& graph, const Values& arguments) {
    return call_graph(graph, arguments,
                      {{}, &frame, frame.opset, frame.call_attributes, frame.depth + 1});
  };
  const Function* function = model_.function_for(node);
  // The nodes of a function or a subgraph name themselves.
  const bool has_body =
      function != nullptr || std::ranges::any_of(attributes, [](const auto& each) {
        return each.second.graph != nullptr;
      });
  std::optional<frontend::OpCall> origin;
  if (!has_body) origin.emplace(intern(node.op_type), location_of(node));
  const std::int64_t rows = used_rows_.contains(&node) ? used_rows_.at(&node) : Dim::unbounded;
  Values outputs = function != nullptr ? call_function(*function, inputs, attributes, frame)
                                       : find_operator(node.domain, node.op_type)
                                             ->convert({node, attributes, inputs, frame.opset, rows,
                                                        folder_, conditions_, call});
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= outputs.size()) {
      fail("expected at most {} outputs, got {}", outputs.size(), node.outputs.size());
    }
    Value& output = outputs[i];
    if (output.tensor.is_defined()) output.tensor = folder_.simplified(output.tensor);
    frame.values.emplace(node.outputs[i], output);
  }
}

Values Importer::call_function(const Function& function, const Values& arguments,
                               Attributes attributes, const Frame& caller) {
  if (!function.body.captures.empty()) {
    fail("its function uses the value \"{}\", but never defines it", function.body.captures[0]);
  }
  attributes.insert(function.defaults.begin(), function.defaults.end());
  Values padded = arguments;
  padded.resize(std::max(padded.size(), function.body.inputs.size()));
  return call_graph(
      function.body, padded,
      {{}, nullptr, function.opset.value_or(caller.opset), &attributes, caller.depth + 1});
}

Values Importer::call_graph(const GraphProto& graph, const Values& arguments, Frame frame) {
  check_depth(frame.depth);
  check_size(nodes_recorded_ += std::ssize(graph.nodes) + 1);
  if (arguments.size() != graph.inputs.size()) {
    fail("expected a graph of {} inputs, got one of {}", arguments.size(), graph.inputs.size());
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    frame.values.emplace(graph.inputs[i].name, arguments[i]);
  }
  bind_initializers(graph, frame);
  for (const NodeProto& node : graph.nodes) {
    try {
      record_node(node, frame);
    } catch (const Error& error) {
      if (frame.depth > 4) throw;
      fail("in {} \"{}\": {}", type_of(node), label_of(node), error.what());
    }
  }
  Values outputs;
  for (const ValueInfo& output : graph.outputs) {
    const Value* value = frame.find(output.name);
    if (value == nullptr) throw AlreadyRefused{};
    outputs.push_back(*value);
  }
  return outputs;
}

Tensors Importer::run(Bindings bound) {
  check_size(unfolded_size(model_.graph, 0));
  survey();
  used_rows_ = used_rows(model_);
  Frame frame{std::move(bound), nullptr, model_.opset.value_or(newest_opset)};
  bind_initializers(model_.graph, frame);
  for (const NodeProto& node : model_.graph.nodes) {
    try {
      record_node(node, frame);
    } catch (const Error& error) {
      refusals_.add(node, error.what());
    } catch (const AlreadyRefused&) {
      continue;
    }
  }
  if (!refusals_.empty()) fail("it has nodes that cannot be imported:{}", refusals_.to_text());
  Tensors outputs;
  for (const ValueInfo& output : model_.graph.outputs) {
    try {
      const Value* value = frame.find(output.name);
      if (value == nullptr) fail("nothing defines it");
      outputs.push_back(value->as_tensor());
    } catch (const Error& error) {
      fail("the output \"{}\": {}", output.name, error.what());
    }
  }
  return outputs;
}

}  // namespace sinter::onnx
