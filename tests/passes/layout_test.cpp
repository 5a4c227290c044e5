#include <sinter/sinter.h>

#include "tests/support/compare.h"
#include "tests/support/temporary_folder.h"

// Convolutions whose weights are snapshots, which the CPU rearranges once. Small whole numbers, and
// the halves of them that Winograd's method makes, keep every sum exact.
namespace sinter::tests {
namespace {

using Network = std::function<Tensors(const Tensor& x, const Tensors& weights)>;

class Layout : public DeviceTest {
 protected:
  static Tensors weights_of(const std::vector<Shape>& shapes, DType dtype = f32) {
    Tensors weights;
    for (const Shape& shape : shapes)
      weights.push_back(small_integers(shape, dtype, weights.size() + 2));
    return weights;
  }

  /// With the weights captured, and with them as arguments.
  static void expect_right(const Network& network, const Tensors& images, const Tensors& weights,
                           const CompileOptions& options = {}) {
    const auto captured = compile([&](const Tensor& x) { return network(x, weights); }, options);
    Tensors on_reference;
    for (const Tensor& weight : weights) on_reference.push_back(weight.to(Device::reference()));
    for (const Tensor& x : images) {
      const Tensors compiled = captured(x);
      const Tensors lazy = network(x, weights);
      eval(lazy);
      const DefaultDevice reference(Device::reference());
      const Tensors expected = network(x.to(Device::reference()), on_reference);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        EXPECT_TRUE(is_equal(compiled[i], expected[i])) << x.shape() << ", compiled result " << i;
        EXPECT_TRUE(is_equal(lazy[i], expected[i])) << x.shape() << ", lazy result " << i;
      }
    }
  }
};
SINTER_ON_COMPILING_DEVICES(Layout);

Tensors residual_block(const Tensor& x, const Tensors& w) {
  const Tensor first = clip(conv2d(x, w[0], w[1]), -3, 3);
  return {relu(conv2d(first, w[2], {}, {.padding = 1}) + first)};
}

TEST_P(Layout, ResidualBlockOfEvenAndOddHeight) {
  const Tensors weights = weights_of({{64, 3, 1, 1}, {64}, {64, 64, 3, 3}});
  expect_right(residual_block, {small_integers({1, 3, 11, 9})}, weights);
  if (is_thorough_on(device()))
    expect_right(residual_block, {small_integers({2, 3, 8, 13})}, weights);
}

constexpr float endless = std::numeric_limits<float>::infinity();

Tensors spread_and_convolved(const Tensor& x, const Tensors& w) {
  return {conv2d(conv2d(x, w[0]), w[1], {}, {.padding = 1})};
}

Tensor with_element(Tensor x, const Subscript& where, float value) {
  x.set(where, value);
  return x;
}

/// Those of each output have one sign.
Tensor signed_taps() {
  const Tensor signs = reshape(arange(64, f32) % 2 * 2 - 1, {64, 1, 1, 1});
  return (abs(small_integers({64, 64, 3, 3})) + 1) * signs;
}

TEST_P(Layout, InfinitiesAndNansInTheImageGiveThePlainSums) {
  const Tensor x = ones({1, 1, 11, 9});
  const Tensor infinite = with_element(x, {0, 0, 4, 4}, endless);
  expect_right(spread_and_convolved,
               {x, infinite, with_element(infinite, {0, 0, 6, 5}, -endless),
                with_element(x, {0, 0, 10, 0}, NAN)},
               {ones({64, 1, 1, 1}), with_element(signed_taps(), {0, 5, 1, 1}, 0)});
}

TEST_P(Layout, InfiniteWeightsAndHugeValuesGiveThePlainSums) {
  if (is_software(device())) GTEST_SKIP() << "its kernels take too long to compile in software";
  const Tensor copies = ones({64, 1, 1, 1});
  const Tensor x = ones({1, 1, 11, 9});
  // Output n has the n-th way to put 2, an infinity of either sign or NaN in three taps.
  const Tensor digits = floor_divide(reshape(arange(64), {64, 1}), tensor({1, 4, 16})) % 4;
  Tensor taps = signed_taps();
  taps.set({Slice{}, 5, Slice{}, 1}, take(tensor({2.0F, endless, -endless, NAN}), digits, 0));
  expect_right(spread_and_convolved, {x}, {copies, taps});
  // The sum of two neighbours overflows, but no product does.
  expect_right(spread_and_convolved, {x * 0x1p127F}, {copies, signed_taps() * 0x1p-20F});
}

TEST_P(Layout, AnOptimizedGraphWhoseWeightsAreUnpreparedRuns) {
  const Tensors weights{ones({64, 1, 1, 1}), signed_taps()};
  const Tensor x = ones({1, 1, 11, 9});
  const Graph graph =
      trace([&](const Tensor& image) { return spread_and_convolved(image, weights); },
            {{"x", f32, x.shape()}});
  const TemporaryFolder folder;
  save_graph(graph, folder / "fused.json", {.stage = GraphStage::fused});
  EXPECT_TRUE(is_equal(load_graph(folder / "fused.json")({x})[0], graph({x})[0]));
}

TEST_P(Layout, DepthwiseGroupedAndPooled) {
  const Network network = [](const Tensor& x, const Tensors& w) {
    const Tensor wide = clip(conv2d(x, w[0], {}, {.stride = 2, .padding = 1}), -3, 3);
    const Tensor each = clip(conv2d(wide, w[1], w[2], {.padding = 1, .groups = 24}), -3, 3);
    const Tensor grouped = conv2d(each, w[3], {}, {.padding = 2, .dilation = 2, .groups = 3});
    return Tensors{max_pool2d(grouped, 3, {.stride = 2, .padding = 1}), sum(each, {2, 3}),
                   concatenate({each, wide}, 1), each[{0, Slice{3, 9}}]};
  };
  for (const DType dtype : {f32, f64}) {
    expect_right(network, {small_integers({2, 3, 13, 10}, dtype)},
                 weights_of({{24, 3, 3, 3}, {24, 1, 3, 3}, {24}, {48, 8, 3, 3}}, dtype));
    if (!is_thorough_on(device())) break;
  }
}

TEST_P(Layout, OneAndThreeAxes) {
  const Network line = [](const Tensor& x, const Tensors& w) {
    return Tensors{conv1d(relu(conv1d(x, w[0], {}, {.padding = 2})), w[1], {}, {.stride = 3})};
  };
  expect_right(line, {small_integers({2, 3, 41})}, weights_of({{16, 3, 5}, {7, 16, 2}}));
  const Network volume = [](const Tensor& x, const Tensors& w) {
    return Tensors{conv3d(relu(conv3d(x, w[0])), w[1], {}, {.padding = 1})};
  };
  expect_right(volume, {small_integers({1, 2, 5, 6, 7})},
               weights_of({{8, 2, 2, 2, 2}, {16, 8, 3, 3, 3}}));
}

TEST_P(Layout, TransposedByPhases) {
  const Network vocoder = [](const Tensor& x, const Tensors& w) {
    const Tensor longer = conv_transpose1d(relu(x), w[0], w[1], {.stride = 4, .padding = 2});
    return Tensors{longer + conv1d(relu(longer), w[2], {}, {.padding = 3, .dilation = 3})};
  };
  expect_right(vocoder, {small_integers({2, 3, 9}), small_integers({1, 3, 1})},
               weights_of({{3, 4, 8}, {4}, {4, 4, 3}}),
               {.dims = {{0, 0, Dim("batch")}, {0, 2, Dim("length", 1)}}});
  // The second has positions that no tap reaches, and the third uneven phases.
  const Network images = [](const Tensor& x, const Tensors& w) {
    return Tensors{conv_transpose2d(x, w[0], {}, {.stride = {2, 3}, .padding = {1, 0}}),
                   conv_transpose2d(x, w[0], {}, {.stride = {2, 3}, .output_padding = 1}),
                   conv_transpose2d(x, w[0], {}, {.stride = 3})};
  };
  expect_right(images, {small_integers({2, 3, 4, 5})}, weights_of({{3, 5, 4, 3}}));
}

TEST_P(Layout, AnInfiniteTransposedWeightReachesOnlyItsOwnPositions) {
  const Network spread = [](const Tensor& x, const Tensors& w) {
    return Tensors{conv_transpose2d(x, w[0])};
  };
  const Tensor weights = with_element(ones({2, 3, 3, 3}), {0, 1, 0, 0}, endless);
  eval({weights});
  expect_right(spread, {ones({1, 2, 2, 2})}, {weights});
}

TEST_P(Layout, SymbolicBatchAndWidth) {
  expect_right(
      residual_block,
      {small_integers({1, 3, 6, 5}), small_integers({3, 3, 6, 1}), small_integers({0, 3, 6, 2})},
      weights_of({{64, 3, 1, 1}, {64}, {64, 64, 3, 3}}),
      {.dims = {{0, 0, Dim("batch")}, {0, 3, Dim("width", 1)}}});
}

TEST_P(Layout, ProductsWithWeightsFromAFile) {
  const TemporaryFolder folder;
  const Tensors saved = weights_of({{300, 256}, {515, 512}, {256, 512}});
  save_safetensors(folder / "w", {{"a", saved[0]}, {"b", saved[1]}, {"c", saved[2]}});
  const auto loaded = load_safetensors(folder / "w").tensors;
  const Network network = [](const Tensor& x, const Tensors& w) {
    const Tensor hidden = clip(matmul(x, w[0]), -3, 3);
    const Tensor wide = clip(matmul(hidden, w[2]), -3, 3);
    return Tensors{linear(wide, w[1]) + 1, linear(hidden, w[0]), matmul(hidden * 2, w[2]), w[1][7]};
  };
  expect_right(network, {small_integers({17, 300}), small_integers({2, 16, 300})},
               {loaded.at("a"), loaded.at("b"), loaded.at("c")});
}

TEST_P(Layout, OneEmbeddedRowIntoItsTiedHead) {
  const Tensors table = weights_of({{515, 512}});
  const Network network = [](const Tensor& token, const Tensors& w) {
    return Tensors{linear(embedding(token, w[0]), w[0])};
  };
  expect_right(network, {tensor({0}), tensor({514})}, table);
  const auto compiled = compile([&](const Tensor& token) { return network(token, table); });
  EXPECT_TRUE(
      fails_with([&] { compiled(tensor({515}))[0].to_vector<float>(); }, {"embedding", "515"}));
}

TEST_P(Layout, GradientWithRespectToTheImage) {
  const Network network = [](const Tensor& x, const Tensors& w) {
    const auto total = [&](const Tensor& image) {
      return sum(conv2d(relu(conv2d(image, w[0], {}, {.padding = 1})), w[1], {}, {.stride = 2}));
    };
    return Tensors{grad(total)(x)};
  };
  expect_right(network, {small_integers({2, 3, 9, 8})}, weights_of({{16, 3, 3, 3}, {5, 16, 3, 3}}));
}

/// The gradients of a seeded sum of the network's result, for the image and each weight.
Network gradients_of(const std::function<Tensor(const Tensor&, const Tensors&)>& network) {
  return [network](const Tensor& x, const Tensors& w) {
    Tensors all = w;
    all.push_back(x);
    const auto total = [&](const Tensors& given) {
      const Tensor y = network(given.back(), given);
      return sum(y * (reshape(arange(y.shape().elements(), y.dtype()), y.shape()) % 3 - 1));
    };
    return grad(total)(all);
  };
}

TEST_P(Layout, GradientsOfEachKindOfConvolution) {
  const auto network = [](const Tensor& x, const Tensors& w) {
    Tensor y = clip(conv2d(x, w[0], {}, {.stride = 2, .padding = 1}), -3.5, 3.5);
    y = clip(conv2d(y, w[1], {}, {.padding = 1, .groups = 16}), -3.5, 3.5);
    y = clip(conv2d(y, w[2], {}, {.padding = 2, .dilation = 2, .groups = 2}), -3.5, 3.5);
    y = clip(conv2d(y, w[3], {}, {.stride = 2, .padding = 1, .groups = 32}), -3.5, 3.5);
    return conv2d(y, w[4]);
  };
  expect_right(
      gradients_of(network), {small_integers({2, 3, 13, 10})},
      weights_of({{16, 3, 3, 3}, {16, 1, 3, 3}, {32, 8, 3, 3}, {32, 1, 3, 3}, {5, 32, 1, 1}}));
}

TEST_P(Layout, ChannelsStayLastThroughGroupsAndShuffles) {
  const auto network = [](const Tensor& x, const Tensors& w) {
    const Tensor groups = reshape(conv2d(x, w[0], {}, {.padding = 1}), {2, 4, -1});
    const Tensor centred = reshape(groups - max(groups, 2, keep_dims), {2, 4, 4, 6, 5});
    return conv2d(reshape(swapaxes(centred, 1, 2), {2, 16, 6, 5}), w[1]);
  };
  expect_right([&](const Tensor& x, const Tensors& w) { return Tensors{network(x, w)}; },
               {small_integers({2, 3, 6, 5})}, weights_of({{16, 3, 3, 3}, {7, 16, 1, 1}}));
}

TEST_P(Layout, TapsThatMeetOnlyPaddingStillSpreadAnInfiniteWeight) {
  const Network network = [](const Tensor& x, const Tensors& w) {
    return Tensors{conv2d(x, w[0], {}, {.padding = 6, .dilation = 6})};
  };
  const Tensors weights = weights_of({{16, 8, 3, 3}});
  expect_right(network, {small_integers({1, 8, 4, 9})}, weights);
  const Tensor infinite = with_element(weights[0], {2, 1, 0, 0}, endless);
  eval({infinite});
  expect_right(network, {small_integers({1, 8, 4, 9})}, {infinite});
}

TEST_P(Layout, ConcatenationsThatExtendEachOther) {
  const auto network = [](const Tensor& x, const Tensors& w) {
    Tensors features{conv2d(x, w[0])};
    for (int layer = 1; layer < 5; ++layer)
      features.push_back(clip(conv2d(relu(concatenate(features, 1)), w[layer]), -3.5, 3.5));
    return concatenate(features, 1);
  };
  const Tensors weights =
      weights_of({{8, 3, 1, 1}, {4, 8, 1, 1}, {4, 12, 1, 1}, {4, 16, 1, 1}, {4, 20, 1, 1}});
  const Tensor x = small_integers({2, 3, 7, 9});
  expect_right([&](const Tensor& image, const Tensors& w) { return Tensors{network(image, w)}; },
               {x}, weights);
  expect_right(gradients_of(network), {x}, weights);
}

TEST_P(Layout, GradientOfANormOverTheChannels) {
  const auto f = [](const Tensors& given) {
    const auto total = [](const Tensors& t) {
      const Tensor y = conv2d(t[0], t[1]);
      const Tensor centred = y - mean(y, {0, 2, 3}, keep_dims);
      return sum(sin(centred * rsqrt(mean(square(centred), {0, 2, 3}, keep_dims) + 1) * t[2]));
    };
    return grad(total)(given);
  };
  EXPECT_TRUE(matches_reference(
      f, {small_integers({3, 4, 9, 11}), small_integers({24, 4, 1, 1}), small_integers({24, 1, 1})},
      {.relative = 1e-4, .absolute = 1e-3}));
}

TEST_P(Layout, ProductsOfARecurrenceAndTheirGradients) {
  const auto network = [](const Tensor& x, const Tensors& w) {
    const auto step = [&](const Tensor& state, const Tensor& input) {
      const Tensor next = clip(linear(input, w[0]) + linear(state, w[1]), -0.5, 0.5);
      return std::pair(next, next);
    };
    return scan(step, zeros({3, 272}, x.device()), x).second;
  };
  const Tensors weights = weights_of({{272, 256}, {272, 272}});
  const Tensor x = small_integers({4, 3, 256});
  expect_right([&](const Tensor& inputs, const Tensors& w) { return Tensors{network(inputs, w)}; },
               {x}, weights);
  expect_right(gradients_of(network), {x}, weights);
}

TEST_P(Layout, AProductStoresItsRowsInAnotherOrder) {
  const Network network = [](const Tensor& x, const Tensors& w) {
    const Tensor windows = reshape(linear(x, w[0]) + 1, {2, 3, 4, 5, 80});
    return Tensors{swapaxes(windows, 1, 2), swapaxes(linear(reshape(x, {3, 40, 96}), w[0]), 0, 1)};
  };
  expect_right(network, {small_integers({120, 96})}, weights_of({{80, 96}}));
}

}  // namespace
}  // namespace sinter::tests
