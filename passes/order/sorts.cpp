#include "passes/order/sorts.h"

#include <algorithm>
#include <unordered_set>

#include "graph/infer_type.h"
#include "graph/types/dtype.h"
#include "passes/order/formula.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

Formula in_whole_words(const Formula& x) {
  if (size_of(x.dtype()) >= 4) return x;
  return x.cast(is_floating(x.dtype()) ? f32 : i32);
}

/// The length of the chunks by which `count` of `x` are selected, or 0 if sorting is no slower.
Dim chunk_for_selection(const Formula& x, const Dim& count) {
  constexpr std::int64_t assumed_length = 1 << 15;
  constexpr std::int64_t least_length = 1024;
  // The further kernels take as long as sorting so many.
  constexpr std::int64_t least_elements = 8192;
  const std::int64_t length = bound_or(x.length(), assumed_length);
  const std::int64_t wanted = std::max<std::int64_t>(ir::estimate(count), 1);
  // The chunks and the candidates should be about equally many.
  std::int64_t chunk = 16;
  while (chunk < 1024 && 2 * chunk * chunk < length / wanted) chunk *= 2;
  const bool pays = count != x.length() && length >= least_length &&
                    bound_or(x.shape().elements(), assumed_length) >= least_elements &&
                    wanted <= length / chunk / 2;
  if (!pays || x.shape().rank() >= ir::max_rank) return 0;
  // A size has no square root, so a line stands in for it.
  return x.length().is_constant() ? chunk : 16 * min(x.length() / (512 * max(count, 1)) + 1, 16);
}

Formula sorted_positions(const Formula& x, bool descending, const Dim& count) {
  if (size_of(x.dtype()) < 8)
    return in_whole_words(x).then(Op::sort, {}, ir::SortAttributes{descending, true, count});
  const int axis = x.last_axis();
  const Formula keys = rising_keys(x);
  const Formula by_low_half = sorted_positions(keys.cast(u32), descending, x.length());
  const Formula high_halves = (keys.gather(axis, by_low_half) >> 32).cast(i32);
  return by_low_half.gather(axis, sorted_positions(high_halves, descending, count));
}

/// The first `count` lie in the `count` chunks whose own first elements come first.
Formula first_positions(const Formula& x, bool descending, const Dim& count) {
  const Dim chunk = chunk_for_selection(x, count);
  if (chunk == 0) return sorted_positions(x, descending, count);
  const int axis = x.last_axis();
  const Dim chunks = ir::ceil_divide(x.length(), chunk);
  const Dim taken = min(count, chunks);
  const Formula keys = descending ? ~rising_keys(x) : rising_keys(x);
  const Formula divided =
      keys.pad(axis, 0, chunks * chunk - x.length(), ir::Scalar::highest(keys.dtype()))
          .divide_axis(axis, chunks, chunk);
  // Without a constant length, nothing says when to stop.
  const auto first_of =
      x.length().is_constant() && count.is_constant() ? first_positions : sorted_positions;
  // They go back into the order of the row, which settles ties.
  const Formula chosen = first_of(divided.reduce(ir::Reduction::min, axis + 1), false, taken)
                             .cast(u32)
                             .then(Op::sort, {}, ir::SortAttributes{})
                             .cast(i64);
  const Formula candidates = divided.gather(axis, chosen.divide_axis(axis, taken, 1))
                                 .reshape(with_extent(x.shape(), axis, taken * chunk));
  const Formula among = first_of(candidates, false, count);
  const Formula number = among / chunk;
  return among + (chosen.gather(axis, number) - number) * chunk;
}

/// For each sort, how much of a row its users read.
std::vector<Dim> lengths_in_use(const ir::Graph& graph) {
  std::vector<Dim> lengths(graph.size());
  const auto use = [&](NodeId id, const ir::Node* user) {
    if (graph[id].op != Op::sort) return;
    const int axis = graph[id].type.shape.rank() - 1;
    Dim end = graph[id].type.shape[axis];
    if (user != nullptr && user->op == Op::slice) {
      const auto& part = user->get<ir::SliceAttributes>();
      if (part.steps[axis] == 1) end = min(end, part.starts[axis] + part.shape[axis]);
    }
    lengths[id] = max(lengths[id], end);
  };
  for (const ir::Node& node : graph.nodes) {
    for (const NodeId operand : node.operands) use(operand, &node);
  }
  for (const ir::Output& output : graph.outputs) use(output.node, nullptr);
  return lengths;
}

}  // namespace

ir::Graph lower_sorts(ir::Graph graph) {
  if (std::ranges::count(graph.nodes, Op::sort, &ir::Node::op) == 0) return graph;
  const std::vector<Dim> lengths = lengths_in_use(graph);
  const auto count_of = [&](NodeId id) {
    const Dim& whole = graph[id].type.shape[graph[id].type.shape.size() - 1];
    return lengths[id].is_constant() ? lengths[id] : whole;
  };
  const auto order_of = [&](NodeId id) {
    return hash_of(graph[id].operands[0], graph[id].get<ir::SortAttributes>().descending,
                   count_of(id));
  };
  std::unordered_set<Hash> have_positions;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].op == Op::sort && graph[id].get<ir::SortAttributes>().positions)
      have_positions.insert(order_of(id));
  }
  return rewrite_with_names(
      graph, [&](Builder& builder, NodeId id, std::span<const NodeId> renamed) {
        if (graph[id].op != Op::sort) return ir::no_node;
        const auto& how = graph[id].get<ir::SortAttributes>();
        const Formula x(builder, renamed[graph[id].operands[0]]);
        const Dim count = count_of(id);
        if (how.positions) return first_positions(x, how.descending, count).id();
        if (have_positions.contains(order_of(id)) || chunk_for_selection(x, count) != 0)
          return x.gather(x.last_axis(), first_positions(x, how.descending, count)).id();
        return in_whole_words(x)
            .then(Op::sort, {}, ir::SortAttributes{how.descending, false, count})
            .cast(x.dtype())
            .id();
      });
}

}  // namespace sinter::passes
