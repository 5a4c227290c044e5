#include "passes/fusion/product_inputs.h"

#include <algorithm>
#include <set>

#include "passes/fusion/lower.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

class InputFolder {
 public:
  InputFolder(const ir::Graph& graph, const FusionRules& rules, std::vector<bool>& is_root)
      : graph_(graph), rules_(rules), is_root_(is_root), users_(graph.size()) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      for (const NodeId operand : graph[id].operands) users_[operand].push_back(id);
    }
    for (const ir::Output& output : graph.outputs) users_[output.node].push_back(ir::no_node);
  }

  void run() {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!is_root_[id] || !(is_statistic(id) || converts_a_result(id))) continue;
      const Dim depth = elements_of(graph_[id].operands[0]);
      if (depth.is_constant() && find_users(id, depth)) fold(id, depth);
    }
  }

 private:
  Dim elements_of(NodeId id) const { return graph_[id].type.shape.elements(); }
  bool is_statistic(NodeId id) const { return graph_[id].op == Op::reduce && elements_of(id) == 1; }

  NodeId behind_conversions(NodeId id) const {
    const auto converts = [&](const ir::Node& node) {
      return node.op == Op::reshape ||
             (node.op == Op::cast &&
              size_of(node.type.dtype) > size_of(graph_[node.operands[0]].type.dtype));
    };
    while (!is_root_[id] && converts(graph_[id])) id = graph_[id].operands[0];
    return id;
  }

  /// No kernel that comes before could take such a conversion.
  bool converts_a_result(NodeId id) const {
    if (graph_[id].op != Op::cast) return false;
    do {
      id = graph_[id].operands[0];
    } while (!is_root_[id] && (graph_[id].op == Op::cast || graph_[id].op == Op::reshape ||
                               graph_[id].op == Op::permute));
    return graph_[id].op == Op::result;
  }

  /// False unless all that follows from `first` soon ends in reductions of several rows.
  bool find_users(NodeId first, const Dim& depth) {
    constexpr std::size_t most_nodes = 96;
    between_ = {first};
    products_.clear();
    for (auto next = between_.begin(); next != between_.end(); ++next) {
      for (const NodeId user : users_[*next]) {
        if (user == ir::no_node || between_.size() > most_nodes) return false;
        const ir::Node& node = graph_[user];
        if (node.op == Op::reduce && !is_statistic(user)) {
          products_.insert(user);
          continue;
        }
        const bool is_simple = is_statistic(user)
                                   ? elements_of(node.operands[0]) == depth
                                   : ir::is_elementwise(node.op) || node.op == Op::reshape ||
                                         node.op == Op::broadcast || node.op == Op::permute;
        if (!is_simple || (is_root_[user] && !ir::known_at_most(elements_of(user), depth)))
          return false;
        between_.insert(user);
      }
    }
    return !products_.empty();
  }

  void fold(NodeId first, const Dim& depth) {
    std::vector<NodeId> changed;
    const auto set = [&](NodeId id, bool value) {
      if (is_root_[id] != value) changed.push_back(id);
      is_root_[id] = value;
    };
    for (const NodeId id : between_) set(id, false);
    // What the vector is made from is stored, by the kernel that computes it.
    for (const NodeId id : between_) {
      for (const NodeId operand : graph_[id].operands) {
        const NodeId source = behind_conversions(operand);
        const Op op = graph_[source].op;
        if (id != first && !between_.contains(source) && elements_of(source) == depth &&
            (ir::is_elementwise(op) || op == Op::gather))
          set(source, true);
      }
    }
    const auto is_taken = [&](NodeId product) {
      const GroupRoot root{product};
      const auto lowered = lower_group(graph_, is_root_, {&root, 1}, rules_);
      const auto* group = std::get_if<LoweredGroup>(&lowered);
      return group != nullptr && rules_.is_vector_product(*group);
    };
    if (std::ranges::all_of(products_, is_taken)) return;
    for (const NodeId id : changed) is_root_[id] = !is_root_[id];
  }

  const ir::Graph& graph_;
  const FusionRules& rules_;
  std::vector<bool>& is_root_;
  std::vector<std::vector<NodeId>> users_;
  std::set<NodeId> between_;
  std::set<NodeId> products_;
};

}  // namespace

void fold_inputs_into_products(const ir::Graph& graph, const FusionRules& rules,
                               std::vector<bool>& is_root) {
  InputFolder(graph, rules, is_root).run();
}

}  // namespace sinter::passes
