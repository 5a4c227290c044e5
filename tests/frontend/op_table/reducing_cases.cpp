#include "tests/frontend/op_table/op_cases.h"

namespace sinter::tests::cases {
namespace {

using Reducer = Tensor (*)(const Operand&, const Axes&, KeepDims);

OpCase shifted_by_maximum(OpCase row) {
  row.least_symbolic_extent = 1;
  return row;
}

struct Reduction {
  std::string name;
  Reducer function;
  std::vector<DType> dtypes;
  OpCase::Accuracy accuracy = exact;
  std::int64_t least_extent = 0;
  Fill fill = Fill::any;
  OpCase::Derivative derivative = OpCase::Derivative::checked;
};

/// Each layout has a schedule of its own: long rows, short rows, columns, and everything.
void add_layouts(std::vector<OpCase>& rows, const Reduction& reduction) {
  const Dim n = case_extent();
  const auto add = [&](const char* layout, const Shape& shape, const Axes& axes,
                       std::int64_t least) {
    rows.push_back({reduction.name + layout,
                    reduction.dtypes,
                    {{shape, reduction.fill}},
                    [axes, function = reduction.function](const Tensors& x) {
                      return function(x[0], axes, KeepDims::no);
                    },
                    reduction.accuracy,
                    least,
                    reduction.derivative});
  };
  add("_rows", {3, n}, 1, reduction.least_extent);
  add("_short_rows", {n, 5}, 1, 0);
  add("_columns", {n, 19}, 0, reduction.least_extent);
  add("_all", {n, 3}, Axes::all(), reduction.least_extent);
}

std::vector<OpCase> reduction_cases() {
  const Dim n = case_extent();
  const std::vector<CaseInput> wide{{{3, n}}};
  const std::vector<CaseInput> block{{{2, 3, n}}};
  std::vector<OpCase> rows{
      {"sum_outer_and_inner", numbers, block,
       [](const Tensors& x) { return sum(x[0], {0, 2}, keep_dims); }, summed},
      {"sum_middle", floats, {{{2, n, 3}}}, [](const Tensors& x) { return sum(x[0], 1); }, summed},
      {"sum_short_columns", floats, wide, [](const Tensors& x) { return sum(x[0], 0); }, summed},
      {"mean",
       {f32, f64, f16, bf16, u8},
       wide,
       [](const Tensors& x) { return mean(x[0], -1); },
       summed},
      {"var", floats, wide, [](const Tensors& x) { return var(x[0], 1); }, summed},
      {"std",
       floats,
       {{{n, 5}}},
       [](const Tensors& x) { return std(x[0], 1, keep_dims, {.correction = 1}); },
       summed},
      {"min", every_dtype, wide, [](const Tensors& x) { return min(x[0], 1); }, exact, 1},
      values_only({"argmin", every_dtype, wide, [](const Tensors& x) { return argmin(x[0], 1); },
                   exact, 1}),
      values_only({"argmin_outer_and_inner", widths, block,
                   [](const Tensors& x) { return argmin(x[0], {0, 2}); }, exact, 1}),
      values_only(
          {"any", floats, {{{19, n}}}, [](const Tensors& x) { return any(x[0] > 1.9995, 1); }}),
      values_only(
          {"all", floats, {{{n, 19}}}, [](const Tensors& x) { return all(x[0] < 1.9995, 0); }}),
      shifted_by_maximum(
          {"logsumexp", floats, wide, [](const Tensors& x) { return logsumexp(x[0], 1); }, summed}),
  };
  add_layouts(rows, {"sum", sum, every_dtype, summed});
  add_layouts(rows, {"prod", prod, {f32, f64, bf16, i32, u64}, summed, 0, Fill::near_one});
  add_layouts(rows, {"max", max, every_dtype, exact, 1});
  add_layouts(rows, {"argmax", argmax, every_dtype, exact, 1, Fill::any, OpCase::Derivative::none});
  return rows;
}

std::vector<OpCase> matmul_cases() {
  const Dim n = case_extent();
  const auto product = [](const char* name, const Shape& left, const Shape& right,
                          const std::vector<DType>& dtypes = floats) {
    return OpCase{name,
                  dtypes,
                  {{left}, {right}},
                  [](const Tensors& x) { return matmul(x[0], x[1]); },
                  summed};
  };
  return {
      product("matmul_rows", {n, 9}, {9, 19}, numbers),
      product("matmul_depth", {7, n}, {n, 19}),
      product("matmul_columns", {7, 9}, {9, n}),
      product("matmul_vector_matrix", {9}, {9, n}),
      product("matmul_matrix_vector", {5, n}, {n}),
      product("matmul_vectors", {n}, {n}),
      product("matmul_batched", {n, 2, 3}, {n, 3, 4}),
      product("matmul_broadcast", {2, 1, 3, n}, {3, n, 2}),
      product("matmul_folded", {2, n, 3}, {3, 5}),
      {"matmul_transposed",
       floats,
       {{{n, 7}}, {{5, n}}},
       [](const Tensors& x) { return matmul(transpose(x[0]), transpose(x[1])); },
       summed},
      {"linear",
       {f32, f64},
       {{{n, 9}}, {{19, 9}}, {{19}}},
       [](const Tensors& x) { return linear(x[0], x[1], x[2]); },
       summed},
  };
}

std::vector<OpCase> network_cases() {
  const Dim n = case_extent();
  const std::vector<CaseInput> wide{{{3, n}}};
  const CaseInput channel{{3}};
  return {
      shifted_by_maximum(
          {"softmax", floats, wide, [](const Tensors& x) { return softmax(x[0]); }, summed}),
      {"softmax_short_rows",
       floats,
       {{{n, 5}}},
       [](const Tensors& x) { return softmax(x[0]); },
       summed},
      shifted_by_maximum({"softmax_columns",
                          floats,
                          {{{n, 5}}},
                          [](const Tensors& x) { return softmax(x[0], 0); },
                          summed}),
      shifted_by_maximum({"log_softmax", floats, wide,
                          [](const Tensors& x) { return log_softmax(x[0]); }, summed}),
      {"layer_norm",
       floats,
       {{{3, n}}, {{n}}, {{n}}},
       [](const Tensors& x) { return layer_norm(x[0], x[1], x[2], 0.01); },
       summed},
      {"layer_norm_two_axes",
       floats,
       {{{n, 2, 5}}, {{2, 5}}},
       [](const Tensors& x) { return layer_norm(x[0], x[1]); },
       summed},
      {"rms_norm",
       floats,
       {{{n, 9}}, {{9}}},
       [](const Tensors& x) { return rms_norm(x[0], x[1]); },
       summed},
      {"batch_norm",
       floats,
       {{{2, 3, n}}, channel, {{3}, Fill::positive}, channel, channel},
       [](const Tensors& x) { return batch_norm(x[0], x[1], x[2], x[3], x[4]); },
       summed},
      shifted_by_maximum(
          {"attention",
           floats,
           {{{2, 3, 4}}, {{2, n, 4}}, {{2, n, 5}}},
           [](const Tensors& x) { return scaled_dot_product_attention(x[0], x[1], x[2]); },
           summed}),
      {"attention_causal",
       floats,
       {{{n, 4}}, {{5, 4}}, {{5, 3}}},
       [](const Tensors& x) {
         return scaled_dot_product_attention(x[0], x[1], x[2], {.causal = true});
       },
       summed},
      {"attention_masked",
       floats,
       {{{2, n, 4}}, {{3, 4}}, {{3, 2}}, {{n, 3}, Fill::any, boolean}},
       [](const Tensors& x) {
         return scaled_dot_product_attention(x[0], x[1], x[2], {.mask = x[3]});
       },
       summed},
      {"cross_entropy",
       floats,
       {{{n, 5}}, {{n}, Fill::index, i64, 5}},
       [](const Tensors& x) {
         return cross_entropy(x[0], x[1], {.reduction = LossReduction::sum});
       },
       summed},
      {"cross_entropy_many_classes",
       floats,
       {{{3, n}}, {{3}, Fill::index, i32, n}},
       [](const Tensors& x) { return cross_entropy(x[0], x[1]); },
       summed,
       1},
      {"cross_entropy_probabilities",
       floats,
       {{{3, n}}, {{3, n}, Fill::positive}},
       [](const Tensors& x) { return cross_entropy(x[0], x[1], {0, LossReduction::none}); },
       summed},
      {"mse_loss",
       floats,
       {{{n}}, {{n}}},
       [](const Tensors& x) { return mse_loss(x[0], x[1]); },
       summed,
       1},
      {"conv1d",
       floats,
       {{{2, 2, n}}, {{3, 2, 3}}, channel},
       [](const Tensors& x) {
         return conv1d(x[0], x[1], x[2], {.stride = 2, .padding = 3, .dilation = 2});
       },
       summed},
      {"conv2d",
       {f32, f64, f16, bf16, i32},
       {{{1, 2, 3, n}}, {{3, 2, 3, 2}}, channel},
       [](const Tensors& x) { return conv2d(x[0], x[1], x[2], {.padding = 1}); },
       summed},
      {"conv2d_grouped",
       floats,
       {{{n, 2, 3, 3}}, {{4, 1, 2, 2}}},
       [](const Tensors& x) { return conv2d(x[0], x[1], {}, {.stride = {1, 2}, .groups = 2}); },
       summed},
      {"max_pool2d",
       {f32, f64, f16, bf16, i32, u8},
       {{{1, 2, 4, n}}},
       [](const Tensors& x) { return max_pool2d(x[0], 3, {.stride = 2, .padding = 1}); },
       exact,
       1},
      {"avg_pool2d",
       floats,
       {{{n, 4, 5}}},
       [](const Tensors& x) { return avg_pool2d(x[0], {2, 3}, {.padding = 1}); },
       summed},
  };
}

std::vector<OpCase> reducing() {
  std::vector<OpCase> rows = reduction_cases();
  for (OpCase& row : matmul_cases()) rows.push_back(std::move(row));
  for (OpCase& row : network_cases()) rows.push_back(std::move(row));
  return rows;
}

const Rows reducing_rows(reducing);

}  // namespace
}  // namespace sinter::tests::cases
