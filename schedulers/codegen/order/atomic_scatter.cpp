#include "schedulers/codegen/gpu/templates.h"
#include "schedulers/codegen/numbers/formats.h"
#include "schedulers/rules/in_order.h"

namespace sinter::codegen::gpu {
namespace {

/// The update that changes nothing.
Value idle_update(Code& code, const passes::Instruction& combination) {
  const Type type = memory_type(combination.dtype);
  if (combination.op == ir::Op::add) return {code, Halide::Internal::make_zero(type)};
  return {code, combination.op == ir::Op::maximum ? type.min() : type.max()};
}

/// Combines `value` with an element, at once. Words of 64 bits can only be added.
void update_atomically(ir::Op op, const Memory& memory, bool is_shared, const Value& index,
                       const Value& value) {
  Code& code = value.code();
  const auto atomic = op == ir::Op::add       ? Code::Atomic::add
                      : op == ir::Op::maximum ? Code::Atomic::max
                                              : Code::Atomic::min;
  if (value.type().bits() == 32 || (code.dialect() == Dialect::ptx && !is_shared)) {
    code.atomic(atomic, memory, is_shared, index, value);
    return;
  }
  // Whoever makes the low half wrap carries the one, so the halves are right once all are done.
  const Value low = convert(value, Halide::UInt(32));
  const Value wraps = code.atomic(atomic, memory, is_shared, index * 2, low) + low < low;
  const Value high = convert(value >> 32, low.type()) + convert(wraps, low.type());
  code.when(high > 0, [&] { code.atomic(atomic, memory, is_shared, index * 2 + 1, high); });
}

/// Makes this thread's updates, in `memory`.
void scatter_into(const KernelContext& context, const schedulers::gpu::Scatter& schedule,
                  const Thread& thread, const Memory& memory, bool is_shared) {
  Code& code = context.code;
  const passes::Store& store = context.kernel.stores[0];
  const passes::Instruction& combination = *schedulers::combination_of(context.kernel);
  const int axis = context.kernel.axes() - 1;
  const int lanes = schedule.lanes;
  const std::vector<Value> counts(context.scalars.begin(), context.scalars.begin() + axis);
  const Value lines = product_of(counts);
  const Value& sharing = context[schedule.sharing];
  const Value number = thread.block * thread.count + thread.index;
  code.when(number < lines * sharing, [&] {
    const Value fastest = schedule.is_along_steps ? sharing : lines;
    const Value slow = number / fastest;
    const Value fast = number - slow * fastest;
    const Point line = outer_point(context, schedule.is_along_steps ? slow : fast, counts);
    const Value place = schedule.is_along_steps ? fast : slow;
    code.repeat(ceil_divide(context.extent(axis) - place, sharing * lanes), [&](const Value& turn) {
      const Value first = turn * sharing * lanes + place;
      const Value is_inside = ramp(first, sharing, lanes) < context.extent(axis);
      Evaluator step(context, line.vector(axis, first, lanes, is_inside, sharing));
      const Value updates = step.vector(combination.operands[1]);
      const Value indices = step.index_of(store.address);
      const Value is_made =
          is_inside & step.value(store.guard) & ~equal(updates, idle_update(code, combination));
      for (int lane = 0; lane < lanes; ++lane) {
        code.when(lanes_of(is_made, lane), [&] {
          update_atomically(combination.op, memory, is_shared, lanes_of(indices, lane),
                            lanes_of(updates, lane));
        });
      }
    });
  });
}

}  // namespace

void emit(const KernelContext& context, const schedulers::gpu::Scatter& schedule,
          const Thread& thread) {
  Code& code = context.code;
  const Memory& result = context.buffers[context.kernel.stores[0].buffer];
  if (!schedule.collected.exists()) return scatter_into(context, schedule, thread, result, false);
  const Value& elements = context[schedule.collected];
  code.when(equal(elements, 0), [&] { scatter_into(context, schedule, thread, result, false); });
  code.when(elements > 0, [&] {
    const passes::Instruction& combination = *schedulers::combination_of(context.kernel);
    const Value nothing = idle_update(code, combination);
    const auto for_each_element = [&](const std::function<void(const Value&)>& body) {
      code.repeat(ceil_divide(elements - thread.index, code.index(thread.count)),
                  [&](const Value& turn) { body(turn * thread.count + thread.index); });
    };
    for_each_element([&](const Value& index) { store_shared(thread, index, nothing); });
    barrier(code);
    scatter_into(context, schedule, thread, thread.shared, true);
    barrier(code);
    for_each_element([&](const Value& index) {
      const Value total = load_shared(thread, nothing.type(), index);
      code.when(~equal(total, nothing),
                [&] { update_atomically(combination.op, result, false, index, total); });
    });
  });
}

}  // namespace sinter::codegen::gpu
