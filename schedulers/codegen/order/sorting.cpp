#include "schedulers/codegen/order/sorting.h"

#include "schedulers/codegen/numbers/formats.h"

namespace sinter::codegen {
namespace {

using schedulers::SortArguments;

Value sign_of(const Value& bits) {
  return {bits.code(), Halide::Internal::make_const(bits.type().element_of(),
                                                    std::uint64_t{1} << (bits.type().bits() - 1))};
}

}  // namespace

Sort::Sort(const KernelContext& context)
    : code(context.code),
      has_floats(is_floating(context.kernel.buffers[SortArguments::operand])),
      bits_type(Halide::UInt(memory_type(context.kernel.buffers[SortArguments::operand]).bits())),
      word_type(memory_type(context.kernel.buffers[SortArguments::work])),
      operand(context.buffers[SortArguments::operand]),
      work(context.buffers[SortArguments::work]),
      result(context.buffers[SortArguments::result]),
      rows(context.scalars[SortArguments::rows]),
      length(context.scalars[SortArguments::length]),
      count(context.scalars[SortArguments::count]),
      flip(convert(context.scalars[SortArguments::flip], bits_type)),
      run(context.scalars[SortArguments::run]),
      stride(context.scalars[SortArguments::stride]),
      passes(context.scalars[SortArguments::passes]),
      pass(context.scalars[SortArguments::pass]) {}

Value count_ones(const Value& bits) {
  using Halide::Internal::Call;
  return bits.code().let(
      Call::make(bits.type(), Call::popcount, {bits.expr()}, Call::PureIntrinsic));
}

Value infinite_bits(const Value& bits) {
  return bits.constant(bits.type().bits() == 32 ? std::int64_t{0xff} << 23
                                                : std::int64_t{0x7ff} << 52);
}

Value Sort::key_of(const Value& bits) const {
  if (!has_floats) return bits ^ flip;
  const Value sign = sign_of(bits);
  const Value size = bits & (sign - 1);
  const Value key = select(bits < sign, sign + size, sign - size);
  return select(size > infinite_bits(bits), ~sign.constant(0), key) ^ flip;
}

Value Sort::bits_with(const Value& key) const {
  if (!has_floats) return key ^ flip;
  const Value rising = key ^ flip;
  const Value sign = sign_of(key);
  // Nothing is below the negative infinity.
  const Value size = select(rising < sign, min(sign - rising, infinite_bits(key)), rising - sign);
  return size | (~rising & sign);
}

Value Sort::word_of(const Value& key, const Value& position) const {
  return (convert(key, word_type) << 32) | convert(position, word_type);
}

Value first_failing(const Value& low, const Value& high, const Value& steps,
                    const std::function<Value(const Value&)>& holds) {
  const Cell lower(low);
  const Cell upper(high);
  low.code().repeat(steps, [&](const Value&) {
    const Value from = lower.get();
    const Value to = upper.get();
    const Value middle = (from + to) >> 1;
    const Value goes_up = (from < to) & holds(middle);
    lower.set(select(goes_up, middle + 1, from));
    upper.set(select(goes_up, to, middle));
  });
  return lower.get();
}

Value RunPair::split(const Value& done, const Value& steps) const {
  return first_failing(least_taken(done), most_taken(done), steps,
                       [&](const Value& taken) { return is_taken(taken, done); });
}

RunPair pair_around(const Value& position, const Value& width, const Value& start,
                    const Value& length, const Value& kept) {
  const Value left = position & (0 - 2 * width);
  const Value right = min(left + width, length);
  return {.left = start + left,
          .left_length = min(right - left, kept),
          .right = start + right,
          .right_length = min(min(length - right, width), kept)};
}

}  // namespace sinter::codegen
