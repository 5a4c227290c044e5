#include "frontend/transforms/recorded_derivatives.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include <sinter/settings.h>
#include "frontend/core/context.h"
#include "frontend/core/walk.h"
#include "frontend/transforms/region.h"
#include "frontend/transforms/splice.h"
#include "targets/cache/memory_cache.h"

namespace sinter::frontend {
namespace {

struct KnownDerivative {
  /// What the pass gave. Empty if there is a `body`.
  ir::Graph whole;
  /// What it added, if that may be one node.
  ir::Body body;
  /// For each input of `body`: a node of the function or, after those, a seed.
  std::vector<std::size_t> operands;
};

targets::MemoryCache<const KnownDerivative>& known_derivatives() {
  constexpr std::size_t most = 32;
  const ForkGuard guard;
  // Never destroyed: derivatives may be taken during exit.
  static auto& known = *new targets::MemoryCache<const KnownDerivative>(most);
  return known;
}

Hash key_of_derivative(DerivativePass pass, const Recorded& function) {
  Hasher hasher;
  hasher.add_all(reinterpret_cast<std::uintptr_t>(pass), function.primals, function.graph,
                 ir::hash_of_origins(function.graph));
  return hasher.finish();
}

ir::Graph derived(DerivativePass pass, const Recorded& function) {
  std::vector<int> chosen(function.primals);
  std::iota(chosen.begin(), chosen.end(), 0);
  return pass(function.graph, chosen);
}

std::vector<Tensor> spliced(const ir::Graph& whole, const Recorded& function,
                            const std::vector<Tensor>& seeds) {
  std::vector<Tensor> inputs;
  inputs.reserve(whole.inputs.size());
  for (const ir::Input& input : function.graph.inputs)
    inputs.push_back(function.tensors[input.node]);
  inputs.insert(inputs.end(), seeds.begin(), seeds.end());
  Splicer splicer;
  splicer.offer(function.graph, function.tensors);
  return splicer.splice(whole, inputs, function.graph.outputs.size());
}

/// Lazy evaluation must see exchanges, prints and sizes, and the rows that are added into the
/// gradient of a table.
bool must_stay_apart(const ir::Graph& whole, const Recorded& function) {
  return std::ranges::any_of(whole.nodes, [&](const ir::Node& node) {
    const auto is_gradient_of = [&](const ir::Input& primal) {
      return function.graph[primal.node].type == node.type;
    };
    return ir::communicates(node.op, node.attributes) || ir::has_effect(node.op, node.attributes) ||
           (node.op == ir::Op::scatter &&
            std::ranges::any_of(std::span(function.graph.inputs).first(function.primals),
                                is_gradient_of));
  });
}

/// The nodes between `given` and `derivatives`. Nothing if two of `given` are the same, as they
/// need not be next time.
std::optional<KnownDerivative> as_one_node(const std::vector<Tensor>& given,
                                           const std::vector<Tensor>& derivatives) {
  std::unordered_map<const LazyNode*, std::size_t> numbers;
  for (const Tensor& tensor : given) {
    if (!numbers.try_emplace(&node_of(tensor), numbers.size()).second) return std::nullopt;
  }
  const Walk walk(derivatives, [&](const LazyNode& node) { return !numbers.contains(&node); });
  ir::Graph body = walk.to_graph();
  for (const Tensor& derivative : derivatives) body.add_output("", Walk::id_of(derivative));
  KnownDerivative known;
  for (const ir::Input& input : body.inputs) {
    const LazyNode& operand = walk[input.node].node();
    if (ir::is_control(operand.op)) return std::nullopt;  // It has no value to hand over.
    known.operands.push_back(numbers.at(&operand));
  }
  known.body = std::make_shared<const ir::Graph>(std::move(body));
  return known;
}

}  // namespace

std::vector<Tensor> record_derivatives(DerivativePass pass, const Recorded& function,
                                       const std::vector<Tensor>& seeds, bool is_last) {
  // A check of one node could not name the operation within it.
  if (context.trace_id != 0 || !is_last || function.graph.size() > max_pending_nodes ||
      settings().check_finite)
    return spliced(derived(pass, function), function, seeds);
  std::vector<Tensor> given = function.tensors;
  given.insert(given.end(), seeds.begin(), seeds.end());
  const Hash key = key_of_derivative(pass, function);
  std::shared_ptr<const KnownDerivative> known = known_derivatives().find(key);
  if (known == nullptr) {
    KnownDerivative made{.whole = derived(pass, function)};
    if (!must_stay_apart(made.whole, function)) {
      if (auto one = as_one_node(given, spliced(made.whole, function, seeds)))
        made = std::move(*one);
    }
    known = known_derivatives().get(
        key, [&] { return std::make_shared<const KnownDerivative>(std::move(made)); });
  }
  if (known->body == nullptr) return spliced(known->whole, function, seeds);
  std::vector<Tensor> operands;
  operands.reserve(known->operands.size());
  for (const std::size_t number : known->operands) operands.push_back(given[number]);
  // Planning inlines it.
  return record_control(ir::Op::checkpoint, std::move(operands),
                        ir::CheckpointAttributes{known->body}, std::nullopt);
}

}  // namespace sinter::frontend
