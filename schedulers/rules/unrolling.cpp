#include "schedulers/rules/unrolling.h"

#include <set>

#include "graph/types/symbolic.h"
#include "schedulers/rules/schedule_parts.h"

namespace sinter::schedulers {

using passes::LoweredGroup;

std::optional<int> small_size(const Dim& size, int most) {
  if (!size.is_constant() || size == 0 || std::abs(size.value()) > most) return std::nullopt;
  return static_cast<int>(size.value());
}

bool can_unroll(const LoweredGroup& group) {
  const passes::Kernel& kernel = group.kernel;
  std::set<int> written;
  const auto is_plain = [&](const passes::Store& store) {
    return store.guard == passes::none && written.insert(store.buffer).second;
  };
  return small_size(group.points(kernel.outer_axes, kernel.axes()), steps_between_flushes) &&
         passes::count_accumulators(kernel) == passes::count_reductions(kernel) &&
         !passes::has_stacked_sums(kernel) && std::ranges::all_of(kernel.stores, is_plain);
}

bool repays_constants(const LoweredGroup& group) {
  return !ir::known_at_most(group.points(0, group.kernel.axes()), 1 << 13);
}

std::int64_t points_on(const LoweredGroup& group, passes::AxisSet axes) {
  std::int64_t points = 1;
  for (int axis = 0; axis < group.kernel.axes(); ++axis) {
    if ((axes & passes::axis_bit(axis)) != 0) points *= group.dim(axis).value();
  }
  return points;
}

int unrolled_cost(const LoweredGroup& group, const passes::Instruction& step) {
  using Kind = passes::Instruction::Kind;
  constexpr int by_a_constant = 4;
  const bool divides = step.kind == Kind::quotient || step.kind == Kind::remainder;
  return divides && small_size(group.dim(step.argument)) ? by_a_constant : passes::cost_of(step);
}

std::vector<int> constants_for(const LoweredGroup& group, passes::AxisSet axes, bool all_small) {
  using Kind = passes::Instruction::Kind;
  const passes::Kernel& kernel = group.kernel;
  std::vector<int> constants;
  const auto fix = [&](int scalar) {
    const std::optional<int> value =
        scalar == passes::none ? std::nullopt : small_size(group.dim(scalar));
    if (!value) return;
    constants.resize(std::max<std::size_t>(constants.size(), scalar + 1));
    constants[scalar] = *value;
  };
  const auto fix_all = [&](const passes::Address& address) {
    fix(address.offset);
    for (const passes::Address::Term& term : address.terms) fix(term.stride);
  };
  for (int axis = 0; axis < kernel.axes(); ++axis) {
    if ((axes & passes::axis_bit(axis)) != 0) fix(axis);
  }
  if (!all_small) return constants;
  for (const passes::Instruction& step : kernel.instructions) {
    fix_all(step.address);
    if (step.kind == Kind::quotient || step.kind == Kind::remainder || step.kind == Kind::within)
      fix(step.argument);
  }
  for (const passes::Store& store : kernel.stores) fix_all(store.address);
  return constants;
}

}  // namespace sinter::schedulers
