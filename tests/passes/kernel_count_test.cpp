#include <sinter/sinter.h>

#include <numbers>

#include "tests/support/compare.h"

namespace sinter::tests {
namespace {

class KernelCount : public DeviceTest {
 protected:
  /// Checks the values too, lazily and compiled, and that both take the same number of kernels.
  static std::int64_t kernels_of(const std::function<Tensors(const Tensors&)>& f,
                                 const Tensors& inputs) {
    const auto launches = [](const auto& action) {
      const std::int64_t before = stats().kernels_launched;
      action();
      return stats().kernels_launched - before;
    };
    EXPECT_TRUE(matches_reference(f, inputs, {1e-5, 1e-5}));
    const std::int64_t lazy = launches([&] { eval(f(inputs)); });
    const auto compiled = compile([&](const Tensors& arguments) { return f(arguments); });
    EXPECT_EQ(launches([&] { compiled(inputs); }), lazy);
    return lazy;
  }
};
SINTER_ON_COMPILING_DEVICES(KernelCount);

TEST_P(KernelCount, ElementwiseChainAcrossViewsIsOne) {
  const auto chain = [](const Tensors& in) {
    const Tensor turned = transpose(reshape(tanh(in[0] * 2 + 1), {12, 10}));
    return Tensors{exp(turned - 3)[{Slice{1, 9, 2}, Slice{2}}] * in[1]};
  };
  EXPECT_EQ(kernels_of(chain, {small_integers({4, 30}), small_integers({10})}), 1);
}

TEST_P(KernelCount, SoftmaxFromPlainOpsIsOne) {
  for (const int axis : {0, 1}) {
    const auto plain = [=](const Tensors& in) {
      const Tensor e = exp(in[0] - max(in[0], axis, keep_dims));
      return Tensors{e / sum(e, axis, keep_dims)};
    };
    EXPECT_EQ(kernels_of(plain, {small_integers({33, 100})}), 1);
  }
}

TEST_P(KernelCount, ResidualAndLayerNormFromPlainOpsIsOne) {
  const auto plain = [](const Tensors& in) {
    const Tensor h = in[0] + in[1];
    const Tensor centred = h - mean(h, -1, keep_dims);
    const Tensor variance = mean(centred * centred, -1, keep_dims);
    return Tensors{h, centred * rsqrt(variance + 1e-5) * in[2] + in[3]};
  };
  EXPECT_EQ(kernels_of(plain, {small_integers({2, 9, 96}), small_integers({2, 9, 96}, f32, 2),
                               small_integers({96}), small_integers({96}, f32, 3)}),
            1);
}

TEST_P(KernelCount, AdamUpdateIsOne) {
  const auto adam = [](const Tensors& in) {
    const Tensor& gradient = in[1];
    const Tensor step = in[4] + 1;
    const Tensor m = 0.9 * in[2] + 0.1 * gradient;
    const Tensor v = 0.999 * in[3] + 0.001 * gradient * gradient;
    const Tensor change = (m / (1 - pow(0.9, step))) / (sqrt(v / (1 - pow(0.999, step))) + 1e-8);
    return Tensors{in[0] - 1e-3 * change, m, v, step};
  };
  const Tensor v = abs(small_integers({50, 20}, f32, 4)) + 1;
  const Tensor step = tensor(300.0F);
  eval({v, step});
  EXPECT_EQ(kernels_of(adam, {small_integers({50, 20}), small_integers({50, 20}, f32, 2),
                              small_integers({50, 20}, f32, 3), v, step}),
            1);
}

TEST_P(KernelCount, ASmallMatmulWithBiasAndGeluIsOne) {
  const auto layer = [](const Tensors& in) {
    const Tensor h = matmul(in[0], in[1]) + in[2];
    return Tensors{0.5 * h * (1 + erf(h / std::numbers::sqrt2))};
  };
  for (const int rows : {1, 20}) {
    EXPECT_EQ(kernels_of(layer, {small_integers({rows, 40}), small_integers({40, 70}),
                                 small_integers({70})}),
              1);
  }
}

TEST_P(KernelCount, ReductionsThatShareAnOperandAreOne) {
  const auto statistics = [](const Tensors& in) {
    return Tensors{sum(in[0], 1), max(in[0], 1), argmin(in[0], 1)};
  };
  EXPECT_EQ(kernels_of(statistics, {small_integers({20, 50})}), 1);
}

TEST_P(KernelCount, EmbeddingsFuseWithTheirSum) {
  const auto embed = [](const Tensors& in) {
    return Tensors{embedding(abs(in[0]), in[1]) + in[2][Slice{0, 5}]};
  };
  EXPECT_EQ(kernels_of(embed, {small_integers({3, 5}, i32), small_integers({10, 16}),
                               small_integers({8, 16})}),
            1);
}

TEST_P(KernelCount, ArithmeticOnWeightsAloneRunsOnce) {
  const Tensor weight = small_integers({12, 8});
  const auto f = [&](const Tensor& x) { return matmul(x, transpose(weight - max(weight, 0))); };
  const auto compiled = compile(f, {.dims = {{0, 0, Dim("batch")}}});
  const Tensor x = small_integers({5, 8}, f32, 2);
  EXPECT_TRUE(is_equal(compiled(x), f(x)));
  const std::int64_t before = stats().kernels_launched;
  compiled(x);
  EXPECT_EQ(stats().kernels_launched - before, 1);
}

TEST_P(KernelCount, APowerOfTwoIsALengthLikeAnyOther) {
  const auto variants_after = [](int length) {
    eval({layer_norm(small_integers({4, length}))});
    return stats().kernels_compiled + stats().kernels_loaded;
  };
  const std::int64_t before = variants_after(60);
  EXPECT_EQ(variants_after(64), before);
}

TEST_P(KernelCount, AReshapeIsNone) {
  EXPECT_EQ(kernels_of([](const Tensors& in) { return Tensors{reshape(in[0], {6, 4})}; },
                       {small_integers({3, 8})}),
            0);
}

}  // namespace
}  // namespace sinter::tests
