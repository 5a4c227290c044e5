#include <sinter/sinter.h>

#include "tests/frontend/op_table/table_test.h"

namespace sinter::tests {
namespace {

class MappedOps : public ::testing::TestWithParam<const OpCase*> {
  DefaultDevice device_{Device::reference()};
};

/// With every choice of inputs to map, each lane gives what it gives alone.
TEST_P(MappedOps, MatchALoop) {
  constexpr std::int64_t extent = 7;
  const OpCase& op_case = *GetParam();
  OpCase renamed = op_case;
  renamed.name += " again";
  const Tensors first = make_inputs(op_case, op_case.dtypes[0], extent, Device::reference());
  const Tensors other = make_inputs(renamed, op_case.dtypes[0], extent, Device::reference());
  for (unsigned choice = 1; choice < 1U << first.size(); ++choice) {
    SCOPED_TRACE("mapping the inputs in the bits of " + std::to_string(choice));
    const auto with = [&](const Tensors& chosen) {
      Tensors inputs;
      for (std::size_t i = 0, next = 0; i < first.size(); ++i) {
        inputs.push_back((choice >> i & 1) != 0 ? chosen[next++] : first[i]);
      }
      return op_case.apply(inputs);
    };
    Tensors stacked;
    Tensors second;
    for (std::size_t i = 0; i < first.size(); ++i) {
      if ((choice >> i & 1) != 0)
        stacked.push_back(stack({first[i], second.emplace_back(other[i])}));
    }
    const Tensor expected = stack({op_case.apply(first), with(second)});
    EXPECT_TRUE(
        is_close(vmap(with)(stacked), expected, tolerance_for(op_case.accuracy, expected, extent)));
  }
}

INSTANTIATE_TEST_SUITE_P(OpTable, MappedOps, ::testing::ValuesIn(op_cases()), name_of_case);

}  // namespace
}  // namespace sinter::tests
