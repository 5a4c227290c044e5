#include "passes/fusion/recomputing.h"

#include <algorithm>
#include <set>

#include "passes/fusion/lower.h"

namespace sinter::passes {
namespace {

double likely(const Dim& size) {
  return std::max(1.0, static_cast<double>(ir::estimate(size)));
}

double likely_elements(const ir::Node& node) {
  return likely(node.type.shape.elements());
}

/// A needless launch costs little, but needless arithmetic grows with the sizes.
double growth_of(const Dim& size) {
  constexpr double most = 16;
  return std::clamp(static_cast<double>(size.upper_bound()) / likely(size), 1.0, most);
}

double growth_of(const ir::Node& node) {
  return growth_of(node.type.shape.elements());
}

/// The share of `operand` that `gather` asks for. A fixed number of picks from an axis of unknown
/// length, as when any picture is resized to one size, mostly leave the greater part unread.
double share_gathered(const ir::Node& gather, const ir::Node& operand) {
  const int axis = gather.get<ir::AxisAttributes>().axis;
  const double shrinkage = growth_of(operand.type.shape[axis]) / growth_of(gather.type.shape[axis]);
  return likely_elements(gather) / likely_elements(operand) / std::max(shrinkage, 1.0);
}

/// Whether it is a window that skips along the last axis, not counting those that windows added.
bool strides_along_rows(const ir::Graph& graph, const ir::Node& view) {
  if (view.op != ir::Op::window) return false;
  const ir::Node* source = &view;
  while (source->op == ir::Op::window) source = &graph[source->operands[0]];
  const auto& window = view.get<ir::WindowAttributes>();
  return window.stride > 1 && window.axis == source->type.shape.rank() - 1;
}

/// What `view` asks of `operand`, if this is asked of it.
Demand through_view(const ir::Graph& graph, const ir::Node& view, const ir::Node& operand,
                    Demand demand) {
  demand.reads *= std::min(1.0, likely_elements(operand) / likely_elements(view));
  demand.has_kernel_in_step = demand.has_kernel_in_step && view.op == ir::Op::reshape;
  // What stays the same along the last axis is hoisted out of the innermost loop, of which a GPU's
  // thread takes only a few steps.
  constexpr double most_steps = 4;
  const Shape& shape = operand.type.shape;
  if (view.op == ir::Op::broadcast && !shape.empty() && shape[shape.size() - 1] == 1)
    demand.evaluations /= std::min(likely(view.type.shape[view.type.shape.size() - 1]), most_steps);
  if (strides_along_rows(graph, view)) demand.scattered = demand.evaluations;
  demand.scattered = std::min(demand.scattered, demand.evaluations);
  return demand;
}

/// What is asked of a value that is stored in any case.
Demand once_into_memory(const ir::Node& node) {
  const double elements = likely_elements(node);
  return {.evaluations = elements,
          .reads = elements,
          .other_bytes = 2 * likely(node.type.bytes()),
          .growth = growth_of(node),
          .has_kernel_in_step = true};
}

/// What `user` asks of `operand` when it is computed once, for its own demand `later`.
Demand by_user(const ir::Node& user, const ir::Node& operand, const Demand& later) {
  const double elements = likely_elements(operand);
  double evaluations = elements;
  if (user.op == ir::Op::gather) evaluations *= share_gathered(user, operand);
  // Each result tries every place in a window.
  const bool tries_all = user.op == ir::Op::overlap_add && covers_of(user) == 0;
  if (tries_all)
    evaluations =
        likely_elements(user) * static_cast<double>(user.get<ir::WindowAttributes>().size);
  // A user is taken to read one other operand, and to write its result unless that is reduced.
  const double bytes = likely(user.type.bytes());
  const bool is_in_step = later.has_kernel_in_step || later.needs_memory;
  return {.evaluations = evaluations,
          .scattered = user.op == ir::Op::gather || tries_all ? evaluations : 0,
          .reads = std::min(elements, evaluations),
          .other_bytes = bytes + std::min(bytes, later.other_bytes),
          .growth = std::max(growth_of(user), growth_of(operand)),
          .has_kernel_in_step =
              user.op == ir::Op::reduce || (ir::is_elementwise(user.op) && is_in_step),
          .needs_memory = user.op == ir::Op::matmul || ir::is_opaque(user.op)};
}

void add_demand(Demand& total, const Demand& more) {
  total.evaluations += more.evaluations;
  total.scattered += more.scattered;
  total.reads += more.reads;
  total.other_bytes += more.other_bytes;
  total.growth = std::max(total.growth, more.growth);
  total.has_kernel_in_step = total.has_kernel_in_step || more.has_kernel_in_step;
  total.needs_memory = total.needs_memory || more.needs_memory;
}

}  // namespace

bool passes_demand_on(const ir::Node& node) {
  return (ir::is_view(node.op) && node.op != ir::Op::concatenate) || node.op == ir::Op::pack_bytes;
}

std::vector<Demand> demands_in(const ir::Graph& graph, const std::vector<bool>& is_root) {
  std::vector<Demand> demands(graph.size());
  // Elementwise nodes that serve one node alone are one expression with it, which computes once
  // what they share. Each node has the expressions that ask for it, named by their last nodes.
  std::vector<std::set<ir::NodeId>> askers(graph.size());
  // A long expression may be cut in two for its size, and then its parts share nothing.
  constexpr int most_inner_nodes = 16;
  std::vector<int> inner_nodes(graph.size());
  for (ir::NodeId id = graph.size(); id-- > 0;) {
    const ir::Node& node = graph[id];
    const bool is_stored = is_root[id] || (node.op == ir::Op::pad && demands[id].needs_memory);
    const Demand own = is_stored ? once_into_memory(node) : demands[id];
    const bool is_inside = !is_stored && ir::is_elementwise(node.op) && askers[id].size() == 1 &&
                           ir::is_elementwise(graph[*askers[id].begin()].op) &&
                           inner_nodes[*askers[id].begin()] < most_inner_nodes;
    const ir::NodeId expression = is_inside ? *askers[id].begin() : id;
    if (is_inside) ++inner_nodes[expression];
    for (const ir::NodeId operand : node.operands) {
      if (!askers[operand].insert(expression).second) continue;
      add_demand(demands[operand], passes_demand_on(node)
                                       ? through_view(graph, node, graph[operand], own)
                                       : by_user(node, graph[operand], own));
    }
  }
  return demands;
}

bool is_worth_storing(const ir::TensorType& type, const ElementCost& each, const Demand& demand,
                      const FusionRules::Costs& costs) {
  const double elements = likely(type.shape.elements());
  if (demand.evaluations <= elements && demand.reads <= elements) return false;
  // The users of a mask mostly load what it compares as well, so its narrowness saves nothing.
  const double size = type.dtype == boolean ? std::clamp(each.bytes, 1.0, 4.0)
                                            : static_cast<double>(size_of(type.dtype));
  const double times = demand.evaluations + demand.scattered * ir::info(ir::Op::gather).cost;
  const double once = elements * (each.additions + each.loads);
  const double each_time = times * (each.additions + each.loads);
  // In a part of the time that the users wait for memory, arithmetic costs nothing at all.
  const auto repeated = [&](double idle_bytes) {
    const double free = idle_bytes / costs.bytes_per_second * costs.additions_per_second;
    return costs.seconds(demand.reads * each.bytes + demand.other_bytes,
                         std::max(each_time - free, std::min(each_time, once)));
  };
  const auto stored = [&](double bytes_saved) {
    return costs.seconds(
        elements * (each.bytes + size - bytes_saved) + demand.reads * size + demand.other_bytes,
        once + times);
  };
  // The figures are rough, so a kernel of its own has to gain clearly.
  if (stored(0) + costs.launch_seconds / demand.growth < repeated(demand.other_bytes / 4))
    return true;
  if (!demand.has_kernel_in_step && !each.follows_kernel) return false;

  // A user's kernel need not read it back. A producer's need not write what it is made from.
  const double shared_kernel =
      stored(std::max(demand.has_kernel_in_step ? size : 0, 2 * each.sole_bytes));
  // Several whole operands would all have to stay in memory, so a near tie goes to storing.
  if (demand.reads > elements && each.bytes > 1.25 * size) return shared_kernel < repeated(0);
  // A root between a reduction and its users can keep them from merging, as a norm's mean would.
  return shared_kernel < repeated(std::max(demand.reads * size / 2, demand.other_bytes * 3 / 32));
}

}  // namespace sinter::passes
