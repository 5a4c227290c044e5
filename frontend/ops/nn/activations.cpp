#include <sinter/ops/elementwise.h>
#include <sinter/ops/nn.h>
#include <sinter/ops/operators.h>
#include <sinter/ops/reductions.h>

#include <cmath>
#include <numbers>

#include "frontend/ops/support/composite.h"
#include "frontend/ops/support/exponentials.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter {
namespace {

using namespace frontend;

/// Records `finish(x - max(x), axes)` as a composite.
Tensor softmax_like(const char* name, const Tensor& x, const Axes& axes,
                    Tensor (*finish)(const Tensor&, const Axes&)) {
  const std::vector<int> chosen = resolve_axes(axes, x.shape());
  return composite(name, {strong(x)}, [&](const std::vector<Tensor>& inputs) {
    const Tensor wide = widened(inputs[0]);
    return as_dtype(finish(wide - exponent_shift(wide, chosen), chosen),
                    floating_result_dtype(inputs));
  });
}

}  // namespace

Tensor relu(const Operand& x) {
  const OpCall call("relu", x);
  if (is_floating(x.dtype())) return where(x <= 0, 0, x);
  return maximum(x, false);
}

Tensor sigmoid(const Operand& x) {
  const OpCall call("sigmoid", x);
  const Tensor wide = widened(x);
  // The exponential never overflows, which would make the gradient NaN. `abs` would not do in
  // place of the choice: its slope at 0 is 0.
  const Tensor is_negative = wide < 0;
  const Tensor small = exp(where(is_negative, wide, -wide));
  return as_result(where(is_negative, small, 1) / (1 + small), floating_result_dtype({x}));
}

Tensor silu(const Operand& x) {
  const OpCall call("silu", x);
  const Tensor wide = widened(x);
  return as_result(wide * sigmoid(wide), floating_result_dtype({x}));
}

Tensor gelu(const Operand& x, GeluForm form) {
  const OpCall call("gelu", x);
  const Tensor wide = widened(x);
  const auto gated = [&](const Tensor& gate) {
    return as_result(0.5 * wide * (1 + gate), floating_result_dtype({x}));
  };
  if (form == GeluForm::erf) return gated(erf(wide * (1 / std::numbers::sqrt2)));
  // The tanh is ±1 well before 10, and a cube that overflowed would make the gradient NaN.
  const Tensor bounded = minimum(maximum(wide, -10), 10);
  const double slope = std::sqrt(2 / std::numbers::pi);
  return gated(tanh(bounded * (slope + slope * 0.044715 * (bounded * bounded))));
}

Tensor softmax(const Operand& x, const Axes& axes) {
  const OpCall call("softmax", x);
  return softmax_like("softmax", x, axes, [](const Tensor& shifted, const Axes& over) {
    const Tensor weights = exp(shifted);
    return weights / sum(weights, over, keep_dims);
  });
}

Tensor log_softmax(const Operand& x, const Axes& axes) {
  const OpCall call("log_softmax", x);
  return softmax_like("log_softmax", x, axes, [](const Tensor& shifted, const Axes& over) {
    return shifted - log(sum(exp(shifted), over, keep_dims));
  });
}

}  // namespace sinter
