#include <sinter/ops.h>

#include "frontend/ops/support/exponentials.h"
#include "frontend/ops/support/positions.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "graph/types/dtype.h"

namespace sinter {
namespace {

using namespace frontend;

Tensor combined(const Tensor& losses, LossReduction reduction, DType dtype) {
  if (reduction == LossReduction::none) return as_dtype(losses, dtype);
  return as_dtype(reduction == LossReduction::mean ? mean(losses) : sum(losses), dtype);
}

}  // namespace

Tensor cross_entropy(const Operand& logits, const Operand& targets,
                     const CrossEntropyOptions& options) {
  const OpCall call("cross_entropy", logits);
  const int axis = resolve_axis(options.axis, logits.shape());
  if (!is_floating(logits.dtype())) refuse("expected floating logits, got {}", type_of(logits));
  Shape samples = logits.shape();
  samples.erase(axis);
  const bool has_probabilities = is_floating(targets.dtype());
  if (targets.shape() != (has_probabilities ? logits.shape() : samples)) {
    refuse("expected class numbers of {} or probabilities of {}, got {}", samples, logits.shape(),
           type_of(targets));
  }
  const Tensor wide = widened(logits);
  if (has_probabilities) {
    const Tensor losses = -sum(as_dtype(targets, wide.dtype()) * log_softmax(wide, axis), axis);
    return combined(losses, options.reduction, logits.dtype());
  }
  const Tensor shifted = wide - exponent_shift(wide, {axis});
  // A masked sum in place of a gather joins the other reductions of the row, and its gradient is
  // elementwise rather than a scatter.
  const Tensor chosen = sum(where(class_mask(targets, logits.shape(axis), axis), shifted, 0), axis);
  return combined(log(sum(exp(shifted), axis)) - chosen, options.reduction, logits.dtype());
}

Tensor mse_loss(const Operand& prediction, const Operand& target, LossReduction reduction) {
  const OpCall call("mse_loss", prediction);
  // Broadcasting [n, 1] against [n] would give a plausible, wrong loss.
  if (prediction.shape() != target.shape()) {
    refuse("expected tensors of one shape, got {} and {}", prediction.shape(), target.shape());
  }
  const DType dtype = floating_result_dtype({strong(prediction), target});
  const DType wide = ir::compute_dtype(dtype);
  return combined(square(as_dtype(prediction, wide) - as_dtype(target, wide)), reduction, dtype);
}

}  // namespace sinter
