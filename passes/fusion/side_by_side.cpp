#include "passes/fusion/side_by_side.h"

#include <algorithm>
#include <map>

#include "passes/fusion/exchanges.h"
#include "passes/fusion/kernel_analysis.h"

namespace sinter::passes {
namespace {

/// Groups that run at the same time.
struct Bundle {
  std::vector<int> groups;
  bool is_open = false;
  bool has_leader = false;
  std::size_t arguments = 0;
  std::set<ir::NodeId> reads;
  std::set<ir::NodeId> writes;
  /// The values in whose place it writes.
  std::set<ir::NodeId> overwrites;

  bool must_follow(const Bundle& earlier) const {
    const auto meet = [](const std::set<ir::NodeId>& a, const std::set<ir::NodeId>& b) {
      return std::ranges::any_of(a, [&](ir::NodeId node) { return b.contains(node); });
    };
    return meet(reads, earlier.writes) || meet(overwrites, earlier.reads) ||
           meet(reads, earlier.overwrites);
  }

  bool has_room_for(const Bundle& other) const {
    constexpr std::size_t most_groups = 4;
    constexpr std::size_t most_arguments = 256;
    return is_open && (has_leader || other.has_leader) && groups.size() < most_groups &&
           arguments + other.arguments <= most_arguments;
  }

  void add(Bundle other) {
    groups.push_back(other.groups[0]);
    has_leader = has_leader || other.has_leader;
    arguments += other.arguments;
    reads.merge(other.reads);
    writes.merge(other.writes);
    overwrites.merge(other.overwrites);
  }
};

Bundle bundle_of(const FusedGroup& group, int number, const FusionRules& rules,
                 const std::map<ir::NodeId, ir::NodeId>& state_replaced_by) {
  constexpr int most_points = 1 << 17;
  Bundle bundle{.groups = {number}};
  for (const ir::NodeId node : group.reads()) bundle.reads.insert(node);
  for (const ir::NodeId node : group.writes()) {
    bundle.writes.insert(node);
    if (const auto state = state_replaced_by.find(node); state != state_replaced_by.end())
      bundle.overwrites.insert(state->second);
  }
  if (group.base) bundle.overwrites.insert(*group.base);
  const LoweredGroup& lowered = group.lowered;
  if (group.opaque || !group.definers.empty() || find_dot(lowered.kernel) != none) return bundle;
  const bool is_small = ir::known_at_most(lowered.points(0, lowered.kernel.axes()), most_points);
  const bool is_product = rules.is_vector_product(lowered);
  bundle.is_open = is_small || is_product;
  bundle.has_leader = is_product || (is_small && group.base && lowered.kernel.inner_axes == 0);
  bundle.arguments = lowered.buffers.size() + lowered.scalars.size();
  return bundle;
}

}  // namespace

void place_side_by_side(const ir::Graph& graph, const FusionRules& rules, Fusion& fusion) {
  constexpr std::ptrdiff_t most_passed = 4;
  const auto exchanges = [&](const FusedGroup& group) { return communicates(graph, group); };
  // The waits for collectives are placed already.
  if (!rules.shares_launches() || std::ranges::any_of(fusion.groups, exchanges)) return;
  std::map<ir::NodeId, ir::NodeId> state_replaced_by;
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    if (const std::optional<int>& state = graph.outputs[i].replaces)
      state_replaced_by[fusion.outputs[i]] = graph.inputs[*state].node;
  }

  std::vector<Bundle> bundles;
  for (int number = 0; number < std::ssize(fusion.groups); ++number) {
    Bundle own = bundle_of(fusion.groups[number], number, rules, state_replaced_by);
    Bundle* earliest = nullptr;
    for (auto other = bundles.rbegin();
         own.is_open && other != bundles.rend() && other - bundles.rbegin() < most_passed &&
         !own.must_follow(*other);
         ++other) {
      if (other->has_room_for(own)) earliest = &*other;
    }
    earliest != nullptr ? earliest->add(std::move(own)) : bundles.push_back(std::move(own));
  }

  std::vector<FusedGroup> groups;
  std::vector<int> place(fusion.groups.size());
  for (const Bundle& bundle : bundles) {
    for (const int number : bundle.groups) {
      place[number] = static_cast<int>(groups.size());
      groups.emplace_back(std::move(fusion.groups[number])).is_beside_next =
          number != bundle.groups.back();
    }
  }
  fusion.groups = std::move(groups);
  for (RefusedMerge& refusal : fusion.refusals) {
    std::tie(refusal.first_group, refusal.second_group) =
        std::minmax(place[refusal.first_group], place[refusal.second_group]);
  }
}

}  // namespace sinter::passes
