#include <sinter/ops/elementwise.h>
#include <sinter/ops/operators.h>

#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter {
namespace {

using Binary = Tensor (*)(const Operand&, const Operand&);

Tensor& assign(const char* name, Binary function, Tensor& target, const Operand& operand) {
  const frontend::OpCall call(name, operand);
  const Tensor result = function(target, operand);
  if (frontend::is_weak(target)) return target = result;
  if (result.shape() != target.shape()) {
    frontend::refuse("expected an operand that broadcasts to {}, got {}", target.shape(),
                     operand.shape());
  }
  return target = frontend::narrow_to(result, target.dtype());
}

}  // namespace

Tensor operator-(const Operand& x) {
  return negative(x);
}
Tensor operator~(const Operand& x) {
  return bitwise_not(x);
}
Tensor operator!(const Operand& x) {
  return logical_not(x);
}

Tensor operator+(const Operand& a, const Operand& b) {
  return add(a, b);
}
Tensor operator-(const Operand& a, const Operand& b) {
  return subtract(a, b);
}
Tensor operator*(const Operand& a, const Operand& b) {
  return multiply(a, b);
}
Tensor operator/(const Operand& a, const Operand& b) {
  return divide(a, b);
}
Tensor operator%(const Operand& a, const Operand& b) {
  return remainder(a, b);
}
Tensor operator&(const Operand& a, const Operand& b) {
  return bitwise_and(a, b);
}
Tensor operator|(const Operand& a, const Operand& b) {
  return bitwise_or(a, b);
}
Tensor operator^(const Operand& a, const Operand& b) {
  return bitwise_xor(a, b);
}
Tensor operator<<(const Operand& a, const Operand& b) {
  return left_shift(a, b);
}
Tensor operator>>(const Operand& a, const Operand& b) {
  return right_shift(a, b);
}
Tensor operator==(const Operand& a, const Operand& b) {
  return equal(a, b);
}
Tensor operator!=(const Operand& a, const Operand& b) {
  return not_equal(a, b);
}
Tensor operator<(const Operand& a, const Operand& b) {
  return less(a, b);
}
Tensor operator<=(const Operand& a, const Operand& b) {
  return less_equal(a, b);
}
Tensor operator>(const Operand& a, const Operand& b) {
  return greater(a, b);
}
Tensor operator>=(const Operand& a, const Operand& b) {
  return greater_equal(a, b);
}
Tensor operator&&(const Operand& a, const Operand& b) {
  return logical_and(a, b);
}
Tensor operator||(const Operand& a, const Operand& b) {
  return logical_or(a, b);
}

Tensor& operator+=(Tensor& a, const Operand& b) {
  return assign("+=", add, a, b);
}
Tensor& operator-=(Tensor& a, const Operand& b) {
  return assign("-=", subtract, a, b);
}
Tensor& operator*=(Tensor& a, const Operand& b) {
  return assign("*=", multiply, a, b);
}
Tensor& operator/=(Tensor& a, const Operand& b) {
  return assign("/=", divide, a, b);
}
Tensor& operator%=(Tensor& a, const Operand& b) {
  return assign("%=", remainder, a, b);
}
Tensor& operator&=(Tensor& a, const Operand& b) {
  return assign("&=", bitwise_and, a, b);
}
Tensor& operator|=(Tensor& a, const Operand& b) {
  return assign("|=", bitwise_or, a, b);
}
Tensor& operator^=(Tensor& a, const Operand& b) {
  return assign("^=", bitwise_xor, a, b);
}
Tensor& operator<<=(Tensor& a, const Operand& b) {
  return assign("<<=", left_shift, a, b);
}
Tensor& operator>>=(Tensor& a, const Operand& b) {
  return assign(">>=", right_shift, a, b);
}

}  // namespace sinter
