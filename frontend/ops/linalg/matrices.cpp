#include "frontend/ops/linalg/matrices.h"

#include "frontend/ops/support/promotion.h"
#include "graph/types/symbolic.h"

namespace sinter::frontend::dense {
namespace {

ir::SliceAttributes region_of(const Tensor& x, const Span& rows, const Span& columns) {
  ir::SliceAttributes region = whole_region(x.shape());
  for (int axis = x.rank() - 2; const Span& span : {rows, columns}) {
    region.starts[axis] = span.start;
    region.shape[axis++] = span.end - span.start;
  }
  return region;
}

}  // namespace

Tensor block_of(const Tensor& x, const Span& rows, const Span& columns) {
  return sliced(x, region_of(x, rows, columns));
}

Tensor with_block(const Tensor& x, const Tensor& block, const Dim& row, const Dim& column) {
  return record(ir::Op::slice_update, {x, block},
                region_of(x, {row, row + block.shape(-2)}, {column, column + block.shape(-1)}));
}

Tensor bordered(const Tensor& x, const PadWidth& rows, const PadWidth& columns) {
  std::vector<PadWidth> widths(x.rank() - 2);
  widths.insert(widths.end(), {rows, columns});
  return pad(x, widths);
}

Tensor resized(const Tensor& x, const Dim& rows, const Dim& columns) {
  const auto lack = [](const Dim& extent, const Dim& wanted) {
    return PadWidth{0, ir::known_at_most(wanted, extent) ? 0 : max(wanted - extent, 0)};
  };
  return block_of(bordered(x, lack(x.shape(-2), rows), lack(x.shape(-1), columns)), {0, rows},
                  {0, columns});
}

Tensor inverse_order(const Tensor& order) {
  const Tensor numbers = broadcast(as_dtype(iota(order.shape(-1)), order.dtype()), order.shape());
  return record(ir::Op::scatter, {zeros_like(order), order, numbers},
                ir::ScatterAttributes{.axis = order.rank() - 1, .unique = true});
}

}  // namespace sinter::frontend::dense
