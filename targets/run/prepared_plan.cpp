#include "targets/run/prepared_plan.h"

#include <algorithm>
#include <unordered_map>

#include "graph/support/fail.h"
#include "graph/support/overloaded.h"

namespace sinter::targets {
namespace {

template <class... Kinds>
bool has_any(const Plan& plan) {
  return std::ranges::any_of(
      plan.steps, [](const Step& step) { return (std::holds_alternative<Kinds>(step) || ...); });
}

class Preparer final : StepWriter {
 public:
  Preparer(PreparedPlan& prepared, const Plan& plan, const ir::Graph& graph, const Traits& traits)
      : StepWriter(plan, traits, PreparedPlan::device_slot + 1),
        prepared_(prepared),
        graph_(graph) {
    watched_status_ = value_in(PreparedPlan::status_slot);
  }

  void prepare() {
    add_requirements();
    place_results();
    prepared_.arena_bytes = at_start(arena_bytes());
    add_all_steps();
    place_outputs();
    prepared_.sizes = program_.call_sizes();
    prepared_.program = program_.finish(/*stops_after_prologue=*/true);
  }

 private:
  using Allocation = PreparedPlan::Allocation;

  Operand at_start(const Dim& dim) {
    Operand value;
    program_.in_prologue([&] { value = number(dim); });
    return value;
  }

  void place_results() {
    std::vector<Allocation>& results = prepared_.results;
    for (int i = 0; i < std::ssize(plan_.results); ++i)
      results.push_back({.index = i, .slot = program_.new_slots()});
    for (const Step& step : plan_.steps) {
      const auto* allocate = std::get_if<Allocate>(&step);
      if (allocate != nullptr && allocate->buffer.allocation != Buffer::Allocation::block)
        result(allocate->buffer).is_allocated_by_step = true;
    }
    for (Allocation& each : results) {
      if (!each.is_allocated_by_step) each.bytes = at_start(plan_.results[each.index]);
    }
  }

  const ir::TensorType& input_type(int index, bool is_scalar) const {
    if (static_cast<std::size_t>(index) >= graph_.inputs.size() ||
        (graph_.inputs[index].kind == ir::InputKind::scalar) != is_scalar) {
      fail_internal("a plan takes input {} for a {}", index, is_scalar ? "scalar" : "tensor");
    }
    return graph_[graph_.inputs[index].node].type;
  }

  Allocation& result(const Buffer& buffer) {
    if (buffer.allocation != Buffer::Allocation::result ||
        static_cast<std::size_t>(buffer.index) >= prepared_.results.size()) {
      fail_internal("a plan names a result that it does not have");
    }
    return prepared_.results[buffer.index];
  }

  Allocation& allocation(const Buffer& buffer) {
    if (buffer.allocation != Buffer::Allocation::input) return result(buffer);
    const auto [entry, is_new] = tensor_inputs_.try_emplace(buffer.index, tensor_inputs_.size());
    if (is_new) {
      const Operand bytes = at_start(input_type(buffer.index, false).bytes());
      prepared_.inputs.push_back({buffer.index, bytes, program_.new_slots()});
    }
    return prepared_.inputs[entry->second];
  }

  std::uint32_t block_slot(int block) {
    if (block < 0) fail_internal("a plan names block {}", block);
    std::vector<std::uint32_t>& slots = prepared_.block_slots;
    while (std::ssize(slots) <= block) slots.push_back(program_.new_slots());
    return slots[block];
  }

  Operand start_of(const Buffer& buffer, bool is_written) override {
    switch (buffer.allocation) {
      case Buffer::Allocation::arena: prepared_.uses_arena = true; return value_in(runtime::arena);
      case Buffer::Allocation::status:
        prepared_.uses_status = true;
        return value_in(PreparedPlan::status_slot);
      case Buffer::Allocation::block: return value_in(block_slot(buffer.index));
      case Buffer::Allocation::input:
      case Buffer::Allocation::result: break;
    }
    Allocation& used = allocation(buffer);
    used.is_written = used.is_written || is_written;
    return value_in(used.slot);
  }

  Operand scalar_input(int index) override {
    const auto [entry, is_new] = scalar_slots_.try_emplace(index);
    if (is_new) {
      entry->second = program_.new_slots();
      prepared_.scalars.push_back({index, input_type(index, true).dtype, entry->second});
    }
    return value_in(entry->second);
  }

  std::vector<Dim> variables_in(const Dim& dim) const {
    std::vector<Dim> symbols;
    ir::collect_symbols(dim, symbols);
    std::erase_if(symbols, [&](const Dim& symbol) { return !program_.is_variable(symbol); });
    return symbols;
  }

  int status_for(const SizeCheck& check) override {
    PreparedPlan::Check& kept = prepared_.checks.emplace_back(PreparedPlan::Check{check});
    for (const Dim& symbol : variables_in(check.subject))
      kept.sizes.emplace_back(symbol, number(symbol));
    return runtime::status_of(runtime::Failure::bad_size, prepared_.checks.size());
  }

  Operand matmul_workspace() override { return value_in(PreparedPlan::workspace_slot); }

  std::vector<Operand> operands_of_call(const Step& step) override {
    std::vector operands{constant(std::ssize(prepared_.calls))};
    const auto add_all = [&](std::initializer_list<Operand> more) {
      operands.insert(operands.end(), more);
    };
    std::visit(
        Overloaded{[&](const Collective& collective) {
                     add_all({address(collective.source), address(collective.destination, true),
                              number(collective.count)});
                   },
                   [&](const Print& print) {
                     add_all({address(print.source)});
                     for (const Dim& extent : print.extents) add_all({number(extent)});
                   },
                   [&](const ClaimCall& call) { add_tensors(call, operands); },
                   [&](const Allocate& allocate) {
                     start_of(allocate.buffer, true);
                     add_all({number(allocate.bytes)});
                   },
                   [&](const Release& release) { block_slot(release.block); },
                   [](const auto& /*others*/) {}},
        step);
    prepared_.calls.push_back(step);
    return operands;
  }

  void add_tensors(const ClaimCall& call, std::vector<Operand>& operands) {
    PreparedPlan::EarlyClaim claim{prepared_.calls.size()};
    bool is_early = true;
    for (const auto* tensors : {&call.operands, &call.results}) {
      for (const StridedTensor& tensor : *tensors) {
        operands.push_back(address(tensor.buffer, tensors == &call.results));
        for (const auto* sizes : {&tensor.extents, &tensor.strides}) {
          for (const Dim& size : *sizes) {
            claim.sizes.push_back(number(size));
            is_early = is_early && variables_in(size).empty();
          }
        }
      }
    }
    operands.insert(operands.end(), claim.sizes.begin(), claim.sizes.end());
    if (is_early) prepared_.early_claims.push_back(std::move(claim));
    // Its workspace is not known at the start.
    if (!is_early) prepared_.is_foreseeable = false;
  }

  void place_outputs() {
    int holders = 0;
    for (const Buffer& output : plan_.outputs) {
      Allocation& held = allocation(output);
      if (held.holder == PreparedPlan::not_held) {
        held.holder = holders;
        if (held.is_written || output.allocation == Buffer::Allocation::result) {
          prepared_.written_outputs.push_back(holders);
        }
      } else {
        prepared_.aliases.push_back({holders, held.holder});
      }
      ++holders;
    }
    for (Allocation& each : prepared_.results) {
      if (each.holder == PreparedPlan::not_held) each.holder = holders++;
    }
    prepared_.holders = holders;
    for (const Allocation& input : prepared_.inputs) {
      if (input.is_written && (graph_.inputs[input.index].kind != ir::InputKind::state ||
                               input.holder == PreparedPlan::not_held)) {
        fail_internal("a plan writes input {}, which no output replaces", input.index);
      }
    }
  }

  PreparedPlan& prepared_;
  const ir::Graph& graph_;
  std::unordered_map<int, std::uint32_t> scalar_slots_;
  std::unordered_map<int, std::size_t> tensor_inputs_;
};

}  // namespace

PreparedPlan::PreparedPlan(const Plan& plan, const ir::Graph& graph,
                           const StepWriter::Traits& traits)
    : steps(plan.steps.size()),
      arguments(graph.inputs.size()),
      outputs(plan.outputs.size()),
      has_products(has_any<MatmulCall>(plan)),
      has_claims(has_any<ClaimCall>(plan)),
      has_repeats(has_any<Repeat>(plan)),
      finds_sizes(has_any<ReadSize, SetSizes, Allocate>(plan)),
      // NCCL may be recorded only if every rank records at the same call.
      is_foreseeable(!has_any<While, Branch, Print, ReadSize, Allocate, Collective>(plan)) {
  Preparer(*this, plan, graph, traits).prepare();
}

}  // namespace sinter::targets
