#include "passes/fusion/attention.h"

#include <numeric>
#include <set>
#include <unordered_map>

#include "passes/bodies.h"
#include "passes/fusion/exchanges.h"
#include "passes/fusion/kernel_analysis.h"
#include "passes/remove_dead_code.h"
#include "passes/softmax.h"

namespace sinter::passes {
namespace {

using ir::no_node;
using ir::NodeId;
using ir::Op;

constexpr double hidden = -std::numeric_limits<double>::infinity();

std::optional<Softmax> match_in_f32(const ir::Graph& graph, NodeId id) {
  return graph[id].type.dtype == f32 ? match_softmax(graph, id, Casts::refuse) : std::nullopt;
}

ir::Body softmax_body(const ir::TensorType& type, bool allows_blind_rows,
                      const ir::Origin& origin) {
  BodyBuilder body(origin);
  const int last = type.shape.rank() - 1;
  Shape column = type.shape;
  column[last] = 1;
  const auto over_rows = [&](ir::Reduction kind, NodeId terms) {
    return body.reshape(body.reduce(kind, terms, {last}), column);
  };
  const NodeId scores = body.input(type);
  const NodeId peak = over_rows(ir::Reduction::max, scores);
  const auto spread = [&](NodeId value, double stand_in) {
    if (allows_blind_rows) {
      const NodeId is_blind = body.add(Op::equal, {peak, body.full({f32, column}, hidden)});
      value = body.add(Op::select, {is_blind, body.full({f32, column}, stand_in), value});
    }
    return body.broadcast(value, type.shape);
  };
  const NodeId exponentials =
      body.add(Op::exp, {body.add(Op::subtract, {scores, spread(peak, 0)})});
  return body.finish({body.add(
      Op::divide, {exponentials, spread(over_rows(ir::Reduction::sum, exponentials), 1)})});
}

std::optional<Softmax> softmax_in(const ir::Node& call) {
  if (call.op != Op::checkpoint) return std::nullopt;
  const ir::Graph& body = *call.get<ir::CheckpointAttributes>().body;
  if (body.inputs.size() != 1 || body.outputs.size() != 1) return std::nullopt;
  const std::optional<Softmax> softmax = match_in_f32(body, body.outputs[0].node);
  return softmax && softmax->scores == body.inputs[0].node ? softmax : std::nullopt;
}

/// Whether `address` goes through `axes` in row-major order.
bool is_dense(const LoweredGroup& group, const Address& address, const std::vector<int>& axes) {
  if (address.offset != none || address.is_computed()) return false;
  Dim stride = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (group.dim(*axis) != 1 && group.stride_along(address, *axis) != stride) return false;
    stride = stride * group.dim(*axis);
  }
  return true;
}

/// `first` does nothing but write the scores, and `second` reads the weights as its left operand
/// only.
bool can_join(const LoweredGroup& first, const LoweredGroup& second, const Shape& shape,
              NodeId weights) {
  const Kernel& before = first.kernel;
  const Kernel& after = second.kernel;
  if (find_dot(before) == none || find_dot(after) == none || before.stores.size() != 1)
    return false;
  const int rows = before.outer_axes - 2;
  const int depth = after.outer_axes;
  if (before[find_dot(before)].dtype != f32 || first.dim(rows) != second.dim(depth - 2) ||
      first.dim(rows + 1) != second.dim(depth) || second.dim(depth) != shape[shape.size() - 1] ||
      first.points(0, rows) != second.points(0, depth - 2)) {
    return false;
  }
  const auto reads_weights = [&](const Instruction& step) {
    return step.kind == Instruction::Kind::load && second.buffers[step.argument].node == weights;
  };
  const Instruction& left = after[after[find_dot(after)].operands[0]];
  if (!left.is_plain_load() || !reads_weights(left) ||
      std::ranges::count_if(after.instructions, reads_weights) != 1)
    return false;
  std::vector<int> written(before.outer_axes);
  std::iota(written.begin(), written.end(), 0);
  std::vector<int> read(depth);
  std::iota(read.begin(), read.end(), 0);
  read.back() = depth;
  return is_dense(first, before.stores[0].address, written) && is_dense(second, left.address, read);
}

void join(FusedGroup& first, FusedGroup& call, FusedGroup& second) {
  const NodeId weights = call.writes()[0];
  std::set<NodeId> reads;
  std::set<NodeId> nodes;
  for (const FusedGroup* part : {&first, &call, &second}) {
    nodes.insert(part->lowered.nodes.begin(), part->lowered.nodes.end());
    for (const NodeId read : part->reads()) {
      if (part != &call && read != weights) reads.insert(read);
    }
  }
  FusedGroup whole{.lowered = {.nodes = {nodes.begin(), nodes.end()}},
                   .opaque = FusedGroup::Opaque{call.opaque->node, {reads.begin(), reads.end()}}};
  for (const NodeId read : reads) whole.lowered.buffers.push_back({.node = read, .is_read = true});
  for (const NodeId result : second.writes())
    whole.lowered.buffers.push_back({.node = result, .is_written = true});
  whole.opaque->products = {std::move(first.lowered), std::move(second.lowered)};
  second = std::move(whole);
}

}  // namespace

ir::Graph isolate_softmaxes(const ir::Graph& graph) {
  std::vector<int> uses(graph.size());
  std::vector<NodeId> user(graph.size(), no_node);
  // Whether a node is a matrix product, or is computed from one element by element.
  std::vector<bool> follows_product(graph.size());
  for (const ir::Output& output : graph.outputs) uses[output.node] += 2;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    follows_product[id] = node.op == Op::matmul;
    for (const NodeId operand : node.operands) {
      ++uses[operand];
      user[operand] = id;
      if (ir::is_elementwise(node.op) || node.op == Op::reshape)
        follows_product[id] = follows_product[id] || follows_product[operand];
    }
  }
  const auto feeds_product = [&](NodeId id) {
    while (uses[id] == 1 && graph[user[id]].op == Op::reshape) id = user[id];
    return uses[id] == 1 && graph[user[id]].op == Op::matmul && graph[user[id]].operands[0] == id;
  };
  return remove_dead_code(
      rewrite(graph, [&](Builder& builder, const ir::Node& node, std::span<const NodeId> operands) {
        const auto id = static_cast<NodeId>(&node - graph.nodes.data());
        const std::optional<Softmax> softmax = match_in_f32(graph, id);
        if (!softmax || !follows_product[softmax->scores] || uses[softmax->scores] != 2 ||
            uses[softmax->exponentials] != 2 || !feeds_product(id))
          return no_node;
        const ir::Graph& made = builder.graph();
        const NodeId scores = made[made[operands[0]].operands[0]].operands[0];
        return add_control(
            builder, Op::checkpoint, {scores},
            ir::CheckpointAttributes{
                softmax_body(node.type, softmax->allows_blind_rows, node.origin), true})[0];
      }));
}

void join_attention(const ir::Graph& graph, Fusion& fusion) {
  std::vector<FusedGroup>& groups = fusion.groups;
  std::unordered_map<NodeId, int> writer;
  std::unordered_map<NodeId, std::vector<int>> readers;
  for (int number = 0; number < std::ssize(groups); ++number) {
    for (const NodeId node : groups[number].writes()) writer[node] = number;
    for (const NodeId node : groups[number].reads()) readers[node].push_back(number);
  }
  const std::set outputs(fusion.outputs.begin(), fusion.outputs.end());
  const auto is_private = [&](NodeId node) {
    return readers[node].size() == 1 && !outputs.contains(node);
  };
  std::vector<int> moved_to(groups.size(), none);
  for (int number = 0; number < std::ssize(groups); ++number) {
    FusedGroup& call = groups[number];
    if (!call.opaque || !call.opaque->products.empty() || !softmax_in(graph[call.opaque->node]))
      continue;
    const NodeId scores = call.opaque->operands[0];
    const NodeId weights = call.writes()[0];
    if (!writer.contains(scores) || !is_private(scores) || !is_private(weights)) continue;
    const int first = writer[scores];
    const int second = readers[weights][0];
    if (!can_join(groups[first].lowered, groups[second].lowered, graph[weights].type.shape,
                  weights))
      continue;
    join(groups[first], call, groups[second]);
    moved_to[first] = moved_to[number] = second;
  }

  std::vector<FusedGroup> kept;
  std::vector<int> place(groups.size());
  for (std::size_t number = 0; number < groups.size(); ++number) {
    place[number] = static_cast<int>(kept.size());
    if (moved_to[number] == none) kept.push_back(std::move(groups[number]));
  }
  groups = std::move(kept);
  place_waits(graph, groups);
  for (RefusedMerge& refusal : fusion.refusals) {
    for (int* group : {&refusal.first_group, &refusal.second_group})
      *group = place[moved_to[*group] == none ? *group : moved_to[*group]];
  }
}

bool allows_blind_rows(const ir::Node& call) {
  return softmax_in(call).value().allows_blind_rows;
}

}  // namespace sinter::passes
