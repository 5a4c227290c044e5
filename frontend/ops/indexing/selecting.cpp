#include <sinter/ops.h>
#include <limits>

#include "frontend/core/found_sizes.h"
#include "frontend/ops/support/positions.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "graph/types/dtype.h"

namespace sinter {
namespace {

using namespace frontend;

/// Positions take half the memory where they and `spare` more fit in i32.
DType dtype_for_positions(const Dim& count, const Dim& spare) {
  return (count + spare).upper_bound() <= std::numeric_limits<std::int32_t>::max() ? i32 : i64;
}

Tensor running(ir::Reduction kind, const Tensor& vector) {
  return record(ir::Op::cumulative, {vector}, ir::CumulativeAttributes{kind});
}

/// `size` zeros, with each position of the vector `is_wanted` that holds written at its entry of
/// `places`, which differ.
Tensor positions_at(const Tensor& is_wanted, const Tensor& places, const Dim& size, DType dtype) {
  const Tensor own = as_dtype(iota(is_wanted.shape(0)), dtype);
  // What is not wanted goes to a place of its own past the end, so all writes are independent.
  const Tensor all = where(is_wanted & (places < size), as_dtype(places, dtype), own + size);
  const Tensor room = zeros({size + own.shape(0)}, {dtype, is_wanted.device()});
  return narrow(put(room, all, own, 0, Repeats::none), 0, 0, size);
}

/// Where the vector `flags` holds: the first `size` positions, and then zeros.
Tensor positions_of(const Tensor& all_flags, const Dim& size) {
  // A run that finds none need not look for them.
  const Tensor flags = ir::has_found_symbol(size)
                           ? narrow(all_flags, 0, 0, all_flags.shape(0) * min(size, 1))
                           : all_flags;
  const DType dtype = dtype_for_positions(flags.shape(0), size);
  const Tensor rank = running(ir::Reduction::sum, as_dtype(flags, dtype)) - 1;
  return as_dtype(positions_at(flags, rank, size, dtype), i64);
}

void check_mask(const Tensor& mask) {
  if (mask.dtype() != boolean) refuse("expected a boolean mask, got {}", type_of(mask));
}

Tensor counts_for(const Tensor& x, const Tensor& counts, int axis) {
  return broadcast(as_dtype(integer_indices(counts), i64), {x.shape(resolve_axis(axis, x.shape()))},
                   "a tensor of counts");
}

}  // namespace

Dim to_dim(const Operand& value, const ToDimOptions& options) {
  const OpCall call("to_dim", value);
  if (!is_integer(value.dtype()) || value.elements() != 1)
    refuse("expected one integer, got {}", type_of(value));
  const Dim size = read_extent(reshaped(value, {}), options.most, options.name);
  if (size.upper_bound() < 0 || size.lower_bound() > options.most.upper_bound()) {
    refuse("expected a size of 0 or more{}, got {}",
           options.most == Dim::unbounded ? "" : text(", and at most {}", options.most), size);
  }
  return size;
}

Tensor arange(const Operand& start, const Tensor& stop, const Operand& step) {
  const OpCall call("arange", start);
  if (start.rank() != 0 || stop.rank() != 0 || step.rank() != 0) {
    refuse("expected bounds and a step of rank 0, got {}, {} and {}", start.shape(), stop.shape(),
           step.shape());
  }
  const DType dtype = result_dtype({start, stop, step});
  const DType wide = is_floating(dtype) ? ir::compute_dtype(dtype) : i64;
  const Tensor first = as_dtype(start, wide);
  const Tensor stride = as_dtype(step, wide);
  const Tensor span = as_dtype(stop, wide) - first;
  const Tensor steps = is_floating(wide) ? ceil(span / stride) : -floor_divide(-span, stride);
  // A step of 0 leads nowhere, and its count is refused.
  const Dim count = to_dim(where(stride == 0, -1, maximum(as_dtype(steps, i64), 0)));
  return as_dtype(first + as_dtype(iota(count), wide) * stride, dtype);
}

Tensor arange(const Tensor& stop, SourceLocation location) {
  const OpCall call("arange", location);
  return arange(Operand(0), stop);
}

Tensor count_nonzero(const Operand& x, const Axes& axes, KeepDims keep) {
  const OpCall call("count_nonzero", x);
  return sum(as_dtype(x, boolean), axes, keep);
}

std::vector<Tensor> nonzero(const Operand& x, const Dim& size) {
  const OpCall call("nonzero", x);
  if (x.rank() == 0) refuse("expected at least one axis, got {}", x.shape());
  const Tensor flat = positions_of(flatten(as_dtype(x, boolean)), size);
  std::vector<Tensor> positions;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim stride = axes_between(x.shape(), axis + 1, x.rank()).elements();
    positions.push_back(axis == 0 ? trunc_divide(flat, stride)
                                  : fmod(trunc_divide(flat, stride), x.shape(axis)));
  }
  return positions;
}

std::vector<Tensor> nonzero(const Operand& x) {
  const OpCall call("nonzero", x);
  return nonzero(x, read_extent(count_nonzero(x), x.elements()));
}

Tensor argwhere(const Operand& x, const Dim& size) {
  const OpCall call("argwhere", x);
  return x.rank() == 0 ? zeros({size, 0}, {i64, x.device()}) : stack(nonzero(x, size), 1);
}

Tensor argwhere(const Operand& x) {
  const OpCall call("argwhere", x);
  return argwhere(x, read_extent(count_nonzero(x), x.elements()));
}

Tensor masked_select(const Operand& x, const Operand& mask) {
  const OpCall call("masked_select", x);
  check_mask(mask);
  const std::vector<Tensor> both = broadcast_arrays({x, mask});
  return compress(flatten(both[1]), both[0]);
}

Tensor masked_scatter(const Operand& x, const Operand& mask, const Operand& source) {
  const OpCall call("masked_scatter", x);
  check_mask(mask);
  const Tensor flags = flatten(broadcast(mask, x.shape(), "a mask"));
  const Tensor supply = pad(flatten(as_dtype(source, x.dtype())), {{1, 0}});
  return reshaped(where(flags, take(supply, where(flags, cumsum(flags, 0), 0), 0), flatten(x)),
                  x.shape());
}

Tensor compress(const Operand& condition, const Operand& x, int axis) {
  const OpCall call("compress", condition);
  if (condition.rank() != 1)
    refuse("expected a vector as the condition, got {}", condition.shape());
  return take(x, nonzero(condition)[0], axis);
}

Tensor compress(const Operand& condition, const Operand& x) {
  return compress(condition, flatten(x), 0);
}

Tensor repeat(const Operand& x, const Tensor& counts, int axis, const Dim& total) {
  const OpCall call("repeat", x);
  const Tensor each = counts_for(x, counts, axis);
  const Dim count = each.shape(0);
  const Tensor filled = maximum(each, 0);
  const Tensor firsts =
      positions_at(each > 0, cumsum(filled, 0) - filled, total, dtype_for_positions(count, total));
  // A total beyond the counts' sum is a bad index.
  const Tensor owners =
      where(iota(total) < sum(filled), as_dtype(running(ir::Reduction::max, firsts), i64), count);
  return take(x, owners + zeros_provided(all(each >= 0)), axis);
}

Tensor repeat(const Operand& x, const Tensor& counts, int axis) {
  const OpCall call("repeat", x);
  const Tensor each = counts_for(x, counts, axis);
  const Dim total = read_extent(where(all(each >= 0), sum(each), -1));
  if (total == -1) refuse("expected counts of 0 or more");
  return repeat(x, each, axis, total);
}

Tensor bincount(const Operand& x, const BincountOptions& options) {
  const OpCall call("bincount", x);
  if (x.rank() != 1) refuse("expected a vector, got {}", x.shape());
  const Tensor values = integer_indices(x);
  const Tensor weights =
      options.weights.is_defined() ? accumulable(options.weights) : literal(ir::Scalar::of(1, i64));
  const Dim length =
      options.length
          ? *options.length
          : read_extent(max(pad(as_dtype(values, i64), {{1, 0}}, options.min_length - 1)) + 1);
  return scatter_add(zeros({length}, {weights.dtype(), x.device()}), without_wrapping(values),
                     weights, 0);
}

}  // namespace sinter
