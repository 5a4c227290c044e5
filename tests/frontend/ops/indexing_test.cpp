#include <gtest/gtest.h>

#include <limits>
#include <optional>

#include "tests/support/devices.h"

namespace sinter::tests {
namespace {

class Indexing : public ReferenceTest {
 protected:
  Tensor x = tensor({{0, 1, 2, 3}, {4, 5, 6, 7}, {8, 9, 10, 11}});
};

/// The positions that Python's `range(length)[start:stop:step]` holds.
std::vector<double> python_slice(int length, std::optional<int> start, std::optional<int> stop,
                                 int step) {
  const int low = step > 0 ? 0 : -1;
  const int high = step > 0 ? length : length - 1;
  const auto adjusted = [&](std::optional<int> bound, int otherwise) {
    return bound ? std::clamp(*bound < 0 ? *bound + length : *bound, low, high) : otherwise;
  };
  const int end = adjusted(stop, step > 0 ? high : low);
  std::vector<double> positions;
  for (int i = adjusted(start, step > 0 ? low : high); step > 0 ? i < end : i > end; i += step) {
    positions.push_back(i);
  }
  return positions;
}

TEST_F(Indexing, SlicesAsPythonDoes) {
  const std::vector<std::optional<int>> bounds{std::nullopt, -9, -5, -4, -1, 0, 1, 3, 4, 9};
  for (const int length : {0, 1, 4}) {
    for (const int step : {1, 3, -1, -2}) {
      for (const std::optional<int> start : bounds) {
        for (const std::optional<int> stop : bounds) {
          const std::vector<double> expected = python_slice(length, start, stop, step);
          ASSERT_TRUE(holds(arange(length)[Slice{start, stop, step}], {expected.size()}, expected))
              << length << " " << start.value_or(99) << ":" << stop.value_or(99) << ":" << step;
        }
      }
    }
  }
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  EXPECT_TRUE(holds(arange(4)[Slice{1, most, most}], {1}, {1}));
}

TEST_F(Indexing, MixesKindsOfEntries) {
  EXPECT_TRUE(holds(x[1], {4}, {4, 5, 6, 7}));
  EXPECT_TRUE(holds(x[{-1, 0}], {}, {8}));
  EXPECT_TRUE(holds(x[{ellipsis, -1}], {3}, {3, 7, 11}));
  EXPECT_TRUE(holds(x[{Slice{1}, new_axis, Slice{.step = -2}}], {2, 1, 2}, {7, 5, 11, 9}));
  EXPECT_EQ((x[{new_axis, ellipsis, new_axis}].shape()), Shape({1, 3, 4, 1}));
  EXPECT_TRUE(holds(x[{Slice{0, 2}, tensor({{3, 0}})}], {2, 1, 2}, {3, 0, 7, 4}));
  EXPECT_TRUE(holds(x[{tensor(-1), 2}], {}, {10}));
}

TEST_F(Indexing, SetRebindsOnlyItsOwnHandle) {
  Tensor y = x;
  y.set(0, 9).set({Slice{1}, Slice{.step = -2}}, tensor({-1, -2}));
  EXPECT_TRUE(is_equal(y, tensor({{9, 9, 9, 9}, {4, -2, 6, -1}, {8, -2, 10, -1}})));
  y.set({tensor({2, 0}), 0}, tensor({50, 60}));
  EXPECT_TRUE(holds(y[{ellipsis, 0}], {3}, {60, 4, 50}));
  y.set(tensor({1}), 0);
  EXPECT_TRUE(holds(y[1], {4}, {0, 0, 0, 0}));
  EXPECT_TRUE(holds(x[0], {4}, {0, 1, 2, 3}));
}

TEST_F(Indexing, ReadsAndWritesAtAStart) {
  const Tensor column = tensor({{-1}, {-2}, {-3}});
  const Tensor updated = tensor({{0, 1, -1, 3}, {4, 5, -2, 7}, {8, 9, -3, 11}});
  EXPECT_TRUE(is_equal(slice_update(x, column, 1, 2), updated));
  EXPECT_TRUE(is_equal(slice_update(x, column, -1, tensor(2)), updated));
  EXPECT_TRUE(holds(narrow(x, 1, 2, 2), {3, 2}, {2, 3, 6, 7, 10, 11}));
  EXPECT_TRUE(is_equal(narrow(x, 1, tensor(2), 2), narrow(x, 1, 2, 2)));
}

TEST_F(Indexing, Gathers) {
  EXPECT_TRUE(holds(take(x, tensor({{5, -1}})), {1, 2}, {5, 11}));
  EXPECT_TRUE(holds(take(x, tensor({3, 3}), 1), {3, 2}, {3, 3, 7, 7, 11, 11}));
  EXPECT_TRUE(holds(take(x, 1, 0), {4}, {4, 5, 6, 7}));
  EXPECT_TRUE(holds(take_along_axis(x, tensor({{0}, {-1}, {2}}), 1), {3, 1}, {0, 7, 10}));
  EXPECT_TRUE(holds(take_along_axis(x, tensor({{1, 0}}), 1), {3, 2}, {1, 0, 5, 4, 9, 8}));
  EXPECT_TRUE(holds(embedding(tensor({{2}, {0}}), x), {2, 1, 4}, {8, 9, 10, 11, 0, 1, 2, 3}));
  EXPECT_TRUE(is_equal(one_hot(tensor({2, 0}), 3), tensor({{0, 0, 1}, {1, 0, 0}}, i64)));
}

TEST_F(Indexing, Scatters) {
  const Tensor base = tensor({10, 20, 30});
  const Tensor indices = tensor({0, -1, 0});
  EXPECT_TRUE(holds(put_along_axis(base, indices, tensor({1, 2, 3}), 0), {3}, {3, 20, 2}));
  EXPECT_TRUE(holds(scatter_add(base, indices, tensor({1, 2, 3}), 0), {3}, {14, 20, 32}));
  EXPECT_TRUE(holds(scatter_add(zeros({2, 2}), tensor({{1, 1}}), 1, 1), {2, 2}, {0, 2, 0, 2}));
}

TEST_F(Indexing, RefusesWhatDoesNotFit) {
  EXPECT_TRUE(fails_with([&] { x[3]; }, {"index", "axis 0 of [3, 4]", "got 3"}));
  EXPECT_TRUE(fails_with([&] { x[{0, -5}]; }, {"index", "axis 1 of [3, 4]", "got -5"}));
  EXPECT_TRUE(fails_with([&] { x[{0, 0, 0}]; }, {"index", "at most 2", "got 3"}));
  EXPECT_TRUE(fails_with([&] { x[{ellipsis, ellipsis}]; }, {"index", "one ellipsis"}));
  EXPECT_TRUE(fails_with([&] { x[Slice{.step = 0}]; }, {"index", "step"}));
  EXPECT_TRUE(fails_with([&] { x[ones({2})]; }, {"index", "integer", "f32[2]"}));
  EXPECT_TRUE(fails_with([&] { x[{x, arange(2)}]; }, {"index", "[3, 4]", "[2]"}));
  EXPECT_TRUE(fails_with([&] { x.set(Slice{2, 4}, 0); }, {"set", "axis 0 of [3, 4]", "got 4"}));
  EXPECT_TRUE(fails_with([&] { x.set(0, ones({3})); }, {"set", "[4]", "[3]"}));
  EXPECT_TRUE(fails_with([&] { narrow(x, 0, 2, 2); }, {"narrow", "[3, 4]"}));
  EXPECT_TRUE(fails_with([&] { narrow(x, 0, tensor({0}), 2); }, {"narrow", "rank 0"}));
  EXPECT_TRUE(fails_with([&] { slice_update(x, x, 0, 1); }, {"slice_update", "[3, 4]"}));
  EXPECT_TRUE(fails_with([&] { slice_update(x, x[0], 0, 1); }, {"slice_update", "[4]"}));
  EXPECT_TRUE(fails_with([&] { take(x, tensor({0.5F})); }, {"take", "integer", "f32[1]"}));
  EXPECT_TRUE(fails_with([&] { take_along_axis(x, tensor({0}), 0); }, {"take_along_axis", "[1]"}));
  EXPECT_TRUE(fails_with([&] { embedding(x, x[0]); }, {"embedding", "[4]"}));
  EXPECT_TRUE(holds(x[0], {4}, {0, 1, 2, 3}));
}

}  // namespace
}  // namespace sinter::tests
