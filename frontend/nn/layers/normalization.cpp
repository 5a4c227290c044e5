#include <sinter/distributed.h>
#include <sinter/nn/normalization.h>
#include <sinter/ops.h>

#include <algorithm>

#include "frontend/distributed/collectives.h"
#include "frontend/nn/layers/support.h"
#include "graph/types/dtype.h"

namespace sinter::nn {
namespace {

using frontend::positive_size;

Tensor first_weight(const char* layer, const Shape& shape, bool is_affine) {
  if (shape.empty()) fail("{}: expected an axis to normalize, got none", layer);
  for (const Dim& extent : shape) positive_size(layer, "the size", extent.value());
  return is_affine ? ones(shape) : Tensor();
}

/// The operations learn the axes from the weight, so a layer without one passes ones.
Tensor weight_for(const char* layer, const Tensor& x, const Shape& extents, const Tensor& weight) {
  if (x.rank() < extents.rank() ||
      !std::equal(extents.begin(), extents.end(), x.shape().end() - extents.rank())) {
    fail("{}: expected an input that ends in {}, got {}", layer, extents, x.shape());
  }
  return weight.is_defined() || extents.rank() == 1 ? weight : ones(extents, x.device());
}

}  // namespace

LayerNorm::LayerNorm(Shape normalized, const NormOptions& options)
    : weight(first_weight("LayerNorm", normalized, options.affine)),
      extents(std::move(normalized)),
      epsilon(options.epsilon) {
  if (options.affine && options.bias) bias = zeros(extents);
}

void LayerNorm::visit_state(StateVisitor& visit) {
  visit("weight", weight);
  visit("bias", bias);
}

Tensor LayerNorm::forward(const Tensor& x) const {
  return layer_norm(x, weight_for("LayerNorm", x, extents, weight), bias, epsilon);
}

RMSNorm::RMSNorm(Shape normalized, const NormOptions& options)
    : weight(first_weight("RMSNorm", normalized, options.affine)),
      extents(std::move(normalized)),
      epsilon(options.epsilon) {}

void RMSNorm::visit_state(StateVisitor& visit) {
  visit("weight", weight);
}

Tensor RMSNorm::forward(const Tensor& x) const {
  return rms_norm(x, weight_for("RMSNorm", x, extents, weight), epsilon);
}

GroupNorm::GroupNorm(std::int64_t group_count, std::int64_t channels, const NormOptions& options)
    : weight(first_weight("GroupNorm", {channels}, options.affine)),
      groups(positive_size("GroupNorm", "the number of groups", group_count)),
      epsilon(options.epsilon) {
  if (channels % groups != 0) {
    fail("GroupNorm: expected channels that {} groups divide, got {}", groups, channels);
  }
  if (options.affine && options.bias) bias = zeros({channels});
}

void GroupNorm::visit_state(StateVisitor& visit) {
  visit("weight", weight);
  visit("bias", bias);
}

Tensor GroupNorm::forward(const Tensor& x) const {
  return group_norm(x, groups, weight, bias, epsilon);
}

InstanceNorm::InstanceNorm(std::int64_t channels, const InstanceNormOptions& options)
    : weight(first_weight("InstanceNorm", {channels}, options.affine)), epsilon(options.epsilon) {
  if (options.affine) bias = zeros({channels});
}

void InstanceNorm::visit_state(StateVisitor& visit) {
  visit("weight", weight);
  visit("bias", bias);
}

Tensor InstanceNorm::forward(const Tensor& x) const {
  return instance_norm(x, weight, bias, epsilon);
}

BatchNorm::BatchNorm(std::int64_t channels, const BatchNormOptions& settings)
    : weight(first_weight("BatchNorm", {channels}, settings.affine)), options(settings) {
  if (options.momentum && !(*options.momentum >= 0 && *options.momentum <= 1)) {
    fail("BatchNorm: expected a momentum from 0 to 1, got {}", *options.momentum);
  }
  if (options.affine) bias = zeros({channels});
  if (!options.track_running_stats) return;
  running_mean = zeros({channels});
  running_var = ones({channels});
  num_batches_tracked = zeros({}, i64);
}

void BatchNorm::visit_state(StateVisitor& visit) {
  visit("weight", weight);
  visit("bias", bias);
  visit.buffer("running_mean", running_mean);
  visit.buffer("running_var", running_var);
  visit.buffer("num_batches_tracked", num_batches_tracked);
  visit.key(options.over_ranks ? 1 : 0);
}

namespace {

/// Sets the mean and the variance of each channel over all ranks, of which this one has `count`
/// values, or none. Gives how many all have.
Tensor joint_statistics(const Tensor& x, const Dim& count, BatchNormalized& statistics) {
  const Dim channels = x.shape(1);
  Dim inner = 1;
  for (int axis = 2; axis < x.rank(); ++axis) inner = inner * x.shape(axis);
  const Tensor wide =
      reshape(astype(x, ir::compute_dtype(x.dtype())), {x.shape(0), channels, inner});
  const Tensor own_count = ones({1}, {wide.dtype(), x.device()}) * count;
  const auto total_of = [](const Tensor& own) {
    const Tensor* is_padding = frontend::is_batch_padding;
    return distributed::all_reduce(is_padding != nullptr ? where(*is_padding, 0, own) : own);
  };
  const Tensor totals = total_of(concatenate({sum(wide, {0, 2}), own_count}));
  Tensor all = stop_gradient(totals[-1]);
  statistics.mean = narrow(totals, 0, 0, channels) / all;
  const Tensor centred = wide - reshape(statistics.mean, {channels, 1});
  statistics.variance = total_of(sum(square(centred), {0, 2})) / all;
  return all;
}

}  // namespace

Tensor BatchNorm::forward(const Tensor& x) const {
  const bool tracks = running_mean.is_defined();
  if (tracks && !is_training()) {
    return batch_norm(x, running_mean, running_var, weight, bias, options.epsilon);
  }
  const bool is_joint = options.over_ranks && distributed::world_size() > 1;
  BatchNormalized normalized;
  if (!is_joint) normalized = batch_norm_training(x, weight, bias, options.epsilon);
  Dim count = x.shape(0);
  for (int axis = 2; axis < x.rank(); ++axis) count = count * x.shape(axis);
  Tensor joint_count;
  if (is_joint) {
    joint_count = joint_statistics(x, count, normalized);
    normalized.output =
        batch_norm(x, normalized.mean, normalized.variance, weight, bias, options.epsilon);
  } else if (count.upper_bound() < 2) {
    fail(
        "BatchNorm: expected more than one value for each channel, got {}; call eval(), or drop "
        "a last batch of one",
        x.shape());
  }
  if (!tracks) return std::move(normalized.output);
  if (normalized.mean.shape() != running_mean.shape()) {
    fail("BatchNorm: expected {} channels, got {}", running_mean.shape(0), x.shape());
  }

  num_batches_tracked += 1;
  const Tensor share = options.momentum ? Tensor(Operand(*options.momentum))
                                        : 1 / astype(num_batches_tracked, normalized.mean.dtype());
  const auto blend = [&](Tensor& running, const Tensor& now) {
    running = astype(running + (stop_gradient(now) - running) * share, running.dtype());
  };
  blend(running_mean, normalized.mean);
  blend(running_var, is_joint ? normalized.variance * joint_count / maximum(joint_count - 1, 1)
                              : normalized.variance * count / max(count - 1, 1));
  return std::move(normalized.output);
}

}  // namespace sinter::nn
