#pragma once

#include <sinter/compile.h>
#include <sinter/train/trainer.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace sinter::frontend {

/// What a step measured. It is read later, so that a GPU need not be waited for.
struct Measurement {
  /// The means, in the order of `names`, and then, for training, the learning rate.
  Tensor values;
  std::shared_ptr<const std::vector<std::string>> names;
  train::Metrics pooled;

  void visit_state(StateVisitor& visit) {
    visit(values);
    for (auto& [name, metric] : pooled) visit(name, metric);
  }
};

/// A batch, and its place in the whole of which the other ranks hold the rest.
struct SharedBatch {
  data::Batch fields;
  /// Of all ranks together.
  std::int64_t samples;
  /// This rank's samples over the mean of all ranks.
  double share;
  /// Of this rank, without one that only keeps its batch from being empty.
  std::int64_t own_samples;
};

/// Throws unless the loader's shard is this rank's.
void check_shard(const data::Loader& loader);

/// Nothing at the end of an epoch.
std::optional<SharedBatch> next_batch(data::Loader& loader);

/// Sums of the metrics that are means.
struct Means {
  /// `values` are means over `count` samples.
  void add(const train::Values& values, std::int64_t count);
  /// Gives the means, and starts anew.
  train::Values take();

  train::Values sums;
  std::int64_t samples = 0;
};

/// The two compiled functions of a trainer.
class Steps {
 public:
  Steps(detail::Objective objective, optim::Optimizer& optimizer);
  Steps(const Steps&) = delete;
  Steps& operator=(const Steps&) = delete;

  TreeRef model() const { return objective_.model; }
  optim::Optimizer& optimizer() const { return optimizer_; }

  Measurement train(const SharedBatch& batch) const { return train_(batch.fields, batch.share); }
  train::Results evaluate(data::Loader& loader) const;

  /// For `State`.
  void visit_state(StateVisitor& visit) const { objective_.model.walk(visit); }

 private:
  using Step = std::function<Measurement(const data::Batch&, const Tensor& share)>;

  Measurement record_training(const data::Batch& batch, const Tensor& share) const;

  detail::Objective objective_;
  optim::Optimizer& optimizer_;
  Compiled<Step> train_;
  Compiled<std::function<Measurement(const data::Batch&)>> measure_;
};

/// Waits for the values. `rate` gets the learning rate, if there is one.
train::Values read(const Measurement& measurement, double* rate = nullptr);

}  // namespace sinter::frontend
