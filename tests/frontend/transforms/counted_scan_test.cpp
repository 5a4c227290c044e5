#include <sinter/sinter.h>

#include "tests/support/compare.h"

namespace sinter::tests {
namespace {

using CountedScan = DeviceTest;
SINTER_ON_EVERY_DEVICE(CountedScan);

std::pair<Tensor, Tensor> doubled_and_kept(const Tensor& x) {
  return {2 * x, x};
}

TEST_P(CountedScan, TakesThatManySteps) {
  const auto [last, each] = scan(doubled_and_kept, tensor(1.0F), 4);
  EXPECT_TRUE(holds(last, {}, {16}));
  EXPECT_TRUE(holds(each, {4}, {1, 2, 4, 8}));
  EXPECT_TRUE(holds(scan(doubled_and_kept, tensor(1.0F), 0).second, {0}, {}));
  const auto append = [](const Tensor& digits, const Tensor& i) {
    return std::pair(10 * digits + i, std::tuple());
  };
  EXPECT_TRUE(holds(scan(append, tensor(0.0F), 4, {.reverse = true}).first, {}, {3210}));
  EXPECT_TRUE(
      fails_with([] { scan(doubled_and_kept, tensor(1.0F), -1); }, {"scan", "count", "-1"}));
}

TEST_P(CountedScan, HasASymbolicCountAndDerivatives) {
  const auto total = [](const Tensor& x) {
    return sum(scan(doubled_and_kept, x, x.shape(0)).first);
  };
  const Graph graph = trace(grad(total), {{"x", f32, {Dim("n")}}});
  EXPECT_TRUE(holds(graph({ones({3})})[0], {3}, {8, 8, 8}));
  EXPECT_TRUE(holds(vmap(total)(tensor({{1.0F, 2.0F}, {3.0F, 4.0F}})), {2}, {12, 28}));
}

TEST_P(CountedScan, MayChangeTheExtentsOfItsCarry) {
  const auto grow = [](const Tensor& x) { return std::pair(concatenate({x, x}), sum(x)); };
  EXPECT_TRUE(holds(scan(grow, tensor({1.0F}), 3).second, {3}, {1, 2, 4}));
}

}  // namespace
}  // namespace sinter::tests
