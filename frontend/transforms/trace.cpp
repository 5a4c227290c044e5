#include <sinter/runtime.h>
#include <sinter/trace.h>

#include <set>

#include "frontend/core/evaluate.h"
#include "frontend/core/generator.h"
#include "frontend/core/graph_access.h"
#include "frontend/core/record.h"
#include "frontend/transforms/tracer.h"
#include "graph/infer_type.h"
#include "graph/support/fail.h"
#include "graph/verify.h"

namespace sinter::detail {
namespace {

using ir::InputKind;

/// Names that must differ from each other.
class Names {
 public:
  explicit Names(const char* kind) : kind_(kind) {}

  void claim(const std::string& name) {
    if (name.empty()) fail("trace: every {} needs a name", kind_);
    if (!taken_.insert(name).second) fail("trace: more than one {} is named {}", kind_, name);
  }
  std::string invent(std::string name) {
    while (!taken_.insert(name).second) name += '_';
    return name;
  }

 private:
  const char* kind_;
  std::set<std::string> taken_;
};

ir::TensorType declared_type(const TensorSpec& spec) {
  try {
    return ir::infer_type(ir::Op::input, {}, ir::InputAttributes{0, {spec.dtype, spec.shape}});
  } catch (const Error& error) {
    fail("trace: {}: {}", spec.name, error.what());
  }
}

/// Evaluates the state and the parameters, which the graph will store.
Device prepare_stored(const TraceOptions& options, const frontend::StateClaim& claim) {
  std::vector<Tensor> stored;
  for (const Tensor* handle : claim.handles()) {
    if (handle->is_defined()) stored.push_back(*handle);
  }
  for (const auto& [name, tensor] : options.parameters) {
    if (name.empty()) fail("trace: every parameter needs a name");
    if (!tensor.is_defined()) fail("trace: the parameter {} is an empty handle", name);
    stored.push_back(tensor);
  }
  frontend::DeviceChoice device("trace");
  if (options.device) device.include(*options.device);
  for (const Tensor& tensor : stored) {
    if (frontend::node_of(tensor).is_on_open_tape()) {
      fail("trace: cannot store a tensor that is being differentiated; make it an input");
    }
    device.include(tensor);
  }
  frontend::evaluate(stored);
  return device.found().value_or(default_device());
}

/// Outside a process there is no generator to ask, so the graph carries one of its own.
void make_generator_state(ir::Graph& graph, int index, std::uint64_t draws) {
  const ir::NodeId count =
      graph.add(ir::Op::literal, {}, ir::LiteralAttributes{ir::Scalar::of(draws)});
  ir::Input& input = graph.inputs[index];
  graph.add_output("", graph.add(ir::Op::add, {input.node, count}), index);
  input.kind = InputKind::state;
  input.value = ir::allocate_host(size_of(u64));
  ir::Scalar::of(frontend::generator_position()).store(input.value->address());
}

void name_inputs(ir::Graph& graph) {
  Names names("input, parameter or state");
  for (const ir::Input& input : graph.inputs) {
    if (input.kind != InputKind::constant) names.claim(input.name);
  }
  for (int count = 0; ir::Input& input : graph.inputs) {
    if (input.kind == InputKind::constant) input.name = names.invent(text("constant{}", count++));
  }
}

void name_outputs(ir::Graph& graph, std::size_t results, const std::vector<std::string>& given) {
  if (!given.empty() && given.size() != results) {
    fail("trace: expected a name for each of {} outputs, got {}", results, given.size());
  }
  Names names("output");
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    ir::Output& output = graph.outputs[i];
    if (output.replaces) {
      output.name = names.invent(graph.inputs[*output.replaces].name + ".next");
      continue;
    }
    output.name = results == 1 ? "output" : text("output{}", i);
    if (!given.empty()) output.name = given[i];
    names.claim(output.name);
  }
}

}  // namespace

TraceOptions with_parameters_of(TreeView module, TraceOptions options) {
  std::set<const Tensor*> state;
  for (const frontend::NamedHandle& each : frontend::named_handles(options.state)) {
    state.insert(each.handle);
  }
  for (const frontend::Member& member : frontend::members_of(module)) {
    if (!state.contains(member.handle)) options.parameters.emplace(member.name, *member.handle);
  }
  return options;
}

Graph trace(const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& f,
            const std::vector<TensorSpec>& inputs, const TraceOptions& options) {
  frontend::StateClaim claim(options.state);
  const Device device = prepare_stored(options, claim);
  std::size_t result_count = 0;
  frontend::Traced traced = [&] {
    const bool has_device = !inputs.empty() || !options.state.empty();
    frontend::Tracer tracer("trace", has_device ? device : options.device, claim);
    std::vector<Tensor> arguments;
    arguments.reserve(inputs.size());
    for (const TensorSpec& spec : inputs) {
      arguments.push_back(tracer.add_input(spec.name, InputKind::argument, declared_type(spec),
                                           frontend::Placement::placed));
    }
    tracer.open_state();
    const std::vector<Tensor> results = f(arguments);
    result_count = results.size();
    return tracer.finish(results, options.parameters);
  }();

  ir::Graph& graph = traced.graph;
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    if (traced.values[i].is_defined())
      graph.inputs[i].value = frontend::storage_of(traced.values[i]);
  }
  if (traced.random_input) make_generator_state(graph, *traced.random_input, traced.random_draws);
  name_inputs(graph);
  name_outputs(graph, result_count, options.output_names);
  ir::verify(graph);
  return frontend::GraphAccess::make(std::move(graph), traced.device);
}

}  // namespace sinter::detail
