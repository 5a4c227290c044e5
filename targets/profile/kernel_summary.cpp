#include "targets/profile/kernel_summary.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_map>

#include "graph/found_sizes.h"
#include "graph/support/fail.h"
#include "passes/named/attention.h"

namespace sinter::targets {
namespace {

using ir::NodeId;
using ir::Op;
using ir::OpClass;

constexpr std::size_t most_names = 3;

/// 0 for a node that computes nothing.
int weight_of(const ir::Node& node) {
  if (node.op == Op::matmul) return 4;
  switch (ir::info(node.op).op_class) {
    case OpClass::source:
    case OpClass::view:
    case OpClass::result: return 0;
    case OpClass::elementwise:
    case OpClass::comparison: return 1;
    case OpClass::indexing:
    case OpClass::update: return 2;
    default: return 3;
  }
}

std::string_view function_of(const ir::Node& node) {
  return *node.origin.function != '\0' ? node.origin.function : to_string(node.op);
}

/// Over all heads, without those that a band hides.
std::int64_t visible_scores(const ir::AttentionParameters& how, const ir::AttentionSizes& sizes,
                            const ir::Bindings& bindings) {
  const std::int64_t queries = bindings.evaluate(sizes.queries);
  const std::int64_t keys = bindings.evaluate(sizes.keys);
  const std::int64_t first = how.has_window ? bindings.evaluate(how.window_offset) : -queries;
  const std::int64_t last = how.is_causal ? bindings.evaluate(how.causal_offset) : keys;
  std::int64_t scores = 0;
  for (std::int64_t i = 0; i < queries; ++i) {
    const std::int64_t seen = std::min(i + last + 1, keys) - std::max<std::int64_t>(i + first, 0);
    scores += std::max<std::int64_t>(seen, 0);
  }
  return scores * bindings.evaluate(sizes.batch * sizes.heads);
}

/// Those of the matrix products among `nodes`. The parts of an attention share their scores.
std::int64_t product_operations(const ir::Graph& graph, const std::vector<NodeId>& nodes,
                                const ir::Bindings& bindings) {
  using Part = passes::Attention::Part;
  std::int64_t operations = 0;
  std::optional<passes::Attention> attention;
  std::set<Part> parts;
  for (const NodeId id : nodes) {
    const ir::Node& node = graph[id];
    if (node.op == Op::matmul) {
      const Shape& left = graph[node.operands[0]].type.shape;
      operations += 2 * bindings.evaluate(node.type.shape.elements() * left[left.size() - 1]);
    } else if (node.op == Op::routine) {
      const ir::Graph& body = *node.get<ir::RoutineAttributes>().body;
      std::vector<NodeId> all(body.size());
      std::iota(all.begin(), all.end(), 0);
      operations += product_operations(body, all, bindings);
    } else if (const auto part = passes::Attention::of(node, node.operands)) {
      attention = part;
      parts.insert(part->how.part);
    }
  }
  if (!attention) return operations;
  const auto count = [&](std::initializer_list<Part> some) {
    return std::ranges::count_if(some, [&](Part part) { return parts.contains(part); });
  };
  // Each of these needs the gradient of the weights, which is one more product.
  const bool goes_back = count({Part::query_gradient, Part::key_gradient, Part::bias_gradient}) > 0;
  const ir::AttentionSizes sizes = attention->sizes(graph);
  const Dim terms =
      sizes.depth * (1 + count({Part::query_gradient, Part::key_gradient})) +
      sizes.width * ((goes_back ? 1 : 0) + count({Part::output, Part::value_gradient}));
  return operations +
         2 * bindings.evaluate(terms) * visible_scores(attention->how, sizes, bindings);
}

/// A product or a reduction decides alone, whatever is folded into it.
bool is_backward(const ir::Graph& graph, const FusionReport::Group& group, NodeId main) {
  if (graph[main].origin.is_backward || weight_of(graph[main]) >= 3)
    return graph[main].origin.is_backward;
  return std::ranges::any_of(group.writes, [&](NodeId id) { return graph[id].origin.is_backward; });
}

void add_to_list(const FusionReport& report, int first_step, int holder,
                 std::vector<ListedKernel>& kernels) {
  for (const FusionReport::Group& group : report.groups) {
    const auto number = static_cast<int>(kernels.size());
    const NodeId main = main_node(report.graph, group);
    kernels.push_back({.report = &report,
                       .group = &group,
                       .name = kernel_name(report.graph, group),
                       .main = main,
                       .is_backward = is_backward(report.graph, group, main),
                       .holder = holder,
                       .first_step = first_step + group.first_step,
                       .end_step = first_step + group.end_step});
    for (const FusionReport& body : group.bodies)
      add_to_list(body, first_step + group.first_step + body.first_step, number, kernels);
  }
}

}  // namespace

NodeId main_node(const ir::Graph& graph, const FusionReport::Group& group) {
  NodeId best = group.writes.empty() ? group.nodes.back() : group.writes.front();
  for (const NodeId id : group.nodes) {
    if (weight_of(graph[id]) > weight_of(graph[best])) best = id;
  }
  return best;
}

std::string kernel_name(const ir::Graph& graph, const FusionReport::Group& group) {
  const ir::Node& main = graph[main_node(graph, group)];
  if (weight_of(main) == 0) return text("{} (copy)", function_of(main));
  std::vector<std::string_view> functions{function_of(main)};
  for (const NodeId id : group.nodes) {
    const std::string_view function = function_of(graph[id]);
    if (weight_of(graph[id]) > 0 && std::ranges::count(functions, function) == 0) {
      functions.push_back(function);
    }
  }
  std::string name(functions[0]);
  for (std::size_t i = 1; i < std::min(functions.size(), most_names); ++i) {
    name += text(" + {}", functions[i]);
  }
  return functions.size() > most_names ? text("{} + {} more", name, functions.size() - most_names)
                                       : name;
}

std::vector<ListedKernel> list_kernels(const FusionReport& report) {
  std::vector<ListedKernel> kernels;
  add_to_list(report, 0, passes::none, kernels);
  return kernels;
}

KernelWork kernel_work(const ir::Graph& graph, const FusionReport::Group& group,
                       const ir::Bindings& bindings) {
  const auto lacks_a_size = [&](NodeId id) {
    return std::ranges::any_of(ir::sizes_needed_by(graph[id]),
                               [&](const Dim& size) { return !bindings.can_evaluate(size); });
  };
  if (!group.bodies.empty() || std::ranges::any_of(group.nodes, lacks_a_size) ||
      std::ranges::any_of(group.reads, lacks_a_size))
    return {};
  const auto elements = [&](NodeId id) {
    return bindings.evaluate(graph[id].type.shape.elements());
  };
  const auto element_bytes = [&](NodeId id) {
    return static_cast<std::int64_t>(size_of(graph[id].type.dtype));
  };
  const auto is_update = [&](NodeId id) {
    return ir::info(graph[id].op).op_class == OpClass::update;
  };

  // A slice or a gather needs only some of its operand, and an update only touches some of its
  // base.
  KernelWork work{.operations = product_operations(graph, group.nodes, bindings)};
  std::unordered_map<NodeId, std::int64_t> needed;
  for (const NodeId id : group.writes) {
    needed[id] = elements(is_update(id) ? graph[id].operands.back() : id);
    work.bytes_written += needed[id] * element_bytes(id);
  }
  for (auto id = group.nodes.rbegin(); id != group.nodes.rend(); ++id) {
    if (std::ranges::count(group.reads, *id) != 0) continue;
    const ir::Node& node = graph[*id];
    const std::int64_t own = needed[*id];
    const bool takes_all = weight_of(node) >= 3;
    for (std::size_t i = is_update(*id) ? 1 : 0; i < node.operands.size(); ++i) {
      const NodeId operand = node.operands[i];
      needed[operand] =
          takes_all ? elements(operand) : std::min(elements(operand), needed[operand] + own);
    }
    if (node.op != Op::matmul && ir::info(node.op).op_class == OpClass::reduction) {
      work.operations += elements(node.operands[0]);
    } else if (ir::is_elementwise(node.op)) {
      work.operations += own;
    }
  }
  const bool is_opaque = ir::is_opaque(graph[main_node(graph, group)].op);
  for (const NodeId id : group.reads) {
    work.bytes_read += (is_opaque ? elements(id) : needed[id]) * element_bytes(id);
  }
  return work;
}

}  // namespace sinter::targets
