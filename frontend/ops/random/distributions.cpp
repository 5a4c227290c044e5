#include <sinter/ops.h>

#include <numbers>
#include <utility>

#include "frontend/ops/support/positions.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "frontend/ops/support/real_functions.h"

namespace sinter::random {
namespace {

using namespace frontend;

Options with_dtype(const Options& options, DType dtype) {
  return {options.key, dtype, options.device};
}

DType chosen_dtype(const Options& options, DType usual) {
  const DType dtype = options.dtype.value_or(usual);
  if (is_floating(usual) ? !is_floating(dtype) : !is_integer(dtype)) {
    refuse("expected {} dtype, got {}", is_floating(usual) ? "a floating" : "an integer", dtype);
  }
  return dtype;
}

/// Uniform between 0 and 1, and never either; in f64, or else f32.
Tensor open_unit(const Shape& shape, const Options& options, DType dtype) {
  if (dtype == f64)
    return (as_dtype(bits(shape, with_dtype(options, u64)) >> 12, f64) + 0.5) * 0x1p-52;
  return (as_dtype(bits(shape, with_dtype(options, u32)) >> 9, f32) + 0.5) * 0x1p-23;
}

/// A standard distribution, from the inverse of its cumulative one.
Tensor by_inversion(const Shape& shape, const Options& options, Tensor (*inverse)(const Tensor&)) {
  const DType dtype = chosen_dtype(options, f32);
  return as_dtype(inverse(open_unit(shape, options, dtype)), dtype);
}

/// The upper half of the 128-bit product.
Tensor high_product(const Tensor& a, const Tensor& b) {
  constexpr std::uint64_t low = 0xffffffff;
  const Tensor middle = (a >> 32) * (b & low) + ((a & low) * (b & low) >> 32);
  const Tensor other = (a & low) * (b >> 32) + (middle & low);
  return (a >> 32) * (b >> 32) + (middle >> 32) + (other >> 32);
}

void check_classes(const Tensor& x) {
  if (!is_floating(x.dtype()) || x.rank() == 0 || x.shape(-1) == 0) {
    refuse("expected floats with a last axis of classes, got {}", type_of(x));
  }
}

}  // namespace

Tensor truncated_normal(const Shape& shape, const Operand& low, const Operand& high,
                        const Options& options) {
  const OpCall call("random::truncated_normal", low);
  const DType dtype = chosen_dtype(options, f32);
  const Tensor from = broadcast(as_dtype(low, f64), shape, "a lower bound");
  const Tensor to = broadcast(as_dtype(high, f64), shape, "an upper bound");
  constexpr double root = std::numbers::sqrt2;
  const Tensor share = lerp(erf(from / root), erf(to / root), open_unit(shape, options, f64));
  return as_dtype(clip(root * erfinv(clip(share, 0x1p-53 - 1, 1 - 0x1p-53)), from, to), dtype);
}

Tensor exponential(const Shape& shape, const Options& options, SourceLocation location) {
  const OpCall call("random::exponential", location);
  return by_inversion(shape, options, [](const Tensor& u) { return -log(u); });
}

Tensor gumbel(const Shape& shape, const Options& options, SourceLocation location) {
  const OpCall call("random::gumbel", location);
  return by_inversion(shape, options, [](const Tensor& u) { return -log(-log(u)); });
}

Tensor laplace(const Shape& shape, const Options& options, SourceLocation location) {
  const OpCall call("random::laplace", location);
  return by_inversion(shape, options, [](const Tensor& u) {
    return copysign(log(2 * minimum(u, 1 - u)), u - 0.5);
  });
}

Tensor randint(const Shape& shape, const Operand& low, const Operand& high,
               const Options& options) {
  const OpCall call("random::randint", low);
  const DType dtype = chosen_dtype(options, i64);
  const Tensor from = as_dtype(integer_indices(low), dtype == u64 ? u64 : i64);
  const Tensor to = as_dtype(integer_indices(high), from.dtype());
  const std::optional<ir::Scalar> least = literal_value(from);
  const std::optional<ir::Scalar> limit = literal_value(to);
  const IntegerInfo range = iinfo(dtype);
  if (least && limit && dtype != u64 &&
      (least->to_int64() >= limit->to_int64() || least->to_int64() < range.min ||
       std::cmp_greater(limit->to_int64() - 1, range.max))) {
    refuse("expected a range of {} that is not empty, got {} up to {}", dtype, least->to_int64(),
           limit->to_int64());
  }
  const Tensor start =
      broadcast(as_dtype(from, u64) + as_dtype(zeros_provided(from < to), u64), shape, "a bound");
  const Tensor span = as_dtype(to, u64) - start;
  // The span times a fraction of 128 random bits.
  const Tensor fraction = bits(joined({2}, shape), with_dtype(options, u64));
  const Tensor below = fraction[0] * span;
  const Tensor carry = as_dtype(below + high_product(fraction[1], span) < below, u64);
  return as_dtype(start + high_product(fraction[0], span) + carry, dtype);
}

Tensor categorical(const Operand& logits, const Options& options) {
  const OpCall call("random::categorical", logits);
  check_classes(logits);
  const Tensor scores =
      widened(logits) + gumbel(logits.shape(), with_dtype(options, widened(logits).dtype()));
  return as_dtype(argmax(scores, -1) + zeros_provided(max(scores, -1) > -infinity),
                  chosen_dtype(options, i64));
}

Tensor categorical(const Operand& logits, const Dim& count, Replacement replacement,
                   const Options& options) {
  const OpCall call("random::categorical", logits);
  check_classes(logits);
  const DType dtype = chosen_dtype(options, i64);
  if (replacement == Replacement::without) {
    const Tensor noise = gumbel(logits.shape(), with_dtype(options, widened(logits).dtype()));
    const auto [scores, classes] = topk(widened(logits) + noise, count);
    return as_dtype(classes + zeros_provided(scores > -infinity), dtype);
  }
  const Tensor ends = cumsum(exp(as_dtype(logits, f64) - max(logits, -1, keep_dims)), -1);
  const Tensor total = narrow(ends, -1, logits.shape(-1) - 1, 1);
  const Tensor points =
      total * open_unit(with_extent(logits.shape(), logits.rank() - 1, count), options, f64);
  return as_dtype(searchsorted(ends, points) + zeros_provided(total > 0), dtype);
}

Tensor multinomial(const Operand& weights, const Dim& count, Replacement replacement,
                   const Options& options) {
  const OpCall call("random::multinomial", weights);
  return categorical(log(widened(weights)), count, replacement, options);
}

Tensor permutation(const Dim& count, const Options& options, SourceLocation location) {
  const OpCall call("random::permutation", location);
  return as_dtype(argsort(bits({count}, with_dtype(options, u64))), chosen_dtype(options, i64));
}

Tensor shuffle(const Operand& x, int axis, const Options& options) {
  const OpCall call("random::shuffle", x);
  return take(x, permutation(x.shape(resolve_axis(axis, x.shape())), with_dtype(options, i64)),
              axis);
}

}  // namespace sinter::random
