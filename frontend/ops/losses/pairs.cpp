#include <sinter/ops.h>

#include <cmath>
#include <numbers>

#include "frontend/ops/losses/combine.h"
#include "frontend/ops/nn/checks.h"
#include "frontend/ops/nn/normalization.h"
#include "frontend/ops/support/real_functions.h"
#include "graph/types/dtype.h"

// Losses that compare tensors of one shape.
namespace sinter {
namespace {

using namespace frontend;

/// Two tensors in the dtype to compute in, and the dtype of their loss.
struct Pair {
  Tensor first;
  Tensor second;
  DType dtype;
};

Pair paired(const Tensor& first, const Tensor& second) {
  if (first.shape() != second.shape()) {
    refuse("expected tensors of one shape, got {} and {}", first.shape(), second.shape());
  }
  const DType dtype = floating_result_dtype({strong(first), second});
  const DType wide = ir::compute_dtype(dtype);
  return {as_dtype(first, wide), as_dtype(second, wide), ir::part_dtype(dtype)};
}

/// `max(x, 0)`, with a gradient of 1 at 0.
Tensor hinge(const Tensor& x) {
  return where(x < 0, 0, x);
}

Tensor huber(const Tensor& difference, double delta) {
  const Tensor is_small = abs(difference) < delta;
  return where(is_small, 0.5 * square(where(is_small, difference, 0)),
               delta * (abs(difference) - 0.5 * delta));
}

/// The loss for the logarithms of the probability of yes, and of no.
Tensor binary_loss(const Tensor& log_yes, const Tensor& log_no, const Pair& pair,
                   const BinaryCrossEntropyOptions& options) {
  const auto weighted = [](const Tensor& x, const Tensor& weight) {
    if (!weight.is_defined()) return x;
    return x * broadcast(as_dtype(weight, x.dtype()), x.shape(), "a weight");
  };
  const Tensor& targets = pair.second;
  const Tensor losses = (targets - 1) * log_no - weighted(targets * log_yes, options.pos_weight);
  return combined(weighted(losses, options.weight), options.reduction, pair.dtype);
}

/// `variance` with the axes of `shape`.
Tensor variance_for(const Tensor& variance, const Shape& shape) {
  if (variance.rank() == 0) return variance;
  const bool lacks_last = variance.rank() == shape.rank() - 1;
  const Tensor whole = lacks_last ? expand_dims(variance, -1) : variance;
  int shared = lacks_last && shape[shape.rank() - 1] == 1 ? 1 : 0;
  bool fits = whole.rank() == shape.rank();
  for (int axis = 0; fits && axis < shape.rank(); ++axis) {
    if (whole.shape(axis) != shape[axis]) fits = whole.shape(axis) == 1 && ++shared == 1;
  }
  if (!fits) {
    refuse("expected a variance of {}, but for its last axis or one extent of 1, got {}", shape,
           variance.shape());
  }
  return lacks_last ? expand_dims(variance, -1) : variance;
}

}  // namespace

Tensor mse_loss(const Operand& prediction, const Operand& target, LossReduction reduction) {
  const OpCall call("mse_loss", prediction);
  const Pair pair = paired(prediction, target);
  return combined(square(pair.first - pair.second), reduction, pair.dtype);
}

Tensor l1_loss(const Operand& prediction, const Operand& target, LossReduction reduction) {
  const OpCall call("l1_loss", prediction);
  const Pair pair = paired(prediction, target);
  return combined(abs(pair.first - pair.second), reduction, pair.dtype);
}

Tensor huber_loss(const Operand& prediction, const Operand& target, double delta,
                  LossReduction reduction) {
  const OpCall call("huber_loss", prediction);
  if (!(delta > 0)) refuse("expected a delta above 0, got {}", delta);
  const Pair pair = paired(prediction, target);
  return combined(huber(pair.first - pair.second, delta), reduction, pair.dtype);
}

Tensor smooth_l1_loss(const Operand& prediction, const Operand& target, double beta,
                      LossReduction reduction) {
  const OpCall call("smooth_l1_loss", prediction);
  if (!(beta >= 0)) refuse("expected a beta of 0 or more, got {}", beta);
  if (beta == 0) return l1_loss(prediction, target, reduction);
  const Pair pair = paired(prediction, target);
  return combined(huber(pair.first - pair.second, beta) / beta, reduction, pair.dtype);
}

Tensor lp_loss(const Operand& prediction, const Operand& target, double p,
               LossReduction reduction) {
  const OpCall call("lp_loss", prediction);
  if (!(p > 0 && std::isfinite(p))) refuse("expected a finite p above 0, got {}", p);
  const Pair pair = paired(prediction, target);
  const Tensor size = abs(pair.first - pair.second);
  return combined(where(size == 0, 0, pow(where(size == 0, 1, size), p)), reduction, pair.dtype);
}

Tensor poisson_nll_loss(const Operand& prediction, const Operand& target,
                        const PoissonNllOptions& options) {
  const OpCall call("poisson_nll_loss", prediction);
  const auto [x, count, dtype] = paired(prediction, target);
  Tensor losses = options.log_input ? exp(x) - count * x : x - count * log(x + options.epsilon);
  if (options.full) {
    const Tensor n = where(count > 1, count, 1);
    losses = losses + where(count > 1, n * log(n) - n + 0.5 * log(2 * std::numbers::pi * n), 0);
  }
  return combined(losses, options.reduction, dtype);
}

Tensor gaussian_nll_loss(const Operand& prediction, const Operand& target, const Operand& variance,
                         const GaussianNllOptions& options) {
  const OpCall call("gaussian_nll_loss", prediction);
  const Pair pair = paired(prediction, target);
  const Tensor given = as_dtype(variance_for(variance, prediction.shape()), pair.first.dtype());
  const Tensor used =
      corrected(given, where(given < 0, not_a_number, maximum(given, options.epsilon)));
  const Tensor losses = 0.5 * (log(used) + square(pair.first - pair.second) / used);
  return combined(options.full ? losses + 0.5 * std::log(2 * std::numbers::pi) : losses,
                  options.reduction, pair.dtype);
}

Tensor binary_cross_entropy(const Operand& probabilities, const Operand& targets,
                            const BinaryCrossEntropyOptions& options) {
  const OpCall call("binary_cross_entropy", probabilities);
  constexpr double least_logarithm = -100;
  const Pair pair = paired(probabilities, targets);
  const Tensor& p = pair.first;
  // The logarithms never see 0, where their slope would make the gradient NaN.
  const Tensor is_never = (p >= 0) & (p <= std::exp(least_logarithm));
  const Tensor is_certain = p == 1;
  return binary_loss(where(is_never, least_logarithm, log(where(is_never, 1, p))),
                     where(is_certain, least_logarithm, log1p(-where(is_certain, 0, p))), pair,
                     options);
}

Tensor binary_cross_entropy_with_logits(const Operand& logits, const Operand& targets,
                                        const BinaryCrossEntropyOptions& options) {
  const OpCall call("binary_cross_entropy_with_logits", logits);
  const Pair pair = paired(logits, targets);
  const Tensor& x = pair.first;
  const Tensor is_negative = x < 0;
  const Tensor shortfall = log1p(exp(where(is_negative, x, -x)));
  return binary_loss(where(is_negative, x, 0) - shortfall, where(is_negative, 0, -x) - shortfall,
                     pair, options);
}

Tensor kl_div(const Operand& log_probabilities, const Operand& targets,
              const KlDivOptions& options) {
  const OpCall call("kl_div", log_probabilities);
  const Pair pair = paired(log_probabilities, targets);
  const Tensor shares = options.log_target ? exp(pair.second) : pair.second;
  const Tensor is_zero = shares == 0;
  const Tensor logarithms = options.log_target ? pair.second : log(where(is_zero, 1, shares));
  return combined(shares * where(is_zero, 0, logarithms - pair.first), options.reduction,
                  pair.dtype);
}

Tensor cosine_embedding_loss(const Operand& a, const Operand& b, const Operand& targets,
                             double margin, LossReduction reduction) {
  const OpCall call("cosine_embedding_loss", a);
  const Pair pair = paired(a, b);
  const auto squared_length = [](const Tensor& x) { return sum(x * x, -1) + 1e-12; };
  const Tensor cosine = sum(pair.first * pair.second, -1) /
                        sqrt(squared_length(pair.first) * squared_length(pair.second));
  check_parameter("target", targets, cosine.shape());
  const Tensor signs = as_dtype(targets, cosine.dtype());
  return combined(where(signs == 1, 1 - cosine, where(signs == -1, hinge(cosine - margin), 0)),
                  reduction, pair.dtype);
}

Tensor margin_ranking_loss(const Operand& a, const Operand& b, const Operand& targets,
                           double margin, LossReduction reduction) {
  const OpCall call("margin_ranking_loss", a);
  const Pair pair = paired(a, b);
  check_parameter("target", targets, a.shape());
  const Tensor signs = as_dtype(targets, pair.first.dtype());
  return combined(hinge(margin - signs * (pair.first - pair.second)), reduction, pair.dtype);
}

Tensor hinge_embedding_loss(const Operand& x, const Operand& targets, double margin,
                            LossReduction reduction) {
  const OpCall call("hinge_embedding_loss", x);
  const auto [distance, signs, dtype] = paired(x, targets);
  return combined(where(signs != -1, distance, 0) + where(signs != 1, hinge(margin - distance), 0),
                  reduction, dtype);
}

Tensor soft_margin_loss(const Operand& x, const Operand& targets, LossReduction reduction) {
  const OpCall call("soft_margin_loss", x);
  const Pair pair = paired(x, targets);
  return combined(softplus(-pair.first * pair.second), reduction, pair.dtype);
}

Tensor pairwise_distance(const Operand& a, const Operand& b,
                         const PairwiseDistanceOptions& options) {
  const OpCall call("pairwise_distance", a);
  const DType dtype = floating_result_dtype({strong(a), b});
  const DType wide = ir::compute_dtype(dtype);
  const Tensor norm =
      p_norm(as_dtype(a, wide) - as_dtype(b, wide) + options.epsilon, -1, options.p);
  return as_dtype(options.keep == KeepDims::no ? squeeze(norm, -1) : norm, dtype);
}

Tensor triplet_margin_loss(const Operand& anchor, const Operand& positive, const Operand& negative,
                           const TripletOptions& options) {
  const OpCall call("triplet_margin_loss", anchor);
  const auto distance = [&](const Tensor& from, const Tensor& to) {
    const Pair pair = paired(from, to);
    return pairwise_distance(pair.first, pair.second, {options.p, options.epsilon});
  };
  const Tensor near = distance(anchor, positive);
  Tensor far = distance(anchor, negative);
  if (options.swap) far = minimum(far, distance(positive, negative));
  return combined(hinge(near - far + options.margin), options.reduction,
                  floating_result_dtype({anchor, positive, negative}));
}

}  // namespace sinter
