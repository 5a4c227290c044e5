#include "frontend/ops/support/algorithm.h"

#include "frontend/core/lazy_node.h"
#include "frontend/core/walk.h"
#include "frontend/ops/support/composite.h"

namespace sinter::frontend {

std::vector<Tensor> record_algorithm(std::string_view name, const std::vector<Tensor>& operands,
                                     const ir::Parameters& parameters, int count,
                                     const AlgorithmBody& body) {
  std::vector<Tensor> results;
  std::vector<std::weak_ptr<LazyNode>> siblings;
  for (int number = 0; number < count; ++number) {
    results.push_back(record_traced_once(
        name, operands, ir::with_result(parameters, number),
        [&](const std::vector<Tensor>& in) { return Tensor(body(in)[number]); }));
    siblings.push_back(TensorAccess::node(std::as_const(results.back())));
  }
  const auto lock = lock_graph();
  for (const Tensor& result : results)
    node_of(result).results = std::make_unique<std::vector<std::weak_ptr<LazyNode>>>(siblings);
  return results;
}

}  // namespace sinter::frontend
