#include "targets/aot/entry.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "graph/found_sizes.h"
#include "graph/support/fail.h"
#include "passes/split_preparation.h"
#include "targets/host/weight_packing.h"
#include "targets/plan/late_sizes.h"
#include "targets/plan/preparation.h"
#include "targets/target.h"

namespace sinter::targets::aot {
namespace {

using ir::InputKind;

void list_parameters(Entry& entry) {
  const ir::Graph& graph = entry.graph;
  for (int i = 0; i < std::ssize(graph.inputs); ++i) {
    const InputKind kind = graph.inputs[i].kind;
    if (kind != InputKind::argument && kind != InputKind::scalar) continue;
    entry.inputs.push_back(i);
    for (const Dim& extent : entry.input_type(i).shape) ir::collect_symbols(extent, entry.symbols);
  }
  for (const Dim& symbol : ir::given_symbols_of(graph)) ir::collect_symbols(symbol, entry.symbols);
  for (const Dim& symbol : entry.symbols) {
    if (symbol.upper_bound() != Dim::unbounded) continue;
    fail(
        "the dimension {0} has no upper bound, so no arena would be large enough; give it one with "
        "`--dim {0}=LOW..HIGH` or Graph::with_dims",
        symbol);
  }
}

void list_outputs(Entry& entry) {
  const LateSizes sizes(entry.graph, /*allocates=*/false);
  for (int i = 0; i < std::ssize(entry.graph.outputs); ++i) {
    if (entry.graph.outputs[i].replaces) continue;
    const ir::TensorType& type = entry.output_type(i);
    const Dim bytes = sizes.room_for(type.bytes()).value();
    const auto is_found = [](const Dim& extent) { return ir::has_found_symbol(extent); };
    entry.outputs.push_back({i, bytes, (bytes + (size_of(type.dtype) - 1)) / size_of(type.dtype),
                             std::ranges::any_of(type.shape, is_found)});
  }
}

void prepare_weights(Entry& entry, const passes::WeightForms& forms) {
  std::optional<passes::PreparedGraph> split = passes::split_for_library(entry.graph, forms);
  if (!split) return;
  std::vector<Argument> weights;
  weights.reserve(split->weights.size());
  for (const int input : split->weights) weights.push_back({entry.graph.inputs[input].value});
  const std::vector<ir::StoragePtr> prepared = target_for(Device::cpu())
                                                   .executable_for(split->preparation)
                                                   ->run(split->preparation, weights, {});
  const std::size_t first = entry.graph.inputs.size();
  entry.graph = std::move(split->rest);
  for (std::size_t i = 0; i < prepared.size(); ++i) {
    entry.graph.inputs[first + i].value = prepared[i];
  }
  entry.preparation = to_string(passes::digest_of(std::move(split->preparation)));
}

}  // namespace

void pack_weights(std::vector<Entry>& entries) {
  std::map<std::tuple<ir::StoragePtr, std::int64_t, bool>, ir::StoragePtr> shared;
  for (Entry& entry : entries) {
    std::vector<ir::StoragePtr> stored;
    stored.reserve(entry.graph.inputs.size());
    for (const ir::Input& input : entry.graph.inputs) stored.push_back(input.value);
    std::optional<passes::PackedGraph> packed =
        use_packed_weights_on(Device::cpu(), entry.graph, stored);
    if (!packed) continue;
    entry.graph = std::move(packed->graph);
    for (std::size_t input = stored.size(); const passes::PackedWeight& weight : packed->weights) {
      const ir::StoragePtr& source = stored[weight.source];
      ir::StoragePtr& panels = shared[{source, weight.depth, weight.is_transposed}];
      if (panels == nullptr) panels = pack_weight(source, weight);
      entry.graph.inputs[input++].value = panels;
    }
  }
}

int Entry::parameters() const {
  return static_cast<int>(symbols.size() + inputs.size() + outputs.size() +
                          std::ranges::count(outputs, true, &Output::has_found_extents));
}

std::vector<Entry> make_entries(const std::vector<NamedGraph>& graphs,
                                const passes::WeightForms& forms) {
  std::set<std::string> state_names;
  for (const NamedGraph& named : graphs) {
    for (const ir::Input& input : named.graph->inputs) {
      if (input.kind == InputKind::state) state_names.insert(input.name);
    }
  }
  std::vector<Entry> entries;
  std::unordered_map<ir::StoragePtr, ir::StoragePtr> on_host;
  for (const NamedGraph& named : graphs) {
    Entry& entry = entries.emplace_back(Entry{.name = named.name, .graph = *named.graph});
    list_parameters(entry);
    list_outputs(entry);
    for (ir::Input& input : entry.graph.inputs) {
      if (input.kind == InputKind::parameter && state_names.contains(input.name)) {
        input.kind = InputKind::state;
      }
      if (input.value == nullptr) continue;
      ir::StoragePtr& copy = on_host[input.value];
      if (copy == nullptr) copy = transfer(input.value, Device::cpu());
      input.value = copy;
    }
    prepare_weights(entry, forms);
  }
  return entries;
}

}  // namespace sinter::targets::aot
