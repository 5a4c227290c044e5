#include <sinter/distributed.h>
#include <sinter/ops.h>
#include <sinter/optim/optimizer.h>

#include "frontend/ops/support/promotion.h"
#include "frontend/optim/clipping.h"
#include "frontend/optim/settings.h"
#include "frontend/transforms/trees.h"

namespace sinter {

Tensor frontend::clip_by_norm(TreeRef gradients, double limit, bool are_parts) {
  frontend::check_above("clip_grad_norm", "a limit", limit, 0);
  const std::vector<frontend::Member> members = frontend::members_of(gradients);
  if (members.empty()) fail("clip_grad_norm: expected a gradient, got none");
  Tensor squares = Operand(0.0);
  for (const frontend::Member& member : members) {
    squares = squares + sum(square(frontend::widened(*member.handle)));
  }
  Tensor norm = sqrt(are_parts ? distributed::all_reduce(squares) : squares);
  const Tensor factor = minimum(limit / (norm + 1e-6), 1);
  for (const frontend::Member& member : members) {
    *member.handle = astype(frontend::widened(*member.handle) * factor, member.handle->dtype());
  }
  return norm;
}

Tensor optim::clip_grad_norm(TreeRef gradients, double limit) {
  return frontend::clip_by_norm(gradients, limit, /*are_parts=*/false);
}

void optim::clip_grad_value(TreeRef gradients, double limit) {
  frontend::check_above("clip_grad_value", "a limit", limit, 0);
  for (const frontend::Member& member : frontend::members_of(gradients)) {
    *member.handle = clip(*member.handle, -limit, limit);
  }
}

}  // namespace sinter
