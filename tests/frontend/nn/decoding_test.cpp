#include <sinter/sinter.h>

#include "tests/frontend/quantize/samples.h"

namespace sinter::tests {
namespace {

class Decoding : public DeviceTest {
 protected:
  static nn::DecoderAttention attention(std::optional<std::int64_t> window = {}) {
    return {
        12,
        4,
        {.key_heads = 2, .head_width = 8, .bias = true, .norm_epsilon = 1e-6, .window = window}};
  }
  static constexpr Tolerance rounding{1e-4, 1e-5};
};
SINTER_ON_EVERY_DEVICE(Decoding);

TEST_P(Decoding, AWindowGoesOnPastTheCapacity) {
  const nn::DecoderAttention layer = attention(3);
  const Tensor x = noise({2, 13, 12});
  nn::KVCache cache = layer.make_cache(2, 5);
  const auto step = compile([&](const Tensor& next) { return layer(next, cache); },
                            {State{cache}, {{0, 1, Dim("time", 1, 5)}}});
  Tensors parts;
  for (const Tensor& part : split(x, {5, 6, 9, 10}, 1)) parts.push_back(step(part));
  EXPECT_TRUE(is_close(concatenate(parts, 1), layer(x), rounding));
  EXPECT_TRUE(
      fails_with([&] { step(narrow(x, 1, 0, 4)).to_vector<float>(); }, {"KVCache is not full"}));
}

TEST_P(Decoding, EachSequenceHasItsOwnLength) {
  if (is_software(device())) GTEST_SKIP() << "its kernels take too long to compile in software";
  const nn::DecoderAttention layer = attention();
  const Tensor x = noise({2, 5, 12});
  const Tensor whole = layer(x);
  nn::KVCache cache = layer.make_cache(2, 6, {.has_lengths = true});
  eval({layer(narrow(x, 1, 0, 4), cache, tensor({4, 2}))});
  const auto at = [](const Tensor& all, int first, int second) {
    return expand_dims(stack({all[{0, first}], all[{1, second}]}, 0), 1);
  };
  EXPECT_TRUE(is_close(layer(at(x, 4, 2), cache), at(whole, 4, 2), rounding));
  cache.reset(tensor({true, false}));
  EXPECT_TRUE(is_close(layer(at(x, 0, 3), cache), at(whole, 0, 3), rounding));
  EXPECT_TRUE(holds(cache.length, {2}, {1, 4}));
}

TEST_P(Decoding, ACacheMayBeNarrowerThanItsModel) {
  if (is_software(device())) GTEST_SKIP() << "its kernels take too long to compile in software";
  const nn::DecoderAttention layer = attention();
  const Tensor x = noise({1, 3, 12});
  nn::KVCache cache = layer.make_cache(1, 4, {.dtype = f16});
  EXPECT_TRUE(is_close(layer(x, cache), layer(x), {2e-3, 2e-3}));
  EXPECT_EQ(cache.keys.dtype(), f16);
}

TEST_P(Decoding, SingleStepsOfLargeLayersGetTheirOwnKernels) {
  if (device() == Device::reference()) GTEST_SKIP() << "it has no kernels";
  const QuantizedMatrix weight = quantize(noise({512, 512}), {.bits = 4});
  eval(weight);
  Tensor total = zeros({512});
  const auto step = compile([&](const Tensor& x) { total += sum(quantized_linear(x, weight), 0); },
                            {State{total}, {{0, 0, Dim("time", 1, 8)}}});
  const Tensor x = noise({4, 512}, 2);
  const Tensor last = narrow(x, 0, 3, 1) + 0;
  eval({last});
  step(narrow(x, 0, 0, 3));
  Profiler profiler;
  step(last);
  for (const KernelTime& kernel : profiler.stop().kernels) EXPECT_NE(kernel.schedule, "matmul");
  EXPECT_TRUE(is_close(total, sum(quantized_linear(x, weight), 0), {1e-4, 1e-3}));
}

class Sampling : public ReferenceTest {
 protected:
  /// How often each class is drawn, as a share.
  static Tensor shares(const random::Sampling& sampling) {
    const Tensor logits = broadcast_to(log(tensor({0.1F, 0.4F, 0.2F, 0.3F})), {4000, 4});
    return mean(one_hot(random::sample(logits, sampling, {.key = random::key(1)}), 4, f32), 0);
  }
  static testing::AssertionResult draws(const random::Sampling& sampling,
                                        const std::vector<float>& expected) {
    const Tensor found = shares(sampling);
    const Tensor wanted = tensor(expected) / sum(tensor(expected));
    const auto never = is_equal(found == 0, wanted == 0);
    return never ? is_close(found, wanted, {.absolute = 0.03}) : never;
  }
};

TEST_F(Sampling, EachOptionKeepsItsClasses) {
  EXPECT_TRUE(draws({}, {1, 4, 2, 3}));
  EXPECT_TRUE(draws({.temperature = 0}, {0, 1, 0, 0}));
  EXPECT_TRUE(draws({.temperature = 0.5}, {1, 16, 4, 9}));
  EXPECT_TRUE(draws({.top_k = 3}, {0, 4, 2, 3}));
  EXPECT_TRUE(draws({.top_k = 9, .top_p = 0.6}, {0, 4, 0, 3}));
  EXPECT_TRUE(draws({.min_p = 0.4}, {0, 4, 2, 3}));
  EXPECT_TRUE(fails_with([] { shares({.top_p = 0}); }, {"sample", "top_p"}));
}

TEST_F(Sampling, PenaltiesReachOnlyWhatHasOccurred) {
  EXPECT_TRUE(
      holds(random::penalize(tensor({4.0F, -4.0F, 4.0F}), tensor({1, 3, 0}), {2, 0.5, 0.25}), {3},
            {1.25, -9.25, 4}));
}

class RotaryScalings : public ReferenceTest {};

TEST_F(RotaryScalings, SlowOnlyThePairsThatTurnSeldom) {
  const auto frequencies = [](const nn::RotaryScaling& scaling) {
    const Tensor x = reshape(tensor({1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0}), {1, 8});
    return asin(nn::RotaryEncoding({.scaling = scaling}).forward(astype(x, f64), 1)[{0, Slice{4}}]);
  };
  // The pairs turn 159.2, 15.9, 1.59 and 0.16 times within 1,000 positions.
  EXPECT_TRUE(is_close(frequencies({nn::RotaryScaling::llama3, 4, 1000, 1, 4}),
                       astype(tensor({1.0, 0.1, 0.0039788736, 0.00025}), f64), {1e-6}));
  EXPECT_TRUE(is_close(frequencies({nn::RotaryScaling::yarn, 4, 1000, 1, 32}),
                       astype(tensor({1.0, 0.075, 0.005, 0.00025}), f64), {1e-6}));
}

}  // namespace
}  // namespace sinter::tests
