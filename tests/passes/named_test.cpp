#include <gmock/gmock.h>
#include <sinter/sinter.h>

#include <numbers>

#include "passes/inline_composites.h"
#include "targets/aot/stored_tensors.h"
#include "tests/support/planned.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

using ::testing::HasSubstr;
using Named = ReferenceTest;
using OfOne = std::function<Tensors(const Tensor&)>;

Graph traced_on(const OfOne& f, const Shape& shape, DType dtype = f32) {
  return trace(f, {{"x", dtype, shape}});
}

/// As a file of version 1 has it.
Graph in_primitives(const Graph& graph) {
  return frontend::GraphAccess::make(passes::inline_composites(frontend::GraphAccess::get(graph)));
}

int count_nodes(const Graph& graph, ir::Op op) {
  return static_cast<int>(
      std::ranges::count(frontend::GraphAccess::get(graph).nodes, op, &ir::Node::op));
}

targets::BuiltPlan plan_for_avx512(const Graph& graph) {
  return targets::build_plan(
      frontend::GraphAccess::get(graph),
      {.architecture = schedulers::Architecture::x86_64_avx512, .workers = 2});
}

TEST_F(Named, ATransformAndItsGradientAreOneNodeForEachAxis) {
  const auto power = [](const Tensor& x) { return sum(abs(fft::rfftn(x, {.axes = {2, 3}}))); };
  const Graph graph =
      traced_on([&](const Tensor& x) { return Tensors{grad(power)(x)}; }, {2, 4, 6, 6});
  EXPECT_EQ(count_nodes(graph, ir::Op::composite), 4);
  EXPECT_EQ(count_nodes(graph, ir::Op::fourier), 0);
  EXPECT_THAT(to_dot(graph), HasSubstr("axis = 3, length = 6, is_real = true"));
}

TEST_F(Named, EachResultIsOneNodeThatShowsItsParameters) {
  const Tensor w = small_integers({4, 2, 3, 3});
  const Tensor b = small_integers({4});
  const Tensor spread = abs(b) + 1;
  const QuantizedMatrix codes = quantize(small_integers({4, 6}), {.bits = 4, .block = 32});
  eval({spread});
  eval(codes);
  const auto both = [](const auto& pair) { return Tensors{pair.first, pair.second}; };
  using X = const Tensor&;
  const std::vector<std::pair<std::string, OfOne>> cases{
      {"conv2d part = forward, sizes = [3, 3], strides = [2, 1], dilations = [1, 1], before = [1, "
       "1], after = [1, 1], groups = 2",
       [&](X x) { return Tensors{conv2d(x, w, b, {{2, 1}, 1, 1, 2})}; }},
      {"conv_transpose2d part = transposed", [&](X x) { return Tensors{conv_transpose2d(x, w)}; }},
      {"max_pool2d mode = max, sizes = [3, 3], strides = [2, 2]",
       [&](X x) { return both(max_pool2d_with_indices(x, 3, {.stride = 2})); }},
      {"count_include_pad = true", [](X x) { return Tensors{avg_pool2d(x, 2)}; }},
      {"p = inf", [](X x) { return Tensors{lp_pool2d(x, INFINITY, 2)}; }},
      {"mode = average, extents = [4, 4]", [](X x) { return Tensors{adaptive_avg_pool2d(x, 4)}; }},
      {"mode = max, extents = [4, 4]", [](X x) { return Tensors{adaptive_max_pool2d(x, 4)}; }},
      {"mode = cubic, axes = [2, 3], extents = [9, 9], scales = [1.5, 1.5]",
       [](X x) { return Tensors{interpolate(x, {{}, {1.5}, Interpolation::cubic})}; }},
      {"axes = [3], epsilon = 0.25", [](X x) { return Tensors{layer_norm(x, {}, {}, 0.25)}; }},
      {"rms_norm mode = rms", [](X x) { return Tensors{rms_norm(x)}; }},
      {"groups = 2, epsilon = 1e-05", [&](X x) { return Tensors{group_norm(x, 2, b, b)}; }},
      {"mode = instance", [](X x) { return Tensors{instance_norm(x)}; }},
      {"mode = batch,", [&](X x) { return Tensors{batch_norm(x, b, spread, b, b)}; }},
      {"mode = batch_training",
       [&](X x) {
         const BatchNormalized all = batch_norm_training(x, b, b);
         return Tensors{all.output, all.mean, all.variance};
       }},
      {"softmax axes = [0]", [](X x) { return Tensors{softmax(x, 0), log_softmax(x)}; }},
      {"gelu form = tanh", [](X x) { return Tensors{gelu(x, GeluForm::tanh), gelu(x)}; }},
      {"bits = 4, block = 32", [&](X x) { return Tensors{quantized_linear(x, codes, b)}; }},
      {"topk count = 2, axis = 1, descending = true", [&](X x) { return both(topk(x, 2, 1)); }},
      {"sort axis = 0", [](X x) { return Tensors{sort(x, 0), argsort(x)}; }},
      {"qr mode = qr, result = 1", [&](X x) { return both(linalg::qr(x)); }},
      {"solve mode = solve", [](X x) { return Tensors{linalg::solve(x, x), linalg::det(x)}; }},
  };
  const TemporaryFolder folder;
  const Tensor x = small_integers({2, 4, 6, 6}) + 20 * eye(6);
  eval({x});
  for (const auto& [label, f] : cases) {
    SCOPED_TRACE(label);
    const Graph graph = traced_on(f, x.shape());
    const ir::Graph& nodes = frontend::GraphAccess::get(graph);
    EXPECT_EQ(count_nodes(graph, ir::Op::composite), nodes.outputs.size());
    EXPECT_EQ(nodes.size(), nodes.inputs.size() + nodes.outputs.size());
    save_graph(graph, folder / "graph.json");
    const Graph loaded = load_graph(folder / "graph.json");
    EXPECT_THAT(to_dot(loaded), HasSubstr(label));
    EXPECT_EQ(hash_of(frontend::GraphAccess::get(loaded)), hash_of(nodes));
    const Tensors expected = f(x);
    for (std::size_t i = 0; const Tensor& found : loaded({x}))
      EXPECT_TRUE(is_equal(found, expected[i++]));
  }
}

TEST_F(Named, GeluOfANumberIsANumber) {
  EXPECT_EQ((gelu(2.0) * ones({1}, f16)).dtype(), f16);
  EXPECT_EQ((gelu(2) * tensor(1.0F)).dtype(), f32);
}

TEST(NamedLazily, ANumberThatChangesFindsTheSamePlan) {
  const DefaultDevice cpu(Device::cpu());
  const Tensor x = small_integers({2, 1, 4, 4});
  const auto plans_after = [&](double number) {
    eval({sum(batch_norm_training(x, {}, {}, number).output) + sum(lp_pool2d(x, 4 + number, 2)) +
          sum(interpolate(x, {.scale_factor = {1 + number}}))});
    return stats().plans_built + stats().plans_loaded;
  };
  const std::int64_t before = plans_after(0.55);
  EXPECT_EQ(plans_after(0.6), before);
}

Tensors convolved_with_gradients(const Tensors& in) {
  const auto f = [](const Tensors& x) {
    return conv2d(x[0], x[1], x[2], {.stride = 2, .padding = 1, .groups = 2});
  };
  auto [value, all] = vjp(f, Tensors{in[0], in[1], in[2]}, Tensors{in[3]});
  all.push_back(value);
  return all;
}

Graph convolution_with_gradients(DType dtype, const Dim& batch) {
  return trace(convolved_with_gradients, {{"x", dtype, {batch, 32, 32, 32}},
                                          {"w", dtype, {32, 16, 3, 3}},
                                          {"b", dtype, {32}},
                                          {"seed", dtype, {batch, 32, 16, 16}}});
}

TEST_F(Named, TheGradientsOfAConvolutionAreConvolutionsAtEveryOrder) {
  const auto loss = [](const Tensors& x) { return sum(square(conv2d(x[0], x[1]))); };
  const auto curvature = [&](const Tensors& x) {
    const Tensors slopes = grad(loss)(x);
    return sum(square(slopes[0])) + sum(square(slopes[1]));
  };
  const Graph graph = graph_for([&](const Tensors& x) { return grad(curvature)(x); },
                                {zeros({1, 2, 5, 5}), zeros({3, 2, 2, 2})});
  EXPECT_EQ(count_nodes(graph, ir::Op::matmul), 0);
  EXPECT_THAT(to_dot(graph), HasSubstr("conv2d_weight_gradient"));
}

TEST_F(Named, ConvolutionsInPrimitivesGetTheSameKernels) {
  for (const DType dtype : {f32, bf16}) {
    for (const Dim& batch : {Dim(1), Dim("batch", 1, 8)}) {
      const Graph named = convolution_with_gradients(dtype, batch);
      const targets::BuiltPlan built = plan_for_gpu(in_primitives(named));
      EXPECT_EQ(count_groups(built, "library_convolution"), 3);
      EXPECT_EQ(built.plan.kernels, plan_for_gpu(named).plan.kernels);
      EXPECT_EQ(plan_for_avx512(in_primitives(named)).plan.kernels,
                plan_for_avx512(named).plan.kernels);
    }
  }
}

TEST(NamedOnTheCpu, UnfoldAndMatmulAreAConvolution) {
  const DefaultDevice cpu(Device::cpu());
  const auto spelled = [](const Tensors& x) {
    return matmul(flatten(x[1], 1), unfold(x[0], {3, 3}, {.stride = 2, .padding = 1}));
  };
  const auto with_gradients = [&](const Tensors& in) {
    auto [value, all] = vjp(spelled, Tensors{in[0], in[1]}, Tensors{in[2]});
    all.push_back(value);
    return all;
  };
  const Tensors large{zeros({2, 16, 32, 32}), zeros({16, 16, 3, 3}), zeros({2, 16, 256})};
  EXPECT_EQ(count_groups(plan_for_gpu(with_gradients, large), "library_convolution"), 3);

  const Tensors small{small_integers({2, 2, 5, 6}), small_integers({3, 2, 3, 3}, f32, 2),
                      small_integers({2, 3, 9}, f32, 3)};
  const Tensors found = graph_for(with_gradients, small)(small);
  EXPECT_TRUE(is_equal(found[2], flatten(conv2d(small[0], small[1], {}, {2, 1}), 2)));
  const Tensor columns = unfold(small[0], {3, 3}, {.stride = 2, .padding = 1});
  const Tensor spread = matmul(matrix_transpose(flatten(small[1], 1)), small[2]);
  eval({columns, spread});
  EXPECT_TRUE(is_equal(found[0], fold(spread, {5, 6}, {3, 3}, {.stride = 2, .padding = 1})));
  EXPECT_TRUE(is_equal(flatten(found[1], 1), sum(matmul(small[2], matrix_transpose(columns)), 0)));
}

TEST_F(Named, EverySpellingOfGeluEndsALibrarysProduct) {
  using Activate = std::function<Tensor(const Tensor&)>;
  const auto activation_of = [](const Activate& activate) {
    const auto f = [&](const Tensors& in) {
      return Tensors{activate(linear(in[0], in[1], in[2]))};
    };
    const Graph graph =
        graph_for(f, {zeros({96, 256}, bf16), zeros({40, 256}, bf16), zeros({40}, bf16)});
    return std::get<targets::MatmulCall>(plan_for_gpu(in_primitives(graph)).plan.steps[0])
        .activation;
  };
  const double slope = std::sqrt(2 / std::numbers::pi);
  const auto written = [&](double cubic) {
    return [=](const Tensor& x) { return 0.5 * x * (1 + tanh(slope * (x + cubic * pow(x, 3)))); };
  };
  for (const Activate& activate : std::vector<Activate>{
           [](const Tensor& x) { return gelu(x, GeluForm::tanh); }, written(0.044715),
           [](const Tensor& x) {
             return (x + tanh(x * 0.797885 * (x * x * 0.044715 + 1)) * x) / 2;
           }})
    EXPECT_EQ(activation_of(activate), schedulers::Activation::gelu);
  EXPECT_EQ(activation_of(written(0.05)), schedulers::Activation::none);
  EXPECT_EQ(activation_of([](const Tensor& x) { return gelu(x); }), schedulers::Activation::none);
}

TEST_F(Named, CodesInPrimitivesAreUnpackedInRegisters) {
  const auto product = [](int bits, bool is_flipped) {
    const auto f = [=](const Tensors& in) {
      Tensor steps = astype(in[1], i32) - 128;
      if (bits == 4) {
        const Tensor bytes = broadcast_to(reshape(in[1], {48, 4, 1, 16}), {48, 4, 2, 16});
        const Tensor shifts = reshape(astype(arange(2), i32) * 4, {2, 1});
        const Tensor halves = ((astype(bytes, i32) >> shifts) & 15) - 8;
        steps = reshape(is_flipped ? flip(halves, 2) : halves, {48, 128});
      }
      return Tensors{sum(in[0] * (astype(steps, f32) * in[2]), 1)};
    };
    const Tensors inputs{zeros({1, 128}), zeros({48, 16 * bits}, u8), zeros({48, 1})};
    return count_groups(plan_for_avx512(graph_for(f, inputs)), "unpacking");
  };
  EXPECT_EQ(product(4, false), 1);
  EXPECT_EQ(product(8, false), 1);
  EXPECT_EQ(product(4, true), 0);
}

/// The digests are those that release 0.1 writes.
TEST(NamedOnTheCpu, AWeightsFileOfVersion1StillFits) {
  const DefaultDevice cpu(Device::cpu());
  const auto layout_for = [](const Dim& batch, bool is_inlined) {
    const auto network = [seed = 0U](const Tensor& image) mutable {
      const auto stored = [&](const Shape& shape) {
        std::vector<float> values(shape.elements().value(), static_cast<float>(++seed));
        return tensor(values, shape);
      };
      const auto layer = [&](const Tensor& x, const Shape& shape, const ConvolutionOptions& how) {
        const Tensor sums = conv2d(x, stored(shape), {}, how);
        const Tensor statistic = stored({shape[0]});
        return gelu(batch_norm(sums, statistic, statistic, statistic, statistic));
      };
      const Tensor wide = layer(image, {16, 3, 3, 3}, {.padding = 1});
      const Tensor each = layer(avg_pool2d(wide, 2), {16, 1, 3, 3}, {.groups = 16});
      return Tensors{softmax(layer(max_pool2d(each, 2), {5, 16, 1, 1}, {}), 1)};
    };
    const Graph graph = traced_on(network, {batch, 3, 12, 12});
    const Graph given = is_inlined ? in_primitives(graph) : graph;
    std::vector<targets::aot::Entry> entries =
        targets::aot::make_entries({{"run", &frontend::GraphAccess::get(given)}},
                                   {.layout = passes::Layout::channels_last_with_winograd,
                                    .arranged = passes::Arranged::as_in_files});
    return to_string(targets::aot::lay_out_stored_tensors(entries).header.layout);
  };
  for (const bool is_inlined : {false, true}) {
    EXPECT_EQ(layout_for(1, is_inlined), "e35c3e360033e093ff5046f3a2a6d946");
    EXPECT_EQ(layout_for(Dim("batch", 1, 4), is_inlined), "b41b59dc6f0cc184bfc382b53d6d6c14");
  }
}

}  // namespace
}  // namespace sinter::tests
