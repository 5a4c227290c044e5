#pragma once

#include "frontend/onnx/operators/ml/support.h"

namespace sinter::onnx::ml {

/// Decision trees, all of which step down together.
///
/// Each test becomes `column >= threshold`, where a column is a feature or its negation. A NaN
/// fails every test, so the sign decides where it goes. The two successors of a node lie side by
/// side, and a leaf is its own successor. One step is then three lookups and no branch.
class Forest {
 public:
  /// In the order of the codes that `TreeEnsemble` gives them.
  enum class Test : std::uint8_t { at_most, below, at_least, above, equal, unequal, member };
  enum class Aggregate : std::uint8_t { average, sum, min, max };

  struct Vote {
    std::int64_t target = 0;
    double weight = 0;
    friend auto operator<=>(const Vote&, const Vote&) = default;
  };
  /// A node as a file has it. Without a test it is a leaf.
  struct Branch {
    std::optional<Test> test = std::nullopt;
    std::int64_t feature = 0;
    Numbers values = {};  ///< One, but for `member`.
    bool holds_for_nan = false;
    std::int64_t if_true = 0;  ///< Positions among the branches.
    std::int64_t if_false = 0;
    std::vector<Vote> votes = {};
  };

  /// Records the way of each row of the node's input to a leaf of each tree.
  Forest(const Node& node, const std::vector<Branch>& branches, const Integers& roots,
         std::int64_t targets);

  /// [rows, targets], in f32, or in f64 for such an input. A target without votes gets 0.
  Tensor scores(Aggregate aggregate) const;
  /// Booleans that broadcast to that shape.
  Tensor has_votes() const;

 private:
  /// [rows, groups, trees, width], with `absent` for a vote that is not there.
  Tensor votes(double absent, const std::function<double(double, double)>& combine) const;

  const Node& node_;
  std::int64_t targets_;
  std::int64_t trees_;
  DType dtype_;
  /// If each tree votes for one target, each target has a group of trees. Otherwise there is one
  /// group, and a leaf has a place for each target.
  std::int64_t width_ = 1;
  bool votes_for_all_ = true;
  /// The distinct lists of votes, and which of them each row reaches: [rows, groups, trees].
  std::vector<std::vector<Vote>> outcomes_;
  Tensor reached_;
};

}  // namespace sinter::onnx::ml
