#include "frontend/ops/support/algorithm.h"

#include "frontend/core/context.h"
#include "frontend/core/lazy_node.h"
#include "frontend/core/record.h"
#include "frontend/core/walk.h"
#include "graph/types/symbolic.h"
#include "targets/cache/memory_cache.h"

namespace sinter::frontend {
namespace {

targets::MemoryCache<const ir::Graph>& traced_bodies() {
  constexpr std::size_t most = 256;
  const ForkGuard guard;
  // Never destroyed: operations may be recorded during exit.
  static auto& bodies = *new targets::MemoryCache<const ir::Graph>(most);
  return bodies;
}

Hash key_of_body(std::string_view name, const std::vector<Tensor>& operands,
                 const ir::Parameters& parameters) {
  // The nodes in its loops keep their origins.
  const ir::Origin origin = current_origin();
  Hasher hasher;
  hasher.add_all(name, ir::hash_but_result(parameters), ir::result_number(parameters),
                 origin.location.line);
  for (const char* words : {origin.function, origin.scope, origin.location.file})
    hasher.add(std::string_view(words));
  for (const Tensor& operand : operands) {
    const LazyNode& node = node_of(operand);
    hasher.add_all(node.type.dtype, node.type.shape, node.device.kind(), node.device.index());
  }
  return hasher.finish();
}

}  // namespace

Tensor record_algorithm(std::string_view name, const std::vector<Tensor>& operands,
                        const ir::Parameters& parameters,
                        const std::function<Tensor(const std::vector<Tensor>&)>& body) {
  const Hash key = key_of_body(name, operands, parameters);
  if (ir::Body known = traced_bodies().find(key)) {
    return record(ir::Op::composite, operands,
                  ir::CompositeAttributes{std::string(name), std::move(known), parameters});
  }
  Tensor result = record_composite(name, operands, parameters, body);
  const ir::Body& traced = std::get<ir::CompositeAttributes>(node_of(result).attributes).body;
  if (traced->inputs.size() == operands.size()) traced_bodies().get(key, [&] { return traced; });
  return result;
}

std::vector<Tensor> record_algorithm(std::string_view name, const std::vector<Tensor>& operands,
                                     const ir::Parameters& parameters, int count,
                                     const AlgorithmBody& body) {
  std::vector<Tensor> results;
  std::vector<std::weak_ptr<LazyNode>> siblings;
  for (int number = 0; number < count; ++number) {
    results.push_back(
        record_algorithm(name, operands, ir::with_result(parameters, number),
                         [&](const std::vector<Tensor>& in) { return Tensor(body(in)[number]); }));
    siblings.push_back(TensorAccess::node(std::as_const(results.back())));
  }
  const auto lock = lock_graph();
  for (const Tensor& result : results)
    node_of(result).results = std::make_unique<std::vector<std::weak_ptr<LazyNode>>>(siblings);
  return results;
}

}  // namespace sinter::frontend
