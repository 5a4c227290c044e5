#include "passes/fusion/kernel_analysis.h"
#include "schedulers/codegen/cpu/templates.h"

namespace sinter::codegen::cpu {
namespace {

using Level = passes::Store::Level;

/// One strip of a column reduction. Each step of the inner axes goes across the whole strip, so
/// memory is read in long runs while the accumulators wait in scratch.
class Strip {
 public:
  Strip(const KernelContext& context, Value scratch, Point first, Value width)
      : context_(context),
        scratch_(std::move(scratch)),
        lanes_(context.schedule.lanes),
        first_(std::move(first)),
        width_(std::move(width)) {}

  void emit() {
    for (const passes::Sweep& sweep : passes::sweeps_of(context_.kernel)) emit_sweep(sweep);
    across(first_, [&](Evaluator& evaluator, const Value&) { evaluator.store(Level::outer); });
  }

 private:
  void across(const Point& start,
              const std::function<void(Evaluator&, const Value& slot)>& body) const {
    for_each_vector(start, context_.schedule.vector_axis, width_, lanes_,
                    [&](const Point& vector, const Value& offset) {
                      const Value slot = offset / lanes_;
                      Evaluator evaluator(context_, vector);
                      for (const Accumulator& done : finished_)
                        evaluator.bind(done.reduction(), done.result(done.total(slot)));
                      body(evaluator, slot);
                    });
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
    scratch_ = scratch_ + context_.scalars[context_.schedule.span] * type.bytes();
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
    for_each_inner(context_, first_, last, [&](const Point& point) {
      code.in_pieces(context_.extent(last), steps_between_flushes,
                     [&](const Value& start, const Value& steps) {
                       code.repeat(steps, [&](const Value& step) {
                         across(point.with(last, start + step),
                                [&](Evaluator& evaluator, const Value& slot) {
                                  for (const Accumulator& accumulator : accumulators)
                                    evaluator.accumulate(accumulator, slot);
                                  if (sweep.stores) evaluator.store(Level::inner);
                                });
                       });
                       for_each_slot(accumulators, &Accumulator::flush);
                     });
    });
    finished_.insert(finished_.end(), accumulators.begin(), accumulators.end());
  }

  const KernelContext& context_;
  Value scratch_;  ///< Where the unused part starts.
  int lanes_;
  Point first_;
  Value width_;
  std::vector<Accumulator> finished_;
};

}  // namespace

void emit_strips(const KernelContext& context, const Call& call) {
  const TiledAxis strip{context.schedule.vector_axis, context.scalars[context.schedule.span]};
  for_each_task(context, call, {strip}, [&](const Point& first, const std::vector<Value>& sizes) {
    Strip(context, call.scratch, first, sizes[0]).emit();
  });
}

}  // namespace sinter::codegen::cpu
