#include "frontend/train/steps.h"

#include <sinter/distributed.h>
#include <sinter/ops.h>

#include <algorithm>

#include "frontend/distributed/collectives.h"
#include "frontend/nn/modules.h"
#include "graph/support/fail.h"
#include "graph/support/hooked.h"
#include "graph/support/utf8.h"
#include "graph/types/dtype.h"

namespace sinter::frontend {
namespace {

void check_metrics(const train::Metrics& metrics) {
  if (!metrics.contains("loss") || !metrics.at("loss").is_mean())
    fail("Trainer: expected a metric named loss, which is a mean over the batch");
  for (const auto& [name, value] : metrics) {
    const auto is_awkward = [](unsigned char c) { return c < ' ' || c == '"' || c == '\\'; };
    if (name.empty() || std::ranges::any_of(name, is_awkward)) {
      fail("Trainer: expected a metric's name without quotes or backslashes, got '{}'",
           without_controls(name));
    }
    if (value.is_mean() && value.elements() != 1) {
      fail("Trainer: expected {} to be a mean over the batch, got {}", name, value.shape());
    }
  }
}

Measurement measurement_of(const train::Metrics& metrics, const Tensor& rate) {
  std::vector<std::string> names;
  std::vector<Tensor> values;
  train::Metrics pooled;
  for (const auto& [name, value] : metrics) {
    if (!value.is_mean()) {
      pooled.emplace(name, value);
      continue;
    }
    names.push_back(name);
    values.push_back(astype(reshape(value, {}), f32));
  }
  if (rate.is_defined()) values.push_back(rate);
  return {stack(values), std::make_shared<const std::vector<std::string>>(std::move(names)),
          std::move(pooled)};
}

/// The metrics travel with the gradients, in the bucket that is sent last. A sharded optimizer
/// averages the gradients itself.
void average_over_ranks(Measurement& measurement, TreeRef gradients, const Tensor& share,
                        bool is_sharded) {
  // Even NaN from samples that only stand in for none does not count.
  const auto counted = [&](const Tensor& value) { return where(share == 0, 0, value); };
  const std::vector<Member> members = members_of(gradients);
  std::vector<Tensor> all{counted(measurement.values * astype(share, f32))};
  for (const Member& member : members) {
    *member.handle = counted(*member.handle);
    if (!is_sharded) all.push_back(*member.handle);
  }
  all = distributed::average_gradients(all);
  measurement.values = all[0];
  for (std::size_t i = 1; i < all.size(); ++i) *members[i - 1].handle = all[i];
}

/// Puts every module in eval mode, and afterwards back in its own.
class EvalMode {
 public:
  explicit EvalMode(TreeView model) {
    for (const NamedModule& each : modules_of(model)) {
      if (each.module->is_training()) training_.push_back(each.module);
      ModuleAccess::set_training(*each.module, false);
    }
  }
  EvalMode(const EvalMode&) = delete;
  EvalMode& operator=(const EvalMode&) = delete;
  ~EvalMode() {
    for (nn::ModuleBase* module : training_) ModuleAccess::set_training(*module, true);
  }

 private:
  std::vector<nn::ModuleBase*> training_;
};

}  // namespace

std::optional<SharedBatch> next_batch(data::Loader& loader) {
  const std::int64_t before = loader.position().sample;
  std::optional<data::Batch> fields = loader.next();
  if (!fields) return std::nullopt;
  const std::int64_t samples = loader.position().sample - before;
  const auto [rank, ranks] = loader.options().shard;
  const std::int64_t own = samples / ranks + (rank < samples % ranks ? 1 : 0);
  return SharedBatch{std::move(*fields), samples,
                     static_cast<double>(own * ranks) / static_cast<double>(samples), own};
}

void Means::add(const train::Values& values, std::int64_t count) {
  for (const auto& [name, value] : values) sums[name] += value * static_cast<double>(count);
  samples += count;
}

train::Values Means::take() {
  train::Values means = std::exchange(sums, {});
  for (auto& [name, value] : means) value /= static_cast<double>(samples);
  samples = 0;
  return means;
}

train::Values read(const Measurement& measurement, double* rate) {
  const std::vector<double> numbers = measurement.values.to_vector<double>();
  train::Values values;
  for (const std::string& name : *measurement.names) values.emplace(name, numbers[values.size()]);
  if (rate != nullptr) *rate = numbers.back();
  return values;
}

Steps::Steps(detail::Objective objective, optim::Optimizer& optimizer)
    : objective_(std::move(objective)),
      optimizer_(optimizer),
      train_([this](const data::Batch& batch,
                    const Tensor& share) { return record_training(batch, share); },
             {.state = State().add("model", *this).add("optimizer", optimizer)}),
      measure_(
          [this](const data::Batch& batch) {
            const train::Metrics metrics = objective_.measure(batch);
            check_metrics(metrics);
            return measurement_of(metrics, {});
          },
          {.state = State().add("model", *this)}) {}

Measurement Steps::record_training(const data::Batch& batch, const Tensor& share) const {
  const Tensor is_padding = share == 0;
  const Hooked hooked(is_batch_padding, is_padding);
  Measurement measurement;
  const auto choose = [&](const train::Metrics& metrics) -> Tensor {
    check_metrics(metrics);
    measurement = measurement_of(metrics, optimizer_.learning_rate());
    Tensor loss = optimizer_.scaled(metrics.at("loss"));
    if (distributed::world_size() == 1) return loss;
    // Weighted before it is differentiated, since a collective in the model mixes the ranks'
    // slopes.
    const DType wide = ir::compute_dtype(loss.dtype());
    return astype(loss, wide) * astype(share, wide);
  };
  objective_.differentiate(batch, choose, [&](TreeRef gradients) {
    if (distributed::world_size() > 1)
      average_over_ranks(measurement, gradients, share, optimizer_.is_sharded());
    optimizer_.update(model(), gradients);
  });
  return measurement;
}

train::Results Steps::evaluate(data::Loader& loader) const {
  if (loader.size() == 0) fail("Trainer: the data to evaluate has no batch");
  if (loader.options().shard.count > 1) check_shard(loader);
  const EvalMode mode(model());
  const data::Position position = loader.position();
  loader.seek({});
  train::Tally tally;
  // Each result is read while the next batch runs.
  std::optional<std::pair<Measurement, SharedBatch>> unread;
  do {
    const std::optional<SharedBatch> batch = next_batch(loader);
    const auto earlier = std::exchange(unread, std::nullopt);
    if (batch) unread.emplace(measure_(batch->fields), *batch);
    if (!earlier) continue;
    train::Metrics metrics = earlier->first.pooled;
    for (const auto& [name, mean] : read(earlier->first))
      metrics.emplace(name, tensor({mean}, Device::cpu()));
    tally.add(metrics, earlier->second.own_samples);
  } while (unread);
  loader.seek(position);
  using enum train::Tally::Ranks;
  return tally.results(loader.options().shard.count > 1 ? all : own);
}

void check_shard(const data::Loader& loader) {
  const auto [rank, ranks] = loader.options().shard;
  if (rank == distributed::rank() && ranks == distributed::world_size()) return;
  fail(
      "Trainer: this is rank {} of {}, but the loader has shard {} of {}; give it {{.shard = "
      "{{distributed::rank(), distributed::world_size()}}}}",
      distributed::rank(), distributed::world_size(), rank, ranks);
}

}  // namespace sinter::frontend
