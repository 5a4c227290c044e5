#include <gmock/gmock.h>

#include "tests/targets/aot/c_program.h"

namespace sinter::tests {
namespace {

class ComplexLibrary : public PlatformTest {};
SINTER_ON_EVERY_PLATFORM(ComplexLibrary);

TEST_P(ComplexLibrary, TakesAndGivesSpectra) {
  const auto filter = [](const Tensors& in) {
    const Tensor spectrum = fft::rfft(in[0]) * in[1];
    return Tensors{spectrum, fft::irfft(spectrum)};
  };
  CProgram program(
      GetParam(),
      {{"filter", trace(filter, {{"x", f32, {Dim("rows", 1, 40), 8}}, {"gains", c64, {5}}})}});
  const Tensors inputs{small_integers({19, 8}), view_as_complex(small_integers({5, 2}))};
  program.call("filter", {{"rows", 19}}, inputs);
  EXPECT_THAT(ir::read_file(program.files().header), ::testing::HasSubstr("float real, imag;"));
  const Tensors expected = filter(inputs);
  const Tensors actual = program.run()[0];
  for (const std::size_t i : {0, 1}) EXPECT_TRUE(is_close(actual[i], expected[i], {0, 1e-4}));
}

}  // namespace
}  // namespace sinter::tests
