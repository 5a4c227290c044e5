#include "frontend/ops/nn/normalization.h"

#include <sinter/ops.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "frontend/ops/nn/checks.h"
#include "frontend/ops/nn/windows.h"
#include "frontend/ops/support/composite.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter {
namespace {

using namespace frontend;

using NormMode = ir::NormParameters::Mode;

ir::NormParameters norm_of(NormMode mode, const Tensor& weight, const Tensor& bias, double epsilon,
                           std::vector<int> axes = {}) {
  return {mode, std::move(axes), 0, epsilon, weight.is_defined(), bias.is_defined()};
}

/// The last axes of `x`, as many as the parameters have.
std::vector<int> normalized_axes(const Tensor& x, const Tensor& weight, const Tensor& bias) {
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

/// `values` [channels], which may be an empty handle, lined up with the channels of `x`.
Tensor per_channel(const Tensor& values, const Tensor& x) {
  return values.is_defined() ? along_axis(as_dtype(values, x.dtype()), 1, x.rank()) : values;
}

Tensor scaled_by_channel(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return scaled_and_shifted(x, per_channel(weight, x), per_channel(bias, x));
}

void check_channels(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  check_floating(x, 2);
  check_parameter("weight", weight, {x.shape(1)});
  check_parameter("bias", bias, {x.shape(1)});
}

/// `group_norm`, with groups of `run` channels.
Tensor normalized_in_groups(const char* name, const std::vector<Tensor>& operands,
                            const Dim& groups, const Dim& run, const ir::NormParameters& how) {
  return described_composite(name, operands, how, [&](const std::vector<Tensor>& inputs) {
    const Tensor& x = inputs[0];
    const Dim spatial = axes_between(x.shape(), 2, x.rank()).elements();
    const Tensor normal =
        standardized(reshaped(x, {x.shape(0), groups, run, spatial}), {2, 3}, how.epsilon).values;
    return as_dtype(scaled_by_channel(reshaped(normal, x.shape()), inputs[1], inputs[2]),
                    x.dtype());
  });
}

/// `function(x)`, but 0 with a gradient of 0 where `x` is 0.
Tensor away_from_zero(const Tensor& x, const std::function<Tensor(const Tensor&)>& function) {
  const Tensor is_zero = x == 0;
  return where(is_zero, 0, function(where(is_zero, 1, x)));
}

Tensor over_norm(const Tensor& x, const Axes& axes, const NormalizeOptions& options) {
  return widened(x) / maximum(p_norm(x, axes, options.p), options.epsilon);
}

}  // namespace

namespace frontend {

Standardized standardized(const Tensor& x, const Axes& axes, double epsilon) {
  const Tensor wide = widened(x);
  const Tensor centre = mean(wide, axes, keep_dims);
  const Tensor centred = wide - centre;
  const Tensor variance = mean(centred * centred, axes, keep_dims);
  return {centred * rsqrt(variance + epsilon), centre, variance};
}

Tensor layer_normalized(const Tensor& x, const std::vector<int>& axes, const Tensor& weight,
                        const Tensor& bias, double epsilon) {
  const auto body = [&](const std::vector<Tensor>& inputs) {
    const Tensor normal = standardized(inputs[0], axes, epsilon).values;
    return as_dtype(scaled_and_shifted(normal, inputs[1], inputs[2]), inputs[0].dtype());
  };
  return described_composite("layer_norm", {x, weight, bias},
                             norm_of(NormMode::layer, weight, bias, epsilon, axes), body);
}

Tensor rms_normalized(const Tensor& x, const std::vector<int>& axes, const Tensor& weight,
                      double epsilon) {
  const auto body = [&](const std::vector<Tensor>& inputs) {
    const Tensor wide = widened(inputs[0]);
    const Tensor normal = wide * rsqrt(mean(wide * wide, axes, keep_dims) + epsilon);
    return as_dtype(scaled_and_shifted(normal, inputs[1], {}), inputs[0].dtype());
  };
  return described_composite("rms_norm", {x, weight},
                             norm_of(NormMode::rms, weight, {}, epsilon, axes), body);
}

Tensor p_norm(const Tensor& x, const Axes& axes, double p) {
  if (!(p > 0)) refuse("expected a p above 0, got {}", p);
  const Tensor wide = widened(x);
  if (p == 1) return sum(abs(wide), axes, keep_dims);
  if (std::isinf(p)) {
    // The norm of no elements is 0.
    std::vector<PadWidth> widths(x.rank());
    for (const int axis : resolve_axes(axes, x.shape()))
      widths[axis].after = x.shape(axis).lower_bound() == 0 ? 1 : 0;
    return max(pad(abs(wide), widths), axes, keep_dims);
  }
  if (p == 2) {
    return away_from_zero(sum(wide * wide, axes, keep_dims),
                          [](const Tensor& total) { return sqrt(total); });
  }
  const Tensor powers = away_from_zero(abs(wide), [&](const Tensor& size) { return pow(size, p); });
  return away_from_zero(sum(powers, axes, keep_dims),
                        [&](const Tensor& total) { return pow(total, 1 / p); });
}

Tensor locally_normalized(const Tensor& x, std::int64_t before, std::int64_t after,
                          const LocalResponseOptions& options) {
  check_floating(x, 2);
  const Tensor wide = widened(x);
  const WindowAxis window{.size = before + 1 + after, .before = before, .after = after};
  const Tensor neighbours = windows_of(moveaxis(wide, 1, -1), {window}, Operand(0));
  const Tensor energy = mean(square(moveaxis(neighbours, -2, 1)), -1);
  return as_dtype(wide / pow(options.k + options.alpha * energy, options.beta), x.dtype());
}

}  // namespace frontend

Tensor layer_norm(const Operand& x, const Tensor& weight, const Tensor& bias, double epsilon) {
  const OpCall call("layer_norm", x);
  return layer_normalized(x, normalized_axes(x, weight, bias), weight, bias, epsilon);
}

Tensor rms_norm(const Operand& x, const Tensor& weight, double epsilon) {
  const OpCall call("rms_norm", x);
  return rms_normalized(x, normalized_axes(x, weight, {}), weight, epsilon);
}

Tensor batch_norm(const Operand& x, const Operand& mean, const Operand& variance,
                  const Tensor& weight, const Tensor& bias, double epsilon) {
  const OpCall call("batch_norm", x);
  check_channels(x, weight, bias);
  check_parameter("mean", mean, {x.shape(1)});
  check_parameter("variance", variance, {x.shape(1)});
  const auto body = [&](const std::vector<Tensor>& inputs) {
    const Tensor wide = widened(inputs[0]);
    const Tensor scale =
        scaled_and_shifted(rsqrt(as_dtype(inputs[2], wide.dtype()) + epsilon), inputs[3], {});
    return as_dtype(scaled_by_channel(wide - per_channel(inputs[1], wide), scale, inputs[4]),
                    inputs[0].dtype());
  };
  return described_composite("batch_norm", {x, mean, variance, weight, bias},
                             norm_of(NormMode::batch, weight, bias, epsilon), body);
}

BatchNormalized batch_norm_training(const Operand& x, const Tensor& weight, const Tensor& bias,
                                    double epsilon) {
  const OpCall call("batch_norm_training", x);
  check_channels(x, weight, bias);
  std::vector<int> axes = resolve_axes(Axes::all(), x.shape());
  axes.erase(axes.begin() + 1);
  const auto body = [&](const std::vector<Tensor>& inputs) {
    const Standardized normal = standardized(inputs[0], axes, epsilon);
    return std::vector{as_dtype(scaled_by_channel(normal.values, inputs[1], inputs[2]), x.dtype()),
                       flatten(normal.mean), flatten(normal.variance)};
  };
  const std::vector<Tensor> results =
      composites_if_traced(3, "batch_norm_training", {x, weight, bias},
                           norm_of(NormMode::batch_training, weight, bias, epsilon), body);
  return {results[0], results[1], results[2]};
}

Tensor group_norm(const Operand& x, std::int64_t groups, const Tensor& weight, const Tensor& bias,
                  double epsilon) {
  const OpCall call("group_norm", x);
  check_channels(x, weight, bias);
  if (groups < 1 || x.shape(1) % groups != 0) {
    refuse("expected a number of groups that divides the {} channels, got {}", x.shape(1), groups);
  }
  ir::NormParameters how = norm_of(NormMode::group, weight, bias, epsilon);
  how.groups = groups;
  return normalized_in_groups("group_norm", {x, weight, bias}, groups, x.shape(1) / groups, how);
}

Tensor instance_norm(const Operand& x, const Tensor& weight, const Tensor& bias, double epsilon) {
  const OpCall call("instance_norm", x);
  check_floating(x, 3);
  check_channels(x, weight, bias);
  return normalized_in_groups("instance_norm", {x, weight, bias}, x.shape(1), 1,
                              norm_of(NormMode::instance, weight, bias, epsilon));
}

Tensor local_response_norm(const Operand& x, std::int64_t size,
                           const LocalResponseOptions& options) {
  const OpCall call("local_response_norm", x);
  if (size < 1) refuse("expected a size of 1 or more, got {}", size);
  return locally_normalized(x, size / 2, (size - 1) / 2, options);
}

Tensor normalize(const Operand& x, const Axes& axes, const NormalizeOptions& options) {
  const OpCall call("normalize", x);
  check_floating(x, 0);
  return as_dtype(over_norm(x, axes, options), strong(x).dtype());
}

Tensor cosine_similarity(const Operand& a, const Operand& b, int axis, double epsilon) {
  const OpCall call("cosine_similarity", a);
  const DType dtype = floating_result_dtype({a, b});
  const std::vector<Tensor> sides = aligned({a, b}, dtype);
  const NormalizeOptions options{.epsilon = epsilon};
  return as_dtype(
      sum(over_norm(sides[0], axis, options) * over_norm(sides[1], axis, options), axis), dtype);
}

}  // namespace sinter
