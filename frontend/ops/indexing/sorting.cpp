#include <sinter/ops.h>

#include <limits>

#include "frontend/ops/support/composite.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter {
namespace {

using namespace frontend;

/// The first `how.count` of `x` along `axis`, or their positions.
Tensor sort_along(const Tensor& x, int axis, const ir::SortAttributes& how) {
  const std::int64_t longest = x.shape(axis).upper_bound();
  if (longest != Dim::unbounded && longest > std::numeric_limits<std::uint32_t>::max())
    refuse("expected an axis of fewer than 2^32 elements, got {}", x.shape(axis));
  return swapaxes(record(ir::Op::sort, {swapaxes(strong(x), axis, -1)}, how), axis, -1);
}

/// `result` is 0 for the values, and 1 for their positions.
Tensor sorted(const char* name, const Tensor& x, int axis, Order order, int result) {
  const ir::SortParameters how{resolve_axis(axis, x.shape()), order == Order::descending, result};
  return composite_if_traced(name, {x}, how, [&](const std::vector<Tensor>& in) {
    return sort_along(in[0], how.axis, {.descending = how.descending, .positions = result == 1});
  });
}

}  // namespace

Tensor argsort(const Operand& x, int axis, Order order) {
  const OpCall call("argsort", x);
  return sorted("argsort", x, axis, order, 1);
}

Tensor sort(const Operand& x, int axis, Order order) {
  const OpCall call("sort", x);
  return sorted("sort", x, axis, order, 0);
}

std::pair<Tensor, Tensor> topk(const Operand& x, const Dim& count, int axis, Order order) {
  const OpCall call("topk", x);
  const int resolved = resolve_axis(axis, x.shape());
  if (count.upper_bound() < 0 || (x.shape(resolved) - count).upper_bound() < 0) {
    refuse("expected a count from 0 to {}, got {}", x.shape(resolved), count);
  }
  const ir::TopParameters how{{resolved, order == Order::descending}, count};
  const std::vector<Tensor> both =
      composites_if_traced(2, "topk", {x}, how, [&](const std::vector<Tensor>& in) {
        const Tensor positions = sort_along(in[0], resolved, {how.descending, true, count});
        return std::vector{take_along_axis(in[0], positions, axis), positions};
      });
  return {both[0], both[1]};
}

}  // namespace sinter
