#include "frontend/ops/linalg/determinant.h"

#include <sinter/control_flow.h>
#include <sinter/ops.h>

#include <cmath>
#include <vector>

#include "frontend/core/context.h"
#include "frontend/ops/linalg/factors.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/real_functions.h"

namespace sinter::frontend::dense {
namespace {

/// The determinant of the permutation: whether an even number of pairs are out of order.
Tensor sign_of_order(const Pivoted& factors) {
  const Tensor& order = factors.order;
  const Tensor is_inverted = triu(expand_dims(order, -1) > expand_dims(order, -2));
  const Tensor count = reduced(ir::Reduction::sum, astype(is_inverted, i32),
                               {order.rank() - 1, order.rank()}, KeepDims::no);
  return astype(1 - 2 * (count & 1), factors.packed.dtype());
}

/// A library may skip products with 0, and so leave a NaN in L alone.
Tensor pivots_of(const Pivoted& factors) {
  return where(expand_dims(any(isnan(factors.packed), {-2, -1}), -1), not_a_number,
               diagonal_of(factors.packed));
}

Tensor determinant_from(const Pivoted& factors) {
  return sign_of_order(factors) * prod(pivots_of(factors), -1);
}

/// The determinant and the adjugate of the block of `x` whose rows and columns `is_inside` marks;
/// the rest of `x` is 0. This is Faddeev and LeVerrier's recurrence, which divides by no element.
/// It is accurate here because the block is triangular, with a diagonal that is next to nothing.
std::pair<Tensor, Tensor> without_division(const Tensor& x, const Tensor& is_inside) {
  using Carry = std::pair<Tensor, Tensor>;
  const Tensor unit = diag_embed(astype(is_inside, x.dtype()));
  const Tensor size = for_each_matrix(sum(is_inside, -1));
  const auto step = [&](const Carry& before, const Tensor& k) {
    const auto advance = [&] {
      const Tensor adjugate = before.first * unit - matmul(x, before.second);
      const Tensor trace = sum(x * matrix_transpose(adjugate), {-2, -1}, keep_dims);
      return Carry(where(k < size, trace / astype(k + 1, x.dtype()), before.first),
                   where(k < size, adjugate, before.second));
    };
    return std::pair(
        cond(any(k < size), advance, [&] { return before; }, context.location), std::tuple());
  };
  return scan(step, Carry(ones_like(astype(size, x.dtype())), zeros_like(x)), iota(x.shape(-1)),
              {.location = context.location})
      .first;
}

/// Adding `lifts` to the pivots of `x` that have vanished makes it a regular matrix `x + W`. With E
/// for their places, det x = det(x + W) det(E - E inv(x + W) W), and this is the derivative of
/// that. It holds for any constant W, so its own derivatives are right too.
Tensor singular_adjugate(const Tensor& x, const Pivoted& factored, const Tensor& has_vanished,
                         const Tensor& lifts) {
  const Tensor& packed = factored.packed;
  const Tensor lower = tril(packed, -1) + identity_like(x);
  const Tensor lift =
      where(expand_dims(has_vanished, -2),
            rows_in(lower, inverse_order(factored.order)) * expand_dims(lifts, -2), 0);
  const Pivoted regular = eliminate(x + lift);
  const Tensor inverse = inverse_of(x + lift, regular);
  const Tensor lifted = matmul(inverse, lift);
  const Tensor computed = where(expand_dims(has_vanished, -1), identity_like(x) - lifted, 0);
  // On and below the diagonal it is only rounding, but the pivots give the values there.
  const Tensor pivots = diagonal_of(packed);
  const Tensor block = computed - stop_gradient(tril(computed)) +
                       diag_embed(where(has_vanished, pivots / (pivots + lifts), 0));
  const auto [small, adjugate] = without_division(block, has_vanished);
  const Tensor quotient = small * inverse + matmul(matmul(lifted, adjugate), inverse);
  const Tensor scale = for_each_matrix(determinant_from(pivoted_factors(x + lift, regular)));
  // Many lifted pivots can overflow where the adjugate is 0.
  return where(isinf(scale) & (quotient == 0), 0, scale) * quotient;
}

Tensor adjugate_of(const Tensor& x, const Pivoted& factored, const Tensor& determinants) {
  // A pivot has vanished if it is tiny beside the terms that cancelled in it.
  const Tensor sizes = abs(factored.packed);
  const Tensor cancelled = sum(tril(sizes, -1) * matrix_transpose(sizes), -1);
  const Tensor has_vanished = diagonal_of(sizes) <= std::sqrt(finfo(x.dtype()).eps) * cancelled;
  return cond(
      any(has_vanished),
      [&] {
        return singular_adjugate(x, factored, has_vanished, where(cancelled > 0, cancelled, 1));
      },
      [&] { return for_each_matrix(determinants) * inverse_of(x, factored); }, context.location);
}

}  // namespace

Tensor determinant(const Tensor& x) {
  const Pivoted factors = eliminate(x);
  const auto pullback = [&](const Tensors& a, const Tensors& cotangents, const Tensors& results) {
    return Tensors{for_each_matrix(cotangents[0]) * turned(adjugate_of(a[0], factors, results[0]))};
  };
  return as_functions_of({x}, {determinant_from(factors)}, pullback)[0];
}

Tensors signed_logarithm(const Tensor& x) {
  const Pivoted factors = eliminate(x);
  const Tensor pivots = pivots_of(factors);
  const auto pullback = [&](const Tensors& a, const Tensors& cotangents, const Tensors&) {
    return Tensors{for_each_matrix(cotangents[0]) * turned(inverse_of(a[0], factors))};
  };
  return {sign_of_order(factors) * prod(sign(pivots), -1),
          as_functions_of({x}, {sum(log(abs(pivots)), -1)}, pullback)[0]};
}

}  // namespace sinter::frontend::dense
