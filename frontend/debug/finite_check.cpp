#include "frontend/debug/finite_check.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "frontend/viewer/labels.h"
#include "graph/support/fail.h"
#include "passes/rewriter.h"
#include "targets/target.h"

namespace sinter::debug {
namespace {

using ir::NodeId;
using ir::Op;

bool is_same_call(const ir::Origin& a, const ir::Origin& b) {
  return a.location.line == b.location.line && std::strcmp(a.function, b.function) == 0 &&
         std::strcmp(a.scope, b.scope) == 0 && std::strcmp(a.location.file, b.location.file) == 0;
}

/// It has only values that its operands have.
bool only_moves(const ir::Node& node) {
  return ir::is_view(node.op) || node.op == Op::literal;
}

/// The floats that an input holds, or that leave the call which computes them.
std::vector<NodeId> choose_counted(const ir::Graph& graph) {
  std::vector<bool> leaves(graph.size());
  std::vector<bool> is_needed(graph.size());
  for (const ir::Output& output : graph.outputs)
    leaves[output.node] = is_needed[output.node] = true;
  std::vector<NodeId> counted;
  for (NodeId id = graph.size(); id-- > 0;) {
    const ir::Node& node = graph[id];
    if (!is_needed[id] && node.op != Op::size) continue;
    for (const NodeId operand : node.operands) {
      is_needed[operand] = true;
      leaves[operand] = leaves[operand] || (leaves[id] && only_moves(node)) ||
                        !is_same_call(node.origin, graph[operand].origin);
    }
    if (ir::is_inexact(node.type.dtype) && !ir::is_control(node.op) && !only_moves(node) &&
        (leaves[id] || node.op == Op::input)) {
      counted.push_back(id);
    }
  }
  return {counted.rbegin(), counted.rend()};
}

void add_counts(ir::Graph& graph, NodeId id) {
  const ir::Origin origin = graph[id].origin;
  passes::Builder builder(graph, origin);
  std::vector<int> axes(builder.type(id).shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  const auto is_nan = [&](NodeId x) { return builder.add(Op::not_equal, {x, x}); };
  const auto is_infinite = [&](NodeId x) {
    const NodeId infinity = builder.full(builder.type(x), std::numeric_limits<double>::infinity());
    return builder.add(Op::equal, {builder.add(Op::abs, {x}), infinity});
  };
  const auto in_any_part = [&](const auto& holds) {
    if (!is_complex(builder.dtype(id))) return holds(id);
    return builder.add(Op::bitwise_or,
                       {holds(builder.add(Op::real, {id})), holds(builder.add(Op::imag, {id}))});
  };
  for (const NodeId flags : {in_any_part(is_nan), in_any_part(is_infinite)}) {
    const NodeId ones = builder.cast(flags, i64);
    graph.add_output("", axes.empty() ? ones : builder.reduce(ir::Reduction::sum, ones, axes));
  }
}

/// What was found in a value. One that is not counted has what its operands have.
struct Found {
  /// The input that brought a NaN, if one did.
  NodeId nan_input = ir::no_node;
  bool has_infinity = false;
};

}  // namespace

FiniteCheck::FiniteCheck(const ir::Graph& graph)
    : graph_(graph), counting_(graph), counted_(choose_counted(graph)) {
  for (const NodeId id : counted_) add_counts(counting_, id);
}

void FiniteCheck::raise(Device device, std::span<const ir::StoragePtr> counts,
                        const ir::Bindings& bindings) const {
  const auto read = [&](std::size_t position) {
    std::int64_t count = 0;
    targets::target_for(device).download(*counts[position],
                                         std::as_writable_bytes(std::span(&count, 1)));
    return count;
  };
  std::vector<Found> found(graph_.size());
  std::size_t next = 0;
  for (NodeId id = 0; id < graph_.size(); ++id) {
    const ir::Node& node = graph_[id];
    Found& own = found[id];
    if (node.op == Op::literal)
      own.has_infinity = std::isinf(node.get<ir::LiteralAttributes>().value.to_double());
    for (const NodeId operand : node.operands) {
      if (!ir::is_inexact(graph_[operand].type.dtype) && !ir::is_control(graph_[operand].op))
        continue;
      own.has_infinity = own.has_infinity || found[operand].has_infinity;
      own.nan_input = std::min(own.nan_input, found[operand].nan_input);
    }
    if (next == counted_.size() || counted_[next] != id) continue;
    const std::int64_t nans = read(2 * next);
    const std::int64_t infinities = read(2 * next + 1);
    ++next;

    if (node.op != Op::input && (nans > 0 || (infinities > 0 && !own.has_infinity))) {
      const Shape shape = ir::has_found_symbol(node.type.shape)
                              ? node.type.shape
                              : bindings.evaluate(node.type.shape);
      const std::string cause =
          nans == 0 ? ""
          : own.nan_input != ir::no_node
              ? text("; it reads a NaN from {}", viewer::input_name(graph_, graph_[own.nan_input]))
          : own.has_infinity ? "; it reads an infinity"
                             : "";
      fail("check_finite: {} gives {} in {} of the {} elements of {}{}", ir::describe(node),
           nans > 0 ? "NaN" : "an infinity", nans > 0 ? nans : infinities, shape.elements(),
           ir::TensorType{node.type.dtype, shape}, cause);
    }
    own = {nans > 0 ? id : ir::no_node, infinities > 0};
  }
}

}  // namespace sinter::debug
