#pragma once

#include <sinter/tensor.h>

#include <functional>
#include <string_view>
#include <vector>

#include "frontend/core/context.h"
#include "frontend/core/record.h"

namespace sinter::frontend {

using CompositeBody = std::function<Tensor(const std::vector<Tensor>&)>;

/// `record_composite` for functions with optional operands. Undefined ones are left out of the
/// node, and are undefined again, at the same positions, in what `body` is given.
Tensor composite(std::string_view name, const std::vector<Tensor>& operands,
                 ir::SharedParameters parameters, const CompositeBody& body);

/// `record_composite` for a `body` that depends on nothing but the name, the parameters, the digest
/// `settings`, and the types and device of the operands. It is not traced again for the same ones,
/// unless it makes tables.
Tensor record_traced_once(std::string_view name, const std::vector<Tensor>& operands,
                          const ir::Parameters& parameters, const CompositeBody& body,
                          const Hash& settings = {});

/// `composite` for such a body. The parameters must tell which operands are undefined.
Tensor described_composite(std::string_view name, const std::vector<Tensor>& operands,
                           const ir::Parameters& parameters, const CompositeBody& body);

/// For a function of many primitives that is no named operation. A trace gets them as they are, but
/// lazy evaluation one node, by `record_traced_once`.
inline Tensor one_node_if_lazy(std::string_view name, const std::vector<Tensor>& operands,
                               const Hash& settings, const CompositeBody& body) {
  return context.trace != nullptr ? body(operands)
                                  : record_traced_once(name, operands, {}, body, settings);
}

/// For an operation whose name matters only to those who look at a graph. Outside a trace its
/// primitives are recorded as they are, so that a number that changes finds the same plan.
inline Tensor composite_if_traced(std::string_view name, const std::vector<Tensor>& operands,
                                  ir::SharedParameters parameters, const CompositeBody& body) {
  return context.trace != nullptr ? composite(name, operands, std::move(parameters), body)
                                  : body(operands);
}

/// The same for `count` results, which are a node each. Planning merges what their bodies share.
std::vector<Tensor> composites_if_traced(int count, std::string_view name,
                                         const std::vector<Tensor>& operands, auto parameters,
                                         const auto& body) {
  if (context.trace == nullptr) return body(operands);
  std::vector<Tensor> results;
  for (parameters.result = 0; parameters.result < count; ++parameters.result) {
    results.push_back(composite(name, operands, parameters, [&](const std::vector<Tensor>& inputs) {
      return Tensor(body(inputs)[parameters.result]);
    }));
  }
  return results;
}

}  // namespace sinter::frontend
