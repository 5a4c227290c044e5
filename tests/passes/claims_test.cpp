#include <sinter/sinter.h>

#include "tests/support/planned.h"

/// Without a GPU, the rewritten graph runs on the CPU, which runs each claim's body.
namespace sinter::tests {
namespace {

constexpr double hidden = -std::numeric_limits<double>::infinity();

struct Case {
  const char* name;
  DType dtype;
  std::vector<Shape> shapes;
  std::function<Tensor(const Tensors&)> f;
  /// The claims of the function, and of it with its gradients.
  int claims = 1;
  int claims_with_gradients = 2;
};

void PrintTo(const Case& each, std::ostream* stream) {
  *stream << each.name;
}

Tensor heads_of(const Tensor& packed, int part) {
  return permute(packed, {2, 0, 3, 1, 4})[part];
}

Tensor scores_of(const Tensors& in) {
  return matmul(in[0], swapaxes(in[1], -1, -2)) / 8;
}

Tensor column(int count) {
  return expand_dims(arange(count), 1);
}

std::vector<Case> attention_cases() {
  const std::vector<Shape> three(3, {2, 2, 128, 32});
  const auto with = [](const std::function<AttentionOptions()>& options) {
    return [=](const Tensors& in) {
      return scaled_dot_product_attention(in[0], in[1], in[2], options());
    };
  };
  return {
      {"packed_and_causal",
       bf16,
       {{2, 128, 3, 2, 64}},
       [](const Tensors& in) {
         return swapaxes(scaled_dot_product_attention(heads_of(in[0], 0), heads_of(in[0], 1),
                                                      heads_of(in[0], 2), {.causal = true}),
                         1, 2);
       }},
      {"odd_lengths", f16, {{5, 131, 40}, {5, 107, 40}, {5, 107, 40}}, with([] {
         return AttentionOptions{.scale = 0.3};
       })},
      {"grouped_heads", bf16, {{1, 4, 128, 32}, {1, 2, 128, 32}, {1, 2, 128, 32}}, with([] {
         return AttentionOptions{.causal = true, .grouped_heads = true};
       })},
      {"blind_rows", bf16, three,
       with([] { return AttentionOptions{.mask = arange(128) + 5 < column(128)}; })},
      {"plain_ops", bf16, three,
       [](const Tensors& in) {
         const Tensor scores = where(column(128) < arange(128), hidden, scores_of(in));
         const Tensor weights = exp(scores - max(scores, -1, keep_dims));
         return matmul(weights / sum(weights, -1, keep_dims), in[2]);
       }},
      {"added_mask", f16, three,
       [](const Tensors& in) {
         return matmul(softmax(scores_of(in) + astype(where(arange(128) < 100, 0.0, hidden), f16)),
                       in[2]);
       }},
      {"almost_causal", bf16, three,
       [](const Tensors& in) {
         return matmul(softmax(where(arange(128) <= column(128) + 1, scores_of(in), hidden)),
                       in[2]);
       }},
      {"weights_needed_too", bf16, three,
       [](const Tensors& in) {
         const Tensor weights = softmax(scores_of(in));
         return matmul(weights, in[2]) + max(weights, -1, keep_dims);
       },
       0, 0},
      {"other_axis", bf16, three,
       [](const Tensors& in) { return matmul(softmax(scores_of(in), -2), in[2]); }, 0, 0},
      {"single_precision", f32, three, with([] { return AttentionOptions{}; }), 0, 0},
  };
}

std::vector<Case> convolution_cases() {
  const auto with = [](const ConvolutionOptions& options) {
    return [=](const Tensors& in) { return relu(conv2d(in[0], in[1], in[2], options)); };
  };
  return {
      {"stem",
       bf16,
       {{2, 3, 37, 40}, {16, 3, 7, 7}, {16}},
       with({.stride = 2, .padding = 3}),
       1,
       3},
      {"groups_and_dilation",
       f16,
       {{2, 16, 20, 20}, {32, 8, 3, 3}, {32}},
       with({.padding = 2, .dilation = 2, .groups = 2}),
       1,
       3},
      {"depthwise",
       bf16,
       {{4, 32, 32, 32}, {32, 1, 5, 5}, {32}},
       with({.padding = 2, .groups = 32}),
       1,
       3},
      {"uneven_padding",
       f32,
       {{13, 21, 20}, {35, 13, 2, 4}, {35}},
       with({.padding = Padding::same()}),
       1,
       3},
      {"one_axis",
       bf16,
       {{3, 32, 300}, {24, 32, 5}},
       [](const Tensors& in) { return conv1d(in[0], in[1]); },
       1,
       3},
      {"three_axes",
       f32,
       {{1, 8, 10, 10, 10}, {16, 8, 3, 3, 3}},
       [](const Tensors& in) { return conv3d(in[0], in[1]); },
       1,
       3},
      {"transposed",
       bf16,
       {{2, 16, 16, 16}, {16, 24, 3, 3}, {24}},
       [](const Tensors& in) {
         return conv_transpose2d(in[0], in[1], in[2],
                                 {.stride = 2, .padding = 1, .output_padding = 1});
       },
       1,
       3},
      {"residual_block",
       bf16,
       {{2, 16, 16, 16}, {16, 16, 3, 3}, {16, 16, 3, 3}},
       [](const Tensors& in) {
         const Tensor inner = tanh(conv2d(in[0], in[1], {}, {.padding = 1}) / 8);
         return max_pool2d(in[0] + conv2d(inner, in[2], {}, {.padding = 1}) * 0, 2) +
                mean(inner * inner);
       },
       2,
       6},
  };
}

class Claims : public testing::TestWithParam<Case> {
 protected:
  static Tensors inputs() {
    Tensors made;
    for (const Shape& shape : GetParam().shapes)
      made.push_back(small_integers(shape, GetParam().dtype, made.size() + 1) / 4);
    eval(made);
    return made;
  }

  static Tensors forward(const Tensors& in) { return {GetParam().f(in)}; }
  static Tensors with_gradients(const Tensors& in) {
    const Tensor result = GetParam().f(in);
    const Tensor cotangent =
        astype(reshape(arange(result.shape().elements()) % 7 - 3, result.shape()), result.dtype()) /
        4;
    auto [value, all] =
        vjp([](const Tensors& x) { return GetParam().f(x); }, in, Tensors{cotangent});
    all.push_back(value);
    return all;
  }

  /// Half types are rounded inside, so errors follow the largest result, and not each one.
  static void expect_close(const Tensors& actual, const Tensors& expected) {
    const double share =
        GetParam().dtype == f32 ? 1e-6 : 2 * rounding_of(GetParam().dtype).relative;
    for (std::size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(
          is_close(actual[i], expected[i], {0, share * max(abs(expected[i])).item<double>()}))
          << "result " << i;
  }

  DefaultDevice device_{Device::cpu()};
};

int count_claims(const targets::BuiltPlan& built) {
  return count_groups(built, "library_attention") + count_groups(built, "library_convolution");
}

TEST_P(Claims, AreFoundAndKeepTheMeaning) {
  const Tensors given = inputs();
  EXPECT_EQ(count_claims(plan_for_gpu(forward, given)), GetParam().claims);
  const targets::BuiltPlan built = plan_for_gpu(with_gradients, given);
  EXPECT_EQ(count_claims(built), GetParam().claims_with_gradients);
  ir::Graph bodies = built.report.graph;
  for (ir::Node& node : bodies.nodes) {
    if (node.op != ir::Op::routine) continue;
    node.op = ir::Op::checkpoint;
    node.attributes = ir::CheckpointAttributes{node.get<ir::RoutineAttributes>().body};
  }
  expect_close(frontend::GraphAccess::make(std::move(bodies))(given), with_gradients(given));
}

TEST_P(Claims, RunOnCuda) {
  if (!is_available(Device::cuda())) GTEST_SKIP() << "needs an NVIDIA GPU";
  for (const TensorsFunction& f : {TensorsFunction(forward), TensorsFunction(with_gradients)}) {
    Tensors given = inputs();
    const Tensors expected = f(given);
    const DefaultDevice gpu(Device::cuda());
    for (Tensor& input : given) input = input.to(Device::cuda());
    const auto compiled = compile([&](const Tensors& in) { return f(in); });
    const Tensors first = compiled(given);
    expect_close(first, expected);
    for (int call = 0; call < 3; ++call) expect_close(compiled(given), expected);
  }
}

INSTANTIATE_TEST_SUITE_P(Attention, Claims, testing::ValuesIn(attention_cases()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Convolution, Claims, testing::ValuesIn(convolution_cases()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace sinter::tests
