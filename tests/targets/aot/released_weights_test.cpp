#include <array>
#include <fstream>
#include "tests/targets/aot/c_program.h"

namespace sinter::tests {
namespace {

/// Its convolutions are plain, by Winograd's method, and depthwise.
Graph classifier_from(unsigned seed) {
  Tensors w;
  for (const Shape& shape : std::vector<Shape>{
           {64, 2, 3, 3}, {64}, {64}, {64}, {64, 64, 3, 3}, {64}, {64, 1, 3, 3}, {10, 64}, {10}})
    w.push_back(small_integers(shape, f32, seed++));
  const auto network = [&](const Tensor& x) {
    const Tensor normal = batch_norm(conv2d(x, w[0]), w[1], abs(w[1]) + 1, w[2], w[3]);
    const Tensor wide = relu(conv2d(clip(normal, -2, 2), w[4], w[5], {.padding = 1}));
    return linear(mean(conv2d(wide, w[6], {}, {.groups = 64}), {2, 3}), w[7], w[8]);
  };
  return trace(network, {{"x", f32, {1, 2, 12, 12}}});
}

// The first release wrote the file, for `classifier_from(1)`. It must never be written again.
TEST(ReleasedWeights, FitALibraryThatIsCompiledToday) {
  const DefaultDevice cpu(Device::cpu());
  CProgram program(Platform::native(Cpu::baseline), {{"run", classifier_from(100)}});
  ASSERT_EQ(
      run_in(program.folder().path(), "gzip -dc '" SINTER_RELEASED_WEIGHTS "' >released").status,
      0);
  program.add(R"(
    static uint64_t file[1 << 15];
    context.weights_bytes = fread(file, 1, sizeof file, fopen("released", "rb"));
    context.weights = file;
  )");
  const Tensor x = small_integers({1, 2, 12, 12});
  program.call("run", {}, {x});
  const Tensor actual = program.run()[0][0];

  const DefaultDevice reference(Device::reference());
  EXPECT_TRUE(is_close(actual, classifier_from(1)({x.to(Device::reference())})[0], {1e-5, 1e-5}));
}

// The digests are those that the first release writes.
TEST(ReleasedWeights, OperationsOnStoredValuesAloneKeepTheirDigests) {
  const DefaultDevice cpu(Device::cpu());
  const TemporaryFolder folder;
  const auto digest_for = [&](const Shape& shape, const std::function<Tensor()>& stored) {
    const Graph graph = trace([&](const Tensor& x) { return x + stored(); }, {{"x", f32, shape}});
    write_library(graph, folder.path(), "model",
                  {.cpu = Cpu::baseline, .weights = WeightsMode::file});
    std::array<std::uint64_t, 4> header{};
    std::ifstream(folder / "model.weights")
        .read(reinterpret_cast<char*>(header.data()), sizeof header);
    return header[3];
  };
  const Tensor vector = small_integers({8});
  const Tensor image = small_integers({1, 8, 8, 8});
  const Tensor filters = small_integers({16, 8, 3, 3});
  EXPECT_EQ(digest_for({8}, [&] { return gelu(vector); }), 0x288cf51c816d6daeU);
  EXPECT_EQ(digest_for({8}, [&] { return gelu(vector, GeluForm::tanh); }), 0xf7a7e7d62e0d717fU);
  EXPECT_EQ(digest_for({1, 16, 6, 6}, [&] { return conv2d(image, filters); }), 0x9964df312edd8010U);
}

}  // namespace
}  // namespace sinter::tests
