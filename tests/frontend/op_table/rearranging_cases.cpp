#include "tests/frontend/op_table/op_cases.h"

namespace sinter::tests::cases {
namespace {

std::vector<OpCase> creation_cases() {
  const Dim n = case_extent();
  const std::vector<CaseInput> one{{{n}}};
  return {
      {"full",
       widths,
       {{{n}}, {{}}},
       [](const Tensors& x) { return full({2, x[0].shape(0)}, x[1]); }},
      {"zeros_like", widths, one, [](const Tensors& x) { return zeros_like(x[0]); }},
      {"ones", widths, one,
       [](const Tensors& x) { return x[0] + ones(x[0].shape(), x[0].dtype()); }},
      {"arange", numbers, one,
       [](const Tensors& x) { return x[0] + arange(5, 5 - 3 * x[0].shape(0), -3, x[0].dtype()); }},
      {"linspace", floats, one,
       [](const Tensors& x) { return x[0] + linspace(-1, 3, x[0].shape(0), x[0].dtype()); },
       rounded},
      {"eye",
       widths,
       {{{n, 5}}},
       [](const Tensors& x) { return x[0] + eye(x[0].shape(0), 5, -1, x[0].dtype()); }},
      {"tril", widths, {{{2, n, 5}}}, [](const Tensors& x) { return tril(x[0], -1); }},
      {"triu", widths, {{{5, n}}}, [](const Tensors& x) { return triu(x[0], 2); }},
  };
}

std::vector<OpCase> view_cases() {
  const Dim n = case_extent();
  const std::vector<CaseInput> rows{{{3, n}}};
  const std::vector<CaseInput> block{{{2, n, 3}}};
  return {
      {"reshape", widths, block, [](const Tensors& x) { return reshape(x[0], {3, -1}); }},
      {"reshape_of_transpose", widths, block,
       [](const Tensors& x) { return reshape(transpose(x[0]), {2, -1}); }},
      {"flatten", widths, block, [](const Tensors& x) { return flatten(flip(x[0], -1), 1); }},
      {"squeeze", widths, {{{1, n, 1}}}, [](const Tensors& x) { return squeeze(x[0], {0, -1}); }},
      {"expand_dims", widths, rows, [](const Tensors& x) { return expand_dims(x[0], {1, -1}); }},
      {"broadcast_to",
       widths,
       {{{n, 1}}},
       [](const Tensors& x) { return broadcast_to(x[0], {2, x[0].shape(0), 3}); }},
      {"transpose", every_dtype, {{{19, n}}}, [](const Tensors& x) { return transpose(x[0]); }},
      {"transpose_add",
       numbers,
       {{{n, 19}}, {{19, n}}},
       [](const Tensors& x) { return x[0] + transpose(x[1]); }},
      {"permute",
       widths,
       {{{2, n, 3, 2}}},
       [](const Tensors& x) { return permute(x[0], {2, 0, 3, 1}); }},
      {"swapaxes", widths, block, [](const Tensors& x) { return swapaxes(x[0], 0, 1); }},
      {"moveaxis", widths, block, [](const Tensors& x) { return moveaxis(x[0], 0, -1); }},
      {"flip", widths, rows, [](const Tensors& x) { return flip(x[0]); }},
      {"pad",
       widths,
       {{{3, n}}, {{}}},
       [](const Tensors& x) { return pad(x[0], {{1, 0}, {2, 3}}, x[1]); }},
      {"concatenate_rows",
       widths,
       {{{n, 3}}, {{2, 3}}, {{n, 3}}},
       [](const Tensors& x) { return concatenate(x); }},
      {"concatenate_columns",
       widths,
       {{{3, 5}}, {{3, n}}},
       [](const Tensors& x) { return concatenate(x, -1); }},
      {"stack", widths, {{{n}}, {{n}}, {{n}}}, [](const Tensors& x) { return stack(x, -1); }},
      {"split",
       widths,
       {{{n, 6}}},
       [](const Tensors& x) {
         const Tensors parts = split(x[0], 3, 1);
         return parts[0] * parts[2];
       }},
      {"split_at", widths, rows, [](const Tensors& x) { return split(x[0], {2, 5}, 1)[1]; }},
      {"tile", widths, rows, [](const Tensors& x) { return tile(x[0], {2, 1, 3}); }},
      {"repeat", widths, rows, [](const Tensors& x) { return repeat(x[0], 3, 1); }},
      {"slice", widths, rows, [](const Tensors& x) { return x[0][{Slice{1}, Slice{1, -1}}]; }},
      {"slice_strided", widths, rows,
       [](const Tensors& x) { return x[0][{-1, new_axis, Slice{.step = 3}}]; }},
      {"slice_backwards", widths, block,
       [](const Tensors& x) { return x[0][{ellipsis, Slice{.start = -2, .step = -2}, 1}]; }},
      {"shifted_difference",
       numbers,
       {{{n}}},
       [](const Tensors& x) { return x[0][Slice{1}] - x[0][Slice{.stop = -1}]; }},
      {"narrow",
       widths,
       {{{3, n}}},
       [](const Tensors& x) { return narrow(x[0], 1, x[0].shape(1) / 2, x[0].shape(1) / 3); }},
  };
}

Tensor with(Tensor x, const Subscript& subscript, const Tensor& value) {
  return x.set(subscript, value);
}

std::vector<OpCase> indexing_cases() {
  const Dim n = case_extent();
  const auto indices = [](const Shape& shape, const Dim& limit, DType dtype = i64) {
    return CaseInput{shape, Fill::wrapping_index, dtype, limit};
  };
  const auto from_zero = [](const Shape& shape, const Dim& limit, DType dtype = i64) {
    return CaseInput{shape, Fill::index, dtype, limit};
  };
  return {
      {"set_row", widths, {{{3, n}}, {{n}}}, [](const Tensors& x) { return with(x[0], 1, x[1]); }},
      {"set_strided",
       widths,
       {{{n, 5}}, {{3}}},
       [](const Tensors& x) { return with(x[0], {Slice{.step = 2}, Slice{.step = -2}}, x[1]); }},
      {"set_indexed",
       widths,
       {{{3, 5}}, indices({n}, 5), {{n}}},
       [](const Tensors& x) { return with(x[0], {1, x[1]}, x[2]); }},
      {"slice_update",
       widths,
       {{{n, 9}}, {{n, 4}}},
       [](const Tensors& x) { return slice_update(x[0], x[1], 1, 3); }},
      {"slice_update_at_tensor",
       widths,
       {{{9, n}}, {{4, n}}, from_zero({}, 6, i32)},
       [](const Tensors& x) { return slice_update(x[0], x[1], 0, x[2]); }},
      {"narrow_at_tensor",
       widths,
       {{{n, 9}}, from_zero({}, 6)},
       [](const Tensors& x) { return narrow(x[0], 1, x[1], 4); }},
      {"take",
       widths,
       {{{3, 5}}, indices({n}, 15)},
       [](const Tensors& x) { return take(x[0], x[1]); }},
      {"take_rows",
       widths,
       {{{5, n}}, indices({2, 3}, 5, i8)},
       [](const Tensors& x) { return take(x[0], x[1], 0); }},
      {"take_columns",
       widths,
       {{{3, n}}, indices({n}, n, i32)},
       [](const Tensors& x) { return x[0][{ellipsis, x[1]}]; }},
      {"take_along_axis",
       widths,
       {{{5, n}}, from_zero({3, n}, 5, u8)},
       [](const Tensors& x) { return take_along_axis(x[0], x[1], 0); }},
      {"put_along_axis",
       widths,
       {{{3, n}}, indices({3, n}, n), {{3, n}}},
       [](const Tensors& x) { return put_along_axis(x[0], x[1], x[2], 1); }},
      {"scatter_add_rows",
       numbers,
       {{{5, n}}, indices({4, 1}, 5), {{4, n}}},
       [](const Tensors& x) { return scatter_add(x[0], x[1], x[2], 0); },
       summed},
      {"scatter_add_bins",
       {f32, f64, i32, u8},
       {{{5}}, indices({n}, 5, i16), {{n}}},
       [](const Tensors& x) { return scatter_add(x[0], x[1], x[2], 0); },
       summed},
      {"embedding",
       floats,
       {from_zero({2, n}, 11, i32), {{11, 6}}},
       [](const Tensors& x) { return embedding(x[0], x[1]); }},
      {"one_hot",
       integers,
       {{{n}, Fill::index, std::nullopt, 5}},
       [](const Tensors& x) { return one_hot(x[0], 5, f32); }},
  };
}

std::vector<OpCase> rearranging() {
  std::vector<OpCase> rows = creation_cases();
  for (OpCase& row : view_cases()) rows.push_back(std::move(row));
  for (OpCase& row : indexing_cases()) rows.push_back(std::move(row));
  return rows;
}

const Rows rearranging_rows(rearranging);

}  // namespace
}  // namespace sinter::tests::cases
