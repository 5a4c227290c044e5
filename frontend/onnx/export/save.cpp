#include <sinter/onnx.h>

#include <algorithm>

#include "frontend/core/graph_access.h"
#include "frontend/onnx/export/translate.h"
#include "graph/found_sizes.h"
#include "graph/types/symbolic.h"
#include "passes/complex/pairs.h"
#include "passes/remove_dead_code.h"

namespace sinter {
namespace onnx::exporting {
namespace {

using ir::InputKind;

bool is_port(const ir::Input& input) {
  return input.kind != InputKind::constant && input.kind != InputKind::parameter;
}

/// Gives a symbol its value from an extent such as `2 * n + 1`, if it is the only one there.
void solve(Emitter& out, const Dim& extent, const Wire& input, int axis) {
  const std::vector<ir::Monomial> terms = ir::terms_of(extent);
  const std::int64_t added = ir::DimAccess::constant(extent);
  if (terms.size() != (added == 0 ? 1 : 2) || terms[0].factors.size() != 1) return;
  Wire value = input.apply(i64, "Shape", {}, {{"start", axis}, {"end", axis + 1}});
  if (added != 0) value = value - added;
  if (terms[0].coefficient != 1) value = value / terms[0].coefficient;
  out.define(ir::dim_of(*terms[0].factors[0]), value);
}

class ModelWriter {
 public:
  explicit ModelWriter(const ir::Graph& graph) : graph_(graph), names_(graph.inputs.size()) {
    // What callers see has the first choice of names.
    for (std::size_t i = 0; i < names_.size(); ++i) {
      if (is_port(graph.inputs[i])) names_[i] = out_.fresh_name(graph.inputs[i].name);
    }
    for (const ir::Output& output : graph.outputs) {
      const ir::TensorType& type = graph[output.node].type;
      const std::string name = output.replaces ? names_[*output.replaces] + "_next" : output.name;
      outputs_.push_back({out_.fresh_name(name), type.dtype, type.shape});
    }
  }

  void write(const std::filesystem::path& path, const SaveOnnxOptions& options) {
    Helds inputs;
    for (const ir::Input& input : graph_.inputs)
      inputs.emplace_back(wire_for(input, names_[inputs.size()]), graph_[input.node].type.shape);
    for (const Dim& symbol : ir::given_symbols_of(graph_)) {
      if (out_.knows(symbol)) continue;
      const Port& port =
          inputs_.emplace_back(Port{out_.fresh_name(to_string(symbol)), i64, Shape()});
      out_.define(symbol, Wire{&out_, port.name, i64}.reshaped({1}));
    }
    const Helds results = translate(out_, graph_, inputs, {});
    out_.set_scope("");
    for (std::size_t i = 0; i < results.size(); ++i)
      out_.copy(results[i].whole(), outputs_[i].name);
    out_.write(path, inputs_, outputs_, options.external_data);
  }

 private:
  Wire wire_for(const ir::Input& input, const std::string& name) {
    const ir::TensorType& type = graph_[input.node].type;
    if (!is_port(input)) {
      // Tied weights stay tied.
      Wire& wire = stored_[{input.value.get(), hash_of(type)}];
      if (wire.name.empty())
        wire = out_.initializer({out_.fresh_name(input.name), type, input.value});
      return wire;
    }
    inputs_.push_back({name, type.dtype, type.shape});
    if (input.kind == InputKind::state) return out_.initializer({name, type, input.value});
    Wire wire{&out_, name, type.dtype};
    for (int axis = 0; axis < type.shape.rank(); ++axis) {
      if (!type.shape[axis].is_constant()) solve(out_, type.shape[axis], wire, axis);
    }
    return wire;
  }

  const ir::Graph& graph_;
  Emitter out_;
  std::vector<std::string> names_;  ///< Of the inputs that are ports.
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::map<std::pair<const ir::Storage*, Hash>, Wire> stored_;
};

}  // namespace
}  // namespace onnx::exporting

void save_onnx(const Graph& graph, const std::filesystem::path& path,
               const SaveOnnxOptions& options) try {
  const ir::Graph& traced = frontend::GraphAccess::get(graph);
  const auto refuse_complex = [&](const auto& port) {
    if (is_complex(traced[port.node].type.dtype))
      fail("{} is complex, which ONNX's operators do not take; use view_as_real", port.name);
  };
  for (const ir::Input& input : traced.inputs) {
    if (onnx::exporting::is_port(input)) refuse_complex(input);
  }
  std::ranges::for_each(traced.outputs, refuse_complex);
  const ir::Graph live = passes::complex_to_pairs(passes::remove_dead_code(traced));
  if (live.outputs.empty()) fail("it has no outputs");
  onnx::exporting::ModelWriter(live).write(path, options);
} catch (const Error& error) {
  fail("cannot export '{}': {}", path.string(), error.what());
}

}  // namespace sinter
