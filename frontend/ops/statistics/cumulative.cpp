#include <sinter/ops.h>

#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter {
namespace {

using namespace frontend;
using ir::Reduction;

Tensor running(Reduction kind, const Tensor& x, int axis, const CumulativeOptions& options) {
  const int resolved = resolve_axis(axis, x.shape());
  Tensor terms = x;
  if (options.exclusive) {
    const Dim gap = min(x.shape(resolved), 1);
    const std::size_t rank = x.shape().size();
    ir::PadAttributes widths{std::vector<Dim>(rank), std::vector<Dim>(rank)};
    (options.reverse ? widths.after : widths.before)[resolved] = gap;
    terms = record(ir::Op::pad,
                   {slice_along(x, resolved, options.reverse ? gap : 0, x.shape(resolved) - gap),
                    literal(ir::identity_of(kind, x.dtype()))},
                   widths);
  }
  return record(ir::Op::cumulative, {terms},
                ir::CumulativeAttributes{kind, resolved, options.reverse});
}

}  // namespace

Tensor cumsum(const Operand& x, int axis, const CumulativeOptions& options) {
  const OpCall call("cumsum", x);
  return running(Reduction::sum, accumulable(x), axis, options);
}

Tensor cumprod(const Operand& x, int axis, const CumulativeOptions& options) {
  const OpCall call("cumprod", x);
  return running(Reduction::product, accumulable(x), axis, options);
}

Tensor cummax(const Operand& x, int axis, const CumulativeOptions& options) {
  const OpCall call("cummax", x);
  return running(Reduction::max, x, axis, options);
}

Tensor cummin(const Operand& x, int axis, const CumulativeOptions& options) {
  const OpCall call("cummin", x);
  return running(Reduction::min, x, axis, options);
}

}  // namespace sinter
