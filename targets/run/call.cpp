#include "targets/run/call.h"

#include "graph/support/fail.h"
#include "targets/host/counters.h"
#include "targets/run/lost_state.h"
#include "targets/runtime/interpreter.h"

namespace sinter::targets {
namespace {

bool is_only_handle(const ir::StoragePtr& storage) {
  if (storage.use_count() != 1) return false;
  // Copying the handle synchronizes with the thread that dropped the last other one, whose reads
  // must come before our writes; `use_count` alone does not.
  const ir::StoragePtr copy = storage;  // NOLINT(performance-unnecessary-copy-initialization)
  return copy->is_writable();
}

std::size_t checked_size(std::int64_t bytes) {
  if (bytes < 0) fail_internal("a plan asks for {} bytes", bytes);
  return static_cast<std::size_t>(bytes);
}

}  // namespace

Call::Call(const PreparedPlan& plan, const ir::Graph& graph, std::span<const Argument> arguments,
           const ir::Bindings& bindings, DeviceMemory& memory)
    : plan_(plan),
      graph_(graph),
      arguments_(arguments),
      bindings_(bindings),
      memory_(memory),
      frame_(plan.program),
      held_(plan.holders) {
  if (arguments.size() != plan.arguments) {
    fail_internal("a plan with {} inputs got {} arguments", plan.arguments, arguments.size());
  }
  take_sizes_and_scalars();
  take_tensors();
}

void Call::take_sizes_and_scalars() {
  for (const auto& [symbol, slot] : plan_.sizes)
    frame_[slot] = static_cast<std::uint64_t>(bindings_.evaluate(symbol));
  runtime::IdleDevice device;
  runtime::Interpreter interpreter(device, frame_.data(), frame_.operand_values());
  if (const int status = interpreter.run(plan_.program.prologue()))
    raise_if_bad_size(status, frame_);
  for (const PreparedPlan::ScalarSlot& scalar : plan_.scalars) {
    const ir::Scalar& value = arguments_[scalar.input].scalar;
    if (value.dtype != scalar.dtype) {
      fail_internal("scalar input {} is {}, not {}", scalar.input, value.dtype, scalar.dtype);
    }
    frame_[scalar.slot] = value.bits;
  }
}

void Call::take_tensors() {
  for (const PreparedPlan::Allocation& input : plan_.inputs) {
    const ir::StoragePtr& storage = arguments_[input.index].storage;
    const std::size_t bytes = size_from(input.bytes);
    if (!storage || !memory_.can_use(*storage) || storage->bytes() < bytes) {
      if (storage) raise_if_lost(*storage);
      fail_internal("input {} is not {} bytes on the plan's device", input.index, bytes);
    }
    if (input.is_written && !is_only_handle(storage)) {
      held_[input.holder] = memory_.duplicate(*storage, bytes);
      frame_[input.slot] = memory_.address_to_fill(*held_[input.holder]);
      continue;
    }
    if (input.holder != PreparedPlan::not_held) held_[input.holder] = storage;
    frame_[input.slot] = memory_.argument_address(*storage);
  }
  for (const PreparedPlan::Allocation& result : plan_.results) {
    if (result.is_allocated_by_step) continue;
    held_[result.holder] = memory_.allocate(size_from(result.bytes));
    frame_[result.slot] = memory_.address_to_fill(*held_[result.holder]);
  }
}

std::size_t Call::size_from(const Operand& bytes) const {
  return checked_size(static_cast<std::int64_t>(frame_.value_of(bytes)));
}

std::size_t Call::arena_bytes() const {
  const std::size_t bytes = size_from(plan_.arena_bytes);
  counters.arena_bytes.raise_to(static_cast<std::int64_t>(bytes));
  return bytes;
}

void Call::allocate(const Allocate& step, std::int64_t bytes, const Blocks::Submit& submit) {
  const int index = step.buffer.index;
  if (step.buffer.allocation == Buffer::Allocation::block) {
    frame_[plan_.block_slots[index]] =
        memory_.address_to_fill(blocks_.allocate(index, checked_size(bytes), memory_, submit));
    counters.arena_bytes.raise_to(
        static_cast<std::int64_t>(size_from(plan_.arena_bytes) + blocks_.bytes_in_use()));
    return;
  }
  const PreparedPlan::Allocation& result = plan_.results[index];
  ir::StoragePtr& storage = held_[result.holder];
  if (storage && storage->bytes() == checked_size(bytes)) return;
  blocks_.retire(std::exchange(storage, nullptr));
  blocks_.make_room(submit);
  storage = memory_.allocate(checked_size(bytes));
  frame_[result.slot] = memory_.address_to_fill(*storage);
}

void Call::raise_if_bad_size(int status, const Frame& frame) const {
  if (runtime::failure_of(status) != runtime::Failure::bad_size) return;
  std::string sizes = bindings_.describe();
  const std::uint32_t detail = runtime::detail_of(status);
  if (detail == 0)
    fail("a size does not fit in 64 bits{}{}", sizes.empty() ? "" : ", where ", sizes);
  const auto& [check, variables] = plan_.checks.at(detail - 1);
  const auto value_of = [&](const Operand& size) {
    return static_cast<std::int64_t>(frame.value_of(size));
  };
  if (check.expectation.empty() && !variables.empty()) {
    const std::int64_t high = check.subject.upper_bound();
    fail("{}the size {} is {}, outside its bounds {}..{}", blame_for(graph_, check.node),
         check.subject, value_of(variables[0].second), check.subject.lower_bound(),
         high == Dim::unbounded ? "" : std::to_string(high));
  }
  for (const auto& [symbol, value] : variables)
    sizes += text("{}{} = {}", sizes.empty() ? "" : ", ", symbol, value_of(value));
  fail("{}{}, where {}", blame_for(graph_, check.node), check.expectation, sizes);
}

void Call::note_overwritten() const {
  if (frame_[runtime::has_written_state] == 0) return;
  for (const PreparedPlan::Allocation& input : plan_.inputs) {
    if (input.is_written && held_[input.holder] == arguments_[input.index].storage)
      arguments_[input.index].is_overwritten = true;
  }
}

std::vector<ir::StoragePtr> Call::finish() {
  for (const PreparedPlan::Alias& alias : plan_.aliases) held_[alias.output] = held_[alias.holder];
  held_.resize(plan_.outputs);
  if (plan_.finds_sizes && std::ranges::count(held_, nullptr) > 0)
    fail_internal("a plan has ended without allocating one of its outputs");
  return std::move(held_);
}

}  // namespace sinter::targets
