#include "frontend/ops/linalg/factors.h"

#include <sinter/custom_derivatives.h>

#include "frontend/core/context.h"

namespace sinter::frontend::dense {
namespace {

/// `b` times the inverse of the transpose of `upper`.
Tensor divided_by_transpose(const Tensor& b, const Tensor& upper) {
  return turned(substitute(upper, turned(b), {.is_upper = true, .lies_by_columns = true}));
}

/// The same with the inverse of the transpose of L, in `packed`, on the left.
Tensor under_transposed_lower(const Tensor& packed, const Tensor& b) {
  return substitute(turned(packed), b, {.is_upper = true, .unit_diagonal = true});
}

/// `b` is in the order of the factors' rows.
Tensor solve_ordered(const Tensor& packed, const Tensor& b) {
  const Tensor halfway = substitute(packed, b, {.unit_diagonal = true, .lies_by_columns = true});
  return substitute(packed, halfway, {.is_upper = true, .lies_by_columns = true});
}

/// The matrix is [A B; C 0] = [L; M] [U V], where A is square, and B or C is empty.
Tensor lu_gradient(const Pivoted& factors, const Tensor& cotangent) {
  const Dim rows = cotangent.shape(-2);
  const Dim columns = cotangent.shape(-1);
  const Span first{0, min(rows, columns)};
  const Span below{first.end, rows};
  const Span beside{first.end, columns};
  const Tensor square = block_of(factors.packed, first, first);
  const Tensor of_c = divided_by_transpose(block_of(cotangent, below, first), square);
  const Tensor of_b = under_transposed_lower(square, block_of(cotangent, first, beside));
  const Tensor given = block_of(cotangent, first, first);
  const Tensor of_l =
      tril(given - matmul(of_b, turned(block_of(factors.packed, first, beside))), -1);
  const Tensor of_u = triu(given - matmul(turned(block_of(factors.packed, below, first)), of_c));
  const Tensor middle = tril(of_l + matmul(turned(tril(square, -1)), of_l), -1) +
                        triu(matmul(of_u, turned(triu(square))));
  const Tensor of_a = divided_by_transpose(under_transposed_lower(square, middle), square);
  const Tensor ordered = concatenate(
      {concatenate({of_a, of_b}, -1), bordered(of_c, {}, {0, columns - first.end})}, -2);
  return rows_in(ordered, inverse_order(factors.order));
}

/// The matrix is [A B] = Q [R S], where R is square.
Tensor qr_gradient(const Tensor& a, const Orthogonalized& factors,
                   const Orthogonalized& cotangents) {
  const Span first{0, factors.r.shape(-2)};
  const Span beside{first.end, a.shape(-1)};
  const Tensor r = block_of(factors.r, first, first);
  const Tensor of_s = block_of(cotangents.r, first, beside);
  const Tensor of_q = cotangents.q + matmul(block_of(a, {0, a.shape(-2)}, beside), turned(of_s));
  const Tensor middle = matmul(r, turned(triu(block_of(cotangents.r, first, first)))) -
                        matmul(turned(of_q), factors.q);
  const Tensor mirrored = tril(middle) + turned(tril(middle, -1));
  return concatenate(
      {divided_by_transpose(of_q + matmul(factors.q, mirrored), r), matmul(factors.q, of_s)}, -1);
}

/// Reflections make the further columns of Q a function of the first ones, [T; B]. With D for those
/// less the identity, they are `[0; I] + D inv(T - I)^T B^T`.
Tensor gradient_from_further_columns(const Tensor& first, const Tensor& cotangent) {
  const Span top{0, first.shape(-1)};
  const Tensor moved = first - identity_like(first);
  const Tensor square = block_of(moved, top, top);
  const Tensor mix = solution(turned(square), eliminate(turned(square)),
                              turned(block_of(first, {top.end, first.shape(-2)}, top)));
  const Tensor back = turned(solution(square, eliminate(square), matmul(turned(moved), cotangent)));
  return matmul(cotangent, turned(mix)) + concatenate({-matmul(mix, back), back}, -2);
}

}  // namespace

Tensors as_functions_of(const Tensors& arguments, const Tensors& constants,
                        const Pullback& pullback) {
  return detail::custom_vjp([&](const Tensors& /*arguments*/) { return constants; }, pullback,
                            arguments, context.location);
}

Pivoted pivoted_factors(const Tensor& a, const Pivoted& factors) {
  const auto pullback = [&](const Tensors&, const Tensors& cotangents, const Tensors& results) {
    return Tensors{lu_gradient({results[0], factors.order}, cotangents[0])};
  };
  return {as_functions_of({a}, {factors.packed}, pullback)[0], factors.order};
}

Tensor solution(const Tensor& a, const Pivoted& factors, const Tensor& b) {
  const auto pullback = [&](const Tensors& given, const Tensors& cotangents, const Tensors& x) {
    const Tensor packed = pivoted_factors(given[0], factors).packed;
    const Tensor back =
        rows_in(under_transposed_lower(packed, substitute(turned(packed), cotangents[0], {})),
                inverse_order(factors.order));
    return Tensors{-matmul(back, turned(x[0])), back};
  };
  const Tensor x = solve_ordered(factors.packed, rows_in(stop_gradient(b), factors.order));
  return as_functions_of({a, b}, {x}, pullback)[0];
}

Tensor inverse_of(const Tensor& a, const Pivoted& factors) {
  const auto pullback = [](const Tensors&, const Tensors& cotangents, const Tensors& x) {
    return Tensors{-matmul(turned(x[0]), matmul(cotangents[0], turned(x[0])))};
  };
  const Tensor ordered = astype(expand_dims(factors.order, -1) == iota(a.shape(-1)), a.dtype());
  return as_functions_of({a}, {solve_ordered(factors.packed, ordered)}, pullback)[0];
}

Tensor cholesky_factor(const Tensor& a) {
  const auto pullback = [](const Tensors&, const Tensors& cotangents, const Tensors& results) {
    const Tensor upper = turned(results[0]);
    const auto with_half_diagonal = [](const Tensor& m) {
      return tril(m) - 0.5 * m * identity_like(m);
    };
    const auto divided = [&](const Tensor& m) {
      return substitute(upper, m, {.is_upper = true, .lies_by_columns = true});
    };
    const Tensor both_sides =
        divided(turned(divided(with_half_diagonal(matmul(upper, tril(cotangents[0]))))));
    return Tensors{with_half_diagonal(both_sides + turned(both_sides))};
  };
  return as_functions_of({a}, {lower_root(a)}, pullback)[0];
}

Orthogonalized orthogonal_factors(const Tensor& a, bool is_complete) {
  const Span rows{0, a.shape(-2)};
  const Span first{0, min(a.shape(-2), a.shape(-1))};
  const Orthogonalized found = orthogonalize(a, is_complete);
  const Tensors reduced_factors = as_functions_of(
      {a}, {block_of(found.q, rows, first), block_of(found.r, first, {0, a.shape(-1)})},
      [](const Tensors& given, const Tensors& cotangents, const Tensors& results) {
        return Tensors{
            qr_gradient(given[0], {results[0], results[1]}, {cotangents[0], cotangents[1]})};
      });
  if (!is_complete || first.end == rows.end) return {reduced_factors[0], reduced_factors[1]};
  const Tensors further =
      as_functions_of({reduced_factors[0]}, {block_of(found.q, rows, {first.end, rows.end})},
                      [](const Tensors& given, const Tensors& cotangents, const Tensors&) {
                        return Tensors{gradient_from_further_columns(given[0], cotangents[0])};
                      });
  return {concatenate({reduced_factors[0], further[0]}, -1),
          bordered(reduced_factors[1], {0, rows.end - first.end}, {})};
}

}  // namespace sinter::frontend::dense
