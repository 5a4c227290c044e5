#pragma once

#include <sinter/data.h>
#include <sinter/derivatives.h>
#include <sinter/export.h>
#include <sinter/optim/optimizer.h>
#include <sinter/train/checkpoint.h>
#include <sinter/train/metrics.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

namespace sinter::train {

/// Made after each epoch, after every `validate_every` batches, and after the last batch.
struct Report {
  /// Batches so far, and the epoch that the last was in, from 1.
  std::int64_t step = 0;
  std::int64_t epoch = 0;
  /// Over the samples since the last report.
  Values training = {};
  /// Empty without validation data.
  Values validation = {};
  /// The metrics that are no single number. A checkpoint does not keep them.
  Arrays training_arrays = {};
  Arrays validation_arrays = {};
};

enum class Goal : std::uint8_t { minimize, maximize };

struct FitOptions {
  /// Training goes on from where the loader is, until `epochs` have ended or for `steps` batches.
  /// With neither, it takes one epoch. Those before a checkpoint that is resumed from count too.
  std::optional<std::int64_t> epochs = std::nullopt;
  std::optional<std::int64_t> steps = std::nullopt;
  /// Batches between reports, beside those after each epoch.
  std::optional<std::int64_t> validate_every = std::nullopt;

  /// The metric that reports are compared by: of the validation, or else of the training.
  std::string monitor = "loss";
  Goal goal = Goal::minimize;
  /// The least change that counts as better.
  double min_delta = 0;
  /// Stops early, after this many reports in a row that are no better.
  std::optional<std::int64_t> patience = std::nullopt;
  /// Where the weights of the best report are saved.
  std::filesystem::path best_weights = {};

  /// Saved at each report, and after every `checkpoint_every` batches. If it is there at the start,
  /// training goes on from it.
  std::filesystem::path checkpoint = {};
  std::optional<std::int64_t> checkpoint_every = std::nullopt;

  /// Gets a line of JSON for each report, and for every `log_every` batches.
  std::filesystem::path log = {};
  std::int64_t log_every = 100;
  /// A folder that gets the same numbers, as an event file for TensorBoard.
  std::filesystem::path tensorboard = {};
  /// Shows no progress on standard error.
  bool quiet = false;

  /// Called after each batch with the number so far, and with each report.
  std::function<void(std::int64_t step)> on_step = nullptr;
  std::function<void(const Report&)> on_report = nullptr;
};

struct FitResult {
  Report last;
  /// The step of the best report, and its monitored metric. The step is 0 if there was none.
  std::int64_t best_step = 0;
  double best_value = 0;
  bool stopped_early = false;
};

}  // namespace sinter::train

namespace sinter::detail {

/// A model and its loss, with their types erased.
struct Objective {
  using Choose = std::function<Tensor(const train::Metrics&)>;
  using Use = std::function<void(TreeRef gradients)>;

  TreeRef model;
  std::function<train::Metrics(const data::Batch&)> measure;
  /// Differentiates what `Choose` makes of the metrics.
  std::function<void(const data::Batch&, const Choose&, const Use&)> differentiate;
};

inline train::Metrics as_metrics(train::Metrics metrics) {
  return metrics;
}
inline train::Metrics as_metrics(const std::map<std::string, Tensor>& means) {
  return {means.begin(), means.end()};
}
inline train::Metrics as_metrics(const Tensor& loss) {
  return {{"loss", loss}};
}

template <class Model, class Loss>
Objective make_objective(Model& model, Loss loss) {
  const auto shared = std::make_shared<Loss>(std::move(loss));
  const auto measure = [&model, shared](const data::Batch& batch) {
    return as_metrics((*shared)(model, batch));
  };
  const auto differentiate = [&model, shared](const data::Batch& batch,
                                              const Objective::Choose& choose,
                                              const Objective::Use& use) {
    Model gradients =
        grad([&](Model& traced) { return choose(as_metrics((*shared)(traced, batch))); })(model);
    use(gradients);
  };
  return {model, measure, differentiate};
}

}  // namespace sinter::detail

namespace sinter::train {

/// The usual loop around a compiled step. Under `mpirun`, the ranks share each batch, through
/// loaders that have their shards.
class SINTER_API Trainer {
 public:
  /// `loss(model, batch)` gives the batch's mean loss, or `Metrics`. The model and the optimizer
  /// must outlive the trainer.
  template <Tree Model, class Loss>
  Trainer(Model& model, optim::Optimizer& optimizer, Loss loss)
      : Trainer(detail::make_objective(model, std::move(loss)), optimizer) {}
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  ~Trainer();

  /// A model in eval mode is put in training mode; otherwise its parts keep their modes. A loss
  /// that is not finite is an error, and is never saved, unless the optimizer scales losses.
  FitResult fit(data::Loader& training, const FitOptions& options = {});
  FitResult fit(data::Loader& training, data::Loader& validation, const FitOptions& options = {});

  /// The metrics over the whole of `loader`, in eval mode. The loader keeps its place.
  Values evaluate(data::Loader& loader);
  /// The same, with those that are no single number.
  Results evaluate_all(data::Loader& loader);

  /// Makes a running `fit` save its checkpoint and return after its present batch. It may be called
  /// from a callback, another thread or a signal handler.
  void stop();

 private:
  Trainer(detail::Objective objective, optim::Optimizer& optimizer);

  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace sinter::train
