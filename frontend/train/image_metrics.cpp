#include <sinter/ops.h>
#include <sinter/train/metrics.h>

#include <cmath>

#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "frontend/train/quotient.h"

namespace sinter::train {
namespace {

using namespace frontend;

void check_images(const Tensor& predictions, const Tensor& targets, double range) {
  if (predictions.shape() != targets.shape())
    refuse("expected tensors of one shape, got {} and {}", predictions.shape(), targets.shape());
  if (!(range > 0)) refuse("expected a range above 0, got {}", range);
}

/// The sum of `terms`, and their number.
Tensor sum_and_count(const Tensor& terms) {
  return stack({sum(terms), as_dtype(Operand(terms.elements()), terms.dtype())});
}

}  // namespace

Metric psnr(const Tensor& predictions, const Tensor& targets, double range) {
  const OpCall call("psnr", SourceLocation{});
  check_images(predictions, targets, range);
  const auto finish = [range](const std::vector<double>& sums) {
    return std::vector{10 * std::log10(range * range * sums[1] / sums[0])};
  };
  return {sum_and_count(square(widened(predictions) - widened(targets))), {.finish = finish}};
}

Metric ssim(const Tensor& predictions, const Tensor& targets, const SsimOptions& options) {
  const OpCall call("ssim", SourceLocation{});
  check_images(predictions, targets, options.range);
  const std::int64_t size = options.window;
  if (size < 1 || size % 2 == 0 || !(options.sigma > 0))
    refuse("expected an odd window and a sigma above 0, got {} and {}", size, options.sigma);
  if (targets.rank() != 4 || min(targets.shape(2), targets.shape(3)).upper_bound() < size) {
    refuse("expected [batch, channels, height, width] no smaller than the window of {}, got {}",
           size, targets.shape());
  }
  // Centred, so that the variances lose less to cancellation.
  const Tensor x = widened(predictions) / options.range - 0.5;
  const Tensor y = widened(targets) / options.range - 0.5;
  const Tensor planes = stack({x, y, x * x + y * y, x * y});
  const Tensor bell =
      softmax(-0.5 * square(as_dtype(iota(size) - size / 2, planes.dtype()) / options.sigma));
  const Tensor flat = expand_dims(flatten(planes, 0, 2), 1);
  const Tensor blurred =
      conv2d(conv2d(flat, reshaped(bell, {1, 1, size, 1})), reshaped(bell, {1, 1, 1, size}));
  const std::vector<Tensor> means = unstack(reshaped(blurred, {4, blurred.elements() / 4}));

  constexpr double c1 = 0.01 * 0.01;
  constexpr double c2 = 0.03 * 0.03;
  const Tensor variances = means[2] - square(means[0]) - square(means[1]);
  const Tensor covariance = means[3] - means[0] * means[1];
  const Tensor light_x = means[0] + 0.5;
  const Tensor light_y = means[1] + 0.5;
  const Tensor similarity = (2 * light_x * light_y + c1) * (2 * covariance + c2) /
                            ((square(light_x) + square(light_y) + c1) * (variances + c2));
  return {sum_and_count(similarity), quotient_rule()};
}

}  // namespace sinter::train
