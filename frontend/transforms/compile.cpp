#include <sinter/compile.h>
#include <sinter/detail/region.h>
#include <sinter/runtime.h>

#include <mutex>

#include "frontend/core/captures.h"
#include "frontend/core/evaluate.h"
#include "frontend/core/generator.h"
#include "frontend/core/record.h"
#include "frontend/transforms/module_access.h"
#include "frontend/transforms/trace_list.h"
#include "frontend/transforms/tracer.h"
#include "graph/support/fail.h"

namespace sinter::detail {
namespace {

using frontend::LazyNode;
using frontend::node_of;
using frontend::Placement;
using frontend::TensorAccess;
using frontend::TensorVisitor;
using ir::InputKind;

using frontend::Signature;
using Entry = frontend::CompiledTrace;

constexpr std::int64_t absent = -1;

/// State that the function only reads, such as frozen weights, then never has to be copied.
void demote_unchanged_state(ir::Graph& graph) {
  std::erase_if(graph.outputs, [&](const ir::Output& output) {
    if (!output.replaces || graph.inputs[*output.replaces].node != output.node) return false;
    graph.inputs[*output.replaces].kind = InputKind::argument;
    return true;
  });
}

struct ErasedTree {
  void visit_state(StateVisitor& visit) const { argument.walk(argument.tree, visit); }
  Call::Argument argument;
};

/// The arguments and state of one call.
class Invocation {
 public:
  Invocation(const CompileOptions& options, Call& call) : options_(options), call_(call) {
    constexpr std::size_t usual_length = 64;
    signature_.reserve(usual_length);
    signature_.push_back(reinterpret_cast<std::intptr_t>(call.kind()));
    tensors_.reserve(call.arguments().size());
    for (int position = 0; const Call::Argument& argument : call.arguments()) {
      if (argument.dim != nullptr) {
        dims_.push_back(*argument.dim);
      } else {
        TensorVisitor visitor([&](const Tensor& tensor) { add_argument(position, tensor); },
                              &signature_);
        argument.walk(argument.tree, visitor);
      }
      ++position;
    }
  }

  void add_state(const State& state) {
    claim_.emplace(state, &signature_);
    for (const Tensor* handle : claim_->handles()) add_type(*handle);
    for (const Device device : {default_device(), device_.found().value_or(default_device())}) {
      signature_.push_back(static_cast<std::int64_t>(device.kind()));
      signature_.push_back(device.index());
    }
  }

  const Signature& signature() const { return signature_; }
  /// True if a transform on some thread needs to see inside this call.
  bool is_differentiated() const { return is_differentiated_; }

  std::shared_ptr<Entry> trace() {
    check_declarations();
    call_.check_arguments();
    auto entry = std::make_shared<Entry>();
    entry->signature = signature_;
    entry->captures = call_.captures = std::make_shared<frontend::Captures>();
    frontend::Traced traced = record(*entry);
    entry->empty_result = call_.copy_result();
    entry->random_draws = traced.random_draws;
    entry->device = traced.device;
    std::vector<Tensor> constants;
    for (std::size_t i = 0; i < traced.values.size(); ++i) {
      if (traced.graph.inputs[i].kind == InputKind::constant) constants.push_back(traced.values[i]);
    }
    entry->captures->bind(constants);
    demote_unchanged_state(traced.graph);
    entry->graph = std::make_shared<const ir::Graph>(std::move(traced.graph));
    entry->set_constants(constants);
    return entry;
  }

  void run(Entry& entry) {
    for (std::size_t i = 0; i < dims_.size(); ++i) {
      bindings_.bind(entry.dim_symbols[i], dims_[i].value());
    }
    std::vector<Tensor*> inputs;
    inputs.reserve(tensors_.size() + claim_->handles().size() + 1 + entry.constants.size());
    for (Tensor& tensor : tensors_) inputs.push_back(&tensor);
    for (Tensor* handle : claim_->handles()) {
      if (handle->is_defined()) inputs.push_back(handle);
    }
    Tensor random_position;
    if (entry.random_draws > 0) {
      random_position = frontend::take_random_positions(entry.random_draws);
      inputs.push_back(&random_position);
    }
    for (Tensor& constant : entry.constants) inputs.push_back(&constant);

    std::vector<Tensor> results = entry.program->run(inputs, bindings_);
    call_.set_result(entry.empty_result.get());
    std::size_t handle = 0;
    std::size_t result = 0;
    TensorVisitor fill([&](Tensor& tensor) {
      if (entry.has_tensor.at(handle++)) tensor = std::move(results[result++]);
    });
    call_.visit_result(fill);
  }

 private:
  /// The symbol that was declared for an axis of a tensor in the argument at `position`.
  const Dim* symbol_for(int position, int axis, const Shape& shape) const {
    for (const SymbolicDim& declared : options_.dims) {
      if (declared.argument != position || !declared.axis) continue;
      if (*declared.axis == axis || *declared.axis == axis - shape.rank()) return &declared.symbol;
    }
    return nullptr;
  }

  void add_argument(int position, const Tensor& tensor) {
    add_type(tensor, position);
    if (!tensor.is_defined()) return;
    signature_.push_back(node_of(tensor).is_weak() ? 1 : 0);
    tensors_.push_back(tensor);
  }

  void add_type(const Tensor& tensor, int position = -1) {
    if (!tensor.is_defined()) return signature_.push_back(absent);
    const LazyNode& node = node_of(tensor);
    if (node.trace != 0 || node.is_symbolic) frontend::check_readable(node);
    is_differentiated_ |= node.is_on_open_tape();
    device_.include(tensor);
    const Shape& shape = node.type.shape;
    signature_.push_back(static_cast<std::int64_t>(node.type.dtype));
    signature_.push_back(shape.rank());
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const Dim* symbol = symbol_for(position, axis, shape);
      if (symbol != nullptr) bindings_.bind(*symbol, shape[axis].value());
      signature_.push_back(symbol != nullptr ? absent : shape[axis].value());
    }
  }

  void check_declarations() const {
    const std::span<const Call::Argument> arguments = call_.arguments();
    for (const SymbolicDim& declared : options_.dims) {
      if (declared.argument < 0 || std::cmp_greater_equal(declared.argument, arguments.size())) {
        fail("compile: {} is declared for argument {}, but the call has {} arguments",
             declared.symbol, declared.argument, arguments.size());
      }
      const Call::Argument& argument = arguments[declared.argument];
      if (declared.axis.has_value() == (argument.dim != nullptr)) {
        fail("compile: {} is declared {} an axis, but argument {} is {}a Dim", declared.symbol,
             declared.axis ? "with" : "without", declared.argument, declared.axis ? "" : "not ");
      }
      if (!declared.axis) continue;
      TensorVisitor check([&, axis = *declared.axis](const Tensor& tensor) {
        if (!tensor.is_defined() || (axis >= -tensor.rank() && axis < tensor.rank())) return;
        fail("compile: {} is declared for axis {} of argument {}, whose shape is {}",
             declared.symbol, axis, declared.argument, tensor.shape());
      });
      argument.walk(argument.tree, check);
    }
  }

  Dim symbol_for_dim(int position) const {
    for (const SymbolicDim& declared : options_.dims) {
      if (declared.argument == position) return declared.symbol;
    }
    return Dim(text("argument{}", position));
  }

  void put_stand_in(frontend::Tracer& tracer, int position, Tensor& tensor) const {
    if (!tensor.is_defined()) return;
    const LazyNode& node = node_of(tensor);
    ir::TensorType type = node.type;
    for (int axis = 0; axis < type.shape.rank(); ++axis) {
      if (const Dim* symbol = symbol_for(position, axis, type.shape)) type.shape[axis] = *symbol;
    }
    const InputKind kind =
        node.is_weak() && !is_complex(type.dtype) ? InputKind::scalar : InputKind::argument;
    // An unplaced argument is tied to the call's device, so that it shares a placed one's trace.
    const Placement placement = node.is_weak() ? Placement::weak : Placement::placed;
    TensorAccess::node(tensor) =
        TensorAccess::node(tracer.add_input("", kind, std::move(type), placement));
    TensorAccess::epoch(tensor) = frontend::context.epoch;
  }

  frontend::Traced record(Entry& entry) {
    frontend::Tracer tracer("compile", device_.found(), *claim_);
    std::vector<Tensor> stand_ins;
    for (int position = 0; const Call::Argument& argument : call_.arguments()) {
      if (argument.dim != nullptr) {
        *argument.dim = entry.dim_symbols.emplace_back(symbol_for_dim(position));
      } else {
        TensorVisitor visitor([&](Tensor& tensor) {
          put_stand_in(tracer, position, tensor);
          stand_ins.push_back(tensor);
        });
        argument.walk(argument.tree, visitor);
      }
      ++position;
    }
    tracer.open_state();
    {
      const frontend::Captures::Recording recording(*entry.captures);
      call_.invoke();
    }
    // The signature has the modes of these.
    frontend::for_each_module(options_.state, [&](nn::ModuleBase& module) {
      entry.captures->remove(frontend::ModuleAccess::watch(module));
    });
    for (const Call::Argument& argument : call_.arguments()) {
      if (argument.dim == nullptr) refuse_lost_updates(ErasedTree{argument}, stand_ins);
    }
    call_.copy_result();  // Throws before `take` could empty handles that are the caller's.
    std::vector<Tensor> results;
    TensorVisitor take([&](Tensor& tensor) {
      entry.has_tensor.push_back(tensor.is_defined());
      if (tensor.is_defined()) results.push_back(tensor);
      TensorAccess::node(tensor).reset();
    });
    call_.visit_result(take);
    return tracer.finish(results);
  }

  const CompileOptions& options_;
  Call& call_;
  Signature signature_;
  std::vector<Tensor> tensors_;
  std::vector<Dim> dims_;
  ir::Bindings bindings_;
  frontend::DeviceChoice device_{"compile"};
  std::optional<frontend::StateClaim> claim_;
  bool is_differentiated_ = false;
};

/// Stops a second call before it looks at state whose vectors a trace may be replacing.
class SoleCall {
 public:
  explicit SoleCall(std::atomic_flag& is_running) : is_running_(is_running) {
    if (is_running.test_and_set(std::memory_order_acquire)) frontend::fail_shared_state();
  }
  SoleCall(const SoleCall&) = delete;
  SoleCall& operator=(const SoleCall&) = delete;
  ~SoleCall() { is_running_.clear(std::memory_order_release); }

 private:
  std::atomic_flag& is_running_;
};

}  // namespace

class TraceCache {
 public:
  explicit TraceCache(CompileOptions options) : options_(std::move(options)) {
    for (const SymbolicDim& declared : options_.dims) {
      if (!ir::is_symbol(declared.symbol)) {
        fail("compile: expected a symbol such as Dim(\"batch\") for argument {}, got {}",
             declared.argument, declared.symbol);
      }
    }
  }

  /// False, with nothing done, if the call has to be inlined.
  bool try_run(Call& call) {
    std::optional<SoleCall> sole;
    if (!options_.state.empty()) sole.emplace(is_running_);
    Invocation invocation(options_, call);
    invocation.add_state(options_.state);
    if (invocation.is_differentiated()) return false;
    std::shared_ptr<Entry> entry = traces_.find(invocation.signature());
    if (entry == nullptr) entry = renew(invocation);
    invocation.run(*entry);
    return true;
  }

 private:
  std::shared_ptr<Entry> renew(Invocation& invocation) {
    // The user's function need not be safe to call from two threads.
    const std::lock_guard lock(tracing_);
    std::shared_ptr<Entry> entry = traces_.find(invocation.signature());
    if (entry != nullptr) return entry;
    entry = frontend::caught_up(traces_.take_stale(invocation.signature()));
    if (entry == nullptr) entry = invocation.trace();
    traces_.add(entry);
    return entry;
  }

  const CompileOptions options_;
  std::atomic_flag is_running_;
  std::mutex tracing_;
  frontend::TraceList traces_;
};

Call::~Call() {
  if (captures != nullptr) captures->arm();
}

std::shared_ptr<TraceCache> make_trace_cache(CompileOptions options) {
  return std::make_shared<TraceCache>(std::move(options));
}

void run(TraceCache& cache, Call& call) {
  if (frontend::context.is_only_recording() || !cache.try_run(call)) call.invoke();
}

}  // namespace sinter::detail
