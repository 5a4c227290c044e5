#include "passes/fusion/roots.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <span>

#include "graph/support/fail.h"
#include "graph/types/dtype.h"
#include "graph/words.h"
#include "passes/claims/operands.h"
#include "passes/fusion/lower.h"
#include "passes/fusion/product_inputs.h"
#include "passes/fusion/recomputing.h"

namespace sinter::passes {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Op;
using ir::OpClass;

/// Bounds the instructions, the arguments and the depth of recursion that one root can take.
constexpr int max_weight = 128;
constexpr int load_weight = 3;
/// Arithmetic that is worth repeating to read packed codes, and not a wide copy of them.
constexpr int cost_worth_unpacking = 24;

/// A view that is nothing but index arithmetic.
bool only_moves(const Node& node) {
  return (ir::is_view(node.op) && node.op != Op::pad && node.op != Op::concatenate) ||
         node.op == Op::pack_bytes;
}

/// The operands whose kernel could go on to compute the node.
std::span<const NodeId> operands_in_step(const Node& node) {
  const std::span<const NodeId> all = node.operands;
  if (node.op == Op::gather) return all.last(1);
  const bool keeps_elements =
      node.op == Op::reshape || node.op == Op::permute || node.op == Op::broadcast;
  return keeps_elements || ir::is_elementwise(node.op) ? all : all.first(0);
}

/// What folding a node into a user brings along, counted as a tree.
struct Expression {
  int weight = 0;
  int cost = 0;
  bool checks_indices = false;
  double bytes = 0;          ///< Loaded, for each element.
  bool loads_codes = false;  ///< Some of them are integers of one byte.
  int loads = 0;
  /// As in `ElementCost`.
  double sole_bytes = 0;
  bool follows_kernel = false;
};

class RootChooser {
 public:
  RootChooser(const ir::Graph& graph, const FusionRules& rules)
      : graph_(graph), rules_(rules), is_root_(graph.size()), expressions_(graph.size()) {}

  std::vector<bool> choose(bool fuses) {
    if (rules_.copies_permuted_operands()) store_permuted_operands();
    for (NodeId id = 0; id < graph_.size() && !fuses; ++id) {
      if (ir::is_elementwise(graph_[id].op) || graph_[id].op == Op::gather) mark(id);
    }
    for (const ir::Output& output : graph_.outputs) mark(holder_of(graph_, is_root_, output.node));
    demands_ = demands_in(graph_, is_root_);
    for (NodeId id = 0; id < graph_.size(); ++id) visit(id);
    while (!fit_matrix_products()) {
    }
    if (fuses && rules_.shares_launches()) fold_inputs_into_products(graph_, rules_, is_root_);
    return std::move(is_root_);
  }

 private:
  bool is_loaded(NodeId id) const { return is_root_[id] || is_buffer_input(graph_, id); }
  void mark(NodeId id) { is_root_[id] = !is_buffer_input(graph_, id); }

  Expression expression(NodeId id) const {
    if (!is_loaded(id)) return expressions_[id];
    const ir::TensorType& type = graph_[id].type;
    const auto bytes = static_cast<double>(size_of(type.dtype));
    const Op op = graph_[id].op;
    const bool is_computed = is_root_[id] && !ir::is_opaque(op) && op != Op::result &&
                             ir::info(op).op_class != OpClass::update;
    return {.weight = load_weight,
            .bytes = bytes,
            .loads_codes = type.dtype == u8 || type.dtype == i8,
            .loads = 1,
            .sole_bytes = is_computed && !demands_[id].needs_memory ? bytes : 0,
            .follows_kernel = is_computed};
  }

  /// Whether the node cheaply expands codes that take less than half its own bytes, as quantized
  /// weights do. Each user is then faster by doing so itself.
  bool unpacks(NodeId id) const {
    const Expression own = expression(id);
    return own.loads_codes && !own.checks_indices && own.cost <= cost_worth_unpacking &&
           2 * own.bytes < static_cast<double>(size_of(graph_[id].type.dtype));
  }

  NodeId behind_views(NodeId id) const {
    while (!is_loaded(id) && only_moves(graph_[id])) id = graph_[id].operands[0];
    return id;
  }

  NodeId behind_padded_windows(NodeId id) const {
    bool has_windows = false;
    for (; !is_loaded(id) && only_moves(graph_[id]); id = graph_[id].operands[0])
      has_windows = has_windows || graph_[id].op == Op::window;
    const Node& node = graph_[id];
    const bool is_folded = has_windows && !is_loaded(id) && node.op == Op::pad &&
                           ir::is_half(node.type.dtype) && rules_.multiplies_halves();
    return is_folded ? behind_views(node.operands[0]) : id;
  }

  /// What `id` widens to an integer, if that is bytes that are computed.
  NodeId bytes_widened_by(NodeId id) const {
    if (graph_[id].op != Op::cast || !is_integer(graph_[id].type.dtype)) return ir::no_node;
    const NodeId source = behind_views(graph_[id].operands[0]);
    const DType dtype = graph_[source].type.dtype;
    const bool are_computed = !is_loaded(source) && ir::is_elementwise(graph_[source].op);
    return are_computed && (dtype == u8 || dtype == i8) ? source : ir::no_node;
  }

  /// If there are such bytes, they are stored in place of the wider values.
  bool store_bytes_behind(NodeId id) {
    const NodeId bytes = bytes_widened_by(id);
    if (bytes == ir::no_node) return false;
    mark(bytes);
    std::vector<NodeId> stale;
    for (NodeId node = id; node != bytes; node = graph_[node].operands[0]) stale.push_back(node);
    for (const NodeId node : std::views::reverse(stale)) expressions_[node] = combine(node);
    return true;
  }

  /// Whether computing the node gathers from state, or from `base`.
  bool gathers_from(NodeId value, NodeId base) const {
    for (std::set pending{value}; !pending.empty();) {
      const NodeId id = pending.extract(std::prev(pending.end())).value();
      if (is_loaded(id) || !expressions_[id].checks_indices) continue;
      pending.insert(graph_[id].operands.begin(), graph_[id].operands.end());
      if (graph_[id].op != Op::gather) continue;
      const NodeId source = behind_views(graph_[id].operands[0]);
      const auto* input = std::get_if<ir::InputAttributes>(&graph_[source].attributes);
      if (source == base ||
          (input != nullptr && graph_.inputs[input->index].kind == ir::InputKind::state))
        return true;
    }
    return false;
  }

  /// A scatter that reads what it or another overwrites would need a copy of all of that.
  void store_gathered_updates(const Node& scatter) {
    NodeId base = scatter.operands[0];
    if (graph_[base].op == Op::fill_if) base = graph_[base].operands[0];
    const NodeId updates = scatter.operands[2];
    if (elements_of(updates) < elements_of(base) && gathers_from(updates, behind_views(base)))
      mark(updates);
  }

  void protect_operands(const Node& node) {
    if (node.operands.empty()) return;
    const NodeId source = behind_views(node.operands[0]);
    // A bad index is an error even where the element that it gives is not used.
    const bool skips = node.op == Op::slice || node.op == Op::window || node.op == Op::gather;
    if (skips && expression(source).checks_indices) mark(source);

    if (ir::info(node.op).op_class == OpClass::update || node.op == Op::pack_bytes)
      mark(holder_of(graph_, is_root_, node.operands[0]));
    if (node.op == Op::scatter) store_gathered_updates(node);
    if (node.op == Op::unpack_int8) store_bytes_behind(node.operands[0]);
    if (node.op != Op::matmul) return;
    // Operands are read several times, so only views, conversions and unpacking are folded in.
    for (const NodeId operand : node.operands) {
      const NodeId behind = behind_padded_windows(operand);
      if (!unpacks(behind)) {
        store_unless_converted(behind);
      } else if (!is_loaded(behind) && graph_[behind].op == Op::multiply) {
        const NodeId scales = behind_views(graph_[behind].operands[1]);
        if (!expression(scales).loads_codes) store_unless_converted(scales);
      }
    }
  }

  void store_unless_converted(NodeId id) {
    const Node& node = graph_[id];
    if (node.op == Op::cast && !is_loaded(id) && node.type.dtype == f32 &&
        rules_.multiplies_halves() && ir::is_half(graph_[node.operands[0]].type.dtype))
      return mark(behind_views(node.operands[0]));
    const bool converts = node.op == Op::cast && is_loaded(behind_views(node.operands[0]));
    if (!converts && node.op != Op::literal) mark(id);
  }

  double elements_of(NodeId id) const {
    return static_cast<double>(ir::estimate(graph_[id].type.shape.elements()));
  }

  /// The operands of the node. It looks through elementwise ones, adding them to `total`, and so
  /// counts once what they share.
  std::vector<NodeId> parts_of(const Node& node, Expression& total) const {
    if (!ir::is_elementwise(node.op)) return node.operands;
    std::vector<NodeId> parts;
    for (std::set<NodeId> pending(node.operands.begin(), node.operands.end()); !pending.empty();) {
      const NodeId id = pending.extract(std::prev(pending.end())).value();
      if (is_loaded(id) || !ir::is_elementwise(graph_[id].op)) {
        parts.push_back(id);
        continue;
      }
      ++total.weight;
      total.cost += ir::info(graph_[id].op).cost;
      pending.insert(graph_[id].operands.begin(), graph_[id].operands.end());
    }
    return parts;
  }

  Expression combine(NodeId id) const {
    const Node& node = graph_[id];
    Expression total{1, ir::info(node.op).cost, node.op == Op::gather};
    for (const NodeId operand : parts_of(node, total)) {
      const Expression part = expression(operand);
      total.weight += part.weight;
      total.cost += part.cost;
      total.checks_indices = total.checks_indices || part.checks_indices;
      total.bytes += part.bytes;
      total.loads += part.loads;
      total.loads_codes = total.loads_codes || part.loads_codes;
    }
    if (node.op == Op::pack_bytes) total.bytes *= ir::word_bytes;
    if (const int covers = covers_of(node); covers > 0) {
      total.weight *= covers;
      total.cost *= covers;
      total.loads *= covers;
    }
    if (node.op == Op::broadcast || covers_of(node) > 0)
      total.bytes *= elements_of(node.operands[0]) / std::max(1.0, elements_of(id));
    for (const NodeId operand : operands_in_step(node)) {
      const Expression part = expression(operand);
      total.follows_kernel = total.follows_kernel || part.follows_kernel;
      if (node.op != Op::broadcast && demands_[operand].reads <= elements_of(operand))
        total.sole_bytes = std::max(total.sole_bytes, part.sole_bytes);
    }
    return total;
  }

  bool is_too_costly_to_repeat(NodeId id) const {
    const Node& node = graph_[id];
    // One value is hoisted out of all loops.
    if (passes_demand_on(node) || node.type.shape.elements() == 1 || unpacks(id)) return false;
    const Expression& own = expressions_[id];
    return is_worth_storing(node.type,
                            {own.cost, own.loads, own.bytes, own.sole_bytes, own.follows_kernel},
                            demands_[id], rules_.costs());
  }

  /// A product cannot read a reshape of a permutation. If that is all that a computed value is for,
  /// it is stored in the permuted order, and not in both.
  void store_permuted_operands() {
    std::vector<int> direct_uses(graph_.size());
    for (const Node& node : graph_.nodes) {
      for (const NodeId operand : node.operands) ++direct_uses[operand];
    }
    for (const Node& node : graph_.nodes) {
      if (node.op != Op::matmul || graph_[node.operands[0]].op != Op::reshape ||
          node.type.shape.rank() != 2)
        continue;
      const NodeId view = graph_[node.operands[0]].operands[0];
      if (graph_[view].op != Op::permute) continue;
      const NodeId source = graph_[view].operands[0];
      if (ir::is_elementwise(graph_[source].op) && direct_uses[source] == 1) mark(view);
    }
  }

  void visit(NodeId id) {
    const Node& node = graph_[id];
    if (ir::is_opaque(node.op) || node.op == Op::result) {
      for (std::size_t i = 0; i < node.operands.size(); ++i)
        mark(holder_of(graph_, is_root_, view_of_operand(graph_, node, i).source));
      return mark(id);
    }
    protect_operands(node);
    while (combine(id).weight > max_weight) {
      mark(*std::max_element(node.operands.begin(), node.operands.end(), [&](NodeId a, NodeId b) {
        return expression(a).weight < expression(b).weight;
      }));
    }
    expressions_[id] = combine(id);
    // Only the passes after the last simplification leave a `keep`.
    if (has_own_loops(node) || node.op == Op::keep ||
        (is_too_costly_to_repeat(id) && !store_bytes_behind(id)))
      mark(id);
  }

  bool is_accepted(NodeId id) const {
    const GroupRoot root{id};
    const auto lowered = lower_group(graph_, is_root_, {&root, 1}, rules_);
    const auto* group = std::get_if<LoweredGroup>(&lowered);
    return group != nullptr && !rules_.refuse(*group);
  }

  /// Copies as few operands as it takes for each product to be accepted. Returns false if any was
  /// copied, since that changes what other products see.
  bool fit_matrix_products() {
    bool all_fit = true;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (graph_[id].op != Op::matmul || is_accepted(id)) continue;
      all_fit = false;
      const NodeId left = graph_[id].operands[0];
      const NodeId right = graph_[id].operands[1];
      if (accepted_after_copying_halves(id)) continue;
      if (!accepted_after_copying(id, left) && !accepted_after_copying(id, right)) {
        mark(left);
        mark(right);
        if (!is_accepted(id)) fail_internal("no schedule takes {}", describe(graph_[id]));
      }
    }
    return all_fit;
  }

  /// Where both operands are widened from bf16, they are copied before that.
  bool accepted_after_copying_halves(NodeId product) {
    std::vector<NodeId> halves;
    for (const NodeId operand : graph_[product].operands) {
      const Node& node = graph_[operand];
      if (is_loaded(operand) || node.op != Op::cast || graph_[node.operands[0]].type.dtype != bf16)
        return false;
      halves.push_back(node.operands[0]);
    }
    if (accepted_after_copying(product, halves[0]) || accepted_after_copying(product, halves[1]))
      return true;
    if (is_loaded(halves[0])) return false;
    is_root_[halves[0]] = true;
    is_root_[halves[0]] = accepted_after_copying(product, halves[1]);
    return is_root_[halves[0]];
  }

  bool accepted_after_copying(NodeId product, NodeId operand) {
    if (is_loaded(operand)) return false;
    is_root_[operand] = true;
    is_root_[operand] = is_accepted(product);
    return is_root_[operand];
  }

  const ir::Graph& graph_;
  const FusionRules& rules_;
  std::vector<bool> is_root_;
  std::vector<Demand> demands_;
  std::vector<Expression> expressions_;
};

}  // namespace

NodeId holder_of(const ir::Graph& graph, const std::vector<bool>& is_root, NodeId node) {
  while (!is_root[node] && graph[node].op == Op::reshape) node = graph[node].operands[0];
  return node;
}

std::vector<bool> choose_roots(const ir::Graph& graph, const FusionRules& rules, bool fuses) {
  return RootChooser(graph, rules).choose(fuses);
}

}  // namespace sinter::passes
