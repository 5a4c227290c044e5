#pragma once

#include <sinter/ops/nn.h>

namespace sinter::frontend {

/// All in f32 or f64. The statistics keep the reduced axes, with extent 1.
struct Standardized {
  Tensor values;
  Tensor mean;
  Tensor variance;
};
/// `(x - mean) / sqrt(variance + epsilon)` over `axes`.
Standardized standardized(const Tensor& x, const Axes& axes, double epsilon);

/// The p-norm over `axes`, which are kept, in f32 or f64. Where it is 0, so is its gradient.
Tensor p_norm(const Tensor& x, const Axes& axes, double p);

/// `local_response_norm` over `before` earlier channels, a channel's own, and `after` later ones.
Tensor locally_normalized(const Tensor& x, std::int64_t before, std::int64_t after,
                          const LocalResponseOptions& options);

}  // namespace sinter::frontend
