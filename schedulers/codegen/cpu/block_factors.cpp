#include "schedulers/codegen/cpu/block_factors.h"

#include <bit>

#include "schedulers/codegen/numbers/formats.h"

namespace sinter::codegen::cpu {

Memory memory_from(const KernelContext& context, ValueId load, const Point& point) {
  const passes::Instruction& step = context.kernel[load];
  const Value index = Evaluator(context, point).index_of(step.address);
  return context.code.memory_at(context.code.address_of(context.buffers[step.argument]) +
                                index * memory_type(step.dtype).bytes());
}

FactorReader::FactorReader(const KernelContext& context,
                           const schedulers::cpu::BlockFactors& factors, int scales_in_a_run,
                           const Point& point)
    : code_(&context.code),
      dtype_(context.kernel[factors.each].dtype),
      each_(memory_from(context, factors.each, point)),
      group_shift_(std::countr_zero<unsigned>(schedulers::cpu::factor_group * scales_in_a_run /
                                              schedulers::cpu::unpacking_run)) {
  if (factors.groups == none) return;
  group_dtype_ = context.kernel[factors.groups].dtype;
  groups_ = memory_from(context, factors.groups, point);
}

Value FactorReader::read(const Value& block, int lanes, const Value& mask, int alignment) const {
  const Value stored = code_->load(each_, memory_type(dtype_).with_lanes(lanes), block, mask);
  if (!groups_) return cast(from_memory(stored, dtype_), dtype_, f32);
  const int together = std::min({lanes, alignment, 1 << group_shift_});
  std::vector<Expr> shared;
  for (int lane = 0; lane < lanes; lane += together) {
    Value group = (block + lane) >> group_shift_;
    if (mask.is_defined()) group = select(lanes_of(mask, lane), group, block >> group_shift_);
    shared.push_back(
        spread(code_->load(*groups_, memory_type(group_dtype_), group), together).expr());
  }
  const Value units = code_->let(Halide::Internal::Shuffle::make_concat(shared));
  return convert(convert(stored, Halide::Int(32)) - 128, Halide::Float(32)) *
         cast(from_memory(units, group_dtype_), group_dtype_, f32);
}

void FactorReader::prefetch(const Value& block) const {
  code_->prefetch(each_, memory_type(dtype_), block);
  if (groups_) code_->prefetch(*groups_, memory_type(group_dtype_), block >> group_shift_);
}

}  // namespace sinter::codegen::cpu
