#include <sinter/sinter.h>

#include <cmath>
#include <limits>

#include "tests/frontend/ops/non_finite.h"
#include "tests/support/compare.h"

// What the manual promises of results on every device, beside the cases of edge_cases_test.cpp.
namespace sinter::tests {
namespace {

class Semantics : public DeviceTest {
 protected:
  /// Values whose sums round differently in each order.
  static Tensor uneven(const Shape& shape) {
    std::vector<float> values(shape.elements().value());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i));
    return tensor(values, shape);
  }
};
SINTER_ON_EVERY_DEVICE(Semantics);

TEST_P(Semantics, AValueMayBeANumberAConstantOrAnInput) {
  const auto f = [](const Tensor& x, const Operand& y) { return stack({x * y, x + y, x / y}); };
  const Tensor x = tensor({inf, nan, 0.0, 3.0}, f32);
  for (const float number : {0.0F, 1.0F, std::numeric_limits<float>::infinity()}) {
    const Tensor y = tensor(number);
    const Tensor expected = f(x.to(Device::reference()), y.to(Device::reference()));
    EXPECT_TRUE(is_equal(compile(f)(x, y), expected)) << number;
    EXPECT_TRUE(is_equal(compile([&](const Tensor& v) { return f(v, y); })(x), expected)) << number;
    EXPECT_TRUE(is_equal(compile([&](const Tensor& v) { return f(v, number); })(x), expected))
        << number;
  }
}

TEST_P(Semantics, ShapesBroadcastAndMayHaveNoAxesOrNoElements) {
  const Tensor column = tensor({10, 20}, {2, 1});
  EXPECT_TRUE(holds(sum(column + tensor({1, 2, 3}) * tensor(2), -1), {2}, {42, 72}));
  EXPECT_TRUE(holds(column + zeros({0}, i32), {2, 0}, {}));
  EXPECT_TRUE(holds(matmul(ones({2, 0}), ones({0, 1})), {2, 1}, {0, 0}));
}

TEST_P(Semantics, ANumberDoesNotWidenATensorAndKeepsItsPrecisionAgainstF64) {
  EXPECT_TRUE(is_equal(tensor({255}, u8) + 2, tensor({1}, u8)));
  EXPECT_TRUE(is_equal(tensor({2048}, f16) + 1.0, tensor({2048}, f16)));
  EXPECT_EQ((tensor({1.0}) * 0.1).item<double>(), 0.1);
  EXPECT_EQ(compile([](const Tensor& x, const Tensor& y) { return x * y; })(tensor({1.0}), 0.1)
                .item<double>(),
            0.1);
}

TEST_P(Semantics, ZerosKeepTheirSigns) {
  if (device().kind() == Device::Kind::vulkan) GTEST_SKIP() << "Vulkan may lose them";
  const Tensor x = tensor({-0.0F, 0.0F});
  for (const Tensor& same : {x * 1, x - 0, x / 3, -(-x), sqrt(x), tanh(x), sin(x), erf(x), round(x),
                             asinh(x), erfinv(x)})
    EXPECT_TRUE(holds(1 / same, {2}, {-inf, inf}));
  EXPECT_TRUE(holds(1 / (x + 0), {2}, {inf, inf}));
  EXPECT_TRUE(holds(1 / (0 - x), {2}, {inf, inf}));
}

TEST_P(Semantics, ExtremesPropagateNanFromAnyPlace) {
  // Row i has its NaN in the first lane, within a vector, or in the tail.
  constexpr int length = 1003;
  const std::vector<double> places{0, 517, length - 1};
  std::vector<double> values(places.size() * length, inf);
  for (std::size_t i = 0; i < places.size(); ++i)
    values[i * length + static_cast<int>(places[i])] = nan;
  const Tensor rows = tensor(values, {3, length}, f32);
  const Tensor columns = transpose(rows) * 1;
  eval({columns});
  for (const auto& [x, axis] : {std::pair(rows, 1), std::pair(columns, 0)}) {
    EXPECT_TRUE(holds(stack({max(x, axis), min(x, axis)}), {2, 3}, std::vector(6, nan)));
    EXPECT_TRUE(holds(argmax(x, axis), {3}, places));
  }
}

TEST_P(Semantics, HalfTypesAccumulateInF32) {
  for (const DType dtype : {f16, bf16}) {
    // Adding 1 has no effect from 2,048 on in f16, and from 256 on in bf16.
    const Tensor x = tensor(std::vector<float>(2 * 4096, 1), {2, 4096}, dtype);
    EXPECT_TRUE(holds(sum(x, 1), {2}, {4096, 4096}));
    EXPECT_TRUE(holds(cumsum(x, 1)[{Slice{}, -1}], {2}, {4096, 4096}));
    EXPECT_TRUE(holds(matmul(x, transpose(x)), {2, 2}, std::vector(4, 4096.0)));
  }
}

TEST_P(Semantics, AProductOfF32KeepsEveryBit) {
  const Tensor x = uneven({64, 64});
  EXPECT_TRUE(is_equal(matmul(x, tensor(eye(64).to_vector<float>(), {64, 64})), x));
}

TEST_P(Semantics, ALongSumOfStoredValuesIsAsAccurateAsAPairwiseOne) {
  constexpr int count = 1 << 20;
  const Tensor x = tensor(std::vector<float>(count, 0.1F));
  // A running sum is 1% off.
  EXPECT_TRUE(holds(sum(x), {}, {count * double{0.1F}}, {20 * 0x1p-24, 0}));
}

TEST_P(Semantics, FloatsBecomeIntegersByTruncatingAndSaturating) {
  for (const DType dtype : {f32, f64}) {
    const Tensor x = tensor({-inf, -3e9, -1.9, 1.9, 3e9, inf, nan}, dtype);
    EXPECT_TRUE(holds(astype(x, i32), {7}, {-0x1p31, -0x1p31, -1, 1, 0x1p31 - 1, 0x1p31 - 1, 0}));
    EXPECT_TRUE(holds(astype(x, u8), {7}, {0, 0, 0, 1, 255, 255, 0}));
  }
}

TEST_P(Semantics, RandomBitsAreTheSameHoweverTheyAreFused) {
  const auto draw = [] { return random::bits({5, 40}, {.key = random::key(3)}); };
  const std::vector<std::uint32_t> alone = draw().to_vector<std::uint32_t>();
  const Tensor stored = tensor(alone, {5, 40});
  const auto use = [](const Tensor& bits) { return transpose(bits)[Slice{3}] ^ max(bits, 1); };
  EXPECT_TRUE(is_equal(use(draw()), use(stored)));
  const DefaultDevice reference(Device::reference());
  EXPECT_EQ(draw().to_vector<std::uint32_t>(), alone);
}

TEST_P(Semantics, ARunRepeatsWhateverRanBefore) {
  const auto make = [] {
    return compile([](const Tensor& x) { return sum(matmul(transpose(x), x), 0) + sum(x); },
                   {.dims = {{0, 0, Dim("rows")}}});
  };
  const Tensor x = uneven({3000, 24});
  const auto f = make();
  const Tensor first = f(x);
  for (const int rows : {1, 7, 9000}) {
    eval({f(uneven({rows, 24}))});
    EXPECT_TRUE(is_equal(f(x), first)) << "after " << rows << " rows";
  }
  const auto later = make();
  eval({later(uneven({2, 24}))});
  EXPECT_TRUE(is_equal(later(x), first));
}

TEST_P(Semantics, AValueOfATraceCannotBeRead) {
  const auto reads = [](const Tensor& x) { return x * x.item<float>(); };
  EXPECT_TRUE(fails_with([&] { trace(reads, {{"x", f32, {}}}); }, {"cannot read"}));
  Tensor state = tensor(2.0F);
  EXPECT_TRUE(
      fails_with([&] { compile([&] { state = reads(state); }, State(state))(); }, {"cannot read"}));
  EXPECT_EQ(grad(reads)(state).item<float>(), 2);
}

TEST_P(Semantics, AttentionThatIsNotQuiteThePatternKeepsItsResult) {
  const auto exponentials = [](const Tensor& s, int axis) {
    return exp(s - max(s, axis, keep_dims));
  };
  const auto f = [&](const Tensors& in) {
    const auto scores = [&](double scale) { return matmul(in[0], transpose(in[1])) * scale; };
    const Tensor shared_scores = scores(0.125);
    const Tensor shared_weights = softmax(scores(0.0625));
    const Tensor with_epsilon = exponentials(scores(0.03125), 1);
    const Tensor crossed = exponentials(scores(0.015625), 1);
    return Tensors{matmul(softmax(shared_scores), in[2]),
                   shared_scores,
                   matmul(shared_weights, in[2]),
                   shared_weights,
                   matmul(softmax(scores(0.25), 0), in[2]),
                   matmul(with_epsilon / (sum(with_epsilon, 1, keep_dims) + 0.5), in[2]),
                   matmul(crossed / sum(crossed, 1), in[2])};
  };
  // The values are positive, so each result is within a rounding for each term of its sums.
  const Tensor values = abs(small_integers({16, 8}, f32, 3)) + 1;
  EXPECT_TRUE(matches_reference(
      f, {small_integers({16, 8}), small_integers({16, 8}, f32, 2), values}, {48 * 0x1p-24, 0}));
}

TEST_P(Semantics, AConvolutionThatIsNotQuiteThePatternKeepsItsResult) {
  const auto network = [](const Tensor& x, const Tensor& w) {
    const Tensor columns = unfold(x, 3);
    const Tensor uneven_padding = conv2d(x, w, {}, {.padding = Padding::uneven({0, 3}, {2, 0})});
    return Tensors{matmul(flatten(w, 1), columns), columns,
                   conv2d(pad(x, {{0, 0}, {0, 0}, {1, 0}, {0, 2}}, 3), w),
                   conv2d(swapaxes(uneven_padding, 1, 3)[{Slice{}, Slice{0, 4}}], w),
                   uneven_padding};
  };
  const auto f = [&](const Tensors& in) {
    return compile([&](const Tensor& x) { return network(x, in[1]); })(in[0]);
  };
  EXPECT_TRUE(
      matches_reference(f, {small_integers({2, 4, 6, 7}), small_integers({8, 4, 3, 3}, f32, 2)}));
}

}  // namespace
}  // namespace sinter::tests
