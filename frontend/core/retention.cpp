#include "frontend/core/retention.h"

#include <algorithm>

#include "frontend/core/evaluate.h"
#include "frontend/core/row_updates.h"

namespace sinter::frontend {
namespace {

using ir::NodeId;
using ir::Op;

/// Values as small as a step count cost nothing to keep.
constexpr std::size_t trivial_bytes = 64;
/// To copy less than this takes no longer than to find its rows.
constexpr std::int64_t least_table_bytes = 1 << 18;

/// Who, outside the walk, refers to a node.
enum class Holder : std::uint8_t { none, other_graph, user };

struct Role {
  bool is_kept = false;
  Holder holder = Holder::none;
  bool follows_repeat = false;   ///< It is, or depends on, a node that was computed before.
  bool needs_repeat = false;     ///< The same, by a path on which nothing is kept.
  bool stays_visible = false;    ///< It can still be reached once the evaluation is over.
  NodeId updater = ir::no_node;  ///< An update that has it as its base.
  NodeId base = ir::no_node;
  bool updates_rows = false;  ///< It is arithmetic on its base, and no update itself.
};

bool is_update(Op op) {
  return ir::info(op).op_class == ir::OpClass::update;
}

bool can_fail(const LazyNode& node) {
  return ir::checks_indices(node.op, node.attributes);
}

bool accumulates(const LazyNode& node) {
  return node.op == Op::scatter && std::get<ir::ScatterAttributes>(node.attributes).accumulate;
}

class Retention {
 public:
  Retention(const Walk& walk, std::span<const Tensor> roots) : walk_(walk), roles_(walk.size()) {
    for (const Tensor& root : roots) {
      roles_[Walk::id_of(root)].is_kept = !walk[Walk::id_of(root)].is_leaf;
    }
  }

  /// Keeping a held value spoils fusion, so it waits until work is seen to repeat. Then what a loop
  /// carries from step to step is kept all at once, so that every step has the same plan.
  void keep_held(std::size_t keep_bytes) {
    std::uint64_t repeated_evaluation = 0;
    for (const Visit& visit : walk_.visits()) {
      if (!visit.is_leaf)
        repeated_evaluation = std::max(repeated_evaluation, visit.node().computed_at);
    }
    if (keep_bytes == 0 && repeated_evaluation == 0) return;
    find_holders();
    for (NodeId id = 0; id < walk_.size(); ++id) {
      if (walk_[id].is_leaf) continue;
      const LazyNode& node = walk_[id].node();
      Role& role = roles_[id];
      role.follows_repeat = role.needs_repeat = node.computed_at != 0;
      for (const Tensor& operand : node.operands) {
        const Role& earlier = roles_[Walk::id_of(operand)];
        role.follows_repeat |= earlier.follows_repeat;
        role.needs_repeat |= earlier.needs_repeat && !earlier.is_kept;
      }
      if (role.holder == Holder::none || !is_computation(node.op) || ir::is_control(node.op))
        continue;
      const auto bytes = static_cast<std::size_t>(node.type.bytes().value());
      // The user may already have rebound a handle to the next step's value, which holds this one.
      const bool is_carried = role.holder == Holder::user || node.recorded_at < repeated_evaluation;
      role.is_kept |= role.needs_repeat || bytes <= keep_bytes ||
                      (is_carried && (role.follows_repeat || bytes <= trivial_bytes));
    }
  }

  /// An update may overwrite its base if nothing can see the base afterwards.
  void update_in_place() {
    if (count_pending([](const LazyNode& node) { return is_update(node.op); }) == 0) return;
    for (NodeId id = 0; id < walk_.size(); ++id) {
      if (!walk_[id].is_leaf && is_update(walk_[id].node().op)) {
        roles_[Walk::id_of(walk_[id].node().operands[0])].updater = id;
      }
    }
    const std::size_t fallible = count_pending(can_fail);
    for (NodeId id = 0; id < walk_.size(); ++id) {
      if (roles_[id].updater != ir::no_node && is_private_leaf(id)) offer_base(id, fallible);
    }
    offer_tables();
    find_visible();
    for (Role& role : roles_) {
      if (role.base != ir::no_node && roles_[role.base].stays_visible) role.base = ir::no_node;
    }
  }

  /// A bad index leaves a table with rows that no second run could undo. So all that is kept from
  /// a table must depend on every check in the run, and have no value if one fails. Gives the nodes
  /// to evaluate first, where others would bring further checks, as the next step's loss does.
  std::vector<Tensor> guard_tables() {
    const auto overwrites = [](const Role& role) {
      return role.updates_rows && role.base != ir::no_node;
    };
    if (std::ranges::none_of(roles_, overwrites)) return {};
    const std::optional<std::vector<Checks>> checks = find_checks(walk_);
    std::vector<bool> must_survive(walk_.size(), !checks);
    if (checks) {
      Checks all;
      Checks of_tables;
      for (NodeId id = 0; id < walk_.size(); ++id) {
        all |= (*checks)[id];
        if (overwrites(roles_[id])) of_tables |= (*checks)[id];
      }
      const auto is_ordered = [](const LazyNode& node) { return node.exchange != 0; };
      if (of_tables != all && count_pending(is_ordered) == 0)
        return kept_where([&](NodeId id) { return ((*checks)[id] & ~of_tables).none(); });
      for (NodeId id = walk_.size(); id-- > 0;) {
        if (roles_[id].is_kept && (*checks)[id] != all) must_survive[id] = true;
        if (walk_[id].is_leaf || !must_survive[id]) continue;
        for (const Tensor& operand : walk_[id].node().operands)
          must_survive[Walk::id_of(operand)] = true;
      }
    }
    for (Role& role : roles_) {
      if (overwrites(role) && must_survive[role.base]) role.base = ir::no_node;
    }
    return {};
  }

  std::vector<Kept> finish() const {
    const std::uint64_t evaluation = ++evaluation_count;
    std::vector<Kept> kept;
    for (NodeId id = 0; id < walk_.size(); ++id) {
      LazyNode& node = walk_[id].node();
      if (roles_[id].is_kept) {
        kept.push_back({id, roles_[id].base, roles_[id].updates_rows});
      } else if (!walk_[id].is_leaf && is_computation(node.op)) {
        node.computed_at = evaluation;
      }
    }
    return kept;
  }

 private:
  std::size_t count_pending(const auto& matches) const {
    return std::count_if(walk_.visits().begin(), walk_.visits().end(), [&](const Visit& visit) {
      return !visit.is_leaf && matches(visit.node());
    });
  }

  /// Whoever holds a view holds what it looks at.
  void find_holders() {
    for (NodeId id = walk_.size(); id-- > 0;) {
      const Visit& visit = walk_[id];
      Role& role = roles_[id];
      if (visit.is_leaf || role.is_kept) continue;
      if (visit.is_held()) {
        const bool by_user = visit.pointer->use_count() > visit.node().users;
        role.holder = std::max(role.holder, by_user ? Holder::user : Holder::other_graph);
      }
      if (is_computation(visit.node().op)) continue;
      for (const Tensor& operand : visit.node().operands) {
        Holder& holder = roles_[Walk::id_of(operand)].holder;
        holder = std::max(holder, role.holder);
      }
    }
  }

  bool is_private_leaf(NodeId id) const {
    const LazyNode& node = walk_[id].node();
    return walk_[id].is_leaf && !walk_[id].is_held() && node.op != Op::literal &&
           node.is_placed() && node.storage.use_count() == 1 && node.storage->is_writable();
  }

  /// Offers `base` to the last of a chain of updates that nothing else looks into.
  void offer_base(NodeId base, std::size_t fallible) {
    NodeId last = roles_[base].updater;
    std::size_t sums = accumulates(walk_[last].node()) ? 1 : 0;
    while (roles_[last].updater != ir::no_node && !roles_[last].is_kept &&
           walk_[last].pointer->use_count() == 1) {
      last = roles_[last].updater;
      sums += accumulates(walk_[last].node()) ? 1 : 0;
    }
    // A bad index leaves the base half written, and the graph may then be run again. That is
    // harmless if the updates can be repeated, or if they are all that could have failed.
    const bool is_repeatable = walk_[base].uses == 1 && (sums == 0 || sums == fallible);
    if (fallible > 0 && !is_repeatable) return;
    roles_[last].is_kept = true;
    roles_[last].base = base;
  }

  void offer_tables() {
    const std::vector<NodeId> updated = find_row_updates(walk_);
    for (NodeId id = 0; id < walk_.size(); ++id) {
      NodeId base = updated[id];
      if (base == ir::no_node || !roles_[id].is_kept) continue;
      while (updated[base] != ir::no_node && !roles_[base].is_kept) base = updated[base];
      if (!is_private_leaf(base) || roles_[base].updater != ir::no_node ||
          walk_[base].node().type.bytes().value() < least_table_bytes)
        continue;
      roles_[base].updater = id;
      roles_[id].base = base;
      roles_[id].updates_rows = true;
    }
  }

  std::vector<Tensor> kept_where(const auto& matches) const {
    std::vector<Tensor> tensors;
    for (NodeId id = 0; id < walk_.size(); ++id) {
      if (roles_[id].is_kept && matches(id)) tensors.push_back(walk_[id].tensor());
    }
    return tensors;
  }

  void find_visible() {
    for (NodeId id = walk_.size(); id-- > 0;) {
      const Visit& visit = walk_[id];
      Role& role = roles_[id];
      role.stays_visible |= visit.is_held();
      if (visit.is_leaf) continue;
      const bool shows_operands =
          role.is_kept ? visit.node().is_on_open_tape() : role.stays_visible;
      if (!shows_operands) continue;
      for (const Tensor& operand : visit.node().operands) {
        roles_[Walk::id_of(operand)].stays_visible = true;
      }
    }
  }

  const Walk& walk_;
  std::vector<Role> roles_;
};

}  // namespace

Retained choose_kept(const Walk& walk, std::span<const Tensor> roots, std::size_t keep_bytes) {
  Retention retention(walk, roots);
  retention.keep_held(keep_bytes);
  retention.update_in_place();
  if (std::vector<Tensor> earlier = retention.guard_tables(); !earlier.empty())
    return {.earlier = std::move(earlier)};
  return {.kept = retention.finish()};
}

}  // namespace sinter::frontend
