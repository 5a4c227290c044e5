#include <sinter/ops.h>
#include <sinter/optim/rules.h>

#include <algorithm>
#include <cmath>

#include "frontend/ops/support/primitives.h"
#include "frontend/optim/settings.h"

namespace sinter::optim {
namespace {

using frontend::check_at_least;
using frontend::check_fraction;

Tensor with_decay(const Update& update, double weight_decay) {
  return weight_decay == 0 ? update.gradient : update.gradient + weight_decay * update.parameter;
}

void shrink(Update& update, double weight_decay) {
  if (weight_decay != 0) update.parameter *= 1 - update.rate * weight_decay;
}

/// A running average that keeps `beta` of itself.
void blend(Tensor& average, const Tensor& value, double beta) {
  average = beta * average + (1 - beta) * value;
}

/// `1 - beta^count`, without the cancellation.
Tensor bias_correction(double beta, const Tensor& count) {
  return beta == 0 ? ones_like(count) : -expm1(count * std::log(beta));
}

template <class Settings>
std::vector<Slot> adam_slots(const char* name, const Settings& adam) {
  check_fraction(name, "a beta1", adam.beta1);
  check_fraction(name, "a beta2", adam.beta2);
  check_at_least(name, "an epsilon", adam.epsilon, 0);
  check_at_least(name, "a weight decay", adam.weight_decay, 0);
  std::vector<Slot> slots{{"exp_avg"}, {"exp_avg_sq"}};
  if (adam.amsgrad) slots.push_back({"max_exp_avg_sq"});
  return slots;
}

template <class Settings>
void adam_step(const Settings& adam, const Tensor& gradient, Update& update) {
  std::vector<Tensor>& slots = update.slots;
  blend(slots[0], gradient, adam.beta1);
  blend(slots[1], gradient * gradient, adam.beta2);
  if (adam.amsgrad) slots[2] = maximum(slots[2], slots[1]);
  const Tensor spread = sqrt(slots.back()) * rsqrt(bias_correction(adam.beta2, update.count));
  update.parameter -=
      update.rate / bias_correction(adam.beta1, update.count) * slots[0] / (spread + adam.epsilon);
}

/// Brings the singular values of a matrix near 1, by the quintic iteration that Muon is defined by.
Tensor orthogonalized(const Tensor& matrix, int iterations, DType dtype) {
  constexpr double linear_term = 3.4445;
  constexpr double cubic_term = -4.7750;
  constexpr double quintic_term = 2.0315;
  const bool is_tall = matrix.shape(0) > matrix.shape(1);
  const Tensor unit = matrix / maximum(sqrt(sum(square(matrix))), 1e-7);
  Tensor x = astype(is_tall ? transpose(unit) : unit, dtype);
  for (int i = 0; i < iterations; ++i) {
    const Tensor gram = matmul(x, transpose(x));
    x = linear_term * x + matmul(cubic_term * gram + quintic_term * matmul(gram, gram), x);
  }
  return astype(is_tall ? transpose(x) : x, matrix.dtype());
}

}  // namespace

std::vector<Slot> SGD::slots(const Shape& /*shape*/) const {
  check_at_least("SGD", "a momentum", momentum, 0);
  check_at_least("SGD", "a dampening", dampening, 0);
  check_at_least("SGD", "a weight decay", weight_decay, 0);
  if (nesterov && (momentum == 0 || dampening != 0)) {
    fail("SGD: nesterov needs a momentum, and no dampening");
  }
  return momentum == 0 ? std::vector<Slot>() : std::vector<Slot>{{"momentum_buffer"}};
}

void SGD::apply(Update& update) const {
  Tensor move = with_decay(update, weight_decay);
  if (momentum != 0) {
    Tensor& velocity = update.slots[0];
    // The first gradient is not dampened.
    velocity = momentum * velocity +
               (dampening == 0 ? move : where(update.count == 1, move, (1 - dampening) * move));
    move = nesterov ? move + momentum * velocity : velocity;
  }
  update.parameter -= update.rate * move;
}

std::vector<Slot> Adam::slots(const Shape& /*shape*/) const {
  return adam_slots("Adam", *this);
}

void Adam::apply(Update& update) const {
  adam_step(*this, with_decay(update, weight_decay), update);
}

std::vector<Slot> AdamW::slots(const Shape& /*shape*/) const {
  return adam_slots("AdamW", *this);
}

void AdamW::apply(Update& update) const {
  shrink(update, weight_decay);
  adam_step(*this, update.gradient, update);
}

std::vector<Slot> Adan::slots(const Shape& /*shape*/) const {
  check_fraction("Adan", "a beta1", beta1);
  check_fraction("Adan", "a beta2", beta2);
  check_fraction("Adan", "a beta3", beta3);
  check_at_least("Adan", "an epsilon", epsilon, 0);
  check_at_least("Adan", "a weight decay", weight_decay, 0);
  return {{"exp_avg"}, {"exp_avg_diff"}, {"exp_avg_sq"}, {"pre_grad"}};
}

void Adan::apply(Update& update) const {
  std::vector<Tensor>& kept = update.slots;
  const Tensor change = where(update.count == 1, 0, update.gradient - kept[3]);
  blend(kept[0], update.gradient, beta1);
  blend(kept[1], change, beta2);
  blend(kept[2], square(update.gradient + beta2 * change), beta3);
  kept[3] = update.gradient;
  const Tensor move = kept[0] / bias_correction(beta1, update.count) +
                      beta2 * kept[1] / bias_correction(beta2, update.count);
  const Tensor spread = sqrt(kept[2]) * rsqrt(bias_correction(beta3, update.count));
  if (no_prox) shrink(update, weight_decay);
  update.parameter -= update.rate * move / (spread + epsilon);
  if (!no_prox && weight_decay != 0) update.parameter /= 1 + update.rate * weight_decay;
}

std::vector<Slot> Adagrad::slots(const Shape& /*shape*/) const {
  check_at_least("Adagrad", "a learning rate decay", learning_rate_decay, 0);
  check_at_least("Adagrad", "an initial accumulator", initial_accumulator, 0);
  check_at_least("Adagrad", "an epsilon", epsilon, 0);
  check_at_least("Adagrad", "a weight decay", weight_decay, 0);
  return {{"sum", initial_accumulator}};
}

void Adagrad::apply(Update& update) const {
  const Tensor gradient = with_decay(update, weight_decay);
  update.slots[0] += gradient * gradient;
  const Tensor rate = update.rate / (1 + (update.count - 1) * learning_rate_decay);
  // Only a plan that knows it to be above 0 can leave out the rows without a gradient.
  const Tensor least = frontend::fixed_literal(epsilon, gradient.dtype());
  update.parameter -= rate * gradient / (sqrt(update.slots[0]) + least);
}

std::vector<Slot> RMSprop::slots(const Shape& /*shape*/) const {
  check_fraction("RMSprop", "an alpha", alpha);
  check_at_least("RMSprop", "an epsilon", epsilon, 0);
  check_at_least("RMSprop", "a weight decay", weight_decay, 0);
  check_at_least("RMSprop", "a momentum", momentum, 0);
  std::vector<Slot> kept{{"square_avg"}};
  if (centered) kept.push_back({"grad_avg"});
  if (momentum != 0) kept.push_back({"momentum_buffer"});
  return kept;
}

void RMSprop::apply(Update& update) const {
  const Tensor gradient = with_decay(update, weight_decay);
  std::vector<Tensor>& kept = update.slots;
  blend(kept[0], gradient * gradient, alpha);
  if (centered) blend(kept[1], gradient, alpha);
  // Rounding can take the variance of a steady gradient below 0.
  const Tensor variance = centered ? maximum(kept[0] - square(kept[1]), 0) : kept[0];
  Tensor move = gradient / (sqrt(variance) + epsilon);
  if (momentum != 0) move = kept.back() = momentum * kept.back() + move;
  update.parameter -= update.rate * move;
}

std::vector<Slot> Muon::slots(const Shape& shape) const {
  check_fraction("Muon", "a momentum", momentum);
  check_at_least("Muon", "a weight decay", weight_decay, 0);
  check_at_least("Muon", "a number of iterations", iterations, 1);
  if (dtype && !is_floating(*dtype)) fail("Muon: expected a floating dtype, got {}", *dtype);
  if (shape.rank() < 2) {
    fail("Muon: expected a matrix, got {}; give this parameter another rule through a group",
         shape);
  }
  return {{"momentum_buffer"}};
}

void Muon::apply(Update& update) const {
  Tensor& average = update.slots[0];
  blend(average, update.gradient, momentum);
  Tensor move = average;
  if (nesterov) blend(move, update.gradient, momentum);
  const Tensor matrix = flatten(move, 1);
  const auto rows = static_cast<double>(matrix.shape(0).value());
  const auto columns = static_cast<double>(matrix.shape(1).value());
  const double factor = scaling == Scaling::original ? std::sqrt(std::max(1.0, rows / columns))
                                                     : 0.2 * std::sqrt(std::max(rows, columns));
  shrink(update, weight_decay);
  update.parameter -=
      update.rate * factor *
      reshape(orthogonalized(matrix, iterations, dtype.value_or(matrix.dtype())), move.shape());
}

}  // namespace sinter::optim
