#include "frontend/core/retention.h"

#include <algorithm>

#include "frontend/core/evaluate.h"

namespace sinter::frontend {
namespace {

using ir::NodeId;
using ir::Op;

/// Values as small as a step count cost nothing to keep.
constexpr std::size_t trivial_bytes = 64;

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
    find_visible();
    for (Role& role : roles_) {
      if (role.base != ir::no_node && roles_[role.base].stays_visible) role.base = ir::no_node;
    }
  }

  std::vector<Kept> finish() const {
    const std::uint64_t evaluation = ++evaluation_count;
    std::vector<Kept> kept;
    for (NodeId id = 0; id < walk_.size(); ++id) {
      LazyNode& node = walk_[id].node();
      if (roles_[id].is_kept) {
        kept.push_back({id, roles_[id].base});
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

std::vector<Kept> choose_kept(const Walk& walk, std::span<const Tensor> roots,
                              std::size_t keep_bytes) {
  Retention retention(walk, roots);
  retention.keep_held(keep_bytes);
  retention.update_in_place();
  return retention.finish();
}

}  // namespace sinter::frontend
