#include "frontend/ops/complex/primitives.h"

#include <sinter/control_flow.h>
#include <sinter/ops.h>

#include <algorithm>

#include "frontend/ops/complex/functions.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter::frontend {
namespace {

using ir::Op;

Tensor real_product(const Tensor& left, const Tensor& right) {
  return record(Op::matmul, {left, right});
}

/// Pairs times blocks of [[x, y], [-y, x]] are pairs again, so one real product does it all.
Tensor matrix_product(const Tensor& left, const Tensor& right) {
  const auto [x, y] = parts_of(right);
  if (left.shape(-2) == 1 || right.shape(-1) == 1) {
    // These are sums that share one pass over the matrix.
    const auto [u, v] = parts_of(left);
    return complex(real_product(u, x) - real_product(v, y),
                   real_product(u, y) + real_product(v, x));
  }
  const int last = left.rank() - 1;
  const Dim depth = 2 * left.shape(-1);
  const Shape blocks =
      with_extent(with_extent(right.shape(), last - 1, depth), last, 2 * right.shape(-1));
  const Tensor product =
      real_product(reshaped(view_as_real(left), with_extent(left.shape(), last, depth)),
                   reshaped(view_as_real(stack({right, complex(-y, x)}, -2)), blocks));
  return view_as_complex(
      reshaped(product, joined(with_extent(left.shape(), last, right.shape(-1)), {2})));
}

/// The last product and the running ones, one step at a time.
std::pair<Tensor, Tensor> products_in_order(const Tensor& z, int axis, bool reverse) {
  const Tensor terms = moveaxis(z, axis, 0);
  const auto step = [](const Tensor& so_far, const Tensor& factor) {
    const Tensor next = so_far * factor;
    return std::pair(next, next);
  };
  const auto [last, running] = scan(step, ones(axes_between(terms.shape(), 1, z.rank()), z.dtype()),
                                    reverse ? flip(terms, 0) : terms);
  return {last, moveaxis(reverse ? flip(running, 0) : running, 0, axis)};
}

Tensor product_along(const Tensor& z, int axis) {
  const Dim extent = z.shape(axis);
  if (!extent.is_constant() || extent == 0) return products_in_order(z, axis, false).first;
  if (extent == 1) return squeeze(z, axis);
  const Dim half = extent / 2;
  const Tensor halved = slice_along(z, axis, 0, half) * slice_along(z, axis, half, half);
  if (extent == 2 * half) return product_along(halved, axis);
  return product_along(halved, axis) * squeeze(slice_along(z, axis, extent - 1, 1), axis);
}

/// Each round doubles the number of factors that an element has taken in.
Tensor running_product(const Tensor& z, const ir::CumulativeAttributes& how) {
  const Dim extent = z.shape(how.axis);
  if (!extent.is_constant()) return products_in_order(z, how.axis, how.reverse).second;
  Tensor running = how.reverse ? flip(z, how.axis) : z;
  for (std::int64_t span = 1; span < extent.value(); span *= 2) {
    const auto run_from = [&](std::int64_t start) {
      return slice_along(running, how.axis, start, extent - span);
    };
    running = concatenate({slice_along(running, how.axis, 0, span), run_from(0) * run_from(span)},
                          how.axis);
  }
  return how.reverse ? flip(running, how.axis) : running;
}

std::optional<Tensor> reduction_over_parts(const Tensor& z, const ir::Attributes& attributes) {
  if (const auto* how = std::get_if<ir::CumulativeAttributes>(&attributes))
    return how->kind == ir::Reduction::product ? std::optional(running_product(z, *how))
                                               : std::nullopt;
  const auto& [kind, axes] = std::get<ir::ReduceAttributes>(attributes);
  if (kind != ir::Reduction::product) return std::nullopt;
  Tensor product = z;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis)
    product = product_along(product, *axis);
  return product;
}

std::optional<Tensor> over_parts(Op op, const std::vector<Tensor>& operands,
                                 const ir::Attributes& attributes) {
  if (op == Op::matmul) return matrix_product(operands[0], operands[1]);
  if (op == Op::reduce || op == Op::cumulative)
    return reduction_over_parts(operands[0], attributes);
  if (!ir::is_elementwise(op)) return std::nullopt;
  const Parts a = parts_of(operands.front());
  const Parts b = operands.size() == 1 ? a : parts_of(operands.back());
  switch (op) {
    case Op::cast:
      if (std::get<ir::CastAttributes>(attributes).dtype != boolean) return std::nullopt;
      return (a.x != 0) | (a.y != 0);
    case Op::equal: return (a.x == b.x) & (a.y == b.y);
    case Op::not_equal: return (a.x != b.x) | (a.y != b.y);
    case Op::abs: return hypot(a.x, a.y);
    case Op::round: return complex(round(a.x), round(a.y));
    case Op::multiply: return from_parts(complex_math::multiply(a, b));
    case Op::divide: return from_parts(complex_math::divide(a, b));
    case Op::power: return from_parts(complex_math::pow(a, b));
    case Op::sqrt: return from_parts(complex_math::sqrt(a));
    case Op::exp: return from_parts(complex_math::exp(a));
    case Op::expm1: return from_parts(complex_math::expm1(a));
    case Op::log: return from_parts(complex_math::log(a));
    case Op::log1p: return from_parts(complex_math::log1p(a));
    case Op::tanh: return from_parts(complex_math::tanh(a));
    case Op::sin: return from_parts(complex_math::sin(a));
    case Op::cos: return from_parts(complex_math::cos(a));
    default: return std::nullopt;
  }
}

}  // namespace

Tensor record_over_parts(Op op, const std::vector<Tensor>& operands,
                         const ir::Attributes& attributes) {
  if (std::optional<Tensor> result = over_parts(op, operands, attributes)) return *result;
  refuse_complex(std::ranges::find_if(operands, is_complex, &Tensor::dtype)->dtype());
}

}  // namespace sinter::frontend
