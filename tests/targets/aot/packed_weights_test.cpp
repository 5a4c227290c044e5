#include "tests/frontend/quantize/samples.h"
#include "tests/targets/aot/c_program.h"

namespace sinter::tests {
namespace {

TEST(EmbeddedWeights, ArePackedOnceAndGiveTheBitsOfAProcess) {
  if (std::getenv("SINTER_CPU") != nullptr) GTEST_SKIP() << "the library picks other instructions";
  const DefaultDevice host(Device::cpu());
  const Tensor first = noise({784, 128}, 1);
  const Tensor second = noise({528, 128}, 2);
  const auto layers = [&](const Tensor& x) { return linear(relu(matmul(x, first)), second); };
  const Graph one = trace(layers, {{"x", f32, {1, 784}}});
  const Graph many = trace(layers, {{"x", f32, {20, 784}}});
  CProgram program(Platform::native(), {{"one", one}, {"many", many}});
  EXPECT_LT(program.files().weights_bytes, (784 + 528) * 128 * 5);
  const Tensors inputs{noise({1, 784}, 3), noise({20, 784}, 4)};
  program.call("one", {}, {inputs[0]});
  program.call("many", {}, {inputs[1]});
  const std::vector<Tensors> results = program.run();
  EXPECT_TRUE(is_equal(results.at(0).at(0), one({inputs[0]})[0]));
  EXPECT_TRUE(is_equal(results.at(1).at(0), many({inputs[1]})[0]));
}

}  // namespace
}  // namespace sinter::tests
