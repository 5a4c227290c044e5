#include "frontend/core/row_updates.h"

#include <algorithm>
#include <utility>

namespace sinter::frontend {
namespace {

using ir::NodeId;
using ir::Op;

/// The indices and the extent that a node checks, or else the node itself.
std::pair<NodeId, Dim> check_made_by(const LazyNode& node) {
  if (node.op != Op::gather && node.op != Op::scatter) return {node.slot, -1};
  const int axis = node.op == Op::gather ? std::get<ir::AxisAttributes>(node.attributes).axis
                                         : std::get<ir::ScatterAttributes>(node.attributes).axis;
  return {Walk::id_of(node.operands[1]), node.operands[0].shape()[axis]};
}

}  // namespace

std::vector<NodeId> find_row_updates(const Walk& walk) {
  std::vector<bool> has_rows(walk.size());
  std::vector<NodeId> updated(walk.size(), ir::no_node);
  for (NodeId id = 0; id < walk.size(); ++id) {
    if (walk[id].is_leaf) continue;
    const LazyNode& node = walk[id].node();
    const auto operand = [&](int number) { return Walk::id_of(node.operands[number]); };
    if (node.op == Op::scatter) {
      has_rows[id] = std::get<ir::ScatterAttributes>(node.attributes).accumulate;
    } else if (ir::is_elementwise(node.op)) {
      has_rows[id] = std::ranges::any_of(
          node.operands, [&](const Tensor& each) { return has_rows[Walk::id_of(each)]; });
    }
    if (!has_rows[id]) continue;
    if (node.op == Op::add || node.op == Op::subtract) {
      updated[id] = operand(has_rows[operand(1)] ? 0 : 1);
    } else if (node.op == Op::select && updated[operand(1)] == operand(2)) {
      updated[id] = operand(2);  // An update that may not be taken.
    }
  }
  return updated;
}

std::optional<std::vector<Checks>> find_checks(const Walk& walk) {
  std::vector<std::pair<NodeId, Dim>> made;
  std::vector<Checks> checks(walk.size());
  for (NodeId id = 0; id < walk.size(); ++id) {
    if (walk[id].is_leaf) continue;
    const LazyNode& node = walk[id].node();
    for (const Tensor& operand : node.operands) checks[id] |= checks[Walk::id_of(operand)];
    if (!ir::checks_indices(node.op, node.attributes)) continue;
    const std::pair<NodeId, Dim> own = check_made_by(node);
    const auto number = static_cast<std::size_t>(std::ranges::find(made, own) - made.begin());
    if (number == checks[id].size()) return std::nullopt;
    if (number == made.size()) made.push_back(own);
    checks[id].set(number);
  }
  return checks;
}

}  // namespace sinter::frontend
