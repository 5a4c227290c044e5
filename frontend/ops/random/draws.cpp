#include <sinter/ops.h>

#include <cmath>
#include <numbers>

#include "frontend/core/generator.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "frontend/ops/support/threefry.h"
#include "graph/types/dtype.h"

namespace sinter {
namespace {

using namespace frontend;

/// The top two bits of a counter, which keep the uses of one key apart.
enum class Stream : std::uint8_t { values, more_values, keys };

Tensor checked_key(const Tensor& key) {
  if (type_of(key) != ir::TensorType{u32, {2}}) {
    refuse("expected a key of u32[2], got {}", type_of(key));
  }
  return key;
}

Tensor key_for(const random::Options& options) {
  const Tensor key = options.key.is_defined() ? checked_key(options.key) : next_random_key();
  return placed(key, options.device);
}

/// 64 random bits for each element of `shape`.
Words draw(const Tensor& key, const Shape& shape, Stream stream = Stream::values) {
  for (const Dim& extent : shape) {
    if (extent.upper_bound() < 0) refuse("expected extents of 0 or more, got {}", shape);
  }
  const Tensor position = reshaped(iota(shape.elements()), shape);
  const std::uint32_t tag = static_cast<std::uint32_t>(stream) << 30;
  return threefry({key[0], key[1]}, {as_dtype(position >> 32, u32) | tag, as_dtype(position, u32)});
}

Tensor as_u64(const Words& words) {
  return as_dtype(words[0], u64) << 32 | as_dtype(words[1], u64);
}

/// The top `digits` bits of a u32 or u64, as a fraction in [0, 1) of the same width.
Tensor fraction(const Tensor& bits, int digits) {
  const bool is_double = bits.dtype() == u64;
  // Signed integers convert to floats in one instruction on more machines.
  const Tensor whole = as_dtype(bits >> ((is_double ? 64 : 32) - digits), is_double ? i64 : i32);
  return as_dtype(whole, is_double ? f64 : f32) * std::ldexp(1.0, -digits);
}

/// Has no more digits than `dtype` holds, so that it never rounds up to 1.
Tensor unit_uniform(const Tensor& key, const Shape& shape, DType dtype) {
  const Words words = draw(key, shape);
  if (dtype == f64) return fraction(as_u64(words), 53);
  if (dtype == f32) return fraction(words[0], 24);
  return as_dtype(fraction(words[0], dtype == f16 ? 11 : 8), dtype);
}

/// The Box-Muller transform, in f32 or f64.
Tensor unit_normal(const Tensor& key, const Shape& shape, DType dtype) {
  const Words words = draw(key, shape);
  // Half a step is added so that the logarithm never sees 0.
  const Tensor radial =
      dtype == f64 ? fraction(as_u64(words), 63) + 0x1p-64 : fraction(words[0], 31) + 0x1p-32;
  const Tensor turn = dtype == f64 ? fraction(as_u64(draw(key, shape, Stream::more_values)), 53)
                                   : fraction(words[1], 24);
  return sqrt(-2 * log(radial)) * cos(turn * (2 * std::numbers::pi));
}

DType floating_dtype(const random::Options& options) {
  const DType dtype = options.dtype.value_or(f32);
  if (!is_floating(dtype)) refuse("expected a floating dtype, got {}", dtype);
  return dtype;
}

Tensor parameter(const char* what, const Tensor& value, const Shape& shape, DType dtype) {
  return broadcast(as_dtype(value, ir::compute_dtype(dtype)), shape, what);
}

}  // namespace

namespace random {

Tensor key(std::uint64_t seed, std::optional<Device> device, SourceLocation location) {
  const OpCall call("random::key", location);
  const Tensor high = literal(ir::Scalar::of(seed >> 32, u32));
  return placed(where(iota(2) == 0, high, literal(ir::Scalar::of(seed, u32))), device);
}

std::vector<Tensor> split(const Operand& key, int count) {
  const OpCall call("random::split", key);
  if (count < 0) refuse("expected a count of 0 or more, got {}", count);
  const Words words = draw(checked_key(key), {count, 1}, Stream::keys);
  const Tensor table = where(iota(2) == 0, words[0], words[1]);
  std::vector<Tensor> keys;
  keys.reserve(count);
  for (int i = 0; i < count; ++i) keys.push_back(table[i]);
  return keys;
}

Tensor fold_in(const Operand& key, const Operand& number) {
  const OpCall call("random::fold_in", key);
  if (number.rank() != 0 || !is_integer(number.dtype()))
    refuse("expected an integer of rank 0, got {}", type_of(number));
  const Tensor own = random::split(key, 1)[0];
  const Tensor wide = as_dtype(number, u64);
  const Words words = threefry({own[0], own[1]}, {~as_dtype(wide >> 32, u32), as_dtype(wide, u32)});
  return where(iota(2) == 0, words[0], words[1]);
}

Tensor bits(const Shape& shape, const Options& options, SourceLocation location) {
  const OpCall call("random::bits", location);
  const DType dtype = options.dtype.value_or(u32);
  if (!is_integer(dtype)) refuse("expected an integer dtype, got {}", dtype);
  const Words words = draw(key_for(options), shape);
  return as_dtype(size_of(dtype) == 8 ? as_u64(words) : words[0], dtype);
}

Tensor uniform(const Shape& shape, const Options& options, SourceLocation location) {
  const OpCall call("random::uniform", location);
  const DType dtype = floating_dtype(options);
  return unit_uniform(key_for(options), shape, dtype);
}

Tensor uniform(const Shape& shape, const Operand& low, const Operand& high,
               const Options& options) {
  const OpCall call("random::uniform", low);
  const DType dtype = floating_dtype(options);
  const Tensor from = parameter("a lower bound", low, shape, dtype);
  const Tensor to = parameter("an upper bound", high, shape, dtype);
  const Tensor unit = unit_uniform(key_for(options), shape, ir::compute_dtype(dtype));
  const Tensor values = as_dtype(from + (to - from) * unit, dtype);
  // Rounding can reach the bound that is left out.
  return where(values == as_dtype(to, dtype), as_dtype(from, dtype), values);
}

Tensor normal(const Shape& shape, const Options& options, SourceLocation location) {
  const OpCall call("random::normal", location);
  const DType dtype = floating_dtype(options);
  return as_dtype(unit_normal(key_for(options), shape, dtype), dtype);
}

Tensor normal(const Shape& shape, const Operand& mean, const Operand& deviation,
              const Options& options) {
  const OpCall call("random::normal", mean);
  const DType dtype = floating_dtype(options);
  const Tensor centre = parameter("a mean", mean, shape, dtype);
  const Tensor spread = parameter("a deviation", deviation, shape, dtype);
  return as_dtype(centre + spread * unit_normal(key_for(options), shape, dtype), dtype);
}

Tensor bernoulli(const Shape& shape, const Operand& probability, const Options& options) {
  const OpCall call("random::bernoulli", probability);
  if (const std::optional<ir::Scalar> known = literal_value(probability)) {
    const double value = known->to_double();
    if (std::isnan(value) || value < 0 || value > 1) {
      refuse("expected a probability from 0 to 1, got {}", value);
    }
  }
  const DType dtype = strong(probability).dtype() == f64 ? f64 : f32;
  const Tensor threshold = parameter("a probability", probability, shape, dtype);
  return as_dtype(unit_uniform(key_for(options), shape, dtype) < threshold,
                  options.dtype.value_or(boolean));
}

}  // namespace random

Tensor dropout(const Operand& x, const Operand& probability, const Tensor& key) {
  const OpCall call("dropout", x);
  if (!is_floating(x.dtype())) refuse("expected a floating input, got {}", type_of(x));
  const Tensor input = strong(x);
  const Tensor is_dropped = random::bernoulli(input.shape(), probability, {.key = key});
  // An infinite scale would make the gradient NaN when everything is dropped.
  const Tensor chance = widened(probability);
  const Tensor scale = 1 / where(chance < 1, 1 - chance, 1);
  return where(is_dropped, 0, as_dtype(widened(input) * scale, input.dtype()));
}

}  // namespace sinter
