#include <sinter/graph.h>
#include <sinter/runtime.h>

#include <algorithm>
#include <list>
#include <mutex>

#include "frontend/core/evaluate.h"
#include "frontend/core/found_sizes.h"
#include "frontend/core/generator.h"
#include "frontend/core/graph_access.h"
#include "frontend/core/record.h"
#include "frontend/transforms/program.h"
#include "frontend/transforms/splice.h"
#include "frontend/transforms/substitute.h"
#include "frontend/transforms/tracer.h"
#include "graph/found_sizes.h"
#include "graph/support/fail.h"
#include "graph/support/fork.h"
#include "graph/verify.h"

namespace sinter {

using ir::InputKind;

namespace frontend {
namespace {

bool is_given(const ir::Input& input) {
  return input.kind == InputKind::argument || input.kind == InputKind::scalar;
}

TensorSpec spec_of(const ir::Graph& graph, const std::string& name, ir::NodeId node) {
  return {name, graph[node].type.dtype, graph[node].type.shape};
}

std::vector<TensorSpec> input_specs(const ir::Graph& graph, const auto& is_wanted) {
  std::vector<TensorSpec> specs;
  for (const ir::Input& input : graph.inputs) {
    if (is_wanted(input)) specs.push_back(spec_of(graph, input.name, input.node));
  }
  return specs;
}

Tensor stored_value(const ir::Graph& graph, const ir::Input& input, Device device) {
  if (input.value == nullptr) fail("the graph holds no value for {}", input.name);
  return from_storage(graph[input.node].type, targets::transfer(input.value, device), device);
}

void bind_by_name(Substitution& values, const std::vector<Dim>& symbols,
                  const std::map<std::string, Dim>& dims) {
  for (const auto& named : dims) {
    const auto symbol = std::find_if(symbols.begin(), symbols.end(), [&](const Dim& each) {
      return to_string(each) == named.first;
    });
    if (symbol == symbols.end()) fail("graph: it has no dimension named {}", named.first);
    values.bind(*symbol, named.second);
  }
}

/// The found `size`, within the bounds of `given` too, and under its name if it has one.
Dim bounded_by(const Dim& size, const Dim& given) {
  const std::int64_t low = std::max(size.lower_bound(), given.lower_bound());
  const std::int64_t high = std::min(size.upper_bound(), given.upper_bound());
  if (low > high || (!given.is_constant() && !ir::is_symbol(given)))
    fail("graph: values decide {}, so expected bounds that it can keep, got {}", size, given);
  return ir::as_found(Dim(to_string(given.is_constant() ? size : given), low, high));
}

/// Where each of `given` belongs among the inputs. Throws unless they fit the parameters.
std::vector<std::size_t> parameter_slots(const ir::Graph& graph, const std::vector<Tensor>& given) {
  std::vector<std::size_t> slots;
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    if (graph.inputs[i].kind == InputKind::parameter) slots.push_back(i);
  }
  if (slots.size() != given.size())
    fail("graph: expected {} parameters, got {}", slots.size(), given.size());
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const ir::Input& input = graph.inputs[slots[i]];
    if (node_of(given[i]).type == graph[input.node].type) continue;
    fail("graph: expected {} to be {}, got {}", input.name, graph[input.node].type,
         node_of(given[i]).type);
  }
  return slots;
}

/// How far `output` advances the generator, if it is the output that `trace` adds for that.
std::optional<std::uint64_t> draws_of(const ir::Graph& graph, const ir::Output& output) {
  if (!output.replaces) return std::nullopt;
  const ir::Input& input = graph.inputs[*output.replaces];
  const ir::Node& sum = graph[output.node];
  if (input.name != ir::generator_input_name || sum.op != ir::Op::add ||
      sum.type != ir::TensorType{u64, {}}) {
    return std::nullopt;
  }
  const ir::Node& count = graph[sum.operands[sum.operands[0] == input.node ? 1 : 0]];
  if (count.op != ir::Op::literal) return std::nullopt;
  return count.get<ir::LiteralAttributes>().value.bits;
}

}  // namespace

struct GraphData {
  struct OnDevice {
    Device device;
    std::vector<Tensor> stored;  ///< For each input; empty unless it is a constant or parameter.
    std::optional<Program> program;
  };

  GraphData(ir::Graph source, Device home)
      : graph(std::make_shared<const ir::Graph>(std::move(source))),
        symbols(ir::symbols_of(*graph)),
        device(home),
        state(graph->inputs.size()) {
    const auto found = std::ranges::stable_partition(
        symbols, [](const Dim& each) { return !ir::has_found_symbol(each); });
    found_sizes.assign(found.begin(), found.end());
    symbols.erase(found.begin(), found.end());
    for (const ir::Output& output : graph->outputs) {
      if (const std::optional<std::uint64_t> draws = draws_of(*graph, output)) {
        random_input = &graph->inputs[*output.replaces];
        random_draws = *draws;
      }
    }
    for (std::size_t i = 0; i < state.size(); ++i) {
      if (!is_own_state(graph->inputs[i])) continue;
      state[i] = stored_value(*graph, graph->inputs[i], device);
      declared.add(graph->inputs[i].name, state[i]);
    }
  }

  /// In a process the generator is the process's, so calls that draw can still overlap.
  bool is_own_state(const ir::Input& input) const {
    return input.kind == InputKind::state && &input != random_input;
  }

  OnDevice& prepare(Device wanted, bool needs_program) {
    const std::lock_guard lock(mutex);
    auto found = std::find_if(prepared.begin(), prepared.end(),
                              [&](const OnDevice& each) { return each.device == wanted; });
    if (found == prepared.end()) {
      std::vector<Tensor> stored;
      for (const ir::Input& input : graph->inputs) {
        const bool is_stored = !is_given(input) && input.kind != InputKind::state;
        stored.push_back(is_stored ? stored_value(*graph, input, wanted) : Tensor());
      }
      found = prepared.insert(found, {wanted, std::move(stored), std::nullopt});
    }
    if (needs_program && !found->program) found->program.emplace(graph, wanted, found->stored);
    return *found;
  }

  const std::shared_ptr<const ir::Graph> graph;
  std::vector<Dim> symbols;  ///< Those that a call gives.
  std::vector<Dim> found_sizes;
  const Device device;  ///< Where the state starts, and where a call with no placed argument runs.
  std::vector<Tensor> state;  ///< For each input; empty unless it is state.
  State declared;
  const ir::Input* random_input = nullptr;
  std::uint64_t random_draws = 0;

  Mutex mutex;
  std::list<OnDevice> prepared;
};

namespace {

/// One call of a graph.
class GraphCall {
 public:
  GraphCall(GraphData& data, std::vector<Tensor> arguments, const std::map<std::string, Dim>& dims)
      : data_(data), graph_(*data.graph), arguments_(std::move(arguments)) {
    bind_symbols(dims);
    DeviceChoice choice("graph");
    for (const Tensor& argument : arguments_) choice.include(argument);
    device_ = choice.found().value_or(data.device);
  }

  std::vector<Tensor> run() {
    if (context.is_only_recording()) return record();
    const StateClaim claim(data_.declared);
    const auto needs_recording = [](const Tensor& tensor) {
      return tensor.is_defined() &&
             (node_of(tensor).is_on_open_tape() || node_of(tensor).is_symbolic);
    };
    if (std::any_of(arguments_.begin(), arguments_.end(), needs_recording) ||
        std::any_of(data_.state.begin(), data_.state.end(), needs_recording)) {
      return record();
    }
    GraphData::OnDevice& prepared = data_.prepare(device_, true);
    return prepared.program->run(inputs(prepared), symbols_.bindings());
  }

  std::vector<Tensor> run_with(const std::vector<Tensor>& parameters) {
    const std::vector<std::size_t> slots = parameter_slots(graph_, parameters);
    for (std::size_t i = 0; i < slots.size(); ++i) replaced_.emplace(slots[i], parameters[i]);
    if (context.is_only_recording()) return record();
    const StateClaim claim(data_.declared);
    return record();
  }

 private:
  void bind_symbols(const std::map<std::string, Dim>& dims) {
    const std::vector<TensorSpec> specs = input_specs(graph_, is_given);
    if (specs.size() != arguments_.size()) {
      fail("graph: expected {} arguments, got {}", specs.size(), arguments_.size());
    }
    bind_by_name(symbols_, data_.symbols, dims);
    const auto mismatch = [&](std::size_t i) {
      fail("graph: expected {} to be {}, got {}", specs[i].name,
           ir::TensorType{specs[i].dtype, specs[i].shape}, node_of(arguments_[i]).type);
    };
    for (std::size_t i = 0; i < specs.size(); ++i) {
      const Shape& shape = arguments_[i].shape();
      if (arguments_[i].dtype() != specs[i].dtype || shape.rank() != specs[i].shape.rank()) {
        mismatch(i);
      }
      for (int axis = 0; axis < shape.rank(); ++axis) {
        if (ir::is_symbol(specs[i].shape[axis])) symbols_.bind(specs[i].shape[axis], shape[axis]);
      }
    }
    for (std::size_t i = 0; i < specs.size(); ++i) {
      if (symbols_.apply(specs[i].shape) != arguments_[i].shape()) mismatch(i);
    }
    for (const Dim& symbol : data_.symbols) symbols_.apply(symbol);  // Throws if it has no value.
  }

  std::vector<Tensor*> inputs(GraphData::OnDevice& prepared) {
    std::vector<Tensor*> handles;
    handles.reserve(graph_.inputs.size());
    for (std::size_t i = 0, given = 0; i < graph_.inputs.size(); ++i) {
      const ir::Input& input = graph_.inputs[i];
      if (&input == data_.random_input) {
        random_position_ = take_random_positions(data_.random_draws);
        handles.push_back(&random_position_);
      } else if (is_given(input)) {
        handles.push_back(&arguments_[given++]);
      } else {
        handles.push_back(input.kind == InputKind::state ? &data_.state[i] : &prepared.stored[i]);
      }
    }
    return handles;
  }

  std::vector<Tensor> record() {
    std::vector<Tensor> values;
    for (const Tensor* handle : inputs(data_.prepare(device_, false))) {
      const auto given = replaced_.find(values.size());
      if (given != replaced_.end()) {
        values.push_back(given->second);
      } else {
        values.push_back(node_of(*handle).is_placed() ? handle->to(device_) : *handle);
      }
    }
    // A trace may call the graph twice, and get other sizes each time.
    for (const Dim& size : context.trace != nullptr ? data_.found_sizes : std::vector<Dim>()) {
      symbols_.bind(size, context.found_sizes->fresh(to_string(size), size.lower_bound(),
                                                     size.upper_bound()));
    }
    const std::vector<Tensor> outputs = data_.symbols.empty() && data_.found_sizes.empty()
                                            ? Splicer().splice(graph_, values)
                                            : Splicer().splice(symbols_.apply(graph_), values);
    std::vector<Tensor> results;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::optional<int> replaced = graph_.outputs[i].replaces;
      if (!replaced) {
        results.push_back(place(outputs[i], device_));
      } else if (data_.is_own_state(graph_.inputs[*replaced])) {
        data_.state[*replaced] = place(outputs[i], device_);
      }
    }
    return results;
  }

  GraphData& data_;
  const ir::Graph& graph_;
  std::vector<Tensor> arguments_;
  std::map<std::size_t, Tensor> replaced_;  ///< Parameters, by their position among the inputs.
  Substitution symbols_;
  Device device_;
  Tensor random_position_;
};

}  // namespace

const ir::Graph& GraphAccess::get(const Graph& graph) {
  return *graph.data().graph;
}

Graph GraphAccess::make(ir::Graph graph, Device device) {
  return Graph(std::make_shared<GraphData>(std::move(graph), device));
}

Graph GraphAccess::make(ir::Graph graph) {
  return make(std::move(graph), default_device());
}

}  // namespace frontend

Graph::Graph(std::shared_ptr<frontend::GraphData> data) : data_(std::move(data)) {}

frontend::GraphData& Graph::data() const {
  if (data_ == nullptr) fail("the graph is an empty handle: it was moved from");
  watch_.note_use();
  return *data_;
}

std::vector<TensorSpec> Graph::inputs() const {
  return frontend::input_specs(*data().graph, frontend::is_given);
}

std::vector<TensorSpec> Graph::outputs() const {
  const ir::Graph& graph = *data().graph;
  std::vector<TensorSpec> specs;
  for (const ir::Output& output : graph.outputs) {
    if (!output.replaces) specs.push_back(frontend::spec_of(graph, output.name, output.node));
  }
  return specs;
}

std::vector<TensorSpec> Graph::parameters() const {
  return frontend::input_specs(
      *data().graph, [](const ir::Input& input) { return input.kind == InputKind::parameter; });
}

std::vector<TensorSpec> Graph::state() const {
  return frontend::input_specs(
      *data().graph, [](const ir::Input& input) { return input.kind == InputKind::state; });
}

std::vector<Dim> Graph::symbols() const {
  return data().symbols;
}

std::vector<Dim> Graph::found_sizes() const {
  return data().found_sizes;
}

std::vector<Dim> Graph::unbounded_sizes() const {
  return ir::SizeLimits(*data().graph).unbounded();
}

std::size_t Graph::op_count() const {
  const std::vector<ir::Node>& nodes = data().graph->nodes;
  return std::count_if(nodes.begin(), nodes.end(), [](const ir::Node& node) {
    return node.op != ir::Op::input && node.op != ir::Op::literal;
  });
}

std::vector<Tensor> Graph::operator()(const std::vector<Tensor>& arguments,
                                      const std::map<std::string, Dim>& dims) const {
  const frontend::OpCall call("graph", SourceLocation{});
  return frontend::GraphCall(data(), arguments, dims).run();
}

std::vector<Tensor> Graph::parameter_values() const {
  frontend::GraphData& own = data();
  const std::vector<Tensor>& stored = own.prepare(own.device, false).stored;
  std::vector<Tensor> values;
  for (std::size_t i = 0; i < stored.size(); ++i) {
    if (own.graph->inputs[i].kind == ir::InputKind::parameter) values.push_back(stored[i]);
  }
  return values;
}

std::vector<Tensor> Graph::call_with(const std::vector<Tensor>& parameters,
                                     const std::vector<Tensor>& arguments,
                                     const std::map<std::string, Dim>& dims) const {
  const frontend::OpCall call("graph", SourceLocation{});
  return frontend::GraphCall(data(), arguments, dims).run_with(parameters);
}

Graph Graph::with_parameters(const std::vector<Tensor>& parameters) const {
  ir::Graph graph = *data().graph;
  const std::vector<std::size_t> slots = frontend::parameter_slots(graph, parameters);
  eval(parameters);
  for (std::size_t i = 0; i < slots.size(); ++i)
    graph.inputs[slots[i]].value = frontend::storage_of(parameters[i]);
  return frontend::GraphAccess::make(std::move(graph), data().device);
}

Graph Graph::with_dims(const std::map<std::string, Dim>& dims) const {
  frontend::Substitution values;
  std::map<std::string, Dim> given = dims;
  for (const Dim& size : data().found_sizes) {
    if (const auto entry = given.extract(to_string(size)))
      values.bind(size, frontend::bounded_by(size, entry.mapped()));
  }
  frontend::bind_by_name(values, data().symbols, given);
  for (const Dim& symbol : data().symbols) {
    if (!dims.contains(to_string(symbol))) values.bind(symbol, symbol);
  }
  ir::Graph graph = values.apply(*data().graph);
  ir::verify(graph);
  return frontend::GraphAccess::make(std::move(graph), data().device);
}

Graph Graph::with_values(const std::map<std::string, Tensor>& values) const {
  const std::vector<TensorSpec> specs = inputs();
  std::map<std::string, Dim> dims;
  for (const auto& [name, value] : values) {
    const auto spec = std::ranges::find(specs, name, &TensorSpec::name);
    if (spec == specs.end()) fail("graph: it has no input named {}", name);
    for (int axis = 0; axis < std::min(value.rank(), spec->shape.rank()); ++axis) {
      if (ir::is_symbol(spec->shape[axis]))
        dims.emplace(to_string(spec->shape[axis]), value.shape(axis));
    }
  }
  ir::Graph graph = *with_dims(dims).data().graph;
  for (ir::Input& input : graph.inputs) {
    if (!frontend::is_given(input) || !values.contains(input.name)) continue;
    const Tensor& value = values.at(input.name);
    if (frontend::node_of(value).type != graph[input.node].type) {
      fail("graph: expected {} to be {}, got {}", input.name, graph[input.node].type,
           frontend::node_of(value).type);
    }
    input.kind = InputKind::constant;
    input.value = frontend::storage_of(value);
  }
  return frontend::GraphAccess::make(std::move(graph), data().device);
}

void Graph::reset_state() const {
  frontend::GraphData& own = data();
  const frontend::StateClaim claim(own.declared);
  for (std::size_t i = 0; i < own.state.size(); ++i) {
    if (!own.state[i].is_defined()) continue;
    own.state[i] = frontend::stored_value(*own.graph, own.graph->inputs[i], own.device);
  }
}

void Graph::visit_state(StateVisitor& visit) const {
  data().declared.visit_state(visit);
}

}  // namespace sinter
