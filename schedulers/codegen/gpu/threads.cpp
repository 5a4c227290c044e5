#include "schedulers/codegen/gpu/templates.h"

namespace sinter::codegen::gpu {

namespace hi = Halide::Internal;

void barrier(Code& code) {
  const int fence = hi::CodeGen_GPU_Dev::MemoryFenceType::Shared;
  code.emit(hi::Evaluate::make(
      hi::Call::make(Halide::Int(32), hi::Call::gpu_thread_barrier, {fence}, hi::Call::Intrinsic)));
}

Value exchange(const Value& value, int distance) {
  const auto exchange_word = [&](const Value& bits) {
    const Value word = convert(bits, Halide::Int(32));
    const Value received = call("llvm.nvvm.shfl.sync.bfly.i32", word.type(),
                                {word.constant(-1), word, word.constant(distance),
                                 word.constant(schedulers::warp_threads - 1)});
    return convert(bits_of(received), bits.type());
  };
  const Value bits = bits_of(value);
  Value received = exchange_word(bits);
  if (bits.type().bits() == 64) received = received | (exchange_word(bits >> 32) << 32);
  return reinterpret(received, value.type());
}

Point outer_point(const KernelContext& context, Value number, const std::vector<Value>& counts) {
  Point point = Point::origin(context);
  for (std::size_t axis = counts.size() - 1; axis > 0; --axis) {
    // LLVM divides in 32 bits whenever the values turn out to fit.
    const Value rest = reinterpret(bits_of(number) / bits_of(counts[axis]), number.type());
    point.axes[axis] = number - rest * counts[axis];
    number = rest;
  }
  point.axes[0] = number;
  return point;
}

Value product_of(const std::vector<Value>& counts) {
  Value product = counts[0];
  for (std::size_t i = 1; i < counts.size(); ++i) product = product * counts[i];
  return product;
}

Value log2_of(const Value& power) {
  const Value real = convert(convert(power, Halide::Int(32)), Halide::Float(32));
  return convert((reinterpret(real, Halide::Int(32)) >> 23) - 127, power.type());
}

}  // namespace sinter::codegen::gpu
