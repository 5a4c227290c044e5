#include <sinter/fft.h>
#include <sinter/ops.h>

#include <cmath>
#include <span>

#include "frontend/ops/signal/dft.h"
#include "frontend/ops/support/composite.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter::fft {
namespace {

using namespace frontend;

enum class Direction : std::uint8_t { forward, inverse };

/// The rank of the complex `x`, without its last axis.
int signal_rank(const Tensor& x) {
  if (x.rank() < 2 || x.shape(-1) != 2) {
    refuse("expected complex numbers, as a last axis of 2, got {}", x.shape());
  }
  return x.rank() - 1;
}

Tensor as_complex(const Tensor& real) {
  std::vector<PadWidth> widths(real.rank() + 1);
  widths.back().after = 1;
  return pad(expand_dims(widened(real), -1), widths);
}

Dim checked_length(const Dim& length) {
  if (length.upper_bound() < 1) refuse("expected a length of 1 or more, got {}", length);
  return length;
}

Tensor transform(const Tensor& x, Direction direction, const Options& options) {
  const int axis = resolve_axis(options.axis, signal_rank(x));
  const Dim length = checked_length(options.length.value_or(x.shape(axis)));
  const Tensor lines = moveaxis(resized(widened(x), axis, length), axis, -2);
  const Tensor rows =
      reshaped(lines, {axes_between(lines.shape(), 0, x.rank() - 2).elements(), length, 2});
  const bool is_inverse = direction == Direction::inverse;
  Tensor result = is_inverse ? flip(dft(flip(rows, -1)), -1) : dft(rows);
  if (options.norm == Norm::ortho) {
    result = length.is_constant() ? result / std::sqrt(static_cast<double>(length.value()))
                                  : result / sqrt(full({}, length, result.dtype()));
  } else if (is_inverse == (options.norm == Norm::backward)) {
    result = result / length;
  }
  return moveaxis(reshaped(result, lines.shape()), -2, axis);
}

Tensor half_spectrum(const Tensor& real, const Options& options) {
  const Tensor whole = transform(as_complex(real), Direction::forward, options);
  const int axis = resolve_axis(options.axis, real.rank());
  return narrow(whole, axis, 0, whole.shape(axis) / 2 + 1);
}

/// The bins that are left out mirror those that are given, so each of these counts twice.
Tensor from_half_spectrum(const Tensor& x, Options options) {
  const int axis = resolve_axis(options.axis, signal_rank(x));
  const Dim length = checked_length(options.length.value_or(2 * (x.shape(axis) - 1)));
  const Tensor bins = along_axis(iota(length / 2 + 1), axis, x.rank());
  const Tensor given = resized(widened(x), axis, length / 2 + 1);
  const Tensor is_real = (bins == 0) | (2 * bins == length);
  options.length = length;
  const Tensor counted = where(is_real, where(iota(2) == 0, given, 0), 2 * given);
  return transform(counted, Direction::inverse, options)[{ellipsis, 0}];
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

Tensor transform_each(Tensor x, Direction direction, std::span<const Options> axes) {
  for (const Options& options : axes) x = transform(x, direction, options);
  return x;
}

enum class Signal : std::uint8_t { complex, real };

/// A real signal has half of the spectrum along the last of `axes`.
Tensor fourier(const char* name, const Tensor& x, Direction direction, Signal signal,
               const std::vector<Options>& axes) {
  ir::FourierParameters how{.is_inverse = direction == Direction::inverse,
                            .is_real = signal == Signal::real,
                            .norm = static_cast<ir::FourierParameters::Norm>(axes[0].norm)};
  bool is_constant = true;
  for (const Options& each : axes) {
    how.axes.push_back(
        resolve_axis(each.axis, how.is_real && !how.is_inverse ? x.rank() : signal_rank(x)));
    if (each.length) how.lengths.push_back(*each.length);
    is_constant = is_constant && each.length.value_or(x.shape(how.axes.back())).is_constant();
  }
  const auto body = [&](const std::vector<Tensor>& in) {
    const std::span<const Options> others(axes.begin(), axes.end() - 1);
    const Tensor result =
        !how.is_real     ? transform_each(in[0], direction, axes)
        : how.is_inverse ? from_half_spectrum(transform_each(in[0], direction, others), axes.back())
                         : transform_each(half_spectrum(in[0], axes.back()), direction, others);
    return as_dtype(result, floating_result_dtype(in));
  };
  // A named operation cannot find sizes of its own.
  return is_constant ? composite_if_traced(name, {x}, how, body) : body({x});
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
  return fourier("fft", x, Direction::forward, Signal::complex, {options});
}

Tensor ifft(const Operand& x, const Options& options) {
  const OpCall call("ifft", x);
  return fourier("ifft", x, Direction::inverse, Signal::complex, {options});
}

Tensor rfft(const Operand& x, const Options& options) {
  const OpCall call("rfft", x);
  return fourier("rfft", x, Direction::forward, Signal::real, {options});
}

Tensor irfft(const Operand& x, const Options& options) {
  const OpCall call("irfft", x);
  return fourier("irfft", x, Direction::inverse, Signal::real, {options});
}

Tensor fftn(const Operand& x, const AxesOptions& options) {
  const OpCall call("fftn", x);
  return fourier("fftn", x, Direction::forward, Signal::complex, for_axes(options, signal_rank(x)));
}

Tensor ifftn(const Operand& x, const AxesOptions& options) {
  const OpCall call("ifftn", x);
  return fourier("ifftn", x, Direction::inverse, Signal::complex,
                 for_axes(options, signal_rank(x)));
}

Tensor rfftn(const Operand& x, const AxesOptions& options) {
  const OpCall call("rfftn", x);
  return fourier("rfftn", x, Direction::forward, Signal::real, for_axes(options, x.rank()));
}

Tensor irfftn(const Operand& x, const AxesOptions& options) {
  const OpCall call("irfftn", x);
  return fourier("irfftn", x, Direction::inverse, Signal::real, for_axes(options, signal_rank(x)));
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
