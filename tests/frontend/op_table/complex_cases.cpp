#include <sinter/sinter.h>

#include "tests/frontend/op_table/op_cases.h"

namespace sinter::tests::cases {
namespace {

const std::vector<DType> complex_parts{f32, f64};

/// The inputs that end in an axis of 2 are pairs, and so is a complex result.
OpCase on_pairs(std::string name, std::vector<CaseInput> inputs,
                const std::function<Tensor(const Tensors&)>& apply, std::int64_t least_extent = 0) {
  const auto as_pairs = [apply, inputs](Tensors x) {
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (inputs[i].shape[inputs[i].shape.size() - 1] == 2) x[i] = view_as_complex(x[i]);
    }
    const Tensor result = apply(x);
    return is_complex(result.dtype()) ? view_as_real(result) : result;
  };
  return {std::move(name), complex_parts, std::move(inputs), as_pairs, summed, least_extent};
}

std::vector<OpCase> complex_cases() {
  using Z = const Tensors&;
  const Dim n = case_extent();
  const CaseInput any{{n, 2}};
  const CaseInput large{{n, 2}, Fill::positive};
  return {
      on_pairs("complex_multiply", {any, any}, [](Z z) { return z[0] * conj(z[1]) - z[0]; }),
      on_pairs("complex_divide", {any, large}, [](Z z) { return z[0] / z[1]; }),
      on_pairs("complex_polar", {large}, [](Z z) { return polar(angle(z[0]), abs(z[0])); }),
      on_pairs("complex_exp", {any}, [](Z z) { return exp(z[0]); }),
      on_pairs("complex_log", {large}, [](Z z) { return log(z[0]); }),
      on_pairs("complex_sqrt", {large}, [](Z z) { return sqrt(-z[0]); }),
      on_pairs("complex_mean", {{{3, n, 2}}},
               [](Z z) { return sum(z[0], 1) + mean(sum(z[0], 1)); }),
      on_pairs("complex_prod", {{{n, 5, 2}, Fill::near_one}}, [](Z z) { return prod(z[0], 1); }),
      on_pairs("complex_matmul", {{{n, 5, 2}}, {{5, 3, 2}}},
               [](Z z) { return matmul(z[0], z[1]); }),
      on_pairs("complex_take", {{{5, 2}}, {{n}, Fill::index, i64, 5}},
               [](Z z) { return pad(take(z[0], z[1], 0), {{1, 0}}, complex(1, 2)); }),
      on_pairs("fft", {{{n, 18, 2}}}, [](Z z) { return fft::fft(z[0]); }),
      on_pairs("fft_of_columns", {{{n, 4, 9, 2}}}, [](Z z) { return fft::fft(z[0], {.axis = 1}); }),
      on_pairs("ifft_of_a_prime", {{{n, 2, 2}}},
               [](Z z) { return fft::ifft(z[0], {67, 0, fft::Norm::ortho}); }),
      {"rfftn",
       floats,
       {{{n, 3, 5}}},
       [](Z x) { return view_as_real(fft::rfftn(x[0], {.axes = {2, 1}})); },
       summed},
      on_pairs("rfft", {{{n, 12}}}, [](Z x) { return fft::rfft(x[0]); }),
      on_pairs("irfftn", {{{n, 3, 4, 2}}},
               [](Z z) { return fft::irfftn(z[0], {.lengths = Shape{4, 6}}); }),
      on_pairs(
          "stft", {{{2, n}}, {{6}}},
          [](Z x) { return fft::stft(x[0], 8, {.hop_length = 3, .window = x[1]}); }, 1),
      on_pairs("istft", {{{n, 5, 4, 2}}, {{8}, Fill::positive}},
               [](Z z) { return fft::istft(z[0], 8, {.window = z[1]}); }),
  };
}

const Rows complex_rows(complex_cases);

}  // namespace
}  // namespace sinter::tests::cases
