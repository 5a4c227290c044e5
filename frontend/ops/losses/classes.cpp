#include <sinter/ops.h>

#include "frontend/ops/losses/combine.h"
#include "frontend/ops/nn/checks.h"
#include "frontend/ops/support/exponentials.h"
#include "frontend/ops/support/positions.h"

// Losses of scores with an axis that runs over classes.
namespace sinter {
namespace {

using namespace frontend;

Shape without_axis(Shape shape, int axis) {
  shape.erase(axis);
  return shape;
}

/// Scores, and a class number for each sample.
class Labelled {
 public:
  Labelled(const Tensor& scores, const Tensor& targets, const NllOptions& options)
      : axis_(resolve_axis(options.axis, scores.shape())),
        reduction_(options.reduction),
        dtype_(scores.dtype()) {
    check_floating(scores, 1);
    const Shape samples = without_axis(scores.shape(), axis_);
    if (!is_integer(targets.dtype()) || targets.shape() != samples) {
      refuse("expected class numbers of {}, got {}", samples, type_of(targets));
    }
    check_parameter("weight", options.weight, {scores.shape(axis_)});
    Tensor classes = strong(targets);
    if (options.ignore_index) {
      is_ignored_ = as_dtype(classes, i64) == *options.ignore_index;
      classes = where(is_ignored_, 0, classes);
    }
    is_target_ = class_mask(classes, scores.shape(axis_), axis_);
    if (options.weight.is_defined()) {
      weights_ = take(as_dtype(options.weight, widened(scores).dtype()), classes, 0);
    }
  }

  const Tensor& is_target() const { return is_target_; }

  /// Each sample's entry for its class. A masked sum in place of a gather joins the other
  /// reductions of the row, and its gradient is elementwise rather than a scatter.
  Tensor chosen(const Tensor& values) const { return sum(where(is_target_, values, 0), axis_); }

  Tensor weighted(const Tensor& losses) const {
    return weights_.is_defined() ? losses * weights_ : losses;
  }

  /// A mean divides by the weights of the samples that are not ignored.
  Tensor combine(const Tensor& losses) const {
    if (reduction_ != LossReduction::mean ||
        (!weights_.is_defined() && !is_ignored_.is_defined())) {
      return combined(counted(losses), reduction_, dtype_);
    }
    const Tensor total = sum(counted(weighted(as_dtype(Operand(1), losses.dtype()))));
    return as_dtype(sum(counted(losses)) / total, dtype_);
  }

 private:
  Tensor counted(const Tensor& values) const {
    return is_ignored_.is_defined() ? where(is_ignored_, 0, values) : values;
  }

  int axis_;
  LossReduction reduction_;
  DType dtype_;
  Tensor is_target_;
  /// Empty handles unless the options ask for them.
  Tensor is_ignored_;
  Tensor weights_;
};

}  // namespace

Tensor cross_entropy(const Operand& logits, const Operand& targets,
                     const CrossEntropyOptions& options) {
  const OpCall call("cross_entropy", logits);
  const int axis = resolve_axis(options.axis, logits.shape());
  if (!is_floating(logits.dtype())) refuse("expected floating logits, got {}", type_of(logits));
  const Shape samples = without_axis(logits.shape(), axis);
  const bool has_probabilities = is_floating(targets.dtype());
  if (targets.shape() != (has_probabilities ? logits.shape() : samples)) {
    refuse("expected class numbers of {} or probabilities of {}, got {}", samples, logits.shape(),
           type_of(targets));
  }
  const double smoothing = options.label_smoothing;
  if (!(smoothing >= 0 && smoothing <= 1)) {
    refuse("expected a label smoothing from 0 to 1, got {}", smoothing);
  }
  check_parameter("weight", options.weight, {logits.shape(axis)});

  const Tensor wide = widened(logits);
  const Tensor shifted = wide - exponent_shift(wide, {axis});
  const Tensor log_total = log(sum(exp(shifted), axis));
  const auto against = [&](const Tensor& shares) {
    const Tensor terms = shares * (expand_dims(log_total, axis) - shifted);
    if (!options.weight.is_defined()) return sum(terms, axis);
    return sum(terms * along_axis(as_dtype(options.weight, wide.dtype()), axis, wide.rank()), axis);
  };
  const Tensor spread = Operand(smoothing) / logits.shape(axis);
  if (has_probabilities) {
    if (options.ignore_index) refuse("expected class numbers with ignore_index, got probabilities");
    const Tensor shares = as_dtype(targets, wide.dtype());
    return combined(against(smoothing == 0 ? shares : shares * (1 - smoothing) + spread),
                    options.reduction, logits.dtype());
  }
  const Labelled labelled(logits, targets,
                          {axis, options.reduction, options.weight, options.ignore_index});
  const Tensor losses = labelled.weighted(log_total - labelled.chosen(shifted));
  return labelled.combine(smoothing == 0 ? losses : losses * (1 - smoothing) + against(spread));
}

Tensor nll_loss(const Operand& log_probabilities, const Operand& targets,
                const NllOptions& options) {
  const OpCall call("nll_loss", log_probabilities);
  const Labelled labelled(log_probabilities, targets, options);
  return labelled.combine(labelled.weighted(-labelled.chosen(widened(log_probabilities))));
}

Tensor multi_margin_loss(const Operand& scores, const Operand& targets,
                         const MultiMarginOptions& options) {
  const OpCall call("multi_margin_loss", scores);
  if (options.p != 1 && options.p != 2) refuse("expected a p of 1 or 2, got {}", options.p);
  const Labelled labelled(scores, targets, {.weight = options.weight});
  const Tensor wide = widened(scores);
  const Tensor excess = relu(options.margin - expand_dims(labelled.chosen(wide), -1) + wide);
  const Tensor terms = where(labelled.is_target(), 0, options.p == 1 ? excess : square(excess));
  return combined(labelled.weighted(mean(terms, -1)), options.reduction, scores.dtype());
}

}  // namespace sinter
