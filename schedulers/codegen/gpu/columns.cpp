#include <map>

#include "passes/fusion/kernel_analysis.h"
#include "schedulers/codegen/gpu/templates.h"
#include "schedulers/codegen/order/stepwise.h"

namespace sinter::codegen::gpu {
namespace {

using Level = passes::Store::Level;
using schedulers::gpu::Vectors;

/// Vector `number` among the outer points, where the vector axis has `counts` for vectors.
Point outer_vector(const KernelContext& context, const Vectors& vectors, const Value& number,
                   const std::vector<Value>& counts) {
  const int axis = vectors.axis;
  const int lanes = vectors.lanes;
  const Point point = outer_point(context, number, counts);
  const Value& first = point.axes[axis];
  if (vectors.is_packed) return point.vector(axis, first * lanes, lanes);
  return point.vector(axis, first, lanes, ramp(first, counts[axis], lanes) < context.extent(axis),
                      counts[axis]);
}

std::vector<Value> count_outer_vectors(const KernelContext& context, const Vectors& vectors) {
  const int axis = vectors.axis;
  std::vector<Value> counts(context.scalars.begin(),
                            context.scalars.begin() + context.kernel.outer_axes);
  counts[axis] = ceil_divide(context.extent(axis), context.code.index(vectors.lanes));
  return counts;
}

/// A block is `sharing` layers of threads. Within a layer, neighbours own neighbouring vectors; the
/// layers take turns at the steps of one inner axis, and join their results in shared memory.
class Columns {
 public:
  Columns(const KernelContext& context, const schedulers::gpu::Columns& schedule,
          const Thread& thread)
      : context_(context),
        code_(context.code),
        schedule_(schedule),
        thread_(thread),
        sharing_(schedule.sharing.exists() ? context[schedule.sharing] : code_.index(1)),
        width_(thread.count >> log2_of(sharing_)),
        layer_(thread.index >> log2_of(width_)),
        place_(thread.index & (width_ - 1)) {
    const std::vector<Value> counts = count_outer_vectors(context, schedule.vectors);
    const Value number = thread.block * width_ + place_;
    const Value total = product_of(counts);
    // Spare threads repeat the last one's loads, because all must reach the barriers.
    is_active_ = number < total;
    point_ = outer_vector(context, schedule.vectors, min(number, total - 1), counts);
  }

  void emit() {
    const auto body = [&] {
      for (const passes::Sweep& sweep : passes::sweeps_of(context_.kernel)) emit_sweep(sweep);
      code_.when(is_active_ & equal(layer_, 0), [&] { evaluator_at(point_).store(Level::outer); });
    };
    code_.when(schedule_.sharing.exists() ? Value() : is_active_, body);
  }

 private:
  Evaluator evaluator_at(const Point& point) const {
    Evaluator evaluator(context_, point);
    for (const auto& [reduction, result] : results_) evaluator.bind(reduction, result);
    return evaluator;
  }

  /// Goes through this layer's share of the inner axes from `axis` on, but for the shared one.
  void for_own_points(const Point& point, int axis, const Value& layer,
                      const std::function<void(const Point&)>& body) const {
    if (schedule_.other_layers.empty())
      return for_each_inner(context_, point, schedule_.shared_axis, body);
    if (axis == schedule_.shared_axis) ++axis;
    if (axis == context_.kernel.axes()) return body(point);
    const int layers = schedule_.other_layers[axis - context_.kernel.outer_axes];
    const Value first = layer & (layers - 1);
    code_.repeat((context_.extent(axis) - first + (layers - 1)) / layers, [&](const Value& step) {
      for_own_points(point.with(axis, step * layers + first), axis + 1, layer / layers, body);
    });
  }

  void emit_sweep(const passes::Sweep& sweep) {
    std::vector<Accumulator> accumulators;
    for (const ValueId reduction : sweep.reductions)
      accumulators.emplace_back(code_, context_.kernel, reduction, schedule_.vectors.lanes).reset();
    const int axis = schedule_.shared_axis;
    int others = 1;
    for (const int layers : schedule_.other_layers) others *= layers;
    const Value sharing = sharing_ / others;
    const Value layer = layer_ / others;
    const Value own_steps =
        select(is_active_, (context_.extent(axis) - layer + sharing - 1) >> log2_of(sharing),
               code_.index(0));
    for_own_points(point_, context_.kernel.outer_axes, layer_, [&](const Point& point) {
      take_steps(context_, sweep, accumulators, schedule_.steps_together, own_steps, own_steps,
                 [&](const Value& step, bool) {
                   return evaluator_at(point.with(axis, step * sharing + layer));
                 });
    });
    for (const Accumulator& accumulator : accumulators) {
      if (!context_.kernel[accumulator.reduction()].is_reduction()) continue;
      results_.emplace(
          accumulator.reduction(),
          accumulator.result(join_in_shared(thread_, accumulator, sharing_, layer_, width_)));
    }
  }

  const KernelContext& context_;
  Code& code_;
  const schedulers::gpu::Columns& schedule_;
  const Thread& thread_;
  Value sharing_;
  Value width_;
  Value layer_;
  Value place_;
  Value is_active_;
  Point point_;
  std::map<ValueId, Value> results_;
};

}  // namespace

void emit(const KernelContext& context, const schedulers::gpu::Pointwise& schedule,
          const Thread& thread) {
  emit(context, schedulers::gpu::Columns{.vectors = schedule.vectors}, thread);
}

void emit(const KernelContext& context, const schedulers::gpu::Columns& schedule,
          const Thread& thread) {
  if (!schedule.is_aligned.exists()) return Columns(context, schedule, thread).emit();
  schedulers::gpu::Columns packed = schedule;
  packed.vectors.is_packed = true;
  const Value& is_aligned = context[schedule.is_aligned];
  context.code.when(equal(is_aligned, 1), [&] { Columns(context, packed, thread).emit(); });
  context.code.when(equal(is_aligned, 0), [&] { Columns(context, schedule, thread).emit(); });
}

void emit(const KernelContext& context, const schedulers::gpu::Stepwise& schedule,
          const Thread& thread) {
  const std::vector<Value> counts = count_outer_vectors(context, schedule.vectors);
  const Value number = thread.block * thread.count + thread.index;
  context.code.when(number < product_of(counts), [&] {
    take_own_steps(context, outer_vector(context, schedule.vectors, number, counts),
                   schedule.steps_together);
  });
}

}  // namespace sinter::codegen::gpu
