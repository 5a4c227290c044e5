#include "tests/frontend/op_table/table_test.h"
#include "tests/support/served.h"

namespace sinter::tests {
namespace {

/// One server serves all rows, since each new one would wait for its clients to leave.
TEST(OpTableOnAServer, GivesTheBitsOfTheDeviceBehindIt) {
  const Device behind = is_available(Device::cuda()) ? Device::cuda() : Device::cpu();
  const Served served(behind);
  for (const OpCase* row : op_cases()) {
    const auto run_on = [&](Device device) {
      return row->apply(
          make_inputs(*row, row->dtypes[0], case_extents.back(), device, Specials::left_out));
    };
    const Tensor actual = run_on(served.device);
    ASSERT_EQ(actual.device(), served.device) << row->name;
    EXPECT_TRUE(is_equal(actual, run_on(behind))) << row->name;
  }
}

}  // namespace
}  // namespace sinter::tests
