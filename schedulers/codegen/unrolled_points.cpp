#include "schedulers/codegen/unrolled_points.h"

#include "schedulers/codegen/numbers/formats.h"

namespace sinter::codegen {

KernelContext with_constants(KernelContext context, const std::vector<int>& constants) {
  for (std::size_t scalar = 0; scalar < constants.size(); ++scalar) {
    if (constants[scalar] != 0) context.scalars[scalar] = context.code.index(constants[scalar]);
  }
  return context;
}

std::optional<int> constant_of(const Value& value) {
  const std::optional<std::int64_t> number = Halide::Internal::as_const_int(value.expr());
  return number ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

UnrolledPoints::UnrolledPoints(const KernelContext& context, Point vector,
                               const std::vector<int>& outer_axes)
    : context_(context),
      kernel_(context.kernel),
      vector_(std::move(vector)),
      varying_(passes::varying_axes(kernel_)),
      unrolled_(passes::inner_axes_of(kernel_)) {
  for (const int axis : outer_axes) unrolled_ |= passes::axis_bit(axis);
}

void UnrolledPoints::emit() {
  using Level = passes::Store::Level;
  std::vector<std::pair<const passes::Store*, std::vector<Result>>> pending;
  for (const passes::Store& store : kernel_.stores) {
    if (store.level == Level::once) continue;
    const passes::AxisSet left_out =
        store.level == Level::inner ? 0 : passes::inner_axes_of(kernel_);
    std::vector<Result>& results = pending.emplace_back(&store, std::vector<Result>()).second;
    for (const Step& step : steps_from(Step(kernel_.axes()), unrolled_ & ~left_out)) {
      for (const passes::Address::Term& term : store.address.terms) {
        if (term.value != none) value(term.value, step);
      }
      results.push_back({step, value(store.value, step)});
    }
  }
  for (const auto& [store, results] : pending) write(*store, results);
}

void UnrolledPoints::write(const passes::Store& store, const std::vector<Result>& results) {
  for (const Result& result : results) visit_of(result.step).evaluator.write(store, result.value);
}

Point UnrolledPoints::point_at(const Step& step) const {
  Point point = vector_;
  for (int axis = 0; axis < kernel_.axes(); ++axis) {
    if ((unrolled_ & passes::axis_bit(axis)) != 0)
      point.axes[axis] = context_.code.index(step[axis]);
  }
  return point;
}

UnrolledPoints::Step UnrolledPoints::only_on(Step step, passes::AxisSet axes) {
  for (int axis = 0; axis < std::ssize(step); ++axis) {
    if ((axes & passes::axis_bit(axis)) == 0) step[axis] = 0;
  }
  return step;
}

UnrolledPoints::Visit& UnrolledPoints::visit_of(const Step& step) {
  if (const auto found = visits_.find(step); found != visits_.end()) return found->second;
  Visit visit{Evaluator(context_, point_at(step)), std::vector<bool>(varying_.size())};
  return visits_.emplace(step, std::move(visit)).first->second;
}

std::vector<UnrolledPoints::Step> UnrolledPoints::steps_from(const Step& first,
                                                             passes::AxisSet axes) const {
  std::vector<Step> steps{first};
  for (int axis = 0; axis < kernel_.axes(); ++axis) {
    if ((axes & passes::axis_bit(axis)) == 0) continue;
    std::vector<Step> finer;
    for (Step step : steps) {
      for (step[axis] = 0; step[axis] < constant_of(context_.extent(axis)); ++step[axis])
        finer.push_back(step);
    }
    steps = std::move(finer);
  }
  return steps;
}

Value UnrolledPoints::value(ValueId id, const Step& step) {
  Visit& visit = visit_of(step);
  if (visit.is_bound[id]) return visit.evaluator.value(id);
  const bool reduces = kernel_[id].is_reduction();
  // The evaluator looks at the parts of a guard, so it needs them even where the guard is known.
  if (!reduces) kernel_[id].for_each_source([&](ValueId source) { value(source, step); });
  Value& known = known_[{id, only_on(step, varying_[id])}];
  if (assumed_.contains(id)) known = assumed_.at(id);
  if (!known.is_defined()) known = reduces ? reduce(id, step) : compute(id, step);
  if (!known.is_defined()) known = visit.evaluator.value(id);
  visit.evaluator.bind(id, known);
  visit.is_bound[id] = true;
  return known;
}

Value UnrolledPoints::reduce(ValueId id, const Step& first) {
  const std::vector<Step> steps = steps_from(first, passes::inner_axes_of(kernel_));
  if (ir::gives_position(kernel_[id].reduction)) return find_position(id, steps);
  Accumulator accumulator(context_.code, kernel_, id, vector_.lanes);
  accumulator.keep_order();
  accumulator.reset();
  for (const Step& step : steps) {
    value(kernel_[id].operands[0], step);
    visit_of(step).evaluator.accumulate(accumulator);
  }
  return accumulator.result(accumulator.latest_run());
}

/// The terms come in the order of their positions, so a later one wins only if it is better.
Value UnrolledPoints::find_position(ValueId id, const std::vector<Step>& steps) {
  const passes::Instruction& reduction = kernel_[id];
  Value best;
  Value position;
  for (const Step& step : steps) {
    const Value term = value(reduction.operands[0], step);
    const Value place = convert(value(reduction.operands[1], step), Halide::Int(32));
    if (!best.is_defined()) {
      best = term;
      position = place;
      continue;
    }
    Value wins = reduction.reduction == ir::Reduction::argmax ? term > best : term < best;
    if (term.type().is_float()) wins = wins | (is_nan(term) & ~is_nan(best));
    best = select(wins, term, best);
    position = select(wins, place, position);
  }
  return convert(position, Halide::Int(64));
}

}  // namespace sinter::codegen
