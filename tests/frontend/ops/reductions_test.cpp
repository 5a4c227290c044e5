#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "tests/frontend/ops/non_finite.h"
#include "tests/support/devices.h"

namespace sinter::tests {
namespace {

constexpr Tolerance summed_in_f64{1e-12, 0};

using ReductionOps = ReferenceTest;
using MatrixProducts = ReferenceTest;

TEST_F(ReductionOps, OmittedAxesAreAllAndEmptyOnesNone) {
  const Tensor x = tensor({{1, 2, 3}, {4, 5, 6}});
  EXPECT_TRUE(holds(sum(x), {}, {21}));
  EXPECT_TRUE(holds(sum(x, {}), {2, 3}, {1, 2, 3, 4, 5, 6}));
  EXPECT_TRUE(holds(sum(x, {0}), {3}, {5, 7, 9}));
  EXPECT_TRUE(holds(sum(x, {1}), {2}, {6, 15}));
  EXPECT_TRUE(holds(sum(x, -1, keep_dims), {2, 1}, {6, 15}));
  EXPECT_TRUE(holds(prod(x, {1, 0}, keep_dims), {1, 1}, {720}));
}

TEST_F(ReductionOps, IntegersAccumulateWidely) {
  EXPECT_TRUE(is_equal(sum(full({3}, 200, u8)), tensor(600, i64)));
  EXPECT_TRUE(is_equal(sum(tensor({true, false, true})), tensor(2, i64)));
  EXPECT_TRUE(is_equal(mean(tensor({1, 2})), tensor(1.5F)));
  // The sum is not an f16, though the mean is.
  EXPECT_TRUE(is_equal(mean(full({100}, 1024, f16)), tensor(1024, f16)));
}

TEST_F(ReductionOps, Statistics) {
  const Tensor x = tensor({2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0});
  EXPECT_TRUE(holds(mean(x), {}, {5}));
  EXPECT_TRUE(holds(var(x), {}, {4}));
  EXPECT_TRUE(holds(std(x + 1e9), {}, {2}));
  EXPECT_TRUE(holds(var(x, 0, keep_dims, {.correction = 1}), {1}, {32.0 / 7}, summed_in_f64));
  EXPECT_TRUE(holds(std(ones({3})), {}, {0}));
  EXPECT_TRUE(holds(mean(ones({0})), {}, {nan}));
}

TEST_F(ReductionOps, ExtremesPropagateNaNAndGiveTheFirstPosition) {
  const Tensor x = tensor({{1.0, 7.0, 7.0, 1.0}, {9.0, nan, 0.0, nan}});
  EXPECT_TRUE(holds(max(x, 1), {2}, {7, nan}));
  EXPECT_TRUE(holds(min(x, 1), {2}, {1, nan}));
  EXPECT_TRUE(is_equal(argmax(x, 1), tensor({1, 1}, i64)));
  EXPECT_TRUE(holds(argmin(x, -1, keep_dims), {2, 1}, {0, 1}));
  EXPECT_TRUE(holds(argmax(x), {}, {5}));
  const Tensor block = tensor({{{0, 1}, {9, 2}}, {{3, 8}, {4, 5}}});
  EXPECT_TRUE(holds(argmax(block, {0, 2}, keep_dims), {1, 2, 1}, {3, 0}));
  EXPECT_TRUE(holds(argmax(tensor(3)), {}, {0}));
}

TEST_F(ReductionOps, AnyAndAll) {
  const Tensor x = tensor({{0, 0}, {0, 3}, {1, 2}});
  EXPECT_TRUE(is_equal(any(x, 1), tensor({false, true, true})));
  EXPECT_TRUE(is_equal(all(x, 1), tensor({false, false, true})));
  EXPECT_FALSE(any(ones({0})).item<bool>());
  EXPECT_TRUE(all(zeros({0})).item<bool>());
}

TEST_F(ReductionOps, LogSumExpSurvivesExtremes) {
  const Tensor x =
      tensor({{1000.0, 1000.0}, {-1000.0, -inf}, {-inf, -inf}, {inf, 0.0}, {nan, 0.0}});
  EXPECT_TRUE(holds(logsumexp(x, 1), {5}, {1000 + std::numbers::ln2, -1000, -inf, inf, nan},
                    summed_in_f64));
  EXPECT_TRUE(holds(logsumexp(ones({2, 0}), 1, keep_dims), {2, 1}, {-inf, -inf}));
}

TEST_F(ReductionOps, RefusesWhatDoesNotFit) {
  const Tensor x = ones({2, 0});
  EXPECT_TRUE(fails_with([&] { sum(x, 2); }, {"sum", "[2, 0]", "axis 2"}));
  EXPECT_TRUE(fails_with([&] { var(x, {0, -2}); }, {"var", "axis 0 twice"}));
  EXPECT_TRUE(fails_with([&] { max(x, 1); }, {"max", "at least one element", "[2, 0]"}));
  EXPECT_TRUE(fails_with([&] { argmin(x); }, {"argmin", "at least one element", "[2, 0]"}));
}

TEST_F(MatrixProducts, FollowNumPy) {
  const Tensor matrix = tensor({{1, 2}, {3, 4}});
  const Tensor vector = tensor({1, -1});
  const Tensor batch = stack({matrix, matrix * 10});
  EXPECT_TRUE(is_equal(matmul(matrix, matrix), tensor({{7, 10}, {15, 22}})));
  EXPECT_TRUE(holds(matmul(vector, vector), {}, {2}));
  EXPECT_TRUE(holds(matmul(matrix, vector), {2}, {-1, -1}));
  EXPECT_TRUE(holds(matmul(vector, matrix), {2}, {-2, -2}));
  EXPECT_TRUE(holds(matmul(batch, vector), {2, 2}, {-1, -1, -10, -10}));
  EXPECT_TRUE(holds(matmul(vector, batch), {2, 2}, {-2, -2, -20, -20}));
  EXPECT_TRUE(holds(matmul(batch, matrix), {2, 2, 2}, {7, 10, 15, 22, 70, 100, 150, 220}));
  EXPECT_TRUE(is_equal(matmul(matrix, batch), matmul(batch, matrix)));
  EXPECT_EQ(matmul(ones({5, 1, 2, 3}), ones({4, 3, 6}, f64)).shape(), Shape({5, 4, 2, 6}));
  EXPECT_TRUE(holds(matmul(ones({2, 0}), ones({0, 1})), {2, 1}, {0, 0}));
  EXPECT_TRUE(holds(linear(vector, matrix, tensor({10, 20})), {2}, {9, 19}));
}

TEST_F(MatrixProducts, RefuseWhatDoesNotFit) {
  const Tensor x = ones({2, 3});
  EXPECT_TRUE(fails_with([&] { matmul(x, x); }, {"matmul", "[2, 3] and [2, 3]"}));
  EXPECT_TRUE(fails_with([&] { matmul(x, 2); }, {"matmul", "[2, 3] and []"}));
  EXPECT_TRUE(
      fails_with([] { matmul(ones({2, 1, 1}), ones({3, 1, 1})); }, {"matmul", "[3, 1, 1]"}));
  EXPECT_TRUE(fails_with([&] { linear(x, ones({3, 4})); }, {"linear", "[out, in]", "[3, 4]"}));
  EXPECT_TRUE(fails_with([&] { linear(x, x, ones({3})); }, {"linear", "bias of [2]", "[3]"}));
}

}  // namespace
}  // namespace sinter::tests
