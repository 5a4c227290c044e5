#include "tests/frontend/op_table/op_cases.h"

namespace sinter::tests::cases {
namespace {

std::vector<OpCase> loss_cases() {
  const Dim n = case_extent();
  return {
      {"likelihood_losses",
       floats,
       {{{n}}, {{n}, Fill::positive}, {{n}, Fill::positive}},
       [](const Tensors& x) {
         return stack({poisson_nll_loss(x[0], x[1]), gaussian_nll_loss(x[0], x[1], x[2]),
                       lp_loss(x[0], x[1] + 3, 1.5)});
       },
       summed,
       1},
      {"sign_losses",
       floats,
       {{{n}}, {{n}, Fill::index, i64, 2}},
       [](const Tensors& x) {
         return stack(
             {hinge_embedding_loss(x[0], 2 * x[1] - 1, 3), soft_margin_loss(x[0], 2 * x[1] - 1)});
       },
       summed,
       1},
      {"pairwise_distance",
       floats,
       {{{n, 3}}, {{3}}},
       [](const Tensors& x) { return pairwise_distance(x[0], x[1]); },
       summed},
      {"rnnt_loss",
       floats,
       {{{n, 3, 3, 4}},
        {{n, 2}, Fill::index, i64, 3},
        {{n}, Fill::index, i64, 3},
        {{n}, Fill::index, i64, 3}},
       [](const Tensors& x) {
         return rnnt_loss(x[0], x[1], x[2] + 1, x[3], {.reduction = LossReduction::none});
       },
       summed},
  };
}

const Rows loss_rows(loss_cases);

}  // namespace
}  // namespace sinter::tests::cases
