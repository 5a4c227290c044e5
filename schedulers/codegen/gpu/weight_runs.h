#pragma once

#include <map>
#include <vector>

#include "passes/fusion/kernel_analysis.h"
#include "schedulers/codegen/evaluator.h"

namespace sinter::codegen::gpu {

/// A vector of neighbouring weights in one row, at a point whose lanes are aligned and in range.
class WeightRun {
 public:
  /// `varying` is that of the kernel, and must outlive it. The loads start here, and a bad index is
  /// reported only by `at.report_bad_indices`.
  WeightRun(const KernelContext& context, const std::vector<passes::AxisSet>& varying,
            const Point& point);

  /// The sum of `weights` times `input` over the lanes. A scale or an offset that they share is
  /// applied once.
  Value times(ValueId weights, const Value& input);

  Evaluator at;

 private:
  Value values_of(ValueId weights);
  /// Codes of `bits` bits, one in each byte of the load `bytes` from bit `shift` on, as floats.
  Value steps_of(ValueId bytes, int bits, const Value& shift);

  const KernelContext* context_;
  const std::vector<passes::AxisSet>* varying_;
  Point point_;
  /// For each dense load of bytes, the words that hold them.
  std::map<ValueId, Value> words_;
};

}  // namespace sinter::codegen::gpu
