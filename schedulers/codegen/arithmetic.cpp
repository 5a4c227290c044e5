#include "schedulers/codegen/arithmetic.h"

#include <algorithm>
#include <numeric>

namespace sinter::codegen {
namespace {

namespace hi = Halide::Internal;
using hi::Call;

Expr widened(const Value& value, int lanes) {
  return value.lanes() == lanes ? value.expr() : hi::Broadcast::make(value.expr(), lanes);
}

Value intrinsic(Call::IntrinsicOp op, Type element, const Value& a, const Value& b) {
  const int lanes = std::max(a.lanes(), b.lanes());
  return a.code().let(Call::make(element.with_lanes(lanes), op,
                                 {widened(a, lanes), widened(b, lanes)}, Call::PureIntrinsic));
}

template <class Node>
Value node(const Value& a, const Value& b) {
  const int lanes = std::max(a.lanes(), b.lanes());
  return a.code().let(Node::make(widened(a, lanes), widened(b, lanes)));
}

template <class Node>
Value arithmetic(Call::IntrinsicOp strict, const Value& a, const Value& b) {
  return a.type().is_float() ? intrinsic(strict, a.type(), a, b) : node<Node>(a, b);
}

template <class Node>
Value comparison(Call::IntrinsicOp strict, const Value& a, const Value& b) {
  if (a.type().is_bool())
    return node<Node>(convert(a, Halide::UInt(8)), convert(b, Halide::UInt(8)));
  return a.type().is_float() ? intrinsic(strict, Halide::Bool(), a, b) : node<Node>(a, b);
}

/// Halide writes its operations on bits into GPUs' languages as they are, where `~` of a boolean is
/// always true. Nor does it reason about them.
bool needs_logic(const Value& a) {
  return a.type().is_bool() && a.code().is_expression();
}

Value call_as(Call::CallType type, const std::string& function, Type result_element,
              const std::vector<Value>& arguments) {
  int lanes = 1;
  for (const Value& argument : arguments) lanes = std::max(lanes, argument.lanes());
  std::vector<Expr> widened_arguments;
  widened_arguments.reserve(arguments.size());
  for (const Value& argument : arguments) widened_arguments.push_back(widened(argument, lanes));
  return arguments[0].code().let(
      Call::make(result_element.with_lanes(lanes), function, widened_arguments, type));
}

}  // namespace

Value operator+(const Value& a, const Value& b) {
  return arithmetic<hi::Add>(Call::strict_add, a, b);
}
Value operator-(const Value& a, const Value& b) {
  return arithmetic<hi::Sub>(Call::strict_sub, a, b);
}
Value operator*(const Value& a, const Value& b) {
  // LLVM and the PTX assembler fuse plain products into the sums that use them, even under strict
  // floats.
  if (a.type().is_float() && a.code().dialect() == Dialect::ptx) {
    return call(a.type().bits() == 32 ? "llvm.nvvm.mul.rn.f" : "llvm.nvvm.mul.rn.d", a.type(),
                {a, b});
  }
  return arithmetic<hi::Mul>(Call::strict_mul, a, b);
}
Value operator/(const Value& a, const Value& b) {
  return intrinsic(a.type().is_float() ? Call::strict_div : Call::div_round_to_zero, a.type(), a,
                   b);
}
Value operator%(const Value& a, const Value& b) {
  return intrinsic(Call::mod_round_to_zero, a.type(), a, b);
}
Value operator&(const Value& a, const Value& b) {
  if (needs_logic(a)) return node<hi::And>(a, b);
  return intrinsic(Call::bitwise_and, a.type(), a, b);
}
Value operator|(const Value& a, const Value& b) {
  if (needs_logic(a)) return node<hi::Or>(a, b);
  return intrinsic(Call::bitwise_or, a.type(), a, b);
}
Value operator^(const Value& a, const Value& b) {
  if (needs_logic(a)) return node<hi::NE>(a, b);
  return intrinsic(Call::bitwise_xor, a.type(), a, b);
}
Value operator<<(const Value& a, const Value& b) {
  return intrinsic(Call::shift_left, a.type(), a, bits_of(b));
}
Value operator>>(const Value& a, const Value& b) {
  return intrinsic(Call::shift_right, a.type(), a, bits_of(b));
}
Value operator<(const Value& a, const Value& b) {
  return comparison<hi::LT>(Call::strict_lt, a, b);
}
Value operator<=(const Value& a, const Value& b) {
  // Halide's x86 back end turns a <= b into !(a > b), which is wrong for NaN.
  return a.type().is_float() ? (a < b) | equal(a, b) : ~(b < a);
}
Value operator>(const Value& a, const Value& b) {
  return b < a;
}
Value operator>=(const Value& a, const Value& b) {
  return b <= a;
}
Value equal(const Value& a, const Value& b) {
  return comparison<hi::EQ>(Call::strict_eq, a, b);
}

Value operator~(const Value& a) {
  if (needs_logic(a)) return {a.code(), hi::Not::make(a.expr())};
  return a.code().let(Call::make(a.type(), Call::bitwise_not, {a.expr()}, Call::PureIntrinsic));
}

Value select(const Value& condition, const Value& then, const Value& otherwise) {
  const int lanes = std::max({condition.lanes(), then.lanes(), otherwise.lanes()});
  return condition.code().let(
      hi::Select::make(widened(condition, lanes), widened(then, lanes), widened(otherwise, lanes)));
}

Value min(const Value& a, const Value& b) {
  return select(a < b, a, b);
}
Value max(const Value& a, const Value& b) {
  return select(a > b, a, b);
}

Value both(const Value& a, const Value& b) {
  if (a.is_defined() && b.is_defined()) return a & b;
  return a.is_defined() ? a : b;
}

Value multiply_add(const Value& a, const Value& b, const Value& c) {
  if (a.code().is_gpu())
    return call(a.type().bits() == 32 ? "llvm.fma.f32" : "llvm.fma.f64", a.type(), {a, b, c});
  const int lanes = std::max({a.lanes(), b.lanes(), c.lanes()});
  return a.code().let(
      hi::Add::make(hi::Mul::make(widened(a, lanes), widened(b, lanes)), widened(c, lanes)));
}

Value convert(const Value& value, Type element) {
  const Type type = element.with_lanes(value.lanes());
  return type == value.type() ? value : value.code().let(hi::Cast::make(type, value.expr()));
}

Value reinterpret(const Value& value, Type element) {
  const Type type = element.with_lanes(value.lanes());
  return type == value.type() ? value : value.code().let(hi::Reinterpret::make(type, value.expr()));
}

Value call(const std::string& function, Type result_element, const std::vector<Value>& arguments) {
  const bool is_pure = arguments[0].code().is_expression();
  return call_as(is_pure ? Call::PureExtern : Call::Extern, function, result_element, arguments);
}

std::string name_of_ptx(std::string_view instructions) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string name(inline_ptx_prefix);
  for (const char letter : instructions) name += {digits[letter / 16], digits[letter % 16]};
  return name;
}

Value inline_ptx(std::string_view instructions, Type result_element,
                 const std::vector<Value>& arguments) {
  return call_as(Call::PureExtern, name_of_ptx(instructions), result_element, arguments);
}

Value spread(const Value& value, int lanes) {
  return value.lanes() == lanes ? value : value.code().let(widened(value, lanes));
}

Value ramp(const Value& first, const Value& step, int lanes) {
  return lanes == 1 ? first : first.code().let(hi::Ramp::make(first.expr(), step.expr(), lanes));
}

Value shuffle(const std::vector<Value>& sources, const std::vector<int>& lanes) {
  std::vector<Expr> vectors;
  vectors.reserve(sources.size());
  for (const Value& source : sources) vectors.push_back(source.expr());
  return sources[0].code().let(hi::Shuffle::make(vectors, lanes));
}

Value lanes_of(const Value& value, int first, int count) {
  if (value.lanes() == 1) return value;
  std::vector<int> lanes(count);
  std::iota(lanes.begin(), lanes.end(), first);
  return shuffle({value}, lanes);
}

Value interleaved(const Value& a, const Value& b) {
  std::vector<int> lanes(2 * a.lanes());
  for (int lane = 0; lane < 2 * a.lanes(); ++lane) lanes[lane] = lane / 2 + lane % 2 * a.lanes();
  return shuffle({a, b}, lanes);
}

Value every_second(const Value& pairs, int first) {
  std::vector<int> lanes(pairs.lanes() / 2);
  for (int lane = 0; lane < pairs.lanes() / 2; ++lane) lanes[lane] = first + 2 * lane;
  return shuffle({pairs}, lanes);
}

Value any_lane(const Value& condition) {
  if (condition.lanes() > 1 && condition.code().dialect() == Dialect::cpu)
    return condition.code().let(hi::VectorReduce::make(hi::VectorReduce::Or, condition.expr(), 1));
  Value folded = convert(condition, Halide::UInt(8));
  for (int half = folded.lanes() / 2; half > 0; half /= 2)
    folded = lanes_of(folded, 0, half) | lanes_of(folded, half, half);
  return folded > 0;
}

}  // namespace sinter::codegen
