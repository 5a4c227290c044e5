#include <sinter/sinter.h>

#include <random>

#include "targets/host/host_cpu.h"
#include "tests/support/compare.h"
#include "tests/support/planned.h"
#include "tests/support/sample.h"

namespace sinter::tests {
namespace {

/// The first layer moves the channels last. Whole numbers make all orders of summation agree.
Tensor depthwise_block(const Tensor& x, std::int64_t channels, std::int64_t size,
                       const ConvolutionOptions& options) {
  const Tensor wide = conv2d(x, small_integers({channels, 2, 1, 1}));
  return mean(relu(conv2d(wide, small_integers({channels, 1, size, size}), {}, options)), 1);
}

TEST(SlidingWindows, GiveWhatTheInterpreterDoes) {
  std::mt19937 random(seeded_choice("sliding windows", 1 << 20));
  const auto pick = [&](std::initializer_list<std::int64_t> all) {
    return *(all.begin() + random() % all.size());
  };
  for (int i = 0; i < 4; ++i) {
    const std::int64_t channels = pick({8, 32, 64});
    const std::int64_t size = pick({2, 3, 7});
    const ConvolutionOptions options{.stride = pick({1, 2, 3}),
                                     .padding = pick({0, 1, size / 2, size + 1}),
                                     .dilation = pick({1, 1, 2}),
                                     .groups = channels};
    const auto block = [&](const Tensor& x) { return depthwise_block(x, channels, size, options); };
    const DefaultDevice host(Device::cpu());
    const Graph graph = trace(block, {{"x", f32, {2, 2, 13, Dim("width", 13, 200)}}});
    for (const std::int64_t width : {13, 41, 150}) {
      const Tensor actual = graph({small_integers({2, 2, 13, width})})[0];
      const DefaultDevice reference(Device::reference());
      EXPECT_TRUE(is_close(actual, block(small_integers({2, 2, 13, width})), {0, 0}))
          << channels << " channels, size " << size << ", width " << width;
    }
  }
}

TEST(SlidingWindows, TakeDepthwiseConvolutions) {
  const DefaultDevice host(Device::cpu());
  const Graph graph =
      trace([](const Tensor& x) { return depthwise_block(x, 32, 7, {.padding = 3, .groups = 32}); },
            {{"x", f32, {1, 2, 14, 14}}});
  const auto is_sliding = [](const schedulers::KernelSource& source) {
    return std::holds_alternative<schedulers::cpu::Sliding>(source.schedule);
  };
  EXPECT_TRUE(std::ranges::any_of(
      targets::build_plan(frontend::GraphAccess::get(graph), targets::describe_host()).sources,
      is_sliding));
}

}  // namespace
}  // namespace sinter::tests
