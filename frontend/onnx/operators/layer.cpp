#include <sinter/linalg.h>

#include "frontend/onnx/operators/support.h"
#include "frontend/ops/nn/normalization.h"

namespace sinter::onnx {
namespace {

double epsilon_of(const Node& node) {
  return node.number("epsilon", 1e-5);
}

Tensor gemm(const Node& node) {
  with_rank(node[1], 2, 2);
  const auto operand = [&](std::size_t index, const char* flag) {
    return node.flag(flag) && node[index].rank() > 1 ? swapaxes(node[index], -1, -2) : node[index];
  };
  const auto scaled = [&](const Tensor& x, const char* name) {
    return node.number(name, 1) == 1 ? x : x * node.number(name, 1);
  };
  Tensor result = scaled(matrix_product(node, operand(0, "transA"), operand(1, "transB")), "alpha");
  if (node.has_input(2) && node.number("beta", 1) != 0) {
    const Tensors terms = broadcastable(node, {result, scaled(node[2], "beta")});
    result = terms[0] + terms[1];
  }
  return astype(result, node[0].dtype());
}

/// The lookup fuses into the sum, so no token's matrix is ever stored.
Tensor grouped_product(const Node& node) {
  const Tensor x = with_rank(node[0], 2, 2);
  const Tensor groups = with_extent(node, with_rank(node[2], 2, 2), 0, x.shape(0));
  const Tensor chosen = take(with_rank(node[1], 3, 3), groups, 0);
  const Tensor by_column = node.flag("transB") ? chosen : swapaxes(chosen, 2, 3);
  if (by_column.shape(3) != x.shape(1))
    fail("cannot multiply {} by weights of {}", x.shape(), node[1].shape());
  Tensor result = sum(in_full(reshape(x, {x.shape(0), 1, 1, x.shape(1)})) * in_full(by_column), 3);
  if (node.has_input(3)) result = result + take(with_rank(node[3], 2, 2), groups, 0);
  return astype(result, x.dtype());
}

/// The first input, with as many channels as the second has elements.
Tensor with_channels(const Node& node) {
  return node[0].rank() < 2 ? node[0] : with_extent(node, node[0], 1, node[1].shape().elements());
}

Values batch_normalized(const Node& node) {
  if (node.integer("spatial", 1) == 0) fail("statistics for each position are not supported");
  if (!node.flag("training_mode")) {
    return {batch_norm(with_channels(node), node[3], node[4], node[1], node[2], epsilon_of(node))};
  }
  const BatchNormalized batch =
      batch_norm_training(with_channels(node), node[1], node[2], epsilon_of(node));
  const double momentum = node.number("momentum", 0.9);
  const auto blended = [&](const Tensor& before, const Tensor& now) {
    return astype(before * momentum + now * (1 - momentum), before.dtype());
  };
  return {batch.output, blended(node[3], batch.mean), blended(node[4], batch.variance)};
}

std::vector<int> normalized_axes(const Node& node) {
  return axis_range(node.axis(node[0].rank(), -1), node[0].rank());
}

Values layer_normalized(const Node& node) {
  const Tensors given = broadcastable(node, {node[0], node[1], node[node.has_input(2) ? 2 : 1]});
  const std::vector<int> axes = normalized_axes(node);
  const Tensor result = frontend::layer_normalized(
      given[0], axes, given[1], node.has_input(2) ? given[2] : Tensor(), epsilon_of(node));
  if (!node.wants_output(1) && !node.wants_output(2)) return {result};
  const frontend::Standardized normal = frontend::standardized(given[0], axes, epsilon_of(node));
  const DType stash = node.dtype("stash_type", f32);
  return {result, astype(normal.mean, stash),
          astype(rsqrt(normal.variance + epsilon_of(node)), stash)};
}

Tensor rms_normalized(const Node& node) {
  const Tensors given = broadcastable(node, {node[0], node[1]});
  const std::vector<int> axes = normalized_axes(node);
  if (given[0].dtype() == given[1].dtype())
    return frontend::rms_normalized(given[0], axes, given[1], epsilon_of(node));
  return astype(frontend::rms_normalized(in_full(given[0]), axes, {}, epsilon_of(node)) * given[1],
                given[1].dtype());
}

Tensor group_normalized(const Node& node) {
  const std::int64_t groups = positive(node, "num_groups");
  // Before opset 21 there was one scale and one bias for each group.
  const auto for_channels = [&](const Tensor& x) {
    return node.opset() < 21 && x.shape(0) == groups ? repeat(x, node[0].shape(1) / groups, 0) : x;
  };
  const Tensor scale = for_channels(node[1]);
  return group_norm(with_extent(node, node[0], 1, scale.shape(0)), groups, scale,
                    for_channels(node[2]), epsilon_of(node));
}

Tensor locally_normalized(const Node& node) {
  // A window of even size reaches further up in ONNX, and further down in `local_response_norm`.
  const LocalResponseOptions options{node.number("alpha", 1e-4), node.number("beta", 0.75),
                                     node.number("bias", 1)};
  return flip(local_response_norm(flip(node[0], 1), positive(node, "size"), options), 1);
}

Tensor unit_vectors(const Node& node) {
  const Tensor norm = linalg::vector_norm(node[0], node.axis(node[0].rank(), -1), keep_dims,
                                          {static_cast<double>(node.integer("p", 2))});
  return node[0] / where(norm == 0, 1, norm);
}

Tensor standardized(const Node& node) {
  const Tensor x = in_full(node[0]);
  std::vector<int> axes = resolve_axes(node.integers("axes", {0, 2, 3}), x.rank());
  if (axes.empty()) axes = axis_range(0, x.rank());
  return astype((x - mean(x, axes, keep_dims)) /
                    (sqrt(var(x, axes, keep_dims)) + node.number("epsilon", 1e-9)),
                node[0].dtype());
}

Tensor contracted(const Node& node) {
  std::string equation = node.string("equation");
  std::erase(equation, ' ');
  Tensors operands = node.tensors();
  // The axes that each letter names. Those of "..." go by their distance from its end.
  std::map<int, std::vector<std::pair<Tensor*, int>>> axes;
  std::string_view rest = std::string_view(equation).substr(0, equation.find("->"));
  for (Tensor& operand : operands) {
    const std::string_view term = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(term.size() + 1, rest.size()));
    const int length = std::ssize(term);
    const int before = static_cast<int>(std::min(term.find("..."), term.size()));
    const int after = operand.rank() - std::max(length - before - 3, 0);
    for (int axis = 0; axis < operand.rank(); ++axis) {
      const int label = axis < before  ? term[axis]
                        : axis < after ? axis - after
                                       : term[length - operand.rank() + axis];
      if (operand.shape(axis) != 1) axes[label].emplace_back(&operand, axis);
    }
  }
  for (const auto& [label, places] : axes) {
    Dim common = places[0].first->shape(places[0].second);
    for (const auto& [x, axis] : places) common = common_extent(common, x->shape(axis));
    for (const auto& [x, axis] : places) *x = with_extent(node, *x, axis, common);
  }
  return astype(einsum(equation, operands), node[0].dtype());
}

Tensor likelihood_loss(const Node& node, const Tensor& log_probabilities) {
  using enum LossReduction;
  const auto reduction =
      node.choice<LossReduction>("reduction", {{"mean", mean}, {"sum", sum}, {"none", none}});
  Shape places = with_rank(log_probabilities, 2, 16).shape();
  places.erase(1);
  return nll_loss(
      node.has_input(2) ? with_extent(node, log_probabilities, 1, node[2].shape(0))
                        : log_probabilities,
      with_extents(node, node[1], places),
      {1, reduction, node.optional(2),
       node.has("ignore_index") ? std::optional(node.integer("ignore_index")) : std::nullopt});
}

Values softmax_loss(const Node& node) {
  const Tensor log_probabilities = log_softmax(node[0], 1);
  return {likelihood_loss(node, log_probabilities), log_probabilities};
}

}  // namespace

Tensor matrix_product(const Node& node, const Tensor& a, const Tensor& b) {
  const int inner = with_rank(b, 1, 16).rank() == 1 ? -1 : -2;
  const Dim depth = common_extent(with_rank(a, 1, 16).shape(-1), b.shape(inner));
  const Tensors both =
      broadcastable(node, {with_extent(node, a, -1, depth), with_extent(node, b, inner, depth)}, 2);
  return matmul(both[0], both[1]);
}

Operators layer_operators() {
  return {
      {"BatchNormalization", batch_normalized, "epsilon momentum spatial training_mode"},
      {"Det", linalg::det},
      {"Einsum", contracted, "equation"},
      {"Gemm", gemm, "alpha beta transA transB"},
      {"GroupNormalization", group_normalized, "epsilon num_groups stash_type"},
      {"GroupedMatMul", grouped_product, "transB"},
      {"InstanceNormalization",
       +[](const Node& n) { return instance_norm(with_channels(n), n[1], n[2], epsilon_of(n)); },
       "epsilon"},
      {"LRN", locally_normalized, "alpha beta bias size"},
      {"LayerNormalization", layer_normalized, "axis epsilon stash_type"},
      {"LpNormalization", unit_vectors, "axis p"},
      {"MatMul", +[](const Node& n) { return matrix_product(n, n[0], n[1]); }},
      {"MeanVarianceNormalization", standardized, "axes epsilon"},
      {"NegativeLogLikelihoodLoss", +[](const Node& n) { return likelihood_loss(n, n[0]); },
       "ignore_index reduction"},
      {"RMSNormalization", rms_normalized, "axis epsilon stash_type"},
      // ONNX Runtime's name for it, which is in the default domain.
      {"SimplifiedLayerNormalization", rms_normalized, "axis epsilon stash_type"},
      {"SoftmaxCrossEntropyLoss", softmax_loss, "ignore_index reduction"},
  };
}

}  // namespace sinter::onnx
