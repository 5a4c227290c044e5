#include "passes/stages/chains.h"

#include <algorithm>
#include <map>
#include <set>

#include "passes/bodies.h"
#include "passes/fusion/roots.h"
#include "passes/remove_dead_code.h"
#include "passes/stages/placement.h"
#include "passes/stages/spellings.h"

namespace sinter::passes::stages {
namespace {

using ir::NodeId;
using ir::Op;

/// What passes between kernels stays in a core's cache if it is smaller than this.
constexpr double least_saved_bytes = 256 << 10;

double likely_bytes(const ir::TensorType& type) {
  return static_cast<double>(ir::estimate(type.bytes()));
}

struct Chain {
  Nodes operands;
  ir::Body body;
};

class ChainFinder {
 public:
  ChainFinder(const ir::Graph& graph, const FusionRules& fusion, const TileRules& rules)
      : graph_(graph), fusion_(fusion), rules_(rules), facts_(graph.size()) {
    for (NodeId id = 0; id < graph.size(); ++id) learn(id);
    for (const ir::Output& output : graph.outputs) ++facts_[output.node].uses;
  }

  /// By the node that each computes.
  std::map<NodeId, Chain> find() {
    std::map<NodeId, Chain> chains;
    for (NodeId id = graph_.size(); id-- > 0;) {
      if (!can_end_chain(id)) continue;
      const std::set<NodeId> members = grow(id);
      std::optional<Chain> chain = make_if_faster(members);
      // Without its last views, a chain may have axes that suit it better.
      if (!chain && ir::is_view(graph_[id].op)) continue;
      for (const NodeId member : members) facts_[member].is_tried = true;
      if (chain) chains.emplace(id, std::move(*chain));
    }
    return chains;
  }

 private:
  struct Facts {
    int uses = 0;
    bool is_stage_work = false;
    /// It is a view through which an element has neighbours.
    bool shifts = false;
    bool reads_memory = false;
    /// The most stencils, one after another, that lead to it.
    int stencils = 0;
    bool is_tried = false;
  };

  bool is_stage_work(const ir::Node& node) const {
    // A template computes these several times as fast as an expression does.
    if (node.op == Op::sin || node.op == Op::cos || node.op == Op::fmod ||
        ((node.op == Op::power || node.type.dtype == f64) && ir::info(node.op).cost > 8))
      return false;
    if (node.op == Op::gather) return has_clipped_indices(graph_, node);
    if (node.op == Op::matmul) {
      const Shape& shape = node.type.shape;
      return is_floating(node.type.dtype) && is_unrolled(graph_, node) &&
             (is_channels(shape[shape.size() - 1]) || is_channels(shape[shape.size() - 2]));
    }
    if (node.operands.empty()) return node.op != Op::input && !ir::is_opaque(node.op);
    return ir::is_elementwise(node.op) || ir::is_view(node.op) || is_unrolled(graph_, node);
  }

  void learn(NodeId id) {
    const ir::Node& node = graph_[id];
    Facts& own = facts_[id];
    own.is_stage_work = is_stage_work(node);
    own.reads_memory = !own.is_stage_work;
    const bool is_view = ir::is_view(node.op);
    own.shifts =
        is_view && node.op != Op::reshape && node.op != Op::broadcast && node.op != Op::permute;
    for (const NodeId operand : node.operands) {
      Facts& other = facts_[operand];
      ++other.uses;
      own.reads_memory |= other.reads_memory;
      if (!own.is_stage_work || !other.reads_memory) continue;
      own.shifts |= is_view && other.shifts;
      const bool is_stencil = !is_view && (other.shifts || node.op == Op::gather);
      own.stencils = std::max(own.stencils, other.stencils + (is_stencil ? 1 : 0));
    }
  }

  bool can_end_chain(NodeId id) const {
    if (facts_[id].is_tried || facts_[id].stencils < 2) return false;
    // Other views repeat elements, or leave some out.
    while (graph_[id].op == Op::reshape || graph_[id].op == Op::permute)
      id = graph_[id].operands[0];
    return !ir::is_view(graph_[id].op) || graph_[id].op == Op::concatenate;
  }

  /// Takes what only the chain uses. Views, and tables that are made from nothing, it computes
  /// again.
  std::set<NodeId> grow(NodeId last) const {
    // Each stencil widens what a tile needs of those before it.
    constexpr int most_stencils = 8;
    constexpr std::size_t most_members = 512;
    std::set<NodeId> members;
    std::map<NodeId, int> own_uses{{last, facts_[last].uses}};
    while (!own_uses.empty()) {
      const auto entry = own_uses.extract(std::prev(own_uses.end()));
      const NodeId id = entry.key();
      const ir::Node& node = graph_[id];
      const Facts& facts = facts_[id];
      const bool is_own = entry.mapped() == facts.uses;
      const bool is_small = is_table_for(node, graph_[last]);
      const bool is_free =
          ir::is_view(node.op) || node.operands.empty() || (is_small && !facts.reads_memory);
      const bool has_room =
          members.size() < most_members && (!facts.reads_memory || facts.stencils == 0 ||
                                            facts_[last].stencils - facts.stencils < most_stencils);
      if (!facts.is_stage_work || (!is_free && (!is_own || is_small || !has_room))) continue;
      members.insert(id);
      for (const NodeId operand : node.operands) own_uses[operand] += is_own ? 1 : 0;
    }
    // A reshape of what lies in memory lies there too.
    for (auto member = members.begin(); *member != last;) {
      const ir::Node& node = graph_[*member];
      const bool is_loaded = node.op == Op::reshape && !members.contains(node.operands[0]);
      member = is_loaded ? members.erase(member) : std::next(member);
    }
    return members;
  }

  std::optional<Chain> make_if_faster(const std::set<NodeId>& members) {
    const NodeId last = *members.rbegin();
    const bool has_large_member = std::ranges::any_of(members, [&](NodeId id) {
      return id != last && !ir::is_view(graph_[id].op) &&
             likely_bytes(graph_[id].type) >= least_saved_bytes / 8;
    });
    if (!has_large_member) return {};

    Chain chain;
    ir::Graph body;
    std::map<NodeId, NodeId> renamed;
    for (const NodeId id : members) {
      const ir::Node& node = graph_[id];
      Nodes operands;
      for (const NodeId operand : node.operands) {
        if (!renamed.contains(operand)) {
          renamed[operand] = body.add_input("", ir::InputKind::argument, graph_[operand].type);
          chain.operands.push_back(operand);
        }
        operands.push_back(renamed[operand]);
      }
      // Its origin names the node, for `gains`.
      renamed[id] = body.add(node.op, std::move(operands), node.attributes, {.traced = id});
    }
    body.add_output("result", renamed[last]);
    const std::optional<TiledProgram> tiled = tile(body, rules_);
    if (!tiled || !tiled->has_overlap || !gains(body, *tiled, chain.operands, last)) return {};
    for (ir::Node& node : body.nodes) node.origin = graph_[last].origin;
    chain.body = std::make_shared<const ir::Graph>(std::move(body));
    return chain;
  }

  bool gains(const ir::Graph& staged, const TiledProgram& tiled, const Nodes& operands,
             NodeId last) {
    if (is_root_.empty()) is_root_ = choose_roots(graph_, fusion_, true);
    const auto is_stored = [&](NodeId id) {
      return !graph_[id].operands.empty() ? is_root_[holder_of(graph_, is_root_, id)] : true;
    };
    // Both ways move `shared` bytes. Fusion would store the stages that hold one of its roots.
    double shared = 0;
    double only_tiled = 0;
    for (const NodeId id : join(operands, Nodes{last})) {
      const double bytes = likely_bytes(graph_[id].type);
      (is_stored(id) ? shared : only_tiled) += is_stored(id) ? bytes : 2 * bytes;
    }
    double saved = 0;
    int kernels = 1;
    const std::vector<StageFacts>& stages = tiled.translation.facts;
    for (const StageFacts& stage : std::span(stages).first(stages.size() - 1)) {
      if (std::ranges::none_of(stage.nodes,
                               [&](NodeId id) { return is_root_[staged[id].origin.traced]; }))
        continue;
      saved += likely_bytes(staged[stage.nodes[0]].type);
      ++kernels;
    }
    // Kernels of their own test for padding at each tap, and check each index.
    const double guarded = 2 * tiled.least_additions;
    const FusionRules::Costs& costs = rules_.costs;
    const double apart =
        costs.seconds(shared + 2 * saved, guarded) + costs.launch_seconds * kernels;
    const double together =
        costs.seconds(shared + only_tiled, tiled.additions) + costs.launch_seconds;
    // The figures are rough, and such a kernel takes long to compile.
    return saved >= least_saved_bytes && together < 0.8 * apart;
  }

  const ir::Graph& graph_;
  const FusionRules& fusion_;
  const TileRules& rules_;
  std::vector<Facts> facts_;
  std::vector<bool> is_root_;
};

}  // namespace

ir::Graph claim_chains(ir::Graph graph, const FusionRules& fusion, const TileRules& rules) {
  const std::map<NodeId, Chain> chains = ChainFinder(graph, fusion, rules).find();
  if (chains.empty()) return graph;
  return remove_dead_code(
      rewrite_with_names(graph, [&](Builder& builder, NodeId id, std::span<const NodeId> renamed) {
        const auto found = chains.find(id);
        if (found == chains.end()) return ir::no_node;
        Nodes operands = found->second.operands;
        for (NodeId& operand : operands) operand = renamed[operand];
        return add_control(builder, Op::routine, std::move(operands),
                           ir::RoutineAttributes{found->second.body})[0];
      }));
}

bool is_chain(const ir::Node& node) {
  const auto* routine = std::get_if<ir::RoutineAttributes>(&node.attributes);
  return routine != nullptr && routine->claim == nullptr &&
         std::ranges::count(routine->body->nodes, Op::composite, &ir::Node::op) == 0;
}

}  // namespace sinter::passes::stages
