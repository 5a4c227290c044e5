#include "passes/simplify/simplifier.h"

/// A max pool takes the element at the position of each window's maximum, so that its gradient goes
/// there.
namespace sinter::passes {

ir::NodeId simplify_gather(Simplifier& graph, const ir::Node& node) {
  using ir::Op;
  constexpr int largest_window = 64;
  const auto behind = [&](ir::NodeId id, Op view) {
    return graph[id].op == view ? graph[id].operands[0] : id;
  };
  const int axis = node.get<ir::AxisAttributes>().axis;
  const Shape& shape = graph[node.operands[0]].type.shape;
  const ir::Node& chooser = graph[behind(node.operands[1], Op::reshape)];
  if (chooser.op != Op::reduce || node.type.shape[axis] != 1) return ir::no_node;
  const auto& how = chooser.get<ir::ReduceAttributes>();
  if (how.kind != ir::Reduction::argmax || how.axes[0] != axis ||
      graph[chooser.operands[0]].type.shape != shape || !ir::known_at_most(1, shape[axis]))
    return ir::no_node;
  // Only windows are gone through in order, and so keep the first of zeros that tie.
  ir::NodeId windows = node.operands[0];
  while (graph[windows].op == Op::reshape || graph[windows].op == Op::permute)
    windows = graph[windows].operands[0];
  if (chooser.operands[0] == node.operands[0] && graph[windows].op == Op::window &&
      ir::known_at_most(shape[axis], largest_window)) {
    const ir::ReduceAttributes greatest{ir::Reduction::max, {axis}};
    return graph.reshape(graph.add(Op::reduce, chooser.operands, greatest), node.type.shape);
  }
  // The gradient gathers the positions themselves.
  const ir::NodeId line = behind(node.operands[0], Op::broadcast);
  const Shape along = with_rank(graph[line].type.shape, shape.rank());
  const bool are_positions = graph[behind(line, Op::reshape)].op == Op::iota &&
                             along.elements() == along[axis] && along[axis] == shape[axis];
  return are_positions ? node.operands[1] : ir::no_node;
}

}  // namespace sinter::passes
