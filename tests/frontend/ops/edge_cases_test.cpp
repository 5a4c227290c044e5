#include <gtest/gtest.h>
#include <sinter/sinter.h>

#include <cmath>
#include <limits>
#include <tuple>
#include <utility>

#include "frontend/core/pending_limit.h"
#include "tests/frontend/ops/non_finite.h"
#include "tests/support/devices.h"

// Each test stands for a kind of fault that tensor engines are known to have.
namespace sinter::tests {
namespace {

constexpr Tolerance four_ulp{4 * 0x1p-23, 0};

class EdgeCases : public DeviceTest {};
SINTER_ON_EVERY_DEVICE(EdgeCases);

TEST_P(EdgeCases, DivisionByZeroIsInfinite) {
  const Tensor x = tensor({-236.0});
  EXPECT_TRUE(holds(x / 0, {1}, {-inf}));
  EXPECT_TRUE(holds(x / tensor({0.0}), {1}, {-inf}));
  EXPECT_TRUE(holds(compile([](const Tensor& v) { return v / 0; })(x), {1}, {-inf}));
  EXPECT_TRUE(holds(compile([] { return tensor(-236.0) / 0; })(), {}, {-inf}));
}

TEST_P(EdgeCases, AZeroThatACompilerCanProveIsLikeAnyOther) {
  for (const DType dtype : {f32, f64}) {
    const Tensor x = tensor({100.0, -3.0, 0.0, inf, nan}, dtype);
    const auto zero = [&] { return astype(less(x, x), dtype); };
    EXPECT_TRUE(holds(x / zero(), {5}, {inf, -inf, nan, inf, nan}));
    EXPECT_TRUE(holds(x / -zero(), {5}, {-inf, inf, nan, -inf, nan}));
    EXPECT_TRUE(holds(zero() / x, {5}, {0, 0, nan, 0, nan}));
    EXPECT_TRUE(holds(zero() * x, {5}, {0, 0, 0, nan, nan}));
    EXPECT_TRUE(holds(pow(zero(), x), {5}, {0, inf, 1, 0, nan}));
    EXPECT_TRUE(holds(fmod(x, zero()), {5}, {nan, nan, nan, nan, nan}));
    EXPECT_TRUE(holds(x * rsqrt(zero()), {5}, {inf, -inf, nan, inf, nan}));
    EXPECT_TRUE(holds(x * log(zero()), {5}, {-inf, inf, nan, -inf, nan}));
    EXPECT_TRUE(holds(x / astype(arange(1), dtype), {5}, {inf, -inf, nan, inf, nan}));
    EXPECT_TRUE(holds(x / astype(astype(less(x, x), i64), dtype), {5}, {inf, -inf, nan, inf, nan}));
    EXPECT_TRUE(holds(x / bitcast(astype(less(x, x), i32), f32), {5}, {inf, -inf, nan, inf, nan}));
    EXPECT_TRUE(holds(where(less(x, x), 1, 0) * x, {5}, {0, 0, 0, nan, nan}));
    EXPECT_TRUE(holds(zeros_like(x) * x, {5}, {0, 0, 0, nan, nan}));
    EXPECT_TRUE(holds(compile([](const Tensor& v) { return zeros_like(v) * v; })(x), {5},
                      {0, 0, 0, nan, nan}));
    EXPECT_TRUE(holds(compile([](const Tensor& v) { return 0 / v; })(x), {5}, {0, 0, nan, 0, nan}));
  }
}

TEST_P(EdgeCases, TanhIsExactAtItsEnds) {
  EXPECT_TRUE(is_equal(tanh(tensor({-100.0F, 100.0F, 1e-8F})), tensor({-1.0F, 1.0F, 1e-8F})));
  EXPECT_TRUE(holds(gelu(tensor({-13.24F}), GeluForm::tanh), {1}, {0}));
}

TEST_P(EdgeCases, MathFunctionsFollowLibmAtTheExtremes) {
  const float tiny = may_flush_subnormals(device()) ? 2e-38F : 1e-40F;
  const Tensor x = tensor({nan, inf, 1e10, double{tiny}, 0.0, -inf}, f32);
  EXPECT_TRUE(holds(exp(x), {6}, {nan, inf, inf, 1, 1, 0}));
  EXPECT_TRUE(holds(log(x), {6}, {nan, inf, std::log(1e10F), std::log(tiny), -inf, nan}, four_ulp));
  const Tensor zero = tensor({0.0F, -0.0F});
  EXPECT_TRUE(holds(pow(zero, -1), {2}, {inf, -inf}));
  EXPECT_TRUE(holds(pow(zero, tensor({-1.0F, -1.0F})), {2}, {inf, -inf}));
}

TEST_P(EdgeCases, ASubnormalIsNoPowerOfTen) {
  if (may_flush_subnormals(device())) GTEST_SKIP() << "it may be taken for 0";
  EXPECT_TRUE(holds(log10(tensor({1e-45F, 1e-3F})), {2}, {std::log10(0x1p-149), -3}, four_ulp));
  EXPECT_TRUE(holds(log10(tensor({1e-323})), {1}, {std::log10(0x1p-1073)}, {4 * 0x1p-52, 0}));
  EXPECT_TRUE(holds(log2(tensor({0x1p-149F})), {1}, {-149}));
}

TEST_P(EdgeCases, IntegerDivisionRoundsAsNamed) {
  const Tensor a = tensor({-7, 7, -7, -5, std::numeric_limits<int>::min()});
  const Tensor b = tensor({2, -2, -2, 0, -1});
  EXPECT_TRUE(holds(floor_divide(a, b), {5}, {-4, -4, 3, 0, -0x1p31}));
  EXPECT_TRUE(holds(trunc_divide(a, b), {5}, {-3, -3, 3, 0, -0x1p31}));
  EXPECT_TRUE(holds(remainder(a, b), {5}, {1, -1, -1, 0, 0}));
  EXPECT_TRUE(holds(fmod(a, b), {5}, {-1, 1, -1, 0, 0}));
}

TEST_P(EdgeCases, IntegersWrap) {
  const auto grows = [](const Tensor& x) { return x + 1 > x; };
  const Tensor x = tensor({2147483647, 0});
  EXPECT_TRUE(holds(grows(x), {2}, {0, 1}));
  EXPECT_TRUE(holds(compile(grows)(x), {2}, {0, 1}));
}

TEST_P(EdgeCases, EmptyAndRepeatedAxesSum) {
  EXPECT_TRUE(holds(sum(tensor(std::vector<float>{}, {3, 0}), 1), {3}, {0, 0, 0}));
  EXPECT_TRUE(holds(sum(broadcast_to(tensor({1.0F})[0], {2, 3}), 0), {3}, {2, 2, 2}));
}

TEST_P(EdgeCases, OneFunctionSumsPrefixesOfEveryLength) {
  const auto by_extent = compile([](const Tensor& x, const Dim& n) { return sum(x[Slice{0, n}]); });
  const auto by_value =
      compile([](const Tensor& x, const Tensor& n) { return sum(where(arange(4) < n, x, 0)); });
  const Tensor x = tensor({10.0F, 20.0F, 30.0F, 40.0F});
  const std::vector<float> expected{0, 10, 30, 60, 100};
  for (const int n : {1, 2, 3, 4, 0}) {
    EXPECT_EQ(by_extent(x, n).item<float>(), expected[n]);
    EXPECT_EQ(by_value(x, n).item<float>(), expected[n]);
  }
}

TEST_P(EdgeCases, PaddingCanBeReadAlone) {
  const Tensor padded = pad(tensor({5, 6}), {{0, 1}}, 2);
  EXPECT_EQ(padded[2].item<int>(), 2);
  EXPECT_TRUE(holds(take(pad(tensor({5, 6}), {{0, 1}}, 2), tensor({2, 0})), {2}, {2, 5}));
}

TEST_P(EdgeCases, RowsOfPaddingAroundAGatherAreComputed) {
  const auto f = compile([](const Tensor& x, const Tensor& at, const Tensor& y) {
    return y - sum(pad(take(x, at, 2), {{0, 0}, {8, 2}, {8, 1}}, 1), 0, keep_dims);
  });
  std::vector<double> expected(2 * 11 * 11, -2);
  for (const int row : {8, 11 + 8}) {
    expected[row * 11 + 8] = -6;
    expected[row * 11 + 9] = -4;
  }
  EXPECT_TRUE(holds(f(tensor({1, 2, 3, 4}, {2, 1, 2}, f32), tensor({1, 0}), zeros({2, 11, 11})),
                    {2, 11, 11}, expected));
}

TEST_P(EdgeCases, AnUpdateDoesNotReachEarlierReaders) {
  Tensor x = tensor({1, 2});
  const Tensor y = x + 10;
  x.set(0, 9);
  EXPECT_TRUE(holds(x, {2}, {9, 2}));
  EXPECT_TRUE(holds(y, {2}, {11, 12}));
}

TEST_P(EdgeCases, AnUpdateReadsNothingThatItOverwrote) {
  Tensor square = tensor({{0, 1}, {2, 3}});
  square += transpose(square);
  EXPECT_TRUE(holds(square, {2, 2}, {0, 3, 3, 6}));

  constexpr int length = 100'003;
  std::vector<double> expected(length);
  for (int i = 0; i < length; ++i) expected[i] = i;
  Tensor buffer = tensor(expected, i32);
  const auto shift = [&] { buffer.set(Slice{1}, buffer[Slice{.stop = -1}]); };
  shift();
  eval({buffer});
  compile(shift, State(buffer))();
  for (int i = 0; i < length; ++i) expected[i] = std::max(i - 2, 0);
  EXPECT_TRUE(holds(buffer, {length}, expected));
}

TEST_P(EdgeCases, ABroadcastRandomRowIsDrawnOnce) {
  const std::vector<float> values = (random::uniform({5}) * ones({5, 5})).to_vector<float>();
  for (std::size_t i = 5; i < values.size(); ++i) EXPECT_EQ(values[i], values[i % 5]);
  EXPECT_NE(values[0], values[1]);
}

TEST_P(EdgeCases, CachesTellShapesAndDtypesApart) {
  for (const DType dtype : {f32, i32, f64}) {
    const Tensor steps = tensor({0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, dtype);
    const Tensor column = tensor({0, 10, 20, 30, 40, 50, 60, 70, 80, 90}, {10, 1}, dtype);
    std::vector<double> expected(100);
    for (int i = 0; i < 100; ++i) expected[i] = i;
    EXPECT_TRUE(holds(column + reshape(steps, {1, 10}), {10, 10}, expected));
    const Tensor a = tensor(expected, {10, 10}, dtype);
    const Tensor b = tensor(expected, {10, 10}, dtype);
    for (double& value : expected) value *= 2;
    EXPECT_TRUE(holds(a + b, {10, 10}, expected));
  }
}

TEST_P(EdgeCases, CachesTellConstantsApart) {
  const Tensor one = tensor({1.0});
  for (const double constant : {1.0, std::nextafter(1.0, 2.0), 0.0, -0.0}) {
    const auto scale = [=](const Tensor& x) { return x * constant; };
    for (const Tensor& result : {scale(one), compile(scale)(one)}) {
      EXPECT_EQ(result.item<double>(), constant);
      EXPECT_EQ(std::signbit(result.item<double>()), std::signbit(constant));
    }
  }
}

TEST_P(EdgeCases, ChangingNumbersBuildNothingNew) {
  const Tensor x = tensor({-2.0F, 0.5F, 3.0F});
  const auto run = [&](double number) {
    const Tensor padded = pad(clip(x, -number, number), {{1, 0}}, number);
    return (padded * number + full({4}, number) + dropout(zeros({4}), number)).to_vector<double>();
  };
  run(0.25);
  const Stats before = stats();
  EXPECT_EQ(run(0), std::vector<double>({0, 0, 0, 0}));
  EXPECT_EQ(run(1), std::vector<double>({2, 0, 1.5, 2}));
  EXPECT_EQ(stats().plans_built + stats().plans_loaded, before.plans_built + before.plans_loaded);
}

TEST_P(EdgeCases, LongSumsStayAccurate) {
  // Adding 1 to an f32 stops having any effect at 2^24.
  EXPECT_EQ(sum(ones({1 << 25})).item<float>(), 33'554'432);
  const Tensor equal = tensor(std::vector<float>(512, 3), bf16);
  EXPECT_TRUE(holds(softmax(equal), {512}, std::vector<double>(512, 1.0 / 512)));
}

TEST_P(EdgeCases, AFusedCastStillRounds) {
  const Tensor x = tensor({65536.0F, 2049.0F});
  EXPECT_TRUE(holds(astype(astype(x, f16), f32), {2}, {inf, 2048}));
  EXPECT_TRUE(holds(astype(astype(x, bf16), f32), {2}, {65536, 2048}));
}

TEST_P(EdgeCases, WhatIsNotFiniteSurvivesAChangeOfWidth) {
  const Tensor wide = tensor({1.0, nan, 1e300, -inf, -0.0, 0x1.fffffefffffffp127});
  const Tensor narrow = astype(wide, f32);
  const float greatest = std::numeric_limits<float>::max();
  EXPECT_TRUE(holds(astype(narrow, f64), {6}, {1, nan, inf, -inf, 0, greatest}));
  EXPECT_TRUE(holds(signbit(astype(wide, f32)) [Slice{2}], { 4 }, {0, 1, 1, 0}));
  EXPECT_EQ(argmax(astype(wide, f32)).item<int>(), 1);
  EXPECT_TRUE(holds(isnan(astype(wide, f32)), {6}, {0, 1, 0, 0, 0, 0}));

  // These go by way of f64.
  const Tensor x = tensor({1.0F, 0.0F});
  EXPECT_EQ(argmax(fmod(x, x)).item<int>(), 1);
  EXPECT_TRUE(holds(isnan(fmod(x, x)), {2}, {0, 1}));
  EXPECT_TRUE(holds(isnan(sin(1 / x)), {2}, {0, 1}));
  EXPECT_TRUE(holds(isinf(pow(x + 1, x * 200)), {2}, {1, 0}));
  EXPECT_TRUE(holds(isnan(astype(x / x, f64)), {2}, {0, 1}));
}

TEST_P(EdgeCases, AReshapeBetweenClampedExtentsIsCheckedWhenItRuns) {
  const auto counted = compile(
      [](const Tensor& x) {
        const Dim rest = x.shape(0) - max(x.shape(0) / 2 - 1, 0);
        return reshape(arange(rest), {rest});
      },
      {.dims = {{0, 0, Dim("n")}}});
  EXPECT_TRUE(holds(counted(zeros({6})), {4}, {0, 1, 2, 3}));
  const auto whole = compile([](const Tensor& x) { return reshape(x, {min(x.shape(0), 2)}); },
                             {.dims = {{0, 0, Dim("n")}}});
  EXPECT_TRUE(holds(whole(ones({2})), {2}, {1, 1}));
  EXPECT_TRUE(fails_with([&] { whole(ones({3})).to_vector<float>(); }, {"reshape"}));
}

TEST_P(EdgeCases, BytesThatFillAWordKeepTheirSign) {
  const Tensor a = tensor({-1, 1, -128, 127}, i8);
  const Tensor b = tensor({1, -1, 127, -128}, i8);
  eval({a, b});
  EXPECT_TRUE(holds(a < b, {4}, {1, 0, 1, 0}));
  EXPECT_TRUE(holds(astype(a, i32) >= astype(b, i32), {4}, {0, 1, 0, 1}));
  EXPECT_TRUE(holds(maximum(a, b), {4}, {1, 1, 127, 127}));
}

TEST_P(EdgeCases, TwentyMillionValuesAreAllReached) {
  if (device() != Device::vulkan())
    GTEST_SKIP() << "only Vulkan bounds the size of a launch so tightly";
  // The i8 makes it one value a thread, and so more than 65,535 workgroups.
  std::vector<std::int8_t> values(20'000'000, 41);
  const Tensor sums = tensor(values) + 1;
  std::ranges::fill(values, 42);
  EXPECT_TRUE(sums.to_vector<std::int8_t>() == values);
}

TEST_P(EdgeCases, RowsBeyondTwoGigabytesAreReached) {
  if (!is_full_run()) GTEST_SKIP() << "needs 2.2 GiB; runs with SINTER_TEST_FULL=1";
  if (is_software(device())) GTEST_SKIP() << "lavapipe allows 2 GiB in all";
  constexpr int rows = 262'144;
  constexpr int width = 8960;
  constexpr int wanted = 239'674;
  const Tensor table = expand_dims(astype(arange(rows) % 251, u8), 1) + arange(width, u8);
  eval({table});
  std::vector<double> expected(width);
  for (int i = 0; i < width; ++i) expected[i] = (wanted % 251 + i) % 256;
  // This row straddles byte 2^31.
  EXPECT_TRUE(holds(table[wanted], {width}, expected));
  EXPECT_TRUE(holds(take(table, tensor({wanted}), 0), {1, width}, expected));
  EXPECT_TRUE(holds(table[{-1, -1}], {}, {((rows - 1) % 251 + width - 1) % 256}));
}

TEST_P(EdgeCases, AThousandTensorsSum) {
  Tensor total = zeros({3});
  for (int k = 1; k <= 1000; ++k) total += tensor({k, k, k}, f32);
  EXPECT_TRUE(holds(total, {3}, {500'500, 500'500, 500'500}));
}

TEST_P(EdgeCases, SharedValuesAreNotExpanded) {
  Tensor a = tensor({1.0F});
  Tensor b = tensor({0.0F});
  for (int step = 0; step < 40; ++step) std::tie(a, b) = std::pair(a + b, a - b);
  eval({a, b});
  EXPECT_EQ(a.item<float>(), 0x1p20F);
  EXPECT_EQ(b.item<float>(), 0);
}

TEST_P(EdgeCases, ADeepChainRuns) {
  const int depth = is_full_run() && !is_software(device()) ? 1'000'000 : 20'000;
  Tensor x = tensor({0.0F});
  for (int step = 0; step < depth; ++step) x = x + 1;
  EXPECT_EQ(x.item<float>(), depth);
}

TEST_P(EdgeCases, AnUnreadLossDoesNotKeepItsBatches) {
  if (is_software(device()) && !is_full_run()) GTEST_SKIP() << "slow; runs with SINTER_TEST_FULL=1";
  const std::vector<float> batch(std::size_t{1} << 14, 1);
  const std::int64_t before = memory_info().active_bytes;
  reset_peak_memory();
  Tensor loss = tensor(0.0F);
  for (int step = 0; step < 10'000; ++step) loss = loss + tensor(batch)[0];
  EXPECT_EQ(loss.item<float>(), 10'000);
  // All batches together are ten times the limit.
  EXPECT_LE(memory_info().peak_bytes - before, 3 * frontend::max_pending_bytes);
}

TEST_P(EdgeCases, AnIndexOutOfRangeNamesItsOp) {
  const Tensor x = tensor({{1.0F, 2.0F}, {3.0F, 4.0F}, {5.0F, 6.0F}});
  const auto fails = [](const char* op, const Tensor& result) {
    return fails_with([&] { (sum(result) + 1).item<float>(); }, {op, "edge_cases_test.cpp"});
  };
  for (const std::int64_t bad : {std::int64_t{3}, std::int64_t{-4}, std::int64_t{1} << 32,
                                 std::numeric_limits<std::int64_t>::min()}) {
    const Tensor indices = tensor({std::int64_t{0}, bad});
    const Tensor column = reshape(indices, {2, 1});
    EXPECT_TRUE(fails("take", take(x, indices, 0)));
    EXPECT_TRUE(fails("take_along_axis", take_along_axis(x, column, 0)));
    EXPECT_TRUE(fails("put_along_axis", put_along_axis(x, column, 0, 0)));
    EXPECT_TRUE(fails("scatter_add", scatter_add(x, column, 1, 0)));
  }
  for (const int bad : {3, -1}) {
    EXPECT_TRUE(fails("embedding", embedding(tensor({0, bad}), x)));
    EXPECT_TRUE(fails("one_hot", one_hot(tensor({0, bad}), 3)));
    EXPECT_TRUE(fails("cross_entropy", cross_entropy(transpose(x), tensor({0, bad}))));
  }
  EXPECT_TRUE(fails("take", take(x, tensor({std::numeric_limits<std::uint64_t>::max()}), 0)));
  EXPECT_TRUE(fails("take", take(x[Slice{0, 0}], tensor({0}), 0)));
  EXPECT_TRUE(holds(x, {3, 2}, {1, 2, 3, 4, 5, 6}));
}

TEST_P(EdgeCases, AnIndexIsCheckedWhereAllPositionsHoldTheSame) {
  const Tensor row = tensor({1.0F, 2.0F});
  for (const Tensor& table : {ones({3, 2}), broadcast_to(row, {3, 2}), reshape(row, {1, 2})}) {
    EXPECT_TRUE(is_equal(take(table, tensor({-1}), 0), table[Slice{0, 1}]));
    EXPECT_TRUE(
        fails_with([&] { sum(take(table, tensor({3}), 0)).item<float>(); }, {"take", "range"}));
  }
}

TEST_P(EdgeCases, AnUpdatePastTheEndIsAnError) {
  const Tensor x = tensor({1, 2, 3, 4});
  const Tensor update = tensor({8, 9});
  const auto at_value =
      compile([&](const Tensor& start) { return slice_update(x, update, 0, start); });
  const auto at_symbol =
      compile([&](const Dim& start) { return slice_update(x, update, 0, start); });
  const auto by_set = compile([&](const Dim& start) {
    Tensor copy = x;
    return copy.set(Slice{start, start + 2}, update);
  });
  EXPECT_TRUE(fails_with([&] { at_value(3).to_vector<int>(); }, {"slice_update"}));
  EXPECT_TRUE(fails_with([&] { at_value(-2).to_vector<int>(); }, {"slice_update"}));
  EXPECT_TRUE(fails_with([&] { at_symbol(3).to_vector<int>(); }, {"slice_update"}));
  EXPECT_TRUE(fails_with([&] { by_set(3).to_vector<int>(); }, {"set"}));
  for (const Tensor& result : {at_value(2), at_symbol(2), by_set(2)}) {
    EXPECT_TRUE(holds(result, {4}, {1, 2, 8, 9}));
  }
}

}  // namespace
}  // namespace sinter::tests
