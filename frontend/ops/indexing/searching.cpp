#include <sinter/control_flow.h>
#include <sinter/ops.h>

#include <bit>

#include "frontend/core/context.h"
#include "frontend/ops/support/positions.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter {
namespace {

using namespace frontend;

/// In the order of `sort`.
Tensor comes_before(const Tensor& a, const Tensor& b) {
  return (a < b) | (isnan(b) & ~isnan(a));
}

enum class Nans : std::uint8_t { equal, distinct };

/// The positions of the rows of a matrix, by their first column, then their second, and so on.
Tensor row_order(const Tensor& rows) {
  const auto by_column = [](const Tensor& order, const Tensor& column) {
    return std::pair(take(order, argsort(take(column, order))), std::tuple());
  };
  return scan(by_column, arange(rows.shape(0), rows.device()), transpose(rows), {.reverse = true})
      .first;
}

UniqueAll distinct_slices(const Tensor& x, int axis, Nans nans) {
  const Tensor slices = moveaxis(stop_gradient(x), axis, 0);
  const Dim count = slices.shape(0);
  const Tensor rows =
      reshaped(slices, {count, axes_between(slices.shape(), 1, x.rank()).elements()});
  // Single values are sorted faster than their positions, which not every result needs.
  const bool are_single = x.rank() == 1;
  const Tensor order = rows.shape(1) == 1 ? argsort(flatten(rows)) : row_order(rows);
  const Tensor in_order = are_single ? sort(x) : take(rows, order, 0);
  // Outside a trace their count is read at once, and the results would then sort again.
  if (context.trace == nullptr)
    eval(are_single ? std::vector{in_order} : std::vector{in_order, order});
  const Tensor sorted = reshaped(stop_gradient(in_order), rows.shape());
  const Tensor previous = roll(sorted, 1, 0);
  const Tensor same = nans == Nans::equal ? (sorted == previous) | (isnan(sorted) & isnan(previous))
                                          : sorted == previous;
  const Tensor is_first = ~all(same, 1) | (iota(count) == 0);
  const Tensor starts = nonzero(is_first)[0];
  const Tensor firsts = take(order, starts);
  return {are_single ? take(in_order, starts) : take(x, firsts, axis), firsts,
          put(zeros_like(order), order, cumsum(is_first, 0) - 1, 0, Repeats::none),
          diff(starts, 1, 0, {.append = Operand(count)})};
}

}  // namespace

Tensor searchsorted(const Operand& sorted, const Operand& values, Side side) {
  const OpCall call("searchsorted", sorted);
  const int leading = sorted.rank() - 1;
  if (leading < 0 || (leading > 0 && (values.rank() != sorted.rank() ||
                                      axes_between(values.shape(), 0, leading) !=
                                          axes_between(sorted.shape(), 0, leading)))) {
    refuse("expected a sorted vector, or a row of values for each sorted row, got {} and {}",
           sorted.shape(), values.shape());
  }
  const DType dtype = result_dtype({sorted, values});
  const Dim length = sorted.shape(-1);
  const Tensor wanted = as_dtype(leading == 0 ? flatten(values) : Tensor(values), dtype);
  // With one more element, there is one to look at even if there are none.
  std::vector<PadWidth> widths(sorted.rank());
  widths.back().before = 1;
  const Tensor table = pad(as_dtype(sorted, dtype), widths);
  constexpr std::uint64_t longest = std::uint64_t{1} << 36;
  Tensor passed = zeros(wanted.shape(), {i64, table.device()});
  for (auto step = static_cast<std::int64_t>(
           std::bit_floor(std::min<std::uint64_t>(length.upper_bound(), longest)));
       step > 0; step /= 2) {
    const Tensor probe = minimum(passed + step, length);
    const Tensor found = take_along_axis(table, probe, -1);
    passed = where(side == Side::left ? comes_before(found, wanted) : ~comes_before(wanted, found),
                   probe, passed);
  }
  return reshaped(passed, values.shape());
}

Tensor isin(const Operand& x, const Operand& candidates) {
  const OpCall call("isin", x);
  const Tensor sorted = sort(flatten(candidates));
  const Tensor place = searchsorted(sorted, x);
  return (place < sorted.shape(0)) & (take(pad(sorted, {{0, 1}}), place) == x);
}

Tensor unique(const Operand& x) {
  const OpCall call("unique", x);
  return distinct_slices(flatten(x), 0, Nans::equal).values;
}

Tensor unique(const Operand& x, int axis) {
  const OpCall call("unique", x);
  return distinct_slices(x, resolve_axis(axis, x.shape()), Nans::equal).values;
}

UniqueAll unique_all(const Operand& x, int axis) {
  const OpCall call("unique_all", x);
  return distinct_slices(x, resolve_axis(axis, x.shape()), Nans::distinct);
}

UniqueAll unique_all(const Operand& x) {
  const OpCall call("unique_all", x);
  UniqueAll found = distinct_slices(flatten(x), 0, Nans::distinct);
  found.inverse_indices = reshaped(found.inverse_indices, x.shape());
  return found;
}

Tensor unique_values(const Operand& x) {
  const OpCall call("unique_values", x);
  return unique_all(x).values;
}

UniqueCounts unique_counts(const Operand& x) {
  const OpCall call("unique_counts", x);
  const UniqueAll found = unique_all(x);
  return {found.values, found.counts};
}

UniqueInverse unique_inverse(const Operand& x) {
  const OpCall call("unique_inverse", x);
  const UniqueAll found = unique_all(x);
  return {found.values, found.inverse_indices};
}

}  // namespace sinter
