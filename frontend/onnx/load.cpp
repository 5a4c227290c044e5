#include <sinter/onnx.h>
#include <sinter/runtime.h>
#include <sinter/trace.h>

#include <algorithm>
#include <map>
#include <set>

#include "frontend/core/graph_access.h"
#include "frontend/core/record.h"
#include "frontend/onnx/import/importer.h"
#include "frontend/onnx/import/inputs.h"
#include "frontend/onnx/import/operator.h"
#include "targets/target.h"

namespace sinter {
namespace {

using namespace onnx;

Tensor upload(const TensorProto& stored, Device device) {
  return frontend::from_storage(stored.type, targets::transfer(stored.storage, device), device);
}

std::map<std::string, Tensor> parameters_of(const GraphProto& graph, const OnnxOptions& options,
                                            Device device) {
  std::map<std::string, Tensor> parameters;
  for (const TensorProto& stored : graph.initializers) {
    if (!dtype_for(stored.code) || value_for(options, stored.name) != nullptr) continue;
    const TensorSpec spec{stored.name, stored.type.dtype, stored.type.shape};
    if (options.is_parameter ? options.is_parameter(spec)
                             : is_floating(spec.dtype) && !spec.shape.empty()) {
      parameters.emplace(stored.name, upload(stored, device));
    }
  }
  return parameters;
}

/// The graph is right only for the values that were read at import, so it keeps them.
void pin_constants(ir::Graph& graph, const Folder& folder, const OnnxOptions& options) {
  for (ir::Input& input : graph.inputs) {
    if (!folder.is_pinned(input.name)) continue;
    if (input.kind == ir::InputKind::argument)
      input.value = frontend::storage_of(*value_for(options, input.name));
    input.kind = ir::InputKind::constant;
  }
}

/// Keeps the names of defaults that were folded in, so that a value for one is known for a mistake.
void name_defaults(ir::Graph& graph, const GraphProto& source) {
  std::set<std::string_view> missing;
  for (const ValueInfo& input : source.inputs) missing.insert(input.name);
  for (const ir::Input& input : graph.inputs) missing.erase(input.name);
  for (const TensorProto& stored : source.initializers) {
    if (stored.storage != nullptr && missing.erase(stored.name) != 0)
      graph.add_input(stored.name, ir::InputKind::constant, stored.type, stored.storage);
  }
}

/// Records a model, for any choice of symbols in its inputs' shapes.
class Recorder {
 public:
  Recorder(const Model& model, OnnxOptions options) : model_(model), options_(std::move(options)) {
    const Device device = options_.device.value_or(default_device());
    for (auto* given : {&options_.values, &options_.examples}) {
      for (auto& [name, value] : *given) {
        value = value.to(device);
        eval({value});
      }
    }
    tracing_ = {.parameters = parameters_of(model.graph, options_, device), .device = device};
    for (const ValueInfo& output : model.graph.outputs)
      tracing_.output_names.push_back(output.name);
  }

  Graph record(const std::vector<TensorSpec>& specs, Conditions& conditions,
               std::optional<bool> branch) const {
    Folder folder(*tracing_.device);
    folder.assumed_branch = branch;
    const auto record = [&](const Tensors& arguments) {
      Importer::Bindings bound;
      for (const auto& [name, tensor] : tracing_.parameters) {
        folder.declare({name, tensor, tensor});
        bound.emplace(name, tensor);
      }
      for (std::size_t i = 0; i < specs.size(); ++i) {
        const std::string& name = specs[i].name;
        const Tensor* given = value_for(options_, name);
        folder.declare({name, arguments[i], given != nullptr ? *given : Tensor(),
                        !options_.values.contains(name)});
        bound.emplace(name, arguments[i]);
      }
      conditions.clear();
      return Importer(model_, folder, conditions).run(std::move(bound));
    };
    ir::Graph graph = frontend::GraphAccess::get(detail::trace(record, specs, tracing_));
    pin_constants(graph, folder, options_);
    name_defaults(graph, model_.graph);
    return frontend::GraphAccess::make(std::move(graph), folder.device());
  }

  /// Axes of one name share a symbol only where the model needs them to be equal.
  Graph record(const Inputs& inputs, Conditions& conditions, std::optional<bool> branch) const {
    try {
      Graph graph = record(inputs.apart(), conditions, branch);
      const std::vector<TensorSpec> needed = inputs.as_needed_by(conditions);
      return needed == inputs.apart() ? graph : record(needed, conditions, branch);
    } catch (const Error&) {
      if (inputs.as_named() == inputs.apart()) throw;
      return record(inputs.as_named(), conditions, branch);
    }
  }

  /// With the side of its branches after which it assumes less of the sizes. Nothing if neither
  /// does.
  std::optional<Graph> record_one_side(const Inputs& inputs) const {
    std::multimap<std::ptrdiff_t, Graph> by_assumptions;
    for (const bool side : {true, false}) {
      try {
        Conditions conditions;
        Graph graph = record(inputs, conditions, side);
        by_assumptions.emplace(std::ranges::count(conditions, false, &Condition::is_of_branch),
                               std::move(graph));
      } catch (const Error&) {
        continue;
      }
    }
    if (by_assumptions.empty() || by_assumptions.count(by_assumptions.begin()->first) > 1)
      return std::nullopt;
    return by_assumptions.begin()->second;
  }

 private:
  const Model& model_;
  OnnxOptions options_;
  TraceOptions tracing_;
};

void check_values(const std::vector<TensorSpec>& specs, const OnnxOptions& options) {
  for (const TensorSpec& spec : specs) {
    if (value_for(options, spec.name) == nullptr) continue;
    const Tensor& value = *value_for(options, spec.name);
    if (value.dtype() == spec.dtype && value.shape() == spec.shape) continue;
    fail("the input \"{}\": expected {}{}, got {}{}", spec.name, spec.dtype, spec.shape,
         value.dtype(), value.shape());
  }
}

/// The dimensions that name no axis of an input must be sizes that `graph` finds.
Graph with_found_sizes_bounded(const Graph& graph, const Inputs& inputs) {
  if (inputs.other_dims().empty()) return graph;
  std::set<std::string> names = inputs.names();
  for (const Dim& size : graph.found_sizes()) names.insert(to_string(size));
  for (const auto& [name, dim] : inputs.other_dims()) {
    if (names.contains(name)) continue;
    std::string known;
    for (const std::string& each : names) known += (known.empty() ? "" : ", ") + each;
    fail("it has no dimension named {}; it has {}", name, known.empty() ? "none" : known);
  }
  return graph.with_dims(inputs.other_dims());
}

Graph record_model(const Model& model, const OnnxOptions& options, const Inputs& inputs) {
  const Recorder recorder(model, options);
  Conditions conditions;
  try {
    try {
      return recorder.record(inputs, conditions, std::nullopt);
    } catch (const Error&) {
      // A model may take another road when an input is empty. Its bounds then say that none can be.
      const Inputs filled(model.graph, options, 1);
      if (filled.apart() == inputs.apart()) throw;
      return recorder.record(filled, conditions, std::nullopt);
    }
  } catch (const Error&) {
    if (std::ranges::count(model.graph.nodes, "If", &NodeProto::op_type) == 0) throw;
    if (std::optional<Graph> graph = recorder.record_one_side(inputs)) return *graph;
    throw;
  }
}

Graph import_model(const Model& model, const OnnxOptions& options) {
  const auto is_standard = [](const NodeProto& node) { return node.domain.empty(); };
  if (!model.opset && std::ranges::any_of(model.graph.nodes, is_standard))
    fail("it names no opset; the file may be cut off");
  if (model.opset > newest_opset) {
    fail("its opset is {}, and the newest that Sinter knows is {}", *model.opset, newest_opset);
  }
  const Inputs inputs(model.graph, options, 0);
  check_values(inputs.apart(), options);
  try {
    return with_found_sizes_bounded(record_model(model, options, inputs), inputs);
  } catch (const Error&) {
    if (options.examples.empty()) throw;
    // A size that they decide may have to be a constant.
    OnnxOptions settled = options;
    settled.values.merge(settled.examples);
    return with_found_sizes_bounded(record_model(model, settled, inputs), inputs);
  }
}

}  // namespace

struct OnnxModel::Contents {
  template <class F>
  auto use(F&& function) const {
    try {
      return function(model);
    } catch (const Error& error) {
      fail("cannot import '{}': {}", path.string(), error.what());
    }
  }

  std::filesystem::path path;
  Model model;
};

OnnxModel::OnnxModel(const std::filesystem::path& path)
    : contents_(std::make_shared<const Contents>(Contents{path, read_model(path)})) {}

const OnnxModel::Contents& OnnxModel::contents() const {
  if (!contents_) fail("OnnxModel: it was moved from");
  return *contents_;
}

std::vector<TensorSpec> OnnxModel::inputs(const OnnxOptions& options) const {
  return contents().use(
      [&](const Model& model) { return Inputs(model.graph, options, 0).as_named(); });
}

std::vector<OnnxInputName> OnnxModel::input_names() const {
  const GraphProto& graph = contents().model.graph;
  std::vector<OnnxInputName> names;
  names.reserve(graph.inputs.size());
  for (const ValueInfo& input : graph.inputs)
    names.push_back({input.name, has_default(graph, input.name)});
  return names;
}

Graph OnnxModel::load(const OnnxOptions& options) const {
  return contents().use([&](const Model& model) { return import_model(model, options); });
}

Graph load_onnx(const std::filesystem::path& path, const OnnxOptions& options) {
  return OnnxModel(path).load(options);
}

std::vector<TensorSpec> onnx_inputs(const std::filesystem::path& path) {
  return OnnxModel(path).inputs();
}

Tensor load_onnx_tensor(const std::filesystem::path& path, std::optional<Device> device) {
  return upload(read_tensor(path), device.value_or(default_device()));
}

}  // namespace sinter
