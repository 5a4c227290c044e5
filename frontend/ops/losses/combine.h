#pragma once

#include <sinter/ops/losses.h>
#include <sinter/ops/operators.h>
#include <sinter/ops/reductions.h>

#include "frontend/ops/support/promotion.h"

namespace sinter::frontend {

/// The losses of single elements as a result of `dtype`.
inline Tensor combined(const Tensor& losses, LossReduction reduction, DType dtype) {
  if (reduction == LossReduction::none) return as_dtype(losses, dtype);
  if (reduction == LossReduction::mean) return as_dtype(mean(losses), dtype);
  const bool has_batch = reduction == LossReduction::batch_mean && losses.rank() > 0;
  return as_dtype(has_batch ? sum(losses) / losses.shape(0) : sum(losses), dtype);
}

}  // namespace sinter::frontend
