#pragma once

#include "passes/rewriter.h"

namespace sinter::passes {

/// A node under construction, with operators that broadcast, so that rewrites read as formulas. An
/// operand may also be a number or a size.
class Formula {
 public:
  Formula(Builder& builder, ir::NodeId id) : builder_(&builder), id_(id) {}

  ir::NodeId id() const { return id_; }
  Builder& builder() const { return *builder_; }
  DType dtype() const { return builder_->dtype(id_); }
  Shape shape() const { return builder_->shape(id_); }
  int last_axis() const { return shape().rank() - 1; }
  /// The extent of the last axis.
  Dim length() const { return shape()[last_axis()]; }

  /// `other`, or a value of rank 0 with this one's dtype.
  static Formula like(const Formula& other) { return other; }
  Formula like(const Dim& size) const;
  Formula like(ir::Scalar value) const {
    return {*builder_, builder_->literal(value.cast(dtype()))};
  }

  /// Any op, with this as its first operand.
  Formula then(ir::Op op, const std::vector<Formula>& others, ir::Attributes attributes = {}) const;
  Formula apply(ir::Op op, const auto&... others) const {
    return {*builder_, builder_->elementwise(op, {id_, like(others).id()...})};
  }
  Formula operator+(const auto& b) const { return apply(ir::Op::add, b); }
  Formula operator-(const auto& b) const { return apply(ir::Op::subtract, b); }
  Formula operator*(const auto& b) const { return apply(ir::Op::multiply, b); }
  Formula operator/(const auto& b) const { return apply(ir::Op::divide, b); }
  Formula operator%(const auto& b) const { return apply(ir::Op::fmod, b); }
  Formula operator&(const auto& b) const { return apply(ir::Op::bitwise_and, b); }
  Formula operator|(const auto& b) const { return apply(ir::Op::bitwise_or, b); }
  Formula operator^(const auto& b) const { return apply(ir::Op::bitwise_xor, b); }
  Formula operator<<(const auto& b) const { return apply(ir::Op::shift_left, b); }
  Formula operator>>(const auto& b) const { return apply(ir::Op::shift_right, b); }
  Formula operator<(const auto& b) const { return apply(ir::Op::less, b); }
  Formula operator>(const auto& b) const { return like(b) < *this; }
  Formula operator-() const { return apply(ir::Op::negate); }
  Formula operator~() const { return apply(ir::Op::bitwise_not); }
  Formula equals(const auto& b) const { return apply(ir::Op::equal, b); }
  Formula at_least(const auto& b) const { return apply(ir::Op::maximum, b); }
  Formula at_most(const auto& b) const { return apply(ir::Op::minimum, b); }
  /// This, with `other` where `condition` holds.
  Formula unless(const Formula& condition, const auto& other) const {
    return condition.apply(ir::Op::select, like(other), *this);
  }

  Formula cast(DType dtype) const { return {*builder_, builder_->cast(id_, dtype)}; }
  Formula bitcast(DType dtype) const {
    return then(ir::Op::bitcast, {}, ir::CastAttributes{dtype});
  }
  Formula reshape(const Shape& shape) const { return {*builder_, builder_->reshape(id_, shape)}; }
  Formula broadcast(const Shape& to) const { return {*builder_, builder_->broadcast(id_, to)}; }
  /// Exchanges `axis` with the last.
  Formula swap_last(int axis) const;
  /// `axis` becomes two, of `count` and `each`.
  Formula divide_axis(int axis, const Dim& count, const Dim& each) const;
  Formula slice(int axis, const Dim& start, const Dim& count) const;
  Formula pad(int axis, const Dim& before, const Dim& after, ir::Scalar value) const;
  /// `indices` are broadcast over the other axes.
  Formula gather(int axis, const Formula& indices) const;
  Formula reduce(ir::Reduction kind, int axis) const {
    return {*builder_, builder_->reduce(kind, id_, {axis})};
  }
  /// Each element's position along `axis`.
  Formula positions(int axis) const { return {*builder_, builder_->positions(shape(), axis)}; }
  Formula iota(const Dim& extent) const { return {*builder_, builder_->positions({extent}, 0)}; }

 private:
  Builder* builder_;
  ir::NodeId id_;
};

Shape with_extent(Shape shape, int axis, const Dim& extent);

/// Signed integers, of 32 bits or of as many as `x` has, that rise as `sort` orders `x`.
Formula rising_keys(const Formula& x);

/// The upper bound of `size`, or `assumed` if it has none.
inline std::int64_t bound_or(const Dim& size, std::int64_t assumed) {
  return size.upper_bound() == Dim::unbounded ? assumed : size.upper_bound();
}

}  // namespace sinter::passes
