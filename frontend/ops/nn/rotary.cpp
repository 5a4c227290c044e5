#include <sinter/ops.h>

#include "frontend/ops/nn/checks.h"
#include "frontend/ops/support/promotion.h"
#include "graph/types/symbolic.h"

namespace sinter {

using namespace frontend;

Tensor rotary_embedding(const Operand& x, const Operand& cosines, const Operand& sines,
                        RotaryLayout layout) {
  const OpCall call("rotary_embedding", x);
  check_floating(x, 1);
  if (cosines.rank() == 0 || cosines.shape() != sines.shape() ||
      ir::known_at_most(x.shape(-1) + 1, 2 * cosines.shape(-1))) {
    refuse("expected cosines and sines of one shape, with at most {} pairs, got {} and {}",
           x.shape(-1) / 2, cosines.shape(), sines.shape());
  }
  const Dim pairs = cosines.shape(-1);
  const Shape leading = axes_between(x.shape(), 0, x.rank() - 1);
  const Tensor wide = widened(x);
  const Tensor turning = narrow(wide, -1, 0, 2 * pairs);

  // The members of a pair get an axis of their own, so a flip gives each its partner.
  const bool has_halves = layout == RotaryLayout::halves;
  const int members = has_halves ? -2 : -1;
  const Tensor own =
      reshaped(turning, joined(leading, has_halves ? Shape{2, pairs} : Shape{pairs, 2}));
  const auto for_members = [&](const Tensor& table) {
    const Tensor whole = broadcast(table, joined(leading, {pairs}), "a table of angles");
    return expand_dims(as_dtype(whole, wide.dtype()), members);
  };
  const Tensor signs = along_axis(2 * iota(2) - 1, members + 2, 2);
  const Tensor turned =
      reshaped(own * for_members(cosines) + flip(own, members) * (for_members(sines) * signs),
               turning.shape());
  const Dim rest = x.shape(-1) - 2 * pairs;
  return as_dtype(rest == 0 ? turned : concatenate({turned, narrow(wide, -1, 2 * pairs, rest)}, -1),
                  x.dtype());
}

Tensor rotary_angles(const Operand& positions, const Dim& width, double base) {
  const OpCall call("rotary_angles", positions);
  if (ir::known_at_most(width, 0) || width % 2 == 1 || !(base > 0)) {
    refuse("expected an even width and a base above 0, got {} and {}", width, base);
  }
  const Tensor wide = widened(strong(positions));
  const Tensor exponents = as_dtype(2 * iota(width / 2), wide.dtype()) / width;
  return expand_dims(wide, -1) * (1 / pow(base, exponents));
}

}  // namespace sinter
