#include "schedulers/codegen/gpu/templates.h"
#include "schedulers/codegen/unrolled_points.h"

namespace sinter::codegen::gpu {

void emit(const KernelContext& general, const schedulers::gpu::Unrolled& schedule,
          const Thread& thread) {
  const KernelContext context = with_constants(general, schedule.constants);
  const int axis = schedule.vectors.axis;
  const int lanes = schedule.vectors.lanes;
  std::vector<Value> counts(context.scalars.begin(),
                            context.scalars.begin() + context.kernel.outer_axes);
  counts[axis] = ceil_divide(counts[axis], context.code.index(lanes));
  const Value number = thread.block * thread.count + thread.index;
  context.code.when(number < product_of(counts), [&] {
    const Point point = outer_point(context, number, counts);
    const Value& first = point.axes[axis];
    const Value mask =
        schedule.is_exact ? Value() : ramp(first, counts[axis], lanes) < context.extent(axis);
    UnrolledPoints(context,
                   schedule.vectors.is_packed
                       ? point.vector(axis, first * lanes, lanes)
                       : point.vector(axis, first, lanes, mask, counts[axis]),
                   {})
        .emit();
  });
}

}  // namespace sinter::codegen::gpu
