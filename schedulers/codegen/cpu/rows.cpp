#include <map>

#include "graph/types/dtype.h"
#include "passes/fusion/kernel_analysis.h"
#include "schedulers/codegen/cpu/templates.h"
#include "schedulers/codegen/numbers/formats.h"

namespace sinter::codegen::cpu {
namespace {

using Level = passes::Store::Level;

class Row {
 public:
  Row(const KernelContext& context, const std::map<ValueId, Memory>& scratch, Point point)
      : context_(context), kernel_(context.kernel), scratch_(scratch), point_(std::move(point)) {}

  void emit() {
    const std::vector<passes::Sweep> sweeps = passes::sweeps_of(kernel_);
    if (context_.schedule.resident_steps > 0) return emit_short_row(sweeps);
    // Memory would be idle during the second sweep, which reads from the cache.
    for (std::size_t i = 0; i < sweeps.size(); ++i) emit_sweep(sweeps[i], i == 1);
    evaluator_at(point_).store(Level::outer);
  }

 private:
  Evaluator evaluator_at(const Point& point) const {
    Evaluator evaluator(context_, point);
    for (const auto& [reduction, result] : results_) evaluator.bind(reduction, result);
    return evaluator;
  }

  /// The row is one vector, so there are no loops, and all stays in registers.
  void emit_short_row(const std::vector<passes::Sweep>& sweeps) {
    const int axis = context_.schedule.vector_axis;
    const int lanes = context_.schedule.lanes;
    const Value first = context_.code.index(0);
    Evaluator row(context_, point_.vector(axis, first, lanes,
                                          lanes_below(first, context_.extent(axis), lanes)));
    for (const passes::Sweep& sweep : sweeps) {
      for (const ValueId reduction : sweep.reductions) {
        const Accumulator accumulator(context_.code, kernel_, reduction, lanes);
        accumulator.reset();
        row.accumulate(accumulator);
        accumulator.flush();
        row.bind(reduction, finish(accumulator));
      }
    }
    row.store(Level::inner);
    evaluator_at(point_).store(Level::outer);
  }

  Value finish(const Accumulator& accumulator) {
    return results_[accumulator.reduction()] =
               accumulator.result(accumulator.fold_lanes(accumulator.total()));
  }

  void prefetch(const Point& vector, const passes::Sweep& sweep) const {
    const int row_axis = kernel_.outer_axes - 1;
    Evaluator(context_, vector.with(row_axis, vector.axes[row_axis] + 1)).prefetch_loads(row_axis);
    if (!sweep.stores) Evaluator(context_, vector).prefetch_stores();
  }

  void emit_sweep(const passes::Sweep& sweep, bool prefetches) {
    Code& code = context_.code;
    const int axis = context_.schedule.vector_axis;
    const int lanes = context_.schedule.lanes;
    std::vector<Accumulator> accumulators;
    for (const ValueId reduction : sweep.reductions)
      accumulators.emplace_back(code, kernel_, reduction, lanes).reset();
    const std::vector<bool> computed =
        passes::values_in(kernel_, sweep, [&](ValueId value) { return kept_.contains(value); });

    const auto step = [&](const Point& vector, const Value& /*offset*/) {
      if (prefetches) prefetch(vector, sweep);
      Evaluator evaluator = evaluator_at(vector);
      const Value& position = vector.axes[axis];
      for (const auto& [value, memory] : kept_) {
        const DType dtype = ir::compute_dtype(kernel_[value].dtype);
        evaluator.bind(
            value,
            from_memory(code.load(memory, memory_type(dtype).with_lanes(lanes), position), dtype));
      }
      for (const Accumulator& accumulator : accumulators) evaluator.accumulate(accumulator);
      for (const auto& [value, memory] : scratch_) {
        if (computed[value])
          code.store(memory, position,
                     to_memory(evaluator.vector(value), ir::compute_dtype(kernel_[value].dtype)));
      }
      if (sweep.stores) evaluator.store(Level::inner);
    };
    const bool flushes = std::any_of(accumulators.begin(), accumulators.end(),
                                     std::mem_fn(&Accumulator::needs_flush));
    const std::int64_t piece =
        flushes ? std::int64_t{steps_between_flushes} * lanes : std::int64_t{1} << 30;
    for_each_inner(context_, point_, axis, [&](const Point& point) {
      code.in_pieces(context_.extent(axis), piece, [&](const Value& start, const Value& size) {
        for_each_vector(point.with(axis, start), axis, size, lanes, step);
        for (const Accumulator& accumulator : accumulators) accumulator.flush();
      });
    });

    for (const auto& [value, memory] : scratch_) {
      if (computed[value]) kept_.emplace(value, memory);
    }
    for (const Accumulator& accumulator : accumulators) finish(accumulator);
  }

  const KernelContext& context_;
  const passes::Kernel& kernel_;
  const std::map<ValueId, Memory>& scratch_;
  Point point_;
  std::map<ValueId, Value> results_;
  /// The part of `scratch_` that earlier sweeps have filled.
  std::map<ValueId, Memory> kept_;
};

}  // namespace

void emit_rows(const KernelContext& context, const Call& call) {
  Code& code = context.code;
  const schedulers::Schedule& schedule = context.schedule;
  const Value padded_length =
      ceil_divide(context.extent(schedule.vector_axis), code.index(schedule.lanes)) *
      schedule.lanes;
  std::map<ValueId, Memory> scratch;
  for (const ValueId value : schedule.staged) {
    const Memory memory = code.memory_at(call.scratch + padded_length * (8 * scratch.size()));
    scratch.emplace(value, memory);
  }
  for_each_task(context, call, {}, [&](const Point& point, const std::vector<Value>&) {
    Row(context, scratch, point).emit();
  });
}

}  // namespace sinter::codegen::cpu
