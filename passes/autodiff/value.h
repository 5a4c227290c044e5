#pragma once

#include "passes/rewriter.h"

namespace sinter::passes::autodiff {

/// A node under construction, with operators so that rules read as formulas. A tangent that is
/// known to be zero has no node, and arithmetic on it adds none.
class Value {
 public:
  Value() = default;
  Value(Builder& builder, ir::NodeId id) : builder_(&builder), id_(id) {}

  bool is_zero() const { return id_ == ir::no_node; }
  ir::NodeId id() const { return id_; }
  Builder& builder() const { return *builder_; }
  DType dtype() const { return builder_->dtype(id_); }

  /// `number` everywhere, with this value's type.
  Value constant(double number) const {
    return {*builder_, builder_->full(builder_->type(id_), number)};
  }
  Value cast(DType dtype) const {
    return is_zero() ? *this : Value(*builder_, builder_->cast(id_, dtype));
  }
  /// The elementwise `op` of this value and `others`.
  template <class... Others>
  Value apply(ir::Op op, const Others&... others) const {
    return {*builder_, builder_->add(op, {id_, others.id()...})};
  }

 private:
  Builder* builder_ = nullptr;
  ir::NodeId id_ = ir::no_node;
};

inline Value operator-(const Value& a) {
  return a.is_zero() ? a : a.apply(ir::Op::negate);
}
inline Value operator+(const Value& a, const Value& b) {
  if (a.is_zero() || b.is_zero()) return a.is_zero() ? b : a;
  return a.apply(ir::Op::add, b);
}
inline Value operator-(const Value& a, const Value& b) {
  if (a.is_zero() || b.is_zero()) return a.is_zero() ? -b : a;
  return a.apply(ir::Op::subtract, b);
}
inline Value operator*(const Value& a, const Value& b) {
  return a.is_zero() || b.is_zero() ? Value() : a.apply(ir::Op::multiply, b);
}
inline Value operator/(const Value& a, const Value& b) {
  return a.is_zero() ? a : a.apply(ir::Op::divide, b);
}

inline Value equal(const Value& a, const Value& b) {
  return a.apply(ir::Op::equal, b);
}
inline Value equal(const Value& a, double number) {
  return equal(a, a.constant(number));
}
inline Value less(const Value& a, const Value& b) {
  return a.apply(ir::Op::less, b);
}
inline Value less_equal(const Value& a, const Value& b) {
  return a.apply(ir::Op::less_equal, b);
}

inline Value select(const Value& condition, const Value& then, const Value& otherwise) {
  if (then.is_zero() && otherwise.is_zero()) return {};
  const Value first = then.is_zero() ? otherwise.constant(0) : then;
  const Value second = otherwise.is_zero() ? then.constant(0) : otherwise;
  return condition.apply(ir::Op::select, first, second);
}

/// Repeats `reduced` along the `axes` of `whole` that a reduction removed.
inline ir::NodeId restore_axes(Builder& builder, ir::NodeId reduced, const Shape& whole,
                               const std::vector<int>& axes) {
  Shape kept = whole;
  for (const int axis : axes) kept[axis] = 1;
  return builder.broadcast(builder.reshape(reduced, kept), whole);
}

}  // namespace sinter::passes::autodiff
