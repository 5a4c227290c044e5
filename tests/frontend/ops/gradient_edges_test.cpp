#include <gtest/gtest.h>
#include <sinter/sinter.h>

#include <limits>
#include <numbers>

#include "tests/frontend/ops/non_finite.h"
#include "tests/support/devices.h"

// Where finite differences say nothing: at kinks and ties, which follow PyTorch, and at extremes.
namespace sinter::tests {
namespace {

constexpr Tolerance six_digits{1e-6, 1e-30};

class GradientEdges : public DeviceTest {};
SINTER_ON_EVERY_DEVICE(GradientEdges);

Tensor slope(const std::function<Tensor(const Tensor&)>& f, const Tensor& at) {
  return grad([&](const Tensor& x) { return sum(f(x)); })(at);
}

TEST_P(GradientEdges, ProductWithZeros) {
  const auto product = [](const Tensor& x) { return prod(x); };
  EXPECT_TRUE(holds(slope(product, tensor({2, 0, 3, 4}, f32)), {4}, {0, 24, 0, 0}));
  EXPECT_TRUE(holds(slope(product, tensor({2, 0, 3, 0}, f32)), {4}, {0, 0, 0, 0}));
}

TEST_P(GradientEdges, ScalarUsedAloneAndBroadcast) {
  const auto f = [](const Tensor& z) { return exp(z) + sum(exp(z) - zeros({1000})); };
  EXPECT_TRUE(holds(slope(f, tensor(1.0F)), {}, {1001 * std::numbers::e}, six_digits));
}

TEST_P(GradientEdges, MaxPoolOfARecomputedInput) {
  // A multiply-add may round differently in the backward kernel than in the forward one.
  const auto pooled = [](const Tensor& x) {
    return max_pool2d(x + tanh(stop_gradient(x) * 0.3 + 0.1) * 0.7, 2);
  };
  const Tensor x = tensor({{{0.1F, 0.7F, -0.3F, -0.9F}, {0.2F, 0.3F, -0.2F, -0.4F}}});
  EXPECT_TRUE(holds(slope(pooled, x), {1, 2, 4}, {0, 1, 0, 0, 0, 0, 1, 0}));
}

TEST_P(GradientEdges, Ties) {
  const Tensor x = tensor({{{1, 3}, {3, 2}}}, f32);
  EXPECT_TRUE(
      holds(slope([](const Tensor& v) { return max_pool2d(v, 2); }, x), {1, 2, 2}, {0, 1, 0, 0}));
  EXPECT_TRUE(holds(slope([](const Tensor& v) { return max(v); }, x), {1, 2, 2}, {0, 0.5, 0.5, 0}));
  EXPECT_TRUE(
      holds(slope([](const Tensor& v) { return maximum(v, 2); }, x), {1, 2, 2}, {0, 1, 1, 0.5}));
}

TEST_P(GradientEdges, Kinks) {
  const Tensor x = tensor({-2, -1, 0, 1, 2}, f32);
  EXPECT_TRUE(holds(slope([](const Tensor& v) { return relu(v); }, x), {5}, {0, 0, 0, 1, 1}));
  EXPECT_TRUE(holds(slope([](const Tensor& v) { return abs(v); }, x), {5}, {-1, -1, 0, 1, 1}));
  EXPECT_TRUE(
      holds(slope([](const Tensor& v) { return clip(v, -1, 1); }, x), {5}, {0, 1, 1, 1, 0}));
  EXPECT_TRUE(holds(slope([](const Tensor& v) { return v % -2; }, x), {5}, {1, 1, 1, 1, 1}));
  EXPECT_TRUE(holds(slope([](const Tensor& v) { return sign(v); }, x), {5}, {0, 0, 0, 0, 0}));
  EXPECT_TRUE(holds(slope([](const Tensor& v) { return std(v); }, ones({2})), {2}, {0, 0}));
}

TEST_P(GradientEdges, ActivationsAtExtremes) {
  const Tensor x = tensor({-1e30F, -200.0F, 0.0F, 200.0F, 1e30F});
  EXPECT_TRUE(holds(slope([](const Tensor& v) { return sigmoid(v); }, x), {5}, {0, 0, 0.25, 0, 0},
                    six_digits));
  EXPECT_TRUE(
      holds(slope([](const Tensor& v) { return silu(v); }, x), {5}, {0, 0, 0.5, 1, 1}, six_digits));
  for (const GeluForm form : {GeluForm::erf, GeluForm::tanh}) {
    EXPECT_TRUE(holds(slope([=](const Tensor& v) { return gelu(v, form); }, x), {5},
                      {0, 0, 0.5, 1, 1}, six_digits));
  }
}

TEST_P(GradientEdges, ExponentialsAtExtremes) {
  const Tensor x = tensor({1e4, 1e4, -1e4, -inf}, f32);
  EXPECT_TRUE(holds(slope([](const Tensor& v) { return logsumexp(v); }, x), {4}, {0.5, 0.5, 0, 0},
                    six_digits));
  EXPECT_TRUE(holds(slope([](const Tensor& v) { return softmax(v)[0]; }, x), {4},
                    {0.25, -0.25, 0, 0}, six_digits));
  EXPECT_TRUE(holds(slope([](const Tensor& v) { return cross_entropy(v, 2); }, x), {4},
                    {0.5, 0.5, -1, 0}, six_digits));
}

TEST_P(GradientEdges, AQueryThatSeesNothing) {
  const auto attend = [](const Tensor& v) {
    return scaled_dot_product_attention(v, v, v,
                                        {.mask = tensor({{0.0, -inf}, {-inf, -inf}}, f32)});
  };
  EXPECT_TRUE(holds(slope(attend, tensor({{1.0F}, {2.0F}})), {2, 1}, {1, 0}));
}

TEST_P(GradientEdges, DropoutUsesTheMaskOfItsValue) {
  const auto [value, gradient] = value_and_grad([](const Tensor& x) {
    const Tensor kept = dropout(x, 0.5);
    return std::pair(sum(kept), kept);
  })(ones({64}));
  EXPECT_TRUE(is_equal(gradient, value.second));
  EXPECT_GT(value.first.item<float>(), 0);
  EXPECT_LT(value.first.item<float>(), 128);
  EXPECT_TRUE(holds(slope([](const Tensor& x) { return dropout(x, 1); }, ones({2})), {2}, {0, 0}));
}

}  // namespace
}  // namespace sinter::tests
