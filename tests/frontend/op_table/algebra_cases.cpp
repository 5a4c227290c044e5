#include <sinter/sinter.h>

#include "tests/frontend/op_table/op_cases.h"

namespace sinter::tests::cases {
namespace {

/// Well conditioned, and in need of pivoting.
Tensor regular(const Tensor& x) {
  return 0.5 * x + 3 * flip(eye(3, {x.dtype(), x.device()}), 0);
}

Tensor packed(const auto& factors) {
  return std::apply([](const auto&... each) { return concatenate({flatten(each, 1)...}, 1); },
                    factors);
}

Tensor recurrent(const Tensors& x) {
  const auto step = [&](const Tensor& state, const Tensor& input) {
    const Tensor next = tanh(0.125 * matmul(state, x[2]) + input);
    return std::pair(next, next * state);
  };
  const auto [last, outputs] = scan(step, x[0], x[1]);
  return outputs + last;
}

std::vector<OpCase> algebra_cases() {
  const Dim n = case_extent();
  return {
      {"einsum_batched",
       numbers,
       {{{2, n, 3}}, {{1, 4, 3}}},
       [](const Tensors& x) { return einsum("...ij,...kj->k...i", x); },
       summed},
      {"einsum_chain",
       {f32, f64, i64},
       {{{3, 3, n}}, {{n, 2}}, {{2, 4}}},
       [](const Tensors& x) { return einsum("iij,jk,kA", x); },
       summed},
      {"tensordot",
       numbers,
       {{{2, n, 3}}, {{3, 4, 2}}},
       [](const Tensors& x) { return tensordot(x[0], x[1], {2, 0}, {0, 2}); },
       summed},
      {"dot",
       numbers,
       {{{n, 3}}, {{2, 3, 4}}},
       [](const Tensors& x) { return dot(x[0], x[1]); },
       summed},
      {"kron", numbers, {{{n}}, {{2, 3}}}, [](const Tensors& x) { return kron(x[0], x[1]); }},
      {"vecdot",
       numbers,
       {{{n, 3}}, {{3}}},
       [](const Tensors& x) { return vecdot(x[0], x[1]); },
       summed},
      {"cross",
       numbers,
       {{{3, n}}, {{3, n}}},
       [](const Tensors& x) { return cross(x[0], x[1], 0); }},
      {"vector_norm",
       floats,
       {{{3, n}}},
       [](const Tensors& x) { return linalg::vector_norm(x[0], 1); },
       summed},
      {"vector_norm_of_order",
       floats,
       {{{n, 4}}},
       [](const Tensors& x) { return linalg::vector_norm(x[0], 1, keep_dims, {-1.5}); },
       summed},
      {"matrix_norm",
       floats,
       {{{n, 3, 4}}},
       [](const Tensors& x) {
         return linalg::matrix_norm(x[0], linalg::MatrixNorm::max_row_sum) + linalg::trace(x[0], 1);
       },
       summed},
      {"det",
       {f32, f64},
       {{{n, 3, 3}}},
       [](const Tensors& x) { return linalg::det(regular(x[0])); },
       summed},
      {"slogdet",
       {f32, f64},
       {{{n, 3, 3}}},
       [](const Tensors& x) {
         return std::apply(std::multiplies(), linalg::slogdet(regular(x[0])));
       },
       summed},
      {"lu",
       {f32, f64},
       {{{n, 4, 3}}},
       [](const Tensors& x) { return packed(linalg::lu(x[0])); },
       summed},
      {"qr",
       {f32, f64},
       {{{n, 3, 3}}},
       [](const Tensors& x) { return packed(linalg::qr(narrow(regular(x[0]) + 3, 2, 0, 2))); },
       summed},
      {"cholesky",
       {f32, f64},
       {{{n, 3, 3}}},
       [](const Tensors& x) { return linalg::cholesky(flip(regular(x[0]), -2)); },
       summed},
      {"solve",
       {f32, f64},
       {{{3, 3}}, {{2, 3, n}}},
       [](const Tensors& x) { return linalg::solve(regular(x[0]), x[1]); },
       summed},
      {"solve_triangular",
       {f32, f64},
       {{{n, 3, 3}}, {{3}}},
       [](const Tensors& x) {
         return linalg::solve_triangular(x[0], x[1], linalg::Triangle::upper,
                                         {.unit_diagonal = true});
       },
       summed},
      {"inv",
       {f32, f64},
       {{{n, 3, 3}}},
       [](const Tensors& x) { return linalg::inv(regular(x[0])); },
       summed},
      {"scan",
       {f32, f64},
       {{{3}}, {{n, 3}}, {{3, 3}}},
       [](const Tensors& x) { return recurrent(x); },
       summed},
      {"cond",
       {f32, f64},
       {{{n}}, {{}}},
       [](const Tensors& x) {
         return cond(x[1] > 0, [&] { return x[0] * x[1]; }, [&] { return cos(x[0]); });
       },
       rounded},
      {"checkpoint",
       floats,
       {{{n}}, {{n}}},
       [](const Tensors& x) {
         return checkpoint([&](const Tensor& y) { return tanh(y * x[1]); })(x[0]);
       },
       rounded},
  };
}

const Rows algebra_rows(algebra_cases);

}  // namespace
}  // namespace sinter::tests::cases
