#include "schedulers/codegen/numbers/products.h"

#include <cstdlib>
#include <map>
#include "graph/words.h"
#include "schedulers/codegen/numbers/formats.h"

namespace sinter::codegen {
namespace {

using Halide::Int;
using Halide::UInt;
using Halide::Internal::Reinterpret;
using Halide::Internal::VectorReduce;

constexpr std::uint32_t top_bits = 0x80808080;

/// The bits of words, as narrower elements. Halide finds its instructions only in one expression.
Expr cut_into(Type element, const Value& words) {
  return Reinterpret::make(element.with_lanes(words.lanes() * 32 / element.bits()), words.expr());
}

Value add_products(const Expr& a, const Expr& b, const Value& sum) {
  const Type sums = Int(32, sum.lanes());
  const Expr products = Halide::cast(Int(32, a.type().lanes()), Halide::widening_mul(a, b));
  const Expr dot = VectorReduce::make(VectorReduce::Add, products, sum.lanes());
  // Halide takes a sum of i32 not to overflow, unless an instruction of the processor does it.
  if (!sum.code().has_byte_dots()) return sum + bits_of(sum.code().let(dot));
  return bits_of(sum.code().let(Reinterpret::make(sums, sum.expr()) + dot));
}

/// Halide's x86 back end takes a call of this name for the instruction.
Value add_bf16_products(const Value& a, const Value& b, const Value& sum) {
  const auto halves = [&](const Value& words) {
    return cut_into(Halide::BFloat(16), spread(words, sum.lanes()));
  };
  using Halide::Internal::Call;
  return sum.code().let(
      Call::make(sum.type(), "dot_product", {sum.expr(), halves(a), halves(b)}, Call::Intrinsic));
}

}  // namespace

Terms::Terms(const Code& code, DType left, DType right)
    : element_(register_type(left)), signed_side_(left == i32 ? 0 : 1) {
  if (left == u32 && right == u32) {
    element_ = Halide::Float(32);
    kind_ = has_bf16(code.dots()) ? Kind::bf16_words : Kind::bf16_halves;
  }
  if (!ir::are_words(left, right)) return;
  element_ = UInt(32);
  kind_ = code.has_byte_dots() || code.dialect() == Dialect::ptx ? Kind::words
          : code.dialect() == Dialect::cpu                       ? Kind::pairs
                                                                 : Kind::bytes;
  if (code.has_signed_byte_dots()) kind_ = Kind::signed_words;
}

int Terms::parts() const {
  if (kind_ == Kind::bf16_halves) return 2;
  return kind_ == Kind::pairs ? 2 : kind_ == Kind::bytes ? ir::word_bytes : 1;
}

Value Terms::part_of(int side, const Value& operand, int part) const {
  if (kind_ == Kind::bf16_halves)
    return reinterpret(part == 0 ? bits_of(operand) << 16 : bits_of(operand) & 0xffff0000,
                       element_);
  const bool is_signed = side == signed_side_;
  if (kind_ == Kind::bytes) {
    return is_signed ? bits_of(reinterpret(operand << (24 - 8 * part), Int(32)) >> 24)
                     : (operand >> (8 * part)) & 255;
  }
  if (kind_ == Kind::signed_words && !is_signed) return operand ^ top_bits;
  if (kind_ != Kind::pairs) return operand;
  // Every second byte, as an i16. Multiplying the bytes themselves would saturate.
  Code& code = operand.code();
  Value halves = code.let(cut_into(UInt(16), operand));
  if (is_signed) {
    halves = reinterpret(part == 0 ? halves << 8 : halves, Int(16)) >> 8;
  } else {
    halves = part == 0 ? halves & 255 : halves >> 8;
  }
  return code.let(Reinterpret::make(operand.type(), halves.expr()));
}

Value Terms::add(const Value& left_part, const Value& right_part, const Value& sum) const {
  if (kind_ == Kind::floats || kind_ == Kind::bf16_halves)
    return multiply_add(left_part, right_part, sum);
  if (kind_ == Kind::bf16_words) return add_bf16_products(left_part, right_part, sum);
  if (kind_ == Kind::bytes) return left_part * right_part + sum;
  const Value with_sign = spread(signed_side_ == 0 ? left_part : right_part, sum.lanes());
  const Value without = spread(signed_side_ == 0 ? right_part : left_part, sum.lanes());
  if (sum.code().dialect() == Dialect::ptx)
    return inline_ptx("dp4a.u32.s32 $0, $1, $2, $3;", UInt(32), {without, with_sign, sum});
  if (kind_ == Kind::pairs)
    return add_products(cut_into(Int(16), without), cut_into(Int(16), with_sign), sum);
  const Type byte = kind_ == Kind::signed_words ? Int(8) : UInt(8);
  return add_products(cut_into(byte, without), cut_into(Int(8), with_sign), sum);
}

Value Terms::add_whole(const Value& left, const Value& right, const Value& sum) const {
  std::vector sums{sum};
  add_to_tile(sums, 1, 1, [&](int, int) { return left; }, [&](int, int) { return right; });
  return sums[0];
}

void Terms::add_to_tile(std::vector<Value>& sums, int columns, int terms, const Reader& left,
                        const Reader& right) const {
  for (int step = 0; step < terms * parts(); ++step) {
    const auto [term, part] = std::div(step, parts());
    std::vector<Value> line;
    line.reserve(columns);
    for (int column = 0; column < columns; ++column)
      line.push_back(part_of(1, right(column, term), part));
    for (int row = 0; row < std::ssize(sums) / columns; ++row) {
      const Value factor = part_of(0, spread(left(row, term), sums[0].lanes()), part);
      for (int column = 0; column < columns; ++column) {
        Value& sum = sums[row * columns + column];
        sum = add(factor, line[column], sum);
      }
    }
  }
  if (kind_ == Kind::signed_words)
    make_up_for_signs(sums, columns, terms, signed_side_ == 0 ? left : right);
}

/// With its top bit flipped, an unsigned byte counted as 128 less.
void Terms::make_up_for_signs(std::vector<Value>& sums, int columns, int terms,
                              const Reader& with_sign) const {
  std::map<int, Value> lacks;
  for (int i = 0; i < std::ssize(sums); ++i) {
    const int place = signed_side_ == 0 ? i / columns : i % columns;
    const auto [lack, is_new] =
        lacks.try_emplace(place, spread(sums[i].constant(0), sums[i].lanes()));
    for (int term = 0; is_new && term < terms; ++term)
      lack->second = add(with_sign(place, term), sums[i].constant(top_bits), lack->second);
    sums[i] = sums[i] - lack->second;
  }
}

Value dot_bytes(const Value& unsigned_word, const Value& signed_word, const Value& sum) {
  const Value left = bits_of(unsigned_word);
  const Value right = bits_of(signed_word);
  const Value start = sum.is_defined()
                          ? bits_of(sum)
                          : spread(left.constant(0), std::max(left.lanes(), right.lanes()));
  return reinterpret(Terms(left.code(), u32, i32).add_whole(left, right, start), Int(32));
}

}  // namespace sinter::codegen
