#pragma once

#include <sinter/ops.h>

#include <limits>
#include <vector>

#include "frontend/ops/support/primitives.h"

/// For the losses that sum over all paths through a lattice. Chances are logarithms.
namespace sinter::frontend::lattice {

inline constexpr double impossible = -std::numeric_limits<double>::infinity();

/// The logarithm of the sum of the chances. Where all are impossible, the gradient is 0, not NaN.
inline Tensor either(const std::vector<Tensor>& chances) {
  Tensor peak = chances[0];
  for (std::size_t i = 1; i < chances.size(); ++i) peak = maximum(peak, chances[i]);
  const Tensor is_dead = peak == impossible;
  const Tensor shift = where(is_dead, 0, stop_gradient(peak));
  Tensor total = exp(chances[0] - shift);
  for (std::size_t i = 1; i < chances.size(); ++i) total = total + exp(chances[i] - shift);
  return where(is_dead, impossible, log(where(is_dead, 1, total)) + shift);
}

/// `x` [batch, states], moved `count` states on.
inline Tensor advanced(const Tensor& x, int count, const Operand& fill) {
  return slice_along(pad(x, {{0, 0}, {count, 0}}, fill), 1, 0, x.shape(1));
}

/// `values` as i64. One that is negative or reaches `limit` is an error when the loss is read.
inline Tensor checked(const Tensor& values, const Dim& limit) {
  return reshaped(embedding(values, reshaped(iota(limit), {limit, 1})), values.shape());
}

inline void check_sequences(const Dim& batch, const Tensor& targets, const Tensor& input_lengths,
                            const Tensor& target_lengths) {
  if (!is_integer(targets.dtype()) || targets.rank() != 2 || targets.shape(0) != batch) {
    refuse("expected integer targets of [{}, longest target], got {}", batch, type_of(targets));
  }
  for (const Tensor& lengths : {input_lengths, target_lengths}) {
    if (!is_integer(lengths.dtype()) || lengths.shape() != Shape{batch}) {
      refuse("expected integer lengths of [{}], got {}", batch, type_of(lengths));
    }
  }
}

}  // namespace sinter::frontend::lattice
