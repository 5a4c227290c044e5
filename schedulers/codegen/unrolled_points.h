#pragma once

#include <map>
#include <vector>

#include "passes/fusion/kernel_analysis.h"
#include "schedulers/codegen/evaluator.h"

namespace sinter::codegen {

/// `context`, in which each scalar that has an entry other than 0 in `constants` is that number.
KernelContext with_constants(KernelContext context, const std::vector<int>& constants);
/// The number that `value` is, if it was given as one.
std::optional<int> constant_of(const Value& value);

/// Straight code for one vector at every point of the inner axes and of some outer ones, whose
/// extents are constants. What several points share is emitted once, and all stores come last.
class UnrolledPoints {
 public:
  UnrolledPoints(const KernelContext& context, Point vector, const std::vector<int>& outer_axes);
  virtual ~UnrolledPoints() = default;

  /// Holds at all points.
  void assume(ValueId id, const Value& value) { assumed_[id] = value; }
  void emit();

 protected:
  /// A position on each axis, which is 0 unless that is unrolled.
  using Step = std::vector<int>;
  struct Result {
    Step step;
    Value value;
  };

  /// A device's own way to compute a value whose sources are known, or an undefined one.
  virtual Value compute(ValueId /*id*/, const Step& /*step*/) { return {}; }
  virtual void write(const passes::Store& store, const std::vector<Result>& results);

  Value value(ValueId id, const Step& step);
  Point point_at(const Step& step) const;
  /// `step`, with 0 on the axes that are not among `axes`.
  static Step only_on(Step step, passes::AxisSet axes);

  const KernelContext& context_;
  const passes::Kernel& kernel_;
  Point vector_;
  std::vector<passes::AxisSet> varying_;
  passes::AxisSet unrolled_;

 private:
  struct Visit {
    Evaluator evaluator;
    std::vector<bool> is_bound;
  };

  Visit& visit_of(const Step& step);
  std::vector<Step> steps_from(const Step& first, passes::AxisSet axes) const;
  Value reduce(ValueId id, const Step& first);
  Value find_position(ValueId id, const std::vector<Step>& steps);

  std::map<ValueId, Value> assumed_;
  std::map<std::pair<ValueId, Step>, Value> known_;
  std::map<Step, Visit> visits_;
};

}  // namespace sinter::codegen
