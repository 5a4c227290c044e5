#include "passes/memory/memory_plan.h"

#include <algorithm>

#include "graph/found_sizes.h"
#include "passes/fusion/lower.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using Home = Slot::Home;

int find_buffer(const LoweredGroup& group, NodeId node) {
  for (std::size_t buffer = 0; buffer < group.buffers.size(); ++buffer) {
    if (group.buffers[buffer].node == node) return static_cast<int>(buffer);
  }
  return none;
}

class MemoryPlanner {
 public:
  MemoryPlanner(const ir::Graph& graph, Fusion& fusion)
      : graph_(graph),
        fusion_(fusion),
        end_(static_cast<int>(fusion.groups.size())),
        last_use_(graph.size(), none),
        state_slot_(graph.size(), none) {
    plan_.slot_of.assign(graph.size(), none);
  }

  MemoryPlan run(const RoomFor& room_for) {
    // Slot i is input i.
    for (const ir::Input& input : graph_.inputs) {
      const int slot = add_slot(input.node, 0);
      plan_.slots[slot].home = Home::input;
      plan_.slots[slot].index = slot;
      if (is_buffer_input(graph_, input.node)) plan_.slot_of[input.node] = slot;
    }
    find_last_uses();
    find_state_slots();
    for (int step = 0; step < end_; ++step) {
      plan_.workspaces.push_back(none);
      if (fusion_.groups[step].opaque) {
        place_opaque(fusion_.groups[step], step);
        continue;
      }
      for (const NodeId node : fusion_.groups[step].writes()) place(node, step);
    }
    place_outputs();
    lay_out(room_for);
    return std::move(plan_);
  }

 private:
  int add_slot(NodeId node, int step) { return add_slot(node, step, graph_[node].type.bytes()); }
  int add_slot(NodeId node, int step, const Dim& bytes) {
    plan_.slots.push_back({.lifetime = {bytes, step, end_}});
    occupants_.push_back(node);
    return static_cast<int>(plan_.slots.size()) - 1;
  }

  void find_last_uses() {
    for (int step = 0; step < end_; ++step) {
      for (const NodeId node : fusion_.groups[step].reads()) last_use_[node] = step;
    }
    for (const FusedGroup& group : fusion_.groups) {
      if (!group.opaque || !group.opaque->ends_before) continue;
      for (const NodeId node : {group.opaque->operands[0], group.opaque->node})
        last_use_[node] = std::max(last_use_[node], *group.opaque->ends_before);
    }
    for (const NodeId node : fusion_.outputs) last_use_[node] = end_;
  }

  /// New state, and the chain of updates that leads to it, belong where the old state is.
  void find_state_slots() {
    for (std::size_t i = 0; i < graph_.outputs.size(); ++i) {
      if (const std::optional<int>& state = graph_.outputs[i].replaces)
        state_slot_[fusion_.outputs[i]] = *state;
    }
    for (auto group = fusion_.groups.rbegin(); group != fusion_.groups.rend(); ++group) {
      const std::optional<NodeId>& base = group->base;
      if (base && last_use_[*base] != end_) state_slot_[*base] = state_slot_[group->writes()[0]];
    }
  }

  /// The first and the last of the groups that may run at the same time as `step`.
  int first_beside(int step) const {
    while (step > 0 && fusion_.groups[step - 1].is_beside_next) --step;
    return step;
  }
  int last_beside(int step) const {
    while (step < end_ && fusion_.groups[step].is_beside_next) ++step;
    return step;
  }

  /// Moves `node` into `slot` if what lies there is dead, or dies in this step and can be
  /// overwritten.
  bool take_over(int slot, NodeId node, int step) {
    const NodeId occupant = occupants_[slot];
    if (last_use_[occupant] > step || plan_.slots[slot].lifetime.bytes != graph_[node].type.bytes())
      return false;
    for (int other = first_beside(step); other < step; ++other) {
      for (const auto& used : {fusion_.groups[other].reads(), fusion_.groups[other].writes()}) {
        if (std::ranges::count(used, occupant) > 0) return false;
      }
    }
    FusedGroup& group = fusion_.groups[step];
    if (group.base && *group.base != occupant && last_use_[occupant] == step) return false;
    if (const int read = find_buffer(group.lowered, occupant); read != none) {
      const int written = find_buffer(group.lowered, node);
      if (!group.lowered.can_overwrite(read, written)) return false;
      group.lowered.overwrite(read, written);
    }
    occupants_[slot] = node;
    plan_.slot_of[node] = slot;
    return true;
  }

  void place(NodeId node, int step) {
    if (state_slot_[node] != none && take_over(state_slot_[node], node, step)) return;
    const FusedGroup& group = fusion_.groups[step];
    for (const NodeId operand : group.base ? std::vector{*group.base} : group.reads()) {
      const int slot = plan_.slot_of[operand];
      if (plan_.slots[slot].home == Home::arena && occupants_[slot] == operand &&
          take_over(slot, node, step))
        return;
    }
    plan_.slot_of[node] = add_slot(node, step);
  }

  /// Nothing is known of the order in which it reads and writes, so it overwrites nothing.
  void place_opaque(const FusedGroup& group, int step) {
    for (const NodeId node : group.reads()) {
      if (plan_.slot_of[node] == none) plan_.slot_of[node] = add_slot(node, step);  // It is empty.
    }
    const ir::Node& call = graph_[group.opaque->node];
    const bool defines_sizes = !ir::sizes_defined_by(call.op, call.attributes).empty();
    for (const NodeId node : group.writes()) {
      plan_.slot_of[node] = add_slot(node, step);
      plan_.slots.back().is_sized_by_writer =
          defines_sizes && ir::has_found_symbol(graph_[node].type.bytes());
    }
    plan_.workspaces[step] = add_slot(ir::no_node, step, group.opaque->workspace_bytes);
  }

  void place_outputs() {
    std::vector<bool> is_replaced_late(graph_.inputs.size());
    for (std::size_t i = 0; i < graph_.outputs.size(); ++i) {
      const NodeId node = fusion_.outputs[i];
      if (plan_.slot_of[node] == none) plan_.slot_of[node] = add_slot(node, end_);  // It is empty.
      const std::optional<int>& state = graph_.outputs[i].replaces;
      if (state && plan_.slot_of[node] != *state) is_replaced_late[*state] = true;
    }
    std::vector<SlotCopy> state_copies;
    int results = 0;
    for (std::size_t i = 0; i < graph_.outputs.size(); ++i) {
      const NodeId node = fusion_.outputs[i];
      int slot = plan_.slot_of[node];
      if (plan_.slots[slot].home == Home::input && is_replaced_late[slot]) {
        plan_.final_copies.push_back({slot, add_slot(node, end_)});
        slot = plan_.final_copies.back().destination;
      }
      if (const std::optional<int>& state = graph_.outputs[i].replaces) {
        if (slot != *state) state_copies.push_back({slot, *state});
        slot = *state;
      } else if (plan_.slots[slot].home == Home::arena) {
        plan_.slots[slot].home = Home::result;
        plan_.slots[slot].index = results++;
      }
      plan_.outputs.push_back(slot);
    }
    plan_.final_copies.insert(plan_.final_copies.end(), state_copies.begin(), state_copies.end());
  }

  void lay_out(const RoomFor& room_for) {
    std::vector<Lifetime> blocks;
    for (std::size_t slot = 0; slot < plan_.slots.size(); ++slot) {
      Lifetime& lifetime = plan_.slots[slot].lifetime;
      const NodeId last = occupants_[slot];
      lifetime.last_step =
          last_beside(std::max(lifetime.first_step, last == ir::no_node ? none : last_use_[last]));
      lifetime.first_step = first_beside(lifetime.first_step);
      if (plan_.slots[slot].home != Home::arena) continue;
      if (const std::optional<Dim> room = room_for(plan_.slots[slot])) {
        blocks.push_back({*room, lifetime.first_step, lifetime.last_step});
      } else {
        plan_.slots[slot].home = Home::block;
      }
    }
    const ArenaLayout layout = lay_out_arena(blocks);
    auto offset = layout.offsets.begin();
    for (Slot& slot : plan_.slots) {
      if (slot.home == Home::arena) slot.offset = *offset++;
    }
    plan_.arena_bytes = layout.bytes;
  }

  const ir::Graph& graph_;
  Fusion& fusion_;
  int end_;
  std::vector<int> last_use_;
  std::vector<int> state_slot_;
  /// For each slot, the latest value to lie in it.
  std::vector<NodeId> occupants_;
  MemoryPlan plan_;
};

}  // namespace

MemoryPlan plan_memory(const ir::Graph& graph, Fusion& fusion, const RoomFor& room_for) {
  return MemoryPlanner(graph, fusion).run(room_for);
}

}  // namespace sinter::passes
