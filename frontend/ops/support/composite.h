#pragma once

#include <sinter/tensor.h>

#include <functional>
#include <string_view>
#include <vector>

#include "frontend/core/record.h"

namespace sinter::frontend {

/// `record_composite` for functions with optional operands. Undefined ones are left out of the
/// node, and are undefined again, at the same positions, in what `body` is given.
inline Tensor composite(std::string_view name, const std::vector<Tensor>& operands,
                        const std::function<Tensor(const std::vector<Tensor>&)>& body) {
  std::vector<Tensor> present;
  for (const Tensor& operand : operands) {
    if (operand.is_defined()) present.push_back(operand);
  }
  return record_composite(name, std::move(present), [&](const std::vector<Tensor>& stand_ins) {
    std::vector<Tensor> inputs;
    inputs.reserve(operands.size());
    auto next = stand_ins.begin();
    for (const Tensor& operand : operands)
      inputs.push_back(operand.is_defined() ? *next++ : Tensor());
    return body(inputs);
  });
}

}  // namespace sinter::frontend
