#include <sinter/derivatives.h>

#include <unordered_set>

#include "frontend/core/context.h"
#include "frontend/core/record.h"
#include "frontend/core/walk.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/transforms/module_access.h"
#include "frontend/transforms/recorded_derivatives.h"
#include "frontend/transforms/trees.h"
#include "graph/support/fail.h"
#include "passes/autodiff/autodiff.h"

namespace sinter::detail {
namespace {

using frontend::context;
using frontend::LazyNode;
using frontend::node_of;
using frontend::NodePtr;
using frontend::TensorAccess;
using frontend::Walk;

/// Joins this thread's tape, or opens one.
class OpenTape {
 public:
  OpenTape() {
    if (context.tape != nullptr) return;
    own_ = std::make_shared<frontend::Tape>();
    context.tape = &own_;
  }
  OpenTape(const OpenTape&) = delete;
  OpenTape& operator=(const OpenTape&) = delete;

  ~OpenTape() {
    if (own_ == nullptr) return;
    context.tape = nullptr;
    std::vector<NodePtr> kept;
    {
      const auto lock = frontend::lock_graph();
      own_->is_open = false;
      kept.swap(own_->kept);
    }
    // One at a time, because a destructor cannot count on memory for a list of them.
    for (const NodePtr& node : kept) {
      std::vector<Tensor> dropped;
      const auto lock = frontend::lock_graph();
      dropped = frontend::take_operands(*node);
    }
  }

  bool is_outermost() const { return own_ != nullptr; }

 private:
  std::shared_ptr<frontend::Tape> own_;
};

/// The handles of a tree that are not empty, each once. Unlike `members_of`, it makes no names.
class Handles final : public StateVisitor {
 public:
  explicit Handles(TreeView tree) { tree.walk(*this); }

  std::vector<Tensor> trainable_values() const {
    std::vector<Tensor> values;
    values.reserve(trainable.size());
    for (const Tensor* handle : trainable) values.push_back(*handle);
    return values;
  }

  void replace_trainable(const std::vector<Tensor>& values) const {
    if (values.size() != trainable.size()) fail("visit_state must show the same tensors each time");
    for (std::size_t i = 0; i < values.size(); ++i) {
      TensorAccess::node(*trainable[i]) = TensorAccess::node(values[i]);
    }
  }

  std::vector<Tensor*> trainable;
  std::vector<Tensor*> frozen;
  std::vector<Tensor*> buffers;

 private:
  void on_tensor(Tensor& tensor) override {
    if (!tensor.is_defined() || !seen_.insert(&tensor).second) return;
    (role() == Role::trainable ? trainable
     : role() == Role::frozen  ? frozen
                               : buffers)
        .push_back(&tensor);
  }

  std::unordered_set<const Tensor*> seen_;
};

/// Turns a copy of the primals into their gradient.
void fill_gradients(const State& gradients, const std::vector<Tensor>& values) {
  const Handles handles(gradients);
  handles.replace_trainable(values);
  for (Tensor* handle : handles.frozen) TensorAccess::node(*handle).reset();
  for (Tensor* handle : handles.buffers) TensorAccess::node(*handle).reset();
}

[[noreturn]] void fail_idle_loss(const char* function) {
  fail(
      "{}: the loss does not depend on any trainable parameter of its argument, so nothing would "
      "be trained; call the model that the function is given, not one that it captured",
      function);
}

struct Originals {
  void visit_state(StateVisitor& visit) const {
    for (const TreeView& tree : trees) tree.walk(visit);
  }
  const std::vector<TreeView>& trees;
};

}  // namespace

Tensor refuse_idle_loss(const char* function, const Tensor& loss) {
  if (context.tape != nullptr && !node_of(loss).is_on_open_tape()) fail_idle_loss(function);
  return loss;
}

CopyingPrimals::CopyingPrimals() {
  context.is_copying_primals = true;
}

CopyingPrimals::~CopyingPrimals() {
  context.is_copying_primals = false;
}

class Differentiation::Run {
 public:
  explicit Run(const char* function)
      : function_(function), tape_(*context.tape), first_marker_(tape_->markers + 1) {}
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run() {
    for (const Tensor& marker : markers_) node_of(marker).is_marker = false;
  }

  const char* function() const { return function_; }
  const std::vector<Tensor>& markers() const { return markers_; }

  /// The buffers of the primals, before the function ran.
  std::vector<Tensor> buffers;
  bool has_modules = false;

  /// Whether the function made `loss` without its arguments. A derivative that it took may be
  /// constant with good reason.
  bool was_ignored_by(const Tensor& loss) const {
    const bool has_inner = tape_->markers >= first_marker_ + markers_.size();
    return !has_inner && (node_of(loss).tape != tape_ || node_of(loss).marker < first_marker_);
  }

  /// A marker is a new node, so an alias of the primal that the function captured is told apart.
  void mark(const Tensor& primal) {
    const frontend::OpCall call(function_, SourceLocation{});
    if (!ir::is_inexact(primal.dtype())) {
      fail("{}: expected floating tensors to differentiate, got {}", function_,
           node_of(primal).type);
    }
    NodePtr marker = frontend::make_identity(primal);
    if (marker->tape != nullptr && marker->tape != tape_) {
      fail("{}: cannot differentiate a tensor that another thread is differentiating", function_);
    }
    marker->tape = tape_;
    marker->marker = ++tape_->markers;
    marker->is_marker = true;
    markers_.push_back(TensorAccess::make(std::move(marker)));
  }

  void check_seeds(const char* kind, const std::vector<Tensor>& seeds,
                   const std::vector<Tensor>& values) const {
    if (seeds.size() != values.size()) {
      fail("{}: expected {} {}s, got {}", function_, values.size(), kind, seeds.size());
    }
    for (std::size_t i = 0; i < seeds.size(); ++i) {
      const LazyNode& seed = node_of(seeds[i]);
      const LazyNode& value = node_of(values[i]);
      if (seed.type != value.type) {
        fail("{}: expected {} {} to be {}, got {}", function_, kind, i, value.type, seed.type);
      }
      if (seed.is_placed() && value.is_placed() && seed.device != value.device) {
        fail("{}: expected {} {} on {}, got it on {}", function_, kind, i, value.device,
             seed.device);
      }
    }
  }

  /// Runs `pass` on what lies between the markers and `outputs`, and records the derivatives, each
  /// on the device of its entry in `forms`.
  std::vector<Tensor> apply(frontend::DerivativePass pass, const std::vector<Tensor>& outputs,
                            const std::vector<Tensor>& seeds,
                            const std::vector<Tensor>& forms) const {
    const frontend::OpCall call(function_, SourceLocation{});
    std::vector<Tensor> derivatives =
        frontend::record_derivatives(pass, flatten(outputs), seeds, open_.is_outermost());
    for (std::size_t i = 0; i < derivatives.size(); ++i) {
      if (node_of(forms[i]).is_placed() && !node_of(derivatives[i]).is_placed()) {
        derivatives[i] = frontend::place(derivatives[i], forms[i].device());
      }
    }
    return derivatives;
  }

 private:
  /// The markers are the first inputs.
  frontend::Recorded flatten(const std::vector<Tensor>& outputs) const {
    std::vector<Tensor> roots = markers_;
    for (const Tensor& output : outputs) {
      frontend::check_in_scope(node_of(output));
      roots.push_back(output);
    }
    const Walk walk(roots, [&](const LazyNode& node) {
      if (node.tape == tape_ && node.marker >= first_marker_) return !node.is_marker;
      // `raise` needs to see which operands are constants or repeat, as a plan will.
      if (node.op == ir::Op::literal) return node.is_fixed || context.trace != nullptr;
      return node.op == ir::Op::broadcast && !node.is_evaluated();
    });
    frontend::Recorded recorded{.graph = walk.to_graph(), .primals = markers_.size()};
    for (const Tensor& output : outputs) recorded.graph.add_output("", Walk::id_of(output));
    recorded.tensors.reserve(walk.size());
    for (const frontend::Visit& visit : walk.visits()) recorded.tensors.push_back(visit.tensor());
    return recorded;
  }

  const char* function_;
  OpenTape open_;
  std::shared_ptr<frontend::Tape> tape_;
  std::uint64_t first_marker_;
  std::vector<Tensor> markers_;
};

Differentiation::Differentiation(const char* function, const State& primals)
    : run_(std::make_unique<Run>(function)) {
  const Handles handles(primals);
  if (handles.trainable.empty()) {
    fail("{}: expected a tensor to differentiate, got none{}", function,
         handles.frozen.empty() ? "" : " that is not frozen");
  }
  frontend::for_each_module(primals, [&](nn::ModuleBase& module) {
    frontend::ModuleAccess::provenance(module) = Provenance::Kind::ordinary;
    run_->has_modules = true;
  });
  for (const Tensor* primal : handles.trainable) run_->mark(*primal);
  handles.replace_trainable(run_->markers());
  for (const Tensor* buffer : handles.buffers) run_->buffers.push_back(*buffer);
}

Differentiation::~Differentiation() = default;

void Differentiation::gradient(const Tensor& loss, const State& gradients) const {
  const frontend::OpCall call(run_->function(), SourceLocation{});
  if (!is_floating(loss.dtype()) || loss.elements() != 1) {
    fail("{}: expected the function to return one floating element, got {}; reduce it, or use vjp",
         run_->function(), node_of(loss).type);
  }
  if (run_->has_modules && run_->was_ignored_by(loss)) fail_idle_loss(run_->function());
  NodePtr one =
      frontend::make_literal(ir::Scalar::of(1, loss.dtype()), frontend::Placement::unplaced);
  one->is_fixed = true;
  Tensor seed = TensorAccess::make(std::move(one));
  if (loss.rank() > 0) {
    seed = frontend::record(ir::Op::broadcast, {seed}, ir::ShapeAttributes{loss.shape()});
  }
  fill_gradients(gradients, run_->apply(passes::vjp, {loss}, {seed}, run_->markers()));
}

void Differentiation::pull_back(const State& outputs, const State& cotangents,
                                const State& gradients) const {
  const std::vector<Tensor> values = tensors_of(outputs);
  const frontend::OpCall call(run_->function(), SourceLocation{});
  // The function has only just found its sizes, so the caller could not name them.
  std::vector<Tensor> seeds;
  for (const Tensor& seed : tensors_of(cotangents)) {
    seeds.push_back(seeds.size() < values.size()
                        ? frontend::matched(seed, values[seeds.size()].shape())
                        : seed);
  }
  run_->check_seeds("cotangent", seeds, values);
  fill_gradients(gradients, run_->apply(passes::vjp, values, seeds, run_->markers()));
}

void Differentiation::push_forward(const State& tangents, const State& outputs) const {
  const std::vector<Tensor> values = tensors_of(outputs);
  const std::vector<Tensor> seeds = Handles(tangents).trainable_values();
  run_->check_seeds("tangent", seeds, run_->markers());
  frontend::replace_tensors(outputs, run_->apply(passes::jvp, values, seeds, values));
}

void Differentiation::return_buffers(const State& primals,
                                     const std::vector<TreeView>& originals) const {
  if (run_->buffers.empty()) return;
  const std::vector<Tensor*> left = Handles(primals).buffers;
  std::vector<Tensor*> places;
  for (const TreeView& original : originals) {
    for (Tensor* place : Handles(original).buffers) places.push_back(place);
  }
  if (left.size() != run_->buffers.size() || places.size() != left.size()) {
    fail("{}: expected the function to keep the {} buffers of its arguments, but it left {}",
         run_->function(), run_->buffers.size(), left.size());
  }
  const Originals all{originals};
  const frontend::NamedTree named(all);
  for (std::size_t i = 0; i < left.size(); ++i) {
    if (TensorAccess::node(*left[i]) != TensorAccess::node(run_->buffers[i])) *places[i] = *left[i];
  }
}

}  // namespace sinter::detail
