#include "frontend/ops/linalg/portable/panels.h"

#include "frontend/ops/support/promotion.h"

namespace sinter::frontend::dense::portable {

Tensor substitute_panel(const Tensor& columns, const Tensor& b, const Triangular& form) {
  const auto step = [&](const Tensor& x, const Tensor& j) {
    const Tensor lines = numbers_along(x, line_axis);
    const Tensor own = as_dtype(j, i32);
    const Tensor column = crossed(entry(columns, line_axis, j));
    const Tensor given = entry(x, line_axis, j);
    const Tensor solved = form.unit_diagonal ? given : given / entry(column, line_axis, j);
    return std::pair(where(form.is_upper ? lines < own : lines > own, x - column * solved,
                           where(lines == own, solved, x)),
                     solved);
  };
  return for_each_line(b, step, form.is_upper);
}

Tensor substitute(const Tensor& t, const Tensor& b, const Triangular& form) {
  const Dim size = t.shape(-1);
  const Blocking blocking(size);
  if (blocking.is_one_panel()) {
    const PanelLayout layout(b);
    return layout.matrices(substitute_panel(layout.panel(turned(t)), layout.panel(b), form));
  }
  const Dim total = blocking.total();
  const Tensor numbers = iota(total);
  const Tensor whole = where(expand_dims(numbers, 1) < size, resized(t, total, total),
                             eye(total, {t.dtype(), t.device()}));
  const Tensor given = resized(b, total, b.shape(-1));
  const auto step = [&](const Tensor& x, const Tensor& panel) {
    const Tensor steps = blocking.steps_of(panel);
    const Tensor rows = take(whole, steps, 1);
    const Tensor is_solved =
        form.is_upper ? numbers >= (panel + 1) * blocking.width : numbers < panel * blocking.width;
    const Tensor rest = take(given, steps, 1) - matmul(where(is_solved, rows, 0), x);
    const PanelLayout layout;
    const Tensor solved = layout.matrices(
        substitute_panel(layout.panel(turned(take(rows, steps, 2))), layout.panel(rest), form));
    return std::pair(slice_update(x, solved, 1, panel * blocking.width), std::tuple());
  };
  return resized(for_each_step(blocking.panels, zeros_like(given), step, form.is_upper).first, size,
                 b.shape(-1));
}

}  // namespace sinter::frontend::dense::portable
