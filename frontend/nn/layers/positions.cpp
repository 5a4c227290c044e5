#include <sinter/nn/positions.h>
#include <sinter/ops.h>

#include <cmath>
#include <numbers>
#include "graph/support/fail.h"

namespace sinter::nn {
namespace {

Tensor positions_of(const char* layer, const Tensor& x, const Tensor& offset) {
  if (x.rank() < 2 || !is_floating(x.dtype())) {
    fail("{}: expected floats of [..., time, width], got {}{}", layer, x.dtype(), x.shape());
  }
  if (offset.rank() != 0 && (offset.rank() != 1 || x.rank() < 3 || offset.shape(0) != x.shape(0)))
    fail("{}: expected an offset of rank 0 or [batch], got {} for {}", layer, offset.shape(),
         x.shape());
  Shape each = offset.shape();
  while (each.rank() > 0 && each.rank() < x.rank() - 1) each.push_back(1);
  const Tensor first = offset.rank() == 0 ? offset : reshape(offset, each);
  return astype(arange(x.shape(-2), x.device()) + first, x.dtype() == f64 ? f64 : f32);
}

/// How much of its own speed each pair keeps, beside the slowed one.
Tensor kept_share(const RotaryScaling& scaling, const Tensor& frequencies, double base) {
  const double length = scaling.trained_length / (2 * std::numbers::pi);
  if (scaling.kind == RotaryScaling::llama3)
    return clip(
        (frequencies * length - scaling.few_turns) / (scaling.many_turns - scaling.few_turns), 0,
        1);
  const auto pairs = static_cast<double>(frequencies.shape(0).value());
  const auto pair_with = [&](double turns) {
    return pairs * std::log(length / turns) / std::log(base);
  };
  const double first = std::max(std::floor(pair_with(scaling.many_turns)), 0.0);
  const double last = std::min(std::ceil(pair_with(scaling.few_turns)), 2 * pairs - 1);
  const Tensor numbers = arange(frequencies.shape(0), {frequencies.dtype(), frequencies.device()});
  return 1 - clip((numbers - first) / std::max(last - first, 1e-3), 0, 1);
}

Tensor angles_of(const RotaryOptions& options, const Tensor& positions, const Dim& width) {
  if (!options.scaling && !options.divisors.is_defined())
    return rotary_angles(positions, width, options.base);
  Tensor frequencies =
      rotary_angles(ones({}, {positions.dtype(), positions.device()}), width, options.base);
  if (options.scaling) {
    const Tensor kept = kept_share(*options.scaling, frequencies, options.base);
    frequencies = frequencies * (kept + (1 - kept) / options.scaling->factor);
  }
  if (options.divisors.is_defined())
    frequencies = frequencies / astype(options.divisors, positions.dtype());
  return expand_dims(positions, -1) * frequencies;
}

}  // namespace

Tensor SinusoidalEncoding::forward(const Tensor& x, const Operand& offset) const {
  const Tensor positions = positions_of("SinusoidalEncoding", x, offset);
  const Tensor angles = rotary_angles(positions, x.shape(-1), base);
  return x + astype(flatten(stack({sin(angles), cos(angles)}, -1), -2), x.dtype());
}

Tensor RotaryEncoding::forward(const Tensor& x, const Operand& offset) const {
  const Tensor positions = positions_of("RotaryEncoding", x, offset) * options.scale;
  const Tensor angles =
      angles_of(options, positions, options.width ? Dim(*options.width) : x.shape(-1));
  const auto amplified = [&](const Tensor& wave) {
    return options.amplitude == 1 ? wave : wave * options.amplitude;
  };
  return astype(rotary_embedding(x, amplified(cos(angles)), amplified(sin(angles)), options.layout),
                x.dtype());
}

}  // namespace sinter::nn
