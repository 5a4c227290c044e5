#include "frontend/ops/linalg/portable/tridiagonal.h"

#include <sinter/linalg.h>

#include <cmath>

#include "frontend/ops/linalg/portable/reflections.h"
#include "frontend/ops/support/real_functions.h"

// Reflections make the matrix tridiagonal. Counting finds its eigenvalues, and inverse iteration
// its vectors. Both go down the diagonal, for all eigenvalues at once.
namespace sinter::frontend::dense::portable {
namespace {

/// Each is [n, batch, 1].
struct Tridiagonal {
  Tensor diagonal;
  Tensor before;  ///< What joins each element of the diagonal to the one before; first 0.
  Tensor after;
};

std::pair<Tridiagonal, Reflection> tridiagonalize(const Tensor& x) {
  /// The matrix, and the two vectors that last changed it, which must be stored for it to change in
  /// place.
  using State = std::array<Tensor, 3>;
  const Dim size = x.shape(1);
  const auto step = [&](const State& before, const Tensor& j) {
    const Tensor& a = before[0];
    const Reflection reflection = reflection_of(entry(a, line_axis, j), minimum(j + 1, size - 1));
    const auto& [direction, strength] = reflection;
    const Tensor image = strength * crossed(sum(a * direction, place_axis, keep_dims));
    const Tensor partner =
        image - direction * (strength / 2 * sum(image * direction, place_axis, keep_dims));
    return std::pair(State{a - (crossed(direction) * partner + crossed(partner) * direction),
                           direction, partner},
                     reflection);
  };
  const PanelLayout layout;
  const Tensor line = layout.panel(zeros({x.shape(0), 1, size}, {x.dtype(), x.device()}));
  const auto [last, reflections] = for_each_step(size, State{layout.panel(x), line, line}, step);
  const Tensor band = layout.matrices(last[0]);
  const auto as_steps = [](const Tensor& matrices) {
    return expand_dims(turned(diagonal_of(matrices)), -1);
  };
  return {{as_steps(band), as_steps(bordered(band, {1, 0}, {})),
           as_steps(block_of(bordered(band, {}, {0, 1}), {0, size}, {1, size + 1}))},
          reflections};
}

/// The next pivot of the matrix less `shifts`, kept away from 0.
Tensor next_pivots(const Tensor& pivots, const Tensor& diagonal, const Tensor& before,
                   const Tensor& shifts) {
  const double least = finfo(pivots.dtype()).eps / 4;
  const Tensor next = diagonal - shifts - before * before / pivots;
  return where(abs(next) < least, -least, next);
}

template <class Carry, class Step>
auto down_the_diagonal(const std::pair<Tensor, Tensor>& sequences, const Carry& start,
                       const Step& step, bool reverse = false) {
  const auto with_both = [&](const Carry& carry, const std::pair<Tensor, Tensor>& elements) {
    return step(carry, elements.first, elements.second);
  };
  return scan(with_both, start, sequences, {.reverse = reverse, .location = context.location});
}

/// [batch, n]. Each is a little too high, so that none is singled out among those that repeat.
Tensor eigenvalues_of(const Tridiagonal& t) {
  constexpr int bits_of_a_pass = 3;
  constexpr int parts = 1 << bits_of_a_pass;
  const DType dtype = t.diagonal.dtype();
  const double epsilon = finfo(dtype).eps;
  const Tensor ranks = as_dtype(iota(t.diagonal.shape(0)), i32);
  const Tensor bound = maximum(linalg::vector_norm(abs(t.diagonal) + abs(t.before) + abs(t.after),
                                                   0, KeepDims::no, {infinity}),
                               1);
  /// Where each eigenvalue's interval starts, and their length.
  using Intervals = std::pair<Tensor, Tensor>;
  const auto narrow_down = [&](const Intervals& intervals) {
    const Tensor length = intervals.second / parts;
    const Tensor shifts =
        intervals.first + length * along_axis(as_dtype(iota(parts - 1) + 1, dtype), 0, 3);
    // There are as many negative pivots as eigenvalues below the shift.
    using Counted = std::pair<Tensor, Tensor>;
    const auto count = [&](const Counted& so_far, const Tensor& diagonal, const Tensor& before) {
      const Tensor pivots = next_pivots(so_far.first, diagonal, before, shifts);
      return std::pair(Counted(pivots, so_far.second + (pivots < 0)), std::tuple());
    };
    const Tensor below =
        down_the_diagonal({t.diagonal, t.before},
                          Counted(ones_like(shifts), zeros_like(shifts, i32)), count)
            .first.second;
    return std::pair(
        Intervals(intervals.first + length * sum(as_dtype(below <= ranks, dtype), 0), length),
        std::tuple());
  };
  const int passes = (3 - std::ilogb(epsilon)) / bits_of_a_pass + 1;
  const Intervals first{broadcast(-bound, {bound.shape(0), ranks.shape(0)}), 2 * bound};
  return for_each_step(passes, first, narrow_down).first.first + 2 * epsilon * bound;
}

/// Orthonormal columns.
Tensor eigenvectors_of(const Tridiagonal& t, const Tensor& shifts) {
  const auto factorize = [&](const Tensor& last, const Tensor& diagonal, const Tensor& before) {
    const Tensor next = next_pivots(last, diagonal, before, shifts);
    return std::pair(next, next);
  };
  const Tensor pivots =
      down_the_diagonal({t.diagonal, t.before}, ones_like(shifts), factorize).second;
  const auto carry_on = [](const Tensor& last, const Tensor& given, const Tensor& factor) {
    const Tensor next = given - factor * last;
    return std::pair(next, next);
  };
  // Any start will do that has no pattern.
  const Tensor own = iota(shifts.shape(1)) + 1;
  const Tensor element = along_axis(own, 0, 3);
  const Tensor mixed = (element * 7919 + own * 4999) % 65521;
  const Tensor start = sin(as_dtype((mixed * mixed + element * own) % 10007, shifts.dtype()));
  // The vectors of close eigenvalues drift together, so each iteration sets them apart again.
  const auto iterate = [&](const Tensor& vectors) {
    const Tensor given = finfo(shifts.dtype()).eps * swapaxes(vectors, 0, 1) / pivots;
    const Tensor halfway =
        down_the_diagonal({given, t.before / pivots}, zeros_like(shifts), carry_on).second;
    const Tensor solved =
        down_the_diagonal({halfway, t.after / pivots}, zeros_like(shifts), carry_on, true).second;
    const Tensor tamed = where(abs(solved) < std::sqrt(finfo(shifts.dtype()).max), solved, 0);
    return std::pair(orthogonalize(swapaxes(tamed, 0, 1), false).q, std::tuple());
  };
  return for_each_step(2, swapaxes(broadcast(start, pivots.shape()), 0, 1), iterate).first;
}

}  // namespace

Tensor nearly_eigenvectors(const Tensor& x) {
  const auto [band, reflections] = tridiagonalize(x);
  const Tensor rows = turned(eigenvectors_of(band, eigenvalues_of(band)));
  const auto [directions, weights] = joined_reflections(reflections);
  return block_reflected(rows, directions, turned(weights));
}

}  // namespace sinter::frontend::dense::portable
