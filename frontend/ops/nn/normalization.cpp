#include <sinter/ops/elementwise.h>
#include <sinter/ops/nn.h>
#include <sinter/ops/operators.h>
#include <sinter/ops/reductions.h>

#include <algorithm>
#include <numeric>

#include "frontend/ops/support/composite.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter {
namespace {

using namespace frontend;

void check_floating(const Tensor& x, int least_rank) {
  if (!is_floating(x.dtype()) || x.rank() < least_rank) {
    refuse("expected a floating input of rank {} or more, got {}", least_rank, type_of(x));
  }
}

void check_parameter(const char* name, const Tensor& parameter, const Shape& expected) {
  if (parameter.is_defined() && parameter.shape() != expected) {
    refuse("expected a {} of {}, got {}", name, expected, parameter.shape());
  }
}

/// The last axes of `x`, as many as the parameters have.
Axes normalized_axes(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  check_floating(x, 1);
  const Tensor& sample = weight.is_defined() ? weight : bias;
  const int count = sample.is_defined() ? std::clamp(sample.rank(), 1, x.rank()) : 1;
  const Shape trailing = axes_between(x.shape(), x.rank() - count, x.rank());
  check_parameter("weight", weight, trailing);
  check_parameter("bias", bias, trailing);
  std::vector<int> axes(count);
  std::iota(axes.begin(), axes.end(), x.rank() - count);
  return axes;
}

Tensor scaled_and_shifted(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  Tensor scaled = weight.is_defined() ? x * as_dtype(weight, x.dtype()) : x;
  return bias.is_defined() ? scaled + as_dtype(bias, x.dtype()) : scaled;
}

Tensor over_root_mean_square(const Tensor& x, const Axes& axes, double epsilon) {
  return x * rsqrt(mean(x * x, axes, keep_dims) + epsilon);
}

}  // namespace

Tensor layer_norm(const Operand& x, const Tensor& weight, const Tensor& bias, double epsilon) {
  const OpCall call("layer_norm", x);
  const Axes axes = normalized_axes(x, weight, bias);
  return composite("layer_norm", {x, weight, bias}, [&](const std::vector<Tensor>& inputs) {
    const Tensor wide = widened(inputs[0]);
    const Tensor normal = over_root_mean_square(wide - mean(wide, axes, keep_dims), axes, epsilon);
    return as_dtype(scaled_and_shifted(normal, inputs[1], inputs[2]), inputs[0].dtype());
  });
}

Tensor rms_norm(const Operand& x, const Tensor& weight, double epsilon) {
  const OpCall call("rms_norm", x);
  const Axes axes = normalized_axes(x, weight, {});
  return composite("rms_norm", {x, weight}, [&](const std::vector<Tensor>& inputs) {
    const Tensor normal = over_root_mean_square(widened(inputs[0]), axes, epsilon);
    return as_dtype(scaled_and_shifted(normal, inputs[1], {}), inputs[0].dtype());
  });
}

Tensor batch_norm(const Operand& x, const Operand& mean, const Operand& variance,
                  const Tensor& weight, const Tensor& bias, double epsilon) {
  const OpCall call("batch_norm", x);
  check_floating(x, 2);
  const Shape channels{x.shape(1)};
  check_parameter("mean", mean, channels);
  check_parameter("variance", variance, channels);
  check_parameter("weight", weight, channels);
  check_parameter("bias", bias, channels);
  const auto body = [&](const std::vector<Tensor>& inputs) {
    const Tensor wide = widened(inputs[0]);
    const auto per_channel = [&](const Tensor& values) {
      if (!values.is_defined()) return values;
      return along_axis(as_dtype(values, wide.dtype()), 1, wide.rank());
    };
    const Tensor scale =
        scaled_and_shifted(rsqrt(per_channel(inputs[2]) + epsilon), per_channel(inputs[3]), {});
    return as_dtype(
        scaled_and_shifted(wide - per_channel(inputs[1]), scale, per_channel(inputs[4])),
        inputs[0].dtype());
  };
  return composite("batch_norm", {x, mean, variance, weight, bias}, body);
}

}  // namespace sinter
