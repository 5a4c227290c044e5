#pragma once

#include <sinter/tensor.h>

#include <functional>

namespace sinter::frontend {

/// `expert_linear`, for weights of `shape` [count, out, in]. `weights_of` takes experts' numbers
/// [n], and gives their weights [n, out, in].
Tensor multiply_by_experts(const Tensor& x, const Shape& shape, const Tensor& experts,
                           const std::function<Tensor(const Tensor&)>& weights_of);

}  // namespace sinter::frontend
