#include "passes/claims/convolution.h"

#include <algorithm>
#include <numeric>

#include "graph/types/dtype.h"
#include "graph/types/symbolic.h"
#include "passes/autodiff/autodiff.h"
#include "passes/claims/arrangement.h"
#include "passes/claims/routine.h"
#include "passes/named/convolution.h"
#include "passes/stages/spellings.h"

namespace sinter::passes {
namespace claims {
namespace {

using ir::NodeId;
using ir::Op;
using Routine = ir::Claim::Routine;
using Dims = std::vector<Dim>;

/// A smaller one is done by one kernel of ours before cuDNN has even started.
constexpr double least_terms = 1 << 20;
constexpr int most_colours = 4;
/// cuDNN counts elements in 32 bits.
constexpr std::int64_t most_elements = (std::int64_t{1} << 31) - 1;

Dims dims_of(const Shape& shape) {
  return {shape.begin(), shape.end()};
}

/// Moves the channels from axis 1 to the last, or back.
NodeId with_channels(Builder& builder, NodeId node, bool are_last) {
  std::vector<int> axes(builder.shape(node).size());
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin() + 1, are_last ? axes.begin() + 2 : axes.end() - 1, axes.end());
  return builder.permute(node, std::move(axes));
}

/// [batch, counts.., channels, sizes..], of an image that has its channels last.
NodeId windows_of(Builder& builder, NodeId image, const Dims& filter, const ir::Claim& claim) {
  ir::PadAttributes widths{Dims(filter.size()), Dims(filter.size())};
  std::ranges::copy(claim.padding, widths.before.begin() + 1);
  widths.after = widths.before;
  NodeId windows = padded(builder, image, widths);
  for (int axis = 1; axis + 1 < std::ssize(filter); ++axis) {
    windows =
        builder.add(Op::window, {windows},
                    ir::WindowAttributes{axis, builder.shape(windows)[axis], filter[axis].value(),
                                         claim.strides[axis - 1], claim.dilations[axis - 1]});
  }
  return windows;
}

/// Whether our own kernels, which go on to what follows, are done sooner than cuDNN and another
/// pass over its result.
bool gains_from_fusion(const ir::TensorType& image, const Shape& filter, const ir::Claim& claim,
                       bool is_rearranged) {
  constexpr int few_taps = 9;
  constexpr int vector = 8;
  const Dim channels = image.shape[image.shape.size() - 1];
  const Dim inputs = filter[filter.size() - 1];
  const std::int64_t depth = filter.elements().value() / filter[0].value();
  if (!ir::is_half(image.dtype)) return false;
  // cuDNN's depthwise kernels are slow on dilated windows, and on channels that are no whole
  // vectors.
  if (inputs == 1) {
    return filter[0] == channels &&
           (depth <= few_taps ||
            (depth <= stages::most_unrolled_terms &&
             (channels % vector != 0 || std::ranges::max(claim.dilations) > 1)));
  }
  const bool is_plain_product =
      inputs == depth && std::ranges::count(claim.strides, 1) == std::ssize(claim.strides);
  return inputs == channels && inputs % vector == 0 && image.shape.rank() <= 4 &&
         (is_plain_product || (!is_rearranged && depth <= most_fused_depth));
}

/// What `convolution_body` computes, in the forms that a GPU's templates are fast on.
NodeId convolve_in_place(Builder& builder, NodeId image, NodeId weights, const ir::Claim& claim) {
  const Dims filter = dims_of(builder.shape(weights));
  const auto rank = static_cast<int>(filter.size());
  const Dims taps = part_of(filter, 1, rank - 1);
  NodeId windows = windows_of(builder, image, filter, claim);
  const Dims positions = part_of(dims_of(builder.shape(windows)), 0, rank - 1);
  std::vector<int> order(builder.shape(windows).size());
  std::iota(order.begin(), order.end(), 0);
  const std::vector<int> tap_axes = part_of(order, rank - 1, order.size() - 1);
  std::rotate(order.begin() + rank - 1, order.begin() + rank, order.end());
  windows = builder.permute(windows, order);
  const Dim depth = Shape(taps).elements() * filter.back();
  const NodeId matrix = builder.transposed(builder.reshape(weights, {filter[0], depth}));
  if (filter.back() != 1) {
    const NodeId rows = builder.reshape(windows, {Shape(positions).elements(), depth});
    return builder.reshape(builder.add(Op::matmul, {rows, matrix}),
                           join(positions, Dims{filter[0]}));
  }
  const NodeId by_tap =
      builder.reshape(builder.add(Op::keep, {matrix}), join(taps, Dims{filter[0]}));
  const NodeId terms =
      builder.elementwise(Op::multiply, {builder.cast(windows, f32), builder.cast(by_tap, f32)});
  return builder.cast(builder.reduce(ir::Reduction::sum, terms, tap_axes), builder.dtype(image));
}

ir::Body convolution_body(const ir::TensorType& image_type, const ir::TensorType& weight_type,
                          const ir::Claim& claim) {
  BodyBuilder body;
  const NodeId image = body.input(image_type);
  const NodeId weights = body.input(weight_type);
  const Dims filter = dims_of(weight_type.shape);
  const std::size_t rank = filter.size();
  const NodeId windows = windows_of(body, body.cast(image, f32), filter, claim);
  const Dims positions = part_of(dims_of(body.shape(windows)), 0, rank - 1);
  const Dim count = Shape(positions).elements();
  const Dim groups = image_type.shape[rank - 1] / filter.back();
  const Dim taps = Shape(part_of(filter, 1, rank - 1)).elements();
  const NodeId left = body.reshape(
      body.permute(body.reshape(windows, {count, groups, filter.back(), taps}), {1, 0, 3, 2}),
      {groups, count, taps * filter.back()});
  const NodeId right =
      body.reshape(body.cast(weights, f32), {groups, filter[0] / groups, taps * filter.back()});
  const NodeId sums = body.permute(body.add(Op::matmul, {left, body.transposed(right)}), {1, 0, 2});
  return body.finish(
      {body.cast(body.reshape(sums, join(positions, Dims{filter[0]})), image_type.dtype)});
}

/// It takes the result's gradient and the operand that is not `wanted`.
ir::Body gradient_body(const ir::Graph& forward, int wanted) {
  const auto type_of = [&](int input) { return forward[forward.inputs[input].node].type; };
  BodyBuilder body;
  Nodes arguments(3);
  arguments[2] = body.input(forward[forward.outputs[0].node].type);
  arguments[1 - wanted] = body.input(type_of(1 - wanted));
  arguments[wanted] = body.full(type_of(wanted), 0);
  return body.finish({inline_body(body, vjp(forward, {&wanted, 1}), arguments)[1]});
}

/// Makes the padding even where that adds no window. False if it cuts elements off even so.
bool even_out(ir::Windows& windows, const ir::ConvolutionSizes& sizes) {
  for (int axis = 0; axis < windows.axes(); ++axis) {
    const Dim given = std::exchange(windows.after[axis], windows.before[axis]);
    if (!ir::known_at_most(given, windows.after[axis]) ||
        windows.count(axis, sizes.extents[axis]) != sizes.counts[axis])
      windows.after[axis] = given;
    if (!ir::known_at_most(0, windows.before[axis]) || !ir::known_at_most(0, windows.after[axis]))
      return false;
  }
  return true;
}

/// Padding that cuDNN cannot add goes to `rest`, which is for an image with its channels last.
ir::Claim claim_for(const ir::Windows& windows, ir::PadAttributes& rest) {
  ir::Claim claim{.strides = windows.strides, .dilations = windows.dilations};
  for (int axis = 0; axis < windows.axes(); ++axis) {
    const Dim& width = windows.before[axis];
    const bool is_taken =
        width.is_constant() && width == windows.after[axis] && width.value() < windows.sizes[axis];
    claim.padding.push_back(is_taken ? width.value() : 0);
    if (is_taken) continue;
    rest.before[axis + 1] = width;
    rest.after[axis + 1] = windows.after[axis];
  }
  return claim;
}

/// Tensor cores are slow on an image of a few colours. If it is swept with a stride, each block of
/// that size becomes one position with more channels, and the stride becomes 1.
void suit_tensor_cores(const ir::Windows& windows, const ir::ConvolutionSizes& sizes,
                       ir::Claim& claim, Arrangement& image, Arrangement& weights) {
  constexpr int least_channels = 8;
  std::int64_t channels = sizes.inputs.value();
  if (sizes.groups != 1 || channels >= least_channels) return;
  const std::vector<ir::WindowAttributes> sweeps = sweeps_of(windows, sizes);
  for (std::size_t axis = 0; axis < sweeps.size(); ++axis) {
    const ir::WindowAttributes& sweep = sweeps[axis];
    if (sweep.dilation != 1 || sweep.stride == 1 || sweep.size < sweep.stride ||
        !sweep.extent.is_constant())
      continue;
    const std::int64_t size = ir::round_up(sweep.size, sweep.stride).value();
    const Dim extent = (sweep.windows() - 1) * sweep.stride + size;
    // Elements that no window reaches may stay, as long as they make no further window.
    if (extent.value() < sweep.extent.value()) continue;
    const std::int64_t padding = std::exchange(claim.padding[axis], 0);
    image.padding.before[axis + 1] = image.padding.before[axis + 1] + padding;
    image.padding.after[axis + 1] = image.padding.after[axis + 1] + padding + extent - sweep.extent;
    weights.padding.after[axis + 1] = size - sweep.size;
    image.blocks[axis] = weights.blocks[axis] = std::exchange(claim.strides[axis], 1);
    channels *= sweep.stride;
  }
  const std::int64_t in_block = channels / sizes.inputs.value();
  std::int64_t wanted = sizes.inputs.value();
  while (wanted * in_block % least_channels != 0 && wanted != least_channels / 2) ++wanted;
  image.padding.after.back() = weights.padding.after.back() = wanted - sizes.inputs;
}

bool is_worth_claiming(const ir::ConvolutionSizes& sizes, DType dtype) {
  if (ir::compute_dtype(dtype) != f32 || sizes.sizes.rank() > 3 || !sizes.weights().is_constant())
    return false;
  // cuDNN is several times slower than our kernels on a filter of an image's few colours.
  if (ir::known_at_most(sizes.groups * max(sizes.inputs, sizes.outputs), most_colours) &&
      sizes.depth().value() <= stages::most_unrolled_terms)
    return false;
  const std::int64_t results = ir::estimate(sizes.result().elements());
  return std::max(results, ir::estimate(sizes.image().elements())) <= most_elements &&
         static_cast<double>(results) * static_cast<double>(sizes.depth().value()) >= least_terms;
}

}  // namespace
}  // namespace claims

ir::NodeId claim_convolution(Builder& builder, ir::ConvolutionParameters how,
                             const Nodes& operands) {
  using namespace claims;
  using enum ir::ConvolutionParameters::Part;
  const ir::ConvolutionSizes sizes(how, builder.shape(operands[0]), builder.shape(operands[1]));
  const DType dtype = builder.dtype(operands[0]);
  if (!is_worth_claiming(sizes, dtype) || !even_out(how.windows, sizes)) return ir::no_node;
  const std::size_t axes = sizes.sizes.size();
  std::array<Arrangement, 2> forms{Arrangement(axes), Arrangement(axes)};
  ir::Claim claim = claim_for(how.windows, forms[0].padding);
  if (dtype != f32) suit_tensor_cores(how.windows, sizes, claim, forms[0], forms[1]);

  const auto in_one_batch = [&](NodeId node) {
    const Dims given = dims_of(builder.shape(node));
    const Dims extents = join(Dims{sizes.batch.elements()}, part_of(given, sizes.batch.size()));
    return with_channels(builder, builder.reshape(node, extents), /*are_last=*/true);
  };
  // Zeros stand in for the factor whose gradient is wanted, to find how it would be arranged.
  const NodeId image = forms[0].apply(
      builder, in_one_batch(how.part == transposed ? builder.full({dtype, sizes.image()}, 0)
                                                   : operands[how.part == forward ? 0 : 1]));
  const NodeId filters =
      how.part == weight_gradient ? builder.full({dtype, sizes.weights()}, 0) : operands[1];
  const NodeId weights = builder.add(
      Op::keep, {forms[1].apply(builder, with_channels(builder, filters, /*are_last=*/true))});
  const ir::Body body = convolution_body(builder.type(image), builder.type(weights), claim);

  NodeId sums = ir::no_node;
  if (how.part == forward &&
      gains_from_fusion(builder.type(image), builder.shape(weights), claim, sizes.inputs < 8)) {
    sums = convolve_in_place(builder, image, weights, claim);
  } else if (how.part == forward) {
    sums = add_claim(builder, {image, weights}, body, claim)[0];
  } else {
    const int wanted = how.part == transposed ? 0 : 1;
    claim.routine = wanted == 0 ? Routine::image_gradient : Routine::weight_gradient;
    const Nodes given{in_one_batch(operands[0]), wanted == 0 ? weights : image};
    sums = forms[wanted].undo(builder,
                              add_claim(builder, given, gradient_body(*body, wanted), claim)[0]);
  }
  const Shape shape = how.part == forward      ? sizes.result()
                      : how.part == transposed ? sizes.image()
                                               : sizes.weights();
  sums = builder.reshape(with_channels(builder, sums, /*are_last=*/false), shape);
  return finish_convolution(builder, how, operands, sums);
}

}  // namespace sinter::passes
