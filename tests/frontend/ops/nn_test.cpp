#include <gtest/gtest.h>

#include "tests/support/devices.h"

// The expected values are PyTorch's, in f64, to eight digits.
namespace sinter::tests {
namespace {

using NetworkOps = ReferenceTest;

constexpr Tolerance seven_digits{1e-7, 1e-9};

Tensor wave(const Shape& shape, int phase) {
  return reshape(2 * sin(arange(shape.elements(), f64) * 1.7 + phase), shape);
}

TEST_F(NetworkOps, Activations) {
  const Tensor x = wave({4}, 1);
  EXPECT_TRUE(holds(relu(x), {4}, {1.682942, 0.85475976, 0, 0}, seven_digits));
  EXPECT_TRUE(
      holds(sigmoid(x), {4}, {0.8432937, 0.70156466, 0.12974626, 0.40991301}, seven_digits));
  EXPECT_TRUE(holds(silu(x), {4}, {1.4192144, 0.59966924, -0.24693362, -0.14934156}, seven_digits));
  EXPECT_TRUE(
      holds(gelu(x), {4}, {1.6052016, 0.68693445, -0.054254557, -0.13035828}, seven_digits));
  EXPECT_TRUE(holds(gelu(x, GeluForm::tanh), {4}, {1.6050588, 0.6868326, -0.054239201, -0.13036356},
                    seven_digits));
}

TEST_F(NetworkOps, Softmax) {
  const Tensor x = wave({2, 3}, 1);
  EXPECT_TRUE(holds(softmax(x), {2, 3},
                    {0.68280473, 0.29827823, 0.018917034, 0.077853946, 0.8257122, 0.096433857},
                    seven_digits));
  EXPECT_TRUE(holds(softmax(x + 1000, 0), {2, 3},
                    {0.88567117, 0.24189339, 0.14768156, 0.11432883, 0.75810661, 0.85231844},
                    seven_digits));
  EXPECT_TRUE(holds(log_softmax(x * 500), {2, 3},
                    {0, -414.0911, -1793.0731, -1180.7058, 0, -1073.6945}, seven_digits));
}

TEST_F(NetworkOps, Norms) {
  const Tensor x = wave({1, 2, 3}, 1);
  const Tensor weight = wave({3}, 2);
  const Tensor bias = wave({3}, 3);
  const Tensor plane = wave({2, 3}, 4);
  const Tensor channel = wave({2}, 5);
  EXPECT_TRUE(holds(layer_norm(x), {1, 2, 3},
                    {0.95980025, 0.4195893, -1.3793896, -0.80508118, 1.4094517, -0.60437054},
                    seven_digits));
  EXPECT_TRUE(holds(layer_norm(x, weight, bias, 0.1), {1, 2, 3},
                    {1.9917426, -2.4353072, 2.3210337, -1.1214575, -3.4317695, 1.1286247},
                    seven_digits));
  EXPECT_TRUE(holds(layer_norm(x, {}, plane), {1, 2, 3},
                    {-0.51203121, -0.72341638, 0.098631159, 0.09818373, -0.72374851, -0.5114982},
                    seven_digits));
  EXPECT_TRUE(holds(rms_norm(x, weight), {1, 2, 3},
                    {1.9776462, -0.58527387, 1.9006669, -0.56375572, -1.8006716, 0.19765537},
                    seven_digits));
  EXPECT_TRUE(holds(batch_norm(x, channel, exp(channel), channel + 1, -channel), {1, 2, 3},
                    {-6.7041833, -4.7211151, 1.8827828, -2.22699, 0.62372105, -1.9686204},
                    seven_digits));
}

TEST_F(NetworkOps, Attention) {
  const Tensor query = wave({1, 2, 4}, 1);
  const Tensor key = wave({1, 3, 4}, 2);
  const Tensor value = wave({1, 3, 2}, 3);
  const Tensor mask = wave({2, 3}, 4);
  EXPECT_TRUE(holds(scaled_dot_product_attention(query, key, value), {1, 2, 2},
                    {0.25176215, -1.4107285, 0.23999667, -1.1406513}, seven_digits));
  EXPECT_TRUE(holds(scaled_dot_product_attention(query, key, value, {.causal = true, .scale = 0.1}),
                    {1, 2, 2}, {0.28224002, -1.9998465, 0.26071949, -0.27457064}, seven_digits));
  EXPECT_TRUE(holds(scaled_dot_product_attention(query, key, value, {.mask = mask}), {1, 2, 2},
                    {-0.10305906, -1.3822558, 0.26255358, -1.9145255}, seven_digits));
  EXPECT_TRUE(
      holds(scaled_dot_product_attention(
                query, key, value, {.mask = tensor({{true, false, true}, {false, false, false}})}),
            {1, 2, 2}, {0.25500659, -1.9931685, 0, 0}, seven_digits));
}

TEST_F(NetworkOps, Losses) {
  const Tensor x = wave({2, 3}, 1);
  const Tensor y = wave({2, 3}, 2);
  EXPECT_TRUE(holds(cross_entropy(x, tensor({2, 0})), {}, {3.2603066}, seven_digits));
  EXPECT_TRUE(holds(cross_entropy(x, tensor({1, 0, 1}), {0, LossReduction::none}), {3},
                    {2.1686765, 1.4192582, 0.15979506}, seven_digits));
  EXPECT_TRUE(holds(cross_entropy(x, softmax(y), {.reduction = LossReduction::sum}), {},
                    {2.0969516}, seven_digits));
  EXPECT_TRUE(holds(mse_loss(x, y), {}, {1.7342568}, seven_digits));
}

TEST_F(NetworkOps, OneDimensionalConvolution) {
  const Tensor x = wave({2, 2, 5}, 1);
  const Tensor weight = wave({2, 2, 2}, 2);
  const Tensor bias = wave({2}, 3);
  EXPECT_TRUE(holds(
      conv1d(x, weight, bias, {.stride = 3, .padding = 1, .dilation = 2}), {2, 2, 2},
      {-3.4786862, -7.9346284, -7.310776, -10.378905, -1.0940542, 8.8619158, -4.355724, 5.5829996},
      seven_digits));
  EXPECT_TRUE(holds(conv1d(x[0], weight), {2, 4},
                    {-0.46804015, 7.5528044, -1.4782344, -7.1718797, -3.2344808, 7.0247196,
                     1.4242879, -7.3917429},
                    seven_digits));
}

TEST_F(NetworkOps, TwoDimensionalConvolution) {
  const Tensor x = wave({1, 4, 3, 4}, 1);
  const Tensor weight = wave({2, 4, 2, 3}, 2);
  const Tensor grouped = wave({4, 2, 2, 2}, 3);
  const Tensor bias = wave({4}, 4);
  EXPECT_TRUE(holds(
      conv2d(x, weight), {1, 2, 2, 2},
      {8.411171, 12.136331, 13.899766, 5.5811524, -8.2302552, -11.902538, -13.614372, -5.4830464},
      seven_digits));
  EXPECT_TRUE(holds(
      conv2d(x, grouped, bias,
             {.stride = {3, 1}, .padding = {1, 0}, .dilation = {1, 2}, .groups = 2}),
      {1, 4, 2, 2},
      {-4.4376983, -1.3093015, 0.36458027, -5.9649035, 3.3900995, -4.1904844, -0.7123562, 2.2974477,
       -5.8154049, 4.8695361, 3.5938258, -6.106883, -2.5620594, 0.86365032, 2.723821, -4.0211893},
      seven_digits));
}

TEST_F(NetworkOps, Pooling) {
  const Tensor x = wave({1, 1, 4, 5}, 1);
  EXPECT_TRUE(holds(max_pool2d(x, 2), {1, 1, 2, 2}, {1.682942, 1.7895823, 1.9587153, 1.1146301},
                    seven_digits));
  EXPECT_TRUE(holds(max_pool2d(x - 3, {3, 2}, {.stride = 2, .padding = 1}), {1, 1, 2, 3},
                    {-1.317058, -2.1452402, -1.0029133, -1.0412847, -1.4968532, -1.0973425},
                    seven_digits));
  EXPECT_TRUE(holds(avg_pool2d(x[0], {2, 3}, {.padding = 1}), {1, 3, 2},
                    {0.42295029, -0.045073744, -0.35124756, -9.8033472e-05, 0.3512077, 0.045289812},
                    seven_digits));
}

TEST_F(NetworkOps, HalfTypesAreRoundedOnce) {
  const Tensor x = astype(wave({3, 40}, 1) * 3, bf16);
  const std::vector<std::function<Tensor(const Tensor&)>> functions{
      [](const Tensor& v) { return gelu(v); },
      [](const Tensor& v) { return silu(v); },
      [](const Tensor& v) { return softmax(v); },
      [](const Tensor& v) { return logsumexp(v); },
      [](const Tensor& v) { return var(v, 1); },
      [](const Tensor& v) { return layer_norm(v, v[0], v[1]); },
      [](const Tensor& v) { return scaled_dot_product_attention(v, v, v); }};
  for (const auto& function : functions) {
    EXPECT_TRUE(is_equal(function(x), astype(function(astype(x, f32)), bf16)));
  }
}

TEST_F(NetworkOps, RefuseWhatDoesNotFit) {
  const Tensor x = ones({2, 3});
  const Tensor image = ones({1, 4, 3, 3});
  const Tensor weight = ones({2, 4, 2, 2});
  EXPECT_TRUE(fails_with([&] { softmax(x, 2); }, {"softmax", "[2, 3]", "axis 2"}));
  EXPECT_TRUE(
      fails_with([&] { layer_norm(x, ones({2})); }, {"layer_norm", "weight of [3]", "[2]"}));
  EXPECT_TRUE(fails_with([] { rms_norm(arange(3)); }, {"rms_norm", "floating", "i64[3]"}));
  EXPECT_TRUE(fails_with([&] { batch_norm(x, x[0], x); }, {"batch_norm", "variance of [3]"}));
  EXPECT_TRUE(fails_with([&] { scaled_dot_product_attention(x, x, transpose(x)); },
                         {"attention", "[3, 2]"}));
  EXPECT_TRUE(fails_with([&] { scaled_dot_product_attention(x, x, x, {.mask = x}); },
                         {"attention", "mask", "[2, 2]", "[2, 3]"}));
  EXPECT_TRUE(fails_with([&] { cross_entropy(x, arange(3)); }, {"cross_entropy", "[2]", "i64[3]"}));
  EXPECT_TRUE(fails_with([&] { mse_loss(x, x[0]); }, {"mse_loss", "[2, 3] and [3]"}));
  EXPECT_TRUE(fails_with([&] { conv2d(x, weight); }, {"conv2d", "rank 3 or 4", "[2, 3]"}));
  EXPECT_TRUE(fails_with([&] { conv2d(image, weight, {}, {.groups = 2}); },
                         {"conv2d", "8 input channels"}));
  EXPECT_TRUE(
      fails_with([&] { conv2d(image, weight, {}, {.groups = 3}); }, {"conv2d", "groups", "got 3"}));
  EXPECT_TRUE(
      fails_with([&] { conv2d(image, weight, {}, {.stride = 0}); }, {"conv2d", "stride", "got 0"}));
  EXPECT_TRUE(
      fails_with([&] { conv2d(image, weight, {}, {.dilation = 3}); }, {"conv2d", "window of 4"}));
  EXPECT_TRUE(fails_with([&] { conv2d(image, weight, x[0]); }, {"conv2d", "bias of [2]"}));
  EXPECT_TRUE(fails_with([&] { max_pool2d(image, {2, 2, 2}); }, {"max_pool2d", "size", "got 3"}));
  EXPECT_TRUE(fails_with([&] { avg_pool2d(image, 2, {.padding = 2}); }, {"avg_pool2d", "padding"}));
}

}  // namespace
}  // namespace sinter::tests
