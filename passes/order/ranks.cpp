#include "passes/order/ranks.h"

#include <algorithm>
#include <bit>

#include "graph/infer_type.h"
#include "graph/types/symbolic.h"
#include "passes/order/indices.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

/// The counts for all that is sought fit in a GPU's shared memory.
constexpr int table_bits = 13;

int bits_below(std::int64_t limit) {
  return std::bit_width(static_cast<std::uint64_t>(limit - 1));
}

bool is_worthwhile(const Shape& row, const Shape& sought) {
  constexpr std::int64_t least_elements = 1 << 21;
  constexpr int most_in_a_row = 4;
  constexpr int most_sought = 8;
  return row.rank() < ir::max_rank && ir::known_at_most(sought.elements(), most_sought) &&
         ir::known_at_most(sought[sought.size() - 1], most_in_a_row) &&
         bound_or(row.elements(), least_elements) >= least_elements;
}

/// Where the elements of `x` are that a sort would put at `ranks`. Each is its key above its
/// position, so that no two are equal. A round counts the next digit of those that begin as the one
/// sought does.
Formula positions_of(const Formula& x, bool descending, const Formula& ranks) {
  const int axis = x.last_axis();
  const int position_bits = bits_below(bound_or(x.length(), std::int64_t{1} << 32));
  const int digit_bits = table_bits - bits_below(ranks.shape().elements().upper_bound());
  const Formula keys = (descending ? ~rising_keys(x) : rising_keys(x)) ^ ir::Scalar::lowest(i32);
  const Formula words = (keys.cast(u32).cast(u64) << position_bits | x.positions(axis).cast(u64))
                            .divide_axis(axis, 1, x.length());

  Formula rank = ranks.divide_axis(axis, ranks.length(), 1).cast(u32);
  Formula found = words.like(0).broadcast(rank.shape());
  const Shape terms = with_extent(rank.shape(), axis + 1, x.length());
  for (int unknown = 32 + position_bits; unknown > 0;) {
    const int bits = std::min(digit_bits, unknown);
    const Formula is_candidate = (words >> unknown).equals(found);
    unknown -= bits;
    const Formula counts =
        rank.like(0)
            .broadcast(with_extent(terms, axis + 1, 1 << bits))
            .then(Op::scatter,
                  {((words >> unknown).cast(u32) & ((1 << bits) - 1)).broadcast(terms),
                   is_candidate.cast(u32)},
                  ir::ScatterAttributes{axis + 1, true});
    const Formula is_passed =
        ~(counts.then(Op::cumulative, {}, ir::CumulativeAttributes{.axis = axis + 1}) > rank);
    const auto total = [&](const Formula& each) {
      return each.reduce(ir::Reduction::sum, axis + 1).reshape(found.shape());
    };
    rank = rank - total(counts * is_passed.cast(u32));
    found = found << bits | total(is_passed.cast(u32)).cast(u64);
  }
  return (found.cast(i64) & ((std::int64_t{1} << position_bits) - 1)).reshape(ranks.shape());
}

}  // namespace

ir::Graph select_ranks(ir::Graph graph) {
  if (std::ranges::count(graph.nodes, Op::sort, &ir::Node::op) == 0) return graph;
  std::vector<int> uses(graph.size());
  for (const ir::Node& node : graph.nodes) {
    for (const NodeId operand : node.operands) ++uses[operand];
  }
  for (const ir::Output& output : graph.outputs) ++uses[output.node];
  return rewrite_with_names(
      graph, [&](Builder& builder, NodeId id, std::span<const NodeId> renamed) {
        const ir::Node& node = graph[id];
        if (node.op != Op::gather || graph[node.operands[0]].op != Op::sort ||
            uses[node.operands[0]] != 1)
          return ir::no_node;
        const ir::Node& sort = graph[node.operands[0]];
        const Formula x(builder, renamed[sort.operands[0]]);
        const int axis = x.last_axis();
        if (node.get<ir::AxisAttributes>().axis != axis || size_of(x.dtype()) > 4 ||
            !is_worthwhile(x.shape(), node.type.shape))
          return ir::no_node;
        const auto& how = sort.get<ir::SortAttributes>();
        const Formula ranks =
            resolved({builder, renamed[node.operands[1]]}, axis, sort.type.shape[axis]);
        const Formula positions = positions_of(x, how.descending, ranks);
        return (how.positions ? positions : x.gather(axis, positions)).id();
      });
}

}  // namespace sinter::passes
