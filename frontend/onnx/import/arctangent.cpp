#include "frontend/onnx/import/arctangent.h"

#include <sinter/ops.h>

#include <cmath>
#include <numbers>

#include "frontend/core/lazy_node.h"
#include "frontend/core/record.h"

namespace sinter::onnx {
namespace {

using frontend::node_of;
using ir::Op;

/// Empty unless `x` is the result of `op`.
Tensor operand_of(const Tensor& x, Op op, std::size_t index) {
  if (!x.is_defined() || node_of(x).op != op || node_of(x).is_evaluated()) return {};
  return node_of(x).operands[index];
}

bool is_same(const Tensor& a, const Tensor& b) {
  return a.is_defined() && b.is_defined() && &node_of(a) == &node_of(b);
}

/// Whether it is filled with `number`, as an f32 or better holds that.
bool is_filled_with(const Tensor& x, double number) {
  if (!x.is_defined()) return false;
  if (const Tensor source = operand_of(x, Op::broadcast, 0); source.is_defined())
    return is_filled_with(source, number);
  const std::optional<ir::Scalar> value = frontend::literal_value(x);
  return value && std::abs(value->to_double() - number) <= 1e-7 * number;
}

/// Whether `x` is `op` of `other` and `number`, in which `other` is the operand at `place`.
bool combines(const Tensor& x, Op op, int place, const Tensor& other, double number) {
  return is_same(operand_of(x, op, place), other) &&
         is_filled_with(operand_of(x, op, 1 - place), number);
}

}  // namespace

Tensor with_arctangent_raised(const Tensor& chosen) {
  constexpr double pi = std::numbers::pi;
  const Tensor left = operand_of(chosen, Op::select, 1);
  const Tensor angle = operand_of(chosen, Op::select, 2);
  const Tensor slope = operand_of(angle, Op::atan2, 0);
  const Tensor y = operand_of(slope, Op::divide, 0);
  const Tensor x = operand_of(slope, Op::divide, 1);
  const Tensor upper = operand_of(left, Op::select, 1);
  if (!combines(angle, Op::atan2, 0, slope, 1) ||
      !combines(operand_of(chosen, Op::select, 0), Op::less, 0, x, 0) ||
      !combines(operand_of(left, Op::select, 0), Op::less, 1, y, 0) ||
      !(combines(upper, Op::add, 0, angle, pi) || combines(upper, Op::add, 1, angle, pi)) ||
      !combines(operand_of(left, Op::select, 2), Op::subtract, 0, angle, pi))
    return chosen;
  // As in the spelling, the sign of a zero `y` counts for nothing, and the cut belongs to -pi.
  const Tensor exact = atan2(y, where(x == 0 && y == 0, 1, x));
  return where(y == 0 && exact > 0, exact - 2 * pi, exact);
}

}  // namespace sinter::onnx
