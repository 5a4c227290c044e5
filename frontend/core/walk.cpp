#include "frontend/core/walk.h"
#include "graph/found_sizes.h"

#include <algorithm>
#include <condition_variable>
#include <unordered_map>

namespace sinter::frontend {
namespace {

struct Shared {
  Mutex mutex;
  std::condition_variable_any storage_returned;
  std::uint64_t walks = 0;
};

/// Never destroyed: tensors with static lifetime may be read at exit.
Shared& shared() {
  static Shared& instance = *new Shared;
  return instance;
}

/// Enough for a short chain, so that it never has to grow a vector.
constexpr std::size_t usual_nodes = 32;

}  // namespace

std::unique_lock<Mutex> lock_graph() {
  return std::unique_lock(shared().mutex);
}

void notify_storage_returned() {
  const ForkGuard guard;  // The condition has a lock of its own.
  shared().storage_returned.notify_all();
}

Walk::Walk(std::span<const Tensor> roots, const std::function<bool(const LazyNode&)>& descend)
    : lock_(lock_graph()) {
  visits_.reserve(usual_nodes);
  shared().storage_returned.wait(lock_, [&] { return try_walk(roots, descend); });
  const auto exchanges = [](const Visit& visit) {
    return !visit.is_leaf && visit.node().exchange != 0;
  };
  if (std::ranges::any_of(visits_, exchanges)) order_exchanges();
}

// Ranks record their exchanges in one order, but may use the results in different ones.
void Walk::order_exchanges() {
  std::vector<std::uint64_t> latest(size());
  std::unordered_map<Hash, std::uint64_t> latest_for_size;
  for (ir::NodeId id = 0; id < size(); ++id) {
    if (visits_[id].is_leaf) continue;
    const LazyNode& node = visits_[id].node();
    latest[id] = node.exchange;
    for (const Tensor& operand : node.operands)
      latest[id] = std::max(latest[id], latest[id_of(operand)]);
    if (!latest_for_size.empty()) {
      for (const Dim& used : ir::sizes_needed_by(ir::Node{node.op, node.type, {}, node.attributes}))
        latest[id] = std::max(latest[id], latest_for_size[hash_of(used)]);
    }
    for (const Dim& defined : ir::sizes_defined_by(node.op, node.attributes))
      latest_for_size.try_emplace(hash_of(defined), latest[id]);
  }
  std::ranges::stable_sort(visits_, {},
                           [&](const Visit& visit) { return latest[visit.node().slot]; });
  for (ir::NodeId id = 0; id < size(); ++id) visits_[id].node().slot = id;
}

bool Walk::try_walk(std::span<const Tensor> roots,
                    const std::function<bool(const LazyNode&)>& descend) {
  struct Frame {
    Visit visit;
    std::size_t next_operand = 0;
  };
  const std::uint64_t walk = ++shared().walks;
  std::vector<Frame> stack;
  stack.reserve(usual_nodes);
  visits_.clear();
  const auto reach = [&](const Tensor& tensor, std::uint32_t uses) {
    const LazyNode& node = node_of(tensor);
    if (node.walk == walk) {
      visits_[node.slot].uses += uses;
    } else {
      stack.push_back({{&TensorAccess::node(tensor), uses, !descend(node)}});
    }
  };
  for (const Tensor& root : roots) {
    reach(root, 0);
    while (!stack.empty()) {
      Frame& frame = stack.back();
      LazyNode& node = frame.visit.node();
      if (!frame.visit.is_leaf && frame.next_operand < node.operands.size()) {
        reach(node.operands[frame.next_operand++], 1);
        continue;
      }
      if (node.is_lent) return false;
      node.walk = walk;
      node.slot = size();
      visits_.push_back(frame.visit);
      stack.pop_back();
    }
  }
  return true;
}

ir::Graph Walk::to_graph() const {
  ir::Graph graph;
  graph.nodes.resize(visits_.size());
  for (ir::NodeId id = 0; id < size(); ++id) {
    const LazyNode& lazy = visits_[id].node();
    ir::Node& node = graph.nodes[id];
    node.type = lazy.type;
    if (visits_[id].is_leaf) {
      node.op = ir::Op::input;
      node.attributes = ir::InputAttributes{static_cast<int>(graph.inputs.size()), lazy.type};
      graph.inputs.push_back({"", ir::InputKind::argument, id, nullptr});
      continue;
    }
    node.op = lazy.op;
    node.attributes = lazy.attributes;
    node.origin = lazy.origin;
    node.operands.reserve(lazy.operands.size());
    for (const Tensor& operand : lazy.operands) node.operands.push_back(id_of(operand));
  }
  return graph;
}

}  // namespace sinter::frontend
