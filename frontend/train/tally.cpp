#include <sinter/distributed.h>
#include <sinter/ops/creation.h>
#include <sinter/train/metrics.h>

#include <algorithm>

#include "frontend/train/quotient.h"
#include "frontend/train/ranks.h"
#include "graph/support/fail.h"

namespace sinter::train {
namespace {

using Pooling = MetricRule::Pooling;

void pool_into(std::vector<double>& pool, const std::vector<double>& more, Pooling pooling,
               const std::string& name) {
  if (pooling == Pooling::concatenate || pool.empty()) {
    pool.insert(pool.end(), more.begin(), more.end());
  } else if (more.size() == pool.size()) {
    std::ranges::transform(pool, more, pool.begin(), std::plus());
  } else if (!more.empty()) {
    fail("Tally: expected {} to keep its {} statistics, got {}", name, pool.size(), more.size());
  }
}

}  // namespace

Metric::Metric(Tensor statistics, MetricRule rule)
    : statistics_(std::move(statistics)),
      rule_(std::make_shared<const MetricRule>(std::move(rule))) {
  if (!statistics_.is_defined() || !rule_->finish)
    fail("Metric: expected statistics, and a function that finishes them");
}

Tensor Metric::result() const {
  if (is_mean()) return tensor(std::vector{item<double>()}, Shape{}, Device::cpu());
  return tensor(rule_->finish(statistics_.to_vector<double>()), rule_->shape, Device::cpu());
}

void Tally::add(const Metrics& metrics, std::int64_t samples) {
  if (samples < 0) fail("Tally: expected 0 samples or more, got {}", samples);
  std::vector<Tensor> wanted;
  for (const auto& [name, metric] : metrics)
    wanted.push_back(metric.is_mean() ? Tensor(metric) : metric.statistics_);
  eval(wanted);
  const auto weight = static_cast<double>(samples);
  for (const auto& [name, metric] : metrics) {
    std::vector<double> more = metric.is_mean()
                                   ? std::vector{metric.item<double>() * weight, weight}
                                   : metric.statistics_.to_vector<double>();
    Pool& pool = pools_[name];
    if (pool.rule == nullptr)
      pool.rule =
          metric.is_mean() ? std::make_shared<const MetricRule>(quotient_rule()) : metric.rule_;
    if (samples == 0) more.assign(pool.rule->pooling == Pooling::sum ? more.size() : 0, 0);
    pool_into(pool.statistics, more, pool.rule->pooling, name);
  }
}

std::map<std::string, Tally::Pool> Tally::pooled_over_ranks() const {
  std::string names;
  for (const auto& [name, pool] : pools_) names += name + '\n';
  const std::vector<std::uint64_t> digests =
      frontend::from_each_rank(std::hash<std::string>()(names));
  if (std::ranges::adjacent_find(digests, std::not_equal_to()) != digests.end())
    fail("Tally: expected every rank to have been given the same metrics");
  std::map<std::string, Pool> all;
  for (const auto& [name, own] : pools_) {
    Pool& pool = all[name] = {own.rule, {}};
    // What has no rule yet was loaded, and only rank 0 holds that.
    const Pooling pooling = own.rule != nullptr ? own.rule->pooling : Pooling::concatenate;
    for (const std::vector<double>& part : frontend::from_each_rank(own.statistics))
      pool_into(pool.statistics, part, pooling, name);
  }
  return all;
}

Results Tally::results(Ranks ranks) const {
  const bool is_shared = ranks == Ranks::all && distributed::world_size() > 1;
  const std::map<std::string, Pool> shared = is_shared ? pooled_over_ranks() : decltype(pools_)();
  Results results;
  for (const auto& [name, pool] : is_shared ? shared : pools_) {
    if (pool.rule == nullptr) continue;
    const std::vector<double> finished = pool.rule->finish(pool.statistics);
    if (std::ssize(finished) != pool.rule->shape.elements().value())
      fail("Tally: expected {} to be {}, got {} elements", name, pool.rule->shape, finished.size());
    if (pool.rule->shape.empty()) {
      results.values.emplace(name, finished[0]);
    } else {
      results.arrays.emplace(name, tensor(finished, pool.rule->shape, Device::cpu()));
    }
  }
  return results;
}

}  // namespace sinter::train
