#include "passes/complex/fourier.h"

#include <numbers>

#include "passes/complex/pairs.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

NodeId size_as(Builder& builder, const Dim& size, DType dtype) {
  return builder.cast(builder.add(Op::dimension, {}, ir::DimensionAttributes{size}), dtype);
}

/// Whether each bin of a real signal's spectrum is real, as [bins, 1]. Each other one stands for
/// its mirror image too.
NodeId is_real_bin(Builder& builder, const ir::FourierParameters& how) {
  const NodeId bins = builder.positions({how.bins(), 1}, 0);
  const auto is_half_of = [&](const Dim& size) {
    return builder.elementwise(Op::equal,
                               {builder.add(Op::add, {bins, bins}), size_as(builder, size, i64)});
  };
  const NodeId is_first = is_half_of(0);
  return builder.add(Op::bitwise_or, {is_first, is_half_of(how.length)});
}

/// `spectrum`, with the bins that have a mirror image times `factor`.
NodeId scale_mirrored(Builder& builder, const ir::FourierParameters& how, NodeId spectrum,
                      double factor) {
  const ir::TensorType number{builder.dtype(spectrum), {}};
  const NodeId weights = builder.elementwise(
      Op::select,
      {is_real_bin(builder, how), builder.full(number, 1), builder.full(number, factor)});
  return builder.elementwise(Op::multiply, {spectrum, weights});
}

NodeId zero_padded(Builder& builder, NodeId x, int axis, const Dim& extent) {
  const Shape shape = builder.shape(x);
  ir::PadAttributes widths{std::vector<Dim>(shape.size()), std::vector<Dim>(shape.size())};
  widths.after[axis] = extent - shape[axis];
  return builder.add(Op::pad, {x, builder.full({builder.dtype(x), {}}, 0)}, std::move(widths));
}

NodeId cut_to(Builder& builder, NodeId x, int axis, const Dim& extent) {
  return builder.add(Op::slice, {x}, slice_along(builder.shape(x), axis, 0, extent));
}

NodeId product_of_pairs(Builder& builder, NodeId a, NodeId b) {
  const auto times = [&](int of_a, int of_b) {
    return builder.elementwise(Op::multiply,
                               {part_of_pairs(builder, a, of_a), part_of_pairs(builder, b, of_b)});
  };
  const NodeId real = builder.add(Op::subtract, {times(0, 0), times(1, 1)});
  return paired(builder, real, builder.add(Op::add, {times(0, 1), times(1, 0)}));
}

/// `pi k^2 / length` for each k, reduced exactly to between -pi and pi, as [length, 1].
NodeId chirp_angles(Builder& builder, const Dim& length, DType dtype) {
  const NodeId k = builder.positions({length, 1}, 0);
  const NodeId half_turn = size_as(builder, length, i64);
  const NodeId ahead = builder.elementwise(Op::add, {builder.add(Op::multiply, {k, k}), half_turn});
  const NodeId within = builder.elementwise(Op::fmod, {ahead, size_as(builder, 2 * length, i64)});
  const NodeId steps = builder.cast(builder.elementwise(Op::subtract, {within, half_turn}), dtype);
  const NodeId halves = builder.elementwise(Op::divide, {steps, size_as(builder, length, dtype)});
  return builder.elementwise(Op::multiply, {halves, builder.full({dtype, {}}, std::numbers::pi)});
}

ir::Body chirped_operands(const ir::TensorType& signal, const Dim& padded, bool is_inverse) {
  const Dim length = signal.shape[1];
  BodyBuilder body;
  const NodeId x = body.input(signal);
  const NodeId angles = chirp_angles(body, length, signal.dtype);
  const NodeId cosines = body.add(Op::cos, {angles});
  const NodeId sines = body.add(Op::sin, {angles});
  const NodeId negated = body.add(Op::negate, {sines});
  const NodeId chirp = paired(body, cosines, is_inverse ? sines : negated);
  const NodeId conjugate = paired(body, cosines, is_inverse ? negated : sines);
  ir::SliceAttributes backwards = slice_along(body.shape(chirp), 0, length - 1, length - 1);
  backwards.steps[0] = -1;
  const NodeId response = body.add(Op::concatenate,
                                   {zero_padded(body, conjugate, 0, padded - length + 1),
                                    body.add(Op::slice, {conjugate}, backwards)},
                                   ir::AxisAttributes{0});
  return body.finish(
      {zero_padded(body, product_of_pairs(body, x, chirp), 1, padded), response, chirp});
}

}  // namespace

Shape lines_of(const Shape& pairs, int axis) {
  Shape lines{1, pairs[axis], 1, 2};
  for (int other = 0; other < pairs.rank() - 1; ++other) {
    Dim& extent = lines[other < axis ? 0 : 2];
    if (other != axis) extent = extent * pairs[other];
  }
  return lines;
}

NodeId transposed_transform(Builder& builder, ir::FourierParameters how, NodeId cotangent) {
  how.is_inverse = !how.is_inverse;
  if (how.gives_reals()) cotangent = scale_mirrored(builder, how, cotangent, 0.5);
  BodyBuilder body;
  const NodeId inner = body.add(Op::fourier, {body.input(builder.type(cotangent))}, how);
  const NodeId result = builder.add(Op::composite, {cotangent},
                                    ir::CompositeAttributes{"fft", body.finish({inner}), how});
  return how.takes_reals() ? scale_mirrored(builder, how, result, 2) : result;
}

ir::Body real_through_complex(ir::FourierParameters how, const ir::TensorType& type) {
  BodyBuilder body;
  const NodeId x = body.input(type);
  const ir::FourierParameters real = how;
  how.is_real = false;
  if (!how.is_inverse) {
    const NodeId whole = body.add(Op::fourier, {paired(body, x, body.full(type, 0))}, how);
    return body.finish({cut_to(body, whole, how.axis, real.bins())});
  }
  const NodeId is_ignored = body.elementwise(
      Op::bitwise_and, {is_real_bin(body, real), body.cast(body.positions({2}, 0), boolean)});
  const NodeId counted = body.elementwise(
      Op::select, {is_ignored, body.full({type.dtype, {}}, 0), scale_mirrored(body, real, x, 2)});
  const NodeId whole =
      body.add(Op::fourier, {zero_padded(body, counted, how.axis, how.length)}, how);
  return body.finish({part_of_pairs(body, whole, 0)});
}

ChirpSteps::ChirpSteps(const ir::TensorType& signal, const Dim& padded, bool is_inverse)
    : before(chirped_operands(signal, padded, is_inverse)) {
  const auto product = [&](const Dim& length) {
    BodyBuilder body;
    const NodeId lines = body.input({signal.dtype, {signal.shape[0], padded, signal.shape[2], 2}});
    const NodeId factors = body.input({signal.dtype, {length, 1, 2}});
    return body.finish({product_of_pairs(body, cut_to(body, lines, 1, length), factors)});
  };
  between = product(padded);
  after = product(signal.shape[1]);
}

}  // namespace sinter::passes
