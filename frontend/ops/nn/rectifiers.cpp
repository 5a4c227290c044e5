#include <sinter/ops.h>

#include <functional>

#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "frontend/ops/support/real_functions.h"

namespace sinter {
namespace {

using namespace frontend;

/// `x` above 0, and `negative(x)` elsewhere.
Tensor rectified(const Tensor& x, const std::function<Tensor(const Tensor&)>& negative) {
  return where(x > 0, x, negative(where(x > 0, 0, x)));
}

Tensor bounded(const Tensor& x, const Tensor& low, const Tensor& high) {
  return where(x <= low, low, where(x >= high, high, x));
}

}  // namespace

Tensor leaky_relu(const Operand& x, const Operand& slope) {
  const auto body = [](const Tensor& v, const Tensor& rate) { return where(v > 0, v, v * rate); };
  return real_function("leaky_relu", body, x, slope);
}

Tensor elu(const Operand& x, const Operand& alpha) {
  const auto body = [](const Tensor& v, const Tensor& depth) {
    return rectified(v, [&](const Tensor& below) { return depth * expm1(below); });
  };
  return real_function("elu", body, x, alpha);
}

Tensor celu(const Operand& x, const Operand& alpha) {
  const auto body = [](const Tensor& v, const Tensor& depth) {
    return rectified(v, [&](const Tensor& below) { return depth * expm1(below / depth); });
  };
  return real_function("celu", body, x, alpha);
}

Tensor selu(const Operand& x) {
  const auto body = [](const Tensor& v) {
    return 1.0507009873554804934 * elu(v, 1.6732632423543772848);
  };
  return real_function("selu", body, x);
}

Tensor hardtanh(const Operand& x, const Operand& low, const Operand& high) {
  const auto body = [](const Tensor& v, const Tensor& least, const Tensor& most) {
    return bounded(v, least, most);
  };
  return real_function("hardtanh", body, x, low, high);
}

Tensor relu6(const Operand& x) {
  const auto body = [](const Tensor& v) { return hardtanh(v, 0, 6); };
  return real_function("relu6", body, x);
}

Tensor hardsigmoid(const Operand& x) {
  const auto body = [](const Tensor& v) { return relu6(v + 3) / 6; };
  return real_function("hardsigmoid", body, x);
}

Tensor hardswish(const Operand& x) {
  const auto body = [](const Tensor& v) { return v * hardsigmoid(v); };
  return real_function("hardswish", body, x);
}

Tensor threshold(const Operand& x, const Operand& limit, const Operand& value) {
  const auto body = [](const Tensor& v, const Tensor& edge, const Tensor& filler) {
    return where(v <= edge, filler, v);
  };
  return real_function("threshold", body, x, limit, value);
}

Tensor softplus(const Operand& x, const Operand& beta) {
  const auto body = [](const Tensor& v, const Tensor& sharpness) {
    return logaddexp(v * sharpness, 0) / sharpness;
  };
  return real_function("softplus", body, x, beta);
}

Tensor log_sigmoid(const Operand& x) {
  const auto body = [](const Tensor& v) { return -logaddexp(-v, 0); };
  return real_function("log_sigmoid", body, x);
}

Tensor softsign(const Operand& x) {
  const auto body = [](const Tensor& v) { return v / (1 + folded(v)); };
  return real_function("softsign", body, x);
}

Tensor mish(const Operand& x) {
  const auto body = [](const Tensor& v) { return v * tanh(softplus(v)); };
  return real_function("mish", body, x);
}

Tensor hardshrink(const Operand& x, const Operand& lambda) {
  const auto body = [](const Tensor& v, const Tensor& reach) {
    return where(abs(v) <= reach, 0, v);
  };
  return real_function("hardshrink", body, x, lambda);
}

Tensor softshrink(const Operand& x, const Operand& lambda) {
  const auto body = [](const Tensor& v, const Tensor& reach) {
    return where(abs(v) <= reach, 0, where(v > 0, v - reach, v + reach));
  };
  return real_function("softshrink", body, x, lambda);
}

Tensor tanhshrink(const Operand& x) {
  const auto body = [](const Tensor& v) { return v - tanh(v); };
  return real_function("tanhshrink", body, x);
}

Tensor prelu(const Operand& x, const Operand& weight) {
  const OpCall call("prelu", x);
  if (weight.elements() == 1) return leaky_relu(x, reshaped(weight, {}));
  if (x.rank() < 2 || weight.shape() != Shape{x.shape(1)}) {
    refuse("expected one slope, or one for each channel of {}, got {}", x.shape(), weight.shape());
  }
  return leaky_relu(x, along_axis(weight, 1, x.rank()));
}

Tensor glu(const Operand& x, int axis) {
  const OpCall call("glu", x);
  const std::vector<Tensor> halves = split(widened(x), 2, axis);
  return as_dtype(halves[0] * sigmoid(halves[1]), floating_result_dtype({x}));
}

Tensor softmin(const Operand& x, const Axes& axes) {
  const OpCall call("softmin", x);
  return softmax(-as_dtype(x, floating_result_dtype({x})), axes);
}

}  // namespace sinter
