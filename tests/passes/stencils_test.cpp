#include <sinter/sinter.h>

#include "targets/target.h"
#include "tests/support/planned.h"
#include "tests/targets/aot/c_program.h"

namespace sinter::tests {
namespace {

Tensor blur_separably(const Tensor& x) {
  const std::int64_t channels = x.shape(1).value();
  const auto weight = [&](const Shape& shape) {
    std::vector<float> taps;
    for (int i = 0; i < channels; ++i)
      taps.insert(taps.end(), {0.0625F, 0.25F, 0.375F, 0.25F, 0.125F});
    return tensor(taps, shape);
  };
  const Tensor across =
      conv2d(x, weight({channels, 1, 1, 5}), {}, {.padding = {0, 2}, .groups = channels});
  return conv2d(across, weight({channels, 1, 5, 1}), {}, {.padding = {2, 0}, .groups = channels});
}

Tensor pooled_detail(const Tensor& x) {
  return max_pool2d(x - blur_separably(x), 2);
}

Tensor rolled_sum(const Tensor& u) {
  return roll(u, 1, 0) + 2 * roll(u, -1, 0) + roll(u, 1, 1) - roll(u, -2, 1);
}

/// From [height, width, 3] of u8 to the same.
Tensor thumbnail(const Tensor& image, const InterpolateOptions& resize) {
  const Tensor planes = expand_dims(permute(astype(image, f32), {2, 0, 1}), 0);
  const Tensor small = squeeze(interpolate(blur_separably(planes), resize), 0);
  const Tensor colours = stack({small[0] + small[1], small[1] * 0.5, small[2] - small[0]}, -1);
  return astype(colours, u8);
}

class Stencils : public DeviceTest {
 protected:
  using Function = std::function<Tensor(const Tensor&)>;

  static targets::BuiltPlan plan_of(const Graph& graph) {
    return targets::build_plan(frontend::GraphAccess::get(graph), targets::describe(device()));
  }

  /// Traces `f` for `traced`, and runs it for each of `shapes`. Gives the kernels of the last run.
  static std::int64_t check(const Function& f, DType dtype, const Shape& traced,
                            const std::vector<Shape>& shapes, Tolerance tolerance = {}) {
    const Graph graph = trace(f, {{"x", dtype, traced}});
    const targets::BuiltPlan built = plan_of(graph);
    EXPECT_EQ(count_groups(built, "stencils"), 1);
    EXPECT_EQ(built.report.groups.size(), 1);
    std::int64_t launched = 0;
    for (const Shape& shape : shapes) {
      const Tensor x = small_integers(shape, dtype);
      const std::int64_t before = stats().kernels_launched;
      const Tensor actual = graph({x})[0];
      eval({actual});
      launched = stats().kernels_launched - before;
      const Tensor expected = graph({x.to(Device::reference())})[0];
      EXPECT_TRUE(is_close(astype(actual, f32), astype(expected, f32), tolerance)) << shape;
    }
    return launched;
  }
};
SINTER_ON_COMPILING_DEVICES(Stencils);

TEST_P(Stencils, BlurSubtractionAndPoolAreOneKernel) {
  const Shape shape{1, 1, 135, 611};
  EXPECT_EQ(check(pooled_detail, f32, shape, {shape}), 1);
  const Graph large = trace(pooled_detail, {{"x", f32, {1, 3, 8192, 8192}}});
  EXPECT_LT(plan_of(large).plan.arena_bytes.value(),
            std::int64_t{targets::describe(device()).workers} << 20);
}

TEST_P(Stencils, RunInAScopeOfAnyName) {
  const auto scoped = [](const Tensor& x) {
    const Scope scope("layers.0/blur: é");
    return pooled_detail(x) + 1;
  };
  const Shape shape{1, 1, 135, 611};
  EXPECT_EQ(check(scoped, f32, shape, {shape}), 1);
}

TEST_P(Stencils, ServeEverySymbolicSize) {
  const Shape traced{Dim("n"), 2, Dim("h", 2), Dim("w", 2)};
  EXPECT_EQ(check(pooled_detail, f32, traced,
                  {{0, 2, 9, 70}, {1, 2, 5, 3}, {2, 2, 2, 32}, {1, 2, 7, 1101}, {2, 2, 141, 45}}),
            1);
}

TEST_P(Stencils, LeaveTensorsPast32BitsToOtherKernels) {
  const Graph fixed = trace(pooled_detail, {{"x", f32, {1, 1, 1 << 16, 1 << 15}}});
  EXPECT_EQ(count_groups(plan_of(fixed), "stencils"), 0);

  const Dim height("h", 2);
  const targets::BuiltPlan built =
      plan_of(trace(pooled_detail, {{"x", f32, {1, 1, height, 1 << 15}}}));
  for (const auto& [rows, is_tiled] : {std::pair(1 << 15, true), std::pair(1 << 16, false)}) {
    ir::Bindings sizes;
    sizes.bind(height, rows);
    const auto repeat = std::ranges::find_if(built.plan.steps, [](const targets::Step& step) {
      return std::holds_alternative<targets::Repeat>(step);
    });
    ASSERT_NE(repeat, built.plan.steps.end());
    EXPECT_EQ(sizes.evaluate(std::get<targets::KernelLaunch>(repeat[-1]).tasks) > 0, is_tiled);
    EXPECT_EQ(sizes.evaluate(std::get<targets::Repeat>(*repeat).times), is_tiled ? 0 : 1);
  }
}

TEST_P(Stencils, KeepNaNsAndHalves) {
  const auto opened = [](const Tensor& x) {
    const Tensor odd = where(x == 4, x / 0 * roll(x, 1, 2), x);
    return max_pool2d(-max_pool2d(-odd, {1, 2}, {.stride = 1}), 3, {.stride = 2, .padding = 1});
  };
  const Shape shape{1, 1, 270, 500};
  EXPECT_EQ(check(opened, bf16, shape, {shape}), 1);
}

TEST_P(Stencils, RollsWrapAroundEveryStage) {
  const auto steps = [](const Tensor& u) { return rolled_sum(rolled_sum(rolled_sum(u))); };
  EXPECT_EQ(check(steps, f32, {150, 530}, {{150, 530}}), 1);
  if (device() != Device::cpu()) return;
  EXPECT_EQ(check(steps, f32, {Dim("h"), Dim("w")}, {{1, 16}, {3, 2}, {70, 45}}), 1);
}

TEST_P(Stencils, ResizesReadOnlyTheirPartOfAStage) {
  const auto resized = [](const InterpolateOptions& resize) {
    return [=](const Tensor& x) { return thumbnail(x, resize); };
  };
  const Shape plane{1, 1, 200, 340};
  check(
      [](const Tensor& x) {
        return interpolate(blur_separably(x), {.size = {151, 277}, .mode = Interpolation::linear});
      },
      f32, plane, {plane}, {0, 1e-3});
  if (device() != Device::cpu()) return;
  const Shape shape{120, 210, 3};
  check(resized({.size = {163, 241}, .mode = Interpolation::cubic, .align_corners = true}), u8,
        shape, {shape}, {0, 1});
  check(resized({.size = {40, 600}, .mode = Interpolation::linear}), u8,
        {Dim("h", 1), Dim("w", 1), 3}, {{1, 1, 3}, {17, 700, 3}, {301, 23, 3}}, {0, 1});
}

/// One of many kinds of stencil, for [1, 2, height, width].
Tensor random_stencil(const Tensor& x, std::mt19937& generator) {
  const auto below = [&](int count) { return static_cast<std::int64_t>(generator() % count); };
  const int axis = 2 + static_cast<int>(below(2));
  const Dim extent = x.shape(axis);
  const auto along = [&](std::int64_t value, std::int64_t other) {
    return axis == 2 ? PerAxis{value, other} : PerAxis{other, value};
  };
  const std::int64_t size = 2 + below(3);
  switch (below(10)) {
    case 0:
      return conv2d(
          x, small_integers({2, 1, size, 2}, f32, generator()) / 8, {},
          {.padding = along(below(4), 0), .dilation = along(1 + below(2), 1), .groups = 2});
    case 1:
      return relu(
          conv2d(x, small_integers({2, 2, 3, 3}, f32, generator()) / 16, {}, {.padding = 1}));
    case 2:
      return max_pool2d(x, along(size, 1),
                        {.stride = along(1 + below(2), 1), .padding = along(1, 0)});
    case 3: return x - avg_pool2d(x, 3, {.stride = 1, .padding = 1});
    case 4: return x + roll(x, below(7) - 3, axis) * roll(x, 1, 1) / 4;
    case 5: return narrow(x, axis, size, extent - size) - narrow(x, axis, 0, extent - size);
    case 6:
      return avg_pool2d(pad(x, {{0, 0}, {0, 0}, {size, 1}, {1, size}}, PadMode::edge), 2,
                        {.stride = 1});
    case 7: return interpolate(x, {.scale_factor = {axis == 2 ? 2.0 : 1.0, axis == 3 ? 2.0 : 1.0}});
    case 8:
      return avg_pool2d(concatenate({narrow(x, axis, 0, size) * 2, x}, axis), along(size, 1),
                        {.stride = 1});
    default:
      return interpolate(x,
                         {.scale_factor = {0.75 + 0.125 * static_cast<double>(below(6))},
                          .mode = below(2) == 0 ? Interpolation::linear : Interpolation::nearest});
  }
}

TEST_P(Stencils, RandomChainsMatchTheReference) {
  const int chains = is_full_run() ? 40 : 3;
  int claimed = 0;
  for (int seed = 0; seed < chains; ++seed) {
    const auto chain = [&](Tensor x) {
      std::mt19937 generator(seed);
      for (int i = 0; i < 3; ++i) x = random_stencil(x, generator);
      return x;
    };
    const Tensor x = small_integers({1, 2, 97 + seed, 350 - seed});
    const Graph graph = trace(
        chain, {{"x", f32, seed % 2 == 0 ? x.shape() : Shape{1, 2, Dim("h", 64), Dim("w", 64)}}});
    if (count_groups(plan_of(graph), "stencils") == 0) continue;
    ++claimed;
    EXPECT_TRUE(is_close(graph({x})[0], graph({x.to(Device::reference())})[0], {1e-4, 2e-3}))
        << seed;
  }
  EXPECT_GE(claimed, chains / 3);
}

TEST_P(Stencils, RunInsideLoops) {
  const auto steps = [](const Tensor& sequence) {
    const auto step = [](const Tensor& u, const Tensor& push) {
      return std::pair(blur_separably(u) + push, sum(push));
    };
    return scan(step, sequence[0], sequence).first;
  };
  const Graph graph = trace(steps, {{"x", f32, {3, 1, 1, 300, Dim("w", 1)}}});
  EXPECT_EQ(
      std::ranges::count_if(plan_of(graph).sources,
                            [](const auto& source) { return source.stages.program != nullptr; }),
      1);
  for (const int width : {3, 40}) {
    const Tensor x = small_integers({3, 1, 1, 300, width});
    EXPECT_TRUE(is_close(graph({x})[0], graph({x.to(Device::reference())})[0], rounding_of(f32)));
  }
}

TEST_P(Stencils, LeaveTheLayersOfNetworksAndSmallImages) {
  const auto block = [](const Tensor& x) {
    const Tensor wide = relu(conv2d(x, ones({32, 3, 3, 3}), {}, {.stride = 2, .padding = 1}));
    const Tensor each = relu(conv2d(wide, ones({32, 1, 3, 3}), {}, {.padding = 1, .groups = 32}));
    return max_pool2d(conv2d(each, ones({16, 32, 1, 1})), 2);
  };
  EXPECT_EQ(count_groups(plan_of(trace(block, {{"x", f32, {1, 3, 224, 224}}})), "stencils"), 0);
  EXPECT_EQ(count_groups(plan_of(trace(pooled_detail, {{"x", f32, {1, 1, 64, 64}}})), "stencils"),
            0);
}

class StencilsAheadOfTime : public PlatformTest {};
SINTER_ON_EVERY_PLATFORM(StencilsAheadOfTime);

TEST_P(StencilsAheadOfTime, GiveWhatTheProcessDoes) {
  const Graph graph = trace(pooled_detail, {{"x", f32, {1, 2, 200, Dim("w", 2, 1000)}}});
  CProgram program(GetParam(), {{"run", graph}});
  const Tensors inputs{small_integers({1, 2, 200, 3}), small_integers({1, 2, 200, 75})};
  for (const Tensor& x : inputs) program.call("run", {{"w", x.shape(3).value()}}, {x});
  const std::vector<Tensors> results = program.run();
  for (std::size_t i = 0; i < inputs.size(); ++i) expect_same(results[i], graph({inputs[i]}));
}

}  // namespace
}  // namespace sinter::tests
