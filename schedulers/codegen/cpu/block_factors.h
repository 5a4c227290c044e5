#pragma once

#include "schedulers/codegen/evaluator.h"
#include "schedulers/rules/cpu/unpacked_product.h"

namespace sinter::codegen::cpu {

/// The memory of a plain load, from where `point` is on.
Memory memory_from(const KernelContext& context, ValueId load, const Point& point);

/// The scales or offsets of the rows that start at a point.
class FactorReader {
 public:
  FactorReader(const KernelContext& context, const schedulers::cpu::BlockFactors& factors,
               int scales_in_a_run, const Point& point);

  /// As f32. With groups, `block` is a multiple of `alignment`, which is a power of two.
  Value read(const Value& block, int lanes = 1, const Value& mask = {}, int alignment = 8) const;
  void prefetch(const Value& block) const;
  int element_bytes() const { return static_cast<int>(size_of(dtype_)); }

 private:
  Code* code_;
  DType dtype_;
  Memory each_;
  DType group_dtype_ = f32;
  std::optional<Memory> groups_;
  int group_shift_;
};

}  // namespace sinter::codegen::cpu
