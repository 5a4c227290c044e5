#include <sinter/compile.h>
#include <sinter/memory.h>

#include "tests/support/devices.h"

namespace sinter::tests {
namespace {

constexpr std::int64_t two_to_31 = std::int64_t{1} << 31;
/// Odd, so that the last vector is a partial one.
constexpr std::int64_t length = two_to_31 + 1001;
constexpr std::int64_t side = 46'349;
static_assert(side * side > length);
constexpr int period = 251;

/// Element i of it is i modulo `period`, so an index that wraps at 2^31 or 2^32 finds another
/// value.
Tensor counting(const Shape& shape) {
  Tensor x = reshape(astype(arange(shape.elements(), {i64}) % period, u8), shape);
  eval({x});
  return x;
}

std::int64_t sum_of_counting(std::int64_t count) {
  const std::int64_t rest = count % period;
  return count / period * (period * (period - 1) / 2) + rest * (rest - 1) / 2;
}

/// Computes all of `x`, and compares its ends and the elements around 2^31 with `expected(i)`.
void expect_elements(const Tensor& x, const std::function<std::int64_t(std::int64_t)>& expected) {
  eval({x});
  const Tensor flat = reshape(x, {x.elements()});
  constexpr int count = 100;
  for (const std::int64_t start : {std::int64_t{0}, two_to_31 - 50, x.elements().value() - count}) {
    std::vector<std::int64_t> wanted(count);
    for (int i = 0; i < count; ++i) wanted[i] = expected(start + i);
    EXPECT_EQ(narrow(flat, 0, start, count).to_vector<std::int64_t>(), wanted) << "from " << start;
  }
}

/// Tensors of more than 2^31 elements, through each kind of kernel.
class LargeTensors : public DeviceTest {
 protected:
  void SetUp() override {
    if (!is_full_run()) GTEST_SKIP() << "needs 7 GiB; runs with SINTER_TEST_FULL=1";
    DeviceTest::SetUp();
  }
  void TearDown() override {
    if (!IsSkipped()) release_memory();
    DeviceTest::TearDown();
  }
};
INSTANTIATE_TEST_SUITE_P(Devices, LargeTensors, testing::Values(Device::cpu(), Device::cuda()),
                         [](const auto& test) { return device_name(test.param); });

TEST_P(LargeTensors, OneAxisIsComputedViewedAndRead) {
  const Tensor x = counting({length});
  expect_elements(x + 1, [](std::int64_t i) { return i % period + 1; });
  expect_elements(flip(x, {0}), [](std::int64_t i) { return (length - 1 - i) % period; });
  expect_elements(concatenate({x[Slice{0, 7}], x}),
                  [](std::int64_t i) { return (i < 7 ? i : i - 7) % period; });
  const std::vector<std::uint8_t> values = x.to_vector<std::uint8_t>();
  ASSERT_EQ(values.size(), length);
  EXPECT_EQ(values.back(), (length - 1) % period);
  expect_elements(tensor(values), [](std::int64_t i) { return i % period; });
}

TEST_P(LargeTensors, OneAxisIsReducedAndScanned) {
  Tensor x = counting({length});
  EXPECT_EQ(sum(astype(x, i64)).item<std::int64_t>(), sum_of_counting(length));
  const auto total =
      compile([](const Tensor& v) { return sum(astype(v, f64)); }, {.dims = {{0, 0, Dim("n")}}});
  EXPECT_EQ(total(x).item<std::int64_t>(), sum_of_counting(length));
  x.set(length - 5, 255);
  eval({x});
  EXPECT_EQ(argmax(x).item<std::int64_t>(), length - 5);
  expect_elements(cummax(x, 0), [](std::int64_t i) {
    return i >= length - 5 ? 255 : std::min<std::int64_t>(i, period - 1);
  });
}

TEST_P(LargeTensors, IndicesReachTheFarEnd) {
  Tensor x = counting({length});
  const Tensor far = tensor({two_to_31, length - 1});
  EXPECT_TRUE(holds(take(x, far, 0), {2}, {two_to_31 % period, (length - 1) % period}));
  EXPECT_TRUE(fails_with([&] { take(x, far + 1, 0).to_vector<int>(); }, {"take", "range"}));
  x = scatter_add(x, far, 3, 0);
  x = slice_update(x, tensor({255}, u8), 0, tensor(two_to_31 + 1));
  expect_elements(x, [](std::int64_t i) {
    if (i == two_to_31 + 1) return std::int64_t{255};
    return i % period + (i == two_to_31 || i == length - 1 ? 3 : 0);
  });
}

TEST_P(LargeTensors, AMatrixIsTransposedAndReducedBothWays) {
  const Tensor x = counting({side, side});
  expect_elements(transpose(x) + 1,
                  [](std::int64_t i) { return (i % side * side + i / side) % period + 1; });
  std::vector<std::int64_t> rows(side);
  std::vector<std::int64_t> columns(side);
  for (std::int64_t i = 0; i < side; ++i) {
    rows[i] = sum_of_counting((i + 1) * side) - sum_of_counting(i * side);
    if (i >= period) columns[i] = columns[i - period];
    for (std::int64_t row = 0; i < period && row < side; ++row)
      columns[i] += (row * side + i) % period;
  }
  EXPECT_TRUE(sum(astype(x, i32), {1}).to_vector<std::int64_t>() == rows);
  EXPECT_TRUE(sum(astype(x, i32), {0}).to_vector<std::int64_t>() == columns);
}

TEST_P(LargeTensors, MoreRowsThanThatAreReduced) {
  const Tensor x = counting({length, 2});
  expect_elements(max(x, {1}),
                  [](std::int64_t i) { return std::max(2 * i % period, (2 * i + 1) % period); });
}

TEST_P(LargeTensors, AProductWritesThatMany) {
  // Small whole numbers, which f16 multiplies and adds exactly.
  const Tensor left = astype(counting({side, 2}) % 16, f16);
  const Tensor right = astype(counting({2, side}) % 16, f16);
  eval({left, right});
  const auto at = [](std::int64_t i) { return i % period % 16; };
  expect_elements(matmul(left, right), [&](std::int64_t i) {
    return at(i / side * 2) * at(i % side) + at(i / side * 2 + 1) * at(side + i % side);
  });
}

TEST_P(LargeTensors, AProductReadsThatMany) {
  const Tensor x = astype(counting({side, side}), f16);
  // Column j picks element j of each row.
  const Tensor picks = eye(side, 8, 0, {f16});
  eval({x, picks});
  std::vector<double> expected(side * 8);
  for (std::int64_t i = 0; i < side * 8; ++i) expected[i] = (i / 8 * side + i % 8) % period;
  EXPECT_TRUE(holds(matmul(x, picks), {side, 8}, expected));
}

}  // namespace
}  // namespace sinter::tests
