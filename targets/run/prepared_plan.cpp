#include "targets/run/prepared_plan.h"

#include <unordered_map>

#include "graph/support/fail.h"
#include "graph/support/overloaded.h"
#include "graph/types/polynomial.h"
#include "targets/counters.h"
#include "targets/run/lost_state.h"

namespace sinter::targets {
namespace {

bool is_only_handle(const ir::StoragePtr& storage) {
  if (storage.use_count() != 1) return false;
  // Copying the handle synchronizes with the thread that dropped the last other one, whose reads
  // must come before our writes; `use_count` alone does not.
  const ir::StoragePtr copy = storage;  // NOLINT(performance-unnecessary-copy-initialization)
  return copy->is_writable();
}

bool is_input(const Buffer& buffer) {
  return buffer.allocation == Buffer::Allocation::input;
}

std::size_t size_from(const Frame& frame, const Word& bytes) {
  const std::int64_t value = frame.integer(bytes);
  if (value < 0) fail_internal("a plan asks for {} bytes", value);
  return static_cast<std::size_t>(value);
}

}  // namespace

class PreparedPlan::Builder {
 public:
  Builder(PreparedPlan& prepared, const ir::Graph& graph) : prepared_(prepared), graph_(graph) {}

  void build(const Plan& plan) {
    for (const Dim& bytes : plan.results) {
      const auto index = static_cast<int>(prepared_.results_.size());
      prepared_.results_.push_back({index, number(bytes), new_slot()});
    }
    prepared_.arena_bytes_ = number(plan.arena_bytes);
    for (const Step& step : plan.steps) {
      while (!loops_.empty() && prepared_.steps_.size() == loops_.back().end) loops_.pop_back();
      prepared_.steps_.push_back(
          std::visit([&](const auto& held) { return PreparedStep(prepare(held)); }, step));
    }
    place_outputs(plan);
  }

 private:
  using Slots = std::unordered_map<const ir::Polynomial*, std::uint32_t>;
  struct OpenLoop {
    std::size_t step = 0;
    std::size_t end = 0;
    Slots slots;
  };

  PreparedRepeat& repeat_of(const OpenLoop& loop) {
    return std::get<PreparedRepeat>(prepared_.steps_[loop.step]);
  }

  /// The loop whose counter `dim` depends on, if any.
  OpenLoop* loop_for(const Dim& dim) {
    if (loops_.empty()) return nullptr;
    std::vector<Dim> symbols;
    ir::collect_symbols(dim, symbols);
    for (auto loop = loops_.rbegin(); loop != loops_.rend(); ++loop) {
      if (std::erase(symbols, repeat_of(*loop).counter) == 0) continue;
      // Equal frames must mean equal work, so the frame holds what the expression is made from.
      for (const Dim& symbol : symbols) number(symbol);
      return &*loop;
    }
    return nullptr;
  }

  std::uint32_t new_slot() { return prepared_.frame_slots_++; }

  /// Expressions that differ only in their constant part share a slot.
  Word number(const Dim& dim) {
    Word word{static_cast<std::uint64_t>(ir::DimAccess::constant(dim))};
    if (dim.is_constant()) return word;
    const ir::Polynomial* polynomial = ir::DimAccess::polynomial(dim);
    OpenLoop* loop = loop_for(dim);
    const auto [entry, is_new] =
        (loop != nullptr ? loop->slots : expression_slots_).try_emplace(polynomial);
    if (is_new) {
      entry->second = new_slot();
      (loop != nullptr ? repeat_of(*loop).expressions : prepared_.expressions_)
          .push_back({ir::DimAccess::make(0, polynomial), entry->second});
    }
    word.term = entry->second;
    return word;
  }

  const ir::TensorType& input_type(int index, bool is_scalar) const {
    if (static_cast<std::size_t>(index) >= graph_.inputs.size() ||
        (graph_.inputs[index].kind == ir::InputKind::scalar) != is_scalar) {
      fail_internal("a plan takes input {} for a {}", index, is_scalar ? "scalar" : "tensor");
    }
    return graph_[graph_.inputs[index].node].type;
  }

  Allocation& allocation(const Buffer& buffer) {
    if (is_input(buffer)) {
      const auto [entry, is_new] = tensor_inputs_.try_emplace(buffer.index, tensor_inputs_.size());
      if (is_new) {
        const Word bytes = number(input_type(buffer.index, false).bytes());
        prepared_.inputs_.push_back({buffer.index, bytes, new_slot()});
      }
      return prepared_.inputs_[entry->second];
    }
    if (buffer.allocation != Buffer::Allocation::result ||
        static_cast<std::size_t>(buffer.index) >= prepared_.results_.size()) {
      fail_internal("a plan names a result that it does not have");
    }
    return prepared_.results_[buffer.index];
  }

  Word address(const Buffer& buffer, bool is_written) {
    Word word = number(buffer.offset);
    if (buffer.allocation == Buffer::Allocation::arena) {
      word.base = arena_slot;
      prepared_.uses_arena_ = true;
    } else if (buffer.allocation == Buffer::Allocation::status) {
      word.base = status_slot;
      prepared_.uses_status_ = true;
    } else {
      Allocation& used = allocation(buffer);
      word.base = used.slot;
      used.is_written = used.is_written || is_written;
    }
    return word;
  }

  Word scalar_input(int index) {
    const auto [entry, is_new] = scalar_slots_.try_emplace(index);
    if (is_new) {
      entry->second = new_slot();
      prepared_.scalars_.push_back({index, input_type(index, true).dtype, entry->second});
    }
    return {.base = entry->second};
  }

  PreparedLaunch prepare(const KernelLaunch& launch) {
    PreparedLaunch step{.kernel = launch.kernel,
                        .tasks = number(launch.tasks),
                        .grain = number(launch.grain),
                        .threads = number(launch.threads),
                        .scratch_bytes = number(launch.scratch_bytes),
                        .table = launch.table};
    if (launch.scratch_bytes != 0) step.scratch = address(launch.scratch, true);
    for (const BufferUse& use : launch.buffers) {
      step.arguments.push_back(address(use.buffer, use.is_written));
      step.buffers.push_back({number(use.bytes), use.is_written});
      step.writes_state |= use.is_written && is_input(use.buffer);
    }
    for (const ScalarArgument& scalar : launch.scalars) {
      step.arguments.push_back(
          std::visit(Overloaded{[&](const Dim& dim) { return number(dim); },
                                [](const ir::Scalar& value) { return Word{value.bits}; },
                                [&](ScalarInput input) { return scalar_input(input.index); }},
                     scalar));
    }
    return step;
  }

  PreparedMatrix prepare(const Matrix& matrix) {
    return {address(matrix.buffer, false), number(matrix.row_stride), number(matrix.column_stride),
            number(matrix.batch_stride)};
  }

  PreparedMatmul prepare(const MatmulCall& call) {
    const auto if_any = [&](const std::vector<Buffer>& buffer) {
      return buffer.empty() ? Word() : address(buffer[0], false);
    };
    return {
        call.dtype,         number(call.batches), number(call.rows),   number(call.columns),
        number(call.depth), prepare(call.left),   prepare(call.right), address(call.result, true),
        if_any(call.bias),  if_any(call.addend),  call.activation};
  }

  PreparedClaim prepare(const ClaimCall& call) {
    PreparedClaim step{call.claim};
    for (const auto* tensors : {&call.operands, &call.results}) {
      for (const StridedTensor& given : *tensors) {
        PreparedClaim::Tensor tensor{address(given.buffer, tensors == &call.results), given.dtype};
        for (const Dim& extent : given.extents) tensor.extents.push_back(number(extent));
        for (const Dim& stride : given.strides) tensor.strides.push_back(number(stride));
        step.tensors.push_back(std::move(tensor));
      }
    }
    return step;
  }

  PreparedCopy prepare(const Copy& copy) {
    return {address(copy.source, false), address(copy.destination, true), number(copy.bytes),
            is_input(copy.destination)};
  }

  PreparedCollective prepare(const Collective& step) {
    prepared_.communicates_ = true;
    return {{step.op, step.dtype, step.ranks, step.root},
            number(step.count),
            address(step.source, false),
            address(step.destination, true),
            is_input(step.destination)};
  }

  static Await prepare(const Await& step) { return step; }
  static Await prepare(const auto& /*step*/) { fail_internal("a step that the runtime lacks"); }

  PreparedPrint prepare(const Print& print) {
    prepared_.downloads_ = true;
    PreparedPrint step{print.label, address(print.source, false), print.dtype};
    for (const Dim& extent : print.extents) step.extents.push_back(number(extent));
    return step;
  }

  PreparedRepeat prepare(const Repeat& repeat) {
    PreparedRepeat step{repeat.counter, number(repeat.times), repeat.steps};
    const std::size_t own = prepared_.steps_.size();
    loops_.push_back({own, own + 1 + repeat.steps});
    return step;
  }

  PreparedWhile prepare(const While& loop) {
    prepared_.downloads_ = true;
    return {address(loop.condition, false), loop.steps};
  }

  PreparedBranch prepare(const Branch& branch) {
    prepared_.downloads_ = true;
    return {address(branch.condition, false), branch.then_steps, branch.otherwise_steps};
  }

  void place_outputs(const Plan& plan) {
    int holders = 0;
    for (const Buffer& output : plan.outputs) {
      Allocation& held = allocation(output);
      if (held.holder == not_held) {
        held.holder = holders;
        if (held.is_written || output.allocation == Buffer::Allocation::result) {
          prepared_.written_outputs_.push_back(holders);
        }
      } else {
        prepared_.aliases_.push_back({holders, held.holder});
      }
      ++holders;
    }
    for (Allocation& result : prepared_.results_) {
      if (result.holder == not_held) result.holder = holders++;
    }
    prepared_.holders_ = holders;
    for (const Allocation& input : prepared_.inputs_) {
      if (input.is_written &&
          (graph_.inputs[input.index].kind != ir::InputKind::state || input.holder == not_held)) {
        fail_internal("a plan writes input {}, which no output replaces", input.index);
      }
    }
  }

  PreparedPlan& prepared_;
  const ir::Graph& graph_;
  Slots expression_slots_;
  std::vector<OpenLoop> loops_;
  std::unordered_map<int, std::uint32_t> scalar_slots_;
  std::unordered_map<int, std::size_t> tensor_inputs_;
};

PreparedPlan::PreparedPlan(const Plan& plan, const ir::Graph& graph)
    : requirements_(plan.requirements),
      arguments_(graph.inputs.size()),
      outputs_(plan.outputs.size()) {
  Builder(*this, graph).build(plan);
}

std::vector<ir::StoragePtr> PreparedPlan::start(const ir::Graph& graph,
                                                std::span<const Argument> arguments,
                                                const ir::Bindings& bindings, DeviceMemory& memory,
                                                Frame& frame) const {
  if (arguments.size() != arguments_) {
    fail_internal("a plan with {} inputs got {} arguments", arguments_, arguments.size());
  }
  ir::check_requirements(requirements_, graph, bindings);
  for (const Expression& expression : expressions_) {
    frame.set(expression.slot, static_cast<std::uint64_t>(bindings.evaluate(expression.dim)));
  }
  for (const ScalarSlot& scalar : scalars_) {
    const ir::Scalar& value = arguments[scalar.input].scalar;
    if (value.dtype != scalar.dtype) {
      fail_internal("scalar input {} is {}, not {}", scalar.input, value.dtype, scalar.dtype);
    }
    frame.set(scalar.slot, value.bits);
  }

  std::vector<ir::StoragePtr> held(holders_);
  for (const Allocation& input : inputs_) {
    const ir::StoragePtr& storage = arguments[input.index].storage;
    const std::size_t bytes = size_from(frame, input.bytes);
    if (!storage || !memory.can_use(*storage) || storage->bytes() < bytes) {
      if (storage) raise_if_lost(*storage);
      fail_internal("input {} is not {} bytes on the plan's device", input.index, bytes);
    }
    if (input.holder == not_held) {
      frame.set(input.slot, memory.argument_address(*storage));
      continue;
    }
    const bool needs_copy = input.is_written && !is_only_handle(storage);
    held[input.holder] = needs_copy ? memory.duplicate(*storage, bytes) : storage;
    frame.set(input.slot, needs_copy ? held[input.holder]->address_to_fill()
                                     : memory.argument_address(*storage));
  }
  for (const Allocation& result : results_) {
    held[result.holder] = memory.allocate(size_from(frame, result.bytes));
    frame.set(result.slot, held[result.holder]->address_to_fill());
  }
  for (const Alias& alias : aliases_) held[alias.output] = held[alias.holder];
  return held;
}

void PreparedPlan::note_overwritten(std::span<const Argument> arguments,
                                    std::span<const ir::StoragePtr> held) const {
  for (const Allocation& input : inputs_) {
    if (input.is_written && held[input.holder] == arguments[input.index].storage)
      arguments[input.index].is_overwritten = true;
  }
}

std::size_t PreparedPlan::arena_bytes(const Frame& frame) const {
  const std::size_t bytes = size_from(frame, arena_bytes_);
  counters.arena_bytes.raise_to(static_cast<std::int64_t>(bytes));
  return bytes;
}

}  // namespace sinter::targets
