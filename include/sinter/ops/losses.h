#pragma once

#include <sinter/ops/axes.h>
#include <sinter/tensor.h>

#include <cstdint>
#include <optional>

/// Loss functions. A prediction and its target have one shape: they do not broadcast, since [n, 1]
/// against [n] would give a plausible, wrong loss. Half types are computed in f32 and rounded once.
namespace sinter {

/// How the losses of single elements are combined.
enum class LossReduction : std::uint8_t {
  mean,
  sum,
  none,
  batch_mean,  ///< The sum, divided by the extent of the first axis.
};

/// The squared and the absolute difference.
SINTER_API Tensor mse_loss(const Operand& prediction, const Operand& target,
                           LossReduction reduction = LossReduction::mean);
SINTER_API Tensor l1_loss(const Operand& prediction, const Operand& target,
                          LossReduction reduction = LossReduction::mean);
/// Half the squared difference up to `delta`, and a straight line from there on.
SINTER_API Tensor huber_loss(const Operand& prediction, const Operand& target, double delta = 1,
                             LossReduction reduction = LossReduction::mean);
/// `huber_loss` divided by `beta`; `l1_loss` if that is 0.
SINTER_API Tensor smooth_l1_loss(const Operand& prediction, const Operand& target, double beta = 1,
                                 LossReduction reduction = LossReduction::mean);
/// `abs(prediction - target)^p`, for a `p` above 0. Where the two are equal, the gradient is 0.
SINTER_API Tensor lp_loss(const Operand& prediction, const Operand& target, double p = 2,
                          LossReduction reduction = LossReduction::mean);

struct PoissonNllOptions {
  /// The prediction is the logarithm of the rate. Otherwise `epsilon` is added to it in its own.
  bool log_input = true;
  /// Adds Stirling's approximation of `log(target!)`.
  bool full = false;
  double epsilon = 1e-8;
  LossReduction reduction = LossReduction::mean;
};
/// `rate - target * log(rate)`.
SINTER_API Tensor poisson_nll_loss(const Operand& prediction, const Operand& target,
                                   const PoissonNllOptions& options = {});

struct GaussianNllOptions {
  /// Adds the constant, `log(2 * pi) / 2`.
  bool full = false;
  /// A smaller variance counts as this, and keeps its gradient.
  double epsilon = 1e-6;
  LossReduction reduction = LossReduction::mean;
};
/// `(log(variance) + (prediction - target)^2 / variance) / 2`, or NaN for a negative variance. That
/// is a number, or has the shape of `prediction`, but for its last axis or for one extent of 1.
SINTER_API Tensor gaussian_nll_loss(const Operand& prediction, const Operand& target,
                                    const Operand& variance,
                                    const GaussianNllOptions& options = {});

struct CrossEntropyOptions {
  /// The axis of the logits that runs over the classes.
  int axis = -1;
  LossReduction reduction = LossReduction::mean;
  /// One for each class. With class numbers, a mean divides by the sum of the targets' weights.
  Tensor weight = {};
  /// A class number whose samples have no loss, and do not count in a mean.
  std::optional<std::int64_t> ignore_index = std::nullopt;
  /// The share of each target that is spread evenly over all classes.
  double label_smoothing = 0;
};
/// `targets` are class numbers, shaped as `logits` without the class axis, or probabilities, shaped
/// as `logits`. A class number that is negative or too large is an error, unless it is ignored.
SINTER_API Tensor cross_entropy(const Operand& logits, const Operand& targets,
                                const CrossEntropyOptions& options = {});

/// These mean what they do for `cross_entropy`.
struct NllOptions {
  int axis = -1;
  LossReduction reduction = LossReduction::mean;
  Tensor weight = {};
  std::optional<std::int64_t> ignore_index = std::nullopt;
};
/// Minus the entry of `log_probabilities` that each class number names.
SINTER_API Tensor nll_loss(const Operand& log_probabilities, const Operand& targets,
                           const NllOptions& options = {});

struct BinaryCrossEntropyOptions {
  LossReduction reduction = LossReduction::mean;
  /// Multiplies the losses, to whose shape it broadcasts.
  Tensor weight = {};
  /// The same for the part of each loss that is due to a positive target.
  Tensor pos_weight = {};
};
/// No logarithm goes below -100, so probabilities of 0 and 1 give finite losses.
SINTER_API Tensor binary_cross_entropy(const Operand& probabilities, const Operand& targets,
                                       const BinaryCrossEntropyOptions& options = {});
SINTER_API Tensor binary_cross_entropy_with_logits(const Operand& logits, const Operand& targets,
                                                   const BinaryCrossEntropyOptions& options = {});

struct KlDivOptions {
  /// `batch_mean` gives the divergence of the average sample.
  LossReduction reduction = LossReduction::mean;
  /// The targets are logarithms too.
  bool log_target = false;
};
/// `targets * (log(targets) - log_probabilities)`, which is 0 where a target is.
SINTER_API Tensor kl_div(const Operand& log_probabilities, const Operand& targets,
                         const KlDivOptions& options = {});

/// For vectors along the last axis: `1 - cosine` where the target is 1, and `max(cosine - margin,
/// 0)` where it is -1.
SINTER_API Tensor cosine_embedding_loss(const Operand& a, const Operand& b, const Operand& targets,
                                        double margin = 0,
                                        LossReduction reduction = LossReduction::mean);
/// `max(margin - targets * (a - b), 0)`, for targets of 1 and -1.
SINTER_API Tensor margin_ranking_loss(const Operand& a, const Operand& b, const Operand& targets,
                                      double margin = 0,
                                      LossReduction reduction = LossReduction::mean);
/// `x` where the target is 1, and `max(margin - x, 0)` where it is -1.
SINTER_API Tensor hinge_embedding_loss(const Operand& x, const Operand& targets, double margin = 1,
                                       LossReduction reduction = LossReduction::mean);
/// `log(1 + exp(-targets * x))`, for targets of 1 and -1. It never overflows.
SINTER_API Tensor soft_margin_loss(const Operand& x, const Operand& targets,
                                   LossReduction reduction = LossReduction::mean);

struct PairwiseDistanceOptions {
  /// Above 0; it may be infinity.
  double p = 2;
  double epsilon = 1e-6;
  KeepDims keep = KeepDims::no;
};
/// The p-norm of `a - b + epsilon` over the last axis. The two broadcast.
SINTER_API Tensor pairwise_distance(const Operand& a, const Operand& b,
                                    const PairwiseDistanceOptions& options = {});

struct MultiMarginOptions {
  /// 1 or 2.
  int p = 1;
  double margin = 1;
  LossReduction reduction = LossReduction::mean;
  /// One for each class.
  Tensor weight = {};
};
/// For scores whose last axis runs over the classes: the sum of `max(margin - target's score +
/// score, 0)^p` over the other classes, divided by the number of classes.
SINTER_API Tensor multi_margin_loss(const Operand& scores, const Operand& targets,
                                    const MultiMarginOptions& options = {});

struct TripletOptions {
  double margin = 1;
  /// Distances are the p-norms of `a - b + epsilon` over the last axis.
  double p = 2;
  double epsilon = 1e-6;
  /// Measures the negative's distance from the positive, where that is less.
  bool swap = false;
  LossReduction reduction = LossReduction::mean;
};
/// `max(distance(anchor, positive) - distance(anchor, negative) + margin, 0)`.
SINTER_API Tensor triplet_margin_loss(const Operand& anchor, const Operand& positive,
                                      const Operand& negative, const TripletOptions& options = {});

struct CtcOptions {
  /// The class that stands for no label.
  std::int64_t blank = 0;
  /// A mean first divides each loss by the length of its target.
  LossReduction reduction = LossReduction::mean;
  /// Gives 0, not infinity, for a target that is too long for its input.
  bool zero_infinity = false;
};

/// Connectionist temporal classification, for `log_probabilities` [batch, time, classes], padded
/// `targets` [batch, longest target], and lengths that are each [batch].
SINTER_API Tensor ctc_loss(const Operand& log_probabilities, const Operand& targets,
                           const Operand& input_lengths, const Operand& target_lengths,
                           const CtcOptions& options = {});

struct RnntOptions {
  /// The class that stands for no label. It counts from the end if negative.
  std::int64_t blank = -1;
  /// Bounds each element of the gradient of a sample's loss.
  std::optional<double> clamp = std::nullopt;
  LossReduction reduction = LossReduction::mean;
  /// Turn it off if `logits` are log-probabilities already.
  bool fused_log_softmax = true;
};

/// The loss of a transducer, for the joiner's `logits` [batch, time, longest target + 1, classes],
/// padded `targets` [batch, longest target], and lengths that are each [batch].
SINTER_API Tensor rnnt_loss(const Operand& logits, const Operand& targets,
                            const Operand& logit_lengths, const Operand& target_lengths,
                            const RnntOptions& options = {});

}  // namespace sinter
