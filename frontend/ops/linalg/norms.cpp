#include <sinter/linalg.h>
#include <sinter/ops.h>

#include <cmath>

#include "frontend/ops/nn/normalization.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "frontend/ops/support/real_functions.h"

namespace sinter::linalg {
namespace {

using namespace frontend;

Tensor scaled_norm(const Tensor& x, const Axes& axes, double order) {
  const Tensor sizes = stop_gradient(abs(x));
  const Tensor extreme = order > 0 ? p_norm(sizes, axes, infinity) : min(sizes, axes, keep_dims);
  const Tensor scale = where((extreme > 0) & (extreme < infinity), extreme, 1);
  if (order > 0) return p_norm(x / scale, axes, order) * scale;
  return pow(sum(pow(abs(x) / scale, order), axes, keep_dims), 1 / order) * scale;
}

}  // namespace

Tensor vector_norm(const Operand& x, const Axes& axes, KeepDims keep, const NormOptions& options) {
  const OpCall call("vector_norm", x);
  const double order = options.order;
  if (std::isnan(order)) refuse("expected an order that is a number");
  const Tensor wide = widened(is_complex(x.dtype()) ? abs(strong(x)) : strong(x));
  const Tensor kept = order == 0           ? count_nonzero(wide, axes, keep_dims)
                      : order == 1         ? sum(abs(wide), axes, keep_dims)
                      : order == infinity  ? p_norm(wide, axes, infinity)
                      : order == -infinity ? min(abs(wide), axes, keep_dims)
                                           : scaled_norm(wide, axes, order);
  return as_dtype(keep == keep_dims ? kept : squeeze(kept, resolve_axes(axes, x.shape())),
                  ir::part_dtype(floating_result_dtype({strong(x)})));
}

Tensor matrix_norm(const Operand& x, MatrixNorm kind, KeepDims keep) {
  const OpCall call("matrix_norm", x);
  if (kind == MatrixNorm::frobenius) return vector_norm(x, {-2, -1}, keep);
  const bool by_columns = kind == MatrixNorm::max_column_sum || kind == MatrixNorm::min_column_sum;
  const bool is_greatest = kind == MatrixNorm::max_column_sum || kind == MatrixNorm::max_row_sum;
  const Tensor sums = sum(abs(widened(x)), by_columns ? -2 : -1, keep_dims);
  return as_dtype(vector_norm(sums, {-2, -1}, keep, {is_greatest ? infinity : -infinity}),
                  ir::part_dtype(floating_result_dtype({x})));
}

Tensor trace(const Operand& x, const Dim& diagonal) {
  const OpCall call("trace", x);
  return sum(sinter::diagonal(x, diagonal, -2, -1), -1);
}

}  // namespace sinter::linalg
