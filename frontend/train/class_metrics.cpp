#include <sinter/ops.h>
#include <sinter/train/metrics.h>

#include <algorithm>
#include <cmath>

#include "frontend/ops/support/positions.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/real_functions.h"
#include "frontend/train/quotient.h"

// Metrics of scores and the labels that they should have chosen.
namespace sinter::train {
namespace {

using namespace frontend;
using Numbers = std::vector<double>;

/// Scores and labels with one axis for the samples.
struct Decisions {
  Decisions(const Tensor& given, const Tensor& truth, IgnoreIndex ignored)
      : has_classes(given.shape() != truth.shape() && given.rank() > 0 && given.shape(-1) != 1) {
    const bool fits =
        given.shape() == truth.shape() ||
        (given.rank() > 0 && truth.shape() == axes_between(given.shape(), 0, given.rank() - 1));
    if (!fits || (has_classes && !is_integer(truth.dtype()))) {
      refuse("expected class numbers for scores of {}, or labels of that shape, got {}",
             given.shape(), type_of(truth));
    }
    columns = has_classes || given.rank() > 1 ? given.shape(-1).value() : 1;
    if (columns == 0) refuse("expected a class or more, got scores of {}", given.shape());
    const Dim samples =
        axes_between(given.shape(), 0, given.rank() - (has_classes || given.rank() > 1 ? 1 : 0))
            .elements();
    scores = reshaped(widened(given), {samples, columns});
    const Tensor flat = reshaped(truth, {samples, has_classes ? 1 : columns});
    const std::int64_t choices = has_classes ? columns : 2;
    const Tensor whole = is_floating(flat.dtype())
                             ? where(flat == floor(flat), as_dtype(flat, i64), choices)
                             : as_dtype(flat, i64);
    counts = ignored ? whole != *ignored : ones_like(whole, boolean);
    // Looking each label up is what checks its range.
    labels = take(iota(choices), without_wrapping(where(counts, whole, 0)), 0);
  }

  /// Shaped as `labels`.
  Tensor choices(double threshold) const {
    return has_classes ? argmax(scores, 1, keep_dims) : as_dtype(scores > threshold, i64);
  }
  /// Whether labels or choices name each column, and count.
  Tensor marks(const Tensor& numbers) const {
    return counts && numbers == (has_classes ? iota(columns) : Tensor(Operand(1)));
  }
  Shape shape_for(Average average) const {
    return average == Average::none ? Shape{columns} : Shape{};
  }

  /// One class number for each row, and not a 0 or a 1 for each score.
  bool has_classes;
  std::int64_t columns;
  Tensor scores;
  /// [samples, 1] or as `scores`.
  Tensor labels;
  Tensor counts;
};

/// A class whose value is NaN is left out of a mean.
Numbers averaged(const Numbers& values, const Numbers& supports, Average average) {
  if (average == Average::none) return values;
  double total = 0;
  double weights = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::isnan(values[i])) continue;
    const double weight = average == Average::weighted ? supports[i] : 1;
    total += weight * values[i];
    weights += weight;
  }
  return {total / weights};
}

/// Hits, over a mean of the labels and the choices in which the first have `label_share`.
Metric hit_rate(const Decisions& decisions, double label_share,
                const ClassificationOptions& options) {
  const Tensor is_label = decisions.marks(decisions.labels);
  const Tensor is_choice = decisions.marks(decisions.choices(options.threshold));
  Tensor sums = stack({sum(is_label && is_choice, 0), sum(is_label, 0), sum(is_choice, 0)}, 1);
  if (options.average == Average::micro) sums = sum(sums, 0);
  const bool drops_unseen = decisions.has_classes && options.average == Average::macro;
  const auto finish = [=, average = options.average](const Numbers& pooled) {
    Numbers values;
    Numbers supports;
    for (std::size_t at = 0; at < pooled.size(); at += 3) {
      const double whole = std::lerp(pooled[at + 2], pooled[at + 1], label_share);
      const bool is_unseen = pooled[at + 1] + pooled[at + 2] == 0;
      values.push_back(drops_unseen && is_unseen ? not_a_number
                       : whole == 0              ? 0
                                                 : pooled[at] / whole);
      supports.push_back(pooled[at + 1]);
    }
    Numbers result = averaged(values, supports, average);
    if (std::isnan(result[0])) result[0] = 0;
    return result;
  };
  return {sums, {.finish = finish, .shape = decisions.shape_for(options.average)}};
}

/// The chance that a positive scores above a negative, with ties as halves. It sorts `points`.
double area_under(std::vector<std::pair<double, bool>>& points) {
  std::ranges::sort(points);
  double area = 0;
  double negatives = 0;
  for (auto first = points.begin(); first != points.end();) {
    std::array<double, 2> tied{};
    for (const double score = first->first; first != points.end() && first->first == score; ++first)
      ++tied[first->second ? 1 : 0];
    area += tied[1] * (negatives + tied[0] / 2);
    negatives += tied[0];
  }
  return area / (negatives * (static_cast<double>(points.size()) - negatives));
}

/// A row has the scores, and then one label or one for each, which is -1 if it does not count.
Numbers areas_of(const Numbers& rows, std::size_t columns, bool has_classes, Average average) {
  const std::size_t width = has_classes ? columns + 1 : 2 * columns;
  Numbers areas;
  Numbers supports;
  std::vector<std::pair<double, bool>> points;
  for (std::size_t column = 0; column < columns; ++column) {
    for (std::size_t at = 0; at + width <= rows.size(); at += width) {
      const double label = rows[at + columns + (has_classes ? 0 : column)];
      if (label < 0) continue;
      if (std::isnan(rows[at + column]))
        return Numbers(average == Average::none ? columns : 1, not_a_number);
      points.emplace_back(rows[at + column], label == (has_classes ? column : 1));
    }
    if (average == Average::micro && column + 1 < columns) continue;
    areas.push_back(area_under(points));
    supports.push_back(std::ranges::count(points, true, &std::pair<double, bool>::second));
    points.clear();
  }
  return averaged(areas, supports, average);
}

Decisions class_decisions(const Tensor& scores, const Tensor& labels, IgnoreIndex ignored) {
  Decisions decisions(scores, labels, ignored);
  if (!decisions.has_classes) {
    refuse(
        "expected scores of [..., two classes or more] and class numbers of [...], got {} and {}",
        scores.shape(), labels.shape());
  }
  return decisions;
}

}  // namespace

Tensor accuracy(const Tensor& scores, const Tensor& labels) {
  const Tensor chosen = argmax(scores, -1);
  if (!is_integer(labels.dtype()) || chosen.shape() != labels.shape()) {
    fail("accuracy: expected integer labels of {}, got {}{}", chosen.shape(), labels.dtype(),
         labels.shape());
  }
  return mean(chosen == astype(labels, i64));
}

Metric top_k_accuracy(const Tensor& scores, const Tensor& labels, std::int64_t k,
                      IgnoreIndex ignore_index) {
  const OpCall call("top_k_accuracy", SourceLocation{});
  if (k < 1) refuse("expected a k of 1 or more, got {}", k);
  const Decisions all = class_decisions(scores, labels, ignore_index);
  const Tensor own = take_along_axis(all.scores, all.labels, 1);
  // A NaN, on either side, puts the other class ahead.
  const Tensor is_behind =
      all.scores < own || (all.scores == own && iota(all.columns) >= all.labels);
  const Tensor is_hit = sum(!is_behind, 1, keep_dims) < k && !isnan(own) && all.counts;
  return {stack({sum(is_hit), sum(all.counts)}), quotient_rule()};
}

Metric precision(const Tensor& scores, const Tensor& labels, const ClassificationOptions& options) {
  const OpCall call("precision", SourceLocation{});
  return hit_rate({scores, labels, options.ignore_index}, 0, options);
}

Metric recall(const Tensor& scores, const Tensor& labels, const ClassificationOptions& options) {
  const OpCall call("recall", SourceLocation{});
  return hit_rate({scores, labels, options.ignore_index}, 1, options);
}

Metric f_beta(const Tensor& scores, const Tensor& labels, double beta,
              const ClassificationOptions& options) {
  const OpCall call("f_beta", SourceLocation{});
  if (!(beta >= 0)) refuse("expected a beta of 0 or more, got {}", beta);
  return hit_rate({scores, labels, options.ignore_index}, 1 - 1 / (1 + beta * beta), options);
}

Metric confusion_matrix(const Tensor& scores, const Tensor& labels,
                        const ClassificationOptions& options) {
  const OpCall call("confusion_matrix", SourceLocation{});
  const Decisions all(scores, labels, options.ignore_index);
  const std::int64_t side = all.has_classes ? all.columns : 2;
  const std::int64_t matrices = all.has_classes ? 1 : all.columns;
  const std::int64_t cells = matrices * side * side;
  const Tensor cell = (iota(matrices) * side + all.labels) * side + all.choices(options.threshold);
  const Tensor counted = bincount(flatten(where(all.counts, cell, cells)), {.length = cells + 1});
  return {slice_along(counted, 0, 0, cells),
          {.finish = [](const Numbers& sums) { return sums; },
           .shape = matrices == 1 ? Shape{side, side} : Shape{matrices, side, side}}};
}

Metric auroc(const Tensor& scores, const Tensor& labels, const ClassificationOptions& options) {
  const OpCall call("auroc", SourceLocation{});
  const Decisions all(scores, labels, options.ignore_index);
  const Tensor marked = as_dtype(where(all.counts, all.labels, -1), all.scores.dtype());
  const auto finish = [columns = all.columns, has_classes = all.has_classes,
                       average = options.average](const Numbers& rows) {
    return areas_of(rows, columns, has_classes, average);
  };
  return {concatenate({all.scores, marked}, 1),
          {MetricRule::Pooling::concatenate, finish, all.shape_for(options.average)}};
}

Metric perplexity(const Tensor& logits, const Tensor& targets, IgnoreIndex ignore_index) {
  const OpCall call("perplexity", SourceLocation{});
  const Decisions all = class_decisions(logits, targets, ignore_index);
  const Tensor total = cross_entropy(
      widened(logits), targets, {.reduction = LossReduction::sum, .ignore_index = ignore_index});
  return {stack({total, as_dtype(sum(all.counts), total.dtype())}),
          {.finish = [](const Numbers& sums) { return Numbers{std::exp(sums[0] / sums[1])}; }}};
}

}  // namespace sinter::train
