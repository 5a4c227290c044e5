#include <sinter/linalg.h>

#include <cmath>
#include <functional>

#include "frontend/ops/linalg/determinant.h"
#include "frontend/ops/linalg/factors.h"
#include "frontend/ops/linalg/spectral.h"
#include "frontend/ops/support/algorithm.h"
#include "frontend/ops/support/promotion.h"
#include "graph/types/dtype.h"

namespace sinter::linalg {
namespace {

using namespace frontend;
using namespace frontend::dense;
using Method = ir::FactorizationParameters::Mode;

enum class Sides : std::uint8_t { any, equal };

void check_matrices(const Tensor& x, Sides sides) {
  if (x.rank() < 2 || (sides == Sides::equal && x.shape(-2) != x.shape(-1)))
    refuse("expected {}matrices, got {}", sides == Sides::equal ? "square " : "", x.shape());
}

/// Records `count` results of `body`, which gets the operands in f32 or f64. The first `typed` of
/// those decide the dtype.
Tensors factorized(const ir::FactorizationParameters& how, int count, const Tensors& operands,
                   const AlgorithmBody& body, std::size_t typed = 1) {
  return record_algorithm(ir::to_string(how.mode), operands, how, count, [&](const Tensors& given) {
    const DType dtype = floating_result_dtype({given.begin(), given.begin() + typed});
    expect_real(dtype);
    const auto all_as = [](const Tensors& tensors, DType wanted) {
      Tensors converted;
      for (const Tensor& tensor : tensors) converted.push_back(as_dtype(tensor, wanted));
      return converted;
    };
    return all_as(body(all_as(given, ir::compute_dtype(dtype))), dtype);
  });
}

/// The operands are `a`, `b` and any others. `solver` gets them with `a` and `b` in one batch, and
/// with `b` as matrices.
Tensor solved(const ir::FactorizationParameters& how, const Tensors& operands, Sides sides,
              const std::function<Tensor(const Tensors&)>& solver) {
  const Tensor& a = operands[0];
  const Tensor& b = operands[1];
  check_matrices(a, sides);
  const bool is_vector = b.rank() == 1;
  const std::optional<Shape> batch =
      b.rank() == 0
          ? std::nullopt
          : frontend::broadcast_shapes(batch_shape(a), is_vector ? Shape() : batch_shape(b));
  if (!batch || b.shape(is_vector ? 0 : -2) != a.shape(-2)) {
    const char* rows = sides == Sides::equal ? "n" : "m";
    refuse("expected shapes [..., {0}, n] and [..., {0}, k] or [{0}], got {1} and {2}", rows,
           a.shape(), b.shape());
  }
  const auto body = [&](const Tensors& given) {
    const auto in_batch = [&](const Tensor& x) {
      return broadcast(x, joined(*batch, {x.shape(-2), x.shape(-1)}));
    };
    const auto solve_for = [&](const Tensor& left, const Tensor& right) {
      Tensors all{left, right};
      for (std::size_t i = 2; i < given.size(); ++i) all.push_back(given[i]);
      return solver(all);
    };
    if (is_vector)
      return Tensors{squeeze(solve_for(given[0], in_batch(expand_dims(given[1], 1))), -1)};
    if (given[0].rank() > 2) return Tensors{solve_for(in_batch(given[0]), in_batch(given[1]))};
    // One matrix serves the whole batch, which is just more columns.
    const Tensor rows_first = moveaxis(given[1], -2, 0);
    const Tensor x = solve_for(given[0], flatten(rows_first, 1));
    return Tensors{moveaxis(reshaped(x, with_extent(rows_first.shape(), 0, x.shape(0))), 0, -2)};
  };
  return factorized(how, 1, operands, body, 2)[0];
}

Tensors eigen_parts(const Tensor& x, Triangle triangle, int count) {
  check_matrices(x, Sides::equal);
  const bool is_upper = triangle == Triangle::upper;
  return factorized(
      {.mode = Method::eigh, .is_upper = is_upper}, count, {x}, [&](const Tensors& a) {
        const Tensor lower = is_upper ? turned(a[0]) : a[0];
        const Tensor numbers = iota(lower.shape(-1));
        const auto [values, vectors] =
            eigen_factors(where(numbers <= expand_dims(numbers, 1), lower, turned(lower)));
        return Tensors{values, vectors};
      });
}

/// S, U and Vt.
Tensors singular_parts(const Tensor& x, SvdMode mode, int count) {
  check_matrices(x, Sides::any);
  const bool is_complete = mode == SvdMode::complete;
  return factorized({Method::svd, is_complete}, count, {x}, [&](const Tensors& a) {
    const auto [u, values, v] = singular_factors(a[0], is_complete);
    return Tensors{values, u, turned(v)};
  });
}

/// An operand, so that a number that changes finds the same plan.
Tensor share_of(const RankOptions& options, const Tensor& x, DType dtype) {
  check_matrices(x, Sides::any);
  const DType wide = ir::compute_dtype(dtype);
  if (!options.rtol)
    return as_dtype(Operand(max(x.shape(-2), x.shape(-1))) * finfo(wide).eps, wide);
  if (std::isnan(*options.rtol) || *options.rtol < 0)
    refuse("expected an rtol of 0 or more, got {}", *options.rtol);
  return as_dtype(Operand(*options.rtol), wide);
}

}  // namespace

Tensor det(const Operand& x) {
  const OpCall call("det", x);
  check_matrices(x, Sides::equal);
  return factorized({Method::det}, 1, {x},
                    [](const Tensors& a) { return Tensors{determinant(a[0])}; })[0];
}

std::pair<Tensor, Tensor> slogdet(const Operand& x) {
  const OpCall call("slogdet", x);
  check_matrices(x, Sides::equal);
  const Tensors parts = factorized({Method::slogdet}, 2, {x},
                                   [](const Tensors& a) { return signed_logarithm(a[0]); });
  return {parts[0], parts[1]};
}

std::tuple<Tensor, Tensor, Tensor> lu(const Operand& x) {
  const OpCall call("lu", x);
  check_matrices(x, Sides::any);
  const Tensors parts = factorized({Method::lu}, 3, {x}, [](const Tensors& a) {
    const auto [packed, order] = pivoted_factors(a[0], eliminate(a[0]));
    const Dim rows = packed.shape(-2);
    const Dim depth = min(rows, packed.shape(-1));
    return Tensors{expand_dims(order, -2) == expand_dims(iota(rows), 1),
                   tril(narrow(packed, -1, 0, depth), -1) + identity_for(packed, rows, depth),
                   triu(narrow(packed, -2, 0, depth))};
  });
  return {parts[0], parts[1], parts[2]};
}

std::pair<Tensor, Tensor> qr(const Operand& x, QrMode mode) {
  const OpCall call("qr", x);
  check_matrices(x, Sides::any);
  const bool is_complete = mode == QrMode::complete;
  const Tensors parts = factorized({Method::qr, is_complete}, 2, {x}, [&](const Tensors& a) {
    const auto [q, r] = orthogonal_factors(a[0], is_complete);
    return Tensors{q, r};
  });
  return {parts[0], parts[1]};
}

Tensor cholesky(const Operand& x, Triangle triangle) {
  const OpCall call("cholesky", x);
  check_matrices(x, Sides::equal);
  const bool is_upper = triangle == Triangle::upper;
  return factorized(
      {.mode = Method::cholesky, .is_upper = is_upper}, 1, {x}, [&](const Tensors& a) {
        return Tensors{is_upper ? turned(cholesky_factor(turned(a[0]))) : cholesky_factor(a[0])};
      })[0];
}

Tensor solve(const Operand& a, const Operand& b) {
  const OpCall call("solve", a);
  return solved({Method::solve}, {a, b}, Sides::equal,
                [](const Tensors& in) { return solution(in[0], eliminate(in[0]), in[1]); });
}

Tensor solve_triangular(const Operand& a, const Operand& b, Triangle triangle,
                        const TriangularOptions& options) {
  const OpCall call("solve_triangular", a);
  const ir::FactorizationParameters how{.mode = Method::solve_triangular,
                                        .is_upper = triangle == Triangle::upper,
                                        .unit_diagonal = options.unit_diagonal};
  return solved(how, {a, b}, Sides::equal, [&](const Tensors& in) {
    return substitute(in[0], in[1], {how.is_upper, how.unit_diagonal});
  });
}

Tensor cholesky_solve(const Operand& factor, const Operand& b, Triangle triangle) {
  const OpCall call("cholesky_solve", factor);
  const bool is_upper = triangle == Triangle::upper;
  return solved({.mode = Method::cholesky_solve, .is_upper = is_upper}, {factor, b}, Sides::equal,
                [&](const Tensors& in) {
                  const Tensor lower = is_upper ? turned(in[0]) : in[0];
                  return substitute(turned(lower),
                                    substitute(lower, in[1], {.lies_by_columns = is_upper}),
                                    {.is_upper = true, .lies_by_columns = !is_upper});
                });
}

Tensor inv(const Operand& x) {
  const OpCall call("inv", x);
  check_matrices(x, Sides::equal);
  return factorized({Method::inv}, 1, {x},
                    [](const Tensors& a) { return Tensors{inverse_of(a[0], eliminate(a[0]))}; })[0];
}

std::pair<Tensor, Tensor> eigh(const Operand& x, Triangle triangle) {
  const OpCall call("eigh", x);
  const Tensors parts = eigen_parts(x, triangle, 2);
  return {parts[0], parts[1]};
}

Tensor eigvalsh(const Operand& x, Triangle triangle) {
  const OpCall call("eigvalsh", x);
  return eigen_parts(x, triangle, 1)[0];
}

std::tuple<Tensor, Tensor, Tensor> svd(const Operand& x, SvdMode mode) {
  const OpCall call("svd", x);
  const Tensors parts = singular_parts(x, mode, 3);
  return {parts[1], parts[0], parts[2]};
}

Tensor svdvals(const Operand& x) {
  const OpCall call("svdvals", x);
  return singular_parts(x, SvdMode::reduced, 1)[0];
}

Tensor pinv(const Operand& x, const RankOptions& options) {
  const OpCall call("pinv", x);
  return factorized({Method::pinv}, 1, {x, share_of(options, x, floating_result_dtype({x}))},
                    [](const Tensors& in) { return Tensors{pseudo_inverse(in[0], in[1])}; })[0];
}

Tensor lstsq(const Operand& a, const Operand& b, const RankOptions& options) {
  const OpCall call("lstsq", a);
  return solved({Method::lstsq}, {a, b, share_of(options, a, floating_result_dtype({a, b}))},
                Sides::any, [](const Tensors& in) { return least_squares(in[0], in[1], in[2]); });
}

}  // namespace sinter::linalg
