#pragma once

#include <sinter/tensor.h>

#include <functional>
#include <string_view>
#include <vector>

#include "graph/named/parameters.h"

namespace sinter::frontend {

using AlgorithmBody = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

/// Records results 0 to `count` - 1 of an algorithm, within a trace or not, so that a device may
/// hand it to a library. Evaluating one of them evaluates all that are still in use.
/// Each is recorded by `record_traced_once`.
std::vector<Tensor> record_algorithm(std::string_view name, const std::vector<Tensor>& operands,
                                     const ir::Parameters& parameters, int count,
                                     const AlgorithmBody& body);

}  // namespace sinter::frontend
