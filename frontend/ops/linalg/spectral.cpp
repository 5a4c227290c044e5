#include "frontend/ops/linalg/spectral.h"

#include <sinter/control_flow.h>
#include <sinter/linalg.h>

#include "frontend/core/context.h"
#include "frontend/ops/linalg/factors.h"
#include "frontend/ops/support/real_functions.h"
#include "graph/types/symbolic.h"

namespace sinter::frontend::dense {
namespace {

Tensor as_row(const Tensor& values) {
  return expand_dims(values, -2);
}

/// Iterations need not end for a matrix that is not finite, so they get zeros in its place.
class FiniteMatrices {
 public:
  explicit FiniteMatrices(const Tensor& a) : is_finite_(all(isfinite(a), {-2, -1})) {}

  Tensor cleared(const Tensor& a) const { return where(for_each_matrix(is_finite_), a, 0); }
  Tensor values(const Tensor& x) const {
    return where(expand_dims(is_finite_, -1), x, not_a_number);
  }
  Tensor vectors(const Tensor& x) const {
    return where(for_each_matrix(is_finite_), x, not_a_number);
  }

 private:
  Tensor is_finite_;
};

/// For each column, the sign of its greatest element. Rounding must not decide among elements that
/// are equally great, so this takes the first that comes close.
Tensor leading_signs(const Tensor& vectors) {
  constexpr double close = 0.999;
  const Tensor sizes = abs(vectors);
  const Tensor rows = as_dtype(vectors.shape(-2) - expand_dims(iota(vectors.shape(-2)), 1), i32);
  const Tensor marks = where(sizes >= close * linalg::vector_norm(sizes, -2, keep_dims, {infinity}),
                             2 * rows + (vectors < 0), 0);
  const PadWidth in_case_of_none{0, vectors.shape(-2).lower_bound() == 0 ? 1 : 0};
  return as_dtype(1 - 2 * (max(bordered(marks, in_case_of_none, {}), -2, keep_dims) & 1),
                  vectors.dtype());
}

/// `x[i][j] / (values[j] - values[i])`, and 0 on the diagonal.
Tensor over_gaps(const Tensor& x, const Tensor& values) {
  const Tensor is_diagonal = eye(values.shape(-1), {boolean, values.device()});
  return where(is_diagonal, 0, x / where(is_diagonal, 1, as_row(values) - expand_dims(values, -1)));
}

Spectrum eigen_pair(const Tensor& a, const Spectrum& found) {
  const Tensors both = as_functions_of(
      {a}, {found.values, found.vectors},
      [](const Tensors&, const Tensors& cotangents, const Tensors& results) {
        const Tensor& v = results[1];
        const Tensor overlaps = matmul(turned(v), cotangents[1]);
        const Tensor middle =
            over_gaps((overlaps - turned(overlaps)) / 2, results[0]) + diag_embed(cotangents[0]);
        return Tensors{matmul(matmul(v, middle), turned(v))};
      });
  return {both[0], both[1]};
}

/// With the signs fixed, and without derivatives.
Singular constant_singular_factors(const Tensor& a, bool is_complete) {
  const Dim rows = a.shape(-2);
  const Dim columns = a.shape(-1);
  const Dim count = min(rows, columns);
  const FiniteMatrices finite(a);
  const Tensor clean = finite.cleared(a);
  // Each is a view of the shape that is wanted, of which the sizes of a call choose one.
  const auto tall_or_wide = [&](const Tensor& tall, const Tensor& wide, const Dim& m,
                                const Dim& n) {
    if (ir::known_at_most(columns, rows)) return resized(tall, m, n);
    if (ir::known_at_most(rows, columns)) return resized(wide, m, n);
    return where(less_equal(columns, rows), resized(tall, m, n), resized(wide, m, n));
  };
  const auto [left, values, right] =
      decompose(tall_or_wide(clean, turned(clean), max(rows, columns), count), is_complete);
  const Tensor u = tall_or_wide(left, right, rows, is_complete ? rows : count);
  const Tensor v = tall_or_wide(right, left, columns, is_complete ? columns : count);
  const Tensor signs = leading_signs(resized(u, rows, count));
  const auto with_signs = [&](const Tensor& x) {
    return finite.vectors(where(resized(signs, 1, x.shape(-1)) < 0, -x, x));
  };
  return {with_signs(u), finite.values(values), with_signs(v)};
}

/// The part of the gradient that turns `vectors` out of their span, if there is room for that.
Tensor out_of_span(const Tensor& vectors, const Tensor& cotangent, const Tensor& values) {
  const Tensor has_room = less(vectors.shape(-1), vectors.shape(-2));
  const Tensor outside = cotangent - matmul(vectors, matmul(turned(vectors), cotangent));
  return where(has_room, outside / where(has_room, as_row(values), 1), 0);
}

/// `found` is reduced.
Singular singular_triple(const Tensor& a, const Singular& found) {
  const auto pullback = [](const Tensors&, const Tensors& cotangents, const Tensors& results) {
    const Tensor& u = results[0];
    const Tensor& s = results[1];
    const Tensor& v = results[2];
    const Tensor of_u = matmul(turned(u), cotangents[0]);
    const Tensor of_v = matmul(turned(v), cotangents[2]);
    const Tensor sums =
        where(eye(s.shape(-1), {boolean, s.device()}), 1, as_row(s) + expand_dims(s, -1));
    const Tensor twisted =
        (of_u - turned(of_u)) * as_row(s) + expand_dims(s, -1) * (of_v - turned(of_v));
    const Tensor middle = over_gaps(twisted / sums, s) + diag_embed(cotangents[1]);
    Tensor left = matmul(u, middle);
    if (u.shape(-2) != u.shape(-1)) left += out_of_span(u, cotangents[0], s);
    Tensor gradient = matmul(left, turned(v));
    if (v.shape(-2) != v.shape(-1)) gradient += matmul(u, turned(out_of_span(v, cotangents[2], s)));
    return Tensors{gradient};
  };
  const Tensors all = as_functions_of({a}, {found.u, found.values, found.v}, pullback);
  return {all[0], all[1], all[2]};
}

/// `left right` is the pseudo-inverse. Both are constants.
std::pair<Tensor, Tensor> inverse_factors(const Tensor& a, const Tensor& share) {
  const auto [u, s, v] = constant_singular_factors(a, false);
  const Tensor cutoff = share * linalg::vector_norm(s, -1, keep_dims, {infinity});
  return {v * as_row(where(s > cutoff, 1 / s, 0)), turned(u)};
}

Tensor solved_by_singular_values(const Tensor& a, const Tensor& b, const Tensor& share) {
  const auto [left, right] = inverse_factors(a, share);
  return matmul(left, matmul(right, b));
}

/// R and `Q^T b`, with as many rows as `a` has columns.
std::pair<Tensor, Tensor> triangular_system(const Tensor& a, const Tensor& b) {
  const Dim size = a.shape(-1);
  if (ir::estimate(b.shape(-1)) > ir::estimate(size)) {
    const auto [q, r] = orthogonalize(a, false);
    return {resized(r, size, size), resized(matmul(turned(q), b), size, b.shape(-1))};
  }
  // A few more columns cost less than Q does. A NaN among them would reach all the others.
  const Tensor is_finite = all(isfinite(b), -2, keep_dims);
  const Dim columns = size + b.shape(-1);
  const Tensor r =
      resized(orthogonalize(concatenate({a, where(is_finite, b, 0)}, -1), false).r, size, columns);
  return {narrow(r, -1, 0, size), where(is_finite, narrow(r, -1, size, b.shape(-1)), not_a_number)};
}

/// Singular values cost several times what QR does, and are needed only if some may be cut off.
Tensor constant_least_squares(const Tensor& a, const Tensor& b, const Tensor& share) {
  if (ir::estimate(a.shape(-2)) < ir::estimate(a.shape(-1)))
    return solved_by_singular_values(a, b, share);
  const std::pair<Tensor, Tensor> system = triangular_system(a, b);
  const Tensor& r = system.first;
  const Triangular upper{.is_upper = true};
  const Tensor most_condition =
      linalg::matrix_norm(r) * linalg::matrix_norm(substitute(r, identity_like(r), upper));
  return cond(
      all(most_condition * share < 1), [&] { return substitute(r, system.second, upper); },
      [&] { return solved_by_singular_values(r, system.second, share); }, context.location);
}

/// Golub and Pereyra's, with no product that is square in the longer side.
Tensor pseudo_inverse_gradient(const Tensor& a, const Tensor& inverse, const Tensor& cotangent) {
  const auto for_tall = [](const Tensor& x, const Tensor& p, const Tensor& g) {
    const Tensor beside_range = matmul(turned(g), matmul(p, turned(p)));
    const Tensor crossed = matmul(p, turned(g));
    return beside_range - matmul(x, matmul(p, beside_range)) +
           matmul(turned(p), crossed - matmul(crossed, matmul(p, x)) - turned(crossed));
  };
  return ir::estimate(a.shape(-2)) >= ir::estimate(a.shape(-1))
             ? for_tall(a, inverse, cotangent)
             : turned(for_tall(turned(a), turned(inverse), turned(cotangent)));
}

}  // namespace

Spectrum eigen_factors(const Tensor& symmetric) {
  const FiniteMatrices finite(symmetric);
  const auto [values, vectors] = diagonalize(finite.cleared(symmetric));
  const Spectrum found{finite.values(values), finite.vectors(vectors * leading_signs(vectors))};
  const auto of_values = [&](const Tensors& given, const Tensors& cotangents, const Tensors&) {
    const Tensor v = eigen_pair(given[0], found).vectors;
    return Tensors{matmul(v * as_row(cotangents[0]), turned(v))};
  };
  return {as_functions_of({symmetric}, {found.values}, of_values)[0],
          eigen_pair(symmetric, found).vectors};
}

Singular singular_factors(const Tensor& a, bool is_complete) {
  const Singular whole = constant_singular_factors(a, is_complete);
  const Dim count = whole.values.shape(-1);
  const Singular found{resized(whole.u, a.shape(-2), count), whole.values,
                       resized(whole.v, a.shape(-1), count)};
  const auto of_values = [&](const Tensors& given, const Tensors& cotangents, const Tensors&) {
    const Singular triple = singular_triple(given[0], found);
    return Tensors{matmul(triple.u * as_row(cotangents[0]), turned(triple.v))};
  };
  const Singular triple = singular_triple(a, found);
  const auto completed = [&](const Tensor& first, const Tensor& all) {
    return concatenate({first, narrow(all, -1, count, all.shape(-1) - count)}, -1);
  };
  return {completed(triple.u, whole.u), as_functions_of({a}, {found.values}, of_values)[0],
          completed(triple.v, whole.v)};
}

Tensor pseudo_inverse(const Tensor& a, const Tensor& share) {
  const auto [left, right] = inverse_factors(a, share);
  const auto pullback = [](const Tensors& given, const Tensors& cotangents, const Tensors& x) {
    return Tensors{pseudo_inverse_gradient(given[0], x[0], cotangents[0])};
  };
  return as_functions_of({a}, {matmul(left, right)}, pullback)[0];
}

Tensor least_squares(const Tensor& a, const Tensor& b, const Tensor& share) {
  const auto pullback = [&](const Tensors& given, const Tensors& cotangents, const Tensors&) {
    const Tensor inverse = pseudo_inverse(given[0], share);
    return Tensors{
        pseudo_inverse_gradient(given[0], inverse, matmul(cotangents[0], turned(given[1]))),
        matmul(turned(inverse), cotangents[0])};
  };
  const Tensor x = constant_least_squares(stop_gradient(a), stop_gradient(b), share);
  return as_functions_of({a, b}, {x}, pullback)[0];
}

}  // namespace sinter::frontend::dense
