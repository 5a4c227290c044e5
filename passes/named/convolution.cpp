#include "passes/named/convolution.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "graph/support/fail.h"
#include "graph/types/dtype.h"
#include "graph/words.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

/// A C library knows its weights file by a digest of the nodes that rearrange the weights, so those
/// that lead from the weights to the product must stay as they are.
class ConvolutionWriter {
 public:
  ConvolutionWriter(Builder& builder, const ir::ConvolutionParameters& how, const Nodes& operands)
      : builder_(builder),
        how_(how),
        operands_(operands),
        sizes_(how, builder.shape(operands[0]), builder.shape(operands[1])),
        sweeps_(sweeps_of(how.windows, sizes_)) {}

  ConvolutionNodes write() {
    using enum ir::ConvolutionParameters::Part;
    const NodeId sums = how_.part == forward      ? convolve()
                        : how_.part == transposed ? spread()
                                                  : correlate();
    nodes_.result = finish_convolution(builder_, how_, operands_, sums);
    return nodes_;
  }

 private:
  NodeId wide(int operand) const {
    return builder_.cast(operands_[operand], ir::compute_dtype(builder_.dtype(operands_[operand])));
  }

  /// One for each sample and group.
  Shape matrices(const Dim& rows, const Dim& columns) const {
    Shape shape = sizes_.batch;
    for (const Dim& extent : {sizes_.groups, rows, columns}) shape.push_back(extent);
    return shape;
  }

  NodeId filters() const {
    return builder_.reshape(wide(1), {sizes_.groups, sizes_.outputs, sizes_.depth()});
  }

  NodeId results() {
    nodes_.results = wide(0);
    return builder_.reshape(nodes_.results, matrices(sizes_.outputs, sizes_.counts.elements()));
  }

  /// Adds the padding, or with a sign of -1 takes it off.
  NodeId padded_or_cut(NodeId image, int sign) const {
    const Shape given = builder_.shape(image);
    const std::vector<Dim> none(given.size());
    ir::PadAttributes added{none, none};
    ir::SliceAttributes kept = slice_along(given, 0, 0, given[0]);
    for (std::size_t i = 0; i < sweeps_.size(); ++i) {
      const int axis = sweeps_[i].axis;
      const Dim before = how_.windows.before[i] * sign;
      const Dim after = how_.windows.after[i] * sign;
      added.before[axis] = max(before, 0);
      added.after[axis] = max(after, 0);
      kept.starts[axis] = added.before[axis] - before;
      kept.shape[axis] = given[axis] + before + after;
    }
    if (added.before != none || added.after != none)
      image = builder_.add(Op::pad, {image, builder_.full({builder_.dtype(image), {}}, 0)}, added);
    const bool is_whole = kept.starts == none && kept.shape == builder_.shape(image);
    return is_whole ? image : builder_.add(Op::slice, {image}, kept);
  }

  NodeId swapped(NodeId node) const {
    return builder_.permute(node,
                            last_runs_swapped(builder_.shape(node).rank(), how_.windows.axes()));
  }

  NodeId columns(int operand) {
    nodes_.windows = nodes_.image = padded_or_cut(wide(operand), 1);
    for (const ir::WindowAttributes& sweep : sweeps_)
      nodes_.windows = builder_.add(Op::window, {nodes_.windows}, sweep);
    return builder_.reshape(swapped(nodes_.windows),
                            matrices(sizes_.depth(), sizes_.counts.elements()));
  }

  /// The product is in the result's layout already.
  NodeId convolve() {
    const NodeId single = filters();
    const NodeId repeated = builder_.broadcast(single, matrices(sizes_.outputs, sizes_.depth()));
    nodes_.weights = sizes_.batch.elements() == 1 ? repeated : single;
    nodes_.product = builder_.add(Op::matmul, {repeated, columns(0)});
    return builder_.reshape(nodes_.product, sizes_.result());
  }

  NodeId spread() {
    nodes_.weights = filters();
    const NodeId turned = builder_.broadcast(builder_.transposed(nodes_.weights),
                                             matrices(sizes_.depth(), sizes_.outputs));
    Shape terms = sizes_.batch;
    terms.push_back(sizes_.groups * sizes_.inputs);
    for (const Shape* run : {&sizes_.sizes, &sizes_.counts}) {
      for (const Dim& extent : *run) terms.push_back(extent);
    }
    nodes_.product = builder_.add(Op::matmul, {turned, results()});
    NodeId image = swapped(builder_.reshape(nodes_.product, terms));
    for (const ir::WindowAttributes& sweep : std::views::reverse(sweeps_))
      image = builder_.add(Op::overlap_add, {image}, sweep);
    return padded_or_cut(image, -1);
  }

  NodeId correlate() {
    const NodeId each = builder_.add(Op::matmul, {results(), builder_.transposed(columns(1))});
    std::vector<int> samples;
    for (int axis = 0; axis < sizes_.batch.rank(); ++axis) {
      if (sizes_.batch[axis] != 1) samples.push_back(axis);
    }
    nodes_.product = builder_.reduce(ir::Reduction::sum, each, samples);
    return builder_.reshape(nodes_.product, sizes_.weights());
  }

  Builder& builder_;
  const ir::ConvolutionParameters& how_;
  const Nodes& operands_;
  ir::ConvolutionSizes sizes_;
  std::vector<ir::WindowAttributes> sweeps_;
  ConvolutionNodes nodes_;
};

}  // namespace

ir::CompositeAttributes define_convolution(const ir::ConvolutionParameters& how,
                                           std::span<const ir::TensorType> types) {
  using enum ir::ConvolutionParameters::Part;
  BodyBuilder body;
  const NodeId result = write_convolution(body, how, body.inputs(types)).result;
  return {text("conv{}{}d{}", how.part == transposed ? "_transpose" : "", how.windows.axes(),
               how.part == weight_gradient ? "_weight_gradient" : ""),
          body.finish({result}), how};
}

NodeId add_convolution(Builder& builder, const ir::ConvolutionParameters& how,
                       const Nodes& operands) {
  return builder.add(Op::composite, operands, define_convolution(how, builder.types(operands)));
}

ConvolutionNodes write_convolution(Builder& builder, const ir::ConvolutionParameters& how,
                                   const Nodes& operands) {
  return ConvolutionWriter(builder, how, operands).write();
}

NodeId finish_convolution(Builder& builder, const ir::ConvolutionParameters& how,
                          const Nodes& operands, NodeId sums) {
  const bool has_words = ir::are_words(builder.dtype(operands[0]), builder.dtype(operands[1]));
  const DType dtype = has_words ? i32 : builder.dtype(operands[0]);
  if (operands.size() < 3) return builder.cast(sums, dtype);
  Shape column = builder.shape(operands[2]);
  for (int axis = 0; axis < how.windows.axes(); ++axis) column.push_back(1);
  const DType wide = ir::compute_dtype(dtype);
  const Nodes terms{builder.cast(sums, wide),
                    builder.broadcast(builder.reshape(builder.cast(operands[2], wide), column),
                                      builder.shape(sums))};
  return builder.cast(builder.add(Op::add, terms), dtype);
}

std::vector<ir::WindowAttributes> sweeps_of(const ir::Windows& windows,
                                            const ir::ConvolutionSizes& sizes) {
  std::vector<ir::WindowAttributes> sweeps;
  sweeps.reserve(windows.axes());
  for (int i = 0; i < windows.axes(); ++i) {
    sweeps.push_back({sizes.batch.rank() + 1 + i, windows.padded(i, sizes.extents[i]),
                      windows.sizes[i], windows.strides[i], windows.dilations[i]});
  }
  return sweeps;
}

std::vector<int> last_runs_swapped(int rank, int count) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.end() - count - count, order.end() - count, order.end());
  return order;
}

}  // namespace sinter::passes
