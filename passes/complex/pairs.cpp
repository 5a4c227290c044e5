#include "passes/complex/pairs.h"

#include <algorithm>
#include <array>

#include "graph/infer_type.h"
#include "graph/support/overloaded.h"
#include "passes/bodies.h"
#include "passes/fusion/lower.h"
#include "passes/remove_dead_code.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

bool has_complex_values(const ir::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const ir::Node& node) {
    if (node.op != Op::composite && !ir::is_control(node.op)) return is_complex(node.type.dtype);
    return std::ranges::any_of(ir::bodies_of(node.attributes),
                               [](const ir::Body& body) { return has_complex_values(*body); });
  });
}

ir::Attributes with_last_axis(ir::Attributes attributes) {
  std::visit(Overloaded{[](ir::ShapeAttributes& how) { how.shape.push_back(2); },
                        [](ir::PermuteAttributes& how) {
                          how.axes.push_back(static_cast<int>(how.axes.size()));
                        },
                        [](ir::SliceAttributes& how) {
                          how.starts.emplace_back(0);
                          how.steps.push_back(1);
                          how.shape.push_back(2);
                        },
                        [](ir::ResultAttributes& how) { how.type = ir::as_pairs(how.type); },
                        [](auto& /*others*/) {}},
             attributes);
  return attributes;
}

/// Rows are cut into runs of so many pairs, whose sums fill whole vectors.
constexpr int pairs_of_a_run = 32;

/// The sum over `axes`, of which the last is the one before the parts.
NodeId sum_along_rows(Builder& builder, NodeId pairs, const std::vector<int>& axes) {
  const Shape shape = builder.shape(pairs);
  const int row = axes.back();
  const Dim in_runs = shape[row] / pairs_of_a_run * pairs_of_a_run;
  const auto piece = [&](const Dim& start, const Dim& extent) {
    return builder.add(Op::slice, {pairs}, slice_along(shape, row, start, extent));
  };
  Shape runs = shape;
  runs[row] = pairs_of_a_run;
  runs.insert(row, shape[row] / pairs_of_a_run);
  const NodeId lanes =
      builder.reduce(ir::Reduction::sum, builder.reshape(piece(0, in_runs), runs), axes);
  const NodeId most = builder.reduce(ir::Reduction::sum, lanes, {builder.shape(lanes).rank() - 2});
  const NodeId rest =
      builder.reduce(ir::Reduction::sum, piece(in_runs, shape[row] - in_runs), axes);
  return builder.add(Op::add, {most, rest});
}

/// A complex value in both of its forms, of which its users choose. A real one has only `whole`.
struct Forms {
  NodeId whole = ir::no_node;
  std::array<NodeId, 2> parts{ir::no_node, ir::no_node};
  /// The parts are computed, and `whole` only joins them.
  bool is_apart = false;
};

/// What is computed in parts stays so for as long as it can, so that arithmetic fuses as it does on
/// reals. Parts are joined only where a value has to lie in memory.
class PairRewriter {
 public:
  explicit PairRewriter(const ir::Graph& graph) : graph_(graph), forms_(graph.size()) {}

  ir::Graph run() && {
    for (const ir::Input& input : graph_.inputs) {
      const ir::Node& node = graph_[input.node];
      Builder builder(result_, node.origin);
      forms_[input.node] =
          from_whole(builder, node,
                     result_.add_input(input.name, input.kind, ir::as_pairs(node.type), input.value,
                                       node.origin));
    }
    for (NodeId id = 0; id < graph_.size(); ++id) {
      Builder builder(result_, graph_[id].origin);
      if (graph_[id].op != Op::input) forms_[id] = rewritten(builder, graph_[id]);
    }
    for (const ir::Output& output : graph_.outputs)
      result_.add_output(output.name, forms_[output.node].whole, output.replaces);
    return remove_dead_code(std::move(result_));
  }

 private:
  static Forms from_whole(Builder& builder, const ir::Node& node, NodeId whole) {
    if (!is_complex(node.type.dtype)) return {whole};
    return {whole, {part_of_pairs(builder, whole, 0), part_of_pairs(builder, whole, 1)}};
  }
  static Forms from_parts(Builder& builder, NodeId real, NodeId imaginary) {
    return {paired(builder, real, imaginary), {real, imaginary}, true};
  }

  bool is_real(NodeId id) const { return !is_complex(graph_[id].type.dtype); }

  Forms rewritten(Builder& builder, const ir::Node& node) const {
    const auto operand = [&](int index) -> const Forms& { return forms_[node.operands[index]]; };
    switch (node.op) {
      case Op::real: return {operand(0).parts[0]};
      case Op::imag: return {operand(0).parts[1]};
      case Op::complex: return from_parts(builder, operand(0).whole, operand(1).whole);
      case Op::view_as_real:
      case Op::view_as_complex: return from_whole(builder, node, operand(0).whole);
      default: break;
    }
    if (node.op == Op::cast && is_complex(node.type.dtype)) return converted(builder, node);
    if (node.op == Op::reduce && is_complex(node.type.dtype) && !operand(0).is_apart) {
      const std::vector<int>& axes = node.get<ir::ReduceAttributes>().axes;
      const Shape& shape = graph_[node.operands[0]].type.shape;
      const bool has_long_rows = reduces_rows(graph_, node) && shape.rank() + 2 <= ir::max_rank &&
                                 ir::estimate(shape[axes.back()]) >= 4 * pairs_of_a_run;
      return from_whole(builder, node,
                        has_long_rows ? sum_along_rows(builder, operand(0).whole, axes)
                                      : on_wholes(builder, node));
    }
    if (is_complex(node.type.dtype) && goes_apart(node)) {
      const NodeId real = on_part(builder, node, 0);
      return from_parts(builder, real, on_part(builder, node, 1));
    }
    return from_whole(builder, node, on_wholes(builder, node));
  }

  Forms converted(Builder& builder, const ir::Node& node) const {
    const Forms& source = forms_[node.operands[0]];
    const DType dtype = ir::part_dtype(node.type.dtype);
    const bool was_real = is_real(node.operands[0]);
    const NodeId real = builder.cast(was_real ? source.whole : source.parts[0], dtype);
    return from_parts(
        builder, real,
        was_real ? builder.full(builder.type(real), 0) : builder.cast(source.parts[1], dtype));
  }

  bool goes_apart(const ir::Node& node) const {
    // These add or remove last axes, or take one value for both parts.
    if (node.op == Op::window || node.op == Op::pad || node.op == Op::select ||
        ir::info(node.op).op_class == ir::OpClass::reduction)
      return true;
    return (ir::is_view(node.op) || ir::is_elementwise(node.op)) &&
           std::ranges::any_of(node.operands, [&](NodeId id) { return forms_[id].is_apart; });
  }

  NodeId on_part(Builder& builder, const ir::Node& node, int part) const {
    Nodes operands = node.operands;
    for (NodeId& id : operands) id = is_real(id) ? forms_[id].whole : forms_[id].parts[part];
    return builder.add(node.op, std::move(operands), node.attributes);
  }

  NodeId on_wholes(Builder& builder, const ir::Node& node) const {
    Nodes operands = node.operands;
    for (NodeId& id : operands) id = forms_[id].whole;
    const bool has_parts = is_complex(node.type.dtype);
    ir::Attributes attributes = has_parts ? with_last_axis(node.attributes) : node.attributes;
    if (has_parts && (node.op == Op::gather || node.op == Op::scatter)) {
      const Shape indices = builder.shape(operands[1]);
      operands[1] = builder.broadcast(builder.reshape(operands[1], with_last(indices, 1)),
                                      with_last(indices, 2));
    }
    if (auto* print = std::get_if<ir::PrintAttributes>(&attributes))
      print->shows_pairs |= !is_real(node.operands[0]);
    ir::for_each_field(attributes,
                       Overloaded{[](const char*, ir::Body& body) {
                                    if (has_complex_values(*body))
                                      body = std::make_shared<ir::Graph>(PairRewriter(*body).run());
                                  },
                                  [](const char*, auto&) {}});
    return builder.add(node.op, std::move(operands), std::move(attributes));
  }

  const ir::Graph& graph_;
  ir::Graph result_;
  std::vector<Forms> forms_;
};

}  // namespace

ir::Graph complex_to_pairs(ir::Graph graph) {
  return has_complex_values(graph) ? PairRewriter(graph).run() : std::move(graph);
}

NodeId paired(Builder& builder, NodeId real, NodeId imaginary) {
  const Shape column = with_last(builder.shape(real), 1);
  return builder.add(Op::concatenate,
                     {builder.reshape(real, column), builder.reshape(imaginary, column)},
                     ir::AxisAttributes{column.rank() - 1});
}

NodeId part_of_pairs(Builder& builder, NodeId pairs, int part) {
  Shape shape = builder.shape(pairs);
  const int last = shape.rank() - 1;
  const NodeId column = builder.add(Op::slice, {pairs}, slice_along(shape, last, part, 1));
  shape.erase(last);
  return builder.reshape(column, shape);
}

}  // namespace sinter::passes
