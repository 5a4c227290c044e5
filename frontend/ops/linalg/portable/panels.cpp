#include "frontend/ops/linalg/portable/panels.h"

#include <algorithm>

#include "frontend/ops/support/promotion.h"
#include "graph/types/symbolic.h"

namespace sinter::frontend::dense::portable {

PanelLayout::PanelLayout(const Tensor& matrices) {
  constexpr std::int64_t longest_line = 24;
  constexpr std::int64_t fewest_matrices = 8;
  is_batch_last_ =
      ir::estimate(matrices.shape(0)) >= fewest_matrices &&
      std::max(matrices.shape(1).upper_bound(), matrices.shape(2).upper_bound()) <= longest_line;
}

Tensor PanelLayout::panel(const Tensor& x) const {
  return is_batch_last_ ? expand_dims(moveaxis(x, 0, -1), 0) : expand_dims(x, -1);
}

Tensor PanelLayout::matrices(const Tensor& panel) const {
  return is_batch_last_ ? moveaxis(squeeze(panel, 0), -1, 0) : squeeze(panel, -1);
}

Tensor numbers_along(const Tensor& panel, int axis) {
  return along_axis(as_dtype(iota(panel.shape(axis)), i32), axis, panel.rank());
}

Tensor entry(const Tensor& panel, int axis, const Tensor& position) {
  return take(panel, expand_dims(position, 0), axis);
}

Blocking::Blocking(const Dim& steps) {
  // A panel should stay in the first cache, but each one passes over all the rest of the matrix.
  constexpr std::int64_t usual_width = 32;
  constexpr std::int64_t steps_for_wide_panels = 1536;
  constexpr std::int64_t panels_for_a_stage = 4;
  constexpr std::int64_t most_stages = 8;
  const std::int64_t guess = ir::estimate(steps);
  const std::int64_t widest = guess < steps_for_wide_panels ? usual_width : 2 * usual_width;
  panels = steps.upper_bound() <= widest ? 1 : max(ir::ceil_divide(steps, widest), 1);
  // Whole vectors are worth a little padding.
  width = steps.lower_bound() >= 8 * widest ? widest : max(ir::ceil_divide(steps, panels), 1);
  stages = static_cast<int>(
      std::clamp<std::int64_t>(guess / (widest * panels_for_a_stage), 1, most_stages));
}

Tensor joined_panels(const Tensor& collected) {
  return flatten(swapaxes(collected, 0, 1), 1, 2);
}

}  // namespace sinter::frontend::dense::portable
