#include <sinter/sinter.h>

#include <cmath>

#include "tests/support/compare.h"

// What the table of op cases cannot hold: shapes that depend on values, and long axes.
namespace sinter::tests {
namespace {

class Selecting : public DeviceTest {};
SINTER_ON_EVERY_DEVICE(Selecting);

TEST_P(Selecting, MasksReadAndWrite) {
  Tensor x = tensor({{1, -2, 3}, {-4, 5, 0}});
  EXPECT_TRUE(holds(x[x > 0], {3}, {1, 3, 5}));
  EXPECT_TRUE(holds(x[{Slice{}, tensor({true, false, true})}], {2, 2}, {1, 3, -4, 0}));
  EXPECT_TRUE(holds(argwhere(x < 0), {2, 2}, {0, 1, 1, 0}));
  EXPECT_TRUE(holds(masked_select(x, x > 9), {0}, {}));
  EXPECT_TRUE(holds(repeat(x[0], tensor({2, 0, 1}), 0), {3}, {1, 1, 3}));
  x.set(x < 0, tensor({7, 8}));
  EXPECT_TRUE(
      holds(compile([](Tensor y) { return y.set(y > 6, 9); })(x), {2, 3}, {1, 9, 3, 9, 5, 0}));
  EXPECT_TRUE(holds(grad([](const Tensor& y) { return sum(y[y > 0]); })(tensor({2.0F, -1.0F})), {2},
                    {1, 0}));
  EXPECT_TRUE(fails_with([&] { x[tensor({true, true, true})]; }, {"mask", "[2, 3]"}));
  EXPECT_TRUE(fails_with([&] { x[{tensor({0}), tensor({3})}].item<int>(); }, {"out of range"}));
}

TEST_P(Selecting, UniqueValuesAndRows) {
  const UniqueAll found = unique_all(tensor({{3, 1}, {3, 2}}));
  EXPECT_TRUE(holds(found.values, {3}, {1, 2, 3}));
  EXPECT_TRUE(holds(found.indices, {3}, {1, 3, 0}));
  EXPECT_TRUE(holds(found.inverse_indices, {2, 2}, {2, 0, 2, 1}));
  EXPECT_TRUE(holds(found.counts, {3}, {1, 1, 2}));
  EXPECT_TRUE(
      holds(unique(tensor({{2, 1}, {1, 5}, {2, 1}, {2, 0}}), 0), {3, 2}, {1, 5, 2, 0, 2, 1}));
  EXPECT_TRUE(holds(unique(tensor({NAN, 0.0F, NAN, -0.0F})), {2}, {0, NAN}));
  EXPECT_TRUE(holds(unique(zeros({0})), {0}, {}));
  EXPECT_TRUE(holds(bincount(tensor({3, 1, 3})), {4}, {0, 1, 0, 2}));
}

TEST_P(Selecting, LongAxesSortAndAccumulate) {
  constexpr int count = 100'003;
  const Tensor order = random::permutation(count, {.key = random::key(1, device())});
  EXPECT_TRUE(is_equal(sort(order), arange(count)));
  EXPECT_TRUE(
      is_equal(cumsum(arange(count), 0), floor_divide(arange(count) * (arange(count) + 1), 2)));
  EXPECT_TRUE(is_close(cumsum(full({count}, 0.1F), 0),
                       astype(arange(1, count + 1) * astype(tensor(0.1F), f64), f32)));
}

TEST_P(Selecting, DrawsFollowTheirDistributions) {
  constexpr int count = 20'000;
  const random::Options options{.key = random::fold_in(random::key(1, device()), 5)};
  const auto has_shares = [&](const Tensor& drawn, const std::vector<double>& shares) {
    return holds(bincount(flatten(drawn), {.length = shares.size()}) / count, {shares.size()},
                 shares, {0, 0.015});
  };
  const auto has_moments = [](const Tensor& drawn, double centre, double variance) {
    return holds(stack({mean(drawn), var(drawn)}), {2}, {centre, variance}, {0.06, 0.03});
  };
  const Tensor weights = tensor({1.0F, 0.0F, 3.0F});
  EXPECT_TRUE(has_shares(random::randint({count}, -1, 3, options) + 1, {0.25, 0.25, 0.25, 0.25}));
  EXPECT_TRUE(has_shares(random::categorical(broadcast_to(log(weights), {count, 3}), options),
                         {0.25, 0, 0.75}));
  EXPECT_TRUE(has_shares(random::multinomial(weights, count, random::Replacement::with, options),
                         {0.25, 0, 0.75}));
  EXPECT_TRUE(holds(sort(random::multinomial(weights, 2, random::Replacement::without, options)),
                    {2}, {0, 2}));
  EXPECT_TRUE(has_moments(random::exponential({count}, options), 1, 1));
  EXPECT_TRUE(has_moments(random::gumbel({count}, options), 0.5772, 1.6449));
  EXPECT_TRUE(has_moments(random::laplace({count}, options), 0, 2));
  EXPECT_TRUE(has_moments(random::truncated_normal({count}, 0, INFINITY, options), 0.7979, 0.3634));
  EXPECT_TRUE(fails_with([] { random::randint({1}, 3, 3); }, {"not empty"}));
  EXPECT_TRUE(fails_with(
      [&] { random::multinomial(weights, 3, random::Replacement::without).to_vector<int>(); },
      {"multinomial"}));
}

TEST_P(Selecting, FactorsOfALargerMatrixGiveItBack) {
  const Tensor a = random::normal({40, 40}, {.key = random::key(2, device()), .dtype = f64});
  const Tolerance tight{0, 1e-10};
  const auto [p, l, u] = linalg::lu(a);
  EXPECT_TRUE(is_close(matmul(p, matmul(l, u)), a, tight));
  const auto [q, r] = linalg::qr(narrow(a, 1, 0, 9), linalg::QrMode::complete);
  EXPECT_TRUE(is_close(matmul(q, r), narrow(a, 1, 0, 9), tight));
  EXPECT_TRUE(is_close(matmul(a, linalg::inv(a)), eye(40, f64), tight));
  EXPECT_EQ(linalg::det(ones({3, 3})).item<float>(), 0);
}

TEST(Functions, KeepToTheMathLibraryOverTheWholeRange) {
  const DefaultDevice cpu(Device::cpu());
  std::vector<double> points{0, 1, 8, 1000, INFINITY, NAN};
  double point = 1e-30;
  while (point < 1e38) {
    points.push_back(static_cast<float>(point));
    point *= point > 0.01 && point < 100 ? 1.07 : 37;
  }
  for (std::size_t i = 0, count = points.size(); i < count; ++i) points.push_back(-points[i]);
  using Pair = std::pair<Tensor (*)(const Operand&), double (*)(double)>;
  for (int row = 0; const auto& [ours, theirs] :
                    {Pair{cbrt, std::cbrt}, Pair{exp2, std::exp2}, Pair{log2, std::log2},
                     Pair{log10, std::log10}, Pair{tan, std::tan}, Pair{asin, std::asin},
                     Pair{acos, std::acos}, Pair{atan, std::atan}, Pair{sinh, std::sinh},
                     Pair{cosh, std::cosh}, Pair{asinh, std::asinh}, Pair{acosh, std::acosh},
                     Pair{atanh, std::atanh}, Pair{erfc, std::erfc}}) {
    std::vector<double> expected;
    expected.reserve(points.size());
    for (const double x : points) expected.push_back(theirs(x));
    // The tail of erfc magnifies the rounding of a square.
    const double spread = ours == Pair{erfc, nullptr}.first ? 16 : 1;
    EXPECT_TRUE(is_close(ours(tensor(points)), tensor(expected), {4e-15 * spread, 1e-300})) << row;
    EXPECT_TRUE(is_close(ours(tensor(points, f32)), tensor(expected, f32), {6e-7 * spread, 1e-37}))
        << row;
    ++row;
  }
  EXPECT_TRUE(holds(log2(tensor({8.0F, 0x1p-70F})), {2}, {3, -70}));
}

TEST(DTypes, KnowTheirLimits) {
  EXPECT_EQ(finfo(f16).max, 65504);
  EXPECT_EQ(finfo(f32).smallest_subnormal, 0x1p-149);
  EXPECT_EQ(iinfo(i8).min, -128);
  EXPECT_EQ(iinfo(u16).max, 65535);
  EXPECT_EQ(result_type(u8, i8), i16);
  EXPECT_TRUE(can_cast(i16, f32) && !can_cast(i32, f32) && !can_cast(i8, u64) &&
              !can_cast(f16, bf16));
}

}  // namespace
}  // namespace sinter::tests
