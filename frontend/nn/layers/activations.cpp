#include <sinter/nn/activations.h>
#include <sinter/ops.h>

#include <bit>

#include "frontend/nn/layers/support.h"

namespace sinter::nn {

PReLU::PReLU(std::int64_t slopes, double initial)
    : weight(full({frontend::positive_size("PReLU", "the number of slopes", slopes)}, initial)) {}

RReLU::RReLU(double least, double most) : lower(least), upper(most) {
  if (!(lower <= upper)) fail("RReLU: expected rising bounds, got {} and {}", lower, upper);
}

void RReLU::visit_state(StateVisitor& visit) {
  visit.key(std::bit_cast<std::int64_t>(lower));
  visit.key(std::bit_cast<std::int64_t>(upper));
}

Tensor RReLU::forward(const Tensor& x) const {
  if (!is_training()) return leaky_relu(x, (lower + upper) / 2);
  return leaky_relu(
      x, random::uniform(x.shape(), lower, upper, {.dtype = x.dtype(), .device = x.device()}));
}

GaussianNoise::GaussianNoise(double spread) : deviation(spread) {
  if (!(spread >= 0)) fail("GaussianNoise: expected a deviation of 0 or more, got {}", spread);
}

void GaussianNoise::visit_state(StateVisitor& visit) {
  visit.key(std::bit_cast<std::int64_t>(deviation));
}

Tensor GaussianNoise::forward(const Tensor& x) const {
  if (!is_training() || deviation == 0) return x;
  return x + deviation * random::normal(x.shape(), {.dtype = x.dtype(), .device = x.device()});
}

Dropout::Dropout(double chance, const DropoutOptions& settings)
    : probability(frontend::probability_of_dropout("Dropout", chance)), options(settings) {}

void Dropout::visit_state(StateVisitor& visit) {
  visit.key(std::bit_cast<std::int64_t>(probability));
}

Tensor Dropout::forward(const Tensor& x) const {
  if (!is_training() || probability == 0) return x;
  if (!options.whole_channels) return dropout(x, probability);
  if (x.rank() < 2) fail("Dropout: expected [batch, channels, ...], got {}", x.shape());
  Shape channels = x.shape();
  for (int axis = 2; axis < x.rank(); ++axis) channels[axis] = 1;
  return x * dropout(ones(channels, {x.dtype(), x.device()}), probability);
}

}  // namespace sinter::nn
