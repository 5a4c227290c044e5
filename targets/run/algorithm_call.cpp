#include "targets/run/algorithm_call.h"

#include <functional>
#include <numeric>

#include "targets/runtime/steps.h"

namespace sinter::targets {

std::int64_t SizedAlgorithm::Tensor::elements() const {
  return std::reduce(extents.begin(), extents.end(), std::int64_t{1}, std::multiplies());
}

void hash_into(Hasher& hasher, const SizedAlgorithm& algorithm) {
  hasher.add(ir::hash_but_result(*algorithm.parameters));
  for (const auto& operand : algorithm.operands) hasher.add_all(operand.dtype, operand.extents);
  for (const auto& [number, result] : algorithm.results)
    hasher.add_all(number, result.dtype, result.extents);
}

std::optional<SizedAlgorithm> sized_algorithm(const ClaimCall& step, const std::uint64_t* sizes) {
  const auto& claim = std::get<AlgorithmClaim>(step.claim);
  const auto next = [&](const StridedTensor& tensor) {
    const std::uint64_t* extents = sizes;
    sizes += tensor.extents.size() + tensor.strides.size();
    return SizedAlgorithm::Tensor{tensor.dtype, {extents, extents + tensor.extents.size()}};
  };
  SizedAlgorithm algorithm{claim.parameters};
  for (const StridedTensor& operand : step.operands) algorithm.operands.push_back(next(operand));
  bool has_elements = false;
  for (std::size_t i = 0; i < step.results.size(); ++i) {
    const auto& result = algorithm.results[claim.results[i]] = next(step.results[i]);
    has_elements = has_elements || result.elements() > 0;
  }
  return has_elements ? std::optional(std::move(algorithm)) : std::nullopt;
}

AlgorithmAddresses algorithm_addresses(const ClaimCall& step, const std::uint64_t* addresses) {
  AlgorithmAddresses found;
  while (found.operands.size() < step.operands.size())
    found.operands.push_back(runtime::pointer_to(*addresses++));
  for (const int number : std::get<AlgorithmClaim>(step.claim).results)
    found.results[number] = runtime::pointer_to(*addresses++);
  return found;
}

}  // namespace sinter::targets
