// What a Program computes from its stored weights before the first run.

#include <sinter/settings.h>

#include <unordered_map>

#include "frontend/core/evaluate.h"
#include "frontend/debug/observed_run.h"
#include "frontend/transforms/program.h"
#include "graph/support/fork.h"
#include "passes/fixed_values.h"
#include "passes/remove_dead_code.h"
#include "passes/split_preparation.h"
#include "targets/host/weight_packing.h"
#include "targets/plan/preparation.h"

namespace sinter::frontend {
namespace {

/// What programs have made from weights, under a digest of its recipe. Recipes name sealed storage,
/// so none goes stale. Only programs keep the values alive.
class SharedWeights {
 public:
  /// Null if no program has it.
  ir::StoragePtr find(const Hash& recipe) {
    const std::lock_guard lock(mutex_);
    const auto found = values_.find(recipe);
    return found == values_.end() ? nullptr : found->second.lock();
  }

  /// `value`, unless another thread was quicker.
  ir::StoragePtr add(const Hash& recipe, const ir::StoragePtr& value) {
    value->seal();
    const std::lock_guard lock(mutex_);
    if (values_.size() >= next_sweep_) {
      std::erase_if(values_, [](const auto& entry) { return entry.second.expired(); });
      next_sweep_ = 2 * values_.size() + 1;
    }
    std::weak_ptr<ir::Storage>& known = values_[recipe];
    if (ir::StoragePtr earlier = known.lock()) return earlier;
    known = value;
    return value;
  }

  /// Of two threads that packed one weight, the loser's form might be the one that replaces it.
  Mutex packing;

 private:
  Mutex mutex_;
  std::unordered_map<Hash, std::weak_ptr<ir::Storage>> values_;
  std::size_t next_sweep_ = 0;
};

SharedWeights& shared_weights() {
  // Never destroyed: functions may be compiled during exit.
  static auto& instance = *new SharedWeights;
  return instance;
}

ir::StoragePtr shared_panels(const ir::StoragePtr& source, const passes::PackedWeight& weight) {
  const Hash recipe =
      hash_of(std::string_view("panels"), source->seal(), weight.depth, weight.is_transposed);
  const std::lock_guard lock(shared_weights().packing);
  if (ir::StoragePtr known = shared_weights().find(recipe)) return known;
  return shared_weights().add(
      recipe, targets::pack_weight(targets::transfer(source, Device::cpu()), weight));
}

}  // namespace

void Program::prepare(std::span<const Tensor> stored) {
  const auto run = [&](const ir::Graph& preparation, const std::vector<int>& inputs) {
    std::vector<targets::Argument> arguments;
    arguments.reserve(inputs.size());
    for (const int input : inputs)
      arguments.push_back({storage_on(node_of(stored[input]), device_)});
    return debug::run(device_, preparation, arguments, {});
  };
  const auto holds = [&](const passes::PreparedGraph& check) {
    return std::ranges::all_of(
        run(check.preparation, check.weights), [](const ir::StoragePtr& flag) {
          return *static_cast<const bool*>(targets::transfer(flag, Device::cpu())->address());
        });
  };
  std::optional<passes::PreparedGraph> split =
      passes::split_preparation(*graph_, targets::weight_forms_for(device_), holds);
  if (!split) return;
  std::vector<Hash> weights;
  weights.reserve(split->weights.size());
  for (const int input : split->weights) {
    weights.push_back(hash_of(node_of(stored[input]).storage->seal(), device_.kind(),
                              device_.index(), settings().tf32));
  }
  const std::vector<Hash> recipes = passes::recipes_of(split->preparation, weights);

  std::vector<std::size_t> missing;
  const std::vector<ir::Output> outputs = std::exchange(split->preparation.outputs, {});
  for (std::size_t i = 0; i < recipes.size(); ++i) {
    if (prepared_.emplace_back(shared_weights().find(recipes[i])) != nullptr) continue;
    missing.push_back(i);
    split->preparation.outputs.push_back(outputs[i]);
  }
  if (!missing.empty()) {
    const std::vector<ir::StoragePtr> values =
        run(passes::remove_dead_code(std::move(split->preparation)), split->weights);
    for (std::size_t i = 0; i < missing.size(); ++i)
      prepared_[missing[i]] = shared_weights().add(recipes[missing[i]], values[i]);
  }
  graph_ = std::make_shared<const ir::Graph>(std::move(split->rest));
}

void Program::pack(std::span<const Tensor> stored) {
  std::vector<ir::StoragePtr> weights(stored.size());
  for (std::size_t i = 0; i < stored.size(); ++i) {
    if (passes::is_stored(graph_->inputs[i])) weights[i] = node_of(stored[i]).storage;
  }
  weights.insert(weights.end(), prepared_.begin(), prepared_.end());
  std::optional<passes::PackedGraph> packed =
      targets::use_packed_weights_on(device_, *graph_, weights);
  if (!packed) return;
  for (const passes::PackedWeight& weight : packed->weights)
    prepared_.push_back(shared_panels(weights[weight.source], weight));
  graph_ = std::make_shared<const ir::Graph>(std::move(packed->graph));
}

}  // namespace sinter::frontend
