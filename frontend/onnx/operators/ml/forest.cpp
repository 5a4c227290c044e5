#include "frontend/onnx/operators/ml/forest.h"

#include <sinter/control_flow.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

namespace sinter::onnx::ml {
namespace {

using Branch = Forest::Branch;
using Test = Forest::Test;

/// No value is at least this.
constexpr double unreachable = std::numeric_limits<double>::quiet_NaN();
/// Few ways are as long as the longest, so further steps are a loop that ends with the last of
/// them.
constexpr std::int64_t most_unrolled_steps = 12;
constexpr std::int64_t steps_in_a_round = 3;
/// Of a table whose size is a product of two counts, and so may be far above that of the file.
constexpr std::int64_t most_entries = 1 << 26;

/// The nodes, as the steps read them.
class Table {
 public:
  struct Slot {
    std::int64_t column = 0;  ///< Twice the feature, plus 1 if that is negated.
    double threshold = unreachable;
    /// Of the successor for a test that fails. Negative for a leaf.
    std::int64_t next = -1;
    std::int64_t outcome = 0;
    std::int64_t depth = 0;
    /// The least and the greatest target that a leaf below votes for.
    std::int64_t first_target = std::numeric_limits<std::int64_t>::max();
    std::int64_t last_target = -1;
    bool always_votes = false;
  };

  Table(const std::vector<Branch>& branches, DType dtype)
      : branches_(branches),
        dtype_(dtype),
        converted_(branches.size()),
        is_open_(branches.size()) {}

  /// The slot for a tree. Those below it are added.
  Slot convert(std::int64_t root) {
    for (Integers pending{checked(root)}; !pending.empty();) {
      const std::int64_t at = pending.back();
      const Branch& branch = branches_[at];
      if (converted_[at]) {
        pending.pop_back();
      } else if (!branch.test || is_open_[at]) {
        converted_[at] = branch.test ? fork_for(branch) : leaf_for(branch);
      } else {
        is_open_[at] = true;
        for (const std::int64_t child : {branch.if_true, branch.if_false}) {
          if (is_open_[checked(child)] && !converted_[child]) fail("its trees have a cycle");
          pending.push_back(child);
        }
      }
    }
    return converted_[root].value();
  }

  std::vector<Slot> slots;
  std::map<std::vector<Forest::Vote>, std::int64_t> outcomes{{{}, 0}};

 private:
  std::int64_t checked(std::int64_t position) const {
    if (position < 0 || position >= std::ssize(branches_)) fail("its trees lack a node they name");
    return position;
  }

  Slot leaf_for(const Branch& branch) {
    Slot leaf{.outcome = outcomes.emplace(branch.votes, std::ssize(outcomes)).first->second,
              .always_votes = !branch.votes.empty()};
    for (const Forest::Vote& vote : branch.votes) {
      leaf.first_target = std::min(leaf.first_target, vote.target);
      leaf.last_target = std::max(leaf.last_target, vote.target);
    }
    return leaf;
  }

  Slot at_least(std::int64_t column, double threshold, const Slot& yes, const Slot& no) {
    slots.insert(slots.end(), {no, yes});
    return {column,
            threshold,
            std::ssize(slots) - 2,
            0,
            std::max(yes.depth, no.depth) + 1,
            std::min(yes.first_target, no.first_target),
            std::max(yes.last_target, no.last_target),
            yes.always_votes && no.always_votes};
  }

  Slot above(std::int64_t column, double threshold, const Slot& yes, const Slot& no) {
    const double next = dtype_ == f64 ? std::nextafter(threshold, infinity)
                                      : std::nextafter(static_cast<float>(threshold), HUGE_VALF);
    return at_least(column, threshold == infinity ? unreachable : next, yes, no);
  }

  /// A binary search through sorted values.
  Slot among(std::int64_t column, std::span<const double> values, const Slot& yes, const Slot& no) {
    if (values.empty()) return no;
    if (values.size() == 1)
      return at_least(column, values[0], at_least(column + 1, -values[0], yes, no), no);
    const std::size_t middle = values.size() / 2;
    const Slot lower = among(column, values.first(middle), yes, no);
    return at_least(column, values[middle], among(column, values.subspan(middle), yes, no), lower);
  }

  Slot fork_for(const Branch& branch) {
    const Slot yes = converted_[branch.if_true].value();
    const Slot no = converted_[branch.if_false].value();
    const Test test = branch.test.value();
    const std::int64_t column = 2 * branch.feature;
    Numbers values;
    for (const double value : branch.values) {
      if (!std::isnan(value)) values.push_back(ir::Scalar::of(value, dtype_).to_double());
    }
    std::ranges::sort(values);
    if (test == Test::unequal) return among(column, values, no, yes);
    if (test >= Test::equal || values.empty()) {
      const Slot search = among(column, values, yes, no);
      return branch.holds_for_nan ? at_least(column, -infinity, search, yes) : search;
    }
    // What a NaN satisfies is tested as the failure of its opposite.
    const bool is_opposite = branch.holds_for_nan;
    const bool is_negated = (test == Test::at_most || test == Test::below) != is_opposite;
    const bool is_strict = (test == Test::below || test == Test::above) != is_opposite;
    return (this->*(is_strict ? &Table::above : &Table::at_least))(
        column + (is_negated ? 1 : 0), is_negated ? -values[0] : values[0], is_opposite ? no : yes,
        is_opposite ? yes : no);
  }

  const std::vector<Branch>& branches_;
  DType dtype_;
  std::vector<std::optional<Slot>> converted_;
  std::vector<bool> is_open_;
};

/// The slots at which each row of `x` ends, [rows, trees]. The roots are the last slots.
Tensor descended(const Node& node, const Tensor& x, const std::vector<Table::Slot>& slots,
                 std::int64_t trees) {
  std::map<std::int64_t, std::int64_t> places;
  std::int64_t depth = 0;
  for (const Table::Slot& slot : slots) {
    if (slot.next >= 0) places[slot.column] = 0;
    depth = std::max(depth, slot.depth);
  }
  Integers features;
  Numbers signs;
  for (auto& [column, place] : places) {
    place = std::ssize(features);
    features.push_back(column / 2);
    signs.push_back(column % 2 == 0 ? 1 : -1);
  }
  // One word has a slot's column in its low bits, and its successor above them.
  const int shift = std::bit_width(features.size());
  const DType word = std::bit_width(slots.size()) + shift <= 32 ? u32 : i64;
  Integers words;
  Numbers thresholds;
  for (const Table::Slot& slot : slots) {
    words.push_back(slot.next < 0 ? std::ssize(words) << shift
                                  : slot.next << shift | places[slot.column]);
    thresholds.push_back(slot.threshold);
  }
  const std::int64_t first_root = std::ssize(slots) - trees;
  Tensor at = broadcast_to(astype(iota(trees) + first_root, word), {x.shape(0), trees});
  if (depth == 0) return at;

  const Tensor columns =
      take(x, tensor(features, node.device()), 1) * stored(node, signs, {signs.size()}, x.dtype());
  const Tensor links = tensor(words, {word, node.device()});
  const Tensor limits = stored(node, thresholds, {slots.size()}, x.dtype());
  const auto next = [&](const Tensor& link, const Tensor& limit) {
    const Tensor value = take_along_axis(columns, link & ((std::int64_t{1} << shift) - 1), 1);
    return (link >> shift) + astype(value >= limit, word);
  };
  const auto stepped = [&](Tensor now, std::int64_t steps) {
    for (; steps > 0; --steps) now = next(take(links, now, 0), take(limits, now, 0));
    return now;
  };
  at = next(expand_dims(narrow(links, 0, first_root, trees), 0),
            narrow(limits, 0, first_root, trees));
  at = stepped(at, std::min(depth, most_unrolled_steps) - 1);
  if (depth <= most_unrolled_steps) return at;
  return while_loop([&](const Tensor& now) { return any(take(links, now, 0) >> shift != now); },
                    [&](const Tensor& now) { return stepped(now, steps_in_a_round); }, at);
}

void check_branches(const std::vector<Branch>& branches, const Dim& features,
                    std::int64_t targets) {
  for (const Branch& branch : branches) {
    const std::int64_t limit = std::min<std::int64_t>(features.upper_bound(), 1 << 30);
    if (branch.test && (branch.feature < 0 || branch.feature >= limit))
      fail("expected one of {} features, got the feature {}", features, branch.feature);
    for (const Forest::Vote& vote : branch.votes) {
      if (vote.target < 0 || vote.target >= targets)
        fail("expected one of {} targets, got the target {}", targets, vote.target);
    }
  }
}

}  // namespace

Forest::Forest(const Node& node, const std::vector<Branch>& branches, const Integers& roots,
               std::int64_t targets)
    : node_(node),
      targets_(targets),
      trees_(std::ssize(roots)),
      dtype_(node[0].dtype() == f64 ? f64 : f32) {
  const Tensor x = astype(feature_rows(node), dtype_);
  if (roots.empty() || targets < 1) fail("expected at least one tree and one target");
  expect_at_most(targets, most_unrolled, "targets");
  check_branches(branches, x.shape(1), targets);
  Table table(branches, dtype_);
  std::vector<Table::Slot> tops;
  tops.reserve(roots.size());
  for (const std::int64_t root : roots) {
    const Table::Slot& top = tops.emplace_back(table.convert(root));
    if (top.first_target < top.last_target) width_ = targets;
  }
  std::vector<std::vector<Table::Slot>> groups(targets / width_);
  for (const Table::Slot& top : tops)
    groups[width_ > 1 ? 0 : std::max<std::int64_t>(top.last_target, 0)].push_back(top);
  const std::size_t longest = std::ranges::max(groups, {}, std::ranges::size).size();
  for (const std::size_t entries : {groups.size() * longest, table.outcomes.size() * width_})
    expect_at_most(static_cast<std::int64_t>(entries), most_entries, "places for votes");
  for (std::vector<Table::Slot>& group : groups) {
    votes_for_all_ = votes_for_all_ && std::ranges::any_of(group, &Table::Slot::always_votes);
    group.resize(longest);
    table.slots.insert(table.slots.end(), group.begin(), group.end());
  }
  outcomes_.resize(table.outcomes.size());
  for (const auto& [votes, index] : table.outcomes) {
    outcomes_[index] = votes;
    std::set<std::int64_t> voted;
    for (const Vote& vote : votes) voted.insert(vote.target);
    votes_for_all_ = votes_for_all_ && (votes.empty() || std::ssize(voted) == width_);
  }
  Integers outcomes;
  outcomes.reserve(table.slots.size());
  for (const Table::Slot& slot : table.slots) outcomes.push_back(slot.outcome);
  const Tensor ends =
      descended(node, x, table.slots, std::ssize(groups) * static_cast<std::int64_t>(longest));
  reached_ = reshape(take(tensor(outcomes, {u32, node.device()}), ends, 0),
                     {x.shape(0), groups.size(), longest});
}

Tensor Forest::votes(double absent, const std::function<double(double, double)>& combine) const {
  Numbers table(outcomes_.size() * width_, absent);
  for (std::size_t i = 0; i < outcomes_.size(); ++i) {
    for (const Vote& vote : outcomes_[i]) {
      double& entry = table[i * width_ + vote.target % width_];
      entry = combine(entry, vote.weight);
    }
  }
  return take(stored(node_, table, {outcomes_.size(), width_}, dtype_), reached_, 0);
}

Tensor Forest::scores(Aggregate aggregate) const {
  const Shape shape{reached_.shape(0), targets_};
  if (aggregate == Aggregate::sum || aggregate == Aggregate::average) {
    const Tensor total = reshape(sum(votes(0, std::plus()), 2), shape);
    return aggregate == Aggregate::sum ? total : total / trees_;
  }
  const Tensor extreme =
      aggregate == Aggregate::min
          ? min(votes(infinity, [](double a, double b) { return std::min(a, b); }), 2)
          : max(votes(-infinity, [](double a, double b) { return std::max(a, b); }), 2);
  return where(has_votes(), reshape(extreme, shape), 0);
}

Tensor Forest::has_votes() const {
  if (votes_for_all_) return tensor(true);
  return reshape(any(votes(0, [](double, double) { return 1; }), 2), {reached_.shape(0), targets_});
}

}  // namespace sinter::onnx::ml
