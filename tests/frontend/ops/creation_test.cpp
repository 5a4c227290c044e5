#include <gtest/gtest.h>

#include "tests/support/devices.h"

namespace sinter::tests {
namespace {

using Creation = ReferenceTest;

TEST_F(Creation, TensorsTakeTheTypeOfTheirValues) {
  EXPECT_EQ(tensor({1, 2}).dtype(), i32);
  EXPECT_EQ(tensor(2.5).dtype(), f64);
  EXPECT_TRUE(holds(tensor(2.5), {}, {2.5}));
  EXPECT_TRUE(holds(tensor(std::vector<float>{7}, {}), {}, {7}));
  EXPECT_TRUE(holds(tensor(std::vector<float>{}, {3, 0}), {3, 0}, {}));
  EXPECT_TRUE(holds(tensor({{1, 2, 3}, {4, 5, 6}}), {2, 3}, {1, 2, 3, 4, 5, 6}));
  EXPECT_TRUE(holds(tensor({{{1}, {2}}, {{3}, {4}}}), {2, 2, 1}, {1, 2, 3, 4}));
  EXPECT_TRUE(is_equal(tensor(std::vector<bool>{true, false}), tensor({5, 0}, boolean)));
  EXPECT_TRUE(holds(tensor({2049.0, 1.5}, f16), {2}, {2048, 1.5}));
  const std::vector<std::uint8_t> flags{0, 1, 7};
  EXPECT_TRUE(holds(~from_buffer(flags.data(), 3, boolean, {3}), {3}, {1, 0, 0}));
}

TEST_F(Creation, Fills) {
  EXPECT_TRUE(is_equal(zeros({2}), tensor({0.0F, 0.0F})));
  EXPECT_TRUE(is_equal(ones({2}, i8), tensor({1, 1}, i8)));
  EXPECT_TRUE(is_equal(full({2}, 0.5), tensor({0.5F, 0.5F})));
  EXPECT_TRUE(is_equal(full({2}, 3), tensor({3, 3}, i64)));
  EXPECT_TRUE(is_equal(full({1}, 0.1, f64), tensor({0.1})));
  EXPECT_TRUE(holds(full({2, 2}, tensor({1, 2})), {2, 2}, {1, 2, 1, 2}));
  EXPECT_TRUE(is_equal(full_like(tensor({1, 2}), 7.9), tensor({7, 7})));
  EXPECT_TRUE(is_equal(ones_like(tensor({1, 2}), f64), tensor({1.0, 1.0})));
}

TEST_F(Creation, Ranges) {
  EXPECT_TRUE(is_equal(arange(3), tensor({0, 1, 2}, i64)));
  EXPECT_TRUE(holds(arange(-2), {0}, {}));
  EXPECT_TRUE(holds(arange(2, 9, 3), {3}, {2, 5, 8}));
  EXPECT_TRUE(holds(arange(5, -1, -3), {2}, {5, 2}));
  EXPECT_TRUE(holds(arange(5, 5), {0}, {}));
  EXPECT_TRUE(is_equal(arange(0, 1, 0.25), tensor({0.0F, 0.25F, 0.5F, 0.75F})));
  EXPECT_TRUE(is_equal(linspace(1, -1, 5), tensor({1.0F, 0.5F, 0.0F, -0.5F, -1.0F})));
  EXPECT_TRUE(holds(linspace(3, 4, 1), {1}, {3}));
  EXPECT_EQ(linspace(0, 1, 50, f64)[-1].item<double>(), 1);
}

TEST_F(Creation, Matrices) {
  EXPECT_TRUE(holds(eye(2), {2, 2}, {1, 0, 0, 1}));
  EXPECT_TRUE(holds(eye(2, 3, 1), {2, 3}, {0, 1, 0, 0, 0, 1}));
  const Tensor x = tensor({{1, 2, 3}, {4, 5, 6}});
  EXPECT_TRUE(is_equal(tril(x), tensor({{1, 0, 0}, {4, 5, 0}})));
  EXPECT_TRUE(is_equal(triu(x, 1), tensor({{0, 2, 3}, {0, 0, 6}})));
  EXPECT_TRUE(is_equal(tril(ones({2, 2}, boolean), -1), tensor({{false, false}, {true, false}})));
}

TEST_F(Creation, GoesToTheChosenDevice) {
  const Device cpu = Device::cpu();
  for (const Tensor& made :
       {tensor({1}, cpu), tensor(1, cpu), zeros({1}, cpu), arange(1, cpu), linspace(0, 1, 1, cpu),
        eye(1, cpu), ones_like(tensor({1}, cpu)), random::normal({1}, {.device = cpu})}) {
    EXPECT_EQ(made.device(), cpu);
    EXPECT_TRUE(fails_with([&] { made + tensor({1}); }, {"add", "cpu", "reference"}));
  }
}

TEST_F(Creation, WithoutADeviceFollowsWhatItMeets) {
  const DefaultDevice elsewhere(Device::cpu());
  const Tensor x = tensor({10, 20}, Device::reference());
  EXPECT_EQ(arange(2).device(), Device::cpu());
  const Tensor result = x + where(arange(2) < 1, 5, zeros_like(arange(2))) + sum(eye(2), 0) * 2;
  EXPECT_EQ(result.device(), Device::reference());
  EXPECT_TRUE(holds(result, {2}, {17, 22}));
}

TEST_F(Creation, RefusesWhatDoesNotFit) {
  EXPECT_TRUE(fails_with([] { tensor({1, 2, 3}, {2, 2}); }, {"tensor", "4 values", "got 3"}));
  EXPECT_TRUE(fails_with([] { tensor({1}, {-1, -1}); }, {"tensor", "[-1, -1]"}));
  EXPECT_TRUE(fails_with([] { tensor({{1, 2}, {3}}); }, {"tensor", "2 and 1"}));
  EXPECT_TRUE(fails_with([] { zeros({2, -3}); }, {"zeros", "[2, -3]"}));
  EXPECT_TRUE(fails_with([] { full({3}, ones({2})); }, {"full", "[3]", "[2]"}));
  EXPECT_TRUE(fails_with([] { arange(0, 5, 0); }, {"arange", "step"}));
  EXPECT_TRUE(fails_with([] { arange(0.0, 5.0, 0.0); }, {"arange", "step"}));
  EXPECT_TRUE(fails_with([] { linspace(0, 1, -1); }, {"linspace", "-1"}));
  EXPECT_TRUE(fails_with([] { tril(ones({3})); }, {"tril", "[3]"}));
}

}  // namespace
}  // namespace sinter::tests
