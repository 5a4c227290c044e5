#include "tests/frontend/op_table/op_cases.h"

namespace sinter::tests::cases {
namespace {

std::vector<OpCase> lanczos_cases() {
  const Dim n = case_extent();
  return {
      {"interpolate_lanczos",
       floats,
       {{{n, 1, 5}}},
       [](const Tensors& x) {
         return interpolate(x[0], {.size = {3}, .mode = Interpolation::lanczos, .antialias = true});
       },
       summed},
  };
}

const Rows lanczos_rows(lanczos_cases);

}  // namespace
}  // namespace sinter::tests::cases
