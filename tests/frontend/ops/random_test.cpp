#include <gtest/gtest.h>

#include <set>

#include "frontend/ops/support/threefry.h"
#include "tests/support/devices.h"

namespace sinter::tests {
namespace {

using RandomOps = ReferenceTest;
class RandomBits : public DeviceTest {};
SINTER_ON_EVERY_DEVICE(RandomBits);

constexpr int draws = 10'000;

/// The known answers that the generator's authors publish with Random123.
TEST_P(RandomBits, ThreefryGivesItsKnownAnswers) {
  const frontend::Words key{tensor({0U, 0xffffffffU, 0x13198a2eU}),
                            tensor({0U, 0xffffffffU, 0x03707344U})};
  const frontend::Words counter{tensor({0U, 0xffffffffU, 0x243f6a88U}),
                                tensor({0U, 0xffffffffU, 0x85a308d3U})};
  const frontend::Words words = frontend::threefry(key, counter);
  eval({words[0], words[1]});
  EXPECT_TRUE(is_equal(words[0], tensor({0x6b200159U, 0x1cb996fcU, 0xc4923a9cU})));
  EXPECT_TRUE(is_equal(words[1], tensor({0x99ba4efeU, 0xbb002be7U, 0x483df7a0U})));
}

TEST_F(RandomOps, ValuesDependOnlyOnKeyAndPosition) {
  const Tensor key = random::key(0);
  EXPECT_TRUE(is_equal(random::key(0x100000002), tensor({1U, 2U})));
  EXPECT_EQ(random::bits({}, {key, u64}).item<std::uint64_t>(), 0x6b20015999ba4efeU);
  EXPECT_TRUE(
      is_equal(flatten(random::normal({2, 3}, {key})), random::normal({9}, {key})[Slice{0, 6}]));
}

TEST_F(RandomOps, KeysAndDrawsDoNotRepeat) {
  const Tensor key = random::key(7);
  std::vector<Tensor> keys = random::split(key, 3);
  keys.insert(keys.end(), {key, random::key(8), Tensor(), Tensor()});
  std::set<std::uint32_t> seen;
  for (const Tensor& each : keys) {
    for (const std::uint32_t word : random::bits({4}, {each}).to_vector<std::uint32_t>())
      seen.insert(word);
  }
  // A key that was split off is not among its parent's values.
  for (const std::uint32_t word : keys[0].to_vector<std::uint32_t>()) seen.insert(word);
  EXPECT_EQ(seen.size(), keys.size() * 4 + 2);
}

// The margins below are about four standard errors.

TEST_F(RandomOps, UniformValuesFillAHalfOpenRange) {
  for (const DType dtype : {f32, f64, f16, bf16}) {
    const Tensor unit = random::uniform({draws}, {random::key(1), dtype});
    const Tensor scaled = random::uniform({draws}, -3, 5, {random::key(2), dtype});
    eval({unit, scaled});
    EXPECT_EQ(unit.dtype(), dtype);
    EXPECT_TRUE(all(unit >= 0 && unit < 1 && scaled >= -3 && scaled < 5).item<bool>());
    EXPECT_NEAR(mean(unit).item<double>(), 0.5, 0.012);
    EXPECT_NEAR(var(unit).item<double>(), 1.0 / 12, 0.003);
    EXPECT_NEAR(mean(scaled).item<double>(), 1, 0.1);
  }
}

TEST_F(RandomOps, NormalValuesHaveTheirMoments) {
  for (const DType dtype : {f32, f64}) {
    const Tensor x = (random::normal({draws}, 3, 2, {random::key(3), dtype}) - 3) / 2;
    eval({x});
    EXPECT_NEAR(mean(x).item<double>(), 0, 0.04);
    EXPECT_NEAR(var(x).item<double>(), 1, 0.06);
    EXPECT_NEAR(mean(pow(x, 4)).item<double>(), 3, 0.4);
    EXPECT_NEAR(mean(x[Slice{1}] * x[Slice{.stop = -1}]).item<double>(), 0, 0.04);
  }
}

TEST_F(RandomOps, BernoulliAndDropoutKeepTheirRates) {
  const Tensor key = random::key(4);
  const Tensor rates = mean(random::bernoulli({draws, 3}, tensor({0.0, 0.3, 1.0}), {key}), 0);
  EXPECT_TRUE(holds(rates, {3}, {0, 0.3, 1}, {0, 0.02}));
  const Tensor kept = dropout(ones({draws}), 0.75, key);
  EXPECT_TRUE(all(kept == 0 || kept == 4).item<bool>());
  EXPECT_NEAR(mean(kept).item<double>(), 1, 0.07);
  EXPECT_TRUE(holds(dropout(ones({2}), 0), {2}, {1, 1}));
  EXPECT_TRUE(holds(dropout(ones({2}), 1), {2}, {0, 0}));
}

TEST_F(RandomOps, RefusesWhatDoesNotFit) {
  EXPECT_TRUE(
      fails_with([] { random::normal({2}, {tensor({1, 2})}); }, {"normal", "u32[2]", "i32[2]"}));
  EXPECT_TRUE(fails_with([] { random::uniform({2}, {.dtype = i32}); }, {"uniform", "i32"}));
  EXPECT_TRUE(fails_with([] { random::bits({2}, {.dtype = f32}); }, {"bits", "f32"}));
  EXPECT_TRUE(fails_with([] { random::normal({2}, ones({3}), 1); }, {"normal", "mean", "[3]"}));
  EXPECT_TRUE(fails_with([] { dropout(ones({2}), 1.5); }, {"dropout", "1.5"}));
  EXPECT_TRUE(fails_with([] { random::split(Tensor()); }, {"split", "empty handle"}));
}

}  // namespace
}  // namespace sinter::tests
