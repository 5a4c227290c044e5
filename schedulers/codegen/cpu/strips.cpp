#include "passes/fusion/kernel_analysis.h"
#include "schedulers/codegen/cpu/templates.h"

namespace sinter::codegen::cpu {
namespace {

using Level = passes::Store::Level;

/// One strip of a column reduction. Each step of the inner axes goes across the whole strip, so
/// memory is read in long runs while the accumulators wait in scratch.
class Strip {
 public:
  Strip(const KernelContext& context, const schedulers::cpu::Columns& schedule, Value scratch,
        Point first, Value width)
      : context_(context),
        schedule_(schedule),
        scratch_(std::move(scratch)),
        lanes_(schedule.lanes),
        first_(std::move(first)),
        width_(std::move(width)) {}

  void emit() {
    for (const passes::Sweep& sweep : passes::sweeps_of(context_.kernel)) emit_sweep(sweep);
    across([&](const Point& vector,
               const Value& slot) { evaluator_at(vector, slot).store(Level::outer); },
           first_);
  }

 private:
  void across(const std::function<void(const Point&, const Value& slot)>& body,
              const Point& start) const {
    for_each_vector(
        start, schedule_.vector_axis, width_, lanes_,
        [&](const Point& vector, const Value& offset) { body(vector, offset / lanes_); });
  }

  Evaluator evaluator_at(const Point& vector, const Value& slot) const {
    Evaluator evaluator(context_, vector);
    for (const Accumulator& done : finished_)
      evaluator.bind(done.reduction(), done.result(done.total(slot)));
    return evaluator;
  }

  void for_each_slot(const std::vector<Accumulator>& accumulators,
                     void (Accumulator::*action)(const Value&) const) const {
    if (accumulators.empty()) return;
    context_.code.repeat(ceil_divide(width_, width_.constant(lanes_)), [&](const Value& slot) {
      for (const Accumulator& accumulator : accumulators) (accumulator.*action)(slot);
    });
  }

  Cell new_array(Type type) {
    const Memory memory = context_.code.memory_at(scratch_);
    scratch_ = scratch_ + context_[schedule_.strip_length] * type.bytes();
    return {context_.code, type, memory};
  }

  void emit_sweep(const passes::Sweep& sweep) {
    Code& code = context_.code;
    std::vector<Accumulator> accumulators;
    accumulators.reserve(sweep.reductions.size());
    for (const ValueId reduction : sweep.reductions) {
      accumulators.emplace_back(code, context_.kernel, reduction, lanes_,
                                [&](Type type) { return new_array(type); });
    }
    for_each_slot(accumulators, &Accumulator::reset);
    const int last = context_.kernel.axes() - 1;
    const int together = schedule_.steps_together;
    const Value runs = context_.extent(last) / together;
    const bool is_apart = schedule_.steps_apart;
    const Value distance = is_apart ? runs : code.index(1);
    const auto take_steps = [&](const Point& start, int count) {
      std::vector<Evaluator> lines;
      for (int step = 0; step < count; ++step) {
        lines.emplace_back(context_, start.with(last, start.axes[last] + distance * step))
            .start_divisions(schedule_.vector_axis);
      }
      across(
          [&](const Point& vector, const Value& slot) {
            for (int step = 0; step < count; ++step) {
              Evaluator evaluator =
                  evaluator_at(vector.with(last, start.axes[last] + distance * step), slot);
              evaluator.keep_divisions(lines[step], schedule_.vector_axis);
              for (const Accumulator& accumulator : accumulators)
                evaluator.accumulate(accumulator, slot);
              if (sweep.stores) evaluator.store(Level::inner);
            }
          },
          start);
    };
    for_each_inner(context_, first_, last, [&](const Point& point) {
      code.in_pieces(
          runs, steps_between_flushes / together, [&](const Value& start, const Value& count) {
            code.repeat(count, [&](const Value& run) {
              take_steps(point.with(last, (start + run) * (is_apart ? 1 : together)), together);
            });
            for_each_slot(accumulators, &Accumulator::flush);
          });
      if (together == 1) return;
      const Value rest = context_.extent(last) - runs * together;
      code.when(rest > 0, [&] {
        code.repeat(rest, [&](const Value& step) {
          take_steps(point.with(last, runs * together + step), 1);
        });
        for_each_slot(accumulators, &Accumulator::flush);
      });
    });
    finished_.insert(finished_.end(), accumulators.begin(), accumulators.end());
  }

  const KernelContext& context_;
  const schedulers::cpu::Columns& schedule_;
  Value scratch_;  ///< Where the unused part starts.
  int lanes_;
  Point first_;
  Value width_;
  std::vector<Accumulator> finished_;
};

}  // namespace

void emit(const KernelContext& context, const schedulers::cpu::Pointwise& schedule,
          const Call& call) {
  const TiledAxis strip{schedule.vector_axis, context[schedule.strip_length]};
  for_each_task(context, call, {strip}, [&](const Point& first, const std::vector<Value>& sizes) {
    Evaluator line(context, first);
    line.start_divisions(schedule.vector_axis);
    for_each_stored_vector(context, {schedule.vector_axis, schedule.lanes, schedule.streams},
                           Level::outer, first, sizes[0], [&](const Point& vector, const Value&) {
                             Evaluator evaluator(context, vector);
                             evaluator.keep_divisions(line, schedule.vector_axis);
                             evaluator.store(Level::outer);
                           });
  });
}

void emit(const KernelContext& context, const schedulers::cpu::Columns& schedule,
          const Call& call) {
  const TiledAxis strip{schedule.vector_axis, context[schedule.strip_length]};
  for_each_task(context, call, {strip}, [&](const Point& first, const std::vector<Value>& sizes) {
    Strip(context, schedule, call.scratch, first, sizes[0]).emit();
  });
}

}  // namespace sinter::codegen::cpu
