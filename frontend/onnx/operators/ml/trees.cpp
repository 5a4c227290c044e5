#include <algorithm>
#include <cmath>
#include <set>

#include "frontend/onnx/operators/ml/forest.h"

namespace sinter::onnx::ml {
namespace {

using Branches = std::vector<Forest::Branch>;

constexpr const char* disputed = "ONNX Runtime and the specification disagree otherwise";

/// An attribute that has an integer for each of `count` things.
Integers column_of(const Node& node, const std::string& name, std::size_t count) {
  Integers values = node.integers(name);
  expect_count(values.size(), count, name);
  return values;
}

/// Each node's test, without its values, and without its successors.
Branches tests_of(const Node& node, const Numbers& values) {
  const Integers features = column_of(node, "nodes_featureids", values.size());
  Integers missing = node.integers("nodes_missing_value_tracks_true");
  missing.resize(values.size());
  Branches branches;
  branches.reserve(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    branches.push_back(
        {.feature = features[i], .values = {values[i]}, .holds_for_nan = missing[i] != 0});
  }
  return branches;
}

std::optional<Forest::Test> test_named(const std::string& mode) {
  constexpr std::array names{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                             "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  if (mode == "LEAF") return std::nullopt;
  const auto* found = std::ranges::find(names, mode);
  if (found == names.end()) fail("the mode \"{}\" is not supported", mode);
  return static_cast<Forest::Test>(found - names.begin());
}

/// The older operators list nodes and votes by their trees and their numbers in those. The
/// attributes of the votes start with `kind`.
Forest listed_forest(const Node& node, const std::string& kind, std::int64_t targets) {
  Branches branches = tests_of(node, numbers_of(node, "nodes_values"));
  const std::size_t count = branches.size();
  const Integers trees = column_of(node, "nodes_treeids", count);
  const Integers ids = column_of(node, "nodes_nodeids", count);
  std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> positions;
  std::set<std::int64_t> seen;
  Integers roots;
  for (std::int64_t i = 0; i < std::ssize(ids); ++i) {
    if (!positions.emplace(std::pair(trees[i], ids[i]), i).second)
      fail("the tree {} has the node {} twice", trees[i], ids[i]);
    if (seen.insert(trees[i]).second) roots.push_back(i);
  }
  const auto position = [&](std::int64_t tree, std::int64_t id) {
    const auto found = positions.find({tree, id});
    if (found == positions.end()) fail("the tree {} has no node {}", tree, id);
    return found->second;
  };
  const std::vector<std::string>& modes = node.attribute("nodes_modes").strings;
  expect_count(modes.size(), count, "nodes_modes");
  const Integers if_true = column_of(node, "nodes_truenodeids", count);
  const Integers if_false = column_of(node, "nodes_falsenodeids", count);
  for (std::size_t i = 0; i < count; ++i) {
    branches[i].test = test_named(modes[i]);
    if (!branches[i].test) continue;
    branches[i].if_true = position(trees[i], if_true[i]);
    branches[i].if_false = position(trees[i], if_false[i]);
  }
  const Numbers weights = numbers_of(node, kind + "_weights");
  const Integers voting_trees = column_of(node, kind + "_treeids", weights.size());
  const Integers leaves = column_of(node, kind + "_nodeids", weights.size());
  const Integers voted = column_of(node, kind + "_ids", weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i)
    branches[position(voting_trees[i], leaves[i])].votes.push_back({voted[i], weights[i]});
  return {node, branches, roots, targets};
}

Tensor plus_base(const Node& node, const Tensor& scores) {
  const Numbers base = numbers_of(node, "base_values");
  if (base.empty()) return scores;
  expect_count(base.size(), scores.shape(1).value(), "base_values");
  return scores + stored(node, base, {base.size()}, scores.dtype());
}

Tensor tree_regression(const Node& node) {
  using enum Forest::Aggregate;
  const auto aggregate = node.choice<Forest::Aggregate>(
      "aggregate_function", {{"SUM", sum}, {"AVERAGE", average}, {"MIN", min}, {"MAX", max}});
  const Forest forest = listed_forest(node, "target", node.integer("n_targets"));
  const Tensor scores = where(forest.has_votes(), plus_base(node, forest.scores(aggregate)), 0);
  return astype(regressed(scores, transform_of(node)), f32);
}

Values tree_classification(const Node& node) {
  const std::int64_t classes = std::ssize(labels_of(node));
  const Integers voted = node.integers("class_ids");
  if (classes == 2 && std::ranges::count(voted, 0) == std::ssize(voted)) {
    const Tensor score =
        plus_base(node, listed_forest(node, "class", 1).scores(Forest::Aggregate::sum));
    const bool is_probability = std::ranges::all_of(numbers_of(node, "class_weights"),
                                                    [](double weight) { return weight >= 0; });
    return {labelled(node, flatten(score) > (is_probability ? 0.5 : 0)),
            astype(for_both_classes(score, transform_of(node), is_probability), f32)};
  }
  if (classes == 2 &&
      (!numbers_of(node, "base_values").empty() || std::ranges::count(voted, 0) == 0)) {
    fail("of two classes, expected votes for the first alone, or for both and no base_values; {}",
         disputed);
  }
  const Forest forest = listed_forest(node, "class", classes);
  const Tensor scores = plus_base(node, forest.scores(Forest::Aggregate::sum));
  const Tensor standing = numbers_of(node, "base_values").empty()
                              ? where(forest.has_votes(), scores, -infinity)
                              : scores;
  return {labelled(node, argmax(standing, 1)),
          astype(transformed(scores, transform_of(node)), f32)};
}

template <class Enum>
Enum coded(double code, Enum last, std::string_view what) {
  if (!(code >= 0 && code <= static_cast<int>(last)))
    fail("the {} {} is not supported", what, code);
  return static_cast<Enum>(static_cast<int>(code));
}

/// Its leaves are a list of their own, and the sets of its `member` tests each end with a NaN.
Tensor linked_forest(const Node& node) {
  Branches branches = tests_of(node, numbers_of(node, "nodes_splits"));
  const std::size_t count = branches.size();
  const Numbers modes = numbers_of(node, "nodes_modes");
  expect_count(modes.size(), count, "nodes_modes");
  const Numbers members = numbers_of(node, "membership_values");
  auto rest = members.begin();
  for (std::size_t i = 0; i < count; ++i) {
    branches[i].test = coded(modes[i], Forest::Test::member, "mode");
    if (branches[i].test != Forest::Test::member) continue;
    const auto end = std::find_if(rest, members.end(), [](double x) { return std::isnan(x); });
    branches[i].values.assign(rest, end);
    rest = end == members.end() ? end : end + 1;
  }
  const Numbers weights = numbers_of(node, "leaf_weights");
  for (const auto& [side, successor] : {std::pair("true", &Forest::Branch::if_true),
                                        std::pair("false", &Forest::Branch::if_false)}) {
    const Integers ids = column_of(node, text("nodes_{}nodeids", side), count);
    const Integers is_leaf = column_of(node, text("nodes_{}leafs", side), count);
    for (std::size_t i = 0; i < count; ++i) {
      if (static_cast<std::uint64_t>(ids[i]) >= (is_leaf[i] != 0 ? weights.size() : count))
        fail("it has no {} {}", is_leaf[i] != 0 ? "leaf" : "node", ids[i]);
      branches[i].*successor = ids[i] + (is_leaf[i] != 0 ? std::ssize(modes) : 0);
    }
  }
  const Integers voted = column_of(node, "leaf_targetids", weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i)
    branches.push_back({.votes = {{voted[i], weights[i]}}});

  const auto code = [&](const char* name, std::int64_t otherwise, auto last) {
    return coded(static_cast<double>(node.integer(name, otherwise)), last, name);
  };
  const Transform transform = code("post_transform", 0, Transform::probit);
  if (transform == Transform::softmax || transform == Transform::logistic)
    fail("expected a post_transform other than 1 or 2; {}", disputed);
  const Forest forest(node, branches, node.integers("tree_roots"), node.integer("n_targets"));
  return astype(
      regressed(forest.scores(code("aggregate_function", 1, Forest::Aggregate::max)), transform),
      node[0].dtype());
}

}  // namespace

#define SINTER_LISTED_TREES                                                               \
  "base_values base_values_as_tensor nodes_falsenodeids nodes_featureids nodes_hitrates " \
  "nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids "   \
  "nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor post_transform "

Operators tree_operators() {
  return {
      {"TreeEnsemble", linked_forest,
       "aggregate_function leaf_targetids leaf_weights membership_values n_targets "
       "nodes_falseleafs nodes_falsenodeids nodes_featureids nodes_hitrates "
       "nodes_missing_value_tracks_true nodes_modes nodes_splits nodes_trueleafs nodes_truenodeids "
       "post_transform tree_roots"},
      {"TreeEnsembleClassifier", tree_classification,
       SINTER_LISTED_TREES "class_ids class_nodeids class_treeids class_weights "
                           "class_weights_as_tensor classlabels_int64s classlabels_strings"},
      {"TreeEnsembleRegressor", tree_regression,
       SINTER_LISTED_TREES "aggregate_function n_targets target_ids target_nodeids target_treeids "
                           "target_weights target_weights_as_tensor"},
  };
}

#undef SINTER_LISTED_TREES

}  // namespace sinter::onnx::ml
