#pragma once

#include <sinter/ops/axes.h>
#include <sinter/tensor.h>

/// PyTorch's activations, with its gradients at their kinks. `relu`, `sigmoid`, `silu`, `gelu` and
/// `softmax` are in <sinter/ops/nn.h>. A parameter is a number, or a tensor that broadcasts.
namespace sinter {

/// `x` above 0, and `slope * x` elsewhere.
SINTER_API Tensor leaky_relu(const Operand& x, const Operand& slope = 0.01);
/// The same, with one slope, or with one for each channel on axis 1 of `x`.
SINTER_API Tensor prelu(const Operand& x, const Operand& weight);
/// `x` above 0, and `alpha * expm1(x)` elsewhere.
SINTER_API Tensor elu(const Operand& x, const Operand& alpha = 1);
/// `x` above 0, and `alpha * expm1(x / alpha)` elsewhere.
SINTER_API Tensor celu(const Operand& x, const Operand& alpha = 1);
/// `1.0507 * elu(x, 1.6733)`, which keeps the mean and variance of a standard normal.
SINTER_API Tensor selu(const Operand& x);

/// `clip`, with a gradient of 0 at the bounds.
SINTER_API Tensor hardtanh(const Operand& x, const Operand& low = -1, const Operand& high = 1);
/// `hardtanh(x, 0, 6)`.
SINTER_API Tensor relu6(const Operand& x);
/// `relu6(x + 3) / 6`, and `x` times that.
SINTER_API Tensor hardsigmoid(const Operand& x);
SINTER_API Tensor hardswish(const Operand& x);
/// `value` where `x` is at most `limit`, and `x` elsewhere.
SINTER_API Tensor threshold(const Operand& x, const Operand& limit, const Operand& value);

/// `log(1 + exp(beta * x)) / beta`. It needs no threshold, as it never overflows.
SINTER_API Tensor softplus(const Operand& x, const Operand& beta = 1);
/// `log(sigmoid(x))`.
SINTER_API Tensor log_sigmoid(const Operand& x);
/// `x / (1 + abs(x))`.
SINTER_API Tensor softsign(const Operand& x);
/// `x * tanh(softplus(x))`.
SINTER_API Tensor mish(const Operand& x);
/// The first half of `axis`, times the sigmoid of its second half.
SINTER_API Tensor glu(const Operand& x, int axis = -1);
/// `softmax(-x)`.
SINTER_API Tensor softmin(const Operand& x, const Axes& axes = -1);

/// 0 within `lambda` of 0. Beyond that, `hardshrink` keeps `x`, and `softshrink` moves it `lambda`
/// towards 0.
SINTER_API Tensor hardshrink(const Operand& x, const Operand& lambda = 0.5);
SINTER_API Tensor softshrink(const Operand& x, const Operand& lambda = 0.5);
/// `x - tanh(x)`.
SINTER_API Tensor tanhshrink(const Operand& x);

}  // namespace sinter
