#pragma once

#include <sinter/nn/module.h>
#include <sinter/ops/nn.h>

#include <cstdint>
#include <optional>

namespace sinter::nn {

struct NormOptions {
  double epsilon = 1e-5;
  /// Whether there is a weight, and if so whether there is a bias too.
  bool affine = true;
  bool bias = true;
};

/// Normalizes over the last axes, whose extents are `extents`.
struct SINTER_API LayerNorm : Module<LayerNorm> {
  explicit LayerNorm(std::int64_t width, const NormOptions& options = {})
      : LayerNorm(Shape{width}, options) {}
  explicit LayerNorm(Shape normalized, const NormOptions& options = {});
  void visit_state(StateVisitor& visit);
  Tensor forward(const Tensor& x) const;

  Tensor weight;
  Tensor bias;
  Shape extents;
  double epsilon;
};

/// Divides by the root mean square of the last axes. It never has a bias.
struct SINTER_API RMSNorm : Module<RMSNorm> {
  explicit RMSNorm(std::int64_t width, const NormOptions& options = {})
      : RMSNorm(Shape{width}, options) {}
  explicit RMSNorm(Shape normalized, const NormOptions& options = {});
  void visit_state(StateVisitor& visit);
  Tensor forward(const Tensor& x) const;

  Tensor weight;
  Shape extents;
  double epsilon;
};

/// The rest take [batch, channels, extents...], with any number of extents.

struct SINTER_API GroupNorm : Module<GroupNorm> {
  GroupNorm(std::int64_t group_count, std::int64_t channels, const NormOptions& options = {});
  void visit_state(StateVisitor& visit);
  Tensor forward(const Tensor& x) const;

  Tensor weight;
  Tensor bias;
  std::int64_t groups;
  double epsilon;
};

struct InstanceNormOptions {
  double epsilon = 1e-5;
  bool affine = false;
};

struct SINTER_API InstanceNorm : Module<InstanceNorm> {
  explicit InstanceNorm(std::int64_t channels, const InstanceNormOptions& options = {});
  void visit_state(StateVisitor& visit);
  Tensor forward(const Tensor& x) const;

  Tensor weight;
  Tensor bias;
  double epsilon;
};
using InstanceNorm1d = InstanceNorm;
using InstanceNorm2d = InstanceNorm;
using InstanceNorm3d = InstanceNorm;

struct LocalResponseNorm : Module<LocalResponseNorm> {
  explicit LocalResponseNorm(std::int64_t neighbours, const LocalResponseOptions& settings = {})
      : size(neighbours), options(settings) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return local_response_norm(x, size, options); }

  std::int64_t size;
  LocalResponseOptions options;
};

struct BatchNormOptions {
  double epsilon = 1e-5;
  /// A batch's share in the running statistics. If not given, all batches have the same.
  std::optional<double> momentum = 0.1;
  bool affine = true;
  /// Without running statistics, eval mode uses those of the batch too.
  bool track_running_stats = true;
  /// The batch is that of all ranks of a job together, so all of them must call it alike.
  bool over_ranks = false;
};

/// In training mode, it normalizes by the statistics of the batch, and updates the running ones
/// that eval mode uses.
struct SINTER_API BatchNorm : Module<BatchNorm> {
  explicit BatchNorm(std::int64_t channels, const BatchNormOptions& settings = {});
  void visit_state(StateVisitor& visit);
  Tensor forward(const Tensor& x) const;

  Tensor weight;
  Tensor bias;
  mutable Tensor running_mean;
  mutable Tensor running_var;
  mutable Tensor num_batches_tracked;
  BatchNormOptions options;
};
using BatchNorm1d = BatchNorm;
using BatchNorm2d = BatchNorm;
using BatchNorm3d = BatchNorm;

}  // namespace sinter::nn
