#include "frontend/ops/linalg/portable/panels.h"

#include "frontend/ops/support/promotion.h"

namespace sinter::frontend::dense::portable {
namespace {

/// The lines are rows, and the first has its diagonal element at the place `first`.
Tensor root_of_panel(const Tensor& rows, const Tensor& first) {
  const auto step = [&](const Tensor& a, const Tensor& j) {
    const Tensor lines = numbers_along(a, line_axis);
    const Tensor places = numbers_along(a, place_axis);
    const Tensor own = as_dtype(j, i32);
    const Tensor k = as_dtype(first + j, i32);
    const Tensor given = entry(a, line_axis, j);
    const Tensor root = sqrt(entry(given, place_axis, first + j));
    const Tensor row = where(places > k, given / root, where(places == k, root, 0));
    const Tensor factors = crossed(take(row, first + iota(a.shape(line_axis)), place_axis));
    return std::pair(where(lines > own, a - factors * row, where(lines == own, row, a)), row);
  };
  return for_each_line(rows, step);
}

/// `rows` start at the diagonal, and the rows above them have been applied.
Tensor root_of_stage(const Tensor& rows, const Blocking& blocking, const Dim& panels) {
  const auto step = [&](const Tensor& a, const Tensor& panel) {
    const PanelLayout layout;
    const Tensor done = layout.matrices(
        root_of_panel(layout.panel(take(a, blocking.steps_of(panel), 1)), panel * blocking.width));
    return std::pair(a - matmul(turned(narrow(done, 2, 0, a.shape(1))), done), done);
  };
  return joined_panels(for_each_step(panels, rows, step).second);
}

}  // namespace

Tensor upper_cholesky(const Tensor& x) {
  const Dim size = x.shape(-1);
  const Blocking blocking(size);
  if (blocking.is_one_panel()) {
    const PanelLayout layout(x);
    return layout.matrices(root_of_panel(layout.panel(x), literal(ir::Scalar::of(0, i64))));
  }
  // The padding turns into NaN, but only after all the rest.
  const Dim total = blocking.total();
  const Tensor whole = resized(x, total, total);
  Tensor root = zeros_like(whole);
  Dim start = 0;
  for (int stage = 0; stage < blocking.stages; ++stage) {
    const Dim panels = blocking.panels_in(stage);
    const Span own{start, start + panels * blocking.width};
    Tensor rows = block_of(whole, own, {start, total});
    if (stage > 0) {
      rows -= matmul(turned(block_of(root, {0, start}, own)),
                     block_of(root, {0, start}, {start, total}));
    }
    root = with_block(root, root_of_stage(rows, blocking, panels), start, start);
    start = own.end;
  }
  return resized(root, size, size);
}

}  // namespace sinter::frontend::dense::portable
