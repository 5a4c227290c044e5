#include <gtest/gtest.h>

#include "tests/support/devices.h"

namespace sinter::tests {
namespace {

class Manipulation : public ReferenceTest {
 protected:
  Tensor x = tensor({{1, 2, 3}, {4, 5, 6}});
  Tensor block = reshape(arange(24), {2, 3, 4});
};

TEST_F(Manipulation, ChangesShapes) {
  EXPECT_TRUE(holds(reshape(x, {-1, 2}), {3, 2}, {1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(reshape(ones({0, 4}), {2, -1}).shape(), Shape({2, 0}));
  EXPECT_EQ(flatten(block).shape(), Shape({24}));
  EXPECT_EQ(flatten(block, 1).shape(), Shape({2, 12}));
  EXPECT_EQ(flatten(block, 0, -2).shape(), Shape({6, 4}));
  EXPECT_EQ(flatten(tensor(1)).shape(), Shape({1}));
  EXPECT_EQ(expand_dims(x, {-1, 0}).shape(), Shape({1, 2, 3, 1}));
  EXPECT_EQ(squeeze(ones({1, 2, 1})).shape(), Shape({2}));
  EXPECT_EQ(squeeze(ones({1, 2, 1}), -1).shape(), Shape({1, 2}));
  EXPECT_TRUE(holds(broadcast_to(tensor({{1}, {2}}), {1, 2, 2}), {1, 2, 2}, {1, 1, 2, 2}));
}

TEST_F(Manipulation, ReordersAxesAndElements) {
  EXPECT_TRUE(holds(transpose(x), {3, 2}, {1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(transpose(block, {1, -1, 0}).shape(), Shape({3, 4, 2}));
  EXPECT_TRUE(is_equal(moveaxis(block, 0, -1), permute(block, {1, 2, 0})));
  EXPECT_TRUE(is_equal(moveaxis(block, 2, 0), permute(block, {2, 0, 1})));
  EXPECT_TRUE(is_equal(swapaxes(block, 0, -1), transpose(block)));
  EXPECT_TRUE(holds(flip(x), {2, 3}, {6, 5, 4, 3, 2, 1}));
  EXPECT_TRUE(holds(flip(x, 1), {2, 3}, {3, 2, 1, 6, 5, 4}));
}

TEST_F(Manipulation, PadsAndRepeats) {
  EXPECT_TRUE(holds(pad(x, {{1, 0}, {0, 1}}, 9), {3, 4}, {9, 9, 9, 9, 1, 2, 3, 9, 4, 5, 6, 9}));
  EXPECT_TRUE(holds(tile(x, {2}), {2, 6}, {1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6}));
  EXPECT_TRUE(holds(tile(tensor({1, 2}), {2, 2}), {2, 4}, {1, 2, 1, 2, 1, 2, 1, 2}));
  EXPECT_TRUE(holds(repeat(x, 2, -1), {2, 6}, {1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6}));
  EXPECT_TRUE(holds(repeat(x, 0, 0), {0, 3}, {}));
}

TEST_F(Manipulation, JoinsAndSplits) {
  EXPECT_TRUE(is_equal(concatenate({tensor({1, 2}), tensor({0.5F})}), tensor({1.0F, 2.0F, 0.5F})));
  EXPECT_TRUE(holds(stack({tensor({1, 2}), tensor({3, 4})}, -1), {2, 2}, {1, 3, 2, 4}));
  const std::vector<Tensor> thirds = split(x, 3, 1);
  ASSERT_EQ(thirds.size(), 3);
  EXPECT_TRUE(holds(thirds[1], {2, 1}, {2, 5}));
  EXPECT_TRUE(is_equal(concatenate(thirds, -1), x));
  const std::vector<Tensor> cut = split(x, {2}, -1);
  ASSERT_EQ(cut.size(), 2);
  EXPECT_TRUE(holds(cut[0], {2, 2}, {1, 2, 4, 5}));
  EXPECT_TRUE(holds(cut[1], {2, 1}, {3, 6}));
}

TEST_F(Manipulation, KeepsSymbolicExtentsSimple) {
  const Dim n("n");
  const Tensor rows = zeros({n, 12});
  EXPECT_EQ(reshape(rows, {n, -1, 4}).shape(), Shape({n, 3, 4}));
  EXPECT_EQ(reshape(rows, {-1, 4}).shape(), Shape({3 * n, 4}));
  EXPECT_EQ(split(flatten(rows), 3)[2].shape(), Shape({4 * n}));
  EXPECT_EQ((rows[Slice{.step = -1}].shape()), rows.shape());
  EXPECT_EQ(rows[Slice{1}].shape(), rows[Slice{.stop = -1}].shape());
  const Dim length("length", 1, 12);
  EXPECT_EQ((rows[{ellipsis, Slice{0, length}}].shape()), Shape({n, length}));
}

TEST_F(Manipulation, RefusesWhatDoesNotFit) {
  EXPECT_TRUE(fails_with([&] { reshape(x, {4}); }, {"reshape", "[2, 3]", "[4]"}));
  EXPECT_TRUE(fails_with([&] { reshape(x, {4, -1}); }, {"reshape", "[2, 3]", "[4, -1]"}));
  EXPECT_TRUE(fails_with([&] { reshape(x, {-1, -1}); }, {"reshape", "at most one -1"}));
  EXPECT_TRUE(fails_with([&] { reshape(x, {-2, -3}); }, {"reshape", "[-2, -3]"}));
  EXPECT_TRUE(fails_with([] { reshape(ones({0}), {0, -1}); }, {"reshape", "[0, -1]"}));
  EXPECT_TRUE(fails_with([&] { flatten(x, 1, 0); }, {"flatten", "1 and 0"}));
  EXPECT_TRUE(fails_with([&] { squeeze(x, 0); }, {"squeeze", "[2, 3]"}));
  EXPECT_TRUE(fails_with([&] { expand_dims(x, 3); }, {"expand_dims", "-3 to 2", "got 3"}));
  EXPECT_TRUE(fails_with([&] { permute(x, {0, 0}); }, {"permute", "twice"}));
  EXPECT_TRUE(fails_with([&] { transpose(block, {1, 0}); }, {"transpose", "[2, 3, 4]"}));
  EXPECT_TRUE(fails_with([&] { broadcast_to(x, {3}); }, {"broadcast_to", "[3]", "[2, 3]"}));
  EXPECT_TRUE(fails_with([&] { pad(x, {{1, 1}}); }, {"pad", "[2, 3]"}));
  EXPECT_TRUE(fails_with([&] { pad(x, {{0, 0}, {-1, 1}}); }, {"pad", "-1"}));
  EXPECT_TRUE(fails_with([] { concatenate({}); }, {"concatenate", "at least one"}));
  EXPECT_TRUE(fails_with([&] { concatenate({x, transpose(x)}); }, {"concatenate", "[3, 2]"}));
  EXPECT_TRUE(fails_with([&] { stack({x, block}); }, {"stack", "[2, 3] and [2, 3, 4]"}));
  EXPECT_TRUE(fails_with([&] { split(x, 2, 1); }, {"split", "[2, 3]", "got 2"}));
  EXPECT_TRUE(fails_with([&] { tile(x, {-1}); }, {"tile", "-1"}));
}

}  // namespace
}  // namespace sinter::tests
