#include "targets/program/step_writer.h"

#include <algorithm>

#include "graph/support/fail.h"
#include "graph/support/overloaded.h"
#include "targets/program/bad_index.h"
#include "targets/program/matmul_terms.h"

namespace sinter::targets {
namespace {

constexpr std::uint32_t size_bytes = sizeof(std::int64_t);
/// Where the sizes of a row of reads are gathered, behind the plan's own arena.
Dim gathering_offset(const Plan& plan) {
  return ir::round_up(plan.arena_bytes, size_bytes);
}

void collect_defined(const Step& step, std::vector<Dim>& symbols) {
  if (const auto* read = std::get_if<ReadSize>(&step)) symbols.push_back(read->symbol);
  if (const auto* set = std::get_if<SetSizes>(&step))
    symbols.insert(symbols.end(), set->symbols.begin(), set->symbols.end());
  if (const auto* repeat = std::get_if<Repeat>(&step)) symbols.push_back(repeat->counter);
}

}  // namespace

bool writes_status(const KernelLaunch& launch) {
  return std::ranges::any_of(launch.buffers, [](const BufferUse& use) {
    return use.buffer.allocation == Buffer::Allocation::status;
  });
}

std::string blame_for(const ir::Graph& graph, ir::NodeId number) {
  if (number == ir::no_node) return "";
  if (number < graph.size()) return ir::describe(graph[number]) + ": ";
  const std::vector<ir::Suspect> suspects = all_suspects(graph);
  const auto blamed = std::ranges::find(suspects, number, &ir::Suspect::number);
  if (blamed == suspects.end()) fail_internal("a plan blames node {} for a size", number);
  return ir::describe({.op = blamed->op, .origin = blamed->origin}) + ": ";
}

StepWriter::StepWriter(const Plan& plan, const Traits& traits, std::uint32_t reserved_slots)
    : plan_(plan), program_(reserved_slots), traits_(traits) {
  for (const Dim& symbol : defined_in(plan.steps.size())) program_.declare_variable(symbol);
  reads_ = std::ranges::count_if(
      plan.steps, [](const Step& step) { return std::holds_alternative<ReadSize>(step); });
}

Dim StepWriter::arena_bytes() const {
  if (!traits_.runs_behind || reads_ < 2) return plan_.arena_bytes;
  return gathering_offset(plan_) + reads_ * size_bytes;
}

void StepWriter::require(const ir::Requirement& requirement) {
  const Operand slack = number(requirement.slack);
  program_.require_within(
      status_for({requirement.node, requirement.slack, requirement.expectation}), slack, 0,
      ProgramWriter::no_limit);
}

void StepWriter::add_requirements() {
  program_.in_prologue([&] {
    for (const ir::Requirement& requirement : plan_.requirements) require(requirement);
  });
}

Operand StepWriter::address(const Buffer& buffer, bool is_written) {
  if (is_written && buffer.allocation == Buffer::Allocation::input &&
      !std::exchange(has_noted_write_, true)) {
    program_.add(Kind::move, {constant(1)}, runtime::has_written_state);
  }
  const Operand start = start_of(buffer, is_written);
  return program_.sum(start, number(buffer.offset));
}

void StepWriter::add_steps(std::size_t count) {
  const std::size_t outer_end = std::exchange(body_end_, next_step_ + count);
  if (body_end_ > plan_.steps.size()) fail_internal("a loop or a branch reaches past its plan");
  while (next_step_ < body_end_) {
    const Step& step = plan_.steps[next_step_++];
    std::visit(
        [&]<class Held>(const Held& held) {
          if constexpr (std::is_same_v<Held, Collective> || std::is_same_v<Held, Await> ||
                        std::is_same_v<Held, ClaimCall> || std::is_same_v<Held, Print> ||
                        std::is_same_v<Held, Allocate> || std::is_same_v<Held, Release>) {
            add_call(step);
          } else {
            add(held);
          }
        },
        step);
  }
  body_end_ = outer_end;
}

void StepWriter::add_body(std::size_t count) {
  const bool had_noted_write = has_noted_write_;
  add_steps(count);
  has_noted_write_ = had_noted_write;
}

void StepWriter::add_step(Kind kind, const std::vector<Operand>& operands) {
  program_.add(kind, operands);
  program_.mark_step(next_step_ - 1);
}

std::vector<Dim> StepWriter::defined_in(std::size_t count) const {
  std::vector<Dim> symbols;
  for (std::size_t i = next_step_; i < std::min(next_step_ + count, plan_.steps.size()); ++i)
    collect_defined(plan_.steps[i], symbols);
  return symbols;
}

std::uint32_t StepWriter::download(const Operand& source, std::uint32_t bytes) {
  const std::uint32_t slot = program_.new_slots((bytes + size_bytes - 1) / size_bytes);
  program_.add(Kind::download,
               {source, constant(bytes), watched_status_, constant(first_index_status_)},
               bytes == 0 ? runtime::zero : slot);
  return slot;
}

void StepWriter::stop_at_bad_index() {
  download({}, 0);
}

void StepWriter::add(const KernelLaunch& launch) {
  const int kernel = kernel_of(launch);
  std::vector operands{constant(kernel),
                       number(launch.tasks),
                       number(launch.grain),
                       number(launch.threads),
                       number(launch.scratch_bytes),
                       launch.scratch_bytes == 0 ? Operand() : address(launch.scratch),
                       constant(static_cast<int>(launch.table)),
                       constant(std::ssize(launch.buffers) + std::ssize(launch.scalars))};
  for (const BufferUse& use : launch.buffers)
    operands.push_back(address(use.buffer, use.is_written));
  for (const ScalarArgument& scalar : launch.scalars) {
    operands.push_back(
        std::visit(Overloaded{[&](const Dim& dim) { return number(dim); },
                              [](const ir::Scalar& value) { return Operand{value.bits}; },
                              [&](ScalarInput input) { return scalar_input(input.index); }},
                   scalar));
  }
  if (traits_.lists_reach) {
    for (const BufferUse& use : launch.buffers)
      operands.insert(operands.end(), {number(use.bytes), constant(use.is_written ? 1 : 0)});
  }
  add_step(Kind::launch, operands);
  // So that state is not updated from what follows.
  if (!traits_.runs_behind && writes_status(launch)) stop_at_bad_index();
}

void StepWriter::add(const MatmulCall& call) {
  std::vector operands{constant(static_cast<int>(element_of(call.dtype))), number(call.batches),
                       number(call.rows), number(call.columns), number(call.depth)};
  for (const Matrix* matrix : {&call.left, &call.right}) {
    operands.insert(operands.end(), {address(matrix->buffer), number(matrix->row_stride),
                                     number(matrix->column_stride), number(matrix->batch_stride)});
  }
  const auto if_any = [&](const std::vector<Buffer>& buffer) {
    return buffer.empty() ? Operand() : address(buffer[0]);
  };
  operands.insert(
      operands.end(),
      {address(call.result, true), number(call.columns), if_any(call.bias), if_any(call.addend),
       constant(static_cast<int>(activation_of(call.activation))), matmul_workspace()});
  if (operands.size() * sizeof(std::uint64_t) != sizeof(runtime::Matmul))
    fail_internal("a matmul's operands are not its members");
  add_step(Kind::matmul, operands);
}

void StepWriter::add(const Copy& copy) {
  add_step(Kind::copy, {address(copy.destination, true), address(copy.source), number(copy.bytes)});
}

void StepWriter::add_call(const Step& step) {
  if (std::holds_alternative<Print>(step)) stop_at_bad_index();
  add_step(Kind::call, operands_of_call(step));
}

void StepWriter::add(const Repeat& repeat) {
  // The body may give new values to what this is made from.
  const Operand times = program_.compute(Kind::move, {number(repeat.times)});
  program_.mark_step(next_step_ - 1);
  const Operand counter = program_.compute(Kind::move, {constant(0)});
  program_.repeat_while_less(
      defined_in(repeat.steps), [&] { return std::pair(counter, times); },
      [&] {
        program_.with_counter(repeat.counter, counter.base, [&] { add_body(repeat.steps); });
        program_.add(Kind::move, {value_in(counter.base, 1)}, counter.base);
      });
}

void StepWriter::add(const While& loop) {
  add_step(Kind::pass, {});
  program_.repeat_while_less(
      defined_in(loop.steps),
      [&] { return std::pair(constant(0), value_in(download(address(loop.condition), 1))); },
      [&] { add_body(loop.steps); });
}

void StepWriter::add(const Branch& branch) {
  const Operand condition = value_in(download(address(branch.condition), 1));
  program_.mark_step(next_step_ - 1);
  program_.when(
      condition, [&] { add_body(branch.then_steps); }, [&] { add_body(branch.otherwise_steps); });
}

std::span<const Step> StepWriter::row_of_reads() const {
  const std::size_t first = next_step_ - 1;
  std::vector<Dim> found{std::get<ReadSize>(plan_.steps[first]).symbol};
  while (traits_.runs_behind && first + found.size() < body_end_) {
    const auto* read = std::get_if<ReadSize>(&plan_.steps[first + found.size()]);
    if (read == nullptr) break;
    std::vector<Dim> needed;
    ir::collect_symbols(read->source.offset, needed);
    if (std::ranges::find_first_of(needed, found) != needed.end()) break;
    found.push_back(read->symbol);
  }
  return std::span(plan_.steps).subspan(first, found.size());
}

/// Gives an address where the sizes lie side by side, so that one download brings them all.
Operand StepWriter::gather(std::span<const Step> row) {
  const auto source = [&](std::size_t i) { return std::get<ReadSize>(row[i]).source; };
  for (std::size_t first = 0, end = 1; first < row.size(); first = end++) {
    Buffer next = source(first);
    for (; end < row.size(); ++end) {
      next.offset = next.offset + size_bytes;
      if (source(end) != next) break;
    }
    if (end - first == row.size()) return address(source(0));
    const Buffer place{Buffer::Allocation::arena, 0, gathering_offset(plan_) + first * size_bytes};
    program_.add(Kind::copy, {address(place), address(source(first)),
                              constant(static_cast<std::int64_t>((end - first) * size_bytes))});
  }
  return address({Buffer::Allocation::arena, 0, gathering_offset(plan_)});
}

void StepWriter::give_size(const Dim& symbol, const Operand& value, ir::NodeId node) {
  program_.add(Kind::move, {value}, program_.define(symbol));
  const Operand size = number(symbol);
  program_.require_within(status_for({node, symbol}), size, symbol.lower_bound(),
                          symbol.upper_bound());
}

void StepWriter::add(const ReadSize& /*first*/) {
  const std::span<const Step> row = row_of_reads();
  std::uint32_t slot = download(gather(row), row.size() * size_bytes);
  --next_step_;
  for (const Step& step : row) {
    const auto& read = std::get<ReadSize>(step);
    give_size(read.symbol, value_in(slot++), read.node);
    program_.mark_step(next_step_++);
  }
}

void StepWriter::add(const SetSizes& step) {
  if (step.values.size() != step.symbols.size()) fail_internal("a plan sets sizes to too few");
  add_step(Kind::pass, {});
  std::vector<Operand> values;
  values.reserve(step.values.size());
  for (const Dim& value : step.values)
    values.push_back(program_.compute(Kind::move, {number(value)}));
  for (std::size_t i = 0; i < values.size(); ++i) give_size(step.symbols[i], values[i], step.node);
}

void StepWriter::add(const Require& step) {
  require(step.requirement);
  program_.mark_step(next_step_ - 1);
}

}  // namespace sinter::targets
