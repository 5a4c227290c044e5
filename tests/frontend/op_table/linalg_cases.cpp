#include <sinter/sinter.h>

#include "tests/frontend/op_table/op_cases.h"

namespace sinter::tests::cases {
namespace {

/// Its eigenvalues and singular values lie well apart, and so do the elements of their vectors.
Tensor well_spread(const Tensor& x) {
  const Tensor steps = arange(x.shape(-1), {x.dtype(), x.device()});
  return 0.125 * x + eye(x.shape(-2), x.shape(-1), 0, {x.dtype(), x.device()}) * (2 + 2 * steps);
}

Tensor side_by_side(const auto& factors) {
  return std::apply([](const auto&... each) { return concatenate({flatten(each, 1)...}, 1); },
                    factors);
}

std::vector<OpCase> linalg_cases() {
  const Dim n = case_extent();
  const auto row = [&](const char* name, const Shape& shape, Tensor (*f)(const Tensor&)) {
    return OpCase{name,
                  {f32, f64},
                  {{shape}},
                  [f](const Tensors& x) { return f(well_spread(x[0])); },
                  summed};
  };
  return {
      row("cholesky_solve", {n, 2, 2},
          [](const Tensor& a) { return linalg::cholesky_solve(a, a * a); }),
      row("eigh", {n, 2, 2}, [](const Tensor& a) { return side_by_side(linalg::eigh(a)); }),
      row("svd", {n, 3, 2}, [](const Tensor& a) { return side_by_side(linalg::svd(a)); }),
      row("pinv", {n, 3, 2}, [](const Tensor& a) { return linalg::pinv(a); }),
      row("lstsq", {n, 3, 2}, [](const Tensor& a) { return linalg::lstsq(a, sin(a)); }),
      {"lgamma",
       floats,
       {{{n}, Fill::positive}},
       [](const Tensors& x) { return lgamma(x[0] * x[0]); },
       rounded},
      {"digamma",
       floats,
       {{{n}, Fill::positive}},
       [](const Tensors& x) { return digamma(x[0] * x[0]); },
       rounded},
  };
}

const Rows linalg_rows(linalg_cases);

}  // namespace
}  // namespace sinter::tests::cases
