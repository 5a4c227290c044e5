#include "kernels.h"

#include <numbers>

// Written from plain operations on purpose: sn::softmax or sn::layer_norm would not show that a
// user's own functions fuse as well.
namespace bench {
namespace {

using sn::keep_dims;

Tensors bias_gelu_add(const Tensor& x, const Tensor& bias, const Tensor& residual) {
  const Tensor y = x + bias;
  return {0.5 * y * (1 + sn::erf(y * (std::numbers::sqrt2 / 2))) + residual};
}

Tensors softmax(const Tensor& x) {
  const Tensor weights = sn::exp(x - sn::max(x, -1, keep_dims));
  return {weights / sn::sum(weights, -1, keep_dims)};
}

Tensors layernorm(const Tensor& x, const Tensor& scale, const Tensor& shift) {
  const Tensor centred = x - sn::mean(x, -1, keep_dims);
  const Tensor variance = sn::mean(centred * centred, -1, keep_dims);
  return {centred * sn::rsqrt(variance + 1e-5) * scale + shift};
}

Tensors layernorm_bwd(const Tensor& x, const Tensor& scale, const Tensor& shift, const Tensor& dy) {
  return sn::vjp(layernorm, {x, scale, shift}, {dy}).second;
}

Tensors logsumexp_grad(const Tensor& x) {
  const auto [value, gradient] = sn::value_and_grad([](const Tensor& logits) {
    const Tensor peak = sn::stop_gradient(sn::max(logits, -1, keep_dims));
    return sn::mean(sn::log(sn::sum(sn::exp(logits - peak), -1, keep_dims)) + peak);
  })(x);
  return {value, gradient};
}

Tensors adam(const Tensor& p, const Tensor& g, const Tensor& m, const Tensor& v) {
  const Tensor mean = 0.9 * m + 0.1 * g;
  const Tensor square = 0.999 * v + 0.001 * g * g;
  return {p - 0.01 * mean / (sn::sqrt(square) + 1e-8), mean, square};
}

Tensors sum_columns(const Tensor& x) {
  return {sn::sum(x * x, 0)};
}

Tensors sum_all(const Tensor& x) {
  return {sn::sum(x * x)};
}

Tensors transpose_add(const Tensor& x, const Tensor& y) {
  return {x + sn::transpose(y)};
}

Tensors nearest_centre(const Tensor& points, const Tensor& centres) {
  return {sn::argmin(sn::sum(sn::abs(sn::expand_dims(points, 1) - centres), -1), -1)};
}

Tensors tiny_chain(const Tensor& x) {
  return {sn::tanh(2 * x + 1) * x - 3};
}

template <bool IsCausal>
Tensors attention(const Tensor& query, const Tensor& key, const Tensor& value) {
  return {sn::scaled_dot_product_attention(query, key, value, {.causal = IsCausal})};
}

template <bool IsCausal>
Tensors attention_bwd(const Tensor& query, const Tensor& key, const Tensor& value,
                      const Tensor& seed) {
  return sn::vjp(attention<IsCausal>, {query, key, value}, {seed}).second;
}

Tensors negate(const Tensor& x) {
  return {-x};
}

Tensors product(const Tensor& x, const Tensor& y) {
  return {sn::matmul(x, y)};
}

}  // namespace

Call kernel_call(const std::string& name, const Inputs& inputs) {
  const auto call = [&](auto kernel) { return call_of(std::function(kernel), inputs); };
  if (name == "negate") return call(negate);
  if (name == "matmul") return call(product);
  if (name == "bias_gelu_add") return call(bias_gelu_add);
  if (name == "softmax_4096" || name == "softmax_64") return call(softmax);
  if (name == "layernorm") return call(layernorm);
  if (name == "layernorm_bwd") return call(layernorm_bwd);
  if (name == "logsumexp_grad") return call(logsumexp_grad);
  if (name == "adam") return call(adam);
  if (name == "sum_columns") return call(sum_columns);
  if (name == "sum_all") return call(sum_all);
  if (name == "transpose_add") return call(transpose_add);
  if (name == "nearest_centre") return call(nearest_centre);
  if (name == "tiny_chain") return call(tiny_chain);
  if (name.starts_with("attention_causal_bwd")) return call(attention_bwd<true>);
  if (name.starts_with("attention_causal")) return call(attention<true>);
  if (name.starts_with("attention_bwd")) return call(attention_bwd<false>);
  if (name.starts_with("attention")) return call(attention<false>);
  throw sn::Error("there is no workload called " + name);
}

}  // namespace bench
