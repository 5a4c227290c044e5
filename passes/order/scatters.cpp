#include "passes/order/scatters.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "graph/infer_type.h"
#include "passes/constants.h"
#include "passes/order/indices.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;
using ir::Reduction;

constexpr std::int64_t assumed_updates = 1 << 22;

/// The fields of an f32.
constexpr int fraction_bits = 23;
constexpr int without_sign = INT32_MAX;
constexpr int infinite_bits = 0xff << fraction_bits;

/// Where equal indices lie once they are sorted. A run that ends at 0 stands for none.
struct Runs {
  Formula indices;
  Formula firsts;
  Formula ends;
};

/// Whether each of the sorted `values` differs from that `distance` after it.
Formula differs_from_neighbour(const Formula& values, int distance) {
  const int axis = values.last_axis();
  return ~values.pad(axis, 1, 1, ir::Scalar::of(-1))
              .slice(axis, 1 + distance, values.length())
              .equals(values);
}

/// One for each of the sorted `values`, of which the last of a run stands for it.
Runs runs_of_updates(const Formula& values, const Formula& firsts) {
  return {values, firsts,
          (values.iota(values.length()) + 1).unless(~differs_from_neighbour(values, 1), 0)};
}

/// One for each index below `extent`. Its two ends are added into the halves of a word.
Runs runs_of_indices(const Formula& values, const Dim& extent) {
  const int axis = values.last_axis();
  const Formula position = values.iota(values.length());
  const Formula halves = position.unless(~differs_from_neighbour(values, -1), 0) |
                         ((position + 1) << 32).unless(~differs_from_neighbour(values, 1), 0);
  const Formula ends = values.like(0)
                           .broadcast(with_extent(values.shape(), axis, extent))
                           .then(Op::scatter, {values, halves}, ir::ScatterAttributes{axis, true});
  return {values.iota(extent), ends & UINT32_MAX, (ends >> 32) & UINT32_MAX};
}

class SharedScatter {
 public:
  SharedScatter(Builder& builder, const ir::Node& node, std::span<const NodeId> operands)
      : how_(node.get<ir::ScatterAttributes>()),
        axis_(how_.axis),
        base_(builder, operands[0]),
        indices_(builder, operands[1]),
        updates_(builder, operands[2]),
        extent_(base_.shape()[axis_]),
        count_(updates_.shape()[axis_]),
        lines_(ir::estimate(with_extent(base_.shape(), axis_, 1).elements())) {
    const Shape own = without_repeats(indices_, axis_).shape();
    width_ =
        lines_ / std::max<std::int64_t>(ir::estimate(with_extent(own, axis_, 1).elements()), 1);
  }

  NodeId on_cpu(int workers) const {
    // A thread that has a strip of each row needs one as wide as this.
    constexpr std::int64_t least_strip = 64;
    constexpr std::int64_t least_work = 1 << 16;
    const std::int64_t tasks = width_ == 1 ? lines_ : lines_ / least_strip;
    if (!how_.accumulate || tasks >= workers || base_.shape().rank() >= ir::max_rank ||
        bound_or(count_, assumed_updates) * lines_ < least_work)
      return ir::no_node;
    const Dim parts = min(max(count_ / max(4 * extent_, 1), 1), workers);
    // The copies cost a pass over the base, which a few updates would not repay.
    const bool is_cheap = parts.is_constant() || (width_ == 1 && is_uniform(base_)) ||
                          ir::known_at_most(base_.shape().elements(), least_work);
    return parts == 1 || !is_cheap ? ir::no_node : in_copies(parts).id();
  }

  NodeId on_gpu(int workers) const {
    // So many steps in order take as long as the further launches.
    constexpr std::int64_t least_count = 48;
    constexpr std::int64_t lines_of_a_worker = 1024;
    constexpr std::int64_t least_row = 8;
    const DType dtype = base_.dtype();
    const Op op = ir::combining_op(how_.kind);
    if (ir::estimate(count_) < least_count || lines_ >= lines_of_a_worker * workers ||
        (how_.accumulate && is_atomic_update(op, dtype)))
      return ir::no_node;
    if (!how_.accumulate) return last_of_each().id();
    // Those of the forms below that use atomic operations pass over the whole base.
    const bool is_dense =
        is_uniform(base_) || ir::estimate(extent_) / 16 <= bound_or(count_, assumed_updates);
    if (!is_dense || size_of(dtype) == 8 || how_.kind == Reduction::product) return in_runs().id();
    if (dtype != f32)
      return scatter(how_.kind, base_.cast(i32), updates_.cast(i32)).cast(dtype).id();
    if (width_ >= least_row) return in_runs().id();
    if (how_.kind != Reduction::sum) return extremes_of_keys().id();
    return (is_uniform(updates_) ? counted() : in_fixed_point()).id();
  }

 private:
  static bool is_uniform(const Formula& x) { return is_one_value(x.builder().graph(), x.id()); }

  Formula filled(DType dtype, const Shape& shape, Reduction kind) const {
    Builder& builder = base_.builder();
    return Formula(builder, builder.literal(ir::identity_of(kind, dtype))).broadcast(shape);
  }

  Formula scatter(Reduction kind, const Formula& base, const Formula& updates) const {
    return base.then(Op::scatter, {indices_, updates.broadcast(updates_.shape())},
                     ir::ScatterAttributes{axis_, true, false, kind});
  }

  Formula zeros(DType dtype) const { return filled(dtype, base_.shape(), Reduction::sum); }

  /// Each part of the updates goes into a copy of its own.
  Formula in_copies(const Dim& parts) const {
    const Dim each = count_ / parts;
    const auto divided = [&](const Formula& list) {
      return list.slice(axis_, 0, parts * each).divide_axis(axis_, parts, each);
    };
    const auto rest = [&](const Formula& list) {
      return list.slice(axis_, parts * each, count_ - parts * each);
    };
    Shape copies = base_.shape();
    copies.insert(axis_, parts);
    const Formula totals = filled(base_.dtype(), copies, how_.kind)
                               .then(Op::scatter, {divided(indices_), divided(updates_)},
                                     ir::ScatterAttributes{axis_ + 1, true, false, how_.kind})
                               .reduce(how_.kind, axis_);
    // To subtract +0 leaves a base of -0 as it is.
    const Formula joined = how_.kind == Reduction::sum
                               ? base_ - (totals.like(0) - totals)
                               : base_.apply(ir::combining_op(how_.kind), totals);
    return joined.then(Op::scatter, {rest(indices_), rest(updates_)}, how_);
  }

  /// All updates of an element write the value of the last.
  Formula last_of_each() const {
    const Formula own = without_repeats(indices_, axis_);
    const Formula winners = filled(u32, with_extent(own.shape(), axis_, extent_), Reduction::max)
                                .then(Op::scatter, {own, own.positions(axis_).cast(u32)},
                                      ir::ScatterAttributes{axis_, true, false, Reduction::max})
                                .gather(axis_, own);
    return base_.then(Op::scatter, {indices_, updates_.gather(axis_, winners)},
                      ir::ScatterAttributes{.axis = axis_, .unique = true});
  }

  Formula extremes_of_keys() const {
    const ir::Scalar of_nan =
        ir::identity_of(how_.kind == Reduction::max ? Reduction::min : Reduction::max, i32);
    // It is its own inverse, and makes a NaN of either extreme.
    const auto mirrored = [](const Formula& bits) { return bits ^ ((bits >> 31) & without_sign); };
    const auto key = [&](const Formula& x) {
      const Formula bits = x.bitcast(i32);
      return mirrored(bits).unless((bits & without_sign) > infinite_bits, of_nan);
    };
    return mirrored(scatter(how_.kind, key(base_), key(updates_))).bitcast(f32);
  }

  Formula counted() const {
    const DType dtype = ir::known_at_most(count_, INT32_MAX) ? i32 : i64;
    const Formula none = zeros(dtype);
    const Formula counts = scatter(Reduction::sum, none, none.like(1));
    const Formula term(base_.builder(), unrepeated(base_.builder().graph(), updates_.id()));
    return (base_ + counts.cast(f32) * term.reshape({})).unless(counts.equals(0), base_);
  }

  /// Sums of integers do not depend on their order. The unit of each is set by its largest term,
  /// and lies as far below the last bit of that as the count of terms leaves room for.
  Formula in_fixed_point() const {
    constexpr std::int64_t negative_infinity = std::int64_t{1} << 32;
    const int spare_bits = 62 - fraction_bits -
                           std::bit_width(static_cast<std::uint64_t>(bound_or(count_, UINT32_MAX)));
    const auto exponent_of = [](const Formula& size) {
      return (size >> fraction_bits).at_least(1);
    };
    const Formula bits = updates_.bitcast(i32);
    const Formula size = bits & without_sign;
    const Formula largest = scatter(Reduction::max, zeros(i32), size);

    const Formula peak = largest.gather(axis_, indices_);
    const Formula digits = size - ((exponent_of(size) - 1) << fraction_bits);
    const Formula units =
        (digits.cast(i64) << spare_bits) >> (exponent_of(peak) - exponent_of(size)).cast(i64);
    // Beside an infinity, only the infinities of each sign are counted.
    const Formula infinities =
        units.like(1).unless(bits < 0, negative_infinity).unless(size < infinite_bits, 0);
    const Formula total =
        scatter(Reduction::sum, zeros(i64),
                units.unless(bits < 0, -units).unless(peak.equals(infinite_bits), infinities));

    const Formula finite = total.cast(f32) *
                           ir::Scalar::of(std::ldexp(1.0, -fraction_bits - spare_bits)) *
                           (exponent_of(largest) << fraction_bits).bitcast(f32);
    const Formula infinity = finite.like(ir::Scalar::highest(f32));
    const Formula infinite = infinity.unless((total & (negative_infinity - 1)).equals(0), 0) -
                             infinity.unless((total >> 32).equals(0), 0);
    const Formula sum = finite.unless(largest.equals(infinite_bits), infinite)
                            .unless(largest > infinite_bits, largest.bitcast(f32));
    return (base_ + sum).unless(largest.equals(0), base_);
  }

  /// Once sorted, the updates of an index are a run, which pieces cut at fixed distances. Where a
  /// run reaches the end of a piece, the piece carries its share over to that in which the run
  /// ends.
  Formula in_runs() const {
    const auto piece = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(
        std::clamp(std::sqrt(static_cast<double>(bound_or(count_, 1 << 16))) / 2, 16.0, 512.0))));
    const Dim pieces = ir::ceil_divide(count_, piece);
    const Formula own = resolved(without_repeats(indices_, axis_), axis_, extent_);
    const auto [values, order, running_firsts] = SortedIndices::of(own, axis_, extent_);
    const int last = values.last_axis();
    const auto add_runs = [&](const Formula& base, const Formula& terms, const Dim& longest,
                              std::vector<Formula> lists) {
      const Dim count = lists[0].length();
      for (Formula& list : lists) {
        list = list.broadcast(with_extent(values.shape(), last, count))
                   .swap_last(axis_)
                   .broadcast(with_extent(base.shape(), axis_, count));
      }
      lists.push_back(terms);
      return base.then(Op::scatter_runs, lists, ir::RunsAttributes{axis_, how_.kind, longest});
    };
    const Formula terms = updates_.gather(axis_, order.swap_last(axis_));
    // With fewer indices than updates, most threads would be idle if each update had its own.
    const bool goes_by_index = ir::estimate(extent_) <= bound_or(count_, 1 << 16);
    const Runs runs =
        goes_by_index ? runs_of_indices(values, extent_) : runs_of_updates(values, running_firsts);
    const Formula firsts = goes_by_index ? runs.firsts.gather(last, values) : running_firsts;

    const Formula number = values.iota(pieces);
    const Formula begin = number * piece;
    const Formula end = (begin + piece).at_most(count_);
    const Formula open =
        firsts.gather(last, end.at_most(count_ - 1)).unless(end.equals(count_), -1);
    const Formula from = open.at_least(begin);
    const Formula carried =
        add_runs(filled(base_.dtype(), with_extent(base_.shape(), axis_, pieces), how_.kind), terms,
                 piece, {number, from, (end - from).unless(open < 0, 0)});

    const Formula first = firsts.gather(last, begin);
    const Formula with_carried = add_runs(base_, carried, pieces,
                                          {values.gather(last, begin), first / piece,
                                           (number - first / piece).unless(open.equals(first), 0)});

    const Formula start = runs.firsts.at_least((runs.ends - 1) & -piece);
    return add_runs(with_carried, terms, piece, {runs.indices, start, runs.ends - start});
  }

  ir::ScatterAttributes how_;
  int axis_;
  Formula base_;
  Formula indices_;
  Formula updates_;
  Dim extent_;
  Dim count_;  ///< Of the updates in a line.
  std::int64_t lines_;
  std::int64_t width_ = 1;  ///< How many lines have the same indices.
};

}  // namespace

ir::Graph share_scatters(ir::Graph graph, const ScatterRules& rules) {
  const auto may_collide = [](const ir::Node& node) {
    return node.op == Op::scatter && !node.get<ir::ScatterAttributes>().unique;
  };
  if (std::ranges::none_of(graph.nodes, may_collide)) return graph;
  return rewrite(
      graph, [&](Builder& builder, const ir::Node& node, std::span<const NodeId> operands) {
        if (!may_collide(node)) return ir::no_node;
        const SharedScatter scatter(builder, node, operands);
        return rules.is_gpu ? scatter.on_gpu(rules.workers) : scatter.on_cpu(rules.workers);
      });
}

}  // namespace sinter::passes
