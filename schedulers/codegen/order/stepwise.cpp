#include "schedulers/codegen/order/stepwise.h"

#include "schedulers/codegen/cpu/templates.h"
#include "schedulers/codegen/gpu/templates.h"

namespace sinter::codegen {
namespace {

/// Where one load leads to the next, all steps go through them side by side.
void take_turn(const KernelContext& context, const passes::Sweep& sweep,
               const std::vector<Accumulator>& accumulators, std::vector<Evaluator>& steps) {
  const std::vector<bool> values =
      passes::values_in(context.kernel, sweep, [](ValueId /*value*/) { return false; });
  for (ValueId id = 0; id < std::ssize(values); ++id) {
    for (Evaluator& step : steps) {
      if (values[id]) step.value(id);
    }
  }
  for (Evaluator& step : steps) gpu::take_step(step, sweep, accumulators);
  for (Evaluator& step : steps) step.report_bad_indices();
}

}  // namespace

void take_own_steps(const KernelContext& context, const Point& point, int together) {
  const int axis = context.kernel.outer_axes;
  Evaluator outer(context, point);
  const Value steps = min(outer.value(context.kernel.steps), context.extent(axis));
  context.code.when(steps > 0, [&] {
    const passes::Sweep sweep = passes::sweeps_of(context.kernel).front();
    std::vector<Accumulator> accumulators;
    for (const ValueId reduction : sweep.reductions)
      accumulators.emplace_back(context.code, context.kernel, reduction, point.lanes).reset();
    context.code.in_pieces(
        steps, steps_between_flushes, [&](const Value& start, const Value& size) {
          context.code.repeat(ceil_divide(size, size.constant(together)), [&](const Value& turn) {
            // The last turn has idle steps, and so still waits for memory only once.
            std::vector<Evaluator> own;
            for (int i = 0; i < together; ++i) {
              const Value step = start + turn * together + i;
              Point at = point.with(axis, min(step, steps - 1));
              if (i > 0) at.mask = both(at.mask, step < steps);
              own.emplace_back(context, at).put_off_reports();
            }
            take_turn(context, sweep, accumulators, own);
          });
          for (const Accumulator& accumulator : accumulators) accumulator.flush();
        });
    for (const Accumulator& done : accumulators)
      outer.bind(done.reduction(), done.result(done.total()));
    outer.store(passes::Store::Level::outer);
  });
}

void cpu::emit(const KernelContext& context, const schedulers::cpu::Stepwise& schedule,
               const Call& call) {
  const TiledAxis strip{schedule.vector_axis, context[schedule.strip_length]};
  const auto take_steps = [&](const Point& vector, const Value&) {
    if (context.kernel.steps != none) return take_own_steps(context, vector, 1);
    for_each_inner(context, vector, none, [&](const Point& step) {
      Evaluator(context, step).store(passes::Store::Level::inner);
    });
  };
  for_each_task(context, call, {strip}, [&](const Point& first, const std::vector<Value>& sizes) {
    for_each_vector(first, schedule.vector_axis, sizes[0], schedule.lanes, take_steps);
  });
}

}  // namespace sinter::codegen
