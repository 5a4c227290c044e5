#pragma once

#include <sinter/export.h>
#include <sinter/state.h>
#include <sinter/tensor.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

/// Metrics that are right over a whole epoch and over all ranks. Where PyTorch has none, they
/// follow scikit-learn.
namespace sinter::train {

/// Numbers by name, such as {"loss", 0.31}.
using Values = std::map<std::string, double>;
/// Tensors of f64 on the CPU, by name.
using Arrays = std::map<std::string, Tensor>;

/// How the statistics of many batches become one result.
struct MetricRule {
  enum class Pooling : std::uint8_t { sum, concatenate };

  Pooling pooling = Pooling::sum;
  /// Takes the elements of the pooled statistics, and gives those of the result.
  std::function<std::vector<double>(const std::vector<double>&)> finish;
  Shape shape = {};
};

/// What one batch says of a metric. It is a tensor of one element, which is a mean over the batch,
/// or else an empty handle beside statistics that can be pooled. It is a tree.
class SINTER_API Metric : public Tensor {
 public:
  Metric() = default;
  Metric(Tensor mean) : Tensor(std::move(mean)) {}
  Metric(Tensor statistics, MetricRule rule);

  bool is_mean() const { return rule_ == nullptr; }
  /// Of this batch alone, as f64 on the CPU. It reads the statistics.
  Tensor result() const;

  void visit_state(StateVisitor& visit) {
    visit("mean", static_cast<Tensor&>(*this));
    visit("statistics", statistics_);
  }

 private:
  friend class Tally;

  Tensor statistics_;
  std::shared_ptr<const MetricRule> rule_;
};

/// For a `Trainer`, the one named "loss" is a mean, and is minimized.
using Metrics = std::map<std::string, Metric>;

struct Results {
  /// Those of rank 0, and the others, such as a confusion matrix.
  Values values = {};
  Arrays arrays = {};
};

/// Pools the metrics of batches.
class SINTER_API Tally {
 public:
  enum class Ranks : std::uint8_t { all, own };

  /// Reads them. `samples` is what the means among them weigh; with 0 the batch does not count.
  void add(const Metrics& metrics, std::int64_t samples);
  /// Over all ranks, each of which must call it and have been given the same metrics.
  Results results(Ranks ranks = Ranks::all) const;
  void clear() { pools_.clear(); }

 private:
  friend class Checkpoint;
  struct Pool {
    /// Null after a checkpoint is loaded, until the metric is added again.
    std::shared_ptr<const MetricRule> rule;
    std::vector<double> statistics;
  };

  std::map<std::string, Pool> pooled_over_ranks() const;

  std::map<std::string, Pool> pools_;
};

/// The share of `labels` that have the greatest score on the last axis of `scores`.
SINTER_API Tensor accuracy(const Tensor& scores, const Tensor& labels);

/// A label that does not count, such as that of padding. Any other that names no class is an error.
using IgnoreIndex = std::optional<std::int64_t>;

/// The share of `labels` among the `k` greatest scores. Of equal scores, the first is greater.
SINTER_API Metric top_k_accuracy(const Tensor& scores, const Tensor& labels, std::int64_t k,
                                 IgnoreIndex ignore_index = std::nullopt);

/// How the results of the classes are combined.
enum class Average : std::uint8_t {
  macro,     ///< Their mean.
  micro,     ///< All decisions count as those of one class.
  weighted,  ///< By how often each is the label.
  none,      ///< An array, with an element for each.
};

/// The next five take `scores` [..., classes] and class numbers [...]. Or they take `scores` and
/// `labels` of one shape, for decisions between 0 and 1: one for each sample at rank 1, and
/// otherwise one for each element of the last axis.
struct ClassificationOptions {
  Average average = Average::macro;
  /// A decision is 1 for a score above it. For logits, give 0.
  double threshold = 0.5;
  IgnoreIndex ignore_index = std::nullopt;
};

/// These count 0 / 0 as 0. A mean leaves out a class number that is never the label or chosen.
SINTER_API Metric precision(const Tensor& scores, const Tensor& labels,
                            const ClassificationOptions& options = {});
SINTER_API Metric recall(const Tensor& scores, const Tensor& labels,
                         const ClassificationOptions& options = {});
SINTER_API Metric f_beta(const Tensor& scores, const Tensor& labels, double beta = 1,
                         const ClassificationOptions& options = {});
/// Counts, with a row for each label and a column for each choice: [classes, classes], or for
/// decisions [2, 2], or [decisions, 2, 2] if there are several.
SINTER_API Metric confusion_matrix(const Tensor& scores, const Tensor& labels,
                                   const ClassificationOptions& options = {});
/// The exact area under the ROC curve, for which all scores are kept. Each class stands against the
/// rest, so give it the `softmax` of logits. One that is always or never the label has NaN, and is
/// left out of a mean.
SINTER_API Metric auroc(const Tensor& scores, const Tensor& labels,
                        const ClassificationOptions& options = {});

/// `exp` of the cross entropy of `logits` [..., classes], per token that counts.
SINTER_API Metric perplexity(const Tensor& logits, const Tensor& targets,
                             IgnoreIndex ignore_index = std::nullopt);

/// The fewest edits that turn each row of `predictions` into that of `targets`, per token of those.
/// Both are integers of [batch, any length]. `padding` is left out wherever it stands.
SINTER_API Metric token_error_rate(const Tensor& predictions, const Tensor& targets,
                                   IgnoreIndex padding = std::nullopt);
/// The same for texts in UTF-8, over words between white space, or over code points.
SINTER_API Metric word_error_rate(const std::vector<std::string>& predictions,
                                  const std::vector<std::string>& targets);
SINTER_API Metric char_error_rate(const std::vector<std::string>& predictions,
                                  const std::vector<std::string>& targets);

/// The peak signal-to-noise ratio in decibels, of the mean squared error over all elements. `range`
/// is the distance from black to white.
SINTER_API Metric psnr(const Tensor& predictions, const Tensor& targets, double range = 1);

struct SsimOptions {
  double range = 1;
  /// Of the Gaussian window, which stays inside the image.
  std::int64_t window = 11;
  double sigma = 1.5;
};
/// The mean structural similarity of Wang et al., for images of [batch, channels, height, width].
SINTER_API Metric ssim(const Tensor& predictions, const Tensor& targets,
                       const SsimOptions& options = {});

}  // namespace sinter::train
