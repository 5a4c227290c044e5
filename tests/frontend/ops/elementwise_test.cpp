#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <limits>

#include "tests/frontend/ops/non_finite.h"
#include "tests/support/devices.h"

namespace sinter::tests {
namespace {

constexpr Tolerance twelve_digits{1e-12, 0};

using Promotion = ReferenceTest;
using ElementwiseOps = ReferenceTest;
using Operators = ReferenceTest;

TEST_F(Promotion, TensorsWithAxesFollowPyTorch) {
  const std::vector<std::array<DType, 3>> table{
      {boolean, u8, u8}, {u8, i8, i16},    {u8, i32, i32},   {i16, i64, i64},
      {i64, f16, f16},   {f16, bf16, f32}, {bf16, f32, f32}, {f32, f64, f64},
      {u16, i16, i32},   {u32, i8, i64},   {u8, u64, u64},   {u64, f32, f32}};
  for (const auto& [a, b, expected] : table) {
    EXPECT_EQ((ones({2}, a) + ones({2}, b)).dtype(), expected);
    EXPECT_EQ((ones({2}, b) + ones({2}, a)).dtype(), expected);
  }
  EXPECT_TRUE(fails_with([] { ones({2}, u64) + ones({2}, i8); }, {"add", "u64", "i8"}));
}

TEST_F(Promotion, ScalarsWidenOnlyToAHigherKind) {
  EXPECT_EQ((ones({2}, f16) * ones({}, f64)).dtype(), f16);
  EXPECT_EQ((ones({2}, i8) * ones({}, i64)).dtype(), i8);
  EXPECT_EQ((ones({2}, i8) * ones({}, f64)).dtype(), f64);
  EXPECT_EQ((ones({}, f32) * ones({}, f64)).dtype(), f64);
  EXPECT_EQ((ones({}, u8) + 1).dtype(), u8);
  EXPECT_EQ((ones({2}, bf16) + 1.0).dtype(), bf16);
  EXPECT_EQ((ones({2}, i64) + 1.0).dtype(), f32);
  EXPECT_EQ((ones({2}, boolean) + 1).dtype(), i64);
  EXPECT_EQ((ones({2}, i32) / ones({2}, i64)).dtype(), f32);
  EXPECT_EQ(exp(ones({2}, u8)).dtype(), f32);
  EXPECT_EQ(where(ones({2}, boolean), 1.0, 0).dtype(), f32);
}

TEST_F(Promotion, NumbersKeepTheirPrecision) {
  EXPECT_EQ((tensor(1.0) * 0.1).item<double>(), 0.1);
  // Arithmetic on numbers alone is a number still.
  EXPECT_EQ((tensor(1.0) * divide(1, Dim(3))).item<double>(), 1.0 / 3);
  EXPECT_EQ((ones({2}, f16) * sqrt(Dim(2))).dtype(), f16);
  EXPECT_EQ((zeros({}, u64) + std::numeric_limits<std::uint64_t>::max()).item<std::uint64_t>(),
            std::numeric_limits<std::uint64_t>::max());
  // Neither 131072 nor 1e-9 is an f16.
  EXPECT_TRUE(holds(tensor({0.25}, f16) * 131072, {1}, {32768}));
  EXPECT_TRUE(holds(tensor({1024.0}, f16) * 0x1p-30, {1}, {0x1p-20}));
}

TEST_F(Promotion, IntegersCompareExactlyWithNumbersOutOfTheirRange) {
  const Tensor bytes = tensor({0, 255}, u8);
  EXPECT_TRUE(holds(bytes == 256, {2}, {0, 0}));
  EXPECT_TRUE(holds(bytes > -1, {2}, {1, 1}));
  EXPECT_TRUE(holds(bytes < 0.5, {2}, {1, 0}));
}

TEST_F(ElementwiseOps, UnaryFunctionsAgreeWithTheStandardLibrary) {
  using Scalar = double (*)(double);
  const std::vector<std::pair<Tensor (*)(const Operand&), Scalar>> table{
      {abs, std::fabs},
      {floor, std::floor},
      {ceil, std::ceil},
      {trunc, std::trunc},
      {sqrt, std::sqrt},
      {round, std::nearbyint},
      {exp, std::exp},
      {expm1, std::expm1},
      {log, std::log},
      {log1p, std::log1p},
      {tanh, std::tanh},
      {erf, std::erf},
      {sin, std::sin},
      {cos, std::cos},
      {negative, [](double x) { return -x; }},
      {square, [](double x) { return x * x; }},
      {reciprocal, [](double x) { return 1 / x; }},
      {rsqrt, [](double x) { return 1 / std::sqrt(x); }}};
  const std::vector<double> values{-inf, -2.5, -0.75, 0, 1e-9, 0.5, 1.5, 3, inf, nan};
  for (std::size_t row = 0; row < table.size(); ++row) {
    std::vector<double> expected = values;
    for (double& value : expected) value = table[row].second(value);
    EXPECT_TRUE(holds(table[row].first(tensor(values)), {10}, expected, twelve_digits))
        << "row " << row;
  }
}

TEST_F(ElementwiseOps, ClassifiesValues) {
  const Tensor x = tensor({-inf, -2.0, 0.0, 3.0, nan});
  EXPECT_TRUE(holds(sign(x), {5}, {-1, -1, 0, 1, nan}));
  EXPECT_TRUE(holds(sign(tensor({-7, 0, 9})), {3}, {-1, 0, 1}));
  EXPECT_TRUE(is_equal(sign(tensor({0, 200}, u8)), tensor({0, 1}, u8)));
  EXPECT_TRUE(holds(isnan(x), {5}, {0, 0, 0, 0, 1}));
  EXPECT_TRUE(holds(isinf(x), {5}, {1, 0, 0, 0, 0}));
  EXPECT_TRUE(holds(isfinite(x), {5}, {0, 1, 1, 1, 0}));
  EXPECT_TRUE(holds(isfinite(tensor({1, 2})), {2}, {1, 1}));
  EXPECT_TRUE(holds(!x, {5}, {0, 0, 1, 0, 0}));
}

TEST_F(ElementwiseOps, DividesFloatsAsPythonAndAsC) {
  const Tensor a = tensor({-7.0, 7.0, -7.5, 1.0, 1.0, -1.0, 6.0});
  const Tensor b = tensor({2.0, -2.0, -2.0, 0.1, 0.0, inf, -3.0});
  EXPECT_TRUE(holds(floor_divide(a, b), {7}, {-4, -4, 3, 9, inf, -1, -2}));
  EXPECT_TRUE(holds(a % b, {7}, {1, -1, -1.5, 0.09999999999999995, nan, inf, 0}));
  EXPECT_TRUE(holds(trunc_divide(a, b), {7}, {-3, -3, 3, 10, inf, 0, -2}));
  EXPECT_TRUE(holds(fmod(a, b), {7}, {-1, 1, -1.5, 0.09999999999999995, nan, -1, 0}));
  EXPECT_TRUE(holds(1 / (tensor({6.0, -6.0}) % tensor({-3.0, 3.0})), {2}, {-inf, inf}));
  EXPECT_TRUE(holds(1 / floor_divide(tensor({-1.0, 0.0}), -2), {2}, {inf, -inf}));
}

TEST_F(ElementwiseOps, SmallPowersAgreeWithPow) {
  const Tensor x = tensor({-inf, -1.5, -0.0, 0.0, 2.0, 1e200, nan});
  for (const double exponent : {-2.0, -1.0, 0.0, 0.5, 1.0, 2.0, 3.0, 4.0, 5.0}) {
    EXPECT_TRUE(is_close(pow(x, exponent), pow(x, full({7}, exponent, f64)), twelve_digits))
        << exponent;
  }
  EXPECT_TRUE(is_equal(pow(tensor({2, -3}), 3), tensor({8, -27})));
  EXPECT_TRUE(is_equal(pow(tensor({2, -1}), -1), tensor({0, -1})));
  EXPECT_TRUE(is_equal(pow(tensor({2, -3}), 2.0), tensor({4.0F, 9.0F})));
  EXPECT_TRUE(is_equal(pow(2, tensor({3, 4})), tensor({8, 16})));
}

TEST_F(ElementwiseOps, ChoosesAndBounds) {
  const Tensor x = tensor({-3.0, 0.5, 3.0, nan});
  EXPECT_TRUE(holds(clip(x, -1, 1), {4}, {-1, 0.5, 1, nan}));
  EXPECT_TRUE(holds(clip(x, 2, 1), {4}, {1, 1, 1, nan}));
  EXPECT_TRUE(holds(clip(x, nan, 1), {4}, {nan, nan, nan, nan}));
  EXPECT_TRUE(holds(clip(tensor({-3, 0, 3}), -1, 2), {3}, {-1, 0, 2}));
  EXPECT_TRUE(holds(maximum(x, 1), {4}, {1, 1, 3, nan}));
  EXPECT_TRUE(holds(minimum(1, x), {4}, {-3, 0.5, 1, nan}));
  EXPECT_TRUE(holds(where(tensor({{true}, {false}}), tensor({1, 2}), 7), {2, 2}, {1, 2, 7, 7}));
}

TEST_F(ElementwiseOps, Converts) {
  EXPECT_TRUE(holds(astype(tensor({-1e9, -1.9, 1.9, 300.0, nan}), i8), {5}, {-128, -1, 1, 127, 0}));
  EXPECT_TRUE(holds(astype(tensor({-1, 257}), u8), {2}, {255, 1}));
  EXPECT_TRUE(holds(bitcast(tensor({1.0F}), u32), {1}, {0x3f800000}));
}

TEST_F(Operators, MeanWhatTheyDoInNumPy) {
  const Tensor a = tensor({12, -5, 3});
  const Tensor b = tensor({10, 2, 3});
  EXPECT_TRUE(holds(-a + b * 2 - 1, {3}, {7, 8, 2}));
  EXPECT_TRUE(holds(a / 2, {3}, {6, -2.5, 1.5}));
  EXPECT_TRUE(holds(a % b, {3}, {2, 1, 0}));
  EXPECT_TRUE(holds(a & b, {3}, {8, 2, 3}));
  EXPECT_TRUE(holds(a | b, {3}, {14, -5, 3}));
  EXPECT_TRUE(holds(a ^ b, {3}, {6, -7, 0}));
  EXPECT_TRUE(holds(~a, {3}, {-13, 4, -4}));
  EXPECT_TRUE(holds(a << 2, {3}, {48, -20, 12}));
  EXPECT_TRUE(holds(a >> 1, {3}, {6, -3, 1}));
  EXPECT_TRUE(holds(stack({a == b, a != b, (a < b), a <= b, (a > b), a >= b}), {6, 3},
                    {0, 0, 1, 1, 1, 0, 0, 1, 0, 0, 1, 1, 1, 0, 0, 1, 0, 1}));
  EXPECT_TRUE(holds(a > 0 && b > 3, {3}, {1, 0, 0}));
  EXPECT_TRUE(holds(a < 0 || b > 3, {3}, {1, 1, 0}));
  EXPECT_TRUE(holds(logical_xor(a, a - b), {3}, {0, 0, 1}));
}

TEST_F(Operators, CompoundAssignmentRebindsAndKeepsTheType) {
  Tensor x = tensor({1.0F, 2.0F});
  const Tensor before = x;
  x += tensor({10.0, 20.0});
  x *= 2;
  EXPECT_TRUE(is_equal(x, tensor({22.0F, 44.0F})));
  EXPECT_TRUE(holds(before, {2}, {1, 2}));
  EXPECT_TRUE(fails_with([&] { x -= ones({3, 2}); }, {"-=", "[2]", "[3, 2]"}));
  Tensor counts = tensor({4, 6});
  EXPECT_TRUE(fails_with([&] { counts /= 2; }, {"/=", "i32", "f32"}));
  EXPECT_TRUE(holds(counts, {2}, {4, 6}));
}

TEST_F(ElementwiseOps, RefusesWhatDoesNotFit) {
  const Tensor x = ones({2, 3});
  EXPECT_TRUE(fails_with([&] { x + ones({2}); }, {"add", "[2, 3]", "[2]"}));
  EXPECT_TRUE(fails_with([&] { x & x; }, {"bitwise_and", "integer", "f32"}));
  EXPECT_TRUE(fails_with([&] { x << 1; }, {"left_shift", "integer", "f32"}));
  EXPECT_TRUE(fails_with([&] { -(x > 0); }, {"negative", "bool"}));
  EXPECT_TRUE(fails_with([&] { where(x, 1, 2); }, {"where", "boolean", "f32[2, 3]"}));
  EXPECT_TRUE(fails_with([&] { bitcast(x, i64); }, {"bitcast", "f32", "i64"}));
  EXPECT_TRUE(fails_with([&] { x* Tensor(); }, {"multiply", "empty handle"}));
}

}  // namespace
}  // namespace sinter::tests
