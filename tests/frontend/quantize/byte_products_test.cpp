#include <random>

#include "graph/support/fail.h"
#include "passes/fusion/kernel_analysis.h"
#include "targets/host/host_cpu.h"
#include "tests/support/planned.h"
#include "tests/support/sample.h"
#include "tests/targets/aot/c_program.h"

namespace sinter::tests {
namespace {

/// Draws layers on quantized operands. Their scales are powers of two and their sums small, so
/// every way of computing them gives the same numbers.
class Layers {
 public:
  struct Layer {
    std::string description;
    std::function<Tensor(const Tensor& x, const Tensor& zero)> f;
    Tensor x;
    Tensor zero;
  };

  explicit Layers(std::size_t seed) : random_(seed) {}

  Layer product() {
    const std::int64_t depth = pick({1, 3, 4, 7, 32, 70, 250});
    const std::int64_t columns = pick({1, 5, 16, 48, 70});
    const bool is_transposed = pick({false, true});
    const Shape rows = pick<Shape>({{1}, {2}, {13}, {3, 50}});
    Shape shape = rows;
    shape.push_back(depth);
    const Shape stored = is_transposed ? Shape{columns, depth} : Shape{depth, columns};
    return layer(shape, stored, is_transposed ? 0 : 1, [=](const Tensor& x, const Tensor& weight) {
      return matmul(x, is_transposed ? swapaxes(weight, 0, 1) : weight);
    });
  }

  Layer convolution() {
    const std::int64_t groups = pick({1, 1, 2, 5});
    const std::int64_t inputs = pick({1, 3, 4, 8, 10});
    const std::int64_t outputs = groups * pick({1, 6, 16, 32});
    const std::int64_t size = pick({1, 2, 3});
    const ConvolutionOptions options{.stride = pick({1, 2}),
                                     .padding = pick({0, 1, 2}),
                                     .dilation = pick({1, 2}),
                                     .groups = groups};
    Layer drawn = layer(
        {pick({1, 2}), groups * inputs, 6, 9}, {outputs, inputs, size, size}, 0,
        [=](const Tensor& x, const Tensor& weight) { return conv2d(x, weight, {}, options); },
        pick({f32, f64}));
    drawn.description += text(" in {} groups", groups);
    return drawn;
  }

  /// The first layer moves the channels last.
  Layer depthwise() {
    const std::int64_t channels = pick({3, 16, 40});
    const std::int64_t size = pick({3, 5});
    const ConvolutionOptions options{
        .stride = pick({1, 2}), .padding = pick({0, 1, 4}), .groups = channels};
    const Tensor mixing = bytes(i8, {channels, 4, 1, 1});
    const Layer last = layer(
        {2, 4, 6, pick({7, 19})}, {channels, 1, size, size}, 0,
        [=](const Tensor& x, const Tensor& weight) { return conv2d(x, weight, {}, options); }, f32);
    const auto f = [=](const Tensor& x, const Tensor& zero) {
      // Many of these are ties.
      const Tensor mixed = conv2d(astype(x, f32) * 0.5, astype(mixing, f32)) / 128;
      return last.f(astype(round(mixed) + 3, x.dtype()), zero);
    };
    return {last.description + ", depthwise", f, last.x, last.zero};
  }

 private:
  template <class T>
  T pick(std::initializer_list<T> all) {
    return *(all.begin() + random_() % all.size());
  }

  /// Half of them are the extremes, whose products saturate in 16 bits.
  Tensor bytes(DType dtype, const Shape& shape) {
    std::vector<std::int32_t> values(shape.elements().value());
    for (std::int32_t& value : values) {
      const auto any = static_cast<int>(random_() % 256);
      value = pick({0, 255, any, any}) - (dtype == i8 ? 128 : 0);
    }
    Tensor result = astype(reshape(tensor(values), shape), dtype);
    eval({result});
    return result;
  }

  Layer layer(const Shape& shape, const Shape& stored, int output_axis,
              const std::function<Tensor(const Tensor&, const Tensor&)>& apply,
              std::optional<DType> wanted = {}) {
    const DType dtype = wanted.value_or(pick({i32, f32, f32, f64}));
    const DType input_dtype = pick({u8, i8});
    const DType weight_dtype = pick({u8, i8});
    const bool is_scaled = dtype != i32 && pick({false, true});
    const int input_zeros = pick({0, 1, 2});
    const int weight_zeros = pick({0, 1, 2});
    Shape each(std::vector<Dim>(stored.size(), 1));
    each[output_axis] = stored[output_axis];
    const Tensor weight = bytes(weight_dtype, stored);
    const Tensor weight_zero = bytes(weight_dtype, weight_zeros == 2 ? each : Shape());
    const Tensor scale = astype(1 << (astype(bytes(u8, each), i32) & 3), dtype) / 64;
    eval({scale});
    const auto f = [=](const Tensor& x, const Tensor& zero) {
      Tensor inputs = astype(x, i32);
      if (input_zeros > 0) inputs = input_zeros == 1 ? inputs - 100 : inputs - astype(zero, i32);
      Tensor weights = astype(weight, i32);
      if (weight_zeros > 0) weights = weights - astype(weight_zero, i32);
      return is_scaled ? apply(astype(inputs, dtype) * 0.5, astype(weights, dtype) * scale)
                       : apply(astype(inputs, dtype), astype(weights, dtype));
    };
    return {text("{} {} by {} {} in {}, zeros {} and {}, scaled {}", input_dtype, shape,
                 weight_dtype, stored, dtype, input_zeros, weight_zeros, is_scaled),
            f, bytes(input_dtype, shape), bytes(input_dtype, {})};
  }

  std::mt19937 random_;
};

Graph traced(const Layers::Layer& layer, bool is_symbolic) {
  Shape shape = layer.x.shape();
  if (is_symbolic) shape[0] = Dim("batch", 0, 16);
  return trace([&](const Tensors& in) { return Tensors{layer.f(in[0], in[1])}; },
               {{"x", layer.x.dtype(), shape}, {"zero", layer.zero.dtype(), {}}});
}

/// The reference device computes it as it is written, when nothing is compiled.
Tensor as_written(const std::function<Layers::Layer()>& draw) {
  const DefaultDevice reference(Device::reference());
  const Layers::Layer layer = draw();
  Tensor result = layer.f(layer.x, layer.zero);
  eval({result});
  return result;
}

std::function<Layers::Layer()> drawing(std::size_t seed) {
  constexpr std::array kinds{&Layers::product, &Layers::convolution, &Layers::product,
                             &Layers::convolution, &Layers::depthwise};
  return [=] { return (Layers(seed).*kinds.at(seed % kinds.size()))(); };
}

int count_byte_kernels(const Graph& graph, const schedulers::DeviceDescription& device) {
  return static_cast<int>(
      std::ranges::count_if(targets::build_plan(frontend::GraphAccess::get(graph), device).sources,
                            passes::multiplies_bytes, &schedulers::KernelSource::kernel));
}

class ByteProducts : public DeviceTest {};
SINTER_ON_EVERY_DEVICE(ByteProducts);

TEST_P(ByteProducts, GiveWhatIsWritten) {
  const char* wanted = std::getenv("SINTER_TEST_LAYERS");
  const std::size_t first = seeded_choice("byte products", 1 << 20);
  const std::size_t count = wanted != nullptr ? std::stoul(wanted) : 16;
  for (std::size_t seed = first; seed < first + count; ++seed) {
    const Layers::Layer layer = drawing(seed)();
    EXPECT_TRUE(is_close(traced(layer, seed % 3 == 0)({layer.x, layer.zero})[0],
                         as_written(drawing(seed)), {0, 0}))
        << "seed " << seed << ": " << layer.description;
  }
}

TEST_P(ByteProducts, SumsOfTheGreatestTermsNeitherSaturateNorRound) {
  constexpr std::int64_t depth = 4100;
  const auto product = compile([](const Tensor& x, const Tensor& weight) {
    return matmul(astype(x, i32), astype(weight, i32));
  });
  EXPECT_EQ(product(full({9, depth}, 255, u8), full({depth, 33}, -127, i8)).to_vector<int>(),
            std::vector<int>(std::size_t{9} * 33, -255 * 127 * depth));
}

TEST_P(ByteProducts, ServeEverySymbolicSize) {
  const auto layers = [](const Tensors& in) {
    const Tensor x = astype(in[0], i32) - 7;
    const Tensor filters = astype(astype(small_integers({4, 3, 2, 3}), i8), f32) - 1;
    return Tensors{matmul(x, swapaxes(x, 1, 2)), matmul(swapaxes(x, 1, 2), x),
                   conv2d(astype(expand_dims(x, 0), f32), filters, {}, {.padding = 2})};
  };
  const Graph graph = trace(layers, {{"x", u8, {3, Dim("height"), Dim("width")}}});
  for (const Shape& shape : {Shape{3, 5, 9}, Shape{3, 16, 1}, Shape{3, 0, 6}}) {
    const Tensor x = astype(small_integers(shape, i32) * 37, u8);
    const Tensors actual = graph({x});
    const DefaultDevice reference(Device::reference());
    const Tensors expected = layers({x.to(Device::reference())});
    for (std::size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(is_close(actual[i], expected[i], {0, 0})) << i << " at " << shape;
  }
}

TEST_P(ByteProducts, MaximaOfCodesHoldForAScaleOfEitherSign) {
  const auto pooled = [](const Tensor& x, const Tensor& scale) {
    return max_pool2d((astype(x, f32) - 5) * scale, 3, {.stride = 2, .padding = 1});
  };
  for (const DType dtype : {u8, i8}) {
    const Tensor x = astype(small_integers({1, 3, 7, 10}, i32) * 37, dtype);
    for (const float scale : {0.5F, -2.0F}) {
      const Tensor actual = compile(pooled)(x, tensor(scale));
      const DefaultDevice reference(Device::reference());
      EXPECT_TRUE(is_close(actual, pooled(x.to(Device::reference()), tensor(scale)), {0, 0}));
    }
  }
}

TEST_P(ByteProducts, RoundingToCodesTiesToEvenAndSaturates) {
  const auto coded = compile(
      [](const Tensor& x, const Tensor& zero) { return astype(round(x) + astype(zero, f32), i8); });
  const Tensor x = tensor(std::vector<float>{0.5, 1.5, -2.5, 125, -132, 1e7, -2e7, -INFINITY, NAN});
  EXPECT_TRUE(holds(coded(x, full({}, 3, i8)), {9}, {3, 5, 1, 127, -128, 127, -128, -128, 0}));
}

TEST(ByteKernels, ServeProductsAndConvolutionsOfCodes) {
  const DefaultDevice host(Device::cpu());
  const Tensor matrix = astype(small_integers({64, 48}), i8);
  const Tensor filters = astype(small_integers({32, 16, 3, 3}), i8);
  eval({matrix, filters});
  const auto values = [](const Tensor& codes) { return (astype(codes, f32) - 3) * 0.1; };
  const Graph exact =
      trace([&](const Tensor& x) { return matmul(astype(x, i32), astype(matrix, i32)); },
            {{"x", u8, {Dim("rows"), 64}}});
  const Graph scaled =
      trace([&](const Tensor& x) { return conv2d(values(x), astype(filters, f32) * 0.2); },
            {{"x", u8, {1, 16, 20, 20}}});
  const Graph half_coded =
      trace([&](const Tensor& x) { return matmul(x, values(matrix)); }, {{"x", f32, {8, 64}}});
  const QuantizedMatrix rounding = quantize(small_integers({48, 64}), {8, per_channel}, ones({64}));
  const Graph ours =
      trace([&](const Tensor& x) { return quantized_linear(x, rounding); }, {{"x", f32, {8, 64}}});
  const QuantizedMatrix in_blocks = quantize(small_integers({48, 64}), {4, 32, true});
  const Graph by_runs =
      trace([&](const Tensor& x) { return quantized_linear(x, in_blocks); }, {{"x", f32, {8, 64}}});
  EXPECT_EQ(count_byte_kernels(by_runs, targets::describe_host()), 1);
  EXPECT_EQ(count_byte_kernels(exact, targets::describe_host()), 1);
  EXPECT_EQ(count_byte_kernels(scaled, targets::describe_host()), 1);
  EXPECT_EQ(count_byte_kernels(ours, targets::describe_host()), 1);
  EXPECT_EQ(count_byte_kernels(half_coded, targets::describe_host()), 0);
  EXPECT_EQ(count_byte_kernels(exact, recent_gpu), 1);
  EXPECT_EQ(count_byte_kernels(ours, recent_gpu), 1);
}

class ByteProductsAheadOfTime : public PlatformTest {};
SINTER_ON_EVERY_PLATFORM(ByteProductsAheadOfTime);
INSTANTIATE_TEST_SUITE_P(Sse2, ByteProductsAheadOfTime,
                         ::testing::Values(Platform::native(Cpu::baseline)));

TEST_P(ByteProductsAheadOfTime, GiveWhatIsWritten) {
  constexpr std::size_t count = 5;
  const std::size_t first = seeded_choice("byte products in a library", 1 << 20);
  std::vector<Layers::Layer> layers;
  std::vector<EntryPoint> entry_points;
  for (std::size_t i = 0; i < count; ++i) {
    layers.push_back(drawing(first + i)());
    entry_points.push_back({text("layer{}", i), traced(layers[i], false)});
  }
  CProgram program(GetParam(), entry_points);
  for (std::size_t i = 0; i < count; ++i)
    program.call(entry_points[i].name, {}, {layers[i].x, layers[i].zero});
  const std::vector<Tensors> results = program.run();
  for (std::size_t i = 0; i < count; ++i) {
    EXPECT_TRUE(is_close(results.at(i).at(0), as_written(drawing(first + i)), {0, 0}))
        << "seed " << first + i << ": " << layers[i].description;
  }
}

}  // namespace
}  // namespace sinter::tests
