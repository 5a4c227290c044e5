#include <gtest/gtest.h>
#include <sinter/sinter.h>

#include <algorithm>

#include "tests/frontend/op_table/table_test.h"

namespace sinter::tests {
namespace {

/// Traces the case once, with its extent symbolic, and runs that graph at several extents.
void check_symbolic(const OpCase& op_case, Device device,
                    const std::vector<std::int64_t>& extents) {
  const DType dtype = op_case.dtypes[0];
  const Graph graph = trace(op_case.apply, input_specs(op_case, dtype), {.device = device});
  for (const std::int64_t extent : extents) {
    if (extent < std::max(op_case.least_extent, op_case.least_symbolic_extent)) continue;
    SCOPED_TRACE(describe_run(dtype, extent));
    const Tensor expected = op_case.apply(make_inputs(op_case, dtype, extent, Device::reference()));
    const Tensor actual = graph(make_inputs(op_case, dtype, extent, device))[0];
    EXPECT_TRUE(is_close(actual, expected, tolerance_for(op_case.accuracy, expected, extent)));
  }
}

class SymbolicOps : public ::testing::TestWithParam<const OpCase*> {};

TEST_P(SymbolicOps, TraceOnceForEveryExtent) {
  // The default device is another one, so nothing that an op makes may be tied to it.
  const DefaultDevice elsewhere(Device::cpu());
  check_symbolic(*GetParam(), Device::reference(), {0, 1, 2, 7});
}

INSTANTIATE_TEST_SUITE_P(OpTable, SymbolicOps, ::testing::ValuesIn(op_cases()), name_of_case);

class SymbolicKernels : public TableTest {};

TEST_P(SymbolicKernels, MatchTheReference) {
  check_symbolic(op_case(), device(), {case_extents.begin(), case_extents.end()});
}

std::vector<const OpCase*> sampled_cases() {
  std::vector<const OpCase*> rows;
  for (const OpCase* row : op_cases()) {
    if (is_full_run() || sample_for(*row, 4) == 0) rows.push_back(row);
  }
  return rows;
}

INSTANTIATE_TEST_SUITE_P(OpTable, SymbolicKernels, on_each_device(sampled_cases()),
                         name_with_device);

}  // namespace
}  // namespace sinter::tests
