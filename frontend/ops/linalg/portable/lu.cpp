#include <limits>

#include "frontend/ops/linalg/portable/panels.h"
#include "frontend/ops/support/promotion.h"

// Rows are not moved until a stage ends. Each has a *rank* instead: where the exchanges so far
// would have put it. A row is open while its rank is beyond the present step.
namespace sinter::frontend::dense::portable {
namespace {

/// A panel whose lines are columns, or the matrices; and the rank of each row.
using Ranked = std::pair<Tensor, Tensor>;

/// Takes `count` steps, the first of which is number `first`. Also gives each step's pivot row.
std::pair<Ranked, Tensor> eliminate_panel(const Ranked& start, const Tensor& first,
                                          const Dim& count) {
  const auto step = [&](const Ranked& before, const Tensor& j) {
    const auto& [a, ranks] = before;
    const Tensor lines = numbers_along(a, line_axis);
    const Tensor own = as_dtype(j, i32);
    const Tensor k = as_dtype(first + j, i32);
    const Tensor column = entry(a, line_axis, j);
    // Padding must lose every tie, and so must not win by being NaN.
    const Tensor sizes = where(ranks >= k, where(isnan(column), 0, abs(column)), -1);
    const Tensor best = argmin(where(sizes == max(sizes, place_axis, keep_dims), ranks,
                                     std::numeric_limits<std::int32_t>::max()),
                               place_axis, keep_dims);
    const Tensor old_rank = take_along_axis(ranks, best, place_axis);
    const Tensor next_ranks = where(ranks == old_rank, k, where(ranks == k, old_rank, ranks));
    const Tensor pivot_row = take_along_axis(a, best, place_axis);
    const Tensor pivot = entry(pivot_row, line_axis, j);
    // Below a pivot of 0 there are only zeros.
    const Tensor factors = column / where(pivot == 0, 1, pivot);
    const Tensor reduced_rows =
        where(lines > own, a - factors * pivot_row, where(lines == own, factors, a));
    return std::pair(Ranked(where(next_ranks > k, reduced_rows, a), next_ranks), best);
  };
  return for_each_step(count, start, step);
}

/// [batch, 1, rows].
Tensor first_ranks(const Tensor& x) {
  return broadcast(as_dtype(iota(x.shape(1)), i32), {x.shape(0), 1, x.shape(1)});
}

Pivoted eliminate_at_once(const Tensor& x, const Dim& steps) {
  const PanelLayout layout(x);
  const auto [columns, ranks] =
      eliminate_panel({layout.panel(turned(x)), layout.panel(first_ranks(x))},
                      literal(ir::Scalar::of(0, i64)), steps)
          .first;
  const Tensor order = inverse_order(squeeze(layout.matrices(ranks), 1));
  return {rows_in(turned(layout.matrices(columns)), order), order};
}

struct Stage {
  Tensor lower;  ///< Its columns of L, with the rows as they were given.
  Tensor upper;  ///< Its rows of U.
  Tensor order;
};

/// Also gives what remains to be factorized.
std::pair<Stage, Tensor> eliminate_stage(const Tensor& x, const Blocking& blocking,
                                         const Dim& panels) {
  const auto step = [&](const Ranked& before, const Tensor& panel) {
    const Tensor& a = before.first;
    const PanelLayout layout;
    const auto [after, pivots] = eliminate_panel(
        {layout.panel(turned(take(a, blocking.steps_of(panel), 2))), layout.panel(before.second)},
        panel * blocking.width, blocking.width);
    const Tensor columns = layout.matrices(after.first);
    const Tensor ranks = layout.matrices(after.second);
    const Tensor chosen = turned(reshaped(pivots, {blocking.width, a.shape(0)}));
    // Within the panel this repeats the steps above, with the same roundings.
    const Tensor upper = layout.matrices(
        substitute_panel(layout.panel(take_along_axis(columns, expand_dims(chosen, 1), 2)),
                         layout.panel(rows_in(a, chosen)), {.unit_diagonal = true}));
    const Tensor end = as_dtype((panel + 1) * blocking.width, i32);
    const Tensor change = matmul(turned(where(ranks >= end, columns, 0)),
                                 where(numbers_along(upper, 2) >= end, upper, 0));
    return std::pair(Ranked(a - change, ranks), std::pair(columns, upper));
  };
  const auto [last, collected] = for_each_step(panels, Ranked(x, first_ranks(x)), step);
  const Dim steps = panels * blocking.width;
  const Tensor order = inverse_order(squeeze(last.second, 1));
  return {{turned(joined_panels(collected.first)), joined_panels(collected.second), order},
          rows_in(narrow(last.first, 2, steps, x.shape(2) - steps),
                  narrow(order, 1, steps, x.shape(1) - steps))};
}

Pivoted eliminate_in_stages(const Tensor& x, const Blocking& blocking) {
  std::vector<Stage> stages;
  Tensor rest = x;
  for (int stage = 0; stage < blocking.stages; ++stage)
    std::tie(stages.emplace_back(), rest) =
        eliminate_stage(rest, blocking, blocking.panels_in(stage));

  Tensor packed = zeros_like(x);
  Tensor order = squeeze(first_ranks(rest), 1);
  for (auto stage = stages.rbegin(); stage != stages.rend(); ++stage) {
    const Dim steps = stage->upper.shape(1);
    const Dim start = x.shape(1) - stage->order.shape(1);
    const Tensor later = narrow(stage->order, 1, steps, order.shape(1));
    order = slice_update(stage->order, take_along_axis(later, order, 1), 1, steps);
    const Tensor lower = rows_in(stage->lower, order);
    const Tensor top = where(numbers_along(stage->upper, 2) < numbers_along(stage->upper, 1),
                             resized(lower, steps, stage->upper.shape(2)), stage->upper);
    packed = with_block(with_block(packed, lower, start, start), top, start, start);
  }
  return {packed, order};
}

}  // namespace

Pivoted lu(const Tensor& x) {
  const Dim rows = x.shape(1);
  const Dim columns = x.shape(2);
  const Blocking blocking(min(rows, columns));
  const Dim extra = blocking.total() - min(rows, columns);
  const Tensor whole = bordered(x, {0, extra}, {0, extra});
  const Pivoted found = blocking.is_one_panel() ? eliminate_at_once(whole, blocking.width)
                                                : eliminate_in_stages(whole, blocking);
  return {block_of(found.packed, {0, rows}, {0, columns}), narrow(found.order, 1, 0, rows)};
}

}  // namespace sinter::frontend::dense::portable
