#include <sinter/sinter.h>

#include "tests/support/compare.h"

namespace sinter::tests {
namespace {

class Enlarging : public DeviceTest {};
SINTER_ON_EVERY_DEVICE(Enlarging);

// A grid of the same centres reads through indices, where whole factors take slices.
TEST_P(Enlarging, EqualsSamplingAtTheCentres) {
  const Tensor identity = tensor(std::vector<float>{1, 0, 0, 0, 1, 0}, {1, 2, 3});
  for (const Interpolation mode : {Interpolation::linear, Interpolation::cubic}) {
    const Tensor x = small_integers({1, 2, 1, 5});
    const Tensor grid = affine_grid(identity, {1, 2, 4, 15});
    EXPECT_TRUE(is_close(interpolate(x, {.size = {4, 15}, .mode = mode}),
                         grid_sample(x, grid, {mode, GridPadding::border}), {1e-5, 1e-5}));
  }
}

TEST_P(Enlarging, RoundsAndSaturatesBytes) {
  const Tensor edge = tensor(std::vector<std::uint8_t>{0, 0, 255, 255}, {1, 1, 4});
  const Tensor linear = interpolate(edge, {.size = {8}, .mode = Interpolation::linear});
  EXPECT_EQ(linear.dtype(), u8);
  EXPECT_TRUE(holds(linear, {1, 1, 8}, {0, 0, 0, 64, 191, 255, 255, 255}));
  EXPECT_TRUE(holds(interpolate(edge, {.size = {8}, .mode = Interpolation::cubic}), {1, 1, 8},
                    {0, 0, 0, 58, 197, 255, 255, 255}));
}

class FloatRemainder : public DeviceTest {};
SINTER_ON_COMPILING_DEVICES(FloatRemainder);

// On both sides of the quotient up to which f64 serves.
TEST_P(FloatRemainder, IsExactForLargeQuotients) {
  for (const double largest : {0x1.fp28, 0x1p33}) {
    const Tensor divisors = linspace(1, 3, 64, f32);
    const Tensor dividends = linspace(-largest, largest, 64, f32);
    eval({divisors, dividends});
    EXPECT_TRUE(matches_reference([](const Tensors& in) { return Tensors{fmod(in[0], in[1])}; },
                                  {dividends, divisors}));
  }
}

}  // namespace
}  // namespace sinter::tests
