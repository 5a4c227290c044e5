#include "passes/autodiff/autodiff.h"

#include "passes/autodiff/linearize.h"
#include "passes/autodiff/transpose.h"
#include "passes/remove_dead_code.h"

namespace sinter::passes {

ir::Graph jvp(const ir::Graph& graph, std::span<const int> chosen) {
  autodiff::Linearized linearized = autodiff::linearize(graph, chosen, autodiff::Mode::forward);
  ir::Graph& result = linearized.graph;
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    ir::NodeId tangent = linearized.output_tangents[i];
    const ir::Node& primal = graph[graph.outputs[i].node];
    if (tangent == ir::no_node) tangent = Builder(result, primal.origin).full(primal.type, 0);
    result.add_output("tangent of " + graph.outputs[i].name, tangent);
  }
  return remove_dead_code(std::move(result));
}

ir::Graph vjp(const ir::Graph& graph, std::span<const int> chosen) {
  const autodiff::Linearized linearized =
      autodiff::linearize(graph, chosen, autodiff::Mode::reverse);
  ir::Graph result = autodiff::Transposer(linearized, graph.inputs.size()).run();
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    result.outputs[graph.outputs.size() + i].name = "gradient of " + graph.inputs[chosen[i]].name;
  }
  return remove_dead_code(std::move(result));
}

void forbid_derivatives(ir::Graph& graph, const char* what) {
  Builder builder(graph, {{}, what});
  for (ir::Output& output : graph.outputs) {
    const bool has_parts = is_complex(builder.dtype(output.node));
    if (has_parts) output.node = builder.add(ir::Op::view_as_real, {output.node});
    const DType dtype = builder.dtype(output.node);
    if (!is_floating(dtype)) continue;
    const DType bits = dtype == f64 ? u64 : dtype == f32 ? u32 : u16;
    for (const DType target : {bits, dtype}) {
      output.node = builder.add(ir::Op::bitcast, {output.node}, ir::CastAttributes{target});
    }
    if (has_parts) output.node = builder.add(ir::Op::view_as_complex, {output.node});
  }
}

}  // namespace sinter::passes
