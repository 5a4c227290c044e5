#include <sinter/quantize.h>

#include "tests/frontend/op_table/op_cases.h"

namespace sinter::tests::cases {
namespace {

/// Of 40 columns.
QuantizedMatrix matrix_of(const Tensor& codes, const Tensor& scales) {
  return QuantizedMatrix({{.bits = 4}, 40, scales.dtype(), codes, scales / 8});
}

std::vector<OpCase> quantized_cases() {
  const Dim n = case_extent();
  return {
      {"dequantize",
       floats,
       {{{n, 32}, Fill::any, u8}, {{n, 2}}},
       [](const Tensors& x) { return dequantize(matrix_of(x[0], x[1])); },
       rounded},
      {"quantized_linear",
       floats,
       {{{n, 40}}, {{3, 32}, Fill::any, u8}, {{3, 2}}},
       [](const Tensors& x) { return quantized_linear(x[0], matrix_of(x[1], x[2])); },
       summed},
      {"quantized_linear_of_a_vector",
       floats,
       {{{40}}, {{n, 32}, Fill::any, u8}, {{n, 2}}},
       [](const Tensors& x) { return quantized_linear(x[0], matrix_of(x[1], x[2])); },
       summed},
  };
}

const Rows quantized_rows(quantized_cases);

}  // namespace
}  // namespace sinter::tests::cases
