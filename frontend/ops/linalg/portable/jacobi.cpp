#include <sinter/linalg.h>

#include <cmath>

#include "frontend/ops/linalg/portable/tridiagonal.h"
#include "frontend/ops/support/real_functions.h"
#include "graph/types/symbolic.h"

// Jacobi's method. In round t of a sweep, line r is rotated with its *mate*, line (t - r) mod n, so
// that a sweep meets every pair once. Sweeps are costly for a large matrix, which therefore starts
// from a faster method's vectors, and takes a sweep only if those are not good enough.
namespace sinter::frontend::dense::portable {
namespace {

/// Far more than any finite matrix takes.
constexpr int most_sweeps = 60;

/// The symmetric 2 by 2 matrix of each line and its mate, in one column of a panel.
struct Pairs {
  Tensor own;
  Tensor shared;
  /// A shared element up to this counts as 0.
  Tensor floor;
};

struct Start {
  Tensor matrices;
  /// Its rows are orthonormal, and have been applied to those.
  Tensor rotations;
  /// [batch, 1, 1]: errors up to this are left.
  Tensor noise;
  /// [batch, n, 1]: the lines that have greater ones.
  Tensor is_unfinished;
};

bool is_large(const Tensor& x) {
  constexpr std::int64_t longest_for_sweeps_alone = 24;
  return ir::estimate(x.shape(1)) > longest_for_sweeps_alone;
}

Start plain_start(const Tensor& x) {
  return {x, identity_like(x),
          full({x.shape(0), 1, 1}, std::pow(finfo(x.dtype()).eps, 1.5), {x.dtype(), x.device()}),
          ones({x.shape(0), x.shape(1), 1}, {boolean, x.device()})};
}

/// A few roundings of the greatest of `values`, which are [batch, n].
Tensor noise_of(const Tensor& values) {
  constexpr double roundings = 4;
  return roundings * finfo(values.dtype()).eps *
         for_each_matrix(linalg::vector_norm(values, -1, KeepDims::no, {infinity}));
}

Tensor has_more_beside_diagonal(const Tensor& x, const Tensor& floor) {
  return any((abs(x) > floor) & (numbers_along(x, 1) != numbers_along(x, 2)), -1, keep_dims);
}

/// A power of two near each matrix's greatest element. Divided by it, no square overflows.
Tensor scale_of(const Tensor& x) {
  const Tensor greatest = linalg::vector_norm(x, {-2, -1}, keep_dims, {infinity});
  const Tensor exponent =
      x.dtype() == f64 ? bitcast(greatest, u64) >> 52 << 52 : bitcast(greatest, u32) >> 23 << 23;
  return maximum(bitcast(exponent, x.dtype()), finfo(x.dtype()).smallest_normal);
}

/// Rotates until the pairs that `measure(panel, mates, noise)` gives are diagonal.
/// `apply(panel, rotate)` gives the next panel. Gives the last matrices, and the product of the
/// rotations, whose rows have nearly the length 1.
std::pair<Tensor, Tensor> rotate_until_diagonal(const Start& start, const auto& measure,
                                                const auto& apply) {
  const Tensor& x = start.matrices;
  const PanelLayout layout(x);
  const Tensor noise = layout.panel(start.noise);
  /// The panel, the rotations so far, and which lines have turned noticeably in this sweep.
  using State = std::array<Tensor, 3>;
  const double epsilon = finfo(x.dtype()).eps;
  const Dim count = x.shape(1);
  const auto round = [&](const State& before, const Tensor& t) {
    const Tensor lines = iota(count);
    const Tensor mates = where(t >= lines, t - lines, t - lines + count);
    const Pairs pairs = measure(before[0], mates, noise);
    const Tensor other = take(pairs.own, mates, line_axis);
    const Tensor size = sqrt(abs(pairs.own)) * sqrt(abs(other));
    const Tensor turns = along_axis(lines != mates, line_axis, 4) &
                         (abs(pairs.shared) > maximum(epsilon * size, pairs.floor));
    const Tensor slope = (pairs.own - other) / (2 * pairs.shared);
    const Tensor is_positive =
        where(slope == 0, along_axis(lines < mates, line_axis, 4), slope > 0);
    const Tensor magnitude = 1 / (abs(slope) + sqrt(1 + slope * slope));
    const Tensor tangent = where(turns, where(is_positive, magnitude, -magnitude), 0);
    const Tensor cosine = 1 / sqrt(1 + tangent * tangent);
    const Tensor sine = cosine * tangent;
    const auto rotate = [&](const Tensor& panel) {
      return cosine * panel + sine * take(panel, mates, line_axis);
    };
    // What a sweep of smaller rotations leaves is of the order of their squares.
    const double small = std::sqrt(epsilon) / 8;
    const Tensor is_noticeable = turns & (abs(pairs.shared) > 4 * epsilon * size) &
                                 ((magnitude > small) | (abs(pairs.shared) > small * size));
    return std::pair(State{apply(before[0], rotate), rotate(before[1]), before[2] | is_noticeable},
                     std::tuple());
  };
  using Progress = std::pair<State, Tensor>;
  const auto goes_on = [](const Progress& now) {
    return any(now.first[2]) & (now.second < most_sweeps);
  };
  const auto sweep = [&](const Progress& now) {
    const State fresh{now.first[0], now.first[1], zeros_like(now.first[2])};
    return Progress(for_each_step(count, fresh, round).first, now.second + 1);
  };
  const Progress first{
      {layout.panel(x), layout.panel(start.rotations), layout.panel(start.is_unfinished)},
      zeros({}, {i32, x.device()})};
  const State last = while_loop(goes_on, sweep, first, context.location).first;
  return {layout.matrices(last[0]), layout.matrices(last[1])};
}

Tensor squares_of_rows(const Tensor& x) {
  return sum(x * x, -1, keep_dims);
}

Start start_for_eigenvectors(const Tensor& x) {
  if (!is_large(x)) return plain_start(x);
  const Tensor rows = nearly_eigenvectors(x);
  const Tensor nearly_diagonal = matmul(matmul(rows, x), turned(rows));
  const Tensor noise = noise_of(diagonal_of(nearly_diagonal));
  return {nearly_diagonal, rows, noise,
          has_more_beside_diagonal((nearly_diagonal + turned(nearly_diagonal)) / 2, noise)};
}

/// Below it, the product of two rows with these squares changes the shorter by no more than
/// `noise`.
Tensor floor_of_product(const Tensor& squares, const Tensor& others, const Tensor& noise) {
  return noise * sqrt(maximum(squares, others));
}

Start start_for_singular_vectors(const Tensor& x) {
  if (!is_large(x)) return plain_start(x);
  const Tensor rows = turned(diagonalize(matmul(x, turned(x))).vectors);
  const Tensor nearly_orthogonal = matmul(rows, x);
  const Tensor squares = squares_of_rows(nearly_orthogonal);
  const Tensor noise = noise_of(sqrt(squeeze(squares, -1)));
  return {nearly_orthogonal, rows, noise,
          has_more_beside_diagonal(matmul(nearly_orthogonal, turned(nearly_orthogonal)),
                                   floor_of_product(squares, turned(squares), noise))};
}

Tensors square_svd(const Tensor& by_columns) {
  const auto measure = [](const Tensor& a, const Tensor& mates, const Tensor& noise) {
    const Tensor squares = sum(a * a, place_axis, keep_dims);
    return Pairs{squares, sum(a * take(a, mates, line_axis), place_axis, keep_dims),
                 floor_of_product(squares, take(squares, mates, line_axis), noise)};
  };
  const auto on_one_side = [](const Tensor& a, const auto& rotate) { return rotate(a); };
  const Tensor scale = scale_of(by_columns);
  const auto [orthogonal, rotations] =
      rotate_until_diagonal(start_for_singular_vectors(by_columns / scale), measure, on_one_side);
  const Tensor squares = squares_of_rows(rotations);
  const Tensor values = squeeze(sqrt(squares_of_rows(orthogonal) / squares) * scale, -1);
  const Tensor order = argsort(values, -1, Order::descending);
  // The line of a value that is 0 has no direction, so this finds one for it.
  const auto [u, lengths] = orthogonalize(turned(rows_in(orthogonal, order)), false);
  return {take_along_axis(values, order, -1),
          turned(where(expand_dims(diagonal_of(lengths), -2) < 0, -u, u)),
          rows_in(rotations / sqrt(squares), order)};
}

}  // namespace

Tensors eigh(const Tensor& x) {
  const auto measure = [](const Tensor& a, const Tensor& mates, const Tensor& noise) {
    const auto at = [&](const Tensor& places) {
      return take_along_axis(a, along_axis(places, line_axis, 4), place_axis);
    };
    // Rounding leaves it a little short of symmetric, which no rotation can mend.
    const Tensor above = at(mates);
    return Pairs{at(iota(a.shape(line_axis))), (above + take(above, mates, line_axis)) / 2, noise};
  };
  const auto on_both_sides = [](const Tensor& a, const auto& rotate) {
    return rotate(crossed(rotate(a)));
  };
  const Tensor scale = scale_of(x);
  const auto [diagonalized, rotations] =
      rotate_until_diagonal(start_for_eigenvectors(x / scale), measure, on_both_sides);
  const Tensor squares = squares_of_rows(rotations);
  const Tensor values = squeeze(expand_dims(diagonal_of(diagonalized), -1) / squares * scale, -1);
  const Tensor order = argsort(values);
  return {take_along_axis(values, order, -1), rows_in(rotations / sqrt(squares), order)};
}

Tensors svd(const Tensor& by_columns, bool is_complete) {
  const Dim count = by_columns.shape(1);
  const Dim length = by_columns.shape(2);
  if (count == length) return square_svd(by_columns);
  // A library may take R, and its rows are closer to orthogonal than its columns.
  const auto [q, r] = orthogonalize(turned(by_columns), is_complete);
  const auto [right, values, inner] = decompose(turned(resized(r, count, count)), false);
  const Tensor left = turned(matmul(resized(q, length, count), inner));
  return {values, is_complete ? with_block(turned(q), left, 0, 0) : left, turned(right)};
}

}  // namespace sinter::frontend::dense::portable
