// Finds a product, steps that each change one score, a softmax, and another product.

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/support/fail.h"
#include "graph/types/dtype.h"
#include "graph/types/symbolic.h"
#include "passes/constants.h"
#include "passes/fusion/lower.h"
#include "passes/named/attention.h"
#include "passes/raise/softmax.h"
#include "passes/raise/spellings.h"

namespace sinter::passes::raising {
namespace {

using ir::no_node;
using ir::NodeId;
using ir::Op;
using Role = Attention::Role;
using Blind = Attention::Blind;

/// Bounds each search here.
constexpr int most_steps = 24;

/// One elementwise node between the products, and which of its operands carries the scores on.
struct Step {
  NodeId node = no_node;
  int side = 0;
};

/// An operand of a product, without what only scales, moves or converts it.
struct Factor {
  NodeId node = no_node;
  bool is_transposed = false;  ///< The node has its positions last.
  std::vector<Step> scalings = {};
  Dim repeats = 1;  ///< How many heads each of its own was repeated for.
};

struct Pattern {
  std::array<Factor, 3> factors;
  std::vector<Step> before;  ///< From the first product to the softmax.
  std::vector<Step> after;
  Shape scores;
  Dim group = 1;
  DType dtype = f32;
  Blind blind = Blind::nan;
};

Dim from_end(const Shape& shape, int place) {
  return shape[shape.size() - place];
}

bool is_float_cast(const ir::Graph& graph, const ir::Node& node) {
  return node.op == Op::cast && is_floating(graph[node.operands[0]].type.dtype);
}

/// Whether a reshape or a broadcast leaves the last `count` axes as they are.
bool keeps_last(const ir::Graph& graph, const ir::Node& node, int count) {
  const Shape& from = graph[node.operands[0]].type.shape;
  const Shape& to = node.type.shape;
  if (from.rank() < count || to.rank() < count) return false;
  return std::equal(from.end() - count, from.end(), to.end() - count);
}

bool is_one_number(const ir::Graph& graph, NodeId id) {
  return graph[unrepeated(graph, id)].type.shape.elements() == 1;
}

class AttentionMatcher {
 public:
  AttentionMatcher(const Source& source, NodeId product)
      : source_(source), graph_(source.graph()), product_(product) {}

  std::optional<Pattern> match() {
    const std::optional<Softmax> softmax = find_softmax(graph_[product_].operands[0], most_steps);
    if (!softmax) return std::nullopt;
    if (softmax->allows_blind_rows && pattern_.blind == Blind::nan) pattern_.blind = Blind::zeros;
    if (!find_product(softmax->scores, most_steps)) return std::nullopt;
    if (!has_known_order()) return refuse("its scores pass through tanh after a mask or a bias");
    if (!is_private()) return refuse("its scores or weights have another use");
    const Nodes& operands = graph_[first_].operands;
    pattern_.factors = {factor(operands[0], false, true), factor(operands[1], true, true),
                        factor(graph_[product_].operands[1], false, false)};
    if (!find_group()) return refuse("its products have other batches than its softmax");
    if (!choose_dtype())
      return refuse("its scores are rounded to a narrower type than its operands");
    return pattern_;
  }

 private:
  std::nullopt_t refuse(const char* reason) const {
    return source_.refuse(product_, text("it looks like attention, but {}", reason));
  }

  NodeId behind_conversions(NodeId id) const {
    while (is_float_cast(graph_, graph_[id]) ||
           (graph_[id].op == Op::reshape && keeps_last(graph_, graph_[id], 1)))
      id = graph_[id].operands[0];
    return id;
  }

  /// Goes back through dropout and whatever else multiplies the weights.
  std::optional<Softmax> find_softmax(NodeId id, int steps) {
    id = behind_conversions(id);
    const ir::Node& node = graph_[id];
    if (const std::optional<Softmax> softmax = match_softmax(graph_, id)) {
      pattern_.scores = node.type.shape;
      return node.type.shape.rank() >= 2 ? softmax : std::nullopt;
    }
    if (node.op == Op::select && constant_of(graph_, node.operands[1]) == 0) {
      // Exporters write where(isnan(x), 0, x) for the queries that see no key.
      const ir::Node& test = graph_[node.operands[0]];
      if (test.op == Op::not_equal && test.operands == Nodes(2, node.operands[2])) {
        const std::optional<Softmax> softmax = find_softmax(node.operands[2], 0);
        if (softmax) pattern_.blind = Blind::zeros_for_any_nan;
        return softmax;
      }
    }
    for (int side = 0; steps > 0 && side < std::ssize(node.operands); ++side) {
      const bool scales = node.op == Op::multiply || (node.op == Op::divide && side == 0);
      const bool drops =
          node.op == Op::select && side > 0 && constant_of(graph_, node.operands[3 - side]) == 0;
      if (!scales && !drops) continue;
      // Each level halves what is left, since both sides of a product may have to be tried.
      if (const std::optional<Softmax> softmax = find_softmax(node.operands[side], steps / 2)) {
        pattern_.after.push_back({id, side});
        return softmax;
      }
    }
    return std::nullopt;
  }

  bool find_product(NodeId id, int steps) {
    id = behind_conversions(id);
    const ir::Node& node = graph_[id];
    if (node.op == Op::matmul) first_ = id;
    if (node.op == Op::matmul || steps == 0 || !tried_.insert(id).second)
      return node.op == Op::matmul;
    for (int side = 0; side < std::ssize(node.operands); ++side) {
      const bool passes = node.op == Op::add || node.op == Op::multiply || node.op == Op::tanh ||
                          ((node.op == Op::subtract || node.op == Op::divide) && side == 0) ||
                          (node.op == Op::select && side > 0);
      if (passes && find_product(node.operands[side], steps - 1)) {
        pattern_.before.push_back({id, side});
        return true;
      }
    }
    return false;
  }

  bool has_known_order() const {
    bool only_scaled = true;
    for (const Step& step : pattern_.before) {
      const Op op = graph_[step.node].op;
      if (op == Op::tanh && !only_scaled) return false;
      only_scaled = only_scaled && (op == Op::multiply || op == Op::divide);
    }
    return true;
  }

  /// Whether all that follows from the first product ends in the second, by the road that was
  /// found.
  bool is_private() {
    constexpr std::size_t most_nodes = 256;
    inner_ = {first_};
    for (Nodes pending{first_}; !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      for (const NodeId user : source_.users(id)) {
        if (user > product_ || inner_.size() > most_nodes) return false;
        if (user != product_ && inner_.insert(user).second) pending.push_back(user);
      }
    }
    for (const Step& step : join(pattern_.before, pattern_.after)) {
      const Nodes& operands = graph_[step.node].operands;
      if (std::ranges::count_if(operands, [&](NodeId id) { return inner_.contains(id); }) != 1)
        return false;
    }
    return !inner_.contains(graph_[product_].operands[1]);
  }

  Factor factor(NodeId id, bool is_transposed, bool may_be_scaled) const {
    Factor best{id, is_transposed};
    Factor found = best;
    std::size_t narrowest = size_of(graph_[id].type.dtype);
    DType narrow = graph_[id].type.dtype;
    for (int step = 0; step < most_steps; ++step) {
      const ir::Node& node = graph_[found.node];
      int side = 0;
      if (may_be_scaled && (node.op == Op::multiply || node.op == Op::divide)) {
        if (node.op == Op::multiply && !is_one_number(graph_, node.operands[1])) side = 1;
        // Neither a library nor the named gradient takes a scale that is a weight.
        const NodeId scale = node.operands[1 - side];
        if (!is_one_number(graph_, scale) || is_buffer_input(graph_, unrepeated(graph_, scale)))
          break;
        found.scalings.push_back({found.node, side});
      } else if (is_transposition(node)) {
        found.is_transposed = !found.is_transposed;
      } else if (!is_float_cast(graph_, node) &&
                 !(node.op == Op::reshape && keeps_last(graph_, node, 2))) {
        break;
      }
      found.node = node.operands[side];
      // Going behind a conversion that rounds would undo it.
      const DType dtype = graph_[found.node].type.dtype;
      if (size_of(dtype) < narrowest) narrowest = size_of(narrow = dtype);
      if (dtype == narrow) best = found;
    }
    return best;
  }

  /// The heads that `factor` is a repetition of, as exporters write heads that share their keys.
  std::optional<Factor> unrepeated_heads(Factor factor) const {
    const ir::Node& node = graph_[factor.node];
    if (node.op != Op::broadcast || !keeps_last(graph_, node, 2) || node.type.shape.rank() < 3)
      return std::nullopt;
    factor.node = node.operands[0];
    factor.repeats = from_end(node.type.shape, 3);
    const Shape& from = graph_[factor.node].type.shape;
    const bool fits = (from.rank() == 2 || from_end(from, 3) == 1) &&
                      from.elements() * factor.repeats == node.type.shape.elements();
    return fits ? std::optional(factor) : std::nullopt;
  }

  bool find_group() {
    const Shape& scores = pattern_.scores;
    const Shape& first = graph_[first_].type.shape;
    const Dim heads = scores.rank() > 2 ? from_end(scores, 3) : 1;
    const auto quotient = [](const Dim& a, const Dim& b) {
      return a == b ? Dim(1) : b == 0 ? std::optional<Dim>() : ir::exact_quotient(a, b);
    };
    const std::optional<Dim> group = quotient(from_end(first, 2), from_end(scores, 2));
    if (from_end(first, 2) != from_end(graph_[product_].type.shape, 2) || !group ||
        !quotient(heads, *group))
      return false;
    pattern_.group = *group;
    const std::optional<Factor> keys = unrepeated_heads(pattern_.factors[1]);
    const std::optional<Factor> values = unrepeated_heads(pattern_.factors[2]);
    if (keys && values && keys->repeats == values->repeats &&
        quotient(heads, *group * keys->repeats)) {
      pattern_.group = *group * keys->repeats;
      pattern_.factors[1] = *keys;
      pattern_.factors[2] = *values;
    }
    return true;
  }

  /// The named operation keeps more bits than a spelling in halves does, but none that an explicit
  /// cast of wider operands takes away.
  bool choose_dtype() {
    std::set<DType> given;
    for (const Factor& factor : pattern_.factors) given.insert(graph_[factor.node].type.dtype);
    const DType wide = ir::compute_dtype(graph_[product_].type.dtype);
    const auto fits = [&](NodeId id) {
      const DType dtype = graph_[id].type.dtype;
      return !is_floating(dtype) || dtype == wide || (ir::is_half(dtype) && given.contains(dtype));
    };
    const bool is_narrow = given.size() == 1 && ir::compute_dtype(*given.begin()) == wide &&
                           source_.ends_as(product_, *given.begin());
    pattern_.dtype = is_narrow ? *given.begin() : wide;
    return std::ranges::all_of(inner_, fits);
  }

  const Source& source_;
  const ir::Graph& graph_;
  NodeId product_;
  NodeId first_ = no_node;
  std::set<NodeId> tried_;
  std::set<NodeId> inner_;
  Pattern pattern_;
};

/// Folds the steps of a pattern into the operands of the named operation.
class PatternWriter {
 public:
  PatternWriter(const ir::Graph& source, const Pattern& pattern, Builder& builder,
                std::span<const NodeId> renamed)
      : source_(source),
        pattern_(pattern),
        builder_(builder),
        renamed_(renamed),
        wide_(ir::compute_dtype(pattern.dtype)) {}

  NodeId write(NodeId product) {
    attention_.how.blind = pattern_.blind;
    for (const Role role : {Role::query, Role::key, Role::value}) add_factor(role);
    for (const Step& step : pattern_.before) take_score_step(step);
    for (const Step& step : pattern_.after) take_weight_step(step);
    for (const Role role : {Role::scale, Role::cap}) {
      if (!attention_.has(role) && (role == Role::scale || is_capped_))
        attention_[role] = number(1);
    }
    const NodeId output = add_attention(builder_, attention_, Attention::Part::output);
    const ir::TensorType& type = source_[product].type;
    return builder_.cast(builder_.reshape(output, type.shape), type.dtype);
  }

 private:
  NodeId number(double value) { return builder_.full({wide_, {}}, value); }

  /// Operand `index` of a step, in the least shape that broadcasts to the scores.
  NodeId beside(const Step& step, int index) {
    NodeId id = source_[step.node].operands[index];
    if (is_one_number(source_, id)) {
      id = builder_.reshape(renamed_[unrepeated(source_, id)], {});
    } else if (source_[id].type.shape == pattern_.scores) {
      id = renamed_[unrepeated(source_, id)];
    } else {
      id = builder_.reshape(renamed_[id], pattern_.scores);
    }
    return builder_.dtype(id) == boolean ? id : builder_.cast(id, wide_);
  }

  /// A factor that is absent counts as 1.
  void scale(Role role, const Step& step) {
    const Op op = source_[step.node].op;
    const NodeId by = beside(step, 1 - step.side);
    if (!attention_.has(role) && op == Op::multiply) {
      attention_[role] = by;
    } else {
      attention_[role] =
          builder_.elementwise(op, {attention_.has(role) ? attention_[role] : number(1), by});
    }
  }

  void add_factor(Role role) {
    const Factor& factor = pattern_.factors[static_cast<std::size_t>(role)];
    for (const Step& step : factor.scalings) scale(Role::scale, step);
    NodeId node = renamed_[factor.node];
    if (factor.is_transposed) node = builder_.transposed(node);
    Shape shape = pattern_.scores;
    if (role != Role::query) {
      shape[shape.size() - 2] = from_end(shape, 1);
      if (shape.rank() > 2) shape[shape.size() - 3] = from_end(shape, 3) / pattern_.group;
    }
    shape[shape.size() - 1] = from_end(builder_.shape(node), 1);
    attention_[role] = builder_.reshape(builder_.cast(node, pattern_.dtype), shape);
  }

  void take_score_step(const Step& step) {
    const Op op = source_[step.node].op;
    if (op == Op::select) return add_mask(step);
    if (op == Op::tanh) {
      is_capped_ = true;
      return;
    }
    const NodeId other = beside(step, 1 - step.side);
    const bool scales = op == Op::multiply || op == Op::divide;
    if (scales) scale(is_capped_ ? Role::cap : Role::scale, step);
    if (attention_.has(Role::bias)) {
      attention_[Role::bias] = builder_.elementwise(op, {attention_[Role::bias], other});
    } else if (!scales) {
      attention_[Role::bias] = op == Op::add ? other : builder_.add(Op::negate, {other});
    }
    // No bias brings a hidden score back.
    if (attention_.has(Role::fill) && (scales || !hides(attention_[Role::fill])))
      attention_[Role::fill] = builder_.elementwise(op, {attention_[Role::fill], other});
  }

  bool hides(NodeId fill) const {
    const std::optional<double> value = constant_of(builder_.graph(), fill);
    return value && std::isinf(*value) && *value < 0;
  }

  NodeId condition_of(const Step& step) {
    const NodeId condition = beside(step, 0);
    return step.side == 1 ? condition : builder_.add(Op::bitwise_not, {condition});
  }

  void add_mask(const Step& step) {
    const NodeId shows = condition_of(step);
    const NodeId fill = beside(step, 3 - step.side);
    if (!attention_.has(Role::mask)) {
      attention_[Role::mask] = shows;
      attention_[Role::fill] = fill;
      return;
    }
    attention_[Role::mask] = builder_.elementwise(Op::bitwise_and, {attention_[Role::mask], shows});
    if (!hides(fill) || !hides(attention_[Role::fill]))
      attention_[Role::fill] =
          builder_.elementwise(Op::select, {shows, attention_[Role::fill], fill});
  }

  void take_weight_step(const Step& step) {
    if (source_[step.node].op != Op::select) return scale(Role::kept, step);
    const NodeId so_far = attention_.has(Role::kept) ? attention_[Role::kept] : number(1);
    const NodeId condition = beside(step, 0);
    attention_[Role::kept] =
        builder_.elementwise(Op::select, step.side == 1 ? Nodes{condition, so_far, number(0)}
                                                        : Nodes{condition, number(0), so_far});
  }

  const ir::Graph& source_;
  const Pattern& pattern_;
  Builder& builder_;
  std::span<const NodeId> renamed_;
  DType wide_;
  Attention attention_;
  bool is_capped_ = false;
};

}  // namespace

std::optional<Raised> match_attention(const Source& source, NodeId id) {
  if (source[id].op != Op::matmul || !is_floating(source[id].type.dtype)) return std::nullopt;
  std::optional<Pattern> pattern = AttentionMatcher(source, id).match();
  if (!pattern) return std::nullopt;
  return [&source, id, found = std::move(*pattern)](Builder& builder,
                                                    std::span<const NodeId> renamed) {
    return PatternWriter(source.graph(), found, builder, renamed).write(id);
  };
}

}  // namespace sinter::passes::raising
