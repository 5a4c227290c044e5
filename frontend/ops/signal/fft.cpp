#include <sinter/fft.h>
#include <sinter/ops.h>

#include <span>

#include "frontend/ops/signal/resized.h"
#include "frontend/ops/support/composite.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter::fft {
namespace {

using namespace frontend;

enum class Direction : std::uint8_t { forward, inverse };
enum class Signal : std::uint8_t { complex, real };

ir::FourierParameters::Divisor divisor_for(Direction direction, Norm norm) {
  using enum ir::FourierParameters::Divisor;
  if (norm == Norm::ortho) return root_of_length;
  return (direction == Direction::inverse) == (norm == Norm::backward) ? length : one;
}

/// Lines that lie side by side share vectors, if there are enough of them.
bool has_many_columns(const Tensor& x, int axis) {
  constexpr std::int64_t many = 8;
  return ir::estimate(axes_between(x.shape(), axis + 1, x.rank()).elements()) >= many;
}

Tensor transform(const Tensor& x, Direction direction, Signal signal, const Options& options) {
  const int axis = resolve_axis(options.axis, x.shape());
  ir::FourierParameters how{.is_real = signal == Signal::real,
                            .is_inverse = direction == Direction::inverse,
                            .divisor = divisor_for(direction, options.norm)};
  how.length = options.length.value_or(how.gives_reals() ? 2 * (x.shape(axis) - 1) : x.shape(axis));
  if (how.length.upper_bound() < 1) refuse("expected a length of 1 or more, got {}", how.length);
  how.axis = !how.is_real && has_many_columns(x, axis) ? axis : x.rank() - 1;

  const Tensor wide = widened(x);
  const Tensor lines = resized(moveaxis(wide, axis, how.axis), how.axis,
                               how.gives_reals() ? how.bins() : how.length);
  const Tensor reals =
      how.takes_reals() ? lines : view_as_real(as_dtype(lines, ir::complex_dtype(wide.dtype())));
  const Tensor result = record_traced_once("fft", {reals}, how, [&](const std::vector<Tensor>& in) {
    return record(ir::Op::fourier, in, how);
  });
  return moveaxis(how.gives_reals() ? result : view_as_complex(result), how.axis, axis);
}

/// The options for each axis, in the order given.
std::vector<Options> for_axes(const AxesOptions& options, int rank) {
  std::vector<int> axes = options.axes.listed();
  for (int i = options.lengths ? options.lengths->rank() : rank; options.axes.is_all() && i > 0;
       --i)
    axes.push_back(-i);
  resolve_axes(axes, std::vector<Dim>(rank, 1));
  if (axes.empty() || (options.lengths && options.lengths->size() != axes.size())) {
    refuse("expected at least one axis, and a length for each if any are given");
  }
  std::vector<Options> each;
  each.reserve(axes.size());
  for (const int axis : axes) {
    each.push_back({options.lengths ? std::optional((*options.lengths)[each.size()]) : std::nullopt,
                    axis, options.norm});
  }
  return each;
}

Tensor transform_each(const Tensor& x, Direction direction, std::span<const Options> axes) {
  Tensor result = x;
  for (const Options& options : axes)
    result = transform(result, direction, Signal::complex, options);
  return result;
}

/// A real signal has half of the spectrum along the last of `axes`.
Tensor fourier(const Tensor& x, Direction direction, Signal signal,
               const std::vector<Options>& axes) {
  if (signal == Signal::complex) return transform_each(x, direction, axes);
  const std::span<const Options> others(axes.begin(), axes.end() - 1);
  if (direction == Direction::inverse)
    return transform(transform_each(x, direction, others), direction, signal, axes.back());
  expect_real(x.dtype());
  return transform_each(transform(x, direction, signal, axes.back()), direction, others);
}

Tensor shifted(const Tensor& x, const Axes& axes, int sign) {
  Tensor result = x;
  for (const int axis : resolve_axes(axes, x.shape()))
    result = roll(result, sign * (x.shape(axis) / 2), axis);
  return result;
}

Tensor frequencies(const Tensor& bins, const Dim& length, double spacing,
                   const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(f32);
  if (!is_floating(dtype)) refuse("expected a floating dtype, got {}", dtype);
  return as_dtype(as_dtype(bins, f64) / (Operand(length) * spacing), dtype);
}

}  // namespace

Tensor fft(const Operand& x, const Options& options) {
  const OpCall call("fft", x);
  return fourier(x, Direction::forward, Signal::complex, {options});
}

Tensor ifft(const Operand& x, const Options& options) {
  const OpCall call("ifft", x);
  return fourier(x, Direction::inverse, Signal::complex, {options});
}

Tensor rfft(const Operand& x, const Options& options) {
  const OpCall call("rfft", x);
  return fourier(x, Direction::forward, Signal::real, {options});
}

Tensor irfft(const Operand& x, const Options& options) {
  const OpCall call("irfft", x);
  return fourier(x, Direction::inverse, Signal::real, {options});
}

Tensor fftn(const Operand& x, const AxesOptions& options) {
  const OpCall call("fftn", x);
  return fourier(x, Direction::forward, Signal::complex, for_axes(options, x.rank()));
}

Tensor ifftn(const Operand& x, const AxesOptions& options) {
  const OpCall call("ifftn", x);
  return fourier(x, Direction::inverse, Signal::complex, for_axes(options, x.rank()));
}

Tensor rfftn(const Operand& x, const AxesOptions& options) {
  const OpCall call("rfftn", x);
  return fourier(x, Direction::forward, Signal::real, for_axes(options, x.rank()));
}

Tensor irfftn(const Operand& x, const AxesOptions& options) {
  const OpCall call("irfftn", x);
  return fourier(x, Direction::inverse, Signal::real, for_axes(options, x.rank()));
}

Tensor fftfreq(const Dim& length, double spacing, const TensorOptions& options,
               SourceLocation location) {
  const OpCall call("fftfreq", location);
  const Tensor bins = arange(length, {i64, options.device});
  return frequencies(where(2 * bins < length, bins, bins - length), length, spacing, options);
}

Tensor rfftfreq(const Dim& length, double spacing, const TensorOptions& options,
                SourceLocation location) {
  const OpCall call("rfftfreq", location);
  return frequencies(arange(length / 2 + 1, {i64, options.device}), length, spacing, options);
}

Tensor fftshift(const Operand& x, const Axes& axes) {
  const OpCall call("fftshift", x);
  return shifted(x, axes, 1);
}

Tensor ifftshift(const Operand& x, const Axes& axes) {
  const OpCall call("ifftshift", x);
  return shifted(x, axes, -1);
}

}  // namespace sinter::fft
