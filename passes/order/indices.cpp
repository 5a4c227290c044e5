#include "passes/order/indices.h"

#include "graph/types/symbolic.h"
#include "passes/constants.h"
#include "passes/simplify/simplifier.h"

namespace sinter::passes {

using ir::Op;

bool is_one_value(const ir::Graph& graph, ir::NodeId id) {
  return graph[unrepeated(graph, id)].type.shape.elements() == 1;
}

Formula without_repeats(const Formula& indices, int axis) {
  const Formula source(indices.builder(), unrepeated(indices.builder().graph(), indices.id()));
  const Shape own = with_rank(source.shape(), indices.shape().rank());
  return source.reshape(own).broadcast(with_extent(own, axis, indices.shape()[axis]));
}

Formula resolved(const Formula& indices, int axis, const Dim& extent) {
  Builder& builder = indices.builder();
  return Formula(builder, builder.positions(with_extent(indices.shape(), axis, extent), axis))
      .gather(axis, indices);
}

SortedIndices SortedIndices::of(const Formula& indices, int axis, const Dim& extent) {
  const Formula lines = indices.swap_last(axis);
  const int last = lines.last_axis();
  const Dim count = lines.length();
  const Formula own = lines.positions(last);
  // One word holds both an index and its position.
  const bool fits_32_bits = bound_or(extent, Dim::unbounded) <=
                            UINT32_MAX / std::max<std::int64_t>(bound_or(count, Dim::unbounded), 1);
  const Formula words =
      (lines * count + own).cast(fits_32_bits ? u32 : u64).then(Op::sort, {}, ir::SortAttributes{});
  const Formula values = (words / count).cast(i64);
  const Formula previous = values.pad(last, 1, 0, ir::Scalar::of(-1)).slice(last, 0, count);
  const DType narrow = ir::known_at_most(count, INT32_MAX) ? i32 : i64;
  return {values, words.cast(i64) - values * count,
          own.cast(narrow)
              .unless(values.equals(previous), 0)
              .then(Op::cumulative, {}, ir::CumulativeAttributes{ir::Reduction::max, last})
              .cast(i64)};
}

}  // namespace sinter::passes
