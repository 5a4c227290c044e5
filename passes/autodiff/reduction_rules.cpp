#include "passes/autodiff/rules.h"

namespace sinter::passes::autodiff {
namespace {

using ir::Op;
using ir::Reduction;

/// Reduces over the axes of one step, and spreads back over them.
class Axes {
 public:
  explicit Axes(const Step& step)
      : builder_(step.result.builder()),
        whole_(builder_.shape(step.operands[0].id())),
        axes_(step.node.get<ir::ReduceAttributes>().axes) {}

  Value sum(const Value& terms) const { return reduce(Reduction::sum, terms); }
  Value product(const Value& factors) const { return reduce(Reduction::product, factors); }
  Value spread(const Value& reduced) const {
    return {builder_, restore_axes(builder_, reduced.id(), whole_, axes_)};
  }

 private:
  Value reduce(Reduction kind, const Value& value) const {
    return {builder_, builder_.reduce(kind, value.id(), axes_)};
  }

  Builder& builder_;
  Shape whole_;
  std::vector<int> axes_;
};

/// The mean of the tangents of the elements that reach the extreme, or of the NaNs.
Value extreme_tangent(const Step& step, bool is_max) {
  const Axes axes(step);
  const Value& x = step.operands[0];
  const Value extreme = axes.spread(step.result);
  const Value reaches = is_max ? less_equal(extreme, x) : less_equal(x, extreme);
  const Value wins = reaches.apply(Op::bitwise_or, x.apply(Op::not_equal, x));
  const Value count = axes.sum(wins.cast(x.dtype()));
  // Never 0 / 0, even on a device that computes `x` again with other rounding.
  const Value shares = count.apply(Op::maximum, count.constant(1));
  return axes.sum(select(wins, step.tangents[0], {})) / shares;
}

/// For each zero of `x`, the product of the other zeros. That is 1 or 0, but it is written as a
/// function of `x` so that higher derivatives are right too.
Value product_of_other_zeros(const Axes& axes, const Value& x, const Value& is_zero) {
  const Value count = axes.sum(is_zero.cast(x.dtype()));
  const Value zeros = select(is_zero, x, {});
  const Value total = axes.sum(zeros);
  // Like a product of several zeros, 0^1.5 has value and slope 0. Its next derivative is not
  // finite, which marks the one case that has no formula here: the third derivative at three zeros.
  const Value has_many = less(count.constant(2), count);
  const Value many =
      select(has_many, total, total.constant(1)).apply(Op::power, total.constant(1.5));
  return select(axes.spread(equal(count, 2)), axes.spread(total) - zeros, axes.spread(many));
}

/// Each tangent counts with the product of all other elements.
Value product_tangent(const Step& step) {
  const Axes axes(step);
  const Value& x = step.operands[0];
  const Value is_zero = equal(x, 0);
  const Value nonzero = select(is_zero, x.constant(1), x);
  const Value at_zero =
      axes.spread(axes.product(nonzero)) * product_of_other_zeros(axes, x, is_zero);
  // Not `step.result`, which a half type has rounded, maybe to 0 or infinity.
  const Value elsewhere = axes.spread(axes.product(x)) / nonzero;
  return axes.sum(step.tangents[0] * select(is_zero, at_zero, elsewhere));
}

}  // namespace

Value reduction_tangent(const Step& step) {
  const Reduction kind = step.node.get<ir::ReduceAttributes>().kind;
  return kind == Reduction::product ? product_tangent(step)
                                    : extreme_tangent(step, kind == Reduction::max);
}

}  // namespace sinter::passes::autodiff
