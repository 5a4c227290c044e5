#include "passes/autodiff/rules.h"

namespace sinter::passes::autodiff {
namespace {

using ir::Op;
using ir::Reduction;

/// The terms of a reduction, in the groups that each give one element of its result. Those of a
/// scatter are its base and then its updates.
class Groups {
 public:
  explicit Groups(const Step& step)
      : terms(step.operands[0]),
        tangents(step.tangents[0]),
        builder_(step.result.builder()),
        node_(step.node) {
    if (node_.op != Op::scatter) return;
    const ir::AxisAttributes along{node_.get<ir::ScatterAttributes>().axis};
    const auto joined = [&](const Value& base, const Value& updates) {
      return Value(builder_, builder_.add(Op::concatenate, {base.id(), updates.id()}, along));
    };
    const auto tangent = [&](int i) {
      return step.tangents[i].is_zero() ? step.operands[i].constant(0) : step.tangents[i];
    };
    indices_ = joined({builder_, builder_.positions(node_.type.shape, along.axis)},
                      step.operands[1].cast(i64))
                   .id();
    terms = joined(step.operands[0], step.operands[2]);
    tangents = joined(tangent(0), tangent(2));
  }

  Value sum(const Value& each) const { return reduce(Reduction::sum, each); }
  Value product(const Value& each) const { return reduce(Reduction::product, each); }
  /// Gives each term the value of its group.
  Value spread(const Value& reduced) const {
    if (node_.op == Op::scatter) {
      const ir::AxisAttributes along{node_.get<ir::ScatterAttributes>().axis};
      return {builder_, builder_.add(Op::gather, {reduced.id(), indices_}, along)};
    }
    return {builder_, restore_axes(builder_, reduced.id(), builder_.shape(terms.id()),
                                   node_.get<ir::ReduceAttributes>().axes)};
  }

  Value terms;
  Value tangents;

 private:
  Value reduce(Reduction kind, const Value& each) const {
    if (node_.op != Op::scatter) {
      return {builder_, builder_.reduce(kind, each.id(), node_.get<ir::ReduceAttributes>().axes)};
    }
    const ir::NodeId start =
        builder_.full({each.dtype(), node_.type.shape}, kind == Reduction::sum ? 0 : 1);
    const ir::ScatterAttributes how{node_.get<ir::ScatterAttributes>().axis, true, false, kind};
    return {builder_, builder_.add(Op::scatter, {start, indices_, each.id()}, how)};
  }

  Builder& builder_;
  const ir::Node& node_;
  ir::NodeId indices_ = ir::no_node;
};

/// The mean of the tangents of the elements that reach the extreme, or of the NaNs.
Value extreme_tangent(const Step& step, bool is_max) {
  const Groups groups(step);
  const Value& x = groups.terms;
  const Value extreme = groups.spread(step.result);
  const Value reaches = is_max ? less_equal(extreme, x) : less_equal(x, extreme);
  const Value wins = reaches.apply(Op::bitwise_or, x.apply(Op::not_equal, x));
  const Value count = groups.sum(wins.cast(x.dtype()));
  // Never 0 / 0, even on a device that computes `x` again with other rounding.
  const Value shares = count.apply(Op::maximum, count.constant(1));
  return groups.sum(select(wins, groups.tangents, {})) / shares;
}

/// For each zero of `x`, the product of the other zeros. That is 1 or 0, but it is written as a
/// function of `x` so that higher derivatives are right too.
Value product_of_other_zeros(const Groups& groups, const Value& x, const Value& is_zero) {
  const Value count = groups.sum(is_zero.cast(x.dtype()));
  const Value zeros = select(is_zero, x, {});
  const Value total = groups.sum(zeros);
  // Like a product of several zeros, 0^1.5 has value and slope 0. Its next derivative is not
  // finite, which marks the one case that has no formula here: the third derivative at three zeros.
  const Value has_many = less(count.constant(2), count);
  const Value many =
      select(has_many, total, total.constant(1)).apply(Op::power, total.constant(1.5));
  return select(groups.spread(equal(count, 2)), groups.spread(total) - zeros, groups.spread(many));
}

/// Each tangent counts with the product of all other elements.
Value product_tangent(const Step& step) {
  const Groups groups(step);
  const Value& x = groups.terms;
  const Value is_zero = equal(x, 0);
  const Value nonzero = select(is_zero, x.constant(1), x);
  const Value at_zero =
      groups.spread(groups.product(nonzero)) * product_of_other_zeros(groups, x, is_zero);
  // Not `step.result`, which a half type has rounded, maybe to 0 or infinity.
  const Value elsewhere = groups.spread(groups.product(x)) / nonzero;
  return groups.sum(groups.tangents * select(is_zero, at_zero, elsewhere));
}

}  // namespace

Value reduction_tangent(const Step& step) {
  const Reduction kind = step.node.op == Op::scatter ? step.node.get<ir::ScatterAttributes>().kind
                                                     : step.node.get<ir::ReduceAttributes>().kind;
  return kind == Reduction::product ? product_tangent(step)
                                    : extreme_tangent(step, kind == Reduction::max);
}

}  // namespace sinter::passes::autodiff
