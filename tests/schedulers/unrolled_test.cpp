#include <sinter/sinter.h>

#include "tests/support/planned.h"

// The tensors are just large enough for their small sizes to be compiled in. Small whole numbers
// keep every sum exact.
namespace sinter::tests {
namespace {

class Unrolling : public DeviceTest {
 protected:
  static std::vector<DType> widths() {
    return is_full_run() ? std::vector{f32, u8, bf16, i64} : std::vector{f32};
  }
};
SINTER_ON_COMPILING_DEVICES(Unrolling);

Tensors with_gradient(const std::function<Tensor(const Tensor&)>& f, const Tensor& x) {
  return {f(x), grad([&](const Tensor& y) { return sum(f(y) * stop_gradient(f(y))); })(x)};
}

TEST_P(Unrolling, TheElementAtAnArgmaxKeepsTheSignOfItsZero) {
  const Tensor x = tensor({{-1.0F, -0.0F, 0.0F, -2.0F}, {0.0F, -0.0F, -1.0F, -0.0F}});
  const Tensor peaks = take_along_axis(x, argmax(x, 1, keep_dims), 1);
  EXPECT_TRUE(holds(bitcast(peaks, i32), {2, 1}, {INT32_MIN, 0}));
}

TEST_P(Unrolling, InterleavesAndSeparatesColours) {
  for (const DType dtype : widths()) {
    EXPECT_TRUE(matches_reference([](const Tensors& in) { return Tensors{swapaxes(in[0], 1, 2)}; },
                                  {small_integers({2, 3, 1501}, dtype)}));
    EXPECT_TRUE(matches_reference([](const Tensors& in) { return Tensors{swapaxes(in[0], 1, 2)}; },
                                  {small_integers({2, 1001, 5}, dtype)}));
  }
}

// Whole vectors are read, so the first and the last reach past the ends of the buffer.
TEST_P(Unrolling, ReadsStridesUpToBothEnds) {
  const auto f = [](const Tensors& in) {
    return Tensors{flip(in[0]), in[0][Slice{.start = 2, .step = 3}],
                   pad(in[0][Slice{.step = -2}], {{5000, 7}})};
  };
  for (const DType dtype : widths())
    EXPECT_TRUE(matches_reference(f, {small_integers({24'591}, dtype)}));
}

TEST_P(Unrolling, ServesAnyLengthOfTheLongAxis) {
  const auto f = [](const Tensor& x) { return std::pair(x - max(x, 1, keep_dims), argmax(x, 1)); };
  const auto compiled = compile(f, {.dims = {{0, 0, Dim("rows")}}});
  for (const int rows : {0, 1, 17, 1030}) {
    const Tensor x = small_integers({rows, 3});
    const auto [centred, places] = f(x.to(Device::reference()));
    EXPECT_TRUE(is_equal(compiled(x).first, centred)) << rows;
    EXPECT_TRUE(is_equal(compiled(x).second, places)) << rows;
  }
}

TEST_P(Unrolling, FindsTheFirstNaN) {
  const Tensor numbers = small_integers({8300, 3});
  EXPECT_TRUE(matches_reference([](const Tensors& in) { return Tensors{argmin(in[0], 1)}; },
                                {where(numbers == 0, NAN, numbers)}));
}

TEST_P(Unrolling, ReportsABadIndex) {
  Tensor places = zeros({8300}, i32);
  places.set(8299, 9);
  EXPECT_TRUE(fails_with([&] { take(ones({2, 9}), places, 1).to_vector<float>(); }, {"take", "9"}));
}

// An even width is split into phases, and an odd one is divided.
TEST_P(Unrolling, GivesPoolsTheirGradients) {
  const auto f = [](const Tensors& in) {
    return with_gradient(
        [](const Tensor& x) { return max_pool2d(x, 3, {.stride = 2, .padding = 1}); }, in[0]);
  };
  for (const int width : {70, 71})
    EXPECT_TRUE(matches_reference(f, {small_integers({3, 40, width})})) << width;
}

TEST_P(Unrolling, AddsWindowsThatSkipOrAreDilated) {
  for (const FoldOptions& how : {FoldOptions{.stride = {1, 3}}, FoldOptions{.dilation = {1, 3}}}) {
    const auto f = [&](const Tensors& in) {
      return Tensors{fold(unfold(in[0], 2, how), {3, 2800}, 2, how)};
    };
    EXPECT_TRUE(matches_reference(f, {small_integers({1, 3, 2800})}));
  }
}

TEST_P(Unrolling, ReducesGroupsOfChannelsThatLieLast) {
  const auto centred = [](const Tensor& x) {
    const Tensor groups = reshape(moveaxis(x, -1, 1), {2, 4, 4, -1});
    const Tensor y = abs(groups - max(groups, {2, 3}, keep_dims)) + sum(groups, {2, 3}, keep_dims);
    return moveaxis(reshape(y, {2, 16, 47, 45}), 1, -1);
  };
  const auto f = [&](const Tensors& in) { return Tensors{centred(in[0])}; };
  EXPECT_TRUE(matches_reference(f, {small_integers({2, 47, 45, 16})}));
}

TEST_P(Unrolling, ReducesSmallMapsAcrossTheBatchFirst) {
  const auto f = [](const Tensors& in) {
    return Tensors{sum(in[0], {0, 2, 3}), max(permute(in[0], {3, 1, 0, 2}), {0, 2})};
  };
  EXPECT_TRUE(matches_reference(f, {small_integers({90, 31, 5, 5})}));
}

TEST_P(Unrolling, FoldsLongNarrowColumns) {
  const auto f = [](const Tensors& in) {
    return Tensors{sum(in[0] - in[0][0], 0), min(transpose(in[0]), 1)};
  };
  for (const int rows : {22'000, 22'003})
    EXPECT_TRUE(matches_reference(f, {small_integers({rows, 3})})) << rows;
}

TEST(Unrolled, LeavesAPoolsGradientTwoKernels) {
  const Graph graph =
      trace(grad([](const Tensor& x) { return sum(square(max_pool2d(x, 3, {.stride = 2}))); }),
            {{"x", f32, {8, 16, 56, 56}}});
  const targets::BuiltPlan built = plan_for_gpu(graph);
  EXPECT_EQ(built.report.groups.size(), 2);
  EXPECT_EQ(count_groups(built, "unrolled"), 2);
}

TEST(MemoryOrder, TransposesNothingAroundANormOverChannelsLast) {
  const auto loss = [](const Tensor& x) {
    return sum(square(silu(group_norm(moveaxis(x, -1, 1), 8))));
  };
  const targets::BuiltPlan built = plan_for_gpu(trace(grad(loss), {{"x", f32, {4, 64, 64, 32}}}));
  EXPECT_EQ(count_groups(built, "transposing"), 0);
  EXPECT_GT(count_groups(built, "column_reduction"), 0);
}

}  // namespace
}  // namespace sinter::tests
