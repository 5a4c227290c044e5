#include "passes/claims/attention_pattern.h"

#include <cmath>

#include "passes/claims/claimer.h"
#include "passes/softmax.h"

namespace sinter::passes::claims {
namespace {

using ir::no_node;
using ir::NodeId;
using ir::Op;

/// Bounds each recursion here.
constexpr int most_steps = 12;

/// `offset + row * i + column * j` at position (i, j) of the last two axes.
struct Affine {
  double row = 0;
  double column = 0;
  double offset = 0;

  Affine plus(const Affine& other, double sign) const {
    return {row + sign * other.row, column + sign * other.column, offset + sign * other.offset};
  }
};

std::optional<Affine> affine_form(const ir::Graph& graph, NodeId id, int steps = most_steps) {
  if (const std::optional<double> value = constant_of(graph, id)) return Affine{0, 0, *value};
  const ir::Node& node = graph[id];
  if (steps == 0 || (node.type.dtype != i64 && node.type.dtype != i32)) return std::nullopt;
  if (node.op == Op::iota) return Affine{0, 1, 0};
  if (node.operands.empty()) return std::nullopt;
  const std::optional<Affine> first = affine_form(graph, node.operands[0], steps - 1);
  if (!first || node.op == Op::broadcast || node.op == Op::cast) return first;
  if (node.op == Op::add || node.op == Op::subtract) {
    const std::optional<Affine> second = affine_form(graph, node.operands[1], steps - 1);
    return second ? std::optional(first->plus(*second, node.op == Op::add ? 1 : -1)) : std::nullopt;
  }
  const Shape& source = graph[node.operands[0]].type.shape;
  const Shape& shape = node.type.shape;
  if (node.op != Op::reshape || source.empty() || shape.empty() ||
      source[source.size() - 1] != source.elements())
    return std::nullopt;
  if (shape[shape.size() - 1] == source.elements()) return Affine{0, first->column, first->offset};
  if (shape.rank() > 1 && shape[shape.size() - 2] == source.elements())
    return Affine{first->column, 0, first->offset};
  return std::nullopt;
}

/// Whether the mask is `shows` just where the column is at most the row.
bool is_causal(const ir::Graph& graph, NodeId id, bool shows) {
  const auto last_two = [&](NodeId node) {
    const Shape& shape = graph[node].type.shape;
    return shape.rank() < 2 ? Shape() : Shape{shape[shape.size() - 2], shape[shape.size() - 1]};
  };
  const Shape square = last_two(id);
  while (!graph[id].operands.empty() && last_two(graph[id].operands[0]) == square) {
    const ir::Node& node = graph[id];
    if (node.op == Op::select) {
      const std::optional<double> then = constant_of(graph, node.operands[1]);
      if (!then || node.type.dtype != boolean || constant_of(graph, node.operands[2]) != 1 - *then)
        return false;
      shows = shows == (*then == 1);
    } else if (node.op == Op::bitwise_not) {
      shows = !shows;
    } else if (node.op != Op::broadcast && node.op != Op::reshape) {
      break;
    }
    id = node.operands[0];
  }
  const ir::Node& test = graph[id];
  if ((test.op != Op::less && test.op != Op::less_equal) || square.empty() ||
      square[0] != square[1] || !is_integer(graph[test.operands[0]].type.dtype))
    return false;
  const std::optional<Affine> left = affine_form(graph, test.operands[0]);
  const std::optional<Affine> right = affine_form(graph, test.operands[1]);
  if (!left || !right) return false;
  // It is true where this is at most 0.
  Affine excess = left->plus(*right, -1).plus({0, 0, test.op == Op::less ? 1.0 : 0.0}, 1);
  if (!shows) excess = Affine{0, 0, 1}.plus(excess, -1);
  return excess.row == -1 && excess.column == 1 && excess.offset == 0;
}

class Matcher {
 public:
  explicit Matcher(const ir::Graph& graph) : graph_(graph) {}

  std::optional<AttentionPattern> match(NodeId product) const {
    AttentionPattern pattern;
    NodeId weights = behind_conversions(graph_[product].operands[0]);
    const NodeId kept = without_nan(weights);
    if (kept != no_node) weights = behind_conversions(kept);
    const std::optional<Softmax> softmax = match_softmax(graph_, weights, Casts::skip);
    if (!softmax) return std::nullopt;
    pattern.shape = graph_[weights].type.shape;
    pattern.blind = kept != no_node              ? AttentionPattern::Blind::zeros_for_any_nan
                    : softmax->allows_blind_rows ? AttentionPattern::Blind::zeros
                                                 : AttentionPattern::Blind::nan;
    if (pattern.shape.rank() < 2 || !follow_scores(softmax->scores, pattern, most_steps) ||
        graph_[pattern.scores].type.shape != graph_[graph_[product].operands[0]].type.shape)
      return std::nullopt;
    const Nodes& factors = graph_[pattern.scores].operands;
    pattern.factors[0] = factor(factors[0], /*is_transposed=*/false, &pattern.scale);
    pattern.factors[1] = factor(factors[1], /*is_transposed=*/true, &pattern.scale);
    pattern.factors[2] = factor(graph_[product].operands[1], /*is_transposed=*/false, nullptr);
    return std::isnormal(static_cast<float>(pattern.scale)) && pattern.scale > 0
               ? std::optional(pattern)
               : std::nullopt;
  }

 private:
  bool only_converts(const ir::Node& node) const {
    if (node.op != Op::cast && node.op != Op::reshape) return false;
    const ir::TensorType& source = graph_[node.operands[0]].type;
    const Shape& shape = node.type.shape;
    return is_floating(source.dtype) && !source.shape.empty() && !shape.empty() &&
           source.shape[source.shape.size() - 1] == shape[shape.size() - 1];
  }

  NodeId behind_conversions(NodeId id) const {
    while (only_converts(graph_[id])) id = graph_[id].operands[0];
    return id;
  }

  /// The x of where(isnan(x), 0, x), as exporters write it for queries that see no key.
  NodeId without_nan(NodeId id) const {
    const ir::Node& node = graph_[id];
    if (node.op != Op::select || constant_of(graph_, node.operands[1]) != 0) return no_node;
    const ir::Node& test = graph_[node.operands[0]];
    return test.op == Op::not_equal && test.operands == Nodes(2, node.operands[2])
               ? node.operands[2]
               : no_node;
  }

  /// The operand that `node` multiplies by a constant, which then goes into `scale`.
  NodeId scaled(const ir::Node& node, double& scale) const {
    for (const int side : {1, 0}) {
      if (node.op != Op::multiply && (node.op != Op::divide || side == 0)) break;
      if (const std::optional<double> value = constant_of(graph_, node.operands[side])) {
        scale = node.op == Op::multiply ? scale * *value : scale / *value;
        return node.operands[1 - side];
      }
    }
    return no_node;
  }

  AttentionPattern::Factor factor(NodeId id, bool is_transposed, double* scale) const {
    while (true) {
      const NodeId unscaled = scale != nullptr ? scaled(graph_[id], *scale) : no_node;
      if (unscaled == no_node && !is_transposition(graph_[id])) return {id, is_transposed};
      is_transposed = is_transposed != (unscaled == no_node);
      id = unscaled != no_node ? unscaled : graph_[id].operands[0];
    }
  }

  bool add_mask(const ir::Node& node, int seen, AttentionPattern& pattern) const {
    // Beside any score that is seen, one this low has a weight of 0.
    constexpr double low_enough = -1e9;
    const std::optional<double> hidden = constant_of(graph_, node.operands[3 - seen]);
    if (!hidden || !(*hidden <= low_enough)) return false;
    const Shape& shape = node.type.shape;
    if (shape.rank() > 1 && shape[shape.size() - 2] == pattern.shape[pattern.shape.size() - 2] &&
        is_causal(graph_, node.operands[0], seen == 1)) {
      pattern.causal_masks.push_back(node.operands[0]);
      return true;
    }
    pattern.masks.push_back({node.operands[0], seen == 1});
    return std::isinf(*hidden);
  }

  /// Goes back from the softmax to the product. `pattern` is unchanged if that fails.
  bool follow_scores(NodeId id, AttentionPattern& pattern, int steps) const {
    id = behind_conversions(id);
    const ir::Node& node = graph_[id];
    if (node.op == Op::matmul) pattern.scores = id;
    if (node.op == Op::matmul || steps == 0) return node.op == Op::matmul;
    for (int side = 0; side < 2; ++side) {
      AttentionPattern tried = pattern;
      NodeId source = side == 0 ? scaled(node, tried.scale) : no_node;
      // Whatever is scaled with the scores would need scaling too.
      if (node.op == Op::add && pattern.scale == 1) {
        source = node.operands[side];
        tried.biases.push_back(node.operands[1 - side]);
      } else if (node.op == Op::select && pattern.scale == 1 && add_mask(node, side + 1, tried)) {
        source = node.operands[side + 1];
      }
      if (source != no_node && follow_scores(source, tried, steps - 1)) {
        pattern = std::move(tried);
        return true;
      }
    }
    return false;
  }

  const ir::Graph& graph_;
};

}  // namespace

std::optional<AttentionPattern> match_attention(const ir::Graph& graph, NodeId product) {
  return Matcher(graph).match(product);
}

}  // namespace sinter::passes::claims
