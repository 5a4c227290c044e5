#include "frontend/ops/support/composite.h"

#include "frontend/core/lazy_node.h"
#include "graph/types/symbolic.h"
#include "targets/cache/memory_cache.h"

namespace sinter::frontend {
namespace {

targets::MemoryCache<const ir::Graph>& traced_bodies() {
  constexpr std::size_t most = 1024;
  const ForkGuard guard;
  // Never destroyed: operations may be recorded during exit.
  static auto& bodies = *new targets::MemoryCache<const ir::Graph>(most);
  return bodies;
}

Hash key_of_body(std::string_view name, const std::vector<Tensor>& operands,
                 const ir::Parameters& parameters, const Hash& settings) {
  // The nodes in its loops keep their origins.
  const ir::Origin origin = current_origin();
  Hasher hasher;
  hasher.add_all(name, ir::hash_but_result(parameters), ir::result_number(parameters), settings,
                 origin.location.line);
  for (const char* words : {origin.function, origin.scope, origin.location.file})
    hasher.add(std::string_view(words));
  for (const Tensor& operand : operands) {
    const LazyNode& node = node_of(operand);
    hasher.add_all(node.type.dtype, node.type.shape, node.is_weak(), node.device.kind(),
                   node.device.index());
  }
  return hasher.finish();
}

using Recorder = std::function<Tensor(std::vector<Tensor>, const CompositeBody&)>;

/// Gives `recorder` the defined operands, and a body that takes just those.
Tensor with_optional(const std::vector<Tensor>& operands, const CompositeBody& body,
                     const Recorder& recorder) {
  std::vector<Tensor> present;
  for (const Tensor& operand : operands) {
    if (operand.is_defined()) present.push_back(operand);
  }
  return recorder(std::move(present), [&](const std::vector<Tensor>& stand_ins) {
    std::vector<Tensor> inputs;
    inputs.reserve(operands.size());
    auto next = stand_ins.begin();
    for (const Tensor& operand : operands)
      inputs.push_back(operand.is_defined() ? *next++ : Tensor());
    return body(inputs);
  });
}

}  // namespace

Tensor composite(std::string_view name, const std::vector<Tensor>& operands,
                 ir::SharedParameters parameters, const CompositeBody& body) {
  return with_optional(operands, body, [&](std::vector<Tensor> present, const CompositeBody& own) {
    return record_composite(name, std::move(present), std::move(parameters), own);
  });
}

Tensor record_traced_once(std::string_view name, const std::vector<Tensor>& operands,
                          const ir::Parameters& parameters, const CompositeBody& body,
                          const Hash& settings) {
  const Hash key = key_of_body(name, operands, parameters, settings);
  if (ir::Body known = traced_bodies().find(key)) {
    return record(ir::Op::composite, operands,
                  ir::CompositeAttributes{std::string(name), std::move(known), parameters});
  }
  Tensor result = record_composite(name, operands, parameters, body);
  const ir::Body& traced = std::get<ir::CompositeAttributes>(node_of(result).attributes).body;
  if (traced->inputs.size() == operands.size()) traced_bodies().get(key, [&] { return traced; });
  return result;
}

Tensor described_composite(std::string_view name, const std::vector<Tensor>& operands,
                           const ir::Parameters& parameters, const CompositeBody& body) {
  // In a trace, recording may also state conditions on sizes.
  if (context.trace != nullptr) return composite(name, operands, parameters, body);
  return with_optional(operands, body,
                       [&](const std::vector<Tensor>& present, const CompositeBody& own) {
                         return record_traced_once(name, present, parameters, own);
                       });
}

}  // namespace sinter::frontend
