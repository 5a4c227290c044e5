#include "schedulers/codegen/gpu/weight_runs.h"

#include <cmath>

namespace sinter::codegen::gpu {

using InstructionKind = passes::Instruction::Kind;

WeightRun::WeightRun(const KernelContext& context, const std::vector<passes::AxisSet>& varying,
                     const Point& point)
    : at(context, point), context_(&context), varying_(&varying), point_(point) {
  const passes::Kernel& kernel = context.kernel;
  at.put_off_reports();
  for (ValueId id = 0; id < std::ssize(varying); ++id) {
    const passes::Instruction& load = kernel[id];
    if (load.kind != InstructionKind::load || load.guard != none ||
        (varying[id] & passes::axis_bit(kernel.outer_axes - 1)) == 0 ||
        (varying[id] & passes::inner_axes_of(kernel)) == 0)
      continue;
    if (load.dtype == u8 && (varying[id] & passes::axis_bit(point.vector_axis)) != 0) {
      const Value first = lanes_of(at.index_of(load.address), 0);
      words_[id] = context.code.load_aligned(context.buffers[load.argument],
                                             Halide::UInt(32, point.lanes / 4), first >> 2);
    }
    at.value(id);
  }
}

Value WeightRun::times(ValueId weights, const Value& input) {
  const passes::Instruction& step = context_->kernel[weights];
  const auto is_shared = [&](ValueId value) {
    return ((*varying_)[value] & passes::axis_bit(point_.vector_axis)) == 0;
  };
  const bool is_affine =
      step.op == ir::Op::multiply || step.op == ir::Op::add || step.op == ir::Op::subtract;
  if (step.kind == InstructionKind::elementwise && is_affine && is_shared(step.operands[1])) {
    const Value sum = times(step.operands[0], input);
    const Value shared = at.value(step.operands[1]);
    if (step.op == ir::Op::multiply) return sum * shared;
    Value total = lanes_of(input, 0);
    for (int lane = 1; lane < point_.lanes; ++lane) total = total + lanes_of(input, lane);
    return multiply_add(step.op == ir::Op::add ? total : total * -1, shared, sum);
  }
  const Value values = values_of(weights);
  Value sum = lanes_of(values, 0) * lanes_of(input, 0);
  for (int lane = 1; lane < point_.lanes; ++lane)
    sum = multiply_add(lanes_of(values, lane), lanes_of(input, lane), sum);
  return sum;
}

Value WeightRun::values_of(ValueId weights) {
  const passes::Kernel& kernel = context_->kernel;
  const auto is = [&](ValueId value, ir::Op op) {
    return kernel[value].kind == InstructionKind::elementwise && kernel[value].op == op;
  };
  if (!is(weights, ir::Op::cast)) return at.vector(weights);
  const ValueId steps = kernel[weights].operands[0];
  const bool are_halves = is(steps, ir::Op::unpack_int4);
  if (!are_halves && !is(steps, ir::Op::unpack_int8)) return at.vector(weights);
  const ValueId wide = kernel[steps].operands[0];
  if (!is(wide, ir::Op::cast) || !words_.contains(kernel[wide].operands[0]))
    return at.vector(weights);
  if (!are_halves) return steps_of(kernel[wide].operands[0], 8, {});
  const Value half = at.value(kernel[steps].operands[1]);
  if (half.lanes() > 1) return at.vector(weights);
  return steps_of(kernel[wide].operands[0], 4, convert(half & 1, Halide::UInt(32)) * 4);
}

/// A conversion is slow. Under the exponent that makes its lowest bit count as 1, a code is a float
/// where it lies.
Value WeightRun::steps_of(ValueId bytes, int bits, const Value& shift) {
  Code& code = context_->code;
  std::vector<Expr> lanes;
  for (int first = 0; first < point_.lanes; first += 4) {
    Value word = lanes_of(words_.at(bytes), first / 4);
    if (shift.is_defined()) word = word >> shift;
    const Value upper = word >> 16;
    for (int byte = 0; byte < 4; ++byte) {
      const bool fits = 8 * byte + bits <= 23;
      const int place = fits ? 8 * byte : 8 * byte - 16;
      const Value& source = fits ? word : upper;
      const Value mask = word.constant(((1 << bits) - 1) << place);
      const Value exponent = word.constant((127 + 23 - place) << 23);
      // The assembler would take two instructions, for want of room for two constants.
      const Value raised =
          code.dialect() == Dialect::ptx
              ? inline_ptx("lop3.b32 $0, $1, $2, $3, 0xea;", word.type(), {source, mask, exponent})
              : (source & mask) | exponent;
      const double zero = std::ldexp(1.0, 23 - place) + (1 << (bits - 1));
      lanes.push_back((reinterpret(raised, Halide::Float(32)) - zero).expr());
    }
  }
  return code.let(Halide::Internal::Shuffle::make_concat(lanes));
}

}  // namespace sinter::codegen::gpu
