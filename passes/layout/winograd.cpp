#include "passes/layout/winograd.h"

#include <cmath>
#include <limits>
#include <numeric>

#include "graph/types/symbolic.h"
#include "passes/bodies.h"
#include "passes/constants.h"
#include "passes/layout/products.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

/// Moves the axis at `from` to `to`.
NodeId moved(Builder& builder, NodeId node, int from, int to) {
  std::vector<int> order(builder.shape(node).size());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return builder.permute(node, order);
}

NodeId one_plus_sizes(Builder& builder, NodeId node) {
  const NodeId flat = builder.reshape(node, {builder.shape(node).elements()});
  const NodeId total = builder.reduce(ir::Reduction::sum, builder.add(Op::abs, {flat}), {0});
  return builder.add(Op::add, {total, builder.full(builder.type(total), 1)});
}

/// The views that make an image from a value in memory. A branch takes the value and repeats them,
/// because the image itself would have to be copied.
class ImageViews {
 public:
  ImageViews(const ir::Graph& graph, NodeId image) : source_(image) {
    for (;; source_ = graph[source_].operands[0]) {
      const ir::Node& node = graph[source_];
      const bool adds_zeros = node.op == Op::pad && constant_of(graph, node.operands[1]) == 0;
      if (!adds_zeros && node.op != Op::permute && node.op != Op::reshape) break;
      views_.insert(views_.begin(), node);
    }
  }

  NodeId source() const { return source_; }

  NodeId apply(Builder& builder, NodeId value) const {
    for (const ir::Node& view : views_) {
      Nodes operands{value};
      if (view.op == Op::pad) operands.push_back(builder.full({view.type.dtype, {}}, 0));
      value = builder.add(view.op, operands, view.attributes);
    }
    return value;
  }

 private:
  NodeId source_;
  std::vector<ir::Node> views_;
};

/// Gives the four sums from which each pair of results follows.
class PairSums {
 public:
  PairSums(Builder& builder, const Convolution& c)
      : builder_(builder),
        c_(c),
        axis_(c.batch.rank()),
        last_(axis_ + c.counts.rank()),
        pairs_((c.counts[0] + 1) / 2),
        views_(builder.graph(), c.image) {}

  Nodes add() const {
    const Nodes stored = weights();
    const NodeId is_safe = cannot_overflow(stored[all_taps]);
    const Nodes operands = join(Nodes{views_.source()}, stored);
    return add_control(builder_, Op::cond, join(Nodes{is_safe}, operands),
                       ir::CondAttributes{branch(operands, &PairSums::by_winograd),
                                          branch(operands, &PairSums::plainly)});
  }

 private:
  /// The order of `weights`.
  enum Weight : std::uint8_t { first_tap, all_taps, alternating_taps, last_tap };
  using Method = Nodes (PairSums::*)(Builder&, NodeId image, const Nodes& weights) const;

  /// The convolution of `count` lines with one tap of the first axis.
  Convolution of_one_tap(const Dim& count) const {
    Convolution part = c_;
    part.counts[0] = count;
    part.sizes[0] = 1;
    part.sweeps[0] = {c_.sweeps[0].axis, count};
    return part;
  }

  /// A library's weights file holds these, under a digest of the nodes that make them.
  Nodes weights() const {
    const Shape shape{c_.outputs * c_.inputs, 3, c_.sizes.elements() / 3};
    const NodeId whole = builder_.reshape(c_.weights, shape);
    const auto tap = [&](int number) {
      return builder_.add(Op::slice, {whole}, slice_along(shape, 1, number, 1));
    };
    const NodeId ends = builder_.add(Op::add, {tap(0), tap(2)});
    const auto halved = [&](Op op) {
      return builder_.add(Op::multiply, {builder_.add(op, {ends, tap(1)}),
                                         builder_.full(builder_.type(ends), 0.5)});
    };
    Nodes all{tap(0), halved(Op::add), halved(Op::subtract), tap(2)};
    Convolution part = of_one_tap(pairs_);
    for (NodeId& weight : all) {
      part.weights = weight;
      weight = weights_for_product(builder_, part, /*has_channels_last=*/true);
    }
    return all;
  }

  /// False if the image or the weights have an infinity or a NaN, or their total sizes multiply to
  /// the root of the greatest float. The rest of the range is for taps that cancel in `tap_sums`.
  NodeId cannot_overflow(NodeId tap_sums) const {
    const DType dtype = builder_.dtype(c_.image);
    const double most =
        dtype == f32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
    // A checkpoint, because a weights file has no place for it.
    BodyBuilder body(builder_.graph()[tap_sums].origin);
    const NodeId sizes = one_plus_sizes(body, body.input(builder_.type(tap_sums)));
    const NodeId room = body.add(Op::divide, {body.full({dtype, {}}, std::sqrt(most)), sizes});
    const Nodes limit = add_control(builder_, Op::checkpoint, {tap_sums},
                                    ir::CheckpointAttributes{.body = body.finish({room})});
    return builder_.add(Op::less, {one_plus_sizes(builder_, views_.source()), limit[0]});
  }

  /// The difference of the two sums of taps, which rounds as they do. Beside an infinite end, one
  /// sum is NaN if the middle is infinite too, and a finite middle is lost, and counts as 0.
  static NodeId middle_tap(Builder& body, const Nodes& weights) {
    const NodeId all = weights[all_taps];
    const NodeId alternating = weights[alternating_taps];
    const auto is_nan = [&](NodeId node) { return body.add(Op::not_equal, {node, node}); };
    const NodeId ends = body.add(Op::add, {weights[first_tap], weights[last_tap]});
    const NodeId is_lost =
        body.add(Op::bitwise_or, {body.add(Op::equal, {all, alternating}), is_nan(ends)});
    NodeId middle = body.add(Op::subtract, {all, alternating});
    middle = body.add(Op::select, {is_nan(alternating), all, middle});
    middle = body.add(Op::select, {is_nan(all), body.add(Op::negate, {alternating}), middle});
    return body.add(Op::select, {is_lost, body.full(body.type(all), 0), middle});
  }

  ir::Body branch(const Nodes& operands, Method method) const {
    BodyBuilder body(builder_.graph()[operands.back()].origin);
    Nodes inputs;
    for (const NodeId operand : operands) inputs.push_back(body.input(builder_.type(operand)));
    NodeId image = moved(body, views_.apply(body, inputs[0]), axis_, last_);
    const Shape shape = body.shape(image);
    if (shape[axis_] != 2 * pairs_ + 2) {
      ir::PadAttributes widths{std::vector<Dim>(shape.size()), std::vector<Dim>(shape.size())};
      widths.after[axis_] = 1;
      image = body.add(Op::pad, {image, body.full({body.dtype(image), {}}, 0)}, widths);
    }
    return body.finish((this->*method)(body, image, part_of(inputs, 1)));
  }

  /// One line of each pair.
  NodeId every_other(Builder& body, NodeId lines, int first) const {
    ir::SliceAttributes region = slice_along(body.shape(lines), axis_, first, pairs_);
    region.steps[axis_] = 2;
    return body.add(Op::slice, {lines}, region);
  }

  NodeId product(Builder& body, NodeId lines, NodeId weight) const {
    Convolution part = of_one_tap(body.shape(lines)[axis_]);
    part.windows = moved(body, lines, last_, axis_);
    for (const ir::WindowAttributes& sweep : part.sweeps)
      part.windows = body.add(Op::window, {part.windows}, sweep);
    return multiply_windows(body, part, /*has_channels_last=*/true, weight);
  }

  Nodes by_winograd(Builder& body, NodeId image, const Nodes& weights) const {
    const auto term = [&](int left, Op op, int right, Weight weight) {
      const Nodes lines{every_other(body, image, left), every_other(body, image, right)};
      return product(body, body.add(op, lines), weights[weight]);
    };
    return {term(0, Op::subtract, 2, first_tap), term(1, Op::add, 2, all_taps),
            term(2, Op::subtract, 1, alternating_taps), term(1, Op::subtract, 3, last_tap)};
  }

  /// The two results themselves, where `results_of` takes each alone.
  Nodes plainly(Builder& body, NodeId image, const Nodes& weights) const {
    const auto term = [&](int first, NodeId weight) {
      const ir::SliceAttributes lines = slice_along(body.shape(image), axis_, first, 2 * pairs_);
      return product(body, body.add(Op::slice, {image}, lines), weight);
    };
    const NodeId two =
        body.add(Op::add, {term(0, weights[first_tap]), term(1, middle_tap(body, weights))});
    const NodeId results = body.add(Op::add, {two, term(2, weights[last_tap])});
    const NodeId even = every_other(body, results, 0);
    const NodeId zeros = body.full(body.type(even), 0);
    return {even, zeros, zeros, body.add(Op::negate, {every_other(body, results, 1)})};
  }

  Builder& builder_;
  const Convolution& c_;
  int axis_;
  int last_;
  Dim pairs_;
  ImageViews views_;
};

/// Interleaves the two results of each pair along `axis`, and drops one that is past `count`.
NodeId results_of(Builder& builder, const Nodes& sums, int axis, const Dim& count) {
  Shape shape = builder.shape(sums[0]);
  Shape single = shape;
  single.insert(axis + 1, 1);
  Shape both = single;
  both[axis + 1] = 2;
  const auto term = [&](int number) {
    return builder.broadcast(builder.reshape(sums[number], single), both);
  };
  const NodeId first = builder.add(Op::add, {term(0), term(2)});
  const NodeId second = builder.add(Op::negate, {builder.add(Op::add, {term(3), term(2)})});
  const NodeId is_second = builder.cast(builder.positions(both, axis + 1), boolean);
  const NodeId results =
      builder.add(Op::add, {term(1), builder.add(Op::select, {is_second, second, first})});
  shape[axis] = 2 * shape[axis];
  return builder.add(Op::slice, {builder.reshape(results, shape)},
                     slice_along(shape, axis, 0, count));
}

}  // namespace

bool suits_winograd(const Convolution& c) {
  constexpr std::int64_t least_channels = 64;
  // With fewer, the time goes to reading the weights, which it makes a third larger.
  constexpr std::int64_t least_positions = 96;
  const ir::WindowAttributes& sweep = c.sweeps[0];
  return sweep.size == 3 && sweep.stride == 1 && sweep.dilation == 1 && c.groups == 1 &&
         c.counts.size() > 1 && c.counts[0].is_constant() && c.counts[0].value() >= 6 &&
         ir::estimate(c.counts.elements()) >= least_positions &&
         ir::estimate(c.inputs * c.sizes.elements()) >= 9 * least_channels &&
         ir::estimate(c.outputs) >= least_channels;
}

NodeId multiply_by_winograd(Builder& builder, const Convolution& c) {
  return results_of(builder, PairSums(builder, c).add(), c.batch.rank(), c.counts[0]);
}

}  // namespace sinter::passes
