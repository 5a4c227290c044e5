#include "tests/frontend/op_table/op_cases.h"

namespace sinter::tests::cases {
namespace {

std::vector<OpCase> resampling_cases() {
  const Dim n = case_extent();
  return {
      {"interpolate_enlarged",
       floats,
       {{{1, 1, 3, n}}},
       [](const Tensors& x) {
         return interpolate(x[0], {.scale_factor = {3, 2}, .mode = Interpolation::linear});
       },
       summed,
       1},
      {"interpolate_bytes",
       {u8},
       {{{1, 1, 4, n}}},
       [](const Tensors& x) {
         return interpolate(x[0], {.scale_factor = {0.5, 2}, .mode = Interpolation::linear});
       },
       exact,
       1},
      {"pad_reflect_once",
       widths,
       {{{4, n}}},
       [](const Tensors& x) { return pad(x[0], {{3, 1}, {0, 0}}, PadMode::reflect); }},
  };
}

const Rows resampling_rows(resampling_cases);

}  // namespace
}  // namespace sinter::tests::cases
