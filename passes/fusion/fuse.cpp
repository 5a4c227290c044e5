#include "passes/fusion/fuse.h"

#include <algorithm>
#include <map>
#include <queue>
#include <unordered_map>

#include "graph/found_sizes.h"
#include "graph/support/fail.h"
#include "passes/claims/operands.h"
#include "passes/fusion/exchanges.h"
#include "passes/fusion/group_graph.h"
#include "passes/fusion/kernel_analysis.h"
#include "passes/fusion/lower.h"
#include "passes/fusion/roots.h"
#include "passes/fusion/run_order.h"

namespace sinter::passes {
namespace {

using ir::NodeId;

/// Larger kernels compile slowly and run out of registers.
constexpr std::size_t max_instructions = 384;
constexpr std::size_t max_buffers = 48;
constexpr std::size_t max_scalars = 256;
/// How many of the other readers of a buffer a group is offered to, on each side.
constexpr int max_siblings = 4;

struct Group {
  std::vector<NodeId> roots;  ///< Empty once it is merged into another.
  FusedGroup fused;
  std::map<NodeId, double> bytes_read;
  double additions = 0;
  int version = 0;
};

struct Candidate {
  bool is_chain = false;  ///< One feeds the other.
  double saving = 0;
  int first = 0;
  int second = 0;
  int first_version = 0;
  int second_version = 0;

  /// Chains go before siblings, which could otherwise pull a link out of the middle of one. Ties go
  /// to the earliest groups, so that equal layers fuse alike.
  bool operator<(const Candidate& other) const {
    return std::tie(is_chain, saving, other.first, other.second) <
           std::tie(other.is_chain, other.saving, first, second);
  }
};

class Fuser {
 public:
  Fuser(const ir::Graph& graph, const FusionRules& rules, bool fuses)
      : graph_(graph),
        rules_(rules),
        fuses_(fuses),
        costs_(rules.costs()),
        is_root_(choose_roots(graph, rules, fuses)),
        is_output_(graph.size()),
        group_of_(graph.size(), none) {}

  Fusion run() {
    Fusion fusion;
    for (const ir::Output& output : graph_.outputs) {
      fusion.outputs.push_back(holder_of(graph_, is_root_, output.node));
      is_output_[fusion.outputs.back()] = true;
    }
    make_first_groups();
    for (std::size_t group = 0; group < groups_.size(); ++group) offer(static_cast<int>(group));
    while (!candidates_.empty()) {
      const Candidate candidate = candidates_.top();
      candidates_.pop();
      if (!is_current(candidate) || !tried_.insert(key_of(candidate)).second) continue;
      if (std::optional<Refusal> refusal = try_merge(candidate))
        refused_.emplace_back(candidate, std::move(refusal->reason));
    }
    collect(fusion);
    place_waits(graph_, fusion.groups);
    return fusion;
  }

 private:
  static std::array<int, 4> key_of(const Candidate& c) {
    return {c.first, c.second, c.first_version, c.second_version};
  }

  bool is_current(const Candidate& candidate) const {
    return groups_[candidate.first].version == candidate.first_version &&
           groups_[candidate.second].version == candidate.second_version;
  }

  double bytes_of(NodeId node) const {
    return static_cast<double>(ir::estimate(graph_[node].type.bytes()));
  }

  void set_kernel(Group& group, LoweredGroup lowered) const {
    const Kernel& kernel = lowered.kernel;
    const auto points = static_cast<double>(ir::estimate(lowered.points(0, kernel.axes())));
    group.bytes_read.clear();
    group.additions = 0;
    for (const Instruction& instruction : kernel.instructions) {
      group.additions += points * cost_of(instruction);
      if (instruction.kind != Instruction::Kind::load) continue;
      const NodeId node = lowered.buffers[instruction.argument].node;
      double& bytes = group.bytes_read[node];
      bytes = std::min(bytes_of(node),
                       bytes + points * static_cast<double>(size_of(instruction.dtype)));
    }
    group.fused.lowered = std::move(lowered);
  }

  Group opaque_group(NodeId id, const std::vector<NodeId>& results) const {
    Group group{.roots = results.empty() ? std::vector{id} : results};
    FusedGroup::Opaque& opaque = group.fused.opaque.emplace(FusedGroup::Opaque{.node = id});
    LoweredGroup& lowered = group.fused.lowered;
    for (std::size_t i = 0; i < graph_[id].operands.size(); ++i) {
      opaque.operands.push_back(
          holder_of(graph_, is_root_, view_of_operand(graph_, graph_[id], i).source));
    }
    for (const NodeId read : std::set(opaque.operands.begin(), opaque.operands.end())) {
      lowered.buffers.push_back({.node = read, .is_read = true});
    }
    std::set nodes(results.begin(), results.end());
    for (const NodeId result : nodes)
      lowered.buffers.push_back({.node = result, .is_written = true});
    nodes.insert(id);
    lowered.nodes.assign(nodes.begin(), nodes.end());
    return group;
  }

  /// Gives the groups that define the sizes which this one uses, and notes those that it defines.
  std::set<int> note_sizes(int number) {
    FusedGroup& group = groups_[number].fused;
    std::set<int> producers;
    for (const NodeId node : definer_of_.empty() ? std::vector<NodeId>() : group.lowered.nodes) {
      for (const Dim& size : ir::sizes_needed_by(graph_[node])) {
        const auto definer = definer_of_.find(hash_of(size));
        if (definer == definer_of_.end()) continue;  // It has a value from the start.
        producers.insert(definer->second);
        group.definers.insert(groups_[definer->second].fused.opaque->node);
      }
    }
    if (!group.opaque) return producers;
    const ir::Node& own = graph_[group.opaque->node];
    for (const Dim& size : ir::sizes_defined_by(own.op, own.attributes))
      definer_of_.try_emplace(hash_of(size), number);
    return producers;
  }

  void make_first_groups() {
    // Backwards, because lowering may leave a root unread: a source is never loaded.
    std::vector<bool> is_needed = is_output_;
    std::unordered_map<NodeId, std::vector<NodeId>> results_of;
    for (NodeId id = graph_.size(); id-- > 0;) {
      if (is_exchanged(graph_, id) || ir::has_effect(graph_[id].op, graph_[id].attributes))
        is_needed[id] = true;
      if (!is_root_[id] || !is_needed[id] || graph_[id].type.shape.elements() == 0) continue;
      if (graph_[id].op == ir::Op::result) {
        is_needed[graph_[id].operands[0]] = true;
        results_of[graph_[id].operands[0]].push_back(id);
        continue;
      }
      if (ir::is_opaque(graph_[id].op)) {
        groups_.push_back(
            opaque_group(id, ir::is_control(graph_[id].op) ? results_of[id] : std::vector{id}));
        for (const NodeId read : groups_.back().fused.reads()) is_needed[read] = true;
        continue;
      }
      const GroupRoot root{id};
      auto lowered = lower_group(graph_, is_root_, {&root, 1}, rules_);
      if (const auto* refusal = std::get_if<Refusal>(&lowered)) {
        fail_internal("cannot lower {}: {}", describe(graph_[id]), refusal->reason);
      }
      Group& group = groups_.emplace_back();
      group.roots = {id};
      set_kernel(group, std::get<LoweredGroup>(std::move(lowered)));
      if (ir::info(graph_[id].op).op_class == ir::OpClass::update) {
        group.fused.base = holder_of(graph_, is_root_, graph_[id].operands[0]);
      }
      for (const NodeId read : group.fused.reads()) is_needed[read] = true;
    }
    std::reverse(groups_.begin(), groups_.end());
    int last_exchange = none;
    for (std::size_t number = 0; number < groups_.size(); ++number) {
      std::set<int> producers = note_sizes(static_cast<int>(number));
      for (const NodeId read : groups_[number].fused.reads()) {
        readers_[read].insert(static_cast<int>(number));
        if (group_of_[read] != none) producers.insert(group_of_[read]);
      }
      for (const NodeId root : groups_[number].roots) group_of_[root] = static_cast<int>(number);
      if (communicates(graph_, groups_[number].fused)) {
        if (last_exchange != none) producers.insert(last_exchange);
        last_exchange = static_cast<int>(number);
      }
      dependencies_.add(producers);
    }
  }

  /// Whether `root` must still be stored if groups `a` and `b` are one.
  bool is_written(NodeId root, int a, int b) const {
    const auto readers = readers_.find(root);
    return is_output_[root] ||
           (readers != readers_.end() &&
            std::any_of(readers->second.begin(), readers->second.end(),
                        [&](int reader) { return reader != a && reader != b; }));
  }

  /// The time that groups `a` and `b`, which may be the same, would take as one kernel.
  double seconds(int a, int b) const {
    std::map<NodeId, double> bytes_read;
    double bytes = 0;
    double additions = 0;
    for (const int number : std::set{a, b}) {
      additions += groups_[number].additions;
      for (const auto& [node, size] : groups_[number].bytes_read) {
        if (group_of_[node] != a && group_of_[node] != b)
          bytes_read[node] = std::max(bytes_read[node], size);
      }
      for (const NodeId root : groups_[number].roots)
        bytes += is_written(root, a, b) ? bytes_of(root) : 0;
    }
    for (const auto& [node, size] : bytes_read) bytes += size;
    return costs_.launch_seconds + costs_.seconds(bytes, additions);
  }

  bool is_product(int group) const { return find_dot(groups_[group].fused.lowered.kernel) != none; }

  void offer(int group) {
    if (groups_[group].fused.opaque) return;
    std::set<int> partners = dependencies_.producers(group);
    partners.insert(dependencies_.consumers(group).begin(), dependencies_.consumers(group).end());
    // A matrix product reads its operands in an order of its own, so it can share no read.
    const auto add_sibling = [&](int sibling) {
      if (!is_product(group) && !is_product(sibling)) partners.insert(sibling);
    };
    for (const auto& [node, bytes] : groups_[group].bytes_read) {
      const std::set<int>& readers = readers_[node];
      auto before = readers.lower_bound(group);
      auto after = readers.upper_bound(group);
      for (int i = 0; i < max_siblings; ++i) {
        if (before != readers.begin()) add_sibling(*--before);
        if (after != readers.end()) add_sibling(*after++);
      }
    }
    const double alone = seconds(group, group);
    for (const int partner : partners) {
      if (groups_[partner].fused.opaque) continue;
      const auto [first, second] = std::minmax(group, partner);
      const bool is_chain = dependencies_.producers(group).contains(partner) ||
                            dependencies_.consumers(group).contains(partner);
      candidates_.push({is_chain, alone + seconds(partner, partner) - seconds(first, second), first,
                        second, groups_[first].version, groups_[second].version});
    }
  }

  std::optional<Refusal> try_merge(const Candidate& candidate) {
    if (!fuses_) return Refusal{"fusion is turned off"};
    const int first = candidate.first;
    const int second = candidate.second;
    const Kernel& first_kernel = groups_[first].fused.lowered.kernel;
    const Kernel& second_kernel = groups_[second].fused.lowered.kernel;
    if (first_kernel.instructions.size() + second_kernel.instructions.size() > max_instructions) {
      return Refusal{text("the kernel would have more than {} instructions", max_instructions)};
    }
    switch (dependencies_.indirect_path(first, second)) {
      case GroupGraph::Path::through_another:
        return Refusal{"another kernel must run between them"};
      case GroupGraph::Path::too_far: return Refusal{"too many kernels lie between them"};
      case GroupGraph::Path::none: break;
    }
    std::vector<NodeId> nodes;
    std::merge(groups_[first].roots.begin(), groups_[first].roots.end(),
               groups_[second].roots.begin(), groups_[second].roots.end(),
               std::back_inserter(nodes));
    std::vector<GroupRoot> roots;
    roots.reserve(nodes.size());
    for (const NodeId node : nodes) roots.push_back({node, is_written(node, first, second)});
    auto outcome = lower_group(graph_, is_root_, roots, rules_);
    if (auto* refusal = std::get_if<Refusal>(&outcome)) return std::move(*refusal);
    auto& lowered = std::get<LoweredGroup>(outcome);
    if (lowered.buffers.size() > max_buffers || lowered.scalars.size() > max_scalars) {
      return Refusal{"the kernel would have too many arguments"};
    }
    if (count_divisions(lowered.kernel) >
        count_divisions(first_kernel) + count_divisions(second_kernel)) {
      return Refusal{"their shapes share no loops, so each index would need a division"};
    }
    if (std::optional<Refusal> refusal = rules_.refuse(lowered)) return refusal;
    merge(first, second, std::move(nodes), std::move(lowered));
    return std::nullopt;
  }

  static std::ptrdiff_t count_divisions(const Kernel& kernel) {
    return std::count_if(kernel.instructions.begin(), kernel.instructions.end(),
                         [](const Instruction& step) {
                           return step.kind == Instruction::Kind::quotient ||
                                  step.kind == Instruction::Kind::remainder;
                         });
  }

  void merge(int kept, int absorbed, std::vector<NodeId> roots, LoweredGroup lowered) {
    for (const int number : {kept, absorbed}) {
      for (const NodeId read : groups_[number].fused.reads()) readers_[read].erase(number);
    }
    groups_[kept].fused.definers.merge(groups_[absorbed].fused.definers);
    groups_[absorbed] = Group{.version = groups_[absorbed].version + 1};
    Group& group = groups_[kept];
    ++group.version;
    group.roots = std::move(roots);
    set_kernel(group, std::move(lowered));
    for (const NodeId root : group.roots) group_of_[root] = kept;
    for (const NodeId read : group.fused.reads()) readers_[read].insert(kept);
    dependencies_.merge(kept, absorbed);
    offer(kept);
  }

  void collect(Fusion& fusion) {
    std::vector<int> live;
    std::vector<FusedGroup> fused;
    for (std::size_t number = 0; number < groups_.size(); ++number) {
      if (groups_[number].roots.empty()) continue;
      live.push_back(static_cast<int>(number));
      fused.push_back(std::move(groups_[number].fused));
    }
    std::vector<int> place(groups_.size());
    for (const int index : run_order(graph_, fused, fusion.outputs)) {
      place[live[index]] = static_cast<int>(fusion.groups.size());
      fusion.groups.push_back(std::move(fused[index]));
    }
    for (auto& [candidate, reason] : refused_) {
      if (!is_current(candidate)) continue;
      const auto [first, second] = std::minmax(place[candidate.first], place[candidate.second]);
      fusion.refusals.push_back({first, second, std::move(reason)});
    }
    std::sort(fusion.refusals.begin(), fusion.refusals.end(),
              [](const RefusedMerge& a, const RefusedMerge& b) {
                return std::tie(a.first_group, a.second_group) <
                       std::tie(b.first_group, b.second_group);
              });
  }

  const ir::Graph& graph_;
  const FusionRules& rules_;
  bool fuses_;
  FusionRules::Costs costs_;
  std::vector<bool> is_root_;
  std::vector<bool> is_output_;
  std::vector<int> group_of_;
  std::vector<Group> groups_;
  GroupGraph dependencies_;
  std::unordered_map<NodeId, std::set<int>> readers_;
  std::unordered_map<Hash, int> definer_of_;
  std::priority_queue<Candidate> candidates_;
  std::set<std::array<int, 4>> tried_;
  std::vector<std::pair<Candidate, std::string>> refused_;
};

}  // namespace

std::vector<NodeId> FusedGroup::reads() const {
  std::vector<NodeId> nodes;
  for (const LoweredGroup::Buffer& buffer : lowered.buffers) {
    if (!buffer.is_written && buffer.node != base) nodes.push_back(buffer.node);
  }
  if (base) nodes.push_back(*base);
  return nodes;
}

std::vector<NodeId> FusedGroup::writes() const {
  std::vector<NodeId> nodes;
  for (const LoweredGroup::Buffer& buffer : lowered.buffers) {
    if (buffer.is_written && buffer.node != ir::no_node) nodes.push_back(buffer.node);
  }
  return nodes;
}

Fusion fuse(const ir::Graph& graph, const FusionRules& rules) {
  return Fuser(graph, rules, /*fuses=*/true).run();
}

Fusion fuse_nothing(const ir::Graph& graph, const FusionRules& rules) {
  return Fuser(graph, rules, /*fuses=*/false).run();
}

}  // namespace sinter::passes
