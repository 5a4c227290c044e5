#include "schedulers/rules/in_order.h"

#include "graph/types/symbolic.h"

namespace sinter::schedulers {

std::optional<Dim> parts_of_scan(const passes::LoweredGroup& group, std::int64_t least_length) {
  const passes::Kernel& kernel = group.kernel;
  const passes::ValueId running = find_running(kernel);
  if (running == passes::none || kernel.inner_axes != 1) return std::nullopt;
  const int axis = kernel.outer_axes;
  if (has_parts(kernel[running]))
    return max(ir::ceil_divide(group.dim(axis), group.dim(kernel[running].argument)), 1);
  const bool is_dense = std::ranges::any_of(kernel.stores, [&](const passes::Store& store) {
    return group.stride_along(store.address, axis) == 1;
  });
  if (!is_dense || group.dim(axis).upper_bound() < least_length) return std::nullopt;
  return 1;
}

}  // namespace sinter::schedulers
