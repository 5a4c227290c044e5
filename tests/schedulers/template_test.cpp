#include <sinter/sinter.h>

#include "tests/support/compare.h"

// Each template at sizes that reach its tails, blocks and splits. Small whole numbers keep every
// sum exact, so most results must equal the reference's.
namespace sinter::tests {
namespace {

class Templates : public DeviceTest {};
SINTER_ON_COMPILING_DEVICES(Templates);

std::vector<DType> dtypes_to_try(std::vector<DType> all) {
  if (!is_full_run()) all.resize(1);
  return all;
}

TEST_P(Templates, Pointwise) {
  const auto f = [](const Tensors& in) { return Tensors{in[0] * in[1] + in[2], flip(in[0], 1)}; };
  for (const DType dtype : dtypes_to_try({f32, f64, bf16, i8})) {
    for (const Shape& shape : {Shape{3, 5}, Shape{64, 128}, Shape{37, 9001}}) {
      EXPECT_TRUE(
          matches_reference(f, {small_integers(shape, dtype), small_integers({shape[1]}, dtype),
                                small_integers({shape[0], 1}, dtype)}));
    }
  }
}

TEST_P(Templates, Transposing) {
  const auto f = [](const Tensors& in) {
    return Tensors{in[0] + swapaxes(in[1], 0, 2) * swapaxes(in[2], 0, 2)};
  };
  for (const DType dtype : dtypes_to_try({f32, f64, f16, u8, boolean})) {
    for (const Shape& shape : {Shape{3, 2, 5}, Shape{256, 1, 128}, Shape{131, 3, 301}}) {
      const Shape turned{shape[2], shape[1], shape[0]};
      EXPECT_TRUE(matches_reference(f, {small_integers(shape), small_integers(turned, dtype, 2),
                                        small_integers(turned, f32, 3)}));
    }
  }
}

// The CPU prefetches these, as it does large ones.
TEST_P(Templates, TransposingOfAnySize) {
  const auto f = [](const Tensor& x, const Tensor& y) {
    return flip(x, 0) + x[0] * transpose(y) + transpose(flip(y, 0));
  };
  const Dim rows("rows", 1);
  const Dim columns("columns", 1);
  const auto compiled =
      compile(f, {.dims = {{0, 0, rows}, {0, 1, columns}, {1, 0, columns}, {1, 1, rows}}});
  for (const DType dtype : dtypes_to_try({bf16, f64, u8})) {
    for (const Shape& shape : {Shape{1, 1}, Shape{3, 300}, Shape{261, 35}}) {
      const Tensor x = small_integers(shape);
      const Tensor y = small_integers({shape[1], shape[0]}, dtype, 2);
      EXPECT_TRUE(is_equal(compiled(x, y), f(x.to(Device::reference()), y.to(Device::reference()))))
          << shape;
    }
  }
}

TEST_P(Templates, RowAndColumnReductions) {
  for (const DType dtype : dtypes_to_try({f32, f64, i16, i64})) {
    for (const int axis : {0, 1}) {
      const auto f = [=](const Tensors& in) {
        const Tensor total = sum(in[0], axis, keep_dims);
        return Tensors{in[0] - total, min(in[0] * total, axis), argmax(in[0], axis),
                       any(in[0] > 3, axis)};
      };
      for (const Shape& shape : {Shape{5, 3}, Shape{300, 64}, Shape{37, 1031}, Shape{8, 4096},
                                 Shape{2500, 20}, Shape{12, 9000}}) {
        EXPECT_TRUE(matches_reference(f, {small_integers(shape, dtype)}))
            << shape << " over " << axis;
      }
    }
  }
}

TEST_P(Templates, ReductionsOverSeveralAxes) {
  for (const std::vector<int>& axes : {std::vector{0, 2}, {1, 3}, {0, 2, 3}}) {
    const auto f = [&](const Tensors& in) { return Tensors{in[0] - sum(in[0], axes, keep_dims)}; };
    EXPECT_TRUE(matches_reference(f, {small_integers({6, 5, 13, 44})}));
  }
}

TEST_P(Templates, ShortReductionsThatShareTheirLoads) {
  const auto f = [](const Tensors& in) {
    const Tensor distances = sum(abs(expand_dims(in[0], 1) - in[1]), 2);
    return Tensors{argmin(distances, 1)};
  };
  for (const auto [points, centres, width] : {std::array{256, 64, 16}, {67, 13, 5}})
    EXPECT_TRUE(matches_reference(
        f, {small_integers({points, width}), small_integers({centres, width}, f32, 2)}));
}

TEST_P(Templates, LargeMatrixAndVector) {
  const auto f = [](const Tensors& in) {
    return Tensors{relu(matmul(in[1], in[0]) + in[2]), matmul(in[0], in[2]) * in[1], max(in[0], 1)};
  };
  for (const auto& [rows, columns] : {std::pair{1024, 512}, {523, 1031}}) {
    EXPECT_TRUE(
        matches_reference(f, {small_integers({rows, columns}), small_integers({rows}, f32, 2),
                              small_integers({columns}, f32, 3)}));
  }
}

TEST_P(Templates, SplitReductions) {
  const auto whole = [](const Tensors& in) {
    return Tensors{sum(in[0]), argmax(in[0] * in[1]), min(in[0])};
  };
  for (const int length : {1 << 19, 500'009}) {
    EXPECT_TRUE(matches_reference(
        whole, {small_integers({length}),
                tensor(1.0F) + (arange(length) == length - 5) * small_integers({length})}));
  }
  const auto columns = [](const Tensors& in) { return Tensors{sum(in[0], 0), argmin(in[0], 0)}; };
  EXPECT_TRUE(matches_reference(columns, {small_integers({30'011, 12})}));
}

TEST_P(Templates, LongSumsAreAsAccurateAsPairwiseOnes) {
  const Tensor tenths = full({2, 1 << 21}, 0.1F);
  eval({tenths});
  const double row = 0.1F * (1 << 21);
  EXPECT_TRUE(holds(sum(tenths, 1), {2}, {row, row}, {5e-7}));
  EXPECT_TRUE(holds(max(sum(reshape(tenths, {-1, 128}), 0)), {}, {row / 64}, {5e-7}));
}

TEST_P(Templates, Matmul) {
  struct Size {
    int rows;
    int depth;
    int columns;
  };
  for (const DType dtype : dtypes_to_try({f32, f64, bf16})) {
    for (const auto [rows, depth, columns] :
         {Size{2, 3, 2}, Size{1, 300, 1100}, Size{70, 40, 1}, Size{199, 261, 270}, Size{7, 513, 65},
          Size{13, 1024, 256}}) {
      const auto f = [](const Tensors& in) {
        return Tensors{matmul(in[0], in[1]), matmul(transpose(in[2]), transpose(in[3])) + 1};
      };
      EXPECT_TRUE(matches_reference(
          f,
          {small_integers({rows, depth}, dtype), small_integers({depth, columns}, dtype, 2),
           small_integers({depth, rows}, dtype, 3), small_integers({columns, depth}, dtype, 4)}));
    }
  }
}

TEST_P(Templates, MatmulOfViews) {
  const auto f = [](const Tensors& in) {
    const Tensor heads = permute(reshape(in[0], {2, 9, 3, 8}), {0, 2, 1, 3});
    return Tensors{matmul(heads, swapaxes(heads, 2, 3)),
                   matmul(flip(in[0], 2)[{ellipsis, Slice{1, 20, 2}}], in[1]),
                   matmul(broadcast_to(in[1][0], {5, 6}), transpose(in[1]))};
  };
  EXPECT_TRUE(matches_reference(f, {small_integers({2, 9, 24}), small_integers({10, 6})}));
}

TEST_P(Templates, MatmulKeepsNanAndInfinityForItsEpilogue) {
  const float infinity = std::numeric_limits<float>::infinity();
  const Tensor left = tensor({{infinity, 1.0F}, {std::nanf(""), 1.0F}});
  const auto f = [](const Tensors& in) {
    const Tensor product = matmul(in[0], in[1]);
    return Tensors{isnan(product), isinf(product), maximum(product, 0)};
  };
  EXPECT_TRUE(matches_reference(f, {left, tensor({{0.0F, 1.0F}, {1.0F, 1.0F}})}));
}

TEST_P(Templates, MatmulInWideTiles) {
  const auto f = [](const Tensors& in) {
    return Tensors{relu(matmul(in[0], in[1]) + in[2]), matmul(in[0], swapaxes(in[0], 1, 2)) > 0};
  };
  // As many tiles as a large GPU has multiprocessors, or it would take narrower ones.
  const int batches = is_software(device()) || !is_full_run() ? 2 : 35;
  for (const int side : {256, 251}) {
    EXPECT_TRUE(
        matches_reference(f, {small_integers({batches, side, 20}),
                              small_integers({20, side}, f32, 2), small_integers({side}, f32, 3)}));
  }
}

TEST_P(Templates, Convolution) {
  const auto f = [](const Tensors& in) {
    return Tensors{relu(conv2d(in[0], in[1], in[2], {.stride = 2, .padding = 1}))};
  };
  EXPECT_TRUE(
      matches_reference(f, {small_integers({2, 5, 17, 14}), small_integers({20, 5, 3, 3}, f32, 2),
                            small_integers({20}, f32, 3)}));
}

TEST_P(Templates, Attention) {
  struct Size {
    int queries;
    int keys;
    int width;
  };
  for (const auto [queries, keys, width] :
       {Size{128, 192, 64}, Size{70, 131, 7}, Size{3, 5, 150}}) {
    const auto f = [](const Tensors& in) {
      const auto heads = [](const Tensor& x) { return swapaxes(x, 1, 2) / 4; };
      const Tensor plain =
          matmul(softmax(matmul(heads(in[0]), swapaxes(heads(in[1]), 2, 3)) + in[3]), heads(in[2]));
      // The mask hides all of the first row, and the whole first tile of the next.
      const Tensor mask =
          (in[3] > -2) & (arange(in[3].shape(1)) * 2 + expand_dims(arange(in[3].shape(0)), 1) * 65 >
                          2 * in[3].shape(1));
      return Tensors{
          tanh(plain),
          scaled_dot_product_attention(heads(in[0]), heads(in[1]), heads(in[2]), {.mask = mask}),
          scaled_dot_product_attention(heads(in[0]), heads(in[1]), heads(in[2]), {.causal = true})};
    };
    for (const std::size_t result : {0, 1, 2}) {
      EXPECT_TRUE(matches_reference(
          [&](const Tensors& in) { return Tensors{f(in)[result]}; },
          {small_integers({2, queries, 3, width}), small_integers({2, keys, 3, width}, f32, 2),
           small_integers({2, keys, 3, width}, f32, 3), small_integers({queries, keys}, f32, 4)},
          {1e-5, 2e-6}))
          << queries << " queries, result " << result;
    }
  }
}

TEST_P(Templates, GatherAndScatter) {
  for (const int axis : {0, 1}) {
    const auto f = [=](const Tensors& in) {
      return Tensors{take_along_axis(in[0], in[1], axis), take(in[0], in[1][0], axis),
                     scatter_add(in[0], in[1], in[2], axis),
                     put_along_axis(in[0], in[1], in[2], axis)};
    };
    for (const Shape& shape : {Shape{5, 7}, Shape{70, 132}}) {
      EXPECT_TRUE(matches_reference(f, {small_integers(shape), small_integers(shape, i32, 2),
                                        small_integers(shape, f32, 3)}));
    }
  }
}

// The CPU writes results that are larger than its caches past them.
TEST_P(Templates, LargeResults) {
  if (is_software(device())) GTEST_SKIP() << "it takes too long";
  for (const std::int64_t width : {4096, 4099}) {
    constexpr std::int64_t height = 2053;
    const Tensor x = reshape(arange(height * width, {f32}), {height, width});
    const Tensor turned = transpose(x) * 1;
    eval({x, turned});
    const auto count_wrong = [&](const Tensor& result, const auto& expected) {
      const std::vector<float> values = result.to_vector<float>();
      std::int64_t wrong = 0;
      for (std::int64_t i = 0; i < std::ssize(values); ++i)
        wrong += values[i] != static_cast<float>(expected(i)) ? 1 : 0;
      return wrong;
    };
    EXPECT_EQ(count_wrong(x + 1, [](std::int64_t i) { return i + 1; }), 0);
    EXPECT_EQ(count_wrong(x + transpose(turned), [](std::int64_t i) { return 2 * i; }), 0);
    EXPECT_EQ(count_wrong(x - min(x, 1, keep_dims), [&](std::int64_t i) { return i % width; }), 0);
  }
}

TEST_P(Templates, SymbolicExtents) {
  const auto f = [](const Tensor& x) {
    return Tensors{x - max(x, 1, keep_dims), sum(x, 0), sum(x), matmul(x, transpose(x)),
                   transpose(x) * 2};
  };
  const auto compiled = compile(f, {.dims = {{0, 0, Dim("rows")}, {0, 1, Dim("columns", 1)}}});
  for (const Shape& shape : {Shape{0, 4}, Shape{1, 1}, Shape{3, 5000}, Shape{260, 35}}) {
    const Tensor x = small_integers(shape);
    const Tensors actual = compiled(x);
    const Tensors expected = f(x.to(Device::reference()));
    for (std::size_t i = 0; i < actual.size(); ++i)
      EXPECT_TRUE(is_equal(actual[i], expected[i])) << shape << ", result " << i;
  }
}

}  // namespace
}  // namespace sinter::tests
