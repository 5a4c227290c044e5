#include <algorithm>
#include <bit>
#include <limits>

#include "graph/infer_type.h"
#include "passes/autodiff/autodiff.h"
#include "passes/claims/attention_pattern.h"
#include "passes/claims/claimer.h"

namespace sinter::passes::claims {
namespace {

using ir::no_node;
using ir::NodeId;
using ir::Op;
using Blind = AttentionPattern::Blind;

constexpr double hidden = -std::numeric_limits<double>::infinity();
const std::vector<int> heads_and_positions_swapped{0, 2, 1, 3};

struct Sizes {
  std::int64_t batch = 1;
  std::int64_t heads = 1;
  std::int64_t key_heads = 1;
  std::int64_t queries = 0;
  std::int64_t keys = 0;
  std::int64_t width = 0;

  Shape of_scores() const { return {batch, heads, queries, keys}; }
  Shape of_factor(std::size_t factor) const {
    return factor == 0 ? Shape{batch, heads, queries, width} : Shape{batch, key_heads, keys, width};
  }
};

/// cuDNN compiles a routine for each set of sizes, so they must be fixed, and large enough to pay.
std::optional<Sizes> sizes_of(const ir::Graph& graph, const AttentionPattern& pattern,
                              NodeId product) {
  constexpr std::int64_t least_scores = 1 << 16;
  constexpr std::int64_t least_positions = 16;
  constexpr std::int64_t widest = 128;
  const Shape& shape = pattern.shape;
  const Shape& left = graph[graph[pattern.scores].operands[0]].type.shape;
  const Shape& result = graph[product].type.shape;
  if (!shape.elements().is_constant() || !left.elements().is_constant() ||
      !result.elements().is_constant() || shape.elements().value() < least_scores)
    return std::nullopt;
  const std::size_t rank = shape.size();
  Sizes sizes{.heads = rank > 2 ? shape[rank - 3].value() : 1,
              .queries = shape[rank - 2].value(),
              .keys = shape[rank - 1].value(),
              .width = left[left.size() - 1].value()};
  sizes.batch = shape.elements().value() / (sizes.heads * sizes.queries * sizes.keys);
  const std::int64_t rows = left[left.size() - 2].value();
  if (rows % sizes.queries != 0 || sizes.heads % (rows / sizes.queries) != 0) return std::nullopt;
  sizes.key_heads = sizes.heads / (rows / sizes.queries);
  const bool fits = result[result.size() - 1] == sizes.width && sizes.width % 8 == 0 &&
                    sizes.width <= widest &&
                    std::min(sizes.queries, sizes.keys) >= least_positions &&
                    std::max(sizes.batch, sizes.heads) < 1 << 16;
  return fits ? std::optional(sizes) : std::nullopt;
}

ir::Body attention_body(std::span<const ir::TensorType> types, const Sizes& sizes,
                        const ir::Claim& claim, bool gives_totals) {
  BodyBuilder body;
  Nodes inputs = body.inputs(types);
  for (NodeId& input : inputs) input = body.cast(input, f32);
  const Shape shape = sizes.of_scores();
  const Shape column{sizes.batch, sizes.heads, sizes.queries, 1};
  const auto by_key_head = [&](NodeId rows, std::int64_t columns) {
    return body.reshape(rows, {sizes.batch, sizes.key_heads,
                               sizes.heads / sizes.key_heads * sizes.queries, columns});
  };
  const auto with = [&](Op op, NodeId a, NodeId b) {
    return body.add(op, {a, body.broadcast(b, shape)});
  };
  NodeId scores =
      body.add(Op::matmul, {by_key_head(inputs[0], sizes.width), transposed(body, inputs[1])});
  scores = with(Op::multiply, body.reshape(scores, shape),
                body.full({f32, {}}, std::bit_cast<float>(claim.scale)));
  if (claim.has_bias) scores = with(Op::add, scores, inputs[3]);
  if (claim.is_causal) {
    const NodeId is_seen =
        body.add(Op::less_equal, {body.positions(shape, 3), body.positions(shape, 2)});
    scores = body.add(Op::select, {is_seen, scores, body.full({f32, shape}, hidden)});
  }
  const NodeId peak = body.add(
      Op::stop_gradient, {body.reshape(body.reduce(ir::Reduction::max, scores, {3}), column)});
  const NodeId terms = body.add(Op::exp, {with(Op::subtract, scores, peak)});
  const NodeId total = body.reshape(body.reduce(ir::Reduction::sum, terms, {3}), column);
  const NodeId mixed =
      body.add(Op::matmul, {by_key_head(with(Op::divide, terms, total), sizes.keys), inputs[2]});
  Nodes outputs{
      body.cast(body.permute(body.reshape(mixed, sizes.of_factor(0)), heads_and_positions_swapped),
                types[0].dtype)};
  if (gives_totals) outputs.push_back(body.add(Op::add, {peak, body.add(Op::log, {total})}));
  return body.finish(outputs);
}

/// `forward` gives no totals.
ir::Body gradient_body(const ir::Graph& forward, std::span<const ir::TensorType> types) {
  BodyBuilder body;
  const Nodes inputs = body.inputs(types);
  Nodes arguments = part_of(inputs, 0, forward.inputs.size());
  arguments.push_back(body.permute(inputs[inputs.size() - 2], heads_and_positions_swapped));
  Nodes gradients = part_of(inline_body(body, vjp(forward, std::array{0, 1, 2}), arguments), 1);
  for (NodeId& gradient : gradients) gradient = body.permute(gradient, heads_and_positions_swapped);
  return body.finish(gradients);
}

/// What `node` repeats, as [batch or 1, heads or 1, queries or 1, keys or 1].
NodeId unrepeated(Builder& builder, NodeId node, const Shape& whole, const Sizes& sizes) {
  const ir::Node repeat = builder.graph()[node];
  if (repeat.op == Op::broadcast && repeat.type.shape == whole && whole.rank() <= 4) {
    Shape shape = builder.shape(repeat.operands[0]);
    while (shape.rank() < 4) shape.insert(0, 1);
    return builder.reshape(repeat.operands[0], shape);
  }
  return builder.reshape(node, sizes.of_scores());
}

/// All biases and masks as one bias, in which a hidden score is -inf.
NodeId joined_bias(Claimer& claimer, Builder& builder, const AttentionPattern& pattern,
                   const Sizes& sizes, DType dtype) {
  Nodes terms;
  for (const NodeId bias : pattern.biases)
    terms.push_back(
        unrepeated(builder, claimer.narrowed(builder, bias, dtype), pattern.shape, sizes));
  const auto add_mask = [&](NodeId mask, bool shows) {
    const ir::TensorType type{dtype, builder.shape(mask)};
    terms.push_back(builder.add(Op::select, {mask, builder.full(type, shows ? 0 : hidden),
                                             builder.full(type, shows ? hidden : 0)}));
  };
  for (const auto& [mask, shows] : pattern.masks)
    add_mask(unrepeated(builder, mask, pattern.shape, sizes), shows);
  Shape shape{1, 1, sizes.queries, sizes.keys};
  if (!pattern.causal_masks.empty())
    add_mask(
        builder.add(Op::less_equal, {builder.positions(shape, 3), builder.positions(shape, 2)}),
        true);
  for (const NodeId term : terms) {
    for (const int axis : {0, 1}) shape[axis] = max(shape[axis], builder.shape(term)[axis]);
  }
  NodeId sum = builder.broadcast(terms[0], shape);
  for (const NodeId term : part_of(terms, 1))
    sum = builder.add(Op::add, {sum, builder.broadcast(term, shape)});
  return sum;
}

class Writer {
 public:
  Writer(Claimer& claimer, const AttentionPattern& pattern, const Sizes& sizes, DType dtype,
         NodeId product)
      : claimer_(claimer),
        builder_(claimer.builder_at(product)),
        pattern_(pattern),
        sizes_(sizes),
        dtype_(dtype),
        claim_{.routine = ir::Claim::Routine::attention,
               .is_causal = !pattern.causal_masks.empty(),
               .has_bias = !pattern.biases.empty() || !pattern.masks.empty(),
               .scale = std::bit_cast<std::uint32_t>(static_cast<float>(pattern.scale))} {
    for (const auto& [node, is_transposed] : pattern.factors) {
      const NodeId narrow = claimer.narrowed(builder_, node, dtype);
      operands_.push_back(builder_.reshape(is_transposed ? transposed(builder_, narrow) : narrow,
                                           sizes.of_factor(operands_.size())));
    }
    if (claim_.has_bias) add_bias();
  }

  void replace_result(NodeId product, bool has_gradients) {
    const bool hides_nan = pattern_.blind == Blind::zeros_for_any_nan;
    results_ = add_claim(
        builder_, operands_,
        attention_body(types_of(operands_), sizes_, claim_, has_gradients || hides_nan), claim_);
    if (hides_nan) {
      const NodeId size = builder_.add(Op::abs, {results_[1]});
      const NodeId is_finite =
          builder_.add(Op::less, {size, builder_.full(builder_.type(size), -hidden)});
      const NodeId is_bad = builder_.add(Op::bitwise_not, {is_finite});
      is_blind_ =
          is_blind_ == no_node
              ? is_bad
              : builder_.add(Op::bitwise_or,
                             {builder_.broadcast(is_blind_, builder_.shape(is_bad)), is_bad});
    }
    replace(product, unless_blind(results_[0]), /*is_transposed=*/false);
  }

  void replace_gradients(const Claimer::Gradients& gradients) {
    const ir::Body forward =
        attention_body(types_of(operands_), sizes_, claim_, /*gives_totals=*/false);
    const NodeId given = builder_.reshape(claimer_.narrowed(builder_, gradients.cotangent, dtype_),
                                          sizes_.of_factor(0));
    const Nodes operands = join(
        operands_, Nodes{swapped(results_[0]), swapped(unless_blind(swapped(given))), results_[1]});
    claim_.routine = ir::Claim::Routine::attention_gradient;
    const Nodes results =
        add_claim(builder_, operands, gradient_body(*forward, types_of(operands)), claim_);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (gradients.of_input[i] != no_node)
        replace(gradients.of_input[i], results[i], pattern_.factors[i].is_transposed);
    }
  }

 private:
  std::vector<ir::TensorType> types_of(const Nodes& nodes) const {
    std::vector<ir::TensorType> types;
    types.reserve(nodes.size());
    for (const NodeId node : nodes) types.push_back(builder_.type(node));
    return types;
  }

  NodeId swapped(NodeId node) { return builder_.permute(node, heads_and_positions_swapped); }

  /// cuDNN is given finite numbers only, and we put right the queries that see no key.
  void add_bias() {
    const NodeId bias = joined_bias(claimer_, builder_, pattern_, sizes_, dtype_);
    claim_.is_causal = false;
    Shape column = builder_.shape(bias);
    column[3] = 1;
    const NodeId peak = builder_.reshape(builder_.reduce(ir::Reduction::max, bias, {3}), column);
    is_blind_ = builder_.add(Op::equal, {peak, builder_.full({dtype_, column}, hidden)});
    // A power of two stays exact when it is turned into one of base 2.
    const double lowest = dtype_ == f16 ? -65504 : -0x1p100;
    operands_.push_back(
        builder_.add(Op::maximum, {bias, builder_.full(builder_.type(bias), lowest)}));
  }

  /// `rows` has the positions before the heads.
  NodeId unless_blind(NodeId rows) {
    if (is_blind_ == no_node) return rows;
    const ir::TensorType type = builder_.type(rows);
    const double given =
        pattern_.blind == Blind::nan ? std::numeric_limits<double>::quiet_NaN() : 0;
    return builder_.add(Op::select, {builder_.broadcast(swapped(is_blind_), type.shape),
                                     builder_.full(type, given), rows});
  }

  void replace(NodeId old, NodeId result, bool is_transposed) {
    const NodeId matrices = is_transposed ? transposed(builder_, swapped(result)) : swapped(result);
    claimer_.replace(
        old, builder_.cast(builder_.reshape(matrices, builder_.shape(old)), builder_.dtype(old)));
  }

  Claimer& claimer_;
  Builder builder_;
  const AttentionPattern& pattern_;
  Sizes sizes_;
  DType dtype_;
  ir::Claim claim_;
  Nodes operands_;
  Nodes results_;
  NodeId is_blind_ = no_node;
};

}  // namespace

void claim_attention(Claimer& claimer, NodeId product) {
  const std::optional<DType> dtype = claimer.half_type_of(claimer.graph()[product].operands[1]);
  if (!dtype) return;
  const std::optional<AttentionPattern> pattern = match_attention(claimer.graph(), product);
  if (!pattern) return;
  const std::optional<Sizes> sizes = sizes_of(claimer.graph(), *pattern, product);
  Nodes inputs;
  for (const AttentionPattern::Factor& factor : pattern->factors) inputs.push_back(factor.node);
  Nodes others = join(pattern->biases, pattern->causal_masks);
  for (const AttentionPattern::Mask& mask : pattern->masks) others.push_back(mask.node);
  const auto is_half = [&](NodeId node) { return claimer.half_type_of(node) == dtype; };
  const bool has_bias = others.size() > pattern->causal_masks.size();
  if (!sizes || !std::ranges::all_of(join(inputs, pattern->biases), is_half) ||
      !claimer.ends_as(product, *dtype) || (has_bias && sizes->keys % 8 != 0))
    return;

  const Claimer::Gradients gradients =
      claimer.find_gradients(product, inputs, others, pattern->scores);
  const bool has_gradients = gradients.cotangent != no_node;
  // With a bias, cuDNN's gradient takes whole tiles only.
  constexpr int tile = 64;
  if (gradients.is_shared ||
      (has_gradients &&
       (!is_half(gradients.cotangent) || pattern->blind == Blind::zeros_for_any_nan ||
        (has_bias && (sizes->queries % tile != 0 || sizes->keys % tile != 0)))))
    return;
  Writer writer(claimer, *pattern, *sizes, *dtype, product);
  writer.replace_result(product, has_gradients);
  if (has_gradients) writer.replace_gradients(gradients);
}

}  // namespace sinter::passes::claims
