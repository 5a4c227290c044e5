#pragma once

#include <concepts>
#include <string>
#include <vector>

#include "schedulers/codegen/code.h"

/// Operations on values. Scalars spread to the width of vectors. Float arithmetic is strict
/// IEEE 754, apart from `multiply_add`; signed integers must not overflow.
namespace sinter::codegen {

template <class T>
concept Number = std::integral<T> || std::floating_point<T>;

#define SINTER_BINARY_OPERATOR(symbol)                   \
  Value operator symbol(const Value& a, const Value& b); \
  Value operator symbol(const Value& a, Number auto b) { \
    return a symbol a.constant(b);                       \
  }                                                      \
  Value operator symbol(Number auto a, const Value& b) { \
    return b.constant(a) symbol b;                       \
  }
SINTER_BINARY_OPERATOR(+)
SINTER_BINARY_OPERATOR(-)
SINTER_BINARY_OPERATOR(*)
/// Integers truncate, and the divisor must not be 0.
SINTER_BINARY_OPERATOR(/)
SINTER_BINARY_OPERATOR(%)
/// Logical on booleans.
SINTER_BINARY_OPERATOR(&)
SINTER_BINARY_OPERATOR(|)
SINTER_BINARY_OPERATOR(^)
/// The count must be below the width.
SINTER_BINARY_OPERATOR(<<)
SINTER_BINARY_OPERATOR(>>)
SINTER_BINARY_OPERATOR(<)
SINTER_BINARY_OPERATOR(<=)
SINTER_BINARY_OPERATOR(>)
SINTER_BINARY_OPERATOR(>=)
#undef SINTER_BINARY_OPERATOR

Value equal(const Value& a, const Value& b);
Value equal(const Value& a, Number auto b) {
  return equal(a, a.constant(b));
}
Value operator~(const Value& a);
Value select(const Value& condition, const Value& then, const Value& otherwise);
/// These give `b` if either is NaN, as one x86 instruction does.
Value min(const Value& a, const Value& b);
Value max(const Value& a, const Value& b);
inline Value ceil_divide(const Value& a, const Value& b) {
  return (a + b - 1) / b;
}
inline Value round_up(const Value& a, int multiple) {
  return ceil_divide(a, a.constant(multiple)) * multiple;
}
/// Both masks, of which either may be undefined to mean all lanes.
Value both(const Value& a, const Value& b);

/// `a * b + c`, fused where the device can. On a CPU the compiler takes its operands and result to
/// be finite, so NaN tests on the result are not to be trusted, and it may regroup chains of them.
Value multiply_add(const Value& a, const Value& b, const Value& c);

/// A C cast of each lane, and a change of type that keeps each lane's bits.
Value convert(const Value& value, Type element);
Value reinterpret(const Value& value, Type element);
inline Value bits_of(const Value& value) {
  return reinterpret(value, Halide::UInt(value.type().bits()));
}
/// Calls a function of the C library or an LLVM intrinsic on each lane.
Value call(const std::string& function, Type result_element, const std::vector<Value>& arguments);

/// Runs PTX `instructions` on each lane. $0 is the result, of 32 bits, and the arguments are $1 and
/// on. They are written as a call whose name spells them, which `finish_ptx` replaces.
Value inline_ptx(std::string_view instructions, Type result_element,
                 const std::vector<Value>& arguments);
std::string name_of_ptx(std::string_view instructions);
inline constexpr std::string_view inline_ptx_prefix = "inline_ptx_";

Value spread(const Value& value, int lanes);
/// first, first + step, ...
Value ramp(const Value& first, const Value& step, int lanes);
/// Lane i of the result is lane `lanes[i]` of the sources laid end to end.
Value shuffle(const std::vector<Value>& sources, const std::vector<int>& lanes);
Value lanes_of(const Value& value, int first, int count = 1);
/// a[0], b[0], a[1], b[1], ..., and one of the two again.
Value interleaved(const Value& a, const Value& b);
Value every_second(const Value& pairs, int first);
Value any_lane(const Value& condition);

}  // namespace sinter::codegen
