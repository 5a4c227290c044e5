#include <sinter/distributed.h>
#include <sinter/nn/module.h>
#include <sinter/train/events.h>
#include <sinter/train/trainer.h>

#include <algorithm>
#include <atomic>
#include <cmath>

#include "frontend/core/generator.h"
#include "frontend/nn/modules.h"
#include "frontend/optim/settings.h"
#include "frontend/train/metrics_log.h"
#include "frontend/train/progress.h"
#include "frontend/train/ranks.h"
#include "frontend/train/steps.h"

namespace sinter::train {
namespace {

/// The metrics of the batches since some step.
struct Span {
  /// Starts anew.
  Results take(Tally::Ranks ranks = Tally::Ranks::all) {
    Results results = std::exchange(pooled, {}).results(ranks);
    results.values.merge(means.take());
    return results;
  }

  /// The step itself has averaged these over the ranks.
  frontend::Means means;
  Tally pooled;
};

/// How many batches may run before their metrics are read.
constexpr std::size_t most_unread = 16;

FitOptions checked(FitOptions options) {
  const auto check = [](const char* what, std::optional<std::int64_t> value, int least) {
    if (value) frontend::check_at_least("fit", what, static_cast<double>(*value), least);
  };
  check("epochs", options.epochs, 0);
  check("steps", options.steps, 0);
  check("a validate_every", options.validate_every, 1);
  check("a patience", options.patience, 1);
  check("a checkpoint_every", options.checkpoint_every, 1);
  check("a log_every", options.log_every, 1);
  frontend::check_at_least("fit", "a min_delta", options.min_delta, 0);
  if (options.checkpoint_every && options.checkpoint.empty()) {
    fail("fit: checkpoint_every needs the path of a checkpoint");
  }
  if (!options.epochs && !options.steps) options.epochs = 1;
  if (distributed::rank() != 0) {
    options.quiet = true;
    options.log.clear();
    options.tensorboard.clear();
    options.best_weights.clear();
  }
  return options;
}

/// One call of `fit`.
class Run {
 public:
  Run(frontend::Steps& steps, data::Loader& training, data::Loader* validation,
      const FitOptions& options)
      : steps_(steps),
        training_(training),
        validation_(validation),
        options_(checked(options)),
        is_logged_(frontend::on_any_rank(!options_.log.empty() || !options_.tensorboard.empty())) {
    frontend::check_shard(training);
    if (training.size() == 0) fail("fit: the training data has no batch");
    if (training.batches_left() == 0) training.next();
    first_epoch_ = training.position().epoch;
    if (validation != nullptr && validation->size() == 0) {
      fail("fit: the validation data has no batch");
    }
    const std::vector<frontend::NamedModule> modules = frontend::modules_of(steps.model());
    if (!modules.empty() && !modules[0].module->is_training()) {
      detail::set_training(steps.model(), true);
    }
    steps.optimizer().prepare(steps.model());

    const bool resumes = open_checkpoint();
    log_.emplace(options_.log, resumes && log_size_ >= 0 ? std::optional(log_size_) : std::nullopt);
    if (!options_.tensorboard.empty()) events_.emplace(options_.tensorboard).purge_from(step_ + 1);
    progress_.emplace(!options_.quiet, options_.epochs, last_step(), *training.options().device);
    if (resumes) {
      progress_->note(
          text("resuming from '{}' after step {}", options_.checkpoint.string(), step_));
    } else {
      if (distributed::world_size() > 1) {
        distributed::broadcast_state(steps.model());
        frontend::set_generator_position(
            frontend::position_for_this_rank(frontend::generator_position()));
      }
      // A path that cannot be written shows now, and the log's first size is on record.
      save();
    }
    std::error_code ignored;  // Saving the weights reports it.
    std::filesystem::create_directories(options_.best_weights.parent_path(), ignored);
  }

  FitResult finish(std::atomic<bool>& is_stop_wanted) {
    for (bool stops = false; !stops && !is_over();) {
      const std::int64_t epoch = epochs_done() + 1;
      run_batch(epoch);
      const bool ends_epoch = training_.batches_left() == 0;
      if (ends_epoch) training_.next();
      if (options_.on_step) options_.on_step(step_);

      if (is_every(options_.log_every)) {
        read_metrics();
        const Report steps{step_, epoch, since_log_.take().values};
        log_->write("steps", steps, rate_);
        write_events("steps/", steps.training);
        write_events("", {{"learning_rate", rate_}});
      }
      const bool reports = ends_epoch || is_every(options_.validate_every) || is_over();
      if (reports) report(epoch);
      stops = frontend::on_any_rank(is_stop_wanted.exchange(false));
      if (reports || stops || is_every(options_.checkpoint_every)) save();
    }
    if (is_stalled()) {
      progress_->note(text("stopped early: the best {} was {:.4g}, at step {}", options_.monitor,
                           result_.best_value, result_.best_step));
    }
    progress_->finish();
    result_.stopped_early = is_stalled();
    return result_;
  }

 private:
  struct Unread {
    frontend::Measurement measurement;
    std::int64_t samples;
    std::int64_t own_samples;
    std::int64_t step;
  };

  bool open_checkpoint() {
    if (options_.checkpoint.empty()) return false;
    Checkpoint& file = checkpoint_.emplace(options_.checkpoint);
    file.add("model", steps_.model()).add("optimizer", steps_.optimizer()).add("data", training_);
    file.add("step", step_).add("first_epoch", first_epoch_);
    file.add("log_size", log_size_).add("stale_reports", stale_reports_);
    file.add("best_step", result_.best_step).add("best_value", result_.best_value);
    file.add("report_step", result_.last.step).add("report_epoch", result_.last.epoch);
    file.add("report_training", result_.last.training);
    file.add("report_validation", result_.last.validation);
    for (const auto& [name, span] : {std::pair("report", &since_report_), {"log", &since_log_}}) {
      file.add(text("sums_since_{}", name), span->means.sums);
      file.add(text("samples_since_{}", name), span->means.samples);
      file.add(text("pooled_since_{}", name), span->pooled);
    }
    const bool resumes = file.load();
    // With another batch size, what was left of the epoch may not fill a batch.
    if (training_.batches_left() == 0) training_.next();
    return resumes;
  }

  std::int64_t epochs_done() const { return training_.position().epoch - first_epoch_; }

  std::int64_t last_step() const {
    if (!options_.epochs) return *options_.steps;
    const std::int64_t later_epochs = *options_.epochs - epochs_done() - 1;
    const double left = static_cast<double>(training_.batches_left()) +
                        static_cast<double>(later_epochs) * static_cast<double>(training_.size());
    const std::int64_t by_epochs = step_ + static_cast<std::int64_t>(std::clamp(left, 0.0, 1e15));
    return std::min(by_epochs, options_.steps.value_or(by_epochs));
  }

  bool is_every(std::optional<std::int64_t> interval) const {
    return interval && step_ % *interval == 0;
  }
  bool is_stalled() const { return options_.patience && stale_reports_ >= *options_.patience; }
  bool is_over() const {
    return (options_.epochs && epochs_done() >= *options_.epochs) ||
           (options_.steps && step_ >= *options_.steps) || is_stalled();
  }

  void run_batch(std::int64_t epoch) {
    const frontend::SharedBatch batch = frontend::next_batch(training_).value();
    unread_.push_back({steps_.train(batch), batch.samples, batch.own_samples, ++step_});
    // A name that is misspelled shows now, not after an epoch.
    if (!std::exchange(has_run_, true)) check_monitor(unread_.back().measurement);
    const bool is_shown = progress_->advance({epoch, step_, batch.samples});
    if (!is_shown && unread_.size() < most_unread) return;
    read_metrics();
    // The batch that redraws after a report would make a noisy point by itself.
    if (step_ == 1 || step_ > result_.last.step + 1) plot();
    if (is_shown) progress_->show(frontend::Means(since_report_.means).take());
  }

  void check_monitor(const frontend::Measurement& measurement) const {
    std::vector<std::string> names = *measurement.names;
    for (const auto& [name, metric] : measurement.pooled) names.push_back(name);
    if (std::ranges::find(names, options_.monitor) != names.end()) return;
    fail("fit: there is no metric {} to monitor; there are {}", options_.monitor,
         frontend::listed(names));
  }

  void plot() { progress_->plot(since_plot_.take(Tally::Ranks::own).values); }

  void write_events(const std::string& prefix, const Values& values) {
    if (!events_) return;
    for (const auto& [name, value] : values) events_->add_scalar(prefix + name, value, step_);
  }

  void read_metrics() {
    for (const Unread& each : std::exchange(unread_, {})) {
      const Values values = frontend::read(each.measurement, &rate_);
      if (!std::isfinite(values.at("loss"))) {
        // With loss scaling, the optimizer has skipped that batch.
        if (steps_.optimizer().loss_scale().is_defined()) continue;
        fail(
            "fit: the loss is {} at step {}; lower the learning rate, clip the gradients, or check "
            "the data",
            values.at("loss"), each.step);
      }
      const auto add_to = [&](Span& span, bool pools) {
        span.means.add(values, each.samples);
        if (pools) span.pooled.add(each.measurement.pooled, each.own_samples);
      };
      add_to(since_report_, true);
      add_to(since_log_, is_logged_);
      if (progress_->has_curves()) add_to(since_plot_, true);
    }
  }

  void report(std::int64_t epoch) {
    read_metrics();
    if (since_report_.means.samples == 0) {
      fail("fit: no loss was finite from step {} to {}", result_.last.step + 1, step_);
    }
    const Results trained = since_report_.take();
    frontend::share_buffers(steps_.model());
    const Results validated = validation_ != nullptr ? steps_.evaluate(*validation_) : Results();
    const Report& last = result_.last = {
        step_, epoch, trained.values, validated.values, trained.arrays, validated.arrays};
    const Values& compared = validation_ != nullptr ? last.validation : last.training;
    if (!compared.contains(options_.monitor)) {
      fail("fit: the validation has no metric {} to monitor", options_.monitor);
    }
    const double value = compared.at(options_.monitor);
    const double gain = (value - result_.best_value) * (options_.goal == Goal::maximize ? 1 : -1);
    if (!std::isnan(value) && (result_.best_step == 0 || gain > options_.min_delta)) {
      result_.best_step = step_;
      result_.best_value = value;
      stale_reports_ = 0;
      if (!options_.best_weights.empty()) nn::save_weights(steps_.model(), options_.best_weights);
    } else {
      ++stale_reports_;
    }
    log_->write("report", last, rate_);
    write_events("training/", last.training);
    write_events("validation/", last.validation);
    if (!is_every(options_.log_every)) write_events("", {{"learning_rate", rate_}});
    plot();
    progress_->report(last);
    if (options_.on_report) options_.on_report(last);
  }

  void save() {
    read_metrics();
    log_size_ = options_.log.empty() ? -1 : log_->size();
    if (checkpoint_) checkpoint_->save();
  }

  frontend::Steps& steps_;
  data::Loader& training_;
  data::Loader* validation_;
  const FitOptions options_;
  const bool is_logged_;
  std::optional<Checkpoint> checkpoint_;
  std::optional<frontend::MetricsLog> log_;
  std::optional<EventWriter> events_;
  std::optional<frontend::TrainingProgress> progress_;
  std::vector<Unread> unread_;
  double rate_ = 0;
  bool has_run_ = false;
  Span since_plot_;

  // A checkpoint holds the rest.
  std::int64_t step_ = 0;
  std::int64_t first_epoch_ = 0;
  std::int64_t log_size_ = -1;
  std::int64_t stale_reports_ = 0;
  FitResult result_;
  Span since_report_;
  Span since_log_;
};

}  // namespace

struct Trainer::Parts {
  Parts(detail::Objective objective, optim::Optimizer& optimizer)
      : steps(std::move(objective), optimizer) {}

  frontend::Steps steps;
  std::atomic<bool> is_stop_wanted = false;
};

Trainer::Trainer(detail::Objective objective, optim::Optimizer& optimizer)
    : parts_(std::make_unique<Parts>(std::move(objective), optimizer)) {}

Trainer::~Trainer() = default;

FitResult Trainer::fit(data::Loader& training, const FitOptions& options) {
  return Run(parts_->steps, training, nullptr, options).finish(parts_->is_stop_wanted);
}

FitResult Trainer::fit(data::Loader& training, data::Loader& validation,
                       const FitOptions& options) {
  return Run(parts_->steps, training, &validation, options).finish(parts_->is_stop_wanted);
}

Values Trainer::evaluate(data::Loader& loader) {
  return evaluate_all(loader).values;
}

Results Trainer::evaluate_all(data::Loader& loader) {
  return parts_->steps.evaluate(loader);
}

void Trainer::stop() {
  parts_->is_stop_wanted = true;
}

}  // namespace sinter::train
