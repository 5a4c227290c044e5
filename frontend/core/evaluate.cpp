#include "frontend/core/evaluate.h"

#include "frontend/core/captures.h"
#include "frontend/core/context.h"
#include "frontend/core/out_of_memory.h"
#include "frontend/core/record.h"
#include "frontend/core/retention.h"
#include "frontend/core/walk.h"
#include "frontend/debug/observed_run.h"
#include "graph/support/fail.h"
#include "targets/run/lost_state.h"
#include "targets/target.h"

namespace sinter::frontend {
namespace {

ir::Scalar value_of_literal(const LazyNode& node) {
  return std::get<ir::LiteralAttributes>(node.attributes).value;
}

/// Needs the graph lock. If two threads computed one node, the first to get here wins. It
/// cannot fail, or an update that was made in place might be made again.
void publish(const NodePtr& node, ir::StoragePtr& storage, std::vector<Tensor>& dropped) noexcept {
  if (node->is_evaluated()) return;
  context.window.add_bytes(storage->bytes());
  node->storage = std::move(storage);
  node->has_storage.store(true, std::memory_order_release);
  if (!node->is_on_open_tape()) {
    dropped = take_operands(*node);
    return;
  }
  try {
    node->tape->kept.push_back(node);
  } catch (const std::bad_alloc&) {
    return;  // It keeps its operands for good, which only costs memory.
  }
}

void upload_literal(const NodePtr& node) {
  const ir::Scalar value = value_of_literal(*node);
  ir::StoragePtr storage =
      targets::target_for(node->device)
          .upload(std::as_bytes(std::span(&value.bits, 1)).first(size_of(value.dtype)));
  std::vector<Tensor> dropped;
  const auto lock = lock_graph();
  publish(node, storage, dropped);
}

/// A loop gives all its results in one run, so those that are still in use are kept from it. A
/// checkpoint is inlined, so those that the walk uses are like any other intermediate.
void add_live_results(const Walk& walk, std::vector<Tensor>& roots) {
  const auto is_visited = [&](const NodePtr& node) {
    return node->slot < walk.size() && *walk[node->slot].pointer == node;
  };
  for (const Visit& visit : walk.visits()) {
    const LazyNode& call = visit.node();
    if (call.results == nullptr) continue;
    const bool is_inlined = call.op == ir::Op::checkpoint && call.exchange == 0;
    for (const std::weak_ptr<LazyNode>& each : *call.results) {
      NodePtr result = each.lock();
      if (result != nullptr && !result->is_evaluated() && !(is_inlined && is_visited(result)))
        roots.push_back(TensorAccess::make(std::move(result)));
    }
  }
}

/// One run of the pending graph behind tensors on one device.
class Evaluation {
 public:
  Evaluation(std::span<const Tensor> roots, Device device, std::size_t keep_bytes)
      : device_(device) {
    // Literals become scalar inputs, so that a number that changes finds the same plan.
    const auto descend = [](const LazyNode& node) {
      return node.op == ir::Op::literal ? node.is_fixed : !node.is_evaluated();
    };
    std::vector<Tensor> with_siblings;
    std::optional<Walk> current(std::in_place, roots, descend);
    add_live_results(*current, with_siblings);
    if (!with_siblings.empty()) {
      for (const Tensor& root : roots) with_siblings.push_back(root);
      roots = with_siblings;
      current.emplace(roots, descend);
    }
    const Walk& walk = *current;
    Retained retained = choose_kept(walk, roots, keep_bytes);
    earlier_ = std::move(retained.earlier);
    if (!earlier_.empty()) return;
    graph_ = walk.to_graph();
    arguments_.resize(graph_.inputs.size());
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      const LazyNode& leaf = walk[graph_.inputs[i].node].node();
      if (leaf.op == ir::Op::literal) {
        graph_.inputs[i].kind = ir::InputKind::scalar;
        arguments_[i].scalar = value_of_literal(leaf);
      } else {
        arguments_[i].storage = leaf.storage;
        if (!leaf.is_placed()) unplaced_.push_back(i);
      }
    }
    for (const Kept& kept : retained.kept) {
      if (ir::is_control(
              graph_[kept.node].op)) {  // It has no value, and is a root since it prints.
        prints_ = true;
        continue;
      }
      outputs_.push_back(*walk[kept.node].pointer);
      graph_.add_output("", kept.node);
      if (kept.base == ir::no_node) continue;
      const int input = graph_[kept.base].get<ir::InputAttributes>().index;
      graph_.inputs[input].kind = ir::InputKind::state;
      graph_.outputs.back().replaces = input;
      loans_.push_back({*walk[kept.base].pointer, input, kept.spoils_base});
    }
    // Last, because nothing may throw between here and the destructor that undoes it.
    for (const Loan& loan : loans_) {
      loan.base->storage.reset();
      loan.base->is_lent = true;
    }
  }
  Evaluation(const Evaluation&) = delete;
  Evaluation& operator=(const Evaluation&) = delete;

  ~Evaluation() {
    if (loans_.empty()) return;
    {
      // After a run that succeeded, nothing else refers to these nodes.
      const auto lock = lock_graph();
      for (const Loan& loan : loans_) {
        loan.base->storage = std::move(arguments_[loan.input].storage);
        loan.base->is_lent = false;
      }
    }
    notify_storage_returned();
  }

  /// If there are any, there is nothing to run until they are evaluated.
  const std::vector<Tensor>& earlier() const { return earlier_; }

  void run() {
    if (outputs_.empty() && !prints_) return;
    for (const std::size_t i : unplaced_) {
      arguments_[i].storage = targets::transfer(arguments_[i].storage, device_);
    }
    std::vector<std::vector<Tensor>> dropped(outputs_.size());
    std::vector<ir::StoragePtr> results = run_graph();
    const auto lock = lock_graph();
    for (std::size_t i = 0; i < outputs_.size(); ++i) publish(outputs_[i], results[i], dropped[i]);
  }

 private:
  struct Loan {
    NodePtr base;
    int input;
    bool is_spoilt_by_failure;
  };

  std::vector<ir::StoragePtr> run_graph() try {
    return debug::run(device_, graph_, arguments_, {});
  } catch (...) {
    for (const Loan& loan : loans_) {
      targets::Argument& lent = arguments_[loan.input];
      if (loan.is_spoilt_by_failure && lent.is_overwritten)
        lent.storage = targets::lost_state(std::current_exception());
    }
    throw;
  }

  Device device_;
  ir::Graph graph_;
  std::vector<targets::Argument> arguments_;
  std::vector<std::size_t> unplaced_;
  std::vector<NodePtr> outputs_;
  std::vector<Loan> loans_;
  std::vector<Tensor> earlier_;
  bool prints_ = false;
};

void run_pending(std::span<const Tensor> roots, Device device, std::size_t keep_bytes) {
  while (true) {
    Evaluation evaluation(roots, device, keep_bytes);
    if (evaluation.earlier().empty()) return evaluation.run();
    run_pending(evaluation.earlier(), device, keep_bytes);
  }
}

}  // namespace

void check_readable(const LazyNode& node) {
  check_in_scope(node);
  if (node.trace != 0) {
    fail(
        "{}cannot read a value that depends on arguments, state or randomness while tracing; "
        "return it from the function, or choose with where()",
        message_prefix());
  }
  if (node.is_symbolic) {
    fail("{}cannot read a value of {} that depends on a symbolic dimension", message_prefix(),
         node.type);
  }
}

void evaluate(std::span<const Tensor> tensors, std::size_t keep_bytes) try {
  for (const Tensor& tensor : tensors) check_readable(node_of(tensor));
  if (context.captures != nullptr) context.captures->note_read(tensors);
  std::vector<Tensor> roots;
  for (std::size_t first = 0; first < tensors.size(); ++first) {
    const LazyNode& node = node_of(tensors[first]);
    if (node.is_evaluated()) continue;
    if (node.op == ir::Op::literal) {
      upload_literal(TensorAccess::node(tensors[first]));
      continue;
    }
    roots.clear();
    for (const Tensor& tensor : tensors.subspan(first)) {
      const LazyNode& other = node_of(tensor);
      if (!other.is_evaluated() && other.op != ir::Op::literal && other.device == node.device) {
        roots.push_back(tensor);
      }
    }
    run_pending(roots, node.device, keep_bytes);
  }
} catch (const std::bad_alloc&) {
  fail_out_of_memory();
}

void keep_in_step(std::span<const Tensor> recorded, std::span<const Tensor> others) try {
  if (context.trace_id != 0) return;
  std::vector<Tensor> roots;
  for (const Tensor& tensor : recorded) {
    if (!tensor.is_defined()) continue;
    const LazyNode& node = node_of(tensor);
    if (node.exchange == 0 || node.is_evaluated()) continue;
    if (!ir::is_control(node.op)) {
      roots.push_back(tensor);
    } else if (ir::prints(node.op, node.attributes)) {
      evaluate(std::exchange(roots, {}));
      check_readable(node);
      run_pending({&tensor, 1}, node.device, 0);
    }
  }
  if (roots.empty()) return;
  roots.insert(roots.end(), others.begin(), others.end());
  evaluate(roots);
} catch (const std::bad_alloc&) {
  fail_out_of_memory();
}

ir::StoragePtr storage_on(const LazyNode& node, Device device) {
  targets::raise_if_lost(*node.storage);
  if (node.is_placed() && node.device == device) return node.storage;
  return targets::transfer(node.storage, device);
}

ir::StoragePtr storage_of(const Tensor& tensor) {
  evaluate({&tensor, 1});
  return storage_on(node_of(tensor), node_of(tensor).device);
}

ir::Scalar read_scalar(const Tensor& tensor) {
  const LazyNode& node = node_of(tensor);
  if (node.op == ir::Op::literal) return value_of_literal(node);
  ir::Scalar value{node.type.dtype, 0};
  const ir::StoragePtr storage = storage_of(tensor);
  targets::target_for(node.device)
      .download(*storage,
                std::as_writable_bytes(std::span(&value.bits, 1)).first(size_of(value.dtype)));
  return value;
}

}  // namespace sinter::frontend
